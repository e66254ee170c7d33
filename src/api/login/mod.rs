//! Logging in, and the stored users.

pub(super) mod alter_credentials;
mod conversation;
pub(super) mod describe_credentials;
pub(super) mod out_of_turn;
mod session;

pub(crate) use conversation::{Conversation, Failure, LoginError};
pub(crate) use session::{Session, is_handshake};
