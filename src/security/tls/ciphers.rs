//! `ssl.enabled.protocols` and `ssl.cipher.suites`, in Java's names.

use std::sync::Arc;

use rustls::crypto::{CryptoProvider, ring};
use rustls::version::{TLS12, TLS13};
use rustls::{SupportedCipherSuite, SupportedProtocolVersion};

use super::TlsError;
use crate::config::SslConfig;

/// Java accepts these in `ssl.enabled.protocols`, where many guides list them, but never uses them.
const OBSOLETE_VERSIONS: [&str; 4] = ["TLSv1.1", "TLSv1", "SSLv3", "SSLv2Hello"];

/// The TLS versions and cipher suites that the settings enable.
pub(crate) struct Ciphers {
    /// The provider has at least one cipher suite, and only suites for `versions`.
    pub provider: Arc<CryptoProvider>,
    pub versions: Vec<&'static SupportedProtocolVersion>,
}

impl Ciphers {
    pub fn read(ssl: &SslConfig) -> Result<Self, TlsError> {
        let (protocols, suites) = ("ssl.enabled.protocols", "ssl.cipher.suites");
        let known = vec![("TLSv1.3".into(), &TLS13), ("TLSv1.2".into(), &TLS12)];
        let versions = choose(ssl.enabled_protocols.as_deref(), protocols, known, &OBSOLETE_VERSIONS)?;
        let named =
            |suite: &SupportedCipherSuite| (format!("{:?}", suite.suite()).replace("TLS13_", "TLS_"), *suite);
        let mut cipher_suites = choose(
            ssl.cipher_suites.as_deref(),
            suites,
            ring::DEFAULT_CIPHER_SUITES.iter().map(named).collect(),
            &[],
        )?;
        cipher_suites.retain(|suite| versions.contains(&suite.version()));
        if cipher_suites.is_empty() {
            return Err(TlsError(format!("{suites} names no suite for the versions in {protocols}")));
        }
        #[allow(deprecated, reason = "the provider with post-quantum algorithms needs cmake to build")]
        let usual = ring::default_provider();
        Ok(Self { provider: Arc::new(CryptoProvider { cipher_suites, ..usual }), versions })
    }
}

/// Returns the items of `known` that the setting lists, in its order, or all of them if it lists none. The `obsolete`
/// names are skipped, unless the setting lists no other, which is an error.
fn choose<T: Copy>(
    list: Option<&str>,
    setting: &str,
    known: Vec<(String, T)>,
    obsolete: &[&str],
) -> Result<Vec<T>, TlsError> {
    let list = list.unwrap_or_default();
    let names = Vec::from_iter(known.iter().map(|(name, _)| name.as_str()));
    let mut wanted = Vec::from_iter(list.split(',').map(str::trim).filter(|name| !name.is_empty()));
    if wanted.is_empty() {
        wanted.clone_from(&names);
    }
    if wanted.iter().any(|name| !obsolete.contains(name)) {
        wanted.retain(|name| !obsolete.contains(name));
    }
    let find = |name: &str| {
        let found = known.iter().find(|(known, _)| known == name).map(|(_, item)| *item);
        found.ok_or_else(|| {
            TlsError(format!("Remove {name:?} from {setting}: ottla has {}", names.join(", ")))
        })
    };
    wanted.into_iter().map(find).collect()
}
