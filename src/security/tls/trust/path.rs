//! Finds a path of signatures from a peer's certificate to one in the trust store.

use rustls::CertificateError;
use rustls::pki_types::{CertificateDer, UnixTime};

use super::certificate::{Algorithms, Certificate};
use super::constraints::{CommonName, check_names};
use super::{Role, TrustError, TrustStore};

/// The default of Java's `jdk.tls.maxCertificateChainLength`.
const MAX_CHAIN_LENGTH: usize = 10;
/// Certificates that share a name can form very many paths, so the search needs a bound of its own.
const MAX_SIGNATURE_CHECKS: usize = 32;

impl TrustStore {
    /// Checks that `leaf` is trusted. `intermediates` are the rest of what the peer has sent. They may come in any
    /// order, and some may be of no use.
    pub(super) fn verify(
        &self,
        leaf: &Certificate<'_>,
        intermediates: &[CertificateDer<'_>],
        role: Role,
        now: UnixTime,
        algorithms: Algorithms,
    ) -> Result<(), CertificateError> {
        if intermediates.len() >= MAX_CHAIN_LENGTH {
            return Err(TrustError::TooComplex.into());
        }
        // Java checks nothing of a certificate that is itself in the trust store, not even its dates.
        if self.contains(leaf.as_raw()) {
            return Ok(());
        }
        leaf.check_dates(now)?;
        leaf.check_extensions()?;
        leaf.check_usage(role)?;
        let intermediates =
            Vec::from_iter(intermediates.iter().filter_map(|der| Certificate::parse(der).ok()));
        let mut search = PathBuilder {
            store: self,
            intermediates: &intermediates,
            role,
            now,
            algorithms,
            checks_left: MAX_SIGNATURE_CHECKS,
        };
        search.complete(&[leaf])
    }
}

/// A depth-first search for a certification path, with a budget of signature checks.
struct PathBuilder<'a> {
    store: &'a TrustStore,
    intermediates: &'a [Certificate<'a>],
    role: Role,
    now: UnixTime,
    algorithms: Algorithms,
    checks_left: usize,
}

impl PathBuilder<'_> {
    /// Extends `path` until it reaches the trust store. It starts with the leaf, and each certificate in it has been
    /// found to be signed by the next.
    fn complete(&mut self, path: &[&Certificate<'_>]) -> Result<(), CertificateError> {
        let last = path[path.len() - 1];
        let issuer = last.issuer().as_raw();
        let mut first_error = None;
        for anchor in self.store.with_subject(issuer) {
            match self.try_anchor(&anchor, path) {
                Ok(()) => return Ok(()),
                Err(error) => first_error = first_error.or(Some(error)),
            }
        }
        // A CA of version 1 that the peer has sent counts only if the trust store vouches for it directly.
        let may_go_on = path.len() == 1 || !last.predates_extensions();
        for signer in self.intermediates {
            let is_used = path.iter().any(|used| used.as_raw() == signer.as_raw());
            if !may_go_on || is_used || signer.subject().as_raw() != issuer {
                continue;
            }
            match self.try_intermediate(signer, path) {
                Ok(()) => return Ok(()),
                Err(error) => first_error = first_error.or(Some(error)),
            }
        }
        Err(first_error.unwrap_or(CertificateError::UnknownIssuer))
    }

    /// Tries to end the path at a trusted CA. As in Java, that CA's own dates and path length do not count, and one of
    /// version 1 may sign.
    fn try_anchor(
        &mut self,
        anchor: &Certificate<'_>,
        path: &[&Certificate<'_>],
    ) -> Result<(), CertificateError> {
        self.check_signature(anchor, path)?;
        if !anchor.predates_extensions() {
            anchor.check_may_sign()?;
        }
        // Java ignores a trusted CA's name constraints. They are honoured here, but only for what is used as a host's
        // name, so that a client can still be called `CN=Alice`.
        let common_name = if self.role == Role::Server { CommonName::IsHost } else { CommonName::IsText };
        Ok(check_names(anchor, path, common_name)?)
    }

    /// Tries to continue the path through a CA that the peer has sent.
    fn try_intermediate(
        &mut self,
        signer: &Certificate<'_>,
        path: &[&Certificate<'_>],
    ) -> Result<(), CertificateError> {
        self.check_signature(signer, path)?;
        signer.check_dates(self.now)?;
        signer.check_extensions()?;
        if !signer.predates_extensions() {
            signer.check_may_sign()?;
        } else if !signer.is_self_issued() {
            // Otherwise every client of version 1 would be a CA. The exception is a CA's own new key.
            return Err(TrustError::SignerIsNoCa.into());
        }
        let cas_below = path[1..].iter().filter(|below| !below.is_self_issued()).count();
        if signer.max_path_length().is_some_and(|limit| cas_below > limit) {
            return Err(TrustError::PathTooLong.into());
        }
        check_names(signer, path, CommonName::IsHost)?;
        self.complete(&[path, &[signer]].concat())
    }

    fn check_signature(
        &mut self,
        signer: &Certificate<'_>,
        path: &[&Certificate<'_>],
    ) -> Result<(), CertificateError> {
        self.checks_left = self.checks_left.checked_sub(1).ok_or(TrustError::TooComplex)?;
        path[path.len() - 1].check_signed_by(signer, self.algorithms)
    }
}
