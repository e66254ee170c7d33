//! The CA that `--tls` makes, or that the nodes of a cluster share, and the certificate that it issues to the broker.
//!
//! Each key shares a file with its certificate, and files are replaced whole, so no crash can separate the two.

use std::collections::BTreeSet;
use std::error::Error;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer,
    KeyPair, KeyUsagePurpose,
};
use x509_parser::certificate::X509Certificate;
use x509_parser::extensions::GeneralName;
use x509_parser::parse_x509_certificate;
use x509_parser::time::ASN1Time;

use super::stores::{identity_in_pem, trust_store_of};
use super::{Identity, TlsError, TrustStore, der, pem};
use crate::platform;
use crate::storage::disk::if_found;

pub(crate) const CA_FOLDER: &str = "tls";
const CA_FILE: &str = "ca.pem";
const CA_KEY_FILE: &str = "ca-key.pem";
const BROKER_KEY_FILE: &str = "broker-key.pem";
const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const CA_DAYS: u32 = 20 * 365;
/// The lifetime of the broker's certificate. Apple's systems refuse more than 825 days.
const BROKER_DAYS: u32 = 820;
/// A certificate with fewer days left is replaced. That happens only at start-up, so this is how long a broker can run
/// without its certificate expiring.
const MIN_DAYS_LEFT: u32 = 730;

type Outcome<T> = Result<T, Box<dyn Error>>;

pub(super) struct IssuedCertificate {
    pub ca_file: PathBuf,
    pub identity: Identity,
    /// A trust store that holds only this CA.
    pub roots: TrustStore,
}

pub(crate) struct CertificateFolder {
    pub path: PathBuf,
    pub syncs: bool,
}

/// The CA of `--cluster-ca`. It takes the place of the one in the data folder.
pub(super) struct SharedAuthority {
    /// The key and the certificate, in PEM.
    text: String,
    pub roots: TrustStore,
}

impl SharedAuthority {
    pub fn read(path: &str) -> Result<Self, TlsError> {
        let read = || -> Outcome<Self> {
            let bytes = fs::read(path)?;
            let text = encoding_rs::UTF_8.decode(&bytes).0.into_owned();
            let ca = identity_in_pem(&text, None)?;
            if !parse_x509_certificate(&ca.cert[0])?.1.is_ca() {
                return Err("its certificate is not a CA's".into());
            }
            Ok(Self { roots: trust_store_of(ca.cert.clone())?, text })
        };
        read().map_err(|error| {
            TlsError(format!(
                "Cannot use --cluster-ca {path:?}, which must hold a CA's key and certificate: {error}"
            ))
        })
    }
}

/// Returns the broker's certificate, and makes the CA if there is none. A stored certificate is reused for as long as
/// it fits `names` and has enough time left. `now` is the time since the Unix epoch.
pub(super) fn issue(
    data_dir: &Path,
    syncs: bool,
    shared: Option<&SharedAuthority>,
    names: &BTreeSet<String>,
    now: Duration,
) -> Result<IssuedCertificate, TlsError> {
    let folder = CertificateFolder { path: data_dir.join(CA_FOLDER), syncs };
    folder.issue(shared, names, now).map_err(|error| {
        TlsError(format!("Cannot keep the certificates in {}: {error}", folder.path.display()))
    })
}

impl CertificateFolder {
    fn issue(
        &self,
        shared: Option<&SharedAuthority>,
        names: &BTreeSet<String>,
        now: Duration,
    ) -> Outcome<IssuedCertificate> {
        let lost = |what: &str| {
            format!(
                "{CA_KEY_FILE} {what}, so restore it, or remove the folder and give clients the new {CA_FILE}"
            )
        };
        let published = self.read(CA_FILE)?;
        let ca_text = match (shared, self.read(CA_KEY_FILE)?) {
            (Some(shared), _) => shared.text.clone(),
            (None, Some(text)) => text,
            (None, None) if published.is_some() => return Err(lost("is missing").into()),
            (None, None) => self.write(CA_KEY_FILE, 0o600, new_authority(now)?)?,
        };
        let ca = identity_in_pem(&ca_text, None).map_err(|reason| lost(&format!("is damaged ({reason})")))?;
        let (_, ca_certificate) = parse_x509_certificate(&ca.cert[0])?;
        if !is_valid_at(&ca_certificate, now) {
            let expired = "is not valid at this date";
            return Err(shared
                .map_or_else(|| lost(expired), |_| format!("the CA of --cluster-ca {expired}"))
                .into());
        }
        if published.and_then(|text| pem::certificates(&text).ok()).as_ref() != Some(&ca.cert) {
            self.write(CA_FILE, 0o644, pem::encode_certificate(&ca.cert[0]))?;
        }

        let kept = self.read(BROKER_KEY_FILE)?.and_then(|text| identity_in_pem(&text, None).ok());
        let identity = match kept.filter(|kept| is_reusable(&kept.cert[0], &ca_certificate, names, now)) {
            Some(kept) => kept,
            None => {
                let key = KeyPair::try_from(&pem::private_key(&ca_text, None)?)?;
                let text = new_certificate(&Issuer::from_ca_cert_der(&ca.cert[0], key)?, names, now)?;
                identity_in_pem(&self.write(BROKER_KEY_FILE, 0o600, text)?, None)?
            }
        };
        Ok(IssuedCertificate {
            ca_file: self.path.join(CA_FILE),
            identity,
            roots: trust_store_of(ca.cert.clone())?,
        })
    }

    pub fn read(&self, name: &str) -> io::Result<Option<String>> {
        Ok(if_found(fs::read(self.path.join(name)))?.map(|bytes| String::from_utf8_lossy(&bytes).into()))
    }

    /// Replaces a file atomically, and returns the text that it wrote.
    pub fn write(&self, name: &str, mode: u32, text: String) -> io::Result<String> {
        let staged = self.path.join(format!("{name}.new"));
        fs::create_dir_all(&self.path)?;
        if_found(fs::remove_file(&staged))?;
        let mut file = platform::options_with_mode(mode).write(true).create_new(true).open(&staged)?;
        file.write_all(text.as_bytes())?;
        if self.syncs {
            platform::sync_file(&file)?;
        }
        platform::rename(&staged, &self.path.join(name))?;
        if self.syncs {
            self.path.ancestors().take(2).try_for_each(platform::sync_folder)?;
        }
        Ok(text)
    }
}

fn new_authority(now: Duration) -> Outcome<String> {
    // A client may trust several brokers' CAs, and finds the right one by its name.
    let name = format!("ottla CA {:016x}", uuid::Uuid::new_v4().as_u64_pair().1);
    let mut params = params(&name, Vec::new(), now, CA_DAYS)?;
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    let key = KeyPair::generate()?;
    Ok(key.serialize_pem() + &params.self_signed(&key)?.pem())
}

fn new_certificate(issuer: &Issuer<'_, KeyPair>, names: &BTreeSet<String>, now: Duration) -> Outcome<String> {
    let mut params = params("ottla", names.iter().cloned().collect(), now, BROKER_DAYS)?;
    params.is_ca = IsCa::ExplicitNoCa;
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    params.use_authority_key_identifier_extension = true;
    let key = KeyPair::generate()?;
    Ok(key.serialize_pem() + &params.signed_by(&key, issuer)?.pem())
}

fn params(common_name: &str, names: Vec<String>, now: Duration, days: u32) -> Outcome<CertificateParams> {
    let mut params = CertificateParams::new(names)?;
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, common_name);
    // A client's clock may be behind ours.
    params.not_before = rcgen::date_time_ymd(1970, 1, 1) + now.saturating_sub(DAY);
    params.not_after = params.not_before + DAY * days;
    Ok(params)
}

fn is_valid_at(certificate: &X509Certificate<'_>, time: Duration) -> bool {
    ASN1Time::from_timestamp(time.as_secs() as i64).is_ok_and(|time| certificate.validity().is_valid_at(time))
}

/// Whether a stored certificate has exactly these names, has enough days left, and is signed by this CA.
fn is_reusable(stored: &[u8], ca: &X509Certificate<'_>, names: &BTreeSet<String>, now: Duration) -> bool {
    let Ok((_, certificate)) = parse_x509_certificate(stored) else { return false };
    let Ok(Some(alternatives)) = certificate.subject_alternative_name() else { return false };
    let carried = alternatives.value.general_names.iter().filter_map(|name| match *name {
        GeneralName::DNSName(name) => Some(name.to_owned()),
        GeneralName::IPAddress(octets) => der::ip_address(octets).map(|address| address.to_string()),
        _ => None,
    });
    BTreeSet::from_iter(carried) == *names
        && [now, now + DAY * MIN_DAYS_LEFT].iter().all(|time| is_valid_at(&certificate, *time))
        && certificate.verify_signature(Some(ca.public_key())).is_ok()
}

#[test]
fn a_certificate_is_issued_again_under_the_same_ca_as_it_ages() {
    let (folder, names) = (tempfile::tempdir().unwrap(), BTreeSet::from(["localhost".into(), "::1".into()]));
    let on_day = |day: u32| issue(folder.path(), false, None, &names, DAY * (20_000 + day));
    let [first, soon, late] = [0, 80, 100].map(|day| on_day(day).unwrap());

    assert_eq!(first.identity.cert, soon.identity.cert);
    assert_ne!(first.identity.cert, late.identity.cert);
    assert_eq!(first.roots, late.roots);
    assert!(on_day(CA_DAYS).is_err_and(|error| error.0.contains("not valid at this date")));
}
