//! Java's own key store format, JKS, which keytool writes with `-storetype JKS` and wrote by default up to Java 8.
//!
//! A store is a list of entries in the clear, followed by a SHA-1 digest that depends on the store's password. Only the
//! private keys are encrypted, each with a password of its own.

use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, SHA1_OUTPUT_LEN, digest};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::der;

pub(super) const MAGIC: [u8; 4] = [0xfe, 0xed, 0xfe, 0xed];
const KEY_ENTRY: u32 = 1;
const TRUSTED_ENTRY: u32 = 2;
/// Java mixes this phrase into the store's digest.
const DIGEST_PHRASE: &[u8] = b"Mighty Aphrodite";

#[derive(Default)]
pub(super) struct Jks {
    pub keys: Vec<KeyEntry>,
    pub trusted: Vec<CertificateDer<'static>>,
}

pub(super) struct KeyEntry {
    encrypted: Vec<u8>,
    pub chain: Vec<CertificateDer<'static>>,
}

#[derive(Debug, PartialEq)]
pub(super) enum JksError {
    Damaged,
    /// The digest also differs if the content was changed, and nothing tells the two causes apart.
    WrongPassword,
}

impl Jks {
    /// As in Java, the digest is checked only if a password is given.
    pub fn read(bytes: &[u8], password: Option<&str>) -> Result<Self, JksError> {
        let mut input = Input(bytes);
        let store = input.store().ok_or(JksError::Damaged)?;
        if let Some(password) = password {
            let content = &bytes[..bytes.len() - input.0.len()];
            let stored_digest = input.take(SHA1_OUTPUT_LEN).ok_or(JksError::Damaged)?;
            if keyed_digest(password, &[DIGEST_PHRASE, content].concat()) != stored_digest {
                return Err(JksError::WrongPassword);
            }
        }
        Ok(store)
    }
}

impl KeyEntry {
    /// Decrypts the private key. Returns `None` if the password is wrong.
    ///
    /// The encrypted form is a salt, the key XORed with a chain of digests that starts from the salt, and a digest of
    /// the plain key.
    pub fn decrypt(&self, password: &str) -> Option<PrivateKeyDer<'static>> {
        let [_algorithm, protected] = der::fields(&self.encrypted)?;
        let (salt, rest) = protected.split_first_chunk::<SHA1_OUTPUT_LEN>()?;
        let (encrypted, key_digest) = rest.split_last_chunk::<SHA1_OUTPUT_LEN>()?;
        let mut key = Vec::new();
        let mut pad = salt.to_vec();
        for block in encrypted.chunks(SHA1_OUTPUT_LEN) {
            pad = keyed_digest(password, &pad);
            key.extend(block.iter().zip(&pad).map(|(byte, mask)| byte ^ mask));
        }
        (keyed_digest(password, &key) == key_digest).then(|| PrivateKeyDer::Pkcs8(key.into()))
    }
}

fn keyed_digest(password: &str, data: &[u8]) -> Vec<u8> {
    let mut input = Vec::from_iter(password.encode_utf16().flat_map(u16::to_be_bytes));
    input.extend(data);
    digest(&SHA1_FOR_LEGACY_USE_ONLY, &input).as_ref().to_vec()
}

/// The bytes that are still to be read. Each method gives `None` if they end too soon or make no sense.
struct Input<'a>(&'a [u8]);

impl<'a> Input<'a> {
    fn store(&mut self) -> Option<Jks> {
        let (magic, version) = (self.take(MAGIC.len())?, self.number()?);
        if magic != MAGIC || !matches!(version, 1 | 2) {
            return None;
        }
        let mut store = Jks::default();
        for _ in 0..self.number()? {
            let kind = self.number()?;
            let (_alias, _creation_time) = (self.text()?, self.take(size_of::<i64>())?);
            match kind {
                KEY_ENTRY => {
                    let encrypted = self.bytes()?.to_vec();
                    let chain = (0..self.number()?).map(|_| self.certificate(version));
                    store.keys.push(KeyEntry { encrypted, chain: chain.collect::<Option<_>>()? });
                }
                TRUSTED_ENTRY => store.trusted.push(self.certificate(version)?),
                _ => return None,
            }
        }
        Some(store)
    }

    fn certificate(&mut self, version: u32) -> Option<CertificateDer<'static>> {
        if version == 2 {
            let _certificate_type = self.text()?;
        }
        Some(self.bytes()?.to_vec().into())
    }

    fn text(&mut self) -> Option<&'a [u8]> {
        let length = u16::from_be_bytes(self.take(2)?.try_into().ok()?);
        self.take(length.into())
    }

    fn bytes(&mut self) -> Option<&'a [u8]> {
        let length = self.number()?;
        self.take(length.try_into().ok()?)
    }

    fn number(&mut self) -> Option<u32> {
        Some(u32::from_be_bytes(self.take(4)?.try_into().ok()?))
    }

    fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PASSWORD: Option<&str> = Some("sample-secret");

    fn sample() -> Vec<u8> {
        std::fs::read(testkit::repository_root().join("tests/samples/tls/real.jks")).unwrap()
    }

    #[test]
    fn a_store_that_is_cut_short_is_damaged() {
        let whole = sample();
        assert!(Jks::read(&whole, PASSWORD).is_ok());
        for length in 0..whole.len() {
            assert_eq!(Jks::read(&whole[..length], PASSWORD).err(), Some(JksError::Damaged), "{length}");
        }
    }

    #[test]
    fn a_change_to_any_byte_is_noticed_and_never_gives_another_key() {
        let whole = sample();
        let key = Jks::read(&whole, PASSWORD).unwrap().keys[0].decrypt("sample-secret").unwrap();
        for position in 0..whole.len() {
            let mut changed = whole.clone();
            changed[position] ^= 0xff;

            assert!(Jks::read(&changed, PASSWORD).is_err(), "{position}");
            for entry in Jks::read(&changed, None).unwrap_or_default().keys {
                assert!(entry.decrypt("sample-secret").is_none_or(|found| found == key), "{position}");
            }
        }
    }
}
