//! Why a broker could not start.

use std::{fmt, io};

use super::parts::OpenError;
use crate::config::ConfigError;
use crate::metadata::AdminError;
use crate::network::BindError;
use crate::security::tls::TlsError;
use crate::storage::FolderError;
#[cfg(feature = "cli")]
use crate::storage::JournalError;

/// Why a broker could not start. It prints as one sentence that says what to do.
#[derive(Debug)]
pub struct Error(pub(super) Box<StartError>);

/// The private cause behind an [`Error`].
#[derive(Debug, thiserror::Error)]
pub(super) enum StartError {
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
    #[cfg(feature = "cli")]
    #[error("Cannot store the users: {}", AdminError::from(.0.clone()).cause())]
    Users(JournalError),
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
