//! Why a broker could not start.

use std::{fmt, io};

use crate::auth::tls::TlsError;
use crate::cluster::AdminError;
use crate::config::ConfigError;
use crate::log::FolderError;
use crate::node::OpenError;
use crate::server::BindError;

/// Why a broker could not start. It prints as one sentence that says what to do.
#[derive(Debug)]
pub struct Error(pub(super) Box<Cause>);

#[derive(Debug, thiserror::Error)]
pub(super) enum Cause {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Tls(#[from] TlsError),
    #[error(transparent)]
    Bind(#[from] BindError),
    #[error(transparent)]
    Folder(#[from] FolderError),
    #[error(transparent)]
    Open(#[from] OpenError),
    #[error("Cannot create the topic {0:?}: {1}")]
    Topic(String, AdminError),
    #[error("Cannot store the users: {}", .0.cause())]
    Users(AdminError),
    #[error("Cannot make a temporary folder ({0}): point TMPDIR at a writable one")]
    Temporary(io::Error),
    #[error("Cannot start: {0}")]
    System(#[from] io::Error),
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl std::error::Error for Error {}
