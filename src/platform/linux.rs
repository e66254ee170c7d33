//! The calls that only Linux has.

use std::fs::File;
use std::io::{self, IoSliceMut};
use std::path::Path;

use rustix::io::{Errno, ReadWriteFlags};
use rustix::net::SendFlags;
use tokio::io::Interest;
use tokio::net::TcpStream;

use super::Route;

/// Has the kernel kill this process when the thread that started it ends. It makes one system call and allocates
/// nothing, so it may be called between `fork` and `exec`.
#[cfg(feature = "cli")]
pub(super) fn die_with_parent() -> io::Result<()> {
    Ok(rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL))?)
}

pub(crate) fn routes() -> Vec<Route> {
    let route = |line: &str| {
        let field = |index| u32::from_str_radix(line.split('\t').nth(index)?, 16).ok();
        let address = |index| field(index).map(|number| number.to_ne_bytes().into());
        Some(Route { network: address(1)?, gateway: address(2)?, mask: address(7)? })
    };
    std::fs::read_to_string("/proc/net/route").unwrap_or_default().lines().filter_map(route).collect()
}

pub(crate) fn sync_file_system(any_path: &Path) -> io::Result<()> {
    Ok(rustix::fs::syncfs(File::open(any_path)?)?)
}

/// Whether reading this byte would wait for the device. A file system that cannot tell is taken to have it in memory.
pub(crate) fn is_uncached(file: &File, position: u64) -> bool {
    let read = rustix::io::preadv2(file, &mut [IoSliceMut::new(&mut [0])], position, ReadWriteFlags::NOWAIT);
    read == Err(Errno::AGAIN)
}

/// Sends as much of this part of the file as the socket takes without waiting.
pub(crate) fn send_file(
    socket: &TcpStream,
    file: &File,
    mut position: u64,
    size: usize,
) -> io::Result<usize> {
    socket.try_io(Interest::WRITABLE, || Ok(rustix::fs::sendfile(socket, file, Some(&mut position), size)?))
}

/// Sends bytes that should share a packet with those that follow, without waiting.
pub(crate) fn send_more(socket: &TcpStream, bytes: &[u8]) -> io::Result<usize> {
    let flags = SendFlags::MORE | SendFlags::NOSIGNAL;
    socket.try_io(Interest::WRITABLE, || Ok(rustix::net::send(socket, bytes, flags)?))
}
