//! The client's side, for the tools, from the `ssl.*` settings of Kafka's Java client.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::sign::SingleCertAndKey;
use rustls::version::TLS12;
use rustls::{ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};

use super::stores::roots_of;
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
    let roots = read_trust_store(lookup)?.map_or_else(system_roots, Ok)?;
    let verifier = Verifier { roots, checks_name, algorithms: provider.signature_verification_algorithms };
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

fn system_roots() -> Result<RootCertStore, TlsError> {
    let mut roots = RootCertStore::empty();
    let (usable, _) = roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    let advice = "This system trusts no CA, so name the broker's in ssl.truststore.location";
    if usable > 0 { Ok(roots) } else { Err(TlsError(advice.into())) }
}

/// rustls's own always checks the name, and refuses a broker whose certificate is also its own CA.
#[derive(Debug)]
struct Verifier {
    roots: RootCertStore,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let parsed = ParsedCertificate::try_from(certificate)?;
        // As in Java, a key that is in the trust store needs no chain. The handshake shows who holds it.
        let is_trusted = roots_of(vec![certificate.clone().into_owned()])
            .is_ok_and(|own| self.roots.roots.iter().any(|root| own.roots.contains(root)));
        if !is_trusted {
            verify_server_cert_signed_by_trust_anchor(&parsed, &self.roots, chain, now, self.algorithms.all)?;
        }
        if self.checks_name {
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
