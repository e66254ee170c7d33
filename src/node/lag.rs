//! How far each group is behind, whatever its kind, and moving it.

use std::collections::BTreeMap;

use kafka_protocol::ResponseError;
use kafka_protocol::protocol::StrBytes;

use super::{IdleGroupError, IfMissing, Node};
use crate::cluster::Topic;
use crate::group::{Caller, Committed, NewOffset, Picture};
use crate::log::Bounds;
use crate::share::{ShareKey, ShareRecord};
use crate::wire::{LeaderEpoch, Now, Offset};

pub(crate) struct Lag {
    pub topic: StrBytes,
    pub partition: i32,
    /// For a share group, its first offset that is not done with.
    pub committed: Option<Offset>,
    pub bounds: Bounds,
}

impl Lag {
    /// Where a consumer would go on from.
    pub fn position(&self) -> Offset {
        self.committed.unwrap_or_default().max(self.bounds.log_start_offset)
    }

    /// `None` if nothing is committed.
    pub fn offsets(&self) -> Option<i64> {
        self.committed.map(|_| self.unread())
    }

    pub fn unread(&self) -> i64 {
        (self.bounds.high_watermark - self.position()).max(0)
    }
}

pub(crate) struct GroupReport {
    pub id: StrBytes,
    pub picture: Picture,
    /// For the partitions that it has an offset in, or holds. In order.
    pub lags: Vec<Lag>,
}

impl Node {
    /// In order.
    pub fn group_ids(&self) -> Vec<StrBytes> {
        let mut ids = Vec::new();
        for groups in self.groups.shards().iter().filter_map(|shard| shard.machine().ok()) {
            ids.extend(groups.ids().cloned());
        }
        ids.sort();
        ids
    }

    pub fn report_on(&self, id: &StrBytes) -> Option<GroupReport> {
        let mut groups = self.groups.shard(id)?.machine().ok()?;
        groups.conclude_rebalance(id, &self.cluster);
        let (picture, offsets) = (groups.picture(id, &self.cluster)?, groups.offsets(id)?);
        let mut topics = BTreeMap::<StrBytes, BTreeMap<i32, Option<Offset>>>::new();
        for (topic, indexes) in picture.members.iter().flat_map(|member| &member.held) {
            topics.entry(topic.clone()).or_default().extend(indexes.iter().map(|index| (*index, None)));
        }
        for (topic, indexes) in offsets.partitions() {
            let committed = indexes
                .into_iter()
                .map(|index| (index, offsets.get(&topic, index).map(|committed| committed.offset)));
            topics.entry(topic.clone()).or_default().extend(committed);
        }
        drop(groups);
        if let Some(shares) = self.shares.shard(id).and_then(|shard| shard.machine().ok()) {
            for key in shares.keys_of(id) {
                let Some(topic) = self.cluster.topic_by_id(key.topic) else { continue };
                topics
                    .entry(topic.name.0.clone())
                    .or_default()
                    .insert(key.index, shares.window(&key).map(|window| window.start()));
            }
        }
        let mut lags = Vec::new();
        for (topic, offsets) in
            topics.into_iter().filter_map(|(name, offsets)| Some((self.cluster.topic(&name)?, offsets)))
        {
            lags.extend(offsets.into_iter().filter_map(|(partition, committed)| {
                let bounds = topic.partition(partition)?.log.bounds().ok()?;
                Some(Lag {
                    topic: topic.name.0.clone(),
                    partition,
                    committed: committed.filter(|offset| offset.0 >= 0),
                    bounds,
                })
            }));
        }
        Some(GroupReport { id: id.clone(), picture, lags })
    }

    /// Of a group without members. It waits until the change is as durable as the broker promises.
    pub fn reset_offsets(
        &self,
        report: &GroupReport,
        offsets: &[(&Topic, i32, Offset)],
        now: Now,
    ) -> Result<(), IdleGroupError> {
        let (id, unavailable) = (&report.id, ResponseError::CoordinatorNotAvailable);
        if report.picture.kind == "share" {
            let records = offsets.iter().map(|(topic, index, offset)| {
                ShareRecord::starting_at(
                    ShareKey { group: id.clone(), topic: topic.id, index: *index },
                    Some(*offset),
                    now,
                )
            });
            self.change_idle_share_group(id, IfMissing::Refuse, now, |_| records.collect())?;
            return Ok(self.shares.shard(id).ok_or(unavailable)?.lock().sync()?);
        }
        let offsets = offsets.iter().map(|(topic, partition, offset)| NewOffset {
            topic: topic.name.0.clone(),
            partition: *partition,
            committed: Committed {
                offset: *offset,
                leader_epoch: LeaderEpoch::NONE,
                metadata: StrBytes::new(),
                committed_at: now.wall,
                expires_at: None,
                topic_id: topic.id,
            },
        });
        let nobody = Caller { member_id: &StrBytes::new(), instance_id: None, generation: -1 };
        let writing = self.groups.shard(id).ok_or(unavailable)?.lock();
        match writing.write(now, |groups| groups.commit(id, nobody, true, offsets.collect(), now)) {
            Err(ResponseError::UnknownMemberId) => Err(IdleGroupError::NotEmpty),
            written => Ok(written.and_then(|()| writing.sync())?),
        }
    }
}
