//! Recognises settings that were written for one node of a multi-node Kafka cluster.
//!
//! ottla cannot join other nodes. If each of them started, each would be a cluster of its own, and clients would
//! spread their records over clusters that know nothing of each other. So such a node must not start.

use super::listeners::endpoints;
use super::{Address, ConfigError, Layers, Values};

/// The settings that say where a node's cluster is.
#[cfg(feature = "cli")]
pub(crate) const CLUSTER_SETTINGS: [&str; 5] = [VOTERS, BOOTSTRAP_SERVERS, AUTO_JOIN, ROLES, ZOOKEEPER];

const VOTERS: &str = "controller.quorum.voters";
const BOOTSTRAP_SERVERS: &str = "controller.quorum.bootstrap.servers";
const AUTO_JOIN: &str = "controller.quorum.auto.join.enable";
const ROLES: &str = "process.roles";
const ZOOKEEPER: &str = "zookeeper.connect";

/// Replication factors. Kafka cannot serve groups or new topics with fewer brokers than these ask for.
const BROKER_COUNTS: [&str; 2] = ["offsets.topic.replication.factor", "default.replication.factor"];

/// Why the settings appear to be those of one node among several, and the setting that shows it.
struct Evidence {
    cause: String,
    setting: &'static str,
}

/// Fails if the settings expect other nodes to form a cluster with this one.
pub(super) fn refuse_other_nodes(layers: &Layers) -> Result<(), ConfigError> {
    let Some(Evidence { cause, setting }) =
        evidence_in_quorum(layers).or_else(|| evidence_in_zookeeper(layers))
    else {
        return Ok(());
    };
    Err(ConfigError::Other(format!(
        "{cause}, but ottla cannot join other nodes, and each would keep its own records. Run one ottla in \
         place of them all, without {setting}. To show clients several brokers, give it --brokers N or \
         OTTLA_BROKERS=N"
    )))
}

/// Looks for other nodes in the KRaft settings.
fn evidence_in_quorum(layers: &Layers) -> Option<Evidence> {
    for setting in [VOTERS, BOOTSTRAP_SERVERS] {
        let count = entries(layers, setting).len();
        if count > 1 {
            return Some(Evidence { cause: format!("{setting} names {count} controllers"), setting });
        }
    }
    // A broker cannot tell how many others share its controller, so even one broker with one controller is refused.
    if let [role] = &entries(layers, ROLES)[..]
        && ["broker", "controller"].contains(&role.as_str())
    {
        return Some(Evidence { cause: format!("{ROLES} makes this node only a {role}"), setting: ROLES });
    }
    let controller: Address = entries(layers, BOOTSTRAP_SERVERS).first()?.parse().ok()?;
    let is_elsewhere = !["localhost", "127.0.0.1", "::1"].contains(&controller.host.as_str())
        && !own_hosts(layers).iter().any(|host| host.eq_ignore_ascii_case(&controller.host));
    (layers.is_on(AUTO_JOIN) && is_elsewhere).then(|| Evidence {
        cause: format!("{AUTO_JOIN} has this node join the controller at {controller}"),
        setting: AUTO_JOIN,
    })
}

/// Under ZooKeeper no setting lists the other brokers, so this looks for values that make sense only if there are some.
fn evidence_in_zookeeper(layers: &Layers) -> Option<Evidence> {
    let zookeeper = layers.start_up.get(ZOOKEEPER).filter(|hosts| !hosts.trim().is_empty())?;
    // A node with roles runs KRaft, and has the setting only as a leftover.
    if layers.start_up.contains_key(ROLES) {
        return None;
    }
    let evidence = |cause| Some(Evidence { cause, setting: ZOOKEEPER });
    for setting in BROKER_COUNTS {
        let count = layers.integer(setting);
        if layers.start_up.contains_key(setting) && count > layers.integer("ottla.brokers") {
            return evidence(format!("{setting} expects {count} brokers at {ZOOKEEPER}"));
        }
    }
    // An id alone says little, since a lone broker may have any. But `kafka2` with the id 2 follows a `kafka1`,
    // unless it has a `zookeeper2` to itself.
    let id = layers.integer("broker.id");
    let is_numbered = |host: &str| number_of(host) == Some(id);
    let has_own_zookeeper = zookeeper.split(',').all(|address| is_numbered(address.trim()));
    let host = own_hosts(layers).into_iter().find(|host| is_numbered(host))?;
    if id < 2 || has_own_zookeeper {
        return None;
    }
    evidence(format!("{host} is broker {id} of those at {ZOOKEEPER}"))
}

/// The number at the end of a host's first label, as in `kafka-2.example.com:9092`. An IP address has none.
fn number_of(host: &str) -> Option<i64> {
    let label = host.split(['.', ':']).next()?;
    let stem = label.trim_end_matches(|character: char| character.is_ascii_digit());
    if stem.is_empty() { None } else { label[stem.len()..].parse().ok() }
}

fn entries(layers: &Layers, setting: &str) -> Vec<String> {
    layers.list(setting).into_iter().filter(|entry| !entry.is_empty()).collect()
}

/// Returns the hosts of this node's listeners. A malformed list gives none here, and `Listener::all` refuses it.
fn own_hosts(layers: &Layers) -> Vec<String> {
    let lists = ["advertised.listeners", "listeners"].map(|setting| endpoints(layers, setting));
    lists.into_iter().flatten().flatten().map(|(_, address)| address.host).collect()
}

#[cfg(test)]
mod tests {
    use super::super::tests::layers_of;

    #[test]
    fn one_node_of_several_is_refused_with_the_cause_and_the_cure() {
        for (settings, cause) in [
            ("controller.quorum.voters=1@a:9093,2@b:9093,3@c:9093", "names 3 controllers"),
            ("controller.quorum.voters=1@a:9093,2@b:9093 ottla.brokers=2", "names 2 controllers"),
            ("controller.quorum.bootstrap.servers=a:9093,b:9093", "names 2 controllers"),
            ("process.roles=broker node.id=2 controller.quorum.voters=1@a:9093", "only a broker"),
            ("process.roles=controller listeners=CONTROLLER://:9093", "only a controller"),
            (
                "controller.quorum.bootstrap.servers=a:9093 controller.quorum.auto.join.enable=true \
                 advertised.listeners=PLAINTEXT://b:9092",
                "the controller at a:9093",
            ),
            ("zookeeper.connect=z:2181 offsets.topic.replication.factor=3", "expects 3 brokers"),
            ("zookeeper.connect=z:2181 default.replication.factor=2", "expects 2 brokers"),
            (
                "zookeeper.connect=zoo1:2181,zoo2:2181 broker.id=2 advertised.listeners=PLAINTEXT://kafka-2:9092",
                "kafka-2 is broker 2",
            ),
        ] {
            let message = layers_of(settings).check_start_up().unwrap_err().to_string();
            assert!(message.contains(cause) && message.contains("--brokers N"), "{settings}: {message}");
        }
    }

    #[test]
    fn a_lone_node_starts_whatever_its_id() {
        for settings in [
            "process.roles=controller,broker node.id=0 controller.quorum.voters=0@kafka:9093,",
            "controller.quorum.voters=0@kafka:9093 controller.quorum.bootstrap.servers=kafka:9093",
            "controller.quorum.bootstrap.servers=a:9093 controller.quorum.auto.join.enable=true \
             advertised.listeners=CONTROLLER://a:9093",
            "offsets.topic.replication.factor=3",
            "process.roles=broker,controller zookeeper.connect=z:2181 offsets.topic.replication.factor=3",
            "zookeeper.connect=z1:2181,z2:2181 broker.id=1 advertised.listeners=PLAINTEXT://kafka1:9092",
            "zookeeper.connect=z:2181 broker.id=2 advertised.listeners=PLAINTEXT://kafka:9092",
            "zookeeper.connect=z:2181 broker.id=127 advertised.listeners=PLAINTEXT://127.0.0.1:9092",
            "zookeeper.connect=zoo2:2181 broker.id=2 advertised.listeners=PLAINTEXT://kafka2:9092",
            "zookeeper.connect=z:2181 offsets.topic.replication.factor=3 ottla.brokers=3",
        ] {
            let refusal = layers_of(settings).check_start_up().err();
            assert!(refusal.is_none(), "{settings}: {refusal:?}");
        }
    }
}
