//! Users' SCRAM credentials. A password is salted here, and is neither sent nor printed.

use std::num::NonZeroU32;

use super::changes::Changes;
use crate::cli::action::usage;
use crate::cli::print::{joined, say};
use crate::client::{ApiError, Client, ToolError, ToolResult};
use crate::protocol::messages::alter_user_scram_credentials_request::{
    ScramCredentialDeletion, ScramCredentialUpsertion,
};
use crate::protocol::messages::describe_user_scram_credentials_request::UserName;
use crate::protocol::messages::{AlterUserScramCredentialsRequest, DescribeUserScramCredentialsRequest};
use crate::protocol::{ResponseError, own};
use crate::security::{Mechanism, ScramHash, parse_iterations, random_salt};

pub(super) fn is_mechanism(name: &str) -> bool {
    hash_of(name).is_ok()
}

fn hash_of(name: &str) -> ToolResult<ScramHash> {
    let hash = ScramHash::ALL.into_iter().find(|hash| Mechanism::Scram(*hash).name() == name);
    hash.ok_or_else(|| usage(format!("{name} cannot be altered together with SCRAM credentials")))
}

/// Describes one user, or all.
pub(super) fn describe(client: &mut Client, user: Option<&str>) -> ToolResult {
    let users = user.map(|name| vec![UserName::default().with_name(own(name))]);
    let mut response =
        client.any_broker().call(&DescribeUserScramCredentialsRequest::default().with_users(users))?;
    ApiError::check(response.error_code, response.error_message.as_ref())?;
    response.results.retain(|result| result.error_code != ResponseError::ResourceNotFound.code());
    response.results.sort_by(|one, other| one.user.cmp(&other.user));
    for result in response.results {
        ApiError::check(result.error_code, result.error_message.as_ref())?;
        let credentials = result.credential_infos.iter().map(|info| {
            let name =
                ScramHash::from_code(info.mechanism).map_or("UNKNOWN", |hash| Mechanism::Scram(hash).name());
            format!("{name}=iterations={}", info.iterations)
        });
        let (user, credentials) = (result.user.as_str(), joined(credentials, ", "));
        say(format!("SCRAM credential configs for user-principal '{user}' are {credentials}"));
    }
    Ok(())
}

pub(super) fn request(user: &str, changes: &Changes) -> ToolResult<AlterUserScramCredentialsRequest> {
    let mut request = AlterUserScramCredentialsRequest::default();
    for name in &changes.deleted {
        let deletion = ScramCredentialDeletion::default().with_name(own(user));
        request.deletions.push(deletion.with_mechanism(hash_of(name)? as i8));
    }
    for (name, credential) in &changes.added {
        let hash = hash_of(name)?;
        let (iterations, password) =
            parse(credential).map_err(|why| usage(format!("Invalid credential property {name}: {why}")))?;
        let salt = random_salt().map_err(|why| ToolError::Impossible(why.into()))?;
        let upsertion = ScramCredentialUpsertion::default()
            .with_name(own(user))
            .with_mechanism(hash as i8)
            .with_iterations(iterations.get() as i32)
            .with_salted_password(hash.salt_password(&salt, iterations, password).into())
            .with_salt(salt.into());
        request.upsertions.push(upsertion);
    }
    Ok(request)
}

pub(super) fn alter(client: &mut Client, request: &AlterUserScramCredentialsRequest) -> ToolResult {
    client.retry(|client| {
        let result = client.call_controller(request)?.results.pop();
        let result = result.ok_or_else(|| ToolError::missing_from_response("the user"))?;
        Ok(ApiError::check(result.error_code, result.error_message.as_ref())?)
    })
}

/// Parses `password=PASSWORD`, which may follow `iterations=COUNT,`. A count of -1 asks for the default.
fn parse(credential: &str) -> Result<(NonZeroU32, &str), &'static str> {
    let counted = credential.strip_prefix("iterations=").and_then(|rest| rest.split_once(','));
    let (count, rest) = counted.unwrap_or(("-1", credential));
    let password =
        rest.strip_prefix("password=").ok_or("write it as [iterations=COUNT,password=PASSWORD]")?;
    Ok((parse_iterations(Some(count).filter(|count| *count != "-1"))?, password))
}
