//! AlterUserScramCredentials (key 51). The client salts the password, so we never see it.

use crate::api::errors::ApiError;
use crate::api::{Context, distinct};
use crate::protocol::messages::alter_user_scram_credentials_response::AlterUserScramCredentialsResult;
use crate::protocol::messages::{AlterUserScramCredentialsRequest, AlterUserScramCredentialsResponse};
use crate::protocol::{ResponseError, own};
use crate::security::{AlterError, SaltedPassword, ScramAlteration, Users};

pub(in crate::api) async fn handle(
    _cx: &Context<'_>,
    users: &Users,
    request: AlterUserScramCredentialsRequest,
) -> AlterUserScramCredentialsResponse {
    let deletions = request.deletions.iter().map(|deletion| ScramAlteration {
        name: &deletion.name,
        mechanism: deletion.mechanism,
        secret: None,
    });
    let upsertions = request.upsertions.iter().map(|upsertion| ScramAlteration {
        name: &upsertion.name,
        mechanism: upsertion.mechanism,
        secret: Some(SaltedPassword {
            salt: &upsertion.salt,
            iterations: upsertion.iterations,
            bytes: &upsertion.salted_password,
        }),
    });
    let alterations = Vec::from_iter(deletions.chain(upsertions));
    let results = match users.alter(&alterations).await {
        Ok(outcomes) => outcomes
            .into_iter()
            .map(|(name, outcome)| result(name, &outcome.map_err(ApiError::from)))
            .collect(),
        Err(error) => {
            let (names, failed) =
                (distinct(alterations.iter().map(|alteration| alteration.name)), Err(error.into()));
            names.into_iter().map(|name| result(name, &failed)).collect()
        }
    };
    AlterUserScramCredentialsResponse::default().with_results(results)
}

fn result(name: &str, outcome: &Result<(), ApiError>) -> AlterUserScramCredentialsResult {
    let (code, message) = ApiError::fields(outcome);
    AlterUserScramCredentialsResult::default()
        .with_user(own(name))
        .with_error_code(code)
        .with_error_message(message)
}

impl From<AlterError> for ApiError {
    fn from(error: AlterError) -> Self {
        let code = match error {
            AlterError::Twice => ResponseError::DuplicateResource,
            AlterError::Unacceptable(_) => ResponseError::UnacceptableCredential,
            AlterError::UnknownMechanism => ResponseError::UnsupportedSaslMechanism,
            AlterError::NotFound => ResponseError::ResourceNotFound,
            AlterError::FromStartUp | AlterError::TooMany => ResponseError::PolicyViolation,
        };
        Self::new(code, error)
    }
}
