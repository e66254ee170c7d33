//! All that differs between Linux, macOS and Windows. Each function has one meaning on every system, so no other module
//! asks which system it is on.
//!
//! `unix` and `windows` have the same items. `linux` has the calls that only Linux offers, and `without_linux` stands in
//! for it elsewhere. `--cfg ottla_portable` uses the stand-in on Linux too, so that tests can run the code of a Mac.

#[cfg(all(feature = "cli", target_os = "linux", target_env = "gnu", not(ottla_portable)))]
#[path = "glibc.rs"]
mod allocator;
#[cfg_attr(any(not(target_os = "linux"), ottla_portable), path = "without_linux.rs")]
mod linux;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use socket2::{Domain, Socket, Type};

#[cfg(feature = "cli")]
pub(crate) use allocator::{limit_allocator, release_free_memory};
pub(crate) use linux::{is_uncached, routes, send_file, send_more, sync_file_system};
#[cfg(unix)]
pub(crate) use unix::*;
#[cfg(windows)]
pub(crate) use windows::*;

pub(crate) struct Route {
    pub network: Ipv4Addr,
    pub mask: Ipv4Addr,
    /// It is 0.0.0.0 for a network that this machine is directly on.
    pub gateway: Ipv4Addr,
}

/// The size of a file system and its free space, in bytes.
pub(crate) struct Space {
    pub total: u64,
    pub available: u64,
}

/// Binds a port that nobody listens on.
///
/// macOS and Windows let one address be bound while another program listens on all of them, and a broker would then take
/// that program's local clients. So there the port is first tried on all addresses, with a socket that never listens.
pub(crate) fn bind(socket: &Socket, address: SocketAddr) -> io::Result<()> {
    if cfg!(not(target_os = "linux")) && address.port() != 0 && !address.ip().is_unspecified() {
        let probe = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
        let all: IpAddr = if address.is_ipv4() {
            Ipv4Addr::UNSPECIFIED.into()
        } else {
            probe.set_only_v6(true)?;
            Ipv6Addr::UNSPECIFIED.into()
        };
        bind_address(&probe, SocketAddr::new(all, address.port()))?;
    }
    bind_address(socket, address)
}

/// Only glibc's allocator has these controls.
#[cfg(all(feature = "cli", not(all(target_os = "linux", target_env = "gnu", not(ottla_portable)))))]
mod allocator {
    pub(crate) fn limit_allocator(_: i32, _: i32) {}

    pub(crate) fn release_free_memory() {}
}

/// The certificates of the CAs that the system trusts.
#[cfg(all(feature = "http", not(target_os = "macos")))]
pub(crate) fn trusted_certificates() -> Vec<rustls::pki_types::CertificateDer<'static>> {
    rustls_native_certs::load_native_certs().certs
}

/// The certificates in `SSL_CERT_FILE`, or else in the file that comes with macOS. Reading the keychain would take one
/// of Apple's frameworks, which only a Mac can link.
#[cfg(all(feature = "http", target_os = "macos"))]
pub(crate) fn trusted_certificates() -> Vec<rustls::pki_types::CertificateDer<'static>> {
    use rustls::pki_types::CertificateDer;
    use rustls::pki_types::pem::PemObject;

    let path = std::env::var_os("SSL_CERT_FILE").unwrap_or("/etc/ssl/cert.pem".into());
    CertificateDer::pem_slice_iter(&std::fs::read(path).unwrap_or_default()).flatten().collect()
}
