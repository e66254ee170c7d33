//! Who a client is, and what it may do.

mod principal;
mod sasl;
pub(crate) mod tls;
mod users;

pub(crate) use principal::{Caller, Principal};
pub(crate) use sasl::{Exchange, ListenerLogins, LoginSettings, Mechanism, Quoted, Rejection};
pub(crate) use users::{AlterError, Alteration, Passwords, SaltedPassword, Users, UsersError};
