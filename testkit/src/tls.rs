//! What a client needs to speak TLS.

use std::path::Path;
use std::sync::Arc;

use rustls::crypto::{CryptoProvider, ring};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, RootCertStore};
use ureq::tls::{self, ClientCert, RootCerts, TlsConfig};

#[derive(Clone)]
pub struct Tls {
    ca: String,
    /// A chain and its key.
    identity: Option<String>,
}

impl Tls {
    #[track_caller]
    pub fn trusting(ca_file: impl AsRef<Path>) -> Self {
        Self { ca: std::fs::read_to_string(ca_file).expect("read the CA's file"), identity: None }
    }

    /// With a client certificate. `pem` has its chain and its key.
    pub fn presenting(&self, pem: &str) -> Self {
        Self { ca: self.ca.clone(), identity: Some(pem.into()) }
    }

    pub(crate) fn config(&self) -> Arc<ClientConfig> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates(&self.ca));
        let builder = ClientConfig::builder_with_provider(provider());
        let builder = builder
            .with_safe_default_protocol_versions()
            .expect("usable versions")
            .with_root_certificates(roots);
        Arc::new(match &self.identity {
            Some(pem) => {
                let key = PrivateKeyDer::from_pem_slice(pem.as_bytes()).expect("a PEM key");
                // Unchecked, so that a test can present what the broker should refuse.
                let identity = CertifiedKey::new(
                    certificates(pem),
                    ring::sign::any_supported_type(&key).expect("a usable key"),
                );
                builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity)))
            }
            None => builder.with_no_client_auth(),
        })
    }

    pub(crate) fn for_http(&self) -> TlsConfig {
        let chain = |pem: &str| {
            Vec::from_iter(certificates(pem).iter().map(|der| tls::Certificate::from_der(der).to_owned()))
        };
        let identity = self.identity.as_ref().map(|pem| {
            ClientCert::new_with_certs(
                &chain(pem),
                tls::PrivateKey::from_pem(pem.as_bytes()).expect("a PEM key"),
            )
        });
        TlsConfig::builder()
            .unversioned_rustls_crypto_provider(provider())
            .root_certs(RootCerts::new_with_certs(&chain(&self.ca)))
            .client_cert(identity)
            .build()
    }
}

#[allow(deprecated, reason = "the provider with post-quantum algorithms needs cmake to build")]
fn provider() -> Arc<CryptoProvider> {
    ring::default_provider().into()
}

fn certificates(pem: &str) -> Vec<CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<_, _>>().expect("PEM certificates")
}
