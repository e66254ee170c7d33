//! Stands in for the `tls` module in a build without the cargo feature of that name. It refuses any listener with TLS.

use std::path::{Path, PathBuf};

use super::LoginSettings;
use crate::clock::Clock;
use crate::config::{Layers, Listener};

#[derive(Debug, thiserror::Error)]
#[error("The listener {0} cannot have TLS, as this ottla was built without its cargo feature `tls`")]
pub(crate) struct TlsError(String);

pub(crate) struct TlsPlan;

pub(crate) struct Tls {
    pub ca_file: Option<PathBuf>,
}

impl TlsPlan {
    pub fn read(_: &Layers, listeners: &[Listener], _: &LoginSettings) -> Result<Self, TlsError> {
        match listeners.iter().find(|listener| listener.protocol.has_tls) {
            Some(listener) => Err(TlsError(listener.name.clone())),
            None => Ok(Self),
        }
    }

    pub fn build(self, _: &Path, _: bool, _: Option<&Listener>, _: &Clock) -> Result<Tls, TlsError> {
        Ok(Tls { ca_file: None })
    }
}
