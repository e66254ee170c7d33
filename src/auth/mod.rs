//! Who a client is, and what it may do.

mod principal;

pub(crate) use principal::{Caller, Principal};
