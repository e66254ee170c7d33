//! SaslHandshake (key 17) and SaslAuthenticate (key 36) where no login is under way.

use crate::api::Context;
use crate::protocol::ResponseError::IllegalSaslState;
use crate::protocol::messages::{
    SaslAuthenticateRequest, SaslAuthenticateResponse, SaslHandshakeRequest, SaslHandshakeResponse,
};

pub(in crate::api) async fn handshake(_: &Context<'_>, _: SaslHandshakeRequest) -> SaslHandshakeResponse {
    SaslHandshakeResponse::default().with_error_code(IllegalSaslState.code())
}

pub(in crate::api) async fn authenticate(
    _: &Context<'_>,
    _: SaslAuthenticateRequest,
) -> SaslAuthenticateResponse {
    SaslAuthenticateResponse::default()
        .with_error_code(IllegalSaslState.code())
        .with_error_message(Some("SaslAuthenticate request received after successful authentication".into()))
}
