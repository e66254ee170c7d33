//! The settings of a node in a cluster, in Kafka's spelling and under `--cluster`.

use super::super::tests::layers_of;
use super::super::{BrokerConfig, HttpPort, PeerKind, PeerSasl, PeerSecurity};
use super::*;

const THREE: &str = "controller.quorum.voters=1@a:9093,2@b:9093,3@c:9093";
const COMBINED: &str =
    "node.id=2 process.roles=broker,controller listeners=PLAINTEXT://:9092,CONTROLLER://:9093";
const OPTION: &str = "ottla.cluster=1@a:9093,2@b:9093,3@c:9093";
const AUTHORIZER: &str = "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer";

fn checked(settings: &str) -> Result<(BrokerConfig, Vec<String>), String> {
    let mut layers = layers_of(settings);
    let warnings = layers.apply_cluster_option().and_then(|()| layers.check_start_up());
    let warnings = warnings.map_err(|error| error.to_string())?;
    Ok((BrokerConfig::new(layers), warnings))
}

fn config_of(settings: &str) -> BrokerConfig {
    let (config, warnings) = checked(settings).expect(settings);
    assert_eq!(warnings, [""; 0], "{settings}");
    config
}

/// Each listener as `NAME PROTOCOL ADDRESS>ADVERTISED`.
fn listeners_of(config: &BrokerConfig) -> Vec<String> {
    let show = |Listener { name, protocol, address, advertised, .. }| {
        let advertised = advertised.map(|address: Address| format!(">{address}")).unwrap_or_default();
        format!("{name} {} {address}{advertised}", protocol.name())
    };
    Listener::all(&config.layers).unwrap().into_iter().map(show).collect()
}

fn assert_refusals(cases: &[(&str, &str)], common: &str) {
    for (settings, cause) in cases {
        let message = checked(&format!("{common} {settings}")).expect_err(settings);
        assert!(message.contains(cause), "{settings}: {message}");
    }
}

#[test]
fn a_combined_node_has_kafkas_defaults_and_is_known_by_its_entry() {
    let config = config_of(&format!("{THREE} {COMBINED} advertised.listeners=PLAINTEXT://b:9092"));
    let cluster = config.cluster.as_ref().unwrap();

    assert_eq!(
        listeners_of(&config),
        ["PLAINTEXT PLAINTEXT :9092>b:9092", "CONTROLLER PLAINTEXT :9093>b:9093"]
    );
    assert!(cluster.is_broker && cluster.is_controller && cluster.has_controlled_shutdown);
    assert_eq!((&*cluster.controller_listener, &*cluster.inter_broker_listener), ("CONTROLLER", "PLAINTEXT"));
    assert_eq!(cluster.controllers[2], ControllerAddress { id: Some(3), address: "c:9093".parse().unwrap() });
    assert_eq!((cluster.size, config.default_replication_factor), (3, 1));
    let times = [cluster.heartbeat_interval, cluster.session_timeout, cluster.replica_lag_time_max];
    assert_eq!(times.map(|time| time.as_secs()), [2, 9, 30]);
}

#[test]
fn a_node_with_one_role_opens_only_the_listeners_of_that_role() {
    let controller = config_of(&format!(
        "{THREE} node.id=1 process.roles=controller listeners=CONTROLLER://:9093 inter.broker.listener.name=INNER"
    ));
    assert_eq!(listeners_of(&controller), ["CONTROLLER PLAINTEXT :9093>a:9093"]);
    assert!(!controller.cluster.unwrap().is_broker);

    let broker = config_of(
        "controller.quorum.bootstrap.servers=a:9093 node.id=4 process.roles=broker inter.broker.listener.name=inner \
         listeners=INNER://:1,OUTER://:2 listener.security.protocol.map=INNER:PLAINTEXT,OUTER:PLAINTEXT,CONTROLLER:SSL \
         listener.name.controller.ssl.truststore.location=ca.pem",
    );
    assert_eq!(listeners_of(&broker), ["INNER PLAINTEXT :1", "OUTER PLAINTEXT :2"]);
    let to_controllers = PeerSecurity::read(&broker.layers, PeerKind::Controller).unwrap();
    assert_eq!(to_controllers.tls.unwrap().client.ssl.truststore_location.as_deref(), Some("ca.pem"));
    let cluster = broker.cluster.unwrap();
    assert_eq!((cluster.is_controller, cluster.controllers[0].id), (false, None));
    assert_eq!(cluster.inter_broker_listener, "INNER");
}

#[test]
fn a_node_that_names_only_itself_runs_alone_unless_it_is_to_grow() {
    let alone = format!("{COMBINED} controller.quorum.voters=2@b:9093 replica.lag.time.max.ms=5000");
    let (config, warnings) = checked(&alone).unwrap();
    assert_eq!(config.cluster, None);
    assert_eq!(listeners_of(&config), ["PLAINTEXT PLAINTEXT :9092"]);
    assert!(
        warnings[0].ends_with("controller.quorum.voters, process.roles, replica.lag.time.max.ms"),
        "{warnings:?}"
    );

    assert_eq!(config_of(&format!("{alone} ottla.cluster.enable=true")).cluster.unwrap().size, 1);
    assert_eq!(config_of("node.id=1 ottla.cluster=1@a:9093").cluster.unwrap().size, 1);
}

#[test]
fn what_kafka_refuses_is_refused_by_name() {
    let cases = [
        ("node.id=4", "lacks this node's id, 4"),
        ("controller.quorum.voters=1@a:9093", "lacks this node's id, 2"),
        ("broker.id=3", "older name of node.id"),
        ("process.roles=broker listeners=PLAINTEXT://:9092", "makes it only a broker"),
        ("process.roles=broker node.id=4", "must not listen on CONTROLLER"),
        ("process.roles=controller", "PLAINTEXT is not in controller.listener.names"),
        ("process.roles=broker,controller,observer", "the roles are broker and controller"),
        (
            "process.roles=broker listeners=PLAINTEXT://:9092 controller.quorum.voters=",
            "must name the controllers",
        ),
        ("controller.quorum.voters=1@a:9093,b:9093", "\"b:9093\" is not ID@HOST:PORT"),
        ("controller.quorum.voters=2@a:9093,2@b:9093", "names the node 2 twice"),
        ("controller.quorum.voters=1@a:9093,2@a:9093", "gives two nodes the address a:9093"),
        ("controller.quorum.voters=1@0.0.0.0:9093,2@b:9093", "that other nodes can connect to"),
        ("listeners=PLAINTEXT://:9092", "must listen on CONTROLLER"),
        ("listeners=CONTROLLER://:9093", "no listener for clients"),
        ("controller.listener.names= listeners=PLAINTEXT://:9092", "must name one"),
        ("listeners=SSL://:9092,CONTROLLER://:9093", "add CONTROLLER:PLAINTEXT"),
        ("inter.broker.listener.name=INNER", "the listener INNER, which is not among"),
        ("inter.broker.listener.name=CONTROLLER", "to one of PLAINTEXT"),
        ("security.inter.broker.protocol=SSL", "the listener SSL, which is not among"),
        ("inter.broker.listener.name=PLAINTEXT security.inter.broker.protocol=PLAINTEXT", "Set only one"),
        ("broker.heartbeat.interval.ms=9000", "must be less than broker.session.timeout.ms"),
        ("replica.lag.time.max.ms=100", "replica.fetch.wait.max.ms must not be greater"),
        ("controller.quorum.election.timeout.ms=0", "at least 1"),
        ("ottla.brokers=3", "--brokers"),
        ("ottla.faults=true", "--faults"),
        ("ottla.oauth=true", "--oauth"),
        ("ottla.cluster.secret=s", "only with --cluster"),
        ("ottla.cluster.ca.file=ca.pem", "only with --tls"),
        ("ottla.tls=true", "--cluster-ca FILE"),
        (
            "ottla.tls=true ottla.cluster.ca.file=ca.pem ssl.client.auth=required",
            "asks peers for a certificate",
        ),
    ];
    assert_refusals(&cases, &format!("{THREE} {COMBINED}"));
    assert_refusals(&[("listeners=PLAINTEXT://:9092,CONTROLLER://:9093", "set node.id")], THREE);
}

#[test]
fn the_option_puts_every_port_on_the_nodes_own_host() {
    let config = config_of(&format!("{OPTION} node.id=2"));
    let cluster = config.cluster.as_ref().unwrap();

    assert_eq!(listeners_of(&config), ["PLAINTEXT PLAINTEXT b:9092", "CLUSTER PLAINTEXT b:9093>b:9093"]);
    assert_eq!(HttpPort::of(&config.layers).unwrap().to_string(), "b:9192");
    assert_eq!((&*cluster.controller_listener, &*cluster.inter_broker_listener), ("CLUSTER", "CLUSTER"));
    let times = [cluster.heartbeat_interval, cluster.session_timeout, cluster.replica_lag_time_max];
    assert_eq!(times.map(|time| time.as_millis()), [500, 3000, 10_000]);

    let everywhere = config_of(&format!("{OPTION} node.id=2 listeners=PLAINTEXT://0.0.0.0:7000"));
    assert_eq!(listeners_of(&everywhere)[0], "PLAINTEXT PLAINTEXT 0.0.0.0:7000>b:7000");
    assert_eq!(HttpPort::of(&everywhere.layers).unwrap().to_string(), "0.0.0.0:7100");
}

#[test]
fn the_options_defaults_fit_the_size_and_yield_to_the_user() {
    let copies = |settings: &str| {
        let config = config_of(&format!("node.id=1 {settings}"));
        (config.default_replication_factor, config.layers.int("min.insync.replicas"))
    };
    assert_eq!(copies("ottla.cluster=1@a:1"), (1, 1));
    assert_eq!(copies("ottla.cluster=1@a:1,2@b:1"), (2, 2));
    assert_eq!(copies("ottla.cluster=1@a:1,2@b:1,3@c:1,4@d:1,5@e:1"), (3, 2));
    assert_eq!(copies(&format!("{OPTION} default.replication.factor=2 min.insync.replicas=1")), (2, 1));
}

#[test]
fn a_node_that_the_option_does_not_list_is_only_a_broker() {
    let config = config_of(&format!("{OPTION} node.id=4 ottla.cluster.peer.address=d:9093"));

    assert_eq!(listeners_of(&config), ["PLAINTEXT PLAINTEXT d:9092", "CLUSTER PLAINTEXT d:9093>d:9093"]);
    assert!(!config.cluster.unwrap().is_controller);
}

#[test]
fn a_mistake_in_the_option_is_named() {
    let cases = [
        ("", "needs --node-id"),
        ("node.id=4", "--peer-address HOST:PORT"),
        ("node.id=1 ottla.cluster.peer.address=a:1", "leave out --peer-address"),
        ("node.id=4 ottla.cluster.peer.address=0.0.0.0:1", "Cannot use --peer-address"),
        ("node.id=1 ottla.cluster=a:9093", "Cannot use --cluster: \"a:9093\" is not ID@HOST:PORT"),
        ("node.id=1 ottla.cluster=,", "must list the nodes"),
        ("node.id=1 process.roles=broker", "--cluster decides process.roles"),
        ("node.id=1 ottla.users=a:b", "OTTLA_CLUSTER_SECRET"),
        (&format!("node.id=1 {AUTHORIZER}"), "OTTLA_CLUSTER_SECRET"),
        ("node.id=1 ottla.tls=true", "--cluster-secret-file. Under --tls the nodes need one CA"),
        ("node.id=1 ottla.cluster.secret=", "must not be empty"),
        (
            "node.id=1 ottla.cluster.secret.file=no-such-file",
            "Cannot read the cluster's secret from no-such-file",
        ),
        (
            "node.id=1 ottla.cluster.secret=s listener.security.protocol.map=PLAINTEXT:PLAINTEXT,CLUSTER:PLAINTEXT",
            "needs SASL",
        ),
    ];
    assert_refusals(&cases, OPTION);
}

#[test]
fn the_port_for_peers_is_as_secure_as_those_for_clients() {
    let protocols = |settings: &str| {
        let config = config_of(&format!("{OPTION} node.id=1 ottla.cluster.secret=s {settings}"));
        Vec::from_iter(Listener::all(&config.layers).unwrap().iter().map(|listener| listener.protocol.name()))
    };
    assert_eq!(protocols(""), ["PLAINTEXT", "SASL_PLAINTEXT"]);
    assert_eq!(protocols("ottla.users=a:b"), ["SASL_PLAINTEXT", "SASL_PLAINTEXT"]);
    assert_eq!(protocols("ottla.tls=true ottla.cluster.ca.file=ca.pem"), ["SSL", "SASL_SSL"]);
    assert_eq!(protocols("listeners=SSL://a:9092 ssl.keystore.location=a.p12"), ["SSL", "SASL_SSL"]);
}

#[test]
fn a_secret_file_is_read_as_editors_save_it() {
    let secret_in = |bytes: &[u8]| -> Result<String, String> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        let mut layers = layers_of(&format!("{OPTION} node.id=1"));
        layers.start_up.insert("ottla.cluster.secret.file".into(), file.path().display().to_string());
        layers.apply_cluster_option().map_err(|error| error.to_string())?;
        match PeerSecurity::read(&layers, PeerKind::Broker).unwrap().sasl {
            Some(PeerSasl::Secret(secret)) => Ok(secret),
            _ => panic!("peers do not log in with the secret"),
        }
    };
    for bytes in [&b"a b"[..], b"\xef\xbb\xbfa b\r\n", b"\xff\xfea\0 \0b\0\r\0\n\0", b"\na b \n\n"] {
        assert_eq!(secret_in(bytes).as_deref(), Ok("a b"), "{bytes:?}");
    }
    for bytes in [&b"\n"[..], b"a\nb", b"Z\xfcrich"] {
        assert!(secret_in(bytes).unwrap_err().starts_with("Cannot read the cluster's secret"), "{bytes:?}");
    }
}

#[test]
fn a_quick_timeout_gives_way_to_kafkas_when_what_it_waits_for_is_slowed_down() {
    let timing_with = |name: &str, value: &str| {
        let mut layers = Layers { start_up: [(name.into(), value.into())].into(), ..Layers::default() };
        layers.apply_quick_failover();
        check_timing(&layers).unwrap();
        [HEARTBEAT_INTERVAL, SESSION_TIMEOUT, LAG_TIME].map(|name| layers.integer(name))
    };

    assert_eq!(timing_with(HEARTBEAT_INTERVAL, "50"), [50, 3000, 10_000]);
    assert_eq!(timing_with(HEARTBEAT_INTERVAL, "3000"), [3000, 9000, 10_000]);
    assert_eq!(timing_with(FETCH_WAIT, "15000"), [500, 3000, 30_000]);
}
