//! Key and trust stores, from the `ssl.*` settings that Kafka's brokers and clients share.
//!
//! A store's format is detected from its content, whatever its `type` setting says. Java too opens both JKS and PKCS12
//! under either of the two types.

use std::fs::File;
use std::io::Read;
use std::sync::Arc;

use p12_keystore::error::Error as Pkcs12Error;
use p12_keystore::{Certificate, KeyStore, KeyStoreEntry, Pkcs12Archive, Pkcs12ImportPolicy};
use rustls::crypto::ring::sign::any_supported_type;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;

use super::advice::shell_quote;
use super::jks::{self, Jks, JksError};
use super::keys::with_public_half;
use super::{TlsError, TrustStore, pem};
use crate::config::SslConfig;

const MAX_STORE_BYTES: u64 = 16 << 20;

/// A private key with its certificate chain. `rustls::sign::SingleCertAndKey` presents it, for a server or a client.
pub(crate) type Identity = Arc<CertifiedKey>;

/// The content of a key store or trust store, by its format.
enum StoreFile {
    Jks(Vec<u8>),
    Pem(String),
    Pkcs12(Vec<u8>),
}

/// Reads the key store. Returns `None` if the settings name no key.
pub(crate) fn read_key_store(ssl: &SslConfig) -> Result<Option<Identity>, TlsError> {
    let [location, key, chain] =
        ["ssl.keystore.location", "ssl.keystore.key", "ssl.keystore.certificate.chain"];
    let key_password = ssl.key_password.clone();
    let identity = match (
        ssl.keystore_location.clone(),
        ssl.keystore_key.clone(),
        ssl.keystore_certificate_chain.clone(),
    ) {
        (None, None, None) => return Ok(None),
        (Some(path), None, None) => read_store(&path)
            .and_then(|store| match store {
                StoreFile::Jks(bytes) => identity_in_jks(&bytes, ssl.keystore_password.clone(), key_password),
                StoreFile::Pem(text) => identity_in_pem(&text, key_password.as_deref()),
                StoreFile::Pkcs12(bytes) => {
                    identity_in_pkcs12(&bytes, ssl.keystore_password.clone(), key_password)
                }
            })
            .map_err(unusable(format!("{location} {path:?}"))),
        (None, Some(key_text), Some(chain_text)) => identity_of(
            pem::private_key(&key_text, key_password.as_deref()).map_err(unusable(key))?,
            pem::certificates(&chain_text).map_err(unusable(chain))?,
        )
        .map_err(unusable(key)),
        _ => Err(TlsError(format!("Set either {location}, or both {key} and {chain}"))),
    };
    identity.map(Some)
}

/// Reads the trust store. Returns `None` if the settings name no certificates to trust.
pub(crate) fn read_trust_store(ssl: &SslConfig) -> Result<Option<TrustStore>, TlsError> {
    let [location, inline] = ["ssl.truststore.location", "ssl.truststore.certificates"];
    let roots = match (ssl.truststore_location.clone(), ssl.truststore_certificates.clone()) {
        (None, None) => return Ok(None),
        (Some(path), None) => read_store(&path)
            .and_then(|store| match store {
                StoreFile::Jks(bytes) => trusted_in_jks(&bytes, ssl.truststore_password.clone()),
                StoreFile::Pem(text) => pem::certificates(&text),
                StoreFile::Pkcs12(bytes) => trusted_in_pkcs12(&bytes, ssl.truststore_password.clone()),
            })
            .and_then(trust_store_of)
            .map_err(unusable(format!("{location} {path:?}"))),
        (None, Some(text)) => pem::certificates(&text).and_then(trust_store_of).map_err(unusable(inline)),
        (Some(_), Some(_)) => Err(TlsError(format!("Set either {location} or {inline}, not both"))),
    };
    roots.map(Some)
}

fn unusable(what: impl Into<String>) -> impl FnOnce(String) -> TlsError {
    move |reason| TlsError(format!("Cannot use {}: {reason}", what.into()))
}

fn read_store(path: &str) -> Result<StoreFile, String> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(MAX_STORE_BYTES + 1).read_to_end(&mut bytes));
    if read.map_err(|error| error.to_string())? as u64 > MAX_STORE_BYTES {
        return Err(format!("it is larger than {} MiB", MAX_STORE_BYTES >> 20));
    }
    let text = String::from_utf8_lossy(&bytes);
    match bytes[..] {
        _ if bytes.starts_with(&jks::MAGIC) => Ok(StoreFile::Jks(bytes)),
        [0xce, 0xce, 0xce, 0xce, ..] => Err(format!(
            "it is in the format JCEKS, so convert it: keytool -importkeystore -srckeystore {} \
             -destkeystore {} -deststoretype PKCS12",
            shell_quote(path),
            shell_quote(&format!("{}.p12", path.trim_end_matches(".jks"))),
        )),
        _ if text.contains(pem::BEGIN) => Ok(StoreFile::Pem(text.into())),
        [0x30, ..] => Ok(StoreFile::Pkcs12(bytes)),
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => Err("it is UTF-16 text, so save it as UTF-8".into()),
        _ => Err("it is not JKS, PKCS12 or PEM".into()),
    }
}

pub(super) fn identity_in_pem(text: &str, password: Option<&str>) -> Result<Identity, String> {
    identity_of(pem::private_key(text, password)?, pem::certificates(text)?)
}

/// As in Kafka, the key's password is the store's unless it has a setting of its own.
fn identity_in_jks(
    bytes: &[u8],
    password: Option<String>,
    key_password: Option<String>,
) -> Result<Identity, String> {
    let password = password.unwrap_or_default();
    let store =
        Jks::read(bytes, Some(&password)).map_err(|error| explain_jks(error, "ssl.keystore.password"))?;
    let [entry] = &store.keys[..] else {
        return Err(format!("it must hold one key with its certificate, and holds {}", store.keys.len()));
    };
    let key = match key_password {
        Some(key_password) => {
            entry.decrypt(&key_password).ok_or("ssl.key.password does not decrypt its key")?
        }
        None => {
            entry.decrypt(&password).ok_or("its key has a password of its own, so set ssl.key.password")?
        }
    };
    identity_of(key, entry.chain.clone())
}

/// Java trusts a key's own certificate, but not the rest of its chain.
fn trusted_in_jks(bytes: &[u8], password: Option<String>) -> Result<Vec<CertificateDer<'static>>, String> {
    let store = Jks::read(bytes, password.as_deref())
        .map_err(|error| explain_jks(error, "ssl.truststore.password"))?;
    let own = store.keys.into_iter().filter_map(|entry| entry.chain.into_iter().next());
    Ok(store.trusted.into_iter().chain(own).collect())
}

fn explain_jks(error: JksError, password: &str) -> String {
    match error {
        JksError::Damaged => "it is a JKS store that is cut short or damaged".into(),
        JksError::WrongPassword => format!("{password} is wrong or missing, or the file is damaged"),
    }
}

fn identity_in_pkcs12(
    bytes: &[u8],
    password: Option<String>,
    key_password: Option<String>,
) -> Result<Identity, String> {
    let store =
        KeyStore::from_pkcs12(bytes, password.as_deref().unwrap_or_default(), Pkcs12ImportPolicy::Strict)
            .map_err(|error| explain_pkcs12(error, "ssl.keystore.password"))?;
    if key_password.is_some() && key_password != password {
        return Err("ssl.key.password is wrong, as the key has the store's own password".into());
    }
    let keys = Vec::from_iter(store.entries().filter_map(|(_, entry)| match entry {
        KeyStoreEntry::PrivateKeyChain(chain) => Some(chain),
        _ => None,
    }));
    let [entry] = keys[..] else {
        return Err(format!("it must hold one key with its certificate, and holds {}", keys.len()));
    };
    identity_of(
        PrivateKeyDer::Pkcs8(entry.key().as_der().to_vec().into()),
        entry.certs().iter().map(der_of).collect(),
    )
}

/// Java trusts a key's own certificate, but not the rest of its chain. OpenSSL marks no certificate as trusted, so in a
/// store without keys they all are.
fn trusted_in_pkcs12(bytes: &[u8], password: Option<String>) -> Result<Vec<CertificateDer<'static>>, String> {
    let store = Pkcs12Archive::from_pkcs12(bytes, &password.unwrap_or_default())
        .map_err(|error| explain_pkcs12(error, "ssl.truststore.password"))?;
    let trusted =
        store.certs.iter().filter(|bag| bag.trusted || bag.local_key_id.is_some() || store.keys.is_empty());
    Ok(trusted.map(|bag| der_of(&bag.cert)).collect())
}

fn der_of(certificate: &Certificate) -> CertificateDer<'static> {
    certificate.as_der().to_vec().into()
}

fn explain_pkcs12(error: Pkcs12Error, password: &str) -> String {
    match error {
        Pkcs12Error::MacError(_) => format!("{password} is wrong or missing"),
        Pkcs12Error::Pkcs5Error(_) | Pkcs12Error::UnpadError => {
            format!("{password} does not decrypt all of it, and a key cannot have another password")
        }
        error => format!("it is not a PKCS12 store that ottla can read ({error})"),
    }
}

pub(super) fn trust_store_of(certificates: Vec<CertificateDer<'static>>) -> Result<TrustStore, String> {
    let mut trusted = TrustStore::default();
    for certificate in certificates {
        trusted.add(certificate).or(Err("a certificate in it is damaged"))?;
    }
    if trusted.is_empty() { Err("it holds no certificate".into()) } else { Ok(trusted) }
}

/// Checks that the key belongs to the chain's first certificate. It compares the public keys itself, since rustls would
/// refuse the version 1 certificates that `openssl x509 -req` makes.
fn identity_of(key: PrivateKeyDer<'static>, chain: Vec<CertificateDer<'static>>) -> Result<Identity, String> {
    let parsed = chain.iter().map(|der| x509_parser::parse_x509_certificate(der).map(|(_, parsed)| parsed));
    let parsed: Vec<_> = parsed.collect::<Result<_, _>>().or(Err("a certificate of its chain is damaged"))?;
    let public = parsed.first().ok_or("its key has no certificate")?.public_key();
    let completed = || any_supported_type(&with_public_half(&key, &public.subject_public_key.data)?).ok();
    let key = any_supported_type(&key).ok().or_else(completed).ok_or(
        "its key must be RSA of 2048 to 4096 bits, ECDSA on P-256 or P-384, or Ed25519, and fit its certificate",
    )?;
    if key.public_key().as_deref() != Some(public.raw) {
        return Err("the key does not belong to the first certificate of the chain".into());
    }
    Ok(Arc::new(CertifiedKey::new(chain, key)))
}
