//! A parsed X.509 certificate, and the checks that involve only it or its direct signer.

use std::ops::Deref;

use rustls::CertificateError;
use rustls::pki_types::{SignatureVerificationAlgorithm, UnixTime};
use x509_parser::certificate::X509Certificate;
use x509_parser::extensions::ParsedExtension;
use x509_parser::x509::X509Version;

use super::{Role, TrustError};
use crate::security::tls::der;

pub(super) type Algorithms = &'static [&'static dyn SignatureVerificationAlgorithm];

pub(super) struct Certificate<'a>(X509Certificate<'a>);

impl<'a> Deref for Certificate<'a> {
    type Target = X509Certificate<'a>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<'a> Certificate<'a> {
    pub fn parse(der: &'a [u8]) -> Result<Self, CertificateError> {
        let Ok(([], parsed)) = x509_parser::parse_x509_certificate(der) else {
            return Err(CertificateError::BadEncoding);
        };
        let is_sound = parsed.signature_algorithm == parsed.signature
            && (parsed.version() == X509Version::V3 || parsed.extensions().is_empty())
            && parsed.extensions_map().is_ok();
        if is_sound { Ok(Self(parsed)) } else { Err(CertificateError::BadEncoding) }
    }

    /// Versions 1 and 2 have no extensions, so they cannot say whether they are a CA's.
    pub fn predates_extensions(&self) -> bool {
        [X509Version::V1, X509Version::V2].contains(&self.version())
    }

    pub fn is_self_issued(&self) -> bool {
        self.subject().as_raw() == self.issuer().as_raw()
    }

    pub fn check_dates(&self, now: UnixTime) -> Result<(), CertificateError> {
        let now = i64::try_from(now.as_secs()).unwrap_or(i64::MAX);
        if now < self.validity().not_before.timestamp() {
            return Err(CertificateError::NotValidYet);
        }
        if now > self.validity().not_after.timestamp() {
            return Err(CertificateError::Expired);
        }
        Ok(())
    }

    /// An extension that restricts the certificate must not be passed over because it is not understood.
    pub fn check_extensions(&self) -> Result<(), CertificateError> {
        let is_readable = self.basic_constraints().is_ok()
            && self.key_usage().is_ok()
            && self.extended_key_usage().is_ok()
            && self.subject_alternative_name().is_ok()
            && self.name_constraints().is_ok();
        if !is_readable {
            return Err(CertificateError::BadEncoding);
        }
        let is_honoured = |extension: &ParsedExtension<'_>| {
            use ParsedExtension::*;
            matches!(
                extension,
                BasicConstraints(_)
                    | KeyUsage(_)
                    | ExtendedKeyUsage(_)
                    | SubjectAlternativeName(_)
                    | NameConstraints(_)
            )
        };
        let has_unknown = self.iter_extensions().any(|it| it.critical && !is_honoured(it.parsed_extension()));
        if has_unknown || !matches!(self.policy_constraints(), Ok(None)) {
            return Err(TrustError::UnknownExtension.into());
        }
        Ok(())
    }

    /// Checks that the usage extensions allow this role. An extension that is absent allows every use.
    pub fn check_usage(&self, role: Role) -> Result<(), TrustError> {
        let is_client = role == Role::Client;
        for extension in self.iter_extensions() {
            let fits_role = match extension.parsed_extension() {
                ParsedExtension::KeyUsage(usage) if !usage.digital_signature() => {
                    return Err(TrustError::NotForSignatures);
                }
                ParsedExtension::ExtendedKeyUsage(usage) if is_client => usage.any || usage.client_auth,
                ParsedExtension::ExtendedKeyUsage(usage) => usage.any || usage.server_auth,
                ParsedExtension::NSCertType(kind) if is_client => kind.ssl_client(),
                ParsedExtension::NSCertType(kind) => kind.ssl_server(),
                _ => true,
            };
            if !fits_role {
                return Err(if is_client { TrustError::NotForClients } else { TrustError::NotForServers });
            }
        }
        Ok(())
    }

    /// Checks that a certificate of version 3 is a CA's, and may sign other certificates.
    pub fn check_may_sign(&self) -> Result<(), TrustError> {
        if !self.is_ca() {
            return Err(TrustError::SignerIsNoCa);
        }
        let may_sign = self.key_usage().is_ok_and(|usage| usage.is_none_or(|it| it.value.key_cert_sign()));
        if may_sign { Ok(()) } else { Err(TrustError::SignerMayNotSign) }
    }

    /// How many more CAs may come below this one, if it sets a limit.
    pub fn max_path_length(&self) -> Option<usize> {
        self.basic_constraints().ok()??.value.path_len_constraint?.try_into().ok()
    }

    pub fn check_signed_by(
        &self,
        signer: &Certificate<'_>,
        known: Algorithms,
    ) -> Result<(), CertificateError> {
        let [_, algorithm_id, _] = der::fields(self.as_raw()).ok_or(CertificateError::BadEncoding)?;
        let named = known.iter().copied().filter(|known| known.signature_alg_id().as_ref() == algorithm_id);
        signer.check_signature(named, self.tbs_certificate.as_ref(), &self.signature_value.data)
    }

    /// Checks that this certificate's key has signed the message, with the one of `algorithms` that is for such a key.
    pub fn check_signature(
        &self,
        mut algorithms: impl Iterator<Item = &'static dyn SignatureVerificationAlgorithm>,
        message: &[u8],
        signature: &[u8],
    ) -> Result<(), CertificateError> {
        let key = self.public_key();
        let [key_type, _] = der::fields(key.raw).ok_or(CertificateError::BadEncoding)?;
        let algorithm = algorithms.find(|known| known.public_key_alg_id().as_ref() == key_type);
        let algorithm = algorithm.ok_or(TrustError::UnknownAlgorithm)?;
        let verified = algorithm.verify_signature(&key.subject_public_key.data, message, signature);
        verified.or(Err(CertificateError::BadSignature))
    }
}
