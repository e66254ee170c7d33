//! DescribeUserScramCredentials (key 50, KIP-554). Gives each credential's mechanism and iterations, and no secret.

use crate::api::errors::ApiError;
use crate::api::{Context, distinct, repeated};
use crate::protocol::messages::describe_user_scram_credentials_response::{
    CredentialInfo, DescribeUserScramCredentialsResult,
};
use crate::protocol::messages::{DescribeUserScramCredentialsRequest, DescribeUserScramCredentialsResponse};
use crate::protocol::{ResponseError, StrBytes};
use crate::security::Users;

pub(in crate::api) async fn handle(
    _cx: &Context<'_>,
    users: &Users,
    request: DescribeUserScramCredentialsRequest,
) -> DescribeUserScramCredentialsResponse {
    let mut names = Vec::from_iter(request.users.into_iter().flatten().map(|user| user.name));
    if names.is_empty() {
        names.extend(users.scram_names().into_iter().map(StrBytes::from));
    }
    let repeats = repeated(&names);
    let results = distinct(&names).into_iter().map(|name| {
        let described = describe(users, name, repeats.contains(name));
        let (code, message) = ApiError::fields(&described);
        DescribeUserScramCredentialsResult::default()
            .with_user(name.clone())
            .with_error_code(code)
            // As in Kafka, the message of a success is empty rather than null.
            .with_error_message(Some(message.unwrap_or_default()))
            .with_credential_infos(described.unwrap_or_default())
    });
    DescribeUserScramCredentialsResponse::default().with_results(results.collect())
}

fn describe(users: &Users, name: &str, is_repeated: bool) -> Result<Vec<CredentialInfo>, ApiError> {
    if is_repeated {
        let message =
            format!("Cannot describe SCRAM credentials for the same user twice in a single request: {name}");
        return Err(ApiError::new(ResponseError::DuplicateResource, message));
    }
    let credentials = users.describe(name);
    if credentials.is_empty() {
        let message = format!("Attempt to describe a user credential that does not exist: {name}");
        return Err(ApiError::new(ResponseError::ResourceNotFound, message));
    }
    let infos = credentials.into_iter().map(|(hash, iterations)| {
        CredentialInfo::default().with_mechanism(hash as i8).with_iterations(iterations.get() as i32)
    });
    Ok(infos.collect())
}
