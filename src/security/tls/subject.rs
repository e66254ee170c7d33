//! A certificate's subject as Java's `X500Principal` prints it (RFC 2253), since that is the form that ACLs use.

use x509_parser::asn1_rs::{Tag, ToDer};
use x509_parser::x509::AttributeTypeAndValue;

const KEYWORDS: [(&str, &str); 9] = [
    ("2.5.4.3", "CN"),
    ("2.5.4.6", "C"),
    ("2.5.4.7", "L"),
    ("2.5.4.8", "ST"),
    ("2.5.4.9", "STREET"),
    ("2.5.4.10", "O"),
    ("2.5.4.11", "OU"),
    ("0.9.2342.19200300.100.1.1", "UID"),
    ("0.9.2342.19200300.100.1.25", "DC"),
];

pub(super) fn subject_of(certificate: &[u8]) -> Option<String> {
    let (_, certificate) = x509_parser::parse_x509_certificate(certificate).ok()?;
    let parts = certificate.subject().iter();
    let mut parts: Vec<String> = parts
        .map(|part| part.iter().map(attribute).collect::<Option<Vec<_>>>().map(|all| all.join("+")))
        .collect::<Option<_>>()?;
    parts.reverse();
    Some(parts.join(","))
}

fn attribute(attribute: &AttributeTypeAndValue<'_>) -> Option<String> {
    let (oid, value) = (attribute.attr_type().to_id_string(), attribute.attr_value());
    let keyword = KEYWORDS.iter().find(|(known, _)| *known == oid).map(|(_, keyword)| *keyword);
    let text = match value.tag() {
        Tag::Utf8String | Tag::PrintableString | Tag::Ia5String | Tag::GeneralString => {
            Some(String::from_utf8_lossy(value.data).into_owned())
        }
        Tag::T61String => Some(encoding_rs::mem::decode_latin1(value.data).into_owned()),
        Tag::BmpString => Some(encoding_rs::UTF_16BE.decode_without_bom_handling(value.data).0.into_owned()),
        _ => None,
    };
    if let Some((keyword, text)) = keyword.zip(text) {
        return Some(format!("{keyword}={}", escape(&text)));
    }
    let digits = String::from_iter(value.to_der_vec().ok()?.iter().map(|byte| format!("{byte:02x}")));
    Some(format!("{}=#{digits}", keyword.unwrap_or(&oid)))
}

fn escape(text: &str) -> String {
    let blanks = [' ', '\r'];
    let inner = text.len() - text.trim_start_matches(blanks).len()..text.trim_end_matches(blanks).len();
    let escaped = text.char_indices().map(|(index, character)| match character {
        '\0' => "\\00".into(),
        _ if ",=+<>#;\"\\".contains(character) || !inner.contains(&index) => format!("\\{character}"),
        _ => character.to_string(),
    });
    escaped.collect()
}
