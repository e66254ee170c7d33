//! Makes kafka-python assign again when it has assigned a new group before it knew the partitions.
//!
//! That client holds its first Metadata request back for `retry_backoff_ms`, and joins meanwhile. Kafka's initial
//! rebalance delay hides this, but ottla has none by default. Given its empty assignment, the client joins again when
//! the metadata comes. Version 3.0 then never takes the result up if a poll ends in the middle of that second join. A
//! join that follows REBALANCE_IN_PROGRESS has no such fault, so the leader gets that error instead, after a pause.

use std::collections::{HashMap, HashSet};

use bytes::Bytes;

use super::ClassicGroup;
use crate::clock::Now;
use crate::coordinator::group::embedded;
use crate::protocol::StrBytes;
use crate::protocol::messages::ConsumerProtocolAssignment;

/// The pause after each refused assignment. Together they are as long as Kafka's initial rebalance delay. After the
/// last one, the topic is taken not to exist.
const PAUSES_MS: [i32; 4] = [200, 400, 800, 1600];

/// Tracks a leader that may assign too early, from the group's first join until its first assignment is accepted.
pub(super) struct PrematureLeader {
    member_id: StrBytes,
    pauses_taken: usize,
    /// The generation whose assignment was last turned down.
    refused_generation: Option<i32>,
}

impl PrematureLeader {
    pub fn new(member_id: StrBytes) -> Self {
        Self { member_id, pauses_taken: 0, refused_generation: None }
    }
}

impl ClassicGroup {
    /// Returns whether the leader's assignment is turned down. Its SyncGroup then waits for the phase's deadline.
    pub(super) fn refuse_premature_assignment(
        &mut self,
        assignments: &HashMap<&StrBytes, &Bytes>,
        now: Now,
    ) -> bool {
        if self.has_refused_assignment() {
            return true;
        }
        let Some(mut premature) = self.premature_leader.take() else { return false };
        let Some(pause_ms) = PAUSES_MS.get(premature.pauses_taken) else { return false };
        if self.leader.as_ref() != Some(&premature.member_id)
            || !self.leaves_out_a_topic(&premature.member_id, assignments)
        {
            return false;
        }
        premature.pauses_taken += 1;
        premature.refused_generation = Some(self.generation);
        self.premature_leader = Some(premature);
        self.phase_deadline = Some(now.after(*pause_ms));
        true
    }

    pub(super) fn has_refused_assignment(&self) -> bool {
        self.premature_leader
            .as_ref()
            .is_some_and(|premature| premature.refused_generation == Some(self.generation))
    }

    /// Whether nobody is given any partition of a topic that the leader subscribes to.
    fn leaves_out_a_topic(&self, leader: &StrBytes, assignments: &HashMap<&StrBytes, &Bytes>) -> bool {
        let assigned: HashSet<StrBytes> = assignments
            .values()
            .filter_map(|bytes| embedded::read_up_to::<ConsumerProtocolAssignment>(bytes, 0))
            .flat_map(|assignment| assignment.assigned_partitions)
            .filter(|topic| !topic.partitions.is_empty())
            .map(|topic| topic.topic.0)
            .collect();
        self.members[leader].topics(self).iter().any(|topic| !assigned.contains(topic))
    }
}
