//! `scripts/make-tls-samples` shows how each chain was made.

use std::time::Duration;

use rustls::CertificateError::{BadSignature, Expired, NotValidYet, UnknownIssuer};
use rustls::pki_types::{ServerName, UnixTime};

use super::hosts::check_host;
use super::*;
use crate::security::tls::stores::trust_store_of;
use crate::security::tls::{Ciphers, pem};

type Chain = Vec<CertificateDer<'static>>;

fn read(file: &str) -> Chain {
    let path = testkit::repository_root().join("tests/samples/tls/chains").join(file);
    pem::certificates(&std::fs::read_to_string(path).unwrap()).unwrap()
}

fn chain(name: &str) -> Chain {
    read(&format!("{name}.pem"))
}

fn verify_with(trusted: Chain, chain: &Chain, role: Role, now: UnixTime) -> Result<(), String> {
    let algorithms = Ciphers::read(&crate::config::SslConfig::default())
        .unwrap()
        .provider
        .signature_verification_algorithms
        .all;
    let trusted = trust_store_of(trusted).unwrap();
    let leaf = Certificate::parse(&chain[0]);
    leaf.and_then(|leaf| trusted.verify(&leaf, &chain[1..], role, now, algorithms)).or_else(refused)
}

fn verify(chain: &Chain, role: Role) -> Result<(), String> {
    verify_with(read("trusted.crt"), chain, role, UnixTime::now())
}

/// As text, since rustls's errors with a cause of ours are never equal.
fn refused(reason: impl Into<CertificateError>) -> Result<(), String> {
    Err(format!("{:?}", reason.into()))
}

/// Apache Kafka 4.4 on Java 17 serves and refuses the same clients.
#[test]
fn a_chain_is_trusted_exactly_where_kafka_trusts_it() {
    for (name, expected) in [
        ("leaf", Ok(())),
        ("v1", Ok(())),
        ("v1-under-middle", Ok(())),
        ("v1-under-v1-root", Ok(())),
        ("under-renewed-v1-root", Ok(())),
        ("under-expired-root", Ok(())),
        ("ca-as-leaf", Ok(())),
        ("trusted-ca", Ok(())),
        ("trusted-leaf", Ok(())),
        ("trusted-v1", Ok(())),
        ("trusted-expired", Ok(())),
        ("for-any-purpose", Ok(())),
        ("permitted-name", Ok(())),
        ("v1-permitted-name", Ok(())),
        ("v1-expired", refused(Expired)),
        ("under-expired-middle", refused(Expired)),
        ("v1-wrong-signer", refused(BadSignature)),
        ("copy-of-trusted-ca", refused(BadSignature)),
        ("untrusted-ca", refused(UnknownIssuer)),
        ("under-leaf", refused(TrustError::SignerIsNoCa)),
        ("under-v1-leaf", refused(TrustError::SignerIsNoCa)),
        ("under-trusted-leaf", refused(TrustError::SignerIsNoCa)),
        ("under-root-that-cannot-sign", refused(TrustError::SignerMayNotSign)),
        ("under-middle-that-cannot-sign", refused(TrustError::SignerMayNotSign)),
        ("past-path-length", refused(TrustError::PathTooLong)),
        ("not-for-signatures", refused(TrustError::NotForSignatures)),
        ("unknown-critical", refused(TrustError::UnknownExtension)),
        ("other-name", refused(TrustError::NameNotAllowed)),
        ("excluded-name", refused(TrustError::NameNotAllowed)),
        ("other-address", refused(TrustError::NameNotAllowed)),
        ("v1-other-name", refused(TrustError::NameNotAllowed)),
    ] {
        for role in [Role::Client, Role::Server] {
            assert_eq!(verify(&chain(name), role), expected, "{name} as {role:?}");
        }
    }
}

#[test]
fn a_certificate_for_one_role_is_refused_in_the_other() {
    for name in ["for-servers", "for-netscape-servers"] {
        assert_eq!(verify(&chain(name), Role::Server), Ok(()));
        assert_eq!(verify(&chain(name), Role::Client), refused(TrustError::NotForClients));
    }
    assert_eq!(verify(&chain("for-clients"), Role::Client), Ok(()));
    assert_eq!(verify(&chain("for-clients"), Role::Server), refused(TrustError::NotForServers));
}

#[test]
fn a_certificate_is_refused_before_its_first_day() {
    let long_ago = UnixTime::since_unix_epoch(Duration::ZERO);
    assert_eq!(verify_with(read("trusted.crt"), &chain("v1"), Role::Client, long_ago), refused(NotValidYet));
}

#[test]
fn the_rest_of_a_chain_may_be_in_any_order_but_not_missing_or_endless() {
    let [leaf, middle, root] = chain("v1-under-middle").try_into().unwrap();
    let stray = chain("untrusted-ca").remove(0);

    assert_eq!(verify(&vec![leaf.clone(), root.clone(), stray, middle.clone()], Role::Client), Ok(()));
    assert_eq!(verify(&vec![leaf.clone(), root], Role::Client), refused(UnknownIssuer));
    assert_eq!(
        verify(&[vec![leaf], vec![middle; 10]].concat(), Role::Client),
        refused(TrustError::TooComplex)
    );
}

#[test]
fn a_trusted_cas_own_name_constraints_hold() {
    let under_limited = |name| {
        let chain = chain(name);
        verify_with(vec![chain[1].clone()], &chain, Role::Client, UnixTime::now())
    };
    assert_eq!(under_limited("permitted-name"), Ok(()));
    assert_eq!(under_limited("other-name"), refused(TrustError::NameNotAllowed));
}

#[test]
fn a_change_to_any_byte_of_what_was_signed_is_refused() {
    let whole = chain("v1-under-middle");
    for index in [0, 1] {
        let signed_length = Certificate::parse(&whole[index]).unwrap().tbs_certificate.as_ref().len();
        // The signed part follows the four bytes of the outer tag and length.
        for position in 4..4 + signed_length {
            let (mut changed, mut bytes) = (whole.clone(), whole[index].to_vec());
            bytes[position] ^= 1;
            changed[index] = bytes.into();

            assert!(verify(&changed, Role::Client).is_err(), "byte {position} of certificate {index}");
        }
    }
}

#[test]
fn the_common_name_counts_only_if_no_alternative_name_is_a_hosts() {
    for (name, host, expected) in [
        ("v1-localhost", "localhost", true),
        ("v1-localhost", "LOCALHOST", true),
        ("v1-localhost", "127.0.0.1", false),
        ("v1-localhost", "a.localhost", false),
        ("wildcard", "localhost", false),
        ("wildcard", "a.shop.test", true),
        ("wildcard", "a.b.shop.test", false),
        ("wildcard", "shop.test", false),
        ("wildcard", "::1", true),
        ("wildcard", "127.0.0.1", false),
    ] {
        let chain = chain(name);
        let checked =
            check_host(&Certificate::parse(&chain[0]).unwrap(), &ServerName::try_from(host).unwrap());
        assert_eq!(checked.is_ok(), expected, "{name} for {host}");
    }
}
