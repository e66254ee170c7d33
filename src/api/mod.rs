//! The Kafka protocol: one table of APIs, which drives both dispatch and ApiVersions.
//!
//! A handler translates. It looks up what the request names, calls the owner, and builds the response for
//! the requested version, with an answer for everything that was named.

mod acls;
mod cluster;
mod configs;
mod context;
mod echoes;
mod error_codes;
mod errors;
mod faults;
mod groups;
mod leaders;
mod login;
mod records;
mod refusals;
mod reply;
mod rights;
mod share;
mod strays;
mod topics;
mod transactions;

use std::ops::RangeInclusive;
use std::pin::Pin;
use std::sync::atomic::Ordering::Relaxed;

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
use self::rights::check_rights;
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

/// Every row declares its rights: see [`check_rights`].
macro_rules! api {
    ($request:ty [$($rights:tt)+] => $handler:path $(, if $check:path)?) => {
        Api {
            key: <$request>::KEY,
            versions: <$request>::VERSIONS.min..=<$request>::VERSIONS.max,
            header_version: <$request>::header_version,
            parks: false,
            serve: |cx, body| {
                Box::pin(async move {
                    let request: $request = cx.decode(body)?;
                    $($check(&cx, &request)?;)?
                    if let Err(error) = check_rights!(cx, request, $($rights)+) {
                        return refusals::refuse(&cx, &request, error);
                    }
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

#[rustfmt::skip]
static APIS: &[Api] = &[
    api!(ProduceRequest [by records::produce::authorize] => records::produce::handle),
    Api { parks: true, ..api!(FetchRequest [per_item] => records::fetch::handle) },
    api!(ListOffsetsRequest [per_item] => records::list_offsets::handle),
    api!(MetadataRequest [per_item] => cluster::metadata::handle),
    api!(OffsetCommitRequest [Read Group(group_id)] => groups::offset_commit::handle),
    api!(OffsetFetchRequest [per_item] => groups::offset_fetch::handle, if few_echoes),
    api!(FindCoordinatorRequest [per_item] => cluster::find_coordinator::handle),
    Api { parks: true, ..api!(JoinGroupRequest [Read Group(group_id)] => groups::join_group::handle) },
    api!(HeartbeatRequest [Read Group(group_id)] => groups::heartbeat::handle),
    api!(LeaveGroupRequest [Read Group(group_id)] => groups::leave_group::handle),
    Api { parks: true, ..api!(SyncGroupRequest [per_item] => groups::sync_group::handle) },
    api!(DescribeGroupsRequest [per_item] => groups::describe_groups::handle, if few_echoes),
    api!(ListGroupsRequest [per_item] => groups::list_groups::handle),
    api!(SaslHandshakeRequest [open] => login::out_of_turn::handshake),
    api!(ApiVersionsRequest [open] => cluster::api_versions::handle),
    api!(CreateTopicsRequest [per_item] => topics::create_topics::handle),
    api!(DeleteTopicsRequest [per_item] => topics::delete_topics::handle),
    api!(DeleteRecordsRequest [per_item] => records::delete_records::handle),
    api!(InitProducerIdRequest [by transactions::init_producer_id::authorize]
        => transactions::init_producer_id::handle),
    api!(OffsetForLeaderEpochRequest [per_item] => records::offset_for_leader_epoch::handle),
    api!(AddPartitionsToTxnRequest [by transactions::add_partitions_to_txn::authorize]
        => transactions::add_partitions_to_txn::handle),
    api!(AddOffsetsToTxnRequest [Write TransactionalId(transactional_id), Read Group(group_id)]
        => transactions::add_offsets_to_txn::handle),
    api!(EndTxnRequest [Write TransactionalId(transactional_id)] => transactions::end_txn::handle),
    api!(WriteTxnMarkersRequest [by transactions::write_txn_markers::authorize]
        => transactions::write_txn_markers::handle),
    api!(TxnOffsetCommitRequest [Write TransactionalId(transactional_id), Read Group(group_id)]
        => transactions::txn_offset_commit::handle),
    api!(DescribeAclsRequest [Describe Cluster]
        => acls::describe_acls::handle, if acls::describe_acls::is_known),
    api!(CreateAclsRequest [Alter Cluster] => acls::create_acls::handle, if acls::create_acls::is_known),
    api!(DeleteAclsRequest [Alter Cluster] => acls::delete_acls::handle, if acls::delete_acls::is_known),
    api!(DescribeConfigsRequest [per_item] => configs::describe_configs::handle, if few_echoes),
    api!(AlterConfigsRequest [per_item] => configs::alter_configs::handle),
    api!(DescribeLogDirsRequest [Describe Cluster] => cluster::describe_log_dirs::handle),
    api!(SaslAuthenticateRequest [open] => login::out_of_turn::authenticate),
    api!(CreatePartitionsRequest [per_item] => topics::create_partitions::handle),
    api!(DeleteGroupsRequest [per_item] => groups::delete_groups::handle),
    api!(ElectLeadersRequest [Alter Cluster] => topics::elect_leaders::handle),
    api!(IncrementalAlterConfigsRequest [per_item] => configs::incremental_alter_configs::handle),
    api!(AlterPartitionReassignmentsRequest [Alter Cluster] => topics::alter_partition_reassignments::handle),
    api!(ListPartitionReassignmentsRequest [Describe Cluster]
        => topics::list_partition_reassignments::handle),
    api!(OffsetDeleteRequest [Delete Group(group_id)] => groups::offset_delete::handle),
    api!(DescribeClientQuotasRequest [DescribeConfigs Cluster] => configs::describe_client_quotas::handle),
    api!(DescribeUserScramCredentialsRequest [Describe Cluster] => login::describe_credentials::handle),
    api!(AlterUserScramCredentialsRequest [Alter Cluster] => login::alter_credentials::handle),
    api!(DescribeClusterRequest [per_item] => cluster::describe_cluster::handle),
    api!(DescribeProducersRequest [per_item] => records::describe_producers::handle, if few_echoes),
    api!(DescribeTransactionsRequest [per_item]
        => transactions::describe_transactions::handle, if few_echoes),
    api!(ListTransactionsRequest [per_item] => transactions::list_transactions::handle),
    api!(ConsumerGroupHeartbeatRequest [Read Group(group_id)] => groups::consumer_group_heartbeat::handle),
    api!(ConsumerGroupDescribeRequest [per_item] => groups::consumer_group_describe::handle, if few_echoes),
    api!(ListConfigResourcesRequest [DescribeConfigs Cluster] => configs::list_config_resources::handle),
    api!(DescribeTopicPartitionsRequest [per_item] => topics::describe_topic_partitions::handle),
    api!(ShareGroupHeartbeatRequest [Read Group(group_id)] => groups::share_group_heartbeat::handle),
    api!(ShareGroupDescribeRequest [per_item] => groups::share_group_describe::handle, if few_echoes),
    Api { parks: true, ..api!(ShareFetchRequest [per_item] => share::share_fetch::handle) },
    api!(ShareAcknowledgeRequest [per_item] => share::share_acknowledge::handle),
    api!(DescribeShareGroupOffsetsRequest [per_item] => share::describe_offsets::handle, if few_echoes),
    api!(AlterShareGroupOffsetsRequest [Read Group(group_id)] => share::alter_offsets::handle),
    api!(DeleteShareGroupOffsetsRequest [Delete Group(group_id)] => share::delete_offsets::handle),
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
    if !peer.is_named.load(Relaxed) {
        peer.is_named.store(true, Relaxed);
        service.node.meters.name_client(
            peer.connection_id,
            cx.client_id.as_deref().unwrap_or_default(),
            peer.principal.get(),
        );
    }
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
