//! The Kafka protocol: one table of APIs, which drives both dispatch and ApiVersions. Kafka's counterpart is
//! `KafkaApis`.
//!
//! A handler only translates. It authorizes the caller, looks up what the request names, calls the owner of that state,
//! and builds the response for the requested version, with a result for everything that was named.
//!
//! This module owns no durable state. In memory it keeps the fetch sessions, the share sessions, the consumers' latest
//! handovers and the hosts that seem unable to reach the broker, each behind its own lock. `records::fetch_sessions` gives
//! the order of the fetch locks.

mod acls;
mod cluster;
mod configs;
mod context;
mod errors;
mod faults;
mod groups;
mod handovers;
mod leaders;
mod login;
mod own_shards;
mod quorum;
mod quotas;
mod records;
mod refusals;
mod repeats;
mod reply;
mod responses;
mod rights;
mod scope;
mod share;
mod telemetry;
mod tokens;
mod topics;
mod transactions;
mod unreachable;

use std::ops::RangeInclusive;
use std::pin::Pin;

use bytes::Bytes;
pub(crate) use context::{Context, KafkaApis, Owners, Peer, Shared};
#[cfg(feature = "http")]
pub(crate) use faults::subjects_by_api;
pub(crate) use login::{LoginError, LoginFailure, SaslAuthenticator, Session, is_handshake};
pub(crate) use reply::{FatalRequestError, Frame, Reply};

use self::refusals::{Refusable, RequestSubjects};
use self::repeats::{MAX_REPEATS, RepeatedItems};
use self::reply::IntoReply;
use self::rights::check_rights;
use self::scope::Scope;
use crate::config::ListenerRole;
use crate::faults::Subject;
use crate::metadata::QuotaType;
use crate::peers::{HTTP_API_KEYS, QUORUM_API_KEY};
use crate::protocol;
use crate::protocol::messages::*;
use crate::protocol::share_peers::*;
use crate::protocol::{HeaderVersion, Request, ResponseError};

/// The handling of one request, from decoding its body to framing its response.
type ReplyFuture<'a> = Pin<Box<dyn Future<Output = Result<Reply, FatalRequestError>> + Send + 'a>>;

/// One row of the API table. The `api!` macro fills it in.
struct Api {
    key: i16,
    versions: RangeInclusive<i16>,
    /// The versions that the request type and the response type can encode.
    #[cfg(test)]
    message_versions: [RangeInclusive<i16>; 2],
    header_version: fn(i16) -> i16,
    /// Whether a request may wait for other clients or for time to pass. Such a wait ends if its own client
    /// disconnects.
    parks: bool,
    /// Write `Api { scope: Scope::Cluster, ..api!(..) }` for a row that a lone node does not have.
    scope: Scope,
    /// Decodes the body, checks the caller's rights and runs the handler.
    serve: for<'a> fn(&'a Owners, Context<'a>, Bytes) -> ReplyFuture<'a>,
    /// The kinds of thing that a fault rule can match in a request of this API.
    #[cfg_attr(not(feature = "http"), expect(dead_code, reason = "only fault control reads it"))]
    subjects: &'static [Subject],
    /// See [`Refusable::CHECKS_LEADER`].
    checks_leader: bool,
    /// Decodes the body, and lists the topics, partitions and groups that it names.
    subjects_of: fn(&Context<'_>, Bytes) -> Result<RequestSubjects, FatalRequestError>,
    /// Decodes the body, and answers it with an error without running the handler.
    refuse: fn(&Context<'_>, Bytes, ResponseError) -> Result<Reply, FatalRequestError>,
}

/// Builds one row of the table from the request type, the versions that are served, the rights that it needs (see
/// [`check_rights`]) and its handler. After `with` come the [`Owners`] that the handler is given. After `if` comes a
/// check that closes the connection if it fails.
macro_rules! api {
    ($request:ident $min:literal..=$max:literal [$($rights:tt)+] => $handler:path $(, with $($owner:ident)+)? $(; if $check:path)?) => {
        Api {
            key: <$request>::KEY,
            versions: $min..=$max,
            #[cfg(test)]
            message_versions: [tests::versions_of::<$request>(), tests::versions_of::<<$request as Request>::Response>()],
            header_version: <$request>::header_version,
            parks: false,
            scope: Scope::Everywhere,
            serve: |_owners, cx, body| {
                Box::pin(async move {
                    let request: $request = cx.decode(body)?;
                    $($check(&cx, &request)?;)?
                    let is_on = cx.require_feature();
                    if let Err(error) = is_on.and_then(|()| check_rights!(cx, request, $($rights)+)) {
                        return refusals::refuse(&cx, &request, error);
                    }
                    $handler(&cx, $($(&_owners.$owner,)+)? request).await.into_reply(&cx)
                })
            },
            subjects: <$request>::SUBJECTS,
            checks_leader: <$request>::CHECKS_LEADER,
            subjects_of: |cx, body| Ok(RequestSubjects::by(cx, &cx.decode::<$request>(body)?)),
            refuse: |cx, body, error| refusals::refuse(cx, &cx.decode::<$request>(body)?, error),
        }
    };
}

#[rustfmt::skip]
static APIS: &[Api] = &[
    api!(ProduceRequest 3..=13 [by records::produce::authorize]
        => records::produce::handle, with txn_coordinator),
    Api { parks: true, ..api!(FetchRequest 4..=18 [per_item] => records::fetch::handle) },
    api!(ListOffsetsRequest 1..=11 [per_item] => records::list_offsets::handle),
    api!(MetadataRequest 0..=13 [per_item] => cluster::metadata::handle, with controller),
    api!(OffsetCommitRequest 2..=10 [Read Group(group_id)]
        => groups::offset_commit::handle, with group_coordinator),
    api!(OffsetFetchRequest 1..=10 [per_item]
        => groups::offset_fetch::handle, with group_coordinator; if limit_repeats),
    api!(FindCoordinatorRequest 0..=6 [per_item]
        => cluster::find_coordinator::handle, with coordinators hosts),
    Api { parks: true, ..api!(JoinGroupRequest 0..=9 [Read Group(group_id)]
        => groups::join_group::handle, with group_coordinator) },
    api!(HeartbeatRequest 0..=4 [Read Group(group_id)] => groups::heartbeat::handle, with group_coordinator),
    api!(LeaveGroupRequest 0..=5 [Read Group(group_id)]
        => groups::leave_group::handle, with group_coordinator),
    Api { parks: true, ..api!(SyncGroupRequest 0..=5 [per_item]
        => groups::sync_group::handle, with group_coordinator) },
    api!(DescribeGroupsRequest 0..=6 [per_item]
        => groups::describe_groups::handle, with group_coordinator; if limit_repeats),
    api!(ListGroupsRequest 0..=5 [per_item] => groups::list_groups::handle, with group_coordinator),
    api!(SaslHandshakeRequest 0..=1 [open] => login::out_of_turn::handshake),
    api!(ApiVersionsRequest 0..=5 [open] => cluster::api_versions::handle),
    api!(CreateTopicsRequest 2..=7 [per_item] => topics::create_topics::handle, with controller),
    api!(DeleteTopicsRequest 1..=6 [per_item] => topics::delete_topics::handle, with controller coordinators),
    api!(DeleteRecordsRequest 0..=2 [per_item] => records::delete_records::handle),
    api!(InitProducerIdRequest 0..=5 [by transactions::init_producer_id::authorize]
        => transactions::init_producer_id::handle, with controller txn_coordinator),
    api!(OffsetForLeaderEpochRequest 2..=4 [per_item] => records::offset_for_leader_epoch::handle),
    api!(AddPartitionsToTxnRequest 0..=5 [by transactions::add_partitions_to_txn::authorize]
        => transactions::add_partitions_to_txn::handle, with txn_coordinator),
    api!(AddOffsetsToTxnRequest 0..=4 [Write TransactionalId(transactional_id), Read Group(group_id)]
        => transactions::add_offsets_to_txn::handle, with group_coordinator txn_coordinator),
    api!(EndTxnRequest 0..=5 [Write TransactionalId(transactional_id)]
        => transactions::end_txn::handle, with txn_coordinator),
    api!(WriteTxnMarkersRequest 1..=2 [by transactions::write_txn_markers::authorize]
        => transactions::write_txn_markers::handle, with txn_coordinator),
    api!(TxnOffsetCommitRequest 0..=6 [Write TransactionalId(transactional_id), Read Group(group_id)]
        => transactions::txn_offset_commit::handle, with group_coordinator txn_coordinator),
    api!(DescribeAclsRequest 1..=3 [Describe Cluster]
        => acls::describe_acls::handle; if acls::describe_acls::reject_unknown_codes),
    api!(CreateAclsRequest 1..=3 [Alter Cluster]
        => acls::create_acls::handle; if acls::create_acls::reject_unknown_codes),
    api!(DeleteAclsRequest 1..=3 [Alter Cluster]
        => acls::delete_acls::handle; if acls::delete_acls::reject_unknown_codes),
    api!(DescribeConfigsRequest 1..=4 [per_item]
        => configs::describe_configs::handle, with controller; if limit_repeats),
    api!(AlterConfigsRequest 0..=2 [per_item]
        => configs::alter_configs::handle, with controller share_coordinator),
    api!(AlterReplicaLogDirsRequest 1..=2 [Alter Cluster] => cluster::alter_replica_log_dirs::handle),
    api!(DescribeLogDirsRequest 1..=5 [Describe Cluster] => cluster::describe_log_dirs::handle),
    api!(SaslAuthenticateRequest 0..=2 [open] => login::out_of_turn::authenticate),
    api!(CreatePartitionsRequest 0..=3 [per_item] => topics::create_partitions::handle, with controller),
    api!(CreateDelegationTokenRequest 1..=3 [per_item] => tokens::create::handle, with controller),
    api!(RenewDelegationTokenRequest 1..=2 [open] => tokens::expiry::renew, with controller),
    api!(ExpireDelegationTokenRequest 1..=2 [open] => tokens::expiry::expire, with controller),
    api!(DescribeDelegationTokenRequest 1..=3 [per_item] => tokens::describe::handle),
    api!(DeleteGroupsRequest 0..=3 [per_item]
        => groups::delete_groups::handle, with group_coordinator share_coordinator),
    api!(ElectLeadersRequest 0..=2 [Alter Cluster] => topics::elect_leaders::handle, with controller),
    api!(IncrementalAlterConfigsRequest 0..=1 [per_item]
        => configs::incremental_alter_configs::handle, with controller share_coordinator),
    api!(AlterPartitionReassignmentsRequest 0..=1 [Alter Cluster]
        => topics::alter_partition_reassignments::handle, with controller),
    api!(ListPartitionReassignmentsRequest 0..=0 [Describe Cluster]
        => topics::list_partition_reassignments::handle, with controller),
    api!(OffsetDeleteRequest 0..=0 [Delete Group(group_id)]
        => groups::offset_delete::handle, with group_coordinator),
    api!(DescribeClientQuotasRequest 0..=1 [DescribeConfigs Cluster]
        => quotas::describe_client_quotas::handle),
    api!(AlterClientQuotasRequest 0..=1 [AlterConfigs Cluster]
        => quotas::alter_client_quotas::handle, with controller),
    api!(DescribeUserScramCredentialsRequest 0..=0 [Describe Cluster]
        => login::describe_credentials::handle, with users),
    api!(AlterUserScramCredentialsRequest 0..=0 [Alter Cluster]
        => login::alter_credentials::handle, with users),
    api!(DescribeQuorumRequest 0..=2 [Describe Cluster]
        => cluster::describe_quorum::handle, with controller quorum),
    api!(UpdateFeaturesRequest 0..=2 [Alter Cluster] => cluster::update_features::handle, with controller),
    api!(DescribeClusterRequest 0..=2 [per_item] => cluster::describe_cluster::handle, with quorum),
    api!(DescribeProducersRequest 0..=0 [per_item] => records::describe_producers::handle; if limit_repeats),
    Api { scope: Scope::Cluster, ..api!(UnregisterBrokerRequest 0..=0 [Alter Cluster]
        => cluster::unregister_broker::handle, with controller quorum) },
    api!(DescribeTransactionsRequest 0..=0 [per_item]
        => transactions::describe_transactions::handle, with txn_coordinator; if limit_repeats),
    api!(ListTransactionsRequest 0..=2 [per_item]
        => transactions::list_transactions::handle, with txn_coordinator),
    api!(ConsumerGroupHeartbeatRequest 0..=1 [Read Group(group_id)]
        => groups::consumer_group_heartbeat::handle, with group_coordinator),
    api!(ConsumerGroupDescribeRequest 0..=1 [per_item]
        => groups::consumer_group_describe::handle, with group_coordinator; if limit_repeats),
    api!(GetTelemetrySubscriptionsRequest 0..=0 [open] => telemetry::get_subscriptions::handle, with telemetry),
    api!(PushTelemetryRequest 0..=0 [open] => telemetry::push::handle, with telemetry),
    api!(ListConfigResourcesRequest 0..=1 [DescribeConfigs Cluster]
        => configs::list_config_resources::handle, with controller),
    api!(DescribeTopicPartitionsRequest 0..=0 [per_item]
        => topics::describe_topic_partitions::handle, with controller),
    api!(ShareGroupHeartbeatRequest 1..=1 [Read Group(group_id)]
        => groups::share_group_heartbeat::handle, with group_coordinator share_coordinator),
    api!(ShareGroupDescribeRequest 1..=1 [per_item]
        => groups::share_group_describe::handle, with group_coordinator; if limit_repeats),
    Api { parks: true, ..api!(ShareFetchRequest 1..=2 [per_item]
        => share::share_fetch::handle, with share_coordinator) },
    api!(ShareAcknowledgeRequest 1..=2 [per_item]
        => share::share_acknowledge::handle, with share_coordinator),
    Api { scope: Scope::Cluster, ..api!(AddRaftVoterRequest 0..=1 [Alter Cluster]
        => cluster::raft_voters::add, with quorum) },
    Api { scope: Scope::Cluster, ..api!(RemoveRaftVoterRequest 0..=0 [Alter Cluster]
        => cluster::raft_voters::remove, with quorum) },
    api!(StreamsGroupHeartbeatRequest 0..=1 [Read Group(group_id)]
        => groups::streams_group_heartbeat::handle, with group_coordinator controller),
    api!(StreamsGroupDescribeRequest 0..=1 [per_item]
        => groups::streams_group_describe::handle, with group_coordinator; if limit_repeats),
    api!(DescribeShareGroupOffsetsRequest 0..=1 [per_item]
        => share::describe_offsets::handle, with group_coordinator share_coordinator; if limit_repeats),
    api!(AlterShareGroupOffsetsRequest 0..=0 [Read Group(group_id)]
        => share::alter_offsets::handle, with controller group_coordinator share_coordinator),
    api!(DeleteShareGroupOffsetsRequest 0..=0 [Delete Group(group_id)]
        => share::delete_offsets::handle, with group_coordinator share_coordinator),
    api!(StreamsGroupTopologyDescriptionUpdateRequest 0..=0 [Read Group(group_id)]
        => groups::streams_group_topology_description_update::handle),
    Api { scope: Scope::Peers, ..api!(ReadShareStateRequest 0..=0 [ClusterAction Cluster]
        => share::peer_requests::handle, with share_coordinator) },
    Api { scope: Scope::Peers, ..api!(WriteShareStateRequest 0..=0 [ClusterAction Cluster]
        => share::peer_requests::handle, with share_coordinator) },
    Api { scope: Scope::Peers, ..api!(DescribeBoundsRequest 0..=0 [ClusterAction Cluster]
        => share::peer_requests::handle, with share_coordinator) },
    Api { scope: Scope::Peers, ..api!(ResumeDeadLettersRequest 0..=0 [ClusterAction Cluster]
        => share::peer_requests::handle, with share_coordinator) },
    Api { scope: Scope::Peers, ..api!(AppendDeadLettersRequest 0..=0 [ClusterAction Cluster]
        => share::peer_requests::handle, with share_coordinator) },
];

/// Closes the connection of a request that repeats its items too often. See [`repeats`].
fn limit_repeats(cx: &Context<'_>, request: &impl RepeatedItems) -> Result<(), FatalRequestError> {
    if request.repeats() > MAX_REPEATS { Err(FatalRequestError::TooManyRepeats(cx.key)) } else { Ok(()) }
}

/// A request whose header has been read. Nothing takes effect until `answer` is polled.
pub(crate) struct DispatchedRequest<'a> {
    pub is_produce: bool,
    /// Whether the request may wait for other clients or for time to pass.
    pub parks: bool,
    /// Whether a fault rule has fired for this request.
    pub has_fault: bool,
    pub answer: ReplyFuture<'a>,
}

/// Reads a request's header and picks its handler. `frame` is the request without its size prefix.
pub(crate) fn dispatch<'a>(
    KafkaApis { shared, owners }: &'a KafkaApis,
    peer: &'a Peer,
    mut frame: Bytes,
) -> Result<DispatchedRequest<'a>, FatalRequestError> {
    let mut cx = Context::of(shared, peer, &frame)?;
    let Context { key, version, .. } = cx;
    let Some(api) = APIS.iter().find(|api| api.key == key).filter(|api| api.is_served_to(&cx)) else {
        if cx.is_in_cluster() && (key == QUORUM_API_KEY || HTTP_API_KEYS.contains(&key)) {
            return quorum::dispatch(cx, owners, frame);
        }
        return Err(FatalRequestError::UnknownApi(key));
    };
    if !api.versions.contains(&version) {
        if key != ApiVersionsRequest::KEY {
            return Err(FatalRequestError::UnsupportedVersion { key, version, served: api.versions.clone() });
        }
        // A client that is newer than the broker learns the supported range from this response, and asks again.
        cx.version = 0;
        let reply = cluster::api_versions::unsupported().into_reply(&cx);
        let answer = Box::pin(std::future::ready(reply));
        return Ok(DispatchedRequest { is_produce: false, parks: false, has_fault: false, answer });
    }
    shared.unreachable_clients.note_request(peer, key);
    if api.parks {
        // The frame is a slice of a read buffer, all of which would stay in memory while the request waits.
        frame = Bytes::copy_from_slice(&frame);
    }
    let header: RequestHeader =
        protocol::decode(&mut frame, (api.header_version)(version)).map_err(|error| cx.malformed(error))?;
    cx.client_id = header.client_id;
    cx.activity();
    if shared.faults.is_on() && shared.tasks.is_stopped() {
        return Err(FatalRequestError::Reset);
    }
    let serve = |cx| {
        // Rules and the trace are about clients, and not about what brokers send each other.
        if shared.faults.is_on() && peer.listener.role == ListenerRole::Clients {
            faults::serve(api, owners, cx, frame)
        } else {
            ((api.serve)(owners, cx, frame), false)
        }
    };
    let (answer, has_fault) =
        if shared.metadata.has_quotas(QuotaType::Request) { cx.serve_timed(serve) } else { serve(cx) };
    Ok(DispatchedRequest { is_produce: key == ProduceRequest::KEY, parks: api.parks, has_fault, answer })
}

/// Returns the items without duplicates, in the order in which they first occur.
fn distinct<T: std::hash::Hash + Eq>(items: impl IntoIterator<Item = T>) -> indexmap::IndexSet<T> {
    items.into_iter().collect()
}

/// Returns the items that occur more than once.
fn repeated<T: std::hash::Hash + Eq>(items: impl IntoIterator<Item = T>) -> std::collections::HashSet<T> {
    let mut seen = std::collections::HashSet::new();
    items.into_iter().filter_map(|item| seen.replace(item)).collect()
}

#[cfg(test)]
mod tests {
    use super::reply::ApiName;
    use super::{APIS, RangeInclusive};
    use crate::protocol::Message;

    pub(super) const fn versions_of<M: Message>() -> RangeInclusive<i16> {
        M::VERSIONS.min..=M::VERSIONS.max
    }

    /// No row is exempt. ApiVersions advertises Produce from version 0 on purpose, but the row starts at version 3, and
    /// `dispatch` refuses anything older.
    #[test]
    fn every_served_version_is_one_that_the_message_types_can_encode() {
        for api in APIS {
            let (name, served) = (ApiName(api.key), &api.versions);
            assert!(!served.is_empty(), "{name} serves no version");
            for encodable in &api.message_versions {
                assert!(
                    encodable.contains(served.start()) && encodable.contains(served.end()),
                    "{name} serves {served:?}, but one of its messages encodes only {encodable:?}"
                );
            }
        }
    }
}
