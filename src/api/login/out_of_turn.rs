//! SaslHandshake (key 17) and SaslAuthenticate (key 36) where no login is under way.

use kafka_protocol::ResponseError::IllegalSaslState;
use kafka_protocol::messages::{
    SaslAuthenticateRequest, SaslAuthenticateResponse, SaslHandshakeRequest, SaslHandshakeResponse,
};

use crate::api::Context;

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
