//! Adapts the trust store to rustls, which consults it during a handshake.
//!
//! rustls has one trait for verifying clients and another for servers, and each declares the same three methods for the
//! handshake's signature. Both implementations only forward those, so that each check is written once.

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls13_signature_with_raw_key};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::danger::{ClientCertVerified, ClientCertVerifier};
use rustls::{DigitallySignedStruct, DistinguishedName, Error, PeerMisbehaved, SignatureScheme};

use super::certificate::Certificate;
use super::hosts::check_host;
use super::{Role, TrustStore};

/// Checks clients' certificates, for a listener.
#[derive(Debug)]
pub(in crate::security::tls) struct ClientVerifier {
    trusted: TrustStore,
    /// The subjects of the trusted certificates. A Java client offers only a certificate whose issuer is among these.
    subjects: Vec<DistinguishedName>,
    is_required: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ClientVerifier {
    pub fn new(trusted: TrustStore, is_required: bool, algorithms: WebPkiSupportedAlgorithms) -> Self {
        Self { subjects: trusted.distinguished_names(), trusted, is_required, algorithms }
    }
}

impl ClientCertVerifier for ClientVerifier {
    fn client_auth_mandatory(&self) -> bool {
        self.is_required
    }

    fn root_hint_subjects(&self) -> &[DistinguishedName] {
        &self.subjects
    }

    fn verify_client_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        now: UnixTime,
    ) -> Result<ClientCertVerified, Error> {
        self.trusted.verify(
            &Certificate::parse(leaf)?,
            intermediates,
            Role::Client,
            now,
            self.algorithms.all,
        )?;
        Ok(ClientCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        check_tls12_signature(message, leaf, signed, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        check_tls13_signature(message, leaf, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

/// Checks a server's certificate, for the tools, for peers and for an OAuth issuer's keys.
#[derive(Debug)]
pub(in crate::security::tls) struct ServerVerifier {
    pub trusted: TrustStore,
    pub checks_name: bool,
    pub algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for ServerVerifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        host: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let leaf = Certificate::parse(leaf)?;
        self.trusted.verify(&leaf, intermediates, Role::Server, now, self.algorithms.all)?;
        if self.checks_name {
            check_host(&leaf, host)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        check_tls12_signature(message, leaf, signed, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        check_tls13_signature(message, leaf, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}

/// The handshake's signature shows that the peer holds the certificate's key. rustls's own check for TLS 1.2 cannot
/// read a certificate of version 1.
fn check_tls12_signature(
    message: &[u8],
    leaf: &CertificateDer<'_>,
    signed: &DigitallySignedStruct,
    algorithms: &WebPkiSupportedAlgorithms,
) -> Result<HandshakeSignatureValid, Error> {
    let offered = algorithms.mapping.iter().find(|(scheme, _)| *scheme == signed.scheme);
    let (_, candidates) = offered.ok_or(PeerMisbehaved::SignedHandshakeWithUnadvertisedSigScheme)?;
    Certificate::parse(leaf)?.check_signature(candidates.iter().copied(), message, signed.signature())?;
    Ok(HandshakeSignatureValid::assertion())
}

/// rustls checks the signature against the bare public key, so this too works for a certificate of version 1.
fn check_tls13_signature(
    message: &[u8],
    leaf: &CertificateDer<'_>,
    signed: &DigitallySignedStruct,
    algorithms: &WebPkiSupportedAlgorithms,
) -> Result<HandshakeSignatureValid, Error> {
    let leaf = Certificate::parse(leaf)?;
    verify_tls13_signature_with_raw_key(message, &leaf.public_key().raw.into(), signed, algorithms)
}
