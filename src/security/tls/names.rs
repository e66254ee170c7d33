//! The host names and addresses that the certificate from ottla's own CA must carry.

use std::collections::BTreeSet;
use std::net::{IpAddr, ToSocketAddrs};

use tracing::warn;

use crate::config::Listener;
use crate::platform;

/// A client checks the certificate against its bootstrap address, and then against the address in the metadata. Unless
/// a host is advertised, the latter is the IP address that the client connected to.
pub(super) fn names_for<'a>(listeners: impl Iterator<Item = &'a Listener>) -> BTreeSet<String> {
    let mut names = Vec::from(["localhost", "127.0.0.1", "::1"].map(String::from));
    for Listener { address, advertised, .. } in listeners {
        if let Some(advertised) = advertised {
            names.push(advertised.host.clone());
        }
        if address.is_wildcard() {
            names.extend(platform::host_name());
            match if_addrs::get_if_addrs() {
                Ok(interfaces) => names.extend(interfaces.iter().map(|interface| interface.ip().to_string())),
                Err(error) => {
                    warn!("the certificate lacks this machine's addresses ({error}): use --advertise")
                }
            }
        } else if address.host != "localhost" {
            names.push(address.host.clone());
            let resolved = (address.host.as_str(), 0).to_socket_addrs().into_iter().flatten();
            names.extend(resolved.map(|resolved| resolved.ip().to_string()));
        }
    }
    names.iter().filter_map(|name| normalize(name)).collect()
}

/// Returns a name in the form in which it is read back from a certificate, or `None` if it is not valid there. One bad
/// name would make verifiers refuse them all.
fn normalize(name: &str) -> Option<String> {
    let name = name.split('%').next()?.trim_end_matches('.');
    if let Ok(address) = name.parse::<IpAddr>() {
        return Some(address.to_canonical().to_string());
    }
    let is_label = |label: &str| {
        !label.is_empty() && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
    };
    name.split('.').all(is_label).then(|| name.to_lowercase())
}
