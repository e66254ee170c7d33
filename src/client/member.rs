//! A member of a consumer group. It speaks the consumer protocol of KIP-848, in which the broker assigns the partitions.
//!
//! Its owner commits all that it has read before each heartbeat, so the member can give a partition up at once.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use uuid::Uuid;

use super::{ApiError, Client, Offsets, ToolError, ToolResult, TopicPartition};
use crate::protocol::messages::consumer_group_heartbeat_request::TopicPartitions;
use crate::protocol::messages::{ConsumerGroupHeartbeatRequest, TopicName};
use crate::protocol::{ResponseError, StrBytes, format_id, own, random_id};

const JOIN_EPOCH: i32 = 0;
const LEAVE_EPOCH: i32 = -1;
const REBALANCE_TIMEOUT_MS: i32 = 300_000;
/// A member that has no partition asks this often, because an assignment comes only in answer to a heartbeat.
const IDLE_INTERVAL: Duration = Duration::from_millis(500);

pub(crate) struct Member {
    group: String,
    id: StrBytes,
    epoch: i32,
    /// The partitions that the member holds, by the id of their topic.
    assigned: BTreeMap<Uuid, Vec<i32>>,
    /// `None` if a heartbeat is due at once.
    next_heartbeat: Option<Instant>,
}

impl Member {
    pub fn new(client: &mut Client, group: &str) -> ToolResult<Self> {
        if client.bootstrap.version::<ConsumerGroupHeartbeatRequest>().is_none() {
            let why = "--group needs the consumer protocol of Kafka 4, which this broker lacks";
            return Err(ToolError::Impossible(why.into()));
        }
        let id = own(&format_id(random_id()));
        Ok(Self {
            group: group.into(),
            id,
            epoch: JOIN_EPOCH,
            assigned: BTreeMap::new(),
            next_heartbeat: None,
        })
    }

    pub fn group(&self) -> &str {
        &self.group
    }

    /// Sends a heartbeat if one is due, and returns the partitions that the member now holds.
    pub fn heartbeat_if_due(
        &mut self,
        client: &mut Client,
        topics: &BTreeMap<Uuid, TopicName>,
    ) -> ToolResult<BTreeSet<TopicPartition>> {
        let now = client.settings.clock.real_instant();
        if self.next_heartbeat.is_none_or(|due| due <= now) {
            self.next_heartbeat = self.heartbeat(client, topics)?.map(|interval| now + interval);
        }
        let named = self.assigned.iter().filter_map(|(id, indexes)| Some((topics.get(id)?, indexes)));
        let held =
            named.flat_map(|(name, indexes)| indexes.iter().map(|index| TopicPartition::new(name, *index)));
        Ok(held.collect())
    }

    /// Returns how long to wait before the next heartbeat, if at all.
    fn heartbeat(
        &mut self,
        client: &mut Client,
        topics: &BTreeMap<Uuid, TopicName>,
    ) -> ToolResult<Option<Duration>> {
        let held = self.assigned.iter().map(|(id, indexes)| {
            TopicPartitions::default().with_topic_id(*id).with_partitions(indexes.clone())
        });
        let request = self
            .request(self.epoch)
            .with_rebalance_timeout_ms(REBALANCE_TIMEOUT_MS)
            .with_subscribed_topic_names(Some(topics.values().cloned().collect()))
            .with_topic_partitions(Some(held.collect()));
        let answered = client.retry_reconnecting(|client| {
            let response = client.call_coordinator(&self.group, &request)?;
            ApiError::check(response.error_code, response.error_message.as_ref())?;
            Ok(response)
        });
        let response = match answered {
            Err(error) if is_fenced(&error) && self.epoch != JOIN_EPOCH => {
                self.epoch = JOIN_EPOCH;
                self.assigned.clear();
                return Ok(None);
            }
            answered => answered?,
        };
        self.epoch = response.member_epoch;
        if let Some(assignment) = response.assignment {
            let assigned = assignment.topic_partitions.into_iter().map(|it| (it.topic_id, it.partitions));
            let assigned = BTreeMap::from_iter(assigned);
            if assigned != self.assigned {
                // The next heartbeat confirms the change, which other members may be waiting for.
                self.assigned = assigned;
                return Ok(None);
            }
        }
        let interval = Duration::from_millis(response.heartbeat_interval_ms.max(0) as u64);
        Ok(Some(if self.assigned.is_empty() { interval.min(IDLE_INTERVAL) } else { interval }))
    }

    /// Returns whether the offsets were committed. They are not if the group has moved on without this member.
    pub fn commit(&mut self, client: &mut Client, offsets: &Offsets) -> ToolResult<bool> {
        match client.retry_reconnecting(|client| client.commit_as(&self.group, &self.id, self.epoch, offsets))
        {
            Err(error) if is_fenced(&error) => {
                self.next_heartbeat = None;
                Ok(false)
            }
            committed => committed.map(|()| true),
        }
    }

    pub fn leave(self, client: &mut Client) {
        // If this fails, the member's session times out instead.
        let _ = client.call_coordinator(&self.group, &self.request(LEAVE_EPOCH));
    }

    fn request(&self, epoch: i32) -> ConsumerGroupHeartbeatRequest {
        ConsumerGroupHeartbeatRequest::default()
            .with_group_id(own(&self.group).into())
            .with_member_id(self.id.clone())
            .with_member_epoch(epoch)
    }
}

fn is_fenced(error: &ToolError) -> bool {
    use ResponseError::{FencedMemberEpoch, StaleMemberEpoch, UnknownMemberId};
    matches!(
        error,
        ToolError::Refused(ApiError { error: FencedMemberEpoch | StaleMemberEpoch | UnknownMemberId, .. })
    )
}
