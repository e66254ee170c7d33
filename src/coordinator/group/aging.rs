//! Makes groups older, for a test that moves the clock: the sessions of absent members, and committed offsets.

use std::collections::HashSet;

use super::{GroupCoordinator, Groups, Members};
use crate::clock::Now;
use crate::faults::MemberKey;
use crate::protocol::StrBytes;

impl GroupCoordinator {
    pub(in crate::coordinator) async fn age(&self, by_ms: i64, connected: &HashSet<MemberKey>) {
        let now = self.replicas.clock().now();
        for shard in self.runtime.shards() {
            // The groups learn of a failed write through `Machine::abandon`.
            let _ = shard
                .write(now, |groups| {
                    groups.age_sessions(by_ms, connected, now);
                    Ok((groups.expire(&*self.metadata, now), ()))
                })
                .await;
            if let Ok(mut groups) = shard.machine() {
                groups.age_offsets(by_ms);
            }
        }
        self.expire_offsets().await;
    }

    /// Those of these members that are in their groups.
    pub fn present_among(&self, mut members: HashSet<MemberKey>) -> HashSet<MemberKey> {
        members.retain(|(group_id, member_id)| {
            let groups = self.runtime.shard(group_id).and_then(|shard| shard.machine().ok());
            groups.is_some_and(|it| {
                it.groups.get(group_id).is_some_and(|group| group.members.has_member(member_id))
            })
        });
        members
    }
}

impl Groups {
    fn age_sessions(&mut self, by_ms: i64, connected: &HashSet<MemberKey>, now: Now) {
        for (group_id, group) in &mut self.groups {
            let is_absent =
                |member_id: &StrBytes| !connected.contains(&(group_id.clone(), member_id.clone()));
            match &mut group.members {
                Members::Classic(members) => members.age_sessions(by_ms, is_absent, now),
                Members::Modern(members) => members.age_sessions(by_ms, is_absent),
                Members::Streams(members) => members.age_sessions(by_ms, is_absent),
            }
        }
        for group_id in Vec::from_iter(self.groups.keys().cloned()) {
            self.reschedule(&group_id);
        }
    }

    fn age_offsets(&mut self, by_ms: i64) {
        for group in self.groups.values_mut() {
            group.offsets.age(by_ms);
            if let Members::Classic(members) = &mut group.members {
                members.since = members.since + -by_ms;
            }
        }
    }
}
