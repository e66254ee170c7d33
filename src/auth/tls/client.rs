//! The client's side, for the tools, from the `ssl.*` settings of Kafka's Java client.

use std::sync::Arc;

use rustls::ClientConfig;
use rustls::sign::SingleCertAndKey;
use rustls::version::TLS12;

use super::trust::{ServerVerifier, TrustStore};
use super::{Ciphers, Lookup, TlsError, read_key_store, read_trust_store};

/// All that [`client_config`] reads.
pub(crate) const CLIENT_SETTINGS: [&str; 14] = [
    "ssl.cipher.suites",
    "ssl.enabled.protocols",
    "ssl.endpoint.identification.algorithm",
    "ssl.key.password",
    "ssl.keystore.certificate.chain",
    "ssl.keystore.key",
    "ssl.keystore.location",
    "ssl.keystore.password",
    "ssl.keystore.type",
    "ssl.protocol",
    "ssl.truststore.certificates",
    "ssl.truststore.location",
    "ssl.truststore.password",
    "ssl.truststore.type",
];

pub(crate) fn client_config(lookup: Lookup<'_>) -> Result<Arc<ClientConfig>, TlsError> {
    // The first choice is the default.
    let choose = |name: &str, choices: &[&str]| {
        let Some(value) = lookup(name) else { return Ok(0) };
        let chosen = choices.iter().position(|choice| choice.eq_ignore_ascii_case(&value));
        chosen.ok_or_else(|| TlsError(format!("{name} must be one of {choices:?}")))
    };
    for store_type in ["ssl.keystore.type", "ssl.truststore.type"] {
        choose(store_type, &["JKS", "PKCS12", "PEM"])?;
    }
    let checks_name = choose("ssl.endpoint.identification.algorithm", &["https", ""])? == 0;
    let Ciphers { provider, mut versions } = Ciphers::read(lookup)?;
    if choose("ssl.protocol", &["TLSv1.3", "TLS", "TLSv1.2"])? == 2 {
        versions.retain(|version| **version == TLS12);
    }
    let trusted = read_trust_store(lookup)?.map_or_else(system_roots, Ok)?;
    let verifier =
        ServerVerifier { trusted, checks_name, algorithms: provider.signature_verification_algorithms };
    let builder = ClientConfig::builder_with_provider(provider)
        .with_protocol_versions(&versions)
        .or(Err(TlsError("ssl.protocol is for none of the enabled protocols and cipher suites".into())))?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    Ok(Arc::new(match read_key_store(lookup)? {
        Some(identity) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity))),
        None => builder.with_no_client_auth(),
    }))
}

fn system_roots() -> Result<TrustStore, TlsError> {
    let mut trusted = TrustStore::default();
    for certificate in rustls_native_certs::load_native_certs().certs {
        // One certificate that cannot be read must not cost us the system's other CAs.
        let _ = trusted.add(certificate);
    }
    let advice = "This system trusts no CA, so name the broker's in ssl.truststore.location";
    if trusted.is_empty() { Err(TlsError(advice.into())) } else { Ok(trusted) }
}
