//! A CA's name constraints (RFC 5280, 4.2.1.10), for hosts' names and addresses.
//!
//! A constraint on any other kind of name refuses every certificate that has a name of that kind.

use std::mem::discriminant;
use std::net::IpAddr;

use x509_parser::extensions::{GeneralName, GeneralSubtree};

use super::TrustError;
use super::certificate::Certificate;
use super::hosts::{alternative_names, common_name, octets};

/// Both the names and the constraints can come from the peer, so the number of comparisons needs a bound.
const MAX_COMPARISONS: usize = 4096;

/// Whether a subject's common name stands in for an alternative name that the certificate lacks.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum CommonName {
    IsHost,
    IsText,
}

/// Checks every name in `path` against the constraints of `ca`. `path` holds the certificates below `ca`, with the leaf
/// first.
pub(super) fn check_names(
    ca: &Certificate<'_>,
    path: &[&Certificate<'_>],
    reading: CommonName,
) -> Result<(), TrustError> {
    let Some(constraints) = ca.name_constraints().or(Err(TrustError::UnknownExtension))? else {
        return Ok(());
    };
    let permitted = constraints.value.permitted_subtrees.as_deref().unwrap_or_default();
    let excluded = constraints.value.excluded_subtrees.as_deref().unwrap_or_default();
    let mut comparisons = 0;
    for (index, certificate) in path.iter().enumerate() {
        if index > 0 && certificate.is_self_issued() {
            continue;
        }
        let host = common_name(certificate).filter(|_| reading == CommonName::IsHost);
        let address = host.and_then(|host| host.parse::<IpAddr>().ok()).map(octets);
        let implied = match &address {
            Some(address) => Some(GeneralName::IPAddress(address)),
            None => host.filter(|host| is_host_name(host)).map(GeneralName::DNSName),
        };
        let mut names = alternative_names(certificate).to_vec();
        if let Some(implied) = implied
            && !names.iter().any(|name| discriminant(name) == discriminant(&implied))
        {
            names.push(implied);
        }
        names.push(GeneralName::DirectoryName(certificate.subject().clone()));
        for email in certificate.subject().iter_email() {
            names.push(GeneralName::RFC822Name(email.as_str().unwrap_or_default()));
        }

        comparisons += names.len() * (permitted.len() + excluded.len());
        if comparisons > MAX_COMPARISONS {
            return Err(TrustError::TooComplex);
        }
        if !names.iter().all(|name| is_allowed(name, permitted, excluded)) {
            return Err(TrustError::NameNotAllowed);
        }
    }
    Ok(())
}

fn is_allowed(
    name: &GeneralName<'_>,
    permitted: &[GeneralSubtree<'_>],
    excluded: &[GeneralSubtree<'_>],
) -> bool {
    let is_same_kind = |subtree: &&GeneralSubtree<'_>| discriminant(&subtree.base) == discriminant(name);
    let mut permitted = permitted.iter().filter(is_same_kind).peekable();
    let is_permitted = permitted.peek().is_none() || permitted.any(|it| covers(&it.base, name) == Some(true));
    is_permitted && excluded.iter().filter(is_same_kind).all(|it| covers(&it.base, name) == Some(false))
}

/// Whether a name lies within a subtree. Returns `None` if the answer is not known, or if the subtree has only a part
/// of what a wildcard stands for.
fn covers(subtree: &GeneralName<'_>, name: &GeneralName<'_>) -> Option<bool> {
    match (subtree, name) {
        (GeneralName::DNSName(domain), GeneralName::DNSName(host)) => {
            let (domain, host) = (domain.to_ascii_lowercase(), host.to_ascii_lowercase());
            let Some(front) = host.strip_suffix(&domain) else {
                let may_overlap = host.strip_prefix('*').is_some_and(|parent| domain.ends_with(parent));
                return if may_overlap { None } else { Some(false) };
            };
            Some(front.is_empty() || front.ends_with('.') || domain.is_empty() || domain.starts_with('.'))
        }
        (GeneralName::IPAddress(range), GeneralName::IPAddress(address)) => {
            let (network, mask) = range.split_at(range.len() / 2);
            let mut bytes = address.iter().zip(network).zip(mask);
            Some(
                address.len() == network.len() && bytes.all(|((own, other), mask)| (own ^ other) & mask == 0),
            )
        }
        _ => None,
    }
}

fn is_host_name(text: &str) -> bool {
    text.chars().all(|character| character.is_ascii_alphanumeric() || "-_.*".contains(character))
}
