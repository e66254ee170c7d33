//! The Kafka protocol: one table of APIs, which drives both dispatch and ApiVersions.
//!
//! A handler translates. It looks up what the request names, calls the owner, and builds the response for
//! the requested version, with an answer for everything that was named.

mod cluster;
mod configs;
mod context;
mod echoes;
mod errors;
mod faults;
mod groups;
mod leaders;
mod login;
mod records;
mod refusals;
mod reply;
mod share;
mod strays;
mod topics;
mod transactions;

use std::ops::RangeInclusive;
use std::pin::Pin;

use bytes::Bytes;
pub(crate) use context::{Context, Peer, Service};
#[cfg(feature = "http")]
pub(crate) use faults::subjects_by_api;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::*;
use kafka_protocol::protocol::{HeaderVersion, Message, Request};
pub(crate) use login::{Conversation, Failure, LoginError, Session, is_handshake};
pub(crate) use refusals::Subject;
pub(crate) use reply::{Frame, Hangup, Reply};

use self::echoes::{Echoes, MAX_ECHOES};
use self::refusals::{Named, Refusable};
use self::reply::IntoReply;
use crate::wire;

type Answer<'a> = Pin<Box<dyn Future<Output = Result<Reply, Hangup>> + Send + 'a>>;

struct Api {
    key: i16,
    versions: RangeInclusive<i16>,
    header_version: fn(i16) -> i16,
    /// Whether it may wait for other clients, and is then of no use once its own has gone.
    parks: bool,
    serve: for<'a> fn(Context<'a>, Bytes) -> Answer<'a>,
    subjects: &'static [Subject],
    asks_leader: bool,
    name: fn(&Context<'_>, Bytes) -> Result<Named, Hangup>,
    refuse: fn(&Context<'_>, Bytes, ResponseError) -> Result<Reply, Hangup>,
}

macro_rules! api {
    ($request:ty => $handler:path $(, if $check:path)?) => {
        Api {
            key: <$request>::KEY,
            versions: <$request>::VERSIONS.min..=<$request>::VERSIONS.max,
            header_version: <$request>::header_version,
            parks: false,
            serve: |cx, body| {
                Box::pin(async move {
                    let request: $request = cx.decode(body)?;
                    $($check(&cx, &request)?;)?
                    $handler(&cx, request).await.into_reply(&cx)
                })
            },
            subjects: <$request>::SUBJECTS,
            asks_leader: <$request>::ASKS_LEADER,
            name: |cx, body| Ok(Named::by(cx, &cx.decode::<$request>(body)?)),
            refuse: |cx, body, error| refusals::refuse(cx, &cx.decode::<$request>(body)?, error),
        }
    };
}

static APIS: &[Api] = &[
    api!(ProduceRequest => records::produce::handle),
    Api { parks: true, ..api!(FetchRequest => records::fetch::handle) },
    api!(ListOffsetsRequest => records::list_offsets::handle),
    api!(MetadataRequest => cluster::metadata::handle),
    api!(OffsetCommitRequest => groups::offset_commit::handle),
    api!(OffsetFetchRequest => groups::offset_fetch::handle, if few_echoes),
    api!(FindCoordinatorRequest => cluster::find_coordinator::handle),
    Api { parks: true, ..api!(JoinGroupRequest => groups::join_group::handle) },
    api!(HeartbeatRequest => groups::heartbeat::handle),
    api!(LeaveGroupRequest => groups::leave_group::handle),
    Api { parks: true, ..api!(SyncGroupRequest => groups::sync_group::handle) },
    api!(DescribeGroupsRequest => groups::describe_groups::handle, if few_echoes),
    api!(ListGroupsRequest => groups::list_groups::handle),
    api!(SaslHandshakeRequest => login::out_of_turn::handshake),
    api!(ApiVersionsRequest => cluster::api_versions::handle),
    api!(CreateTopicsRequest => topics::create_topics::handle),
    api!(DeleteTopicsRequest => topics::delete_topics::handle),
    api!(DeleteRecordsRequest => records::delete_records::handle),
    api!(InitProducerIdRequest => transactions::init_producer_id::handle),
    api!(OffsetForLeaderEpochRequest => records::offset_for_leader_epoch::handle),
    api!(AddPartitionsToTxnRequest => transactions::add_partitions_to_txn::handle),
    api!(AddOffsetsToTxnRequest => transactions::add_offsets_to_txn::handle),
    api!(EndTxnRequest => transactions::end_txn::handle),
    api!(WriteTxnMarkersRequest => transactions::write_txn_markers::handle),
    api!(TxnOffsetCommitRequest => transactions::txn_offset_commit::handle),
    api!(DescribeConfigsRequest => configs::describe_configs::handle, if few_echoes),
    api!(AlterConfigsRequest => configs::alter_configs::handle),
    api!(DescribeLogDirsRequest => cluster::describe_log_dirs::handle),
    api!(SaslAuthenticateRequest => login::out_of_turn::authenticate),
    api!(CreatePartitionsRequest => topics::create_partitions::handle),
    api!(DeleteGroupsRequest => groups::delete_groups::handle),
    api!(ElectLeadersRequest => topics::elect_leaders::handle),
    api!(IncrementalAlterConfigsRequest => configs::incremental_alter_configs::handle),
    api!(AlterPartitionReassignmentsRequest => topics::alter_partition_reassignments::handle),
    api!(ListPartitionReassignmentsRequest => topics::list_partition_reassignments::handle),
    api!(OffsetDeleteRequest => groups::offset_delete::handle),
    api!(DescribeUserScramCredentialsRequest => login::describe_credentials::handle),
    api!(AlterUserScramCredentialsRequest => login::alter_credentials::handle),
    api!(DescribeClusterRequest => cluster::describe_cluster::handle),
    api!(DescribeProducersRequest => records::describe_producers::handle, if few_echoes),
    api!(DescribeTransactionsRequest => transactions::describe_transactions::handle, if few_echoes),
    api!(ListTransactionsRequest => transactions::list_transactions::handle),
    api!(ConsumerGroupHeartbeatRequest => groups::consumer_group_heartbeat::handle),
    api!(ConsumerGroupDescribeRequest => groups::consumer_group_describe::handle, if few_echoes),
    api!(ListConfigResourcesRequest => configs::list_config_resources::handle),
    api!(DescribeTopicPartitionsRequest => topics::describe_topic_partitions::handle),
    api!(ShareGroupHeartbeatRequest => groups::share_group_heartbeat::handle),
    api!(ShareGroupDescribeRequest => groups::share_group_describe::handle, if few_echoes),
    Api { parks: true, ..api!(ShareFetchRequest => share::share_fetch::handle) },
    api!(ShareAcknowledgeRequest => share::share_acknowledge::handle),
    api!(DescribeShareGroupOffsetsRequest => share::describe_offsets::handle, if few_echoes),
    api!(AlterShareGroupOffsetsRequest => share::alter_offsets::handle),
    api!(DeleteShareGroupOffsetsRequest => share::delete_offsets::handle),
];

fn few_echoes(cx: &Context<'_>, request: &impl Echoes) -> Result<(), Hangup> {
    if request.echoes() > MAX_ECHOES { Err(Hangup::TooManyEchoes(cx.key)) } else { Ok(()) }
}

/// A request whose header has been read. Nothing takes effect until `answer` is polled.
pub(crate) struct Call<'a> {
    pub is_produce: bool,
    pub parks: bool,
    pub has_fault: bool,
    pub answer: Answer<'a>,
}

pub(crate) fn dispatch<'a>(
    service: &'a Service,
    peer: &'a Peer,
    mut frame: Bytes,
) -> Result<Call<'a>, Hangup> {
    let mut cx = Context::of(service, peer, &frame)?;
    let Context { key, version, .. } = cx;
    let api = APIS.iter().find(|api| api.key == key).ok_or(Hangup::UnknownApi(key))?;
    if !api.versions.contains(&version) {
        if key != ApiVersionsRequest::KEY {
            return Err(Hangup::UnsupportedVersion { key, version, served: api.versions.clone() });
        }
        // A client that is newer than we are learns our range from this, and asks again.
        cx.version = 0;
        let reply = cluster::api_versions::unsupported().into_reply(&cx);
        let answer = Box::pin(std::future::ready(reply));
        return Ok(Call { is_produce: false, parks: false, has_fault: false, answer });
    }
    service.strays.note_request(peer, key);
    if api.parks {
        // The frame is a slice of a read buffer, all of which would stay in memory while it waits.
        frame = Bytes::copy_from_slice(&frame);
    }
    let header: RequestHeader =
        wire::decode(&mut frame, (api.header_version)(version)).map_err(|error| cx.malformed(error))?;
    cx.client_id = header.client_id;
    let (answer, has_fault) = if service.node.faults.is_armed() {
        faults::serve(api, cx, frame)
    } else {
        ((api.serve)(cx, frame), false)
    };
    Ok(Call { is_produce: key == ProduceRequest::KEY, parks: api.parks, has_fault, answer })
}

/// The items without their repeats, in order.
fn distinct<T: std::hash::Hash + Eq>(items: impl IntoIterator<Item = T>) -> indexmap::IndexSet<T> {
    items.into_iter().collect()
}

/// The items that occur more than once.
fn repeated<T: std::hash::Hash + Eq>(items: impl IntoIterator<Item = T>) -> std::collections::HashSet<T> {
    let mut seen = std::collections::HashSet::new();
    items.into_iter().filter_map(|item| seen.replace(item)).collect()
}
