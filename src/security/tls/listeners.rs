//! Each listener's TLS, from its settings.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::server::{NoServerSessionStorage, WebPkiClientVerifier};
use rustls::sign::SingleCertAndKey;
use rustls::{ServerConfig, ServerConnection, SignatureAlgorithm};
use tracing::{info, warn};

use super::advice::client_settings;
use super::authority::{self, Issued};
use super::mapping::Rules;
use super::names::names_for;
use super::subject::subject_of;
use super::trust::{ClientVerifier, TrustStore};
use super::{Ciphers, Identity, TlsError, read_key_store, read_trust_store};
use crate::clock::Clock;
use crate::config::{ClientAuth, Layers, Listener, ListenerTls};
use crate::security::{LoginSettings, Principal};

const CLIENT_AUTH: &str = "ssl.client.auth";

/// The settings and their stores, read before the data folder is touched.
pub(crate) struct TlsPlan(Vec<Planned>);

struct Planned {
    listener: Listener,
    ciphers: Ciphers,
    /// `None` for a certificate from our own CA.
    identity: Option<Identity>,
    /// `None` for our own CA.
    roots: Option<TrustStore>,
    client_auth: ClientAuth,
    rules: Rules,
    /// The one to suggest, if the listener has SASL.
    mechanism: Option<&'static str>,
}

pub(crate) struct Tls {
    acceptors: HashMap<String, Arc<Acceptor>>,
    pub ca_file: Option<PathBuf>,
}

pub(crate) struct Acceptor {
    pub config: Arc<ServerConfig>,
    /// `None` where SASL says who the client is.
    rules: Option<Rules>,
}

impl TlsPlan {
    pub fn read(layers: &Layers, listeners: &[Listener], logins: &LoginSettings) -> Result<Self, TlsError> {
        let secured = Vec::from_iter(listeners.iter().filter(|listener| listener.protocol.has_tls));
        let plan = |listener: &Listener| {
            Planned::read(layers, listener, logins).map_err(|error| of(listener, error))
        };
        secured.into_iter().map(plan).collect::<Result<_, _>>().map(Self)
    }

    /// `http` shares the first listener's certificate.
    pub fn carry_out(
        self,
        data_dir: &Path,
        syncs: bool,
        http: Option<&Listener>,
        clock: &Clock,
    ) -> Result<Tls, TlsError> {
        let ours = Vec::from_iter(self.0.iter().filter(|planned| planned.identity.is_none()));
        let mut issued = None;
        if let Some(first) = ours.first() {
            let http = http.filter(|http| http.protocol.has_tls);
            let names = names_for(ours.iter().map(|planned| &planned.listener).chain(http));
            let issued = issued.insert(authority::issue(data_dir, syncs, &names, clock.real_time())?);
            info!(
                "the certificate is for {}, and clients need these settings:{}",
                Vec::from_iter(names).join(", "),
                client_settings(&issued.ca_file, first.mechanism)
            );
        }
        let mut acceptors = HashMap::new();
        for planned in self.0 {
            let listener = planned.listener.clone();
            let acceptor = planned.into_acceptor(issued.as_ref()).map_err(|error| of(&listener, error))?;
            acceptors.insert(listener.name, Arc::new(acceptor));
        }
        Ok(Tls { acceptors, ca_file: issued.map(|issued| issued.ca_file) })
    }
}

fn of(listener: &Listener, error: TlsError) -> TlsError {
    TlsError(format!("The listener {} cannot have TLS. {error}", listener.name))
}

impl Planned {
    fn read(layers: &Layers, listener: &Listener, logins: &LoginSettings) -> Result<Self, TlsError> {
        let config = ListenerTls::read(layers, &listener.name);
        let identity = read_key_store(&config.ssl)?;
        if identity.is_none() && !config.may_use_own_ca {
            return Err(TlsError("An SSL or SASL_SSL listener needs ssl.keystore.location, or --tls".into()));
        }
        let (roots, client_auth) = (read_trust_store(&config.ssl)?, client_auth(&config, listener));
        if client_auth != ClientAuth::None && roots.is_none() && identity.is_some() {
            return Err(TlsError(format!("{CLIENT_AUTH} needs the clients' CA in ssl.truststore.location")));
        }
        let ciphers = Ciphers::read(&config.ssl)?;
        let algorithm =
            identity.as_ref().map_or(SignatureAlgorithm::ECDSA, |identity| identity.key.algorithm());
        if !ciphers.provider.cipher_suites.iter().any(|suite| suite.usable_for_signature_algorithm(algorithm))
        {
            return Err(TlsError(format!("ssl.cipher.suites names no suite for an {algorithm:?} key")));
        }
        let rules = Rules::parse(&config.principal_mapping_rules)
            .map_err(|reason| TlsError(format!("Cannot use ssl.principal.mapping.rules: {reason}")))?;
        Ok(Self {
            listener: listener.clone(),
            ciphers,
            identity,
            roots,
            client_auth,
            rules,
            mechanism: logins.of(&listener.name).and_then(|logins| Some(logins.mechanisms.first()?.0.name())),
        })
    }

    fn into_acceptor(self, issued: Option<&Issued>) -> Result<Acceptor, TlsError> {
        let ours = || issued.expect("a CA, as this listener has no key store");
        let identity = self.identity.unwrap_or_else(|| ours().identity.clone());
        let Ciphers { provider, versions } = self.ciphers;
        let verifier = if self.client_auth == ClientAuth::None {
            WebPkiClientVerifier::no_client_auth()
        } else {
            let roots = self.roots.unwrap_or_else(|| ours().roots.clone());
            let is_required = self.client_auth == ClientAuth::Required;
            Arc::new(ClientVerifier::new(roots, is_required, provider.signature_verification_algorithms))
        };
        let mut config = ServerConfig::builder_with_provider(provider)
            .with_protocol_versions(&versions)
            .map_err(|error| TlsError(error.to_string()))?
            .with_client_cert_verifier(verifier)
            .with_cert_resolver(Arc::new(SingleCertAndKey::from(identity)));
        // Connections last long, and a resumed session would outlive its client's certificate.
        config.session_storage = Arc::new(NoServerSessionStorage {});
        config.send_tls13_tickets = 0;
        Ok(Acceptor {
            config: config.into(),
            rules: (!self.listener.protocol.has_sasl).then_some(self.rules),
        })
    }
}

/// A SASL_SSL listener heeds only a setting of its own (KIP-684).
fn client_auth(config: &ListenerTls, listener: &Listener) -> ClientAuth {
    if config.client_auth != ClientAuth::None && listener.protocol.has_sasl && !config.has_own_client_auth {
        let own = format!("listener.name.{}.{CLIENT_AUTH}", listener.name.to_lowercase());
        warn!("as in Kafka, {CLIENT_AUTH} does not apply to a SASL_SSL listener: for that, set {own}");
        return ClientAuth::None;
    }
    config.client_auth
}

impl Tls {
    /// `None` for a listener without TLS.
    pub fn acceptor(&self, listener: &Listener) -> Option<&Arc<Acceptor>> {
        listener.protocol.has_tls.then(|| &self.acceptors[&listener.name])
    }
}

impl Acceptor {
    /// Who the client's certificate says that it is, if that is what counts here.
    pub fn principal(&self, session: &ServerConnection) -> Result<Option<Principal>, String> {
        let (Some(rules), Some([certificate, ..])) = (&self.rules, session.peer_certificates()) else {
            return Ok(None);
        };
        let subject = subject_of(certificate).ok_or("its certificate's subject cannot be read")?;
        let name = rules.apply(&subject);
        let name = name.ok_or_else(|| format!("none of ssl.principal.mapping.rules matches {subject:?}"))?;
        Ok(Some(Principal::user(&name)))
    }
}
