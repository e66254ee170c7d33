//! Who a client is, and what it may do.

mod acls;
mod principal;
mod sasl;
#[cfg_attr(not(feature = "tls"), path = "tls_absent.rs")]
pub(crate) mod tls;
mod users;

pub(crate) use acls::{
    Acl, AclError, AclFilter, Authorizer, CLUSTER_NAME, Host, Operation, PatternFilter, PatternType,
    Permission, Resource, ResourceType,
};
pub(crate) use principal::{Caller, Principal};
#[cfg(feature = "cli")]
pub(crate) use sasl::Login;
pub(crate) use sasl::{Exchange, ListenerLogins, LoginSettings, Mechanism, Quoted, Rejection};
pub(crate) use users::{AlterError, Alteration, SaltedPassword, Users, UsersError};
#[cfg(feature = "cli")]
pub(crate) use users::{FirstUser, Passwords};
