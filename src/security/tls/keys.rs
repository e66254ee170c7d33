//! Converts private keys that ring does not accept as they are: encrypted keys, and EC keys without a public half.

use p12_keystore::Pkcs12Archive;
use p12_keystore::error::Error as Pkcs12Error;
// This dependency is here to enable its feature `3des`, which is what `openssl req` encrypts a key with.
use pkcs5 as _;
use rustls::pki_types::PrivateKeyDer;
use x509_parser::der_parser::parse_der;

pub(super) const CONVERT: &str = "convert it with `openssl pkcs8 -topk8 -v2 aes256`";

/// Adds the public half to an EC key, since keytool leaves it out and ring needs it. ring checks that the halves belong
/// together.
pub(super) fn with_public_half(key: &PrivateKeyDer<'_>, public: &[u8]) -> Option<PrivateKeyDer<'static>> {
    let field = |sequence: &[u8], index: usize| {
        let (_, parsed) = parse_der(sequence).ok()?;
        parsed.as_sequence().ok()?.get(index)?.as_slice().ok().map(<[u8]>::to_vec)
    };
    let private = match key {
        PrivateKeyDer::Pkcs8(_) => field(&field(key.secret_der(), 2)?, 1)?,
        _ => field(key.secret_der(), 1)?,
    };
    let public = der(0xa1, &der(0x03, &[&[0], public].concat()));
    Some(PrivateKeyDer::Sec1(der(0x30, &[der(0x02, &[1]), der(0x04, &private), public].concat()).into()))
}

/// Decrypts a PKCS8 key. Kafka's users encrypt keys with PKCS12's schemes as often as with PKCS5's. The PKCS12 reader
/// knows both, so the key is handed to it as a store's only entry.
pub(super) fn decrypt(encrypted: &[u8], password: &str) -> Result<PrivateKeyDer<'static>, String> {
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

/// Encodes one DER element: its tag, its length and its content.
fn der(tag: u8, content: &[u8]) -> Vec<u8> {
    let size = content.len().to_be_bytes();
    let size = &size[content.len().leading_zeros() as usize / 8..];
    match content.len() {
        short @ ..0x80 => [&[tag, short as u8], content].concat(),
        _ => [&[tag, 0x80 | size.len() as u8], size, content].concat(),
    }
}
