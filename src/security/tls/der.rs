//! Reads the pieces of DER that x509-parser leaves as bytes, or whose exact bytes are needed.

use std::net::IpAddr;

use x509_parser::asn1_rs::{Any, FromDer};

/// The contents of a sequence's fields, without their tags and lengths. Gives `None` unless there are exactly `N`.
pub(super) fn fields<const N: usize>(sequence: &[u8]) -> Option<[&[u8]; N]> {
    let ([], sequence) = Any::from_der(sequence).ok()? else { return None };
    let mut rest = sequence.data;
    let mut fields = [rest; N];
    for content in &mut fields {
        let (after, field) = Any::from_der(rest).ok()?;
        (*content, rest) = (field.data, after);
    }
    rest.is_empty().then_some(fields)
}

/// Reads the address in a certificate's alternative name, which is 4 or 16 bytes.
pub(super) fn ip_address(octets: &[u8]) -> Option<IpAddr> {
    let version_4 = <[u8; 4]>::try_from(octets).map(IpAddr::from);
    version_4.or_else(|_| <[u8; 16]>::try_from(octets).map(IpAddr::from)).ok()
}
