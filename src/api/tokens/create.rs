//! CreateDelegationToken (key 38). From version 3, a token can be for another owner than its requester.

use crate::api::Context;
use crate::api::errors::ToResponseError;
use crate::clock::Timestamp;
use crate::metadata::{Controller, DelegationToken, NewToken, TokenPrincipal};
use crate::protocol::messages::{CreateDelegationTokenRequest, CreateDelegationTokenResponse};
use crate::protocol::{ResponseError, own};
use crate::security::{Operation, Resource};

pub(in crate::api) async fn handle(
    cx: &Context<'_>,
    controller: &Controller,
    request: CreateDelegationTokenRequest,
) -> CreateDelegationTokenResponse {
    let requester = cx.token_principal();
    let owner = match request.owner_principal_name.as_deref().filter(|name| !name.is_empty()) {
        Some(name) => TokenPrincipal::new(request.owner_principal_type.as_deref().unwrap_or_default(), name),
        None => requester.clone(),
    };
    let response = naming(&owner, &requester, cx.version);
    let renewers =
        request.renewers.iter().map(|it| TokenPrincipal::new(&it.principal_type, &it.principal_name));
    let new =
        NewToken { owner, requester, renewers: renewers.collect(), max_lifetime_ms: request.max_lifetime_ms };
    match create(cx, controller, new).await {
        Ok(DelegationToken { id, hmac, information }) => response
            .with_token_id(id.into())
            .with_hmac(hmac.into())
            .with_issue_timestamp_ms(information.issued_at.0)
            .with_expiry_timestamp_ms(information.expires_at.0)
            .with_max_timestamp_ms(information.max_expires_at.0),
        // Kafka's controller gives this error, and leaves the times at 0.
        Err(error @ ResponseError::DelegationTokenAuthDisabled) => response.with_error_code(error.code()),
        Err(error) => with_error(response, error.code()),
    }
}

async fn create(
    cx: &Context<'_>,
    controller: &Controller,
    new: NewToken,
) -> Result<DelegationToken, ResponseError> {
    cx.require_login_without_token()?;
    if new.owner != new.requester {
        cx.authorize(Operation::CreateTokens, Resource::User(&new.owner.to_string()))?;
    }
    controller.create_token(new, cx.clock().timestamp()).await.map_err(|error| error.code())
}

/// Begins a response, with the token's owner and, from version 3, its requester.
pub(in crate::api) fn naming(
    owner: &TokenPrincipal,
    requester: &TokenPrincipal,
    version: i16,
) -> CreateDelegationTokenResponse {
    let response = CreateDelegationTokenResponse::default()
        .with_principal_type(own(&owner.kind))
        .with_principal_name(own(&owner.name));
    if version < 3 {
        return response;
    }
    response
        .with_token_requester_principal_type(own(&requester.kind))
        .with_token_requester_principal_name(own(&requester.name))
}

pub(in crate::api) fn with_error(
    response: CreateDelegationTokenResponse,
    code: i16,
) -> CreateDelegationTokenResponse {
    response
        .with_error_code(code)
        .with_issue_timestamp_ms(Timestamp::NONE.0)
        .with_expiry_timestamp_ms(Timestamp::NONE.0)
        .with_max_timestamp_ms(Timestamp::NONE.0)
}
