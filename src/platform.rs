//! The calls that only Linux has. Elsewhere they are unsupported, and each caller has a portable way.

use std::net::Ipv4Addr;

#[cfg(feature = "cli")]
pub(crate) use allocator::{limit_allocator, release_free_memory};
#[cfg(feature = "cli")]
pub(crate) use system::die_with_parent;
pub(crate) use system::{boot_id, host_name, routes, send_file, send_more, sync_file_system};

pub(crate) struct Route {
    pub network: Ipv4Addr,
    pub mask: Ipv4Addr,
    /// It is 0.0.0.0 for a network that this machine is directly on.
    pub gateway: Ipv4Addr,
}

#[cfg(all(target_os = "linux", target_env = "gnu", not(ottla_portable)))]
#[expect(
    unsafe_code,
    reason = "without these calls, 90 MiB stayed resident after 100,000 groups had come and gone"
)]
#[cfg(feature = "cli")]
mod allocator {
    /// Bounds glibc's arenas, and the freed memory that each keeps. A limit that the user has set through glibc's
    /// variable stays.
    pub(crate) fn limit_allocator(max_arenas: i32, max_kept_bytes: i32) {
        for (variable, parameter, value) in [
            ("MALLOC_ARENA_MAX", libc::M_ARENA_MAX, max_arenas),
            ("MALLOC_MMAP_THRESHOLD_", libc::M_MMAP_THRESHOLD, max_kept_bytes),
            ("MALLOC_TRIM_THRESHOLD_", libc::M_TRIM_THRESHOLD, max_kept_bytes),
        ] {
            if std::env::var_os(variable).is_none() {
                // SAFETY: The call takes no pointer, and only sets a number that later allocations read.
                unsafe { libc::mallopt(parameter, value) };
            }
        }
    }

    /// Returns the allocator's free pages to the system.
    pub(crate) fn release_free_memory() {
        // SAFETY: The call takes no pointer, touches only free memory, and takes the allocator's locks itself.
        unsafe { libc::malloc_trim(0) };
    }
}

/// Only glibc's allocator has these controls.
#[cfg(not(all(target_os = "linux", target_env = "gnu", not(ottla_portable))))]
#[cfg(feature = "cli")]
mod allocator {
    pub(crate) fn limit_allocator(_: i32, _: i32) {}

    pub(crate) fn release_free_memory() {}
}

#[cfg(all(target_os = "linux", not(ottla_portable)))]
mod system {
    use std::fs::File;
    use std::io;
    use std::os::fd::BorrowedFd;

    use rustix::net::SendFlags;

    use super::Route;

    pub(crate) fn boot_id() -> Option<String> {
        std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok().map(|id| id.trim().into())
    }

    pub(crate) fn host_name() -> Option<String> {
        std::fs::read_to_string("/proc/sys/kernel/hostname").ok().map(|name| name.trim().into())
    }

    /// Has the kernel kill this process when the thread that started it ends. It makes one system call and
    /// allocates nothing, so it may be called between `fork` and `exec`.
    #[cfg(feature = "cli")]
    pub(crate) fn die_with_parent() -> io::Result<()> {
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

    pub(crate) fn sync_file_system(any_file: &File) -> io::Result<()> {
        Ok(rustix::fs::syncfs(any_file)?)
    }

    pub(crate) fn send_file(
        socket: BorrowedFd<'_>,
        file: BorrowedFd<'_>,
        mut position: u64,
        size: usize,
    ) -> io::Result<usize> {
        Ok(rustix::fs::sendfile(socket, file, Some(&mut position), size)?)
    }

    /// Sends bytes that should share a packet with those that follow.
    pub(crate) fn send_more(socket: BorrowedFd<'_>, bytes: &[u8]) -> io::Result<usize> {
        Ok(rustix::net::send(socket, bytes, SendFlags::MORE | SendFlags::NOSIGNAL)?)
    }
}

#[cfg(not(all(target_os = "linux", not(ottla_portable))))]
mod system {
    use std::fs::File;
    use std::io;
    use std::os::fd::BorrowedFd;

    pub(crate) fn boot_id() -> Option<String> {
        None
    }

    pub(crate) fn host_name() -> Option<String> {
        None
    }

    #[cfg(feature = "cli")]
    pub(crate) fn die_with_parent() -> io::Result<()> {
        Ok(())
    }

    pub(crate) fn routes() -> Vec<super::Route> {
        Vec::new()
    }

    pub(crate) fn sync_file_system(_: &File) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(crate) fn send_file(_: BorrowedFd<'_>, _: BorrowedFd<'_>, _: u64, _: usize) -> io::Result<usize> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub(crate) fn send_more(socket: BorrowedFd<'_>, bytes: &[u8]) -> io::Result<usize> {
        Ok(rustix::io::write(socket, bytes)?)
    }
}
