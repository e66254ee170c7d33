//! Who a client is, and what it may do.

mod acls;
mod principal;
mod sasl;
pub(crate) mod tls;
mod users;

pub(crate) use acls::{
    Acl, AclError, AclFilter, Authorizer, CLUSTER_NAME, Host, Operation, PatternFilter, PatternType,
    Permission, Resource, ResourceType,
};
pub(crate) use principal::{Caller, Principal};
pub(crate) use sasl::{Exchange, ListenerLogins, Login, LoginSettings, Mechanism, Quoted, Rejection};
pub(crate) use users::{AlterError, Alteration, FirstUser, Passwords, SaltedPassword, Users, UsersError};
