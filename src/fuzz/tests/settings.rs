use super::{Seed, samples, try_seeds};
use crate::config::{BROKER_SETTINGS, GROUP_SETTINGS, TOPIC_SETTINGS};
use crate::fuzz::settings::PARSERS;
use crate::fuzz::{pick, reaches_outside};

const MODULE: &str =
    r#"org.apache.kafka.common.security.plain.PlainLoginModule required user_alice="a\"b" user_bob=c;"#;

const TEXTS: [(&str, &str); 9] = [
    ("broker", "# A comment\nnum.partitions : 3\r\nbroker.rack=\\u00e9\\\n  ast\nlog.retention.hours 1\n"),
    (
        "broker",
        "listeners=IN://[::1]:9092,OUT://:9094\nadvertised.listeners=IN://a:9092,OUT://b:9094\n\
         listener.security.protocol.map=IN:PLAINTEXT,OUT:SASL_PLAINTEXT\ninter.broker.listener.name=IN\n\
         listener.name.out.sasl.enabled.mechanisms=PLAIN\nottla.users=alice:secret\nsuper.users=User:alice\n",
    ),
    (
        "broker",
        "ottla.cluster=1@a:9093,2@b:9093,3@c:9093\nnode.id=1\nottla.cluster.secret=a-long-sample-secret\n",
    ),
    ("dynamic", "log.retention.ms=1000\nmax.connections=10\n"),
    (
        "topic",
        "cleanup.policy=compact,delete\nmin.cleanable.dirty.ratio=0.5\nleader.replication.throttled.replicas=0:1",
    ),
    ("group", "share.auto.offset.reset=by_duration:P1DT2H3M4.5S\n"),
    ("subscription", "metrics=org.apache.kafka.,a\ninterval.ms=1000\nmatch=client_id=app-[0-9]+.*\n"),
    ("users", r#"alice:secret,bob:"a,b""#),
    ("client", "security.protocol=SSL\nssl.truststore.password=secret\n"),
];

#[test]
fn no_setting_panics_and_one_that_passes_its_check_can_be_used() {
    let mut seeds: Vec<Seed> = TEXTS.map(|(parser, text)| (parser, text.into())).into();
    seeds.push(("jaas setting", MODULE.into()));
    seeds.push(("jaas file", format!("// One\nKafkaServer {{ /* two */\n{MODULE}\n}};\n").into()));
    let read = |name: &str| std::fs::read(samples().join("tls").join(name)).unwrap();
    seeds.extend(["real.jks", "real-trust.jks", "alice.pem"].map(|name| ("key store", read(name))));

    // The fuzzer would not guess the names, so it gets each setting with its default, a few in each file.
    for (parser, table) in [("broker", BROKER_SETTINGS), ("topic", TOPIC_SETTINGS), ("group", GROUP_SETTINGS)]
    {
        let lines =
            table.iter().filter_map(|setting| Some(format!("{}={}\n", setting.name, setting.default?)));
        let lines = Vec::from_iter(lines.filter(|line| !reaches_outside(line.as_bytes())));
        let choice = PARSERS.iter().position(|(name, _)| *name == parser).unwrap() as u8;
        for file in lines.chunks(10).map(|lines| lines.concat().into_bytes()) {
            // Some defaults are refused when they are spelled out, such as those that only a cluster may set.
            if pick(PARSERS, &[&[choice], &file[..]].concat()) {
                seeds.push((parser, file));
            }
        }
    }
    try_seeds("settings", PARSERS, &seeds, 10);
}
