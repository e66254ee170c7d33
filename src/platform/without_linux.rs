//! Stands in for the calls that only Linux has. Where one is unsupported, its caller takes a slower or a more cautious way.

use std::fs::File;
use std::io;
use std::path::Path;

use tokio::net::TcpStream;

#[cfg(all(feature = "cli", unix))]
pub(super) fn die_with_parent() -> io::Result<()> {
    Ok(())
}

pub(crate) fn routes() -> Vec<super::Route> {
    Vec::new()
}

pub(crate) fn sync_file_system(_: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub(crate) fn is_uncached(_: &File, _: u64) -> bool {
    false
}

pub(crate) fn send_file(_: &TcpStream, _: &File, _: u64, _: usize) -> io::Result<usize> {
    Err(io::ErrorKind::Unsupported.into())
}

pub(crate) fn send_more(socket: &TcpStream, bytes: &[u8]) -> io::Result<usize> {
    socket.try_write(bytes)
}
