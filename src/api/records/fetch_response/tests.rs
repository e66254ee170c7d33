//! Our own encoder against kafka-protocol's, on seeded responses at every version.

use fastrand::Rng;
use uuid::Uuid;

use super::*;
use crate::fuzz::Harness;
use crate::protocol::messages::fetch_response::{self as theirs, FetchableTopicResponse, PartitionData};
use crate::protocol::messages::{FetchRequest, ProducerId, TopicName};
use crate::protocol::{Message, Request};

/// One partition's answer in both forms.
fn random_partition(rng: &mut Rng, cx: &Context<'_>, topic: TopicRef) -> (FetchedPartition, PartitionData) {
    let mut ours = FetchedPartition::new(FetchPartition {
        topic,
        resolved_name: None,
        index: rng.i32(..),
        offset: Offset(0),
        max_bytes: 0,
        current_leader_epoch: -1,
        last_fetched_epoch: -1,
        log_start_offset: Offset(-1),
    });
    let mut data =
        PartitionData::default().with_partition_index(ours.requested.index).with_high_watermark(-1);
    let records: Vec<u8> = std::iter::repeat_with(|| rng.u8(..))
        .take([0, 1, 127, 300][ours.requested.index as usize % 4])
        .collect();
    (ours.records, data.records) = (Records::Copied(records.clone()), Some(records.into()));
    if rng.bool() {
        let [start, stable, high] = [(); 3].map(|()| rng.i64(..));
        ours.bounds = Some(Bounds {
            log_start_offset: Offset(start),
            last_stable_offset: Offset(stable),
            high_watermark: Offset(high),
            log_end_offset: Offset(high),
        });
        data = data.with_log_start_offset(start).with_last_stable_offset(stable).with_high_watermark(high);
    } else {
        (ours.error, data.error_code) =
            (Some(ResponseError::FencedLeaderEpoch), ResponseError::FencedLeaderEpoch.code());
    }
    let aborted = rng.bool().then(|| Vec::from_iter((0..rng.usize(..3)).map(|_| (rng.i64(..), rng.i64(..)))));
    ours.aborted =
        aborted.clone().map(|all| all.into_iter().map(|(id, first)| (id, Offset(first))).collect());
    let listed = |(id, first)| {
        theirs::AbortedTransaction::default().with_producer_id(ProducerId(id)).with_first_offset(first)
    };
    data.aborted_transactions = aborted.map(|all| all.into_iter().map(listed).collect());
    let (epoch, end) = (rng.i32(0..), rng.i64(0..));
    match rng.u8(..3) {
        0 if cx.version >= 12 => {
            ours.diverging_epoch = Some((LeaderEpoch(epoch), Offset(end)));
            data.diverging_epoch = theirs::EpochEndOffset::default().with_epoch(epoch).with_end_offset(end);
        }
        1 if cx.version >= 16 => {
            ours.leader = Some(LeaderHint { id: cx.peer.broker_id, epoch: LeaderEpoch(epoch) });
            data.current_leader = theirs::LeaderIdAndEpoch::default()
                .with_leader_id(cx.peer.broker_id)
                .with_leader_epoch(epoch);
        }
        _ => {}
    }
    (ours, data)
}

#[test]
fn our_encoding_is_the_crates_byte_for_byte() {
    let (harness, mut rng) = (Harness::new(), Rng::with_seed(4));
    for version in (FetchRequest::VERSIONS.min..=FetchRequest::VERSIONS.max).flat_map(|version| [version; 50])
    {
        let (shared, peer) = (&harness.apis.shared, &harness.peer);
        let cx = Context {
            shared,
            request_bytes: 0,
            request_throttle_time_ms: rng.i32(0..),
            peer,
            key: FetchRequest::KEY,
            version,
            correlation_id: rng.i32(..),
            began: std::time::Instant::now(),
            client_id: None,
            faulted: None,
            loses_reply: false,
        };
        let (mut fetched, mut response) = (Vec::new(), FetchResponse::default());
        response.session_id = if version >= 7 { rng.i32(..) } else { 0 };
        for index in 0..rng.u128(..3) {
            let (name, id) = (TopicName(format!("topic-{index}").into()), Uuid::from_u128(index + 1));
            let topic = TopicRef::new(&name, id, version >= 13);
            let (ours, data): (Vec<_>, _) =
                (0..rng.usize(1..4)).map(|_| random_partition(&mut rng, &cx, topic.clone())).unzip();
            fetched.extend(ours);
            response.responses.push(
                FetchableTopicResponse::default().with_topic(name).with_topic_id(id).with_partitions(data),
            );
        }
        if fetched.iter().any(|one| one.leader.is_some()) {
            let endpoint = theirs::NodeEndpoint::default()
                .with_node_id(peer.broker_id)
                .with_host(peer.advertised_host.clone());
            response.node_endpoints.push(endpoint.with_port(peer.advertised_ports[0].into()));
        }
        let ours = encode(&cx, 0, response.session_id, fetched).unwrap();
        assert_eq!(ours.bytes, cx.framer().encode(response).unwrap().bytes, "version {version}");
    }
}
