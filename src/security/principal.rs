//! A client's identity, as ACLs name it.

use std::net::IpAddr;
use std::sync::{Arc, LazyLock};

static ANONYMOUS: LazyLock<Principal> = LazyLock::new(|| Principal::user("ANONYMOUS"));

/// `User:NAME`. The name is a client's own text.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Principal(Arc<str>);

impl Principal {
    pub fn user(name: &str) -> Self {
        Self(format!("User:{name}").into())
    }

    /// Of a client that has not logged in, where it need not.
    pub fn anonymous() -> &'static Self {
        &ANONYMOUS
    }

    /// The name without `User:` before it.
    pub fn name(&self) -> &str {
        self.0.strip_prefix("User:").unwrap_or(&self.0)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// Whoever makes a request, on either front.
#[derive(Clone, Debug)]
pub(crate) struct Caller {
    pub principal: Principal,
    pub address: IpAddr,
}
