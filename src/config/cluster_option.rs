//! `--cluster`, the short way to describe a cluster. It stands for Kafka's settings, with one listener for all that
//! nodes send each other, and for defaults that suit a cluster.

use super::cluster::{
    CONTROLLER_LISTENERS, INTER_BROKER_LISTENER, INTER_BROKER_PROTOCOL, parse_peer_address, parse_voters,
};
use super::listeners::endpoints;
use super::topology::{BOOTSTRAP_SERVERS, ROLES, VOTERS};
use super::{Address, ConfigError, HttpPort, Layers};

pub(crate) const CLUSTER: &str = "ottla.cluster";
pub(super) const PEER_ADDRESS: &str = "ottla.cluster.peer.address";
pub(super) const SECRET: &str = "ottla.cluster.secret";
pub(super) const SECRET_FILE: &str = "ottla.cluster.secret.file";
pub(super) const CA_FILE: &str = "ottla.cluster.ca.file";
/// The name of the listener that is both the controller listener and the inter-broker listener.
pub(super) const PEER_LISTENER: &str = "CLUSTER";
const CLIENT_PORT: u16 = 9092;

/// The settings that `--cluster` decides.
const DECIDED: [&str; 6] =
    [VOTERS, BOOTSTRAP_SERVERS, ROLES, CONTROLLER_LISTENERS, INTER_BROKER_LISTENER, INTER_BROKER_PROTOCOL];

impl Layers {
    /// Turns `ottla.cluster` into the settings that it stands for. Call it once, before the settings are checked.
    pub fn apply_cluster_option(&mut self) -> Result<(), ConfigError> {
        let refuse = |message: String| Err(ConfigError::Other(message));
        let Some(list) = self.start_up.get(CLUSTER).cloned() else {
            let options = [
                (PEER_ADDRESS, "--peer-address"),
                (SECRET, "--cluster-secret"),
                (SECRET_FILE, "--cluster-secret-file"),
            ];
            return match options.into_iter().find(|(setting, _)| self.start_up.contains_key(*setting)) {
                Some((_, option)) => refuse(format!("{option} works only with --cluster")),
                None => Ok(()),
            };
        };
        if let Some(setting) = DECIDED.into_iter().find(|setting| self.given(setting).is_some()) {
            return refuse(format!("--cluster decides {setting}, so leave out one of the two"));
        }
        let voters = parse_voters(&self.entries(CLUSTER))
            .map_err(|reason| ConfigError::Other(format!("Cannot use --cluster: {reason}")))?;
        if voters.is_empty() {
            return refuse("--cluster must list the nodes, as in 1@a:9093,2@b:9093,3@c:9093".into());
        }
        if !self.has_node_id() {
            return refuse("--cluster needs --node-id, to tell which of its nodes this is".into());
        }
        let id = self.node_id();
        let entry = voters.iter().find(|voter| voter.id == Some(id));
        let own_address = match (entry, self.given(PEER_ADDRESS)) {
            (Some(entry), None) => entry.address.clone(),
            (None, Some(address)) => parse_peer_address(&address)
                .map_err(|reason| ConfigError::Other(format!("Cannot use --peer-address: {reason}")))?,
            (Some(_), Some(_)) => {
                return refuse(format!(
                    "--cluster has the address of node {id}, so leave out --peer-address"
                ));
            }
            (None, None) => {
                return refuse(format!(
                    "--cluster does not list node {id}. Add it there as a voter, or give it --peer-address HOST:PORT \
                     to join as a broker only"
                ));
            }
        };

        self.add_listeners(&own_address)?;
        self.read_secret_file()?;
        let roles = if entry.is_some() { "broker,controller" } else { "broker" };
        for (name, value) in [
            (VOTERS, list.as_str()),
            (ROLES, roles),
            (CONTROLLER_LISTENERS, PEER_LISTENER),
            (INTER_BROKER_LISTENER, PEER_LISTENER),
        ] {
            self.start_up.insert(name.into(), value.into());
        }
        let replicas = [
            ("default.replication.factor", voters.len().min(3)),
            ("min.insync.replicas", voters.len().min(2)),
        ];
        for (name, value) in replicas {
            self.start_up.entry(name.into()).or_insert_with(|| value.to_string());
        }
        self.apply_quick_failover();
        Ok(())
    }

    /// Adds the listener for peers, and puts the other ports on the same host unless the settings place them.
    fn add_listeners(&mut self, own_address: &Address) -> Result<(), ConfigError> {
        let on_own_host = |port| Address { host: own_address.host.clone(), port };
        self.start_up
            .entry("listeners".into())
            .or_insert_with(|| format!("PLAINTEXT://{}", on_own_host(CLIENT_PORT)));
        let mut listeners = endpoints(self, "listeners")?;
        let mut advertised = endpoints(self, "advertised.listeners")?;
        // The user may bind it elsewhere, as behind a forwarded port. Peers still connect to the address in the list.
        if !listeners.iter().any(|(name, _)| name == PEER_LISTENER) {
            listeners.push((PEER_LISTENER.into(), own_address.clone()));
        }
        if !advertised.iter().any(|(name, _)| name == PEER_LISTENER) {
            advertised.push((PEER_LISTENER.into(), own_address.clone()));
        }
        for (name, address) in listeners.iter().filter(|(_, address)| address.is_wildcard()) {
            if !advertised.iter().any(|(other, _)| other == name) {
                advertised.push((name.clone(), on_own_host(address.port)));
            }
        }
        for (setting, endpoints) in [("listeners", listeners), ("advertised.listeners", advertised)] {
            let entries = endpoints.iter().map(|(name, address)| format!("{name}://{address}"));
            self.start_up.insert(setting.into(), Vec::from_iter(entries).join(","));
        }
        self.pin_http_port()
    }

    /// A lone node takes a free HTTP port if its usual one is taken. A server's ports must not move in that way.
    fn pin_http_port(&mut self) -> Result<(), ConfigError> {
        let first = endpoints(self, "listeners")?.into_iter().find(|(name, _)| name != PEER_LISTENER);
        if HttpPort::of(self)? == HttpPort::Auto
            && let Some((_, Address { host, port: port @ 1.. })) = first
            && let Some(port) = port.checked_add(HttpPort::OFFSET)
        {
            self.start_up.insert("ottla.http".into(), Address { host, port }.to_string());
        }
        Ok(())
    }

    fn read_secret_file(&mut self) -> Result<(), ConfigError> {
        let Some(path) = self.start_up.get(SECRET_FILE) else {
            if self.start_up.contains_key(SECRET) && self.given(SECRET).is_none() {
                return Err(ConfigError::Other("--cluster-secret must not be empty".into()));
            }
            return Ok(());
        };
        if self.start_up.contains_key(SECRET) {
            return Err(ConfigError::Other(
                "Give only one of --cluster-secret and --cluster-secret-file".into(),
            ));
        }
        let failed = |cause: &dyn std::fmt::Display| {
            ConfigError::Other(format!("Cannot read the cluster's secret from {path}: {cause}"))
        };
        let bytes = std::fs::read(path).map_err(|error| failed(&error))?;
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
        let secret = text.trim();
        if is_malformed {
            return Err(failed(&"it is not in UTF-8, so save the file in that encoding"));
        }
        if secret.is_empty() || secret.contains(char::is_control) {
            return Err(failed(&"it must have one line of text"));
        }
        self.start_up.insert(SECRET.into(), secret.into());
        Ok(())
    }
}
