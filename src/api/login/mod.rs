//! SASL logins, and the APIs for SCRAM credentials. The users and the mechanisms belong to `security`.

pub(super) mod alter_credentials;
mod conversation;
pub(super) mod describe_credentials;
pub(super) mod out_of_turn;
mod session;

pub(crate) use conversation::{LoginError, LoginFailure, SaslAuthenticator};
pub(crate) use session::{Session, is_handshake};
