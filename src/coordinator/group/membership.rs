//! Routes each membership request, and each deadline, to the group that has the group id. Kafka's
//! counterpart is `GroupMetadataManager`.

use super::history::Cause;
use super::records::StoredGroup;
use super::step::Step;
use super::streams::StreamsGroup;
use super::{
    Caller, ClusterView, Group, GroupError, GroupRecord, Groups, Heartbeat, HeartbeatResult, Join, JoinReply,
    Kind, Members, ModernGroup, RebalanceCause, StreamsHeartbeat, StreamsHeartbeatResult, SyncReply,
    join_refusal, sync_refusal,
};
use crate::clock::Now;
use crate::coordinator::Decision;
use crate::protocol::messages::SyncGroupRequest;
use crate::protocol::{ResponseError, StrBytes};

/// The most protocols that one member may offer. Choosing among them takes quadratic time.
const MAX_PROTOCOLS: usize = 32;

impl Groups {
    /// Validates JoinGroup. It runs before [`Self::join`], in a write of its own, because a new classic member deletes
    /// an empty consumer or streams group of the same name.
    pub fn admit_join(&self, id: &StrBytes, join: &Join) -> Decision<GroupRecord, ()> {
        if !self.config.session_timeouts_ms.contains(&join.session_timeout_ms) {
            return Err(ResponseError::InvalidSessionTimeout);
        }
        if join.protocols.len() > MAX_PROTOCOLS {
            return Err(ResponseError::InvalidRequest);
        }
        let is_replaced = |members: &&Members| {
            members.is_empty() && matches!(members.kind(), Some(Kind::Consumer | Kind::Streams))
        };
        match self.groups.get(id).map(|group| &group.members).filter(is_replaced) {
            Some(members) if join.member_id.is_empty() => Ok((members.tombstones(id), ())),
            Some(_) => Err(ResponseError::UnknownMemberId),
            None => Ok((Vec::new(), ())),
        }
    }

    /// Handles JoinGroup. The response goes to `reply`, which a classic group may park until all members have joined.
    pub fn join(
        &mut self,
        id: &StrBytes,
        join: Join,
        reply: JoinReply,
        cluster: &dyn ClusterView,
        now: Now,
    ) -> Decision<GroupRecord, ()> {
        let mut records = Vec::new();
        if join.member_id.is_empty() && !self.groups.contains_key(id) {
            self.get_or_create(id, now);
            records.push(GroupRecord::Classic {
                group: id.clone(),
                stored: Some(StoredGroup::unused(now.wall)),
            });
        }
        let (more, ()) = self.step(id, cluster, now, |members, step| match members {
            Members::Classic(group) => {
                group.join(join, reply, step.config, now);
                (Vec::new(), ())
            }
            Members::Modern(group) => {
                let refuse = |error| (Vec::new(), join_refusal(error, StrBytes::new()));
                let (records, response) = group.classic_join(join, step).unwrap_or_else(refuse);
                let _ = reply.send(response);
                (records, ())
            }
            Members::Streams(_) => {
                let _ = reply.send(join_refusal(ResponseError::InconsistentGroupProtocol, StrBytes::new()));
                (Vec::new(), ())
            }
        })?;
        records.extend(more);
        Ok((records, ()))
    }

    /// Handles SyncGroup. The response goes to `reply`, which a classic group parks until the assignment is stored.
    pub fn sync(
        &mut self,
        request: &SyncGroupRequest,
        reply: SyncReply,
        cluster: &dyn ClusterView,
        now: Now,
    ) -> Decision<GroupRecord, ()> {
        self.step(&request.group_id, cluster, now, |members, step| {
            match members {
                Members::Classic(group) => group.sync(request, reply, now),
                Members::Modern(group) => {
                    let response = group.classic_sync(request, step).unwrap_or_else(sync_refusal);
                    let _ = reply.send(response);
                }
                Members::Streams(_) => {
                    let _ = reply.send(sync_refusal(ResponseError::UnknownMemberId));
                }
            }
            (Vec::new(), ())
        })
    }

    /// Handles LeaveGroup, with a result for each pair of member id and instance id.
    pub fn leave(
        &mut self,
        id: &StrBytes,
        leaving: &[(StrBytes, Option<StrBytes>)],
        reason: RebalanceCause,
        cluster: &dyn ClusterView,
        now: Now,
    ) -> Decision<GroupRecord, Vec<Result<(), ResponseError>>> {
        let unknown = || (Vec::new(), vec![Err(ResponseError::UnknownMemberId); leaving.len()]);
        let left = self.step(id, cluster, now, |members, step| match members {
            Members::Classic(group) => (Vec::new(), group.leave(leaving, reason, now)),
            Members::Modern(group) if group.kind() == Kind::Consumer => {
                group.classic_leave(leaving, reason, step)
            }
            Members::Modern(_) | Members::Streams(_) => unknown(),
        });
        Ok(left.unwrap_or_else(|_| unknown()))
    }

    /// Handles the classic Heartbeat. It writes nothing, but in a consumer group it may start a deadline.
    pub fn heartbeat(&mut self, id: &StrBytes, caller: Caller<'_>, now: Now) -> Result<(), ResponseError> {
        match &mut self.groups.get_mut(id).ok_or(ResponseError::UnknownMemberId)?.members {
            Members::Classic(group) => group.heartbeat(caller, now),
            Members::Modern(group) => {
                let result = group.classic_heartbeat(caller, now);
                if result.is_err() {
                    self.reschedule(id);
                }
                result
            }
            Members::Streams(_) => Err(ResponseError::UnknownMemberId),
        }
    }

    /// Answers a ConsumerGroupHeartbeat or ShareGroupHeartbeat that changes nothing, without the shard's write lock.
    /// Returns `None` if the heartbeat has to go through [`Self::modern_heartbeat`].
    pub fn renew(
        &mut self,
        id: &StrBytes,
        heartbeat: &Heartbeat,
        cluster: &dyn ClusterView,
        now: Now,
    ) -> Option<HeartbeatResult> {
        let Group { members: Members::Modern(group), .. } = self.groups.get_mut(id)? else { return None };
        let step = Step::new(id, &self.config, cluster, now);
        check_assignor(heartbeat, &step).ok()?;
        group.renew(heartbeat, &step)
    }

    /// Handles any ConsumerGroupHeartbeat or ShareGroupHeartbeat.
    pub fn modern_heartbeat(
        &mut self,
        id: &StrBytes,
        heartbeat: &Heartbeat,
        cluster: &dyn ClusterView,
        now: Now,
    ) -> Decision<GroupRecord, Result<HeartbeatResult, GroupError>> {
        self.before_step(id, cluster);
        let (step, kind) = (Step::new(id, &self.config, cluster, now), heartbeat.kind);
        let members = self.groups.get_mut(id).map(|group| &mut group.members);
        let decided = check_assignor(heartbeat, &step).and_then(|()| match (members, heartbeat.epoch) {
            (Some(Members::Modern(group)), _) if group.kind() == kind => group.heartbeat(heartbeat, &step),
            (Some(Members::Classic(group)), 0) if kind == Kind::Consumer => {
                ModernGroup::create_with_member(Some(group), heartbeat, &step)
            }
            (Some(_), _) => Err(GroupError::OtherType(kind)),
            (None, 0) => ModernGroup::create_with_member(None, heartbeat, &step),
            (None, _) => Err(GroupError::NotFound(kind)),
        });
        let causes = step.causes.take();
        self.after_heartbeat(id, decided, causes, now)
    }

    /// Answers a StreamsGroupHeartbeat that changes nothing that is stored, without the shard's write lock. Returns
    /// `None` if the heartbeat has to go through [`Self::streams_heartbeat`].
    pub fn renew_streams_member(
        &mut self,
        id: &StrBytes,
        heartbeat: &StreamsHeartbeat<'_>,
        cluster: &dyn ClusterView,
        now: Now,
    ) -> Option<StreamsHeartbeatResult> {
        let Group { members: Members::Streams(group), .. } = self.groups.get_mut(id)? else { return None };
        group.renew(heartbeat, &Step::new(id, &self.config, cluster, now))
    }

    /// Handles any StreamsGroupHeartbeat. A join replaces an empty classic group, whose offsets stay.
    pub fn streams_heartbeat(
        &mut self,
        id: &StrBytes,
        heartbeat: &StreamsHeartbeat<'_>,
        cluster: &dyn ClusterView,
        now: Now,
    ) -> Decision<GroupRecord, Result<StreamsHeartbeatResult, GroupError>> {
        self.before_step(id, cluster);
        let step = Step::new(id, &self.config, cluster, now);
        let decided = match self.groups.get_mut(id).map(|group| &mut group.members) {
            Some(Members::Streams(group)) => group.heartbeat(heartbeat, &step),
            Some(members) if heartbeat.is_join() && members.kind().is_none() && members.is_empty() => {
                let created = StreamsGroup::create_with_member(heartbeat, &step);
                created.map(|(records, result)| ([members.tombstones(id), records].concat(), result))
            }
            Some(_) => Err(GroupError::OtherType(Kind::Streams)),
            None if heartbeat.is_join() => StreamsGroup::create_with_member(heartbeat, &step),
            None => Err(GroupError::NotFound(Kind::Streams)),
        };
        let causes = step.causes.take();
        self.after_heartbeat(id, decided, causes, now)
    }

    /// Notes a heartbeat's rebalance causes and the group's next deadline. A refusal becomes an answer with no records.
    fn after_heartbeat<T>(
        &mut self,
        id: &StrBytes,
        decided: Result<(Vec<GroupRecord>, T), GroupError>,
        causes: Vec<Cause>,
        now: Now,
    ) -> Decision<GroupRecord, Result<T, GroupError>> {
        self.after_step(id, if decided.is_ok() { causes } else { Vec::new() }, now);
        self.reschedule(id);
        match decided {
            Ok((records, result)) => Ok((records, Ok(result))),
            Err(error) => Ok((Vec::new(), Err(error))),
        }
    }

    /// Acts on the deadlines that have passed.
    pub fn expire(&mut self, cluster: &dyn ClusterView, now: Now) -> Vec<GroupRecord> {
        let due = self.deadlines.iter().take_while(|(deadline, _)| *deadline <= now.instant);
        let due: Vec<StrBytes> = due.map(|(_, id)| id.clone()).collect();
        let mut records = Vec::new();
        for id in &due {
            let decision = self.step(id, cluster, now, |members, step| match members {
                Members::Classic(group) => {
                    group.expire(now);
                    (Vec::new(), ())
                }
                Members::Modern(group) => (group.expire(step), ()),
                Members::Streams(group) => (group.expire(step), ()),
            });
            if let Ok((decided, ())) = decision {
                records.extend(decided);
            }
        }
        records
    }

    /// Runs one step of a membership protocol, then adds the record of any classic generation that the step finished.
    pub(super) fn step<T>(
        &mut self,
        id: &StrBytes,
        cluster: &dyn ClusterView,
        now: Now,
        run: impl FnOnce(&mut Members, &Step<'_>) -> (Vec<GroupRecord>, T),
    ) -> Decision<GroupRecord, T> {
        self.before_step(id, cluster);
        let members = &mut self.groups.get_mut(id).ok_or(ResponseError::UnknownMemberId)?.members;
        let step = Step::new(id, &self.config, cluster, now);
        let (mut records, answer) = run(members, &step);
        let mut causes = step.causes.take();
        if let Members::Classic(group) = members {
            causes = group.causes.take();
            if let Some(stored) = group.take_record() {
                records.push(GroupRecord::Classic { group: id.clone(), stored: Some(stored) });
            }
        }
        self.after_step(id, causes, now);
        self.reschedule(id);
        Ok((records, answer))
    }
}

fn check_assignor(heartbeat: &Heartbeat, step: &Step<'_>) -> Result<(), GroupError> {
    match &heartbeat.assignor {
        Some(asked) if step.config.find_assignor(asked).is_none() => {
            let offered: Vec<_> = step.config.assignors.iter().map(|assignor| assignor.name()).collect();
            Err(GroupError::UnknownAssignor { asked: asked.clone(), offered: offered.join(" and ") })
        }
        _ => Ok(()),
    }
}
