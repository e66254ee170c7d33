//! Error responses for the APIs about logins, users and client quotas.

use super::{Refusable, denial_message, each, top_level_error};
use crate::protocol::messages::*;

top_level_error!(SaslHandshakeRequest, SaslAuthenticateRequest);

impl Refusable for DescribeClientQuotasRequest {
    fn error_response(&self, code: i16, _: i16) -> DescribeClientQuotasResponse {
        DescribeClientQuotasResponse::default()
            .with_error_code(code)
            .with_error_message(None)
            .with_entries(None)
    }
}

impl Refusable for DescribeUserScramCredentialsRequest {
    fn error_response(&self, code: i16, _: i16) -> DescribeUserScramCredentialsResponse {
        use describe_user_scram_credentials_response::DescribeUserScramCredentialsResult;
        let refused =
            DescribeUserScramCredentialsResult::default().with_error_code(code).with_error_message(None);
        DescribeUserScramCredentialsResponse::default()
            .with_error_code(code)
            .with_error_message(None)
            .with_results(each(self.users.as_deref().unwrap_or_default(), |_| refused.clone()))
    }
}

impl Refusable for AlterUserScramCredentialsRequest {
    fn error_response(&self, code: i16, _: i16) -> AlterUserScramCredentialsResponse {
        use alter_user_scram_credentials_response::AlterUserScramCredentialsResult;
        let refused = AlterUserScramCredentialsResult::default()
            .with_error_code(code)
            .with_error_message(denial_message(code));
        let names = self.deletions.iter().map(|it| &it.name).chain(self.upsertions.iter().map(|it| &it.name));
        let names = std::collections::BTreeSet::from_iter(names).into_iter();
        AlterUserScramCredentialsResponse::default()
            .with_results(names.map(|name| refused.clone().with_user(name.clone())).collect())
    }
}
