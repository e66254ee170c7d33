//! PEM as Kafka reads it: a properties file joins the lines of a value, so line breaks mean nothing.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::keys::{CONVERT, decrypt};

pub(super) const BEGIN: &str = "-----BEGIN ";

/// Yields the label of each block, and the text that follows the label.
fn blocks(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.split(BEGIN).skip(1).map(|block| block.split_once("-----").unwrap_or((block, "")))
}

fn decode(label: &str, body: &str) -> Result<Vec<u8>, String> {
    let digits = body.split_once("-----END").map(|(digits, _)| String::from_iter(digits.split_whitespace()));
    // An environment variable often has a literal `\n` in place of each line break.
    digits
        .and_then(|digits| BASE64_STANDARD.decode(digits.replace("\\n", "").replace("\\r", "")).ok())
        .ok_or_else(|| format!("its {label} is cut short, or is not Base64"))
}

/// Returns the certificates in their order. It is an error if there is none.
pub(super) fn certificates(text: &str) -> Result<Vec<CertificateDer<'static>>, String> {
    let found = blocks(text).filter(|(label, _)| *label == "CERTIFICATE");
    let found: Vec<_> =
        found.map(|(_, body)| decode("certificate", body).map(Into::into)).collect::<Result<_, _>>()?;
    if found.is_empty() { Err("it holds no PEM certificate".into()) } else { Ok(found) }
}

pub(super) fn private_key(text: &str, password: Option<&str>) -> Result<PrivateKeyDer<'static>, String> {
    let keys = Vec::from_iter(blocks(text).filter(|(label, _)| label.ends_with("PRIVATE KEY")));
    let [(label, body)] = keys[..] else {
        return Err(format!("it must hold one PEM private key, and holds {}", keys.len()));
    };
    if body.contains("Proc-Type:") {
        return Err(format!("its key is encrypted in OpenSSL's old format, so {CONVERT}"));
    }
    let key = decode("key", body)?;
    match label {
        "PRIVATE KEY" => Ok(PrivateKeyDer::Pkcs8(key.into())),
        "RSA PRIVATE KEY" => Ok(PrivateKeyDer::Pkcs1(key.into())),
        "EC PRIVATE KEY" => Ok(PrivateKeyDer::Sec1(key.into())),
        "ENCRYPTED PRIVATE KEY" => {
            decrypt(&key, password.ok_or("its key is encrypted, so set ssl.key.password")?)
        }
        _ => Err("its key is not RSA, ECDSA or Ed25519".into()),
    }
}

pub(super) fn encode_certificate(der: &[u8]) -> String {
    let lines = String::from_iter(der.chunks(48).map(|line| BASE64_STANDARD.encode(line) + "\n"));
    format!("{BEGIN}CERTIFICATE-----\n{lines}-----END CERTIFICATE-----\n")
}
