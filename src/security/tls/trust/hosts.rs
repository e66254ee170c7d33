//! Host name verification: whether a server's certificate is for the host that the client connected to.

use std::net::IpAddr;

use rustls::CertificateError;
use rustls::pki_types::ServerName;
use x509_parser::extensions::GeneralName;

use super::certificate::Certificate;
use crate::security::tls::der;

/// As in Java, the common name counts if no alternative name is a host's name, and never for an address. A certificate
/// of version 1 has no other name.
pub(super) fn check_host(
    certificate: &Certificate<'_>,
    host: &ServerName<'_>,
) -> Result<(), CertificateError> {
    let (mut patterns, mut addresses) = (Vec::new(), Vec::new());
    for name in alternative_names(certificate) {
        match name {
            GeneralName::DNSName(pattern) => patterns.push(*pattern),
            GeneralName::IPAddress(octets) => addresses.extend(der::ip_address(octets)),
            _ => {}
        }
    }
    if patterns.is_empty()
        && let Some(name) = common_name(certificate)
    {
        patterns.push(name);
    }
    let is_named = match host {
        ServerName::DnsName(host) => patterns.iter().any(|pattern| matches(pattern, host.as_ref())),
        ServerName::IpAddress(address) => addresses.contains(&IpAddr::from(*address)),
        _ => false,
    };
    if is_named {
        return Ok(());
    }
    let patterns = patterns.iter().map(|pattern| format!("{pattern:?}"));
    let presented = patterns.chain(addresses.iter().map(IpAddr::to_string)).collect();
    Err(CertificateError::NotValidForNameContext { expected: host.to_owned(), presented })
}

/// A wildcard stands for the whole first label, and needs at least two more after it.
fn matches(pattern: &str, host: &str) -> bool {
    let host = host.strip_suffix('.').unwrap_or(host);
    match (pattern.strip_prefix("*."), host.split_once('.')) {
        (Some(domain), Some((_, parent))) => domain.contains('.') && domain.eq_ignore_ascii_case(parent),
        _ => pattern.eq_ignore_ascii_case(host),
    }
}

pub(super) fn alternative_names<'a>(certificate: &'a Certificate<'a>) -> &'a [GeneralName<'a>] {
    match certificate.subject_alternative_name() {
        Ok(Some(extension)) => &extension.value.general_names,
        _ => &[],
    }
}

/// Returns the subject's common name, or the most specific one if it has several.
pub(super) fn common_name<'a>(certificate: &'a Certificate<'a>) -> Option<&'a str> {
    certificate.subject().iter_common_name().last()?.as_str().ok()
}

pub(super) fn octets(address: IpAddr) -> Vec<u8> {
    match address {
        IpAddr::V4(address) => address.octets().into(),
        IpAddr::V6(address) => address.octets().into(),
    }
}
