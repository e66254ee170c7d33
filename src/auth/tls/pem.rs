//! PEM as Kafka reads it: a properties file joins the lines of a value, so line breaks mean nothing.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use p12_keystore::Pkcs12Archive;
use p12_keystore::error::Error as Pkcs12Error;
// For its feature `3des`, which is what `openssl req` encrypts a key with.
use pkcs5 as _;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

pub(super) const BEGIN: &str = "-----BEGIN ";
const CONVERT: &str = "convert it with `openssl pkcs8 -topk8 -v2 aes256`";

/// The label and the Base64 of each block.
fn blocks(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.split(BEGIN).skip(1).map(|block| block.split_once("-----").unwrap_or((block, "")))
}

fn decode(label: &str, body: &str) -> Result<Vec<u8>, String> {
    let digits = body.split_once("-----END").map(|(digits, _)| String::from_iter(digits.split_whitespace()));
    // A variable often spells its line breaks out.
    digits
        .and_then(|digits| BASE64_STANDARD.decode(digits.replace("\\n", "").replace("\\r", "")).ok())
        .ok_or_else(|| format!("its {label} is cut short, or is not Base64"))
}

/// At least one, in their order.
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

/// Kafka's users encrypt keys with PKCS12's schemes as often as with PKCS5's. The PKCS12 reader knows both, so
/// the key is handed to it as a store's only entry.
fn decrypt(encrypted: &[u8], password: &str) -> Result<PrivateKeyDer<'static>, String> {
    const DATA: &[u8] = b"\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x07\x01";
    const SHROUDED_KEY: &[u8] = b"\x06\x0b\x2a\x86\x48\x86\xf7\x0d\x01\x0c\x0a\x01\x02";
    const VERSION_3: &[u8] = b"\x02\x01\x03";
    let sequence = |content: &[u8]| der(0x30, content);
    let typed = |oid: &[u8], content: &[u8]| sequence(&[oid, &der(0xa0, content)].concat());
    let list_of = |item: &[u8]| typed(DATA, &der(0x04, &sequence(item)));
    let store = sequence(&[VERSION_3, &list_of(&list_of(&typed(SHROUDED_KEY, encrypted)))].concat());
    match Pkcs12Archive::from_pkcs12(&store, password).map(|mut archive| archive.keys.pop()) {
        Ok(Some(bag)) => Ok(PrivateKeyDer::Pkcs8(bag.key.as_der().to_vec().into())),
        Err(Pkcs12Error::UnsupportedEncryptionScheme) => {
            Err(format!("its key is encrypted in a way that ottla lacks, so {CONVERT}"))
        }
        _ => Err("ssl.key.password does not decrypt its key".into()),
    }
}

fn der(tag: u8, content: &[u8]) -> Vec<u8> {
    let size = content.len().to_be_bytes();
    let size = &size[content.len().leading_zeros() as usize / 8..];
    match content.len() {
        short @ ..0x80 => [&[tag, short as u8], content].concat(),
        _ => [&[tag, 0x80 | size.len() as u8], size, content].concat(),
    }
}

pub(super) fn spell_certificate(der: &[u8]) -> String {
    let lines = String::from_iter(der.chunks(48).map(|line| BASE64_STANDARD.encode(line) + "\n"));
    format!("{BEGIN}CERTIFICATE-----\n{lines}-----END CERTIFICATE-----\n")
}
