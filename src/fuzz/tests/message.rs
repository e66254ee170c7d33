use bytes::BytesMut;
use testkit::telemetry::{Kind, metric};
use uuid::Uuid;

use super::{Seed, try_seeds};
use crate::fuzz::message::PARSERS;
use crate::protocol::messages::GroupId;
use crate::protocol::share_peers::*;
use crate::protocol::{Encodable, StrBytes};

const LOGINS: [(&str, &str); 6] = [
    ("plain", "\0alice\0secret"),
    ("plain", "alice\0alice\0secret"),
    ("scram", "n,,n=alice,r=abc\nc=biws,r=$,p=AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA="),
    ("scram", "n,a=b=2Co=3Db,n=b=2Co=3Db,r=abc,tokenauth=false\nc=biws,r=abc$,p=AAAA"),
    // The token has the claims {"sub":"alice","exp":99999999999}.
    (
        "oauthbearer",
        "n,a=alice,\x01auth=Bearer eyJhbGciOiJub25lIn0.eyJzdWIiOiJhbGljZSIsImV4cCI6OTk5OTk5OTk5OTl9.\x01a=b\x01\x01",
    ),
    ("claims", r#"{"sub": "alice", "iat": 1.5, "exp": 99999999999, "scope": ["read", "write"]}"#),
];

fn encode(message: impl Encodable) -> Vec<u8> {
    let mut bytes = BytesMut::new();
    message.encode(&mut bytes, 0).unwrap();
    bytes.into()
}

fn share_messages() -> [Seed; 6] {
    let group = || GroupId(StrBytes::from_static_str("workers"));
    let id = || PartitionId::default().with_topic_id(Uuid::from_u128(7)).with_index(1);
    let states = || vec![PartitionState::default().with_partition(id()).with_value(Some("state".into()))];
    let read = ReadShareStateRequest::default().with_group_id(group()).with_partitions(Some(vec![id()]));
    let write = WriteShareStateRequest::default().with_group_id(group()).with_states(states());
    let resume = ResumeDeadLettersRequest::default().with_group_id(group()).with_partitions(vec![id()]);
    let append = AppendDeadLettersRequest::default().with_partition(id()).with_batch("batch".into());
    [
        ("read share state", encode(read)),
        ("read share state", encode(ReadShareStateResponse::default().with_states(states()))),
        ("write share state", encode(write)),
        ("describe bounds", encode(DescribeBoundsRequest::default().with_partitions(vec![id()]))),
        ("resume dead letters", encode(resume)),
        ("append dead letters", encode(append)),
    ]
}

/// In postcard's encoding, zeros make a value of any of the requests' fields.
fn quorum_messages() -> Vec<Seed> {
    // The version, no cluster id, the sender 2/2, and the recipient 1/1.
    let envelope = [1, 0, 4, 2, 1, 2, 1];
    // A Join with an endpoint, and a Commit with one record.
    let mut requests = vec![b"\x07\x01\x04host\x63".to_vec(), b"\x0b\x07\0\0\x09\x01\x01k\x01\x01v".to_vec()];
    requests.extend((0..18).map(|variant| [&[variant], &[0; 24][..]].concat()));
    requests.iter().map(|request| ("quorum", [&envelope, &request[..]].concat())).collect()
}

#[test]
fn no_message_panics_or_logs_in_without_the_password() {
    let mut seeds: Vec<Seed> = LOGINS.map(|(parser, text)| (parser, text.into())).into();
    let metrics =
        [metric("a.b", Kind::Gauge, &[("topic", "orders")], 1.5), metric("c", Kind::Delta, &[], 2.0)];
    seeds.push(("otlp", metrics.concat()));
    seeds.extend(share_messages());
    seeds.extend(quorum_messages());
    try_seeds("message", PARSERS, &seeds, 30);
}
