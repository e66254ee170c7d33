//! Takes a DER sequence apart, where the exact bytes of its fields are needed.

use x509_parser::asn1_rs::{Any, FromDer};

/// The contents of the fields, without their tags and lengths. Gives `None` unless there are exactly `N` of them.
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
