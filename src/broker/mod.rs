//! The public [`Broker`], which owns every part of a running broker, and its start-up and shutdown.
//!
//! Dropping a broker first stops the runtime, so that no task can still write, and then syncs and closes the logs. The
//! data folder is released last.

mod builder;
mod cluster;
mod contents;
#[cfg(feature = "http")]
mod control;
mod error;
#[cfg(feature = "http")]
mod fixtures;
mod folder;
#[cfg(feature = "cli")]
mod format;
mod in_process;
mod log_dirs;
mod parts;
#[cfg(feature = "http")]
mod powers;
#[cfg(feature = "http")]
mod reset;
mod scheduler;
#[cfg(test)]
mod simulation;
mod start;
mod temporary;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};
use std::sync::Arc;
#[cfg(feature = "cli")]
use std::sync::atomic::AtomicU64;
use std::{fmt, thread};

pub use builder::Builder;
#[cfg(any(feature = "cli", test))]
pub(crate) use builder::FREE_PORT_LISTENER;
#[cfg(feature = "cli")]
pub(crate) use contents::{DeclaredTopic, TopicSetting};
pub use error::Error;
#[cfg(feature = "cli")]
pub(crate) use format::{FormatOutcome, Formatted, format};
#[cfg(feature = "cli")]
pub(crate) use in_process::OldCopies;
use parking_lot::Mutex;
pub(crate) use parts::Parts;
use tokio::runtime::Runtime;

use self::folder::FolderGuard;
use self::start::Running;
use crate::config::Address;

/// The data folders of the brokers, in a folder of `--brokers N`.
#[cfg(feature = "cli")]
pub(crate) fn broker_folders(store: &crate::storage::Store) -> Vec<PathBuf> {
    in_process::broker_folders(store)
}

/// Turns a folder of `--brokers N`, which the caller has locked, into a lone broker's.
#[cfg(feature = "cli")]
pub(crate) fn keep_one_copy(store: &crate::storage::Store, old_copies: OldCopies) -> Result<(), Error> {
    Ok(in_process::gather(store, old_copies)?)
}

/// A running broker. It stops when it is dropped, and leaves no thread, descriptor or temporary file.
///
/// Each broker has a port and data of its own, so tests can run side by side:
///
/// ```
/// use std::net::TcpStream;
///
/// let brokers: Vec<_> = (0..100).map(|_| ottla::Broker::builder().start()).collect::<Result<_, _>>()?;
/// let addresses: std::collections::HashSet<_> =
///     brokers.iter().map(|broker| broker.bootstrap_servers().to_owned()).collect();
/// assert_eq!(addresses.iter().filter(|address| TcpStream::connect(address).is_ok()).count(), 100);
/// # Ok::<(), ottla::Error>(())
/// ```
pub struct Broker {
    #[cfg_attr(not(feature = "cli"), expect(dead_code, reason = "only the program prints them"))]
    addresses: Vec<Address>,
    bootstrap_servers: String,
    http_url: Option<String>,
    ca_file: Option<PathBuf>,
    runtime: Option<Runtime>,
    #[cfg(feature = "http")]
    http: Option<Arc<crate::http::HttpService>>,
    running: Arc<Mutex<Running>>,
    data_dir: PathBuf,
    folder: FolderGuard,
}

impl Broker {
    /// Begins to describe a broker, which [`Builder::start`] then starts.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// The value for a client's `bootstrap.servers`.
    pub fn bootstrap_servers(&self) -> &str {
        &self.bootstrap_servers
    }

    /// The value for a client's `schema.registry.url`, if the HTTP port is on.
    pub fn http_url(&self) -> Option<&str> {
        self.http_url.as_deref()
    }

    /// The PEM file of the CA that clients must trust, if `ottla.tls` has made the broker's certificate.
    pub fn ca_file(&self) -> Option<&Path> {
        self.ca_file.as_deref()
    }

    /// Closes all connections, syncs the data, and returns when the broker's threads have ended.
    pub fn shutdown(self) {}

    #[cfg(feature = "cli")]
    pub(crate) fn addresses(&self) -> &[Address] {
        &self.addresses
    }

    /// Adds to the metrics the program's count of the log lines that it dropped because stderr did not take them.
    #[cfg(feature = "cli")]
    pub(crate) fn show_dropped_lines(&self, count: Arc<AtomicU64>) {
        self.parts().metrics.dropped_lines.get_or_init(|| count);
    }

    #[cfg(feature = "cli")]
    pub(crate) fn chaos_hits(&self) -> Vec<crate::faults::ChaosHit> {
        self.parts().faults.chaos_hits()
    }

    /// Keeps even a temporary data folder after the broker has stopped, and returns its path.
    #[cfg(feature = "cli")]
    pub(crate) fn keep_data(&mut self) -> std::io::Result<&Path> {
        if let FolderGuard::Temporary(folder) = &mut self.folder {
            folder.keep()?;
        }
        Ok(&self.data_dir)
    }

    pub(crate) fn is_ephemeral(&self) -> bool {
        matches!(self.folder, FolderGuard::Temporary(_))
    }

    pub(crate) fn data_dir(&self) -> &Path {
        &self.data_dir
    }

    /// Hands on what it leads in a cluster, closes all connections and ends all tasks, so that nothing more is written.
    pub(crate) fn stop_serving(&mut self) {
        let parts = self.parts();
        if let (Some(node), Some(runtime)) = (&parts.cluster, &self.runtime) {
            node.leave_blocking(&parts, runtime.handle());
        }
        for node in self.running.lock().nodes() {
            node.begin_stopping();
        }
        drop(parts.hosts.blocking_work.write());
        // The runtime is dropped on a thread of its own, as tokio forbids dropping one inside the caller's runtime.
        if let Some(runtime) = self.runtime.take() {
            let _ = thread::spawn(move || drop(runtime)).join();
        }
    }

    fn parts(&self) -> Arc<Parts> {
        self.running.lock().parts.clone()
    }
}

impl fmt::Debug for Broker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Broker").field("bootstrap_servers", &self.bootstrap_servers).finish_non_exhaustive()
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        self.stop_serving();
        for node in self.running.lock().nodes() {
            node.close();
        }
    }
}
