//! The settings of a node that is part of a cluster, and the rules that Kafka's `KafkaConfig` has for them.

use std::time::Duration;

use super::listeners::{endpoints, invalid};
use super::topology::{BOOTSTRAP_SERVERS, NodeRoles, ROLES, VOTERS};
use super::{
    Address, CONTROLLER_ID, ConfigError, IN_PROCESS_LISTENER, Layers, Listener, ListenerRole, Values,
};

pub(super) const CONTROLLER_LISTENERS: &str = "controller.listener.names";
pub(super) const INTER_BROKER_LISTENER: &str = "inter.broker.listener.name";
pub(super) const INTER_BROKER_PROTOCOL: &str = "security.inter.broker.protocol";
const HEARTBEAT_INTERVAL: &str = "broker.heartbeat.interval.ms";
const SESSION_TIMEOUT: &str = "broker.session.timeout.ms";
const LAG_TIME: &str = "replica.lag.time.max.ms";
const REGISTRATION_TIMEOUT: &str = "initial.broker.registration.timeout.ms";
const ELECTION_TIMEOUT: &str = "controller.quorum.election.timeout.ms";
const FETCH_WAIT: &str = "replica.fetch.wait.max.ms";
const SELECTOR: &str = "replica.selector.class";
const RACK_AWARE_SELECTOR: &str = "org.apache.kafka.common.replica.RackAwareReplicaSelector";
const CHECKPOINT_INTERVAL: &str = "replica.high.watermark.checkpoint.interval.ms";

/// The heartbeat interval and the fetch wait, in milliseconds, that the quick timeouts are made for.
const QUICK_INTERVAL_MS: i64 = 500;

/// The honoured settings that mean nothing unless the nodes are processes of their own.
const ONLY_BETWEEN_PROCESSES: [&str; 8] = [
    BOOTSTRAP_SERVERS,
    ELECTION_TIMEOUT,
    INTER_BROKER_LISTENER,
    INTER_BROKER_PROTOCOL,
    ROLES,
    VOTERS,
    "sasl.mechanism.controller.protocol",
    "sasl.mechanism.inter.broker.protocol",
];

/// The honoured settings that mean nothing to a broker that runs alone.
const ONLY_WITH_REPLICAS: [&str; 15] = [
    CHECKPOINT_INTERVAL,
    FETCH_WAIT,
    HEARTBEAT_INTERVAL,
    LAG_TIME,
    REGISTRATION_TIMEOUT,
    SELECTOR,
    SESSION_TIMEOUT,
    "controlled.shutdown.enable",
    "follower.replication.throttled.rate",
    "leader.replication.throttled.rate",
    "offsets.commit.timeout.ms",
    "replica.fetch.backoff.ms",
    "replica.fetch.max.bytes",
    "replica.fetch.response.max.bytes",
    "unclean.leader.election.enable",
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ClusterConfig {
    pub is_broker: bool,
    pub is_controller: bool,
    /// Whether the nodes are those of `--brokers N`, which share a process and have no quorum.
    pub is_in_process: bool,
    pub controllers: Vec<ControllerAddress>,
    /// The name, in upper case, of the listener on which controllers are reached.
    pub controller_listener: String,
    /// The name, in upper case, of the listener on which brokers reach each other.
    pub inter_broker_listener: String,
    /// The configured number of controllers. It caps the factor of internal topics until more brokers have registered.
    pub size: usize,
    pub heartbeat_interval: Duration,
    pub session_timeout: Duration,
    pub registration_timeout: Duration,
    pub election_timeout: Duration,
    pub replica_lag_time_max: Duration,
    pub replica_fetch_wait_max: Duration,
    pub replica_fetch_backoff: Duration,
    pub high_watermark_checkpoint_interval: Duration,
    /// How long a coordinator waits for its records to be replicated: `offsets.commit.timeout.ms`.
    pub commit_timeout: Duration,
    pub replica_fetch_max_bytes: i32,
    pub replica_fetch_response_max_bytes: i32,
    pub has_controlled_shutdown: bool,
    /// Whether a leader sends consumers to a follower in their rack (KIP-392).
    pub prefers_replica_in_rack: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct ControllerAddress {
    /// `None` for an entry of `controller.quorum.bootstrap.servers`, which names no ids.
    pub id: Option<i32>,
    pub address: Address,
}

impl ClusterConfig {
    /// Returns `None` for a node that runs alone. The settings must have passed [`check_cluster`].
    pub(super) fn new(layers: &Layers) -> Option<Self> {
        let Some(id) = layers.in_process_node else {
            return NodeRoles::in_cluster(layers).map(|roles| Self::with_roles(layers, roles));
        };
        let roles = NodeRoles { is_broker: id != CONTROLLER_ID, is_controller: id == CONTROLLER_ID };
        Some(Self {
            is_in_process: true,
            size: layers.broker_ids().count(),
            controllers: Vec::new(),
            inter_broker_listener: IN_PROCESS_LISTENER.into(),
            ..Self::with_roles(layers, roles)
        })
    }

    fn with_roles(layers: &Layers, NodeRoles { is_broker, is_controller }: NodeRoles) -> Self {
        let controllers = controllers(layers).unwrap_or_default();
        Self {
            is_broker,
            is_controller,
            is_in_process: false,
            size: controllers.len(),
            controllers,
            controller_listener: layers.controller_listeners().into_iter().next().unwrap_or_default(),
            inter_broker_listener: layers.inter_broker_listener(),
            heartbeat_interval: layers.duration(HEARTBEAT_INTERVAL),
            session_timeout: layers.duration(SESSION_TIMEOUT),
            registration_timeout: layers.duration(REGISTRATION_TIMEOUT),
            election_timeout: layers.duration(ELECTION_TIMEOUT),
            replica_lag_time_max: layers.duration(LAG_TIME),
            replica_fetch_wait_max: layers.duration(FETCH_WAIT),
            replica_fetch_backoff: layers.duration("replica.fetch.backoff.ms"),
            high_watermark_checkpoint_interval: layers.duration(CHECKPOINT_INTERVAL),
            commit_timeout: layers.duration("offsets.commit.timeout.ms"),
            replica_fetch_max_bytes: layers.int("replica.fetch.max.bytes"),
            replica_fetch_response_max_bytes: layers.int("replica.fetch.response.max.bytes"),
            prefers_replica_in_rack: layers.given(SELECTOR).is_some(),
            has_controlled_shutdown: layers.is_on("controlled.shutdown.enable"),
        }
    }
}

impl Layers {
    /// Whether the settings are those of a node in a cluster.
    pub fn is_for_cluster(&self) -> bool {
        NodeRoles::in_cluster(self).is_some()
    }

    /// Whether the setting is one that this node has no peers for.
    pub(super) fn lacks_peers_for(&self, setting: &str) -> bool {
        !self.is_for_cluster()
            && (ONLY_BETWEEN_PROCESSES.contains(&setting)
                || ONLY_WITH_REPLICAS.contains(&setting) && !self.has_several_brokers())
    }

    /// `broker.id` is the older name, and counts if `node.id` is not set.
    pub(super) fn node_id(&self) -> i32 {
        let has_only_old_id = !self.start_up.contains_key("node.id") && self.int("broker.id") >= 0;
        self.int(if has_only_old_id { "broker.id" } else { "node.id" })
    }

    pub(super) fn has_node_id(&self) -> bool {
        self.start_up.contains_key("node.id") || self.int("broker.id") >= 0
    }

    pub(super) fn own_voter_address(&self) -> Option<Address> {
        let voters = parse_voters(&self.entries(VOTERS)).ok()?;
        voters.into_iter().find(|voter| voter.id == Some(self.node_id())).map(|voter| voter.address)
    }

    pub(super) fn controller_listeners(&self) -> Vec<String> {
        self.entries(CONTROLLER_LISTENERS).iter().map(|name| name.to_uppercase()).collect()
    }

    /// As in Kafka, a listener that is chosen by its protocol is the one that has the protocol's name.
    pub(super) fn inter_broker_listener(&self) -> String {
        let name = self.given(INTER_BROKER_LISTENER).or_else(|| self.text(INTER_BROKER_PROTOCOL));
        name.unwrap_or_default().to_uppercase()
    }

    pub(super) fn has_several_client_listeners(&self) -> bool {
        let (all, for_controllers) =
            (endpoints(self, "listeners").unwrap_or_default(), self.controller_listeners());
        all.iter().filter(|(name, _)| !for_controllers.contains(name)).count() > 1
    }

    /// The items of a list, without the empty one that a last comma makes.
    pub(super) fn entries(&self, setting: &str) -> Vec<String> {
        self.list(setting).into_iter().filter(|entry| !entry.is_empty()).collect()
    }

    /// The value that the user has set, unless it is empty.
    pub(super) fn given(&self, setting: &str) -> Option<String> {
        self.start_up.get(setting).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
    }
}

/// Parses the entries of a list of voters, each `ID@HOST:PORT`.
pub(super) fn parse_voters(entries: &[String]) -> Result<Vec<ControllerAddress>, String> {
    let mut voters: Vec<ControllerAddress> = Vec::new();
    for entry in entries {
        let malformed = || format!("{entry:?} is not ID@HOST:PORT, such as 1@kafka1:9093");
        let (id, address) = entry.split_once('@').ok_or_else(malformed)?;
        let id = id.parse().ok().filter(|id: &i32| *id >= 0).ok_or_else(malformed)?;
        let address = parse_peer_address(address).map_err(|reason| format!("in {entry:?}, {reason}"))?;
        if voters.iter().any(|voter| voter.id == Some(id)) {
            return Err(format!("it names the node {id} twice"));
        }
        if voters.iter().any(|voter| voter.address == address) {
            return Err(format!("it gives two nodes the address {address}"));
        }
        voters.push(ControllerAddress { id: Some(id), address });
    }
    Ok(voters)
}

/// Parses an address that other nodes must be able to connect to.
pub(super) fn parse_peer_address(text: &str) -> Result<Address, &'static str> {
    let address: Address = text.parse()?;
    if address.is_wildcard() || address.port == 0 {
        return Err("the host and the port must be ones that other nodes can connect to");
    }
    Ok(address)
}

/// As in Kafka, the voters count if there are any, and the bootstrap servers otherwise.
fn controllers(layers: &Layers) -> Result<Vec<ControllerAddress>, ConfigError> {
    let voters = parse_voters(&layers.entries(VOTERS)).map_err(|reason| invalid(layers, VOTERS, reason))?;
    if !voters.is_empty() {
        return Ok(voters);
    }
    let mut servers = Vec::new();
    for entry in layers.entries(BOOTSTRAP_SERVERS) {
        let address = parse_peer_address(&entry)
            .map_err(|reason| invalid(layers, BOOTSTRAP_SERVERS, format!("in {entry:?}, {reason}")))?;
        servers.push(ControllerAddress { id: None, address });
    }
    Ok(servers)
}

/// Refuses settings with which the node could not take part in its cluster.
pub(super) fn check_cluster(layers: &Layers, listeners: &[Listener]) -> Result<(), ConfigError> {
    let Some(roles) = NodeRoles::in_cluster(layers) else {
        return if layers.has_several_brokers() { check_replication(layers) } else { Ok(()) };
    };
    check_membership(layers, roles)?;
    if roles.is_broker {
        check_inter_broker_listener(layers, listeners)?;
    }
    check_replication(layers)?;
    refuse_what_needs_one_process(layers)
}

fn check_replication(layers: &Layers) -> Result<(), ConfigError> {
    if layers.given(SELECTOR).is_some_and(|class| class != RACK_AWARE_SELECTOR) {
        return Err(invalid(
            layers,
            SELECTOR,
            format!("ottla does not support plug-ins, and has only {RACK_AWARE_SELECTOR}"),
        ));
    }
    check_timing(layers)
}

fn check_membership(layers: &Layers, roles: NodeRoles) -> Result<(), ConfigError> {
    let refuse = |message: String| Err(ConfigError::Other(message));
    if !roles.is_known(layers) {
        return Err(invalid(layers, ROLES, "the roles are broker and controller".into()));
    }
    let controllers = controllers(layers)?;
    if controllers.is_empty() {
        return refuse(format!(
            "A node of a cluster must name the controllers in {VOTERS} or {BOOTSTRAP_SERVERS}"
        ));
    }
    if !layers.has_node_id() {
        return refuse("A node of a cluster needs an id of its own: set node.id".into());
    }
    let id = layers.node_id();
    if layers.int("broker.id") >= 0 && layers.int("broker.id") != id {
        return refuse(
            "broker.id is an older name of node.id, so give them one value or leave it out".into(),
        );
    }
    let names_ids = controllers.iter().all(|controller| controller.id.is_some());
    let is_voter = controllers.iter().any(|controller| controller.id == Some(id));
    if roles.is_controller && names_ids && !is_voter {
        return refuse(format!(
            "{VOTERS} lacks this node's id, {id}: add it there, or set {ROLES}=broker for a node that does not vote"
        ));
    }
    if !roles.is_controller && is_voter {
        return refuse(format!(
            "{VOTERS} has this node's id, {id}, but {ROLES} makes it only a broker: give it another node.id"
        ));
    }
    Ok(())
}

fn check_inter_broker_listener(layers: &Layers, listeners: &[Listener]) -> Result<(), ConfigError> {
    if layers.given(INTER_BROKER_LISTENER).is_some() && layers.given(INTER_BROKER_PROTOCOL).is_some() {
        return Err(ConfigError::Other(format!(
            "Set only one of {INTER_BROKER_LISTENER} and {INTER_BROKER_PROTOCOL}"
        )));
    }
    let name = layers.inter_broker_listener();
    let for_brokers = listeners.iter().filter(|listener| listener.role != ListenerRole::Controller);
    let names = Vec::from_iter(for_brokers.map(|listener| listener.name.as_str()));
    if !names.contains(&name.as_str()) {
        return Err(ConfigError::Other(format!(
            "Brokers are to reach each other on the listener {name}, which is not among this broker's: set \
             {INTER_BROKER_LISTENER} to one of {}",
            names.join(", ")
        )));
    }
    Ok(())
}

impl Layers {
    /// Adds the defaults of `--cluster` and `--brokers N`, whose nodes are near each other. A timeout keeps Kafka's default
    /// if the settings slow down what it waits for.
    pub(super) fn apply_quick_failover(&mut self) {
        self.start_up.entry(HEARTBEAT_INTERVAL.into()).or_insert_with(|| QUICK_INTERVAL_MS.to_string());
        for (timeout, millis, interval) in
            [(SESSION_TIMEOUT, 3000, HEARTBEAT_INTERVAL), (LAG_TIME, 10_000, FETCH_WAIT)]
        {
            if self.integer(interval) <= QUICK_INTERVAL_MS {
                self.start_up.entry(timeout.into()).or_insert_with(|| millis.to_string());
            }
        }
    }
}

fn check_timing(layers: &Layers) -> Result<(), ConfigError> {
    let positive = [
        HEARTBEAT_INTERVAL,
        SESSION_TIMEOUT,
        REGISTRATION_TIMEOUT,
        ELECTION_TIMEOUT,
        LAG_TIME,
        CHECKPOINT_INTERVAL,
    ];
    if let Some(name) = positive.into_iter().find(|name| layers.integer(name) < 1) {
        return Err(invalid(layers, name, "Value must be at least 1".into()));
    }
    if layers.integer(HEARTBEAT_INTERVAL) >= layers.integer(SESSION_TIMEOUT) {
        return Err(ConfigError::Other(format!(
            "{HEARTBEAT_INTERVAL} must be less than {SESSION_TIMEOUT}, or every broker would be fenced"
        )));
    }
    if layers.integer(FETCH_WAIT) > layers.integer(LAG_TIME) {
        return Err(ConfigError::Other(format!(
            "{FETCH_WAIT} must not be greater than {LAG_TIME}, or idle followers would fall out of sync"
        )));
    }
    Ok(())
}

fn refuse_what_needs_one_process(layers: &Layers) -> Result<(), ConfigError> {
    let refusal = if layers.has_several_brokers() {
        "--brokers runs several brokers in one process, so a node of a cluster cannot have it: start more nodes"
    } else if layers.is_on("ottla.faults") {
        "--faults works on one process, so a node of a cluster cannot have it: use it with --brokers N"
    } else if layers.is_on("ottla.oauth") {
        "--oauth keeps its keys on one node, so a cluster cannot have it: name an issuer in \
         sasl.oauthbearer.jwks.endpoint.url"
    } else {
        return Ok(());
    };
    Err(ConfigError::Other(refusal.into()))
}

#[cfg(test)]
mod tests;
