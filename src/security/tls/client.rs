//! The client's side of TLS, for the tools, for peers and for an OAuth issuer's keys, from the `ssl.*` settings of
//! Kafka's Java client.

use std::sync::Arc;

use rustls::ClientConfig;
use rustls::sign::SingleCertAndKey;
use rustls::version::TLS12;

use super::authority::SharedAuthority;
use super::trust::{ServerVerifier, TrustStore};
use super::{Ciphers, TlsError, read_key_store, read_trust_store};
use crate::config::{ClientSsl, PeerTls};

pub(crate) fn client_config(config: &ClientSsl) -> Result<Arc<ClientConfig>, TlsError> {
    build(config, read_trust_store(&config.ssl)?.map_or_else(system_roots, Ok)?)
}

pub(crate) fn peer_config(config: &PeerTls) -> Result<Arc<ClientConfig>, TlsError> {
    match &config.shared_ca_file {
        Some(path) => build(&config.client, SharedAuthority::read(path)?.roots),
        None => client_config(&config.client),
    }
}

fn build(config: &ClientSsl, trusted: TrustStore) -> Result<Arc<ClientConfig>, TlsError> {
    let (ssl, checks_name) = (&config.ssl, config.checks_host_name);
    let Ciphers { provider, mut versions } = Ciphers::read(ssl)?;
    if config.is_tls_1_2_only {
        versions.retain(|version| **version == TLS12);
    }
    let verifier =
        ServerVerifier { trusted, checks_name, algorithms: provider.signature_verification_algorithms };
    let builder = ClientConfig::builder_with_provider(provider)
        .with_protocol_versions(&versions)
        .or(Err(TlsError("ssl.protocol is for none of the enabled protocols and cipher suites".into())))?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    Ok(Arc::new(match read_key_store(ssl)? {
        Some(identity) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity))),
        None => builder.with_no_client_auth(),
    }))
}

#[cfg(not(feature = "http"))]
fn system_roots() -> Result<TrustStore, TlsError> {
    Err(TlsError("This build does not read the system's CAs, so name one in ssl.truststore.location".into()))
}

#[cfg(feature = "http")]
fn system_roots() -> Result<TrustStore, TlsError> {
    let mut trusted = TrustStore::default();
    for certificate in crate::platform::trusted_certificates() {
        // One certificate that cannot be read must not cost us the system's other CAs.
        let _ = trusted.add(certificate);
    }
    let advice = "This system trusts no CA, so name the server's in ssl.truststore.location";
    if trusted.is_empty() { Err(TlsError(advice.into())) } else { Ok(trusted) }
}
