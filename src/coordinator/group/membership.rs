//! Takes each request of a member, and each deadline, to the kind of group that has the name.

use super::modern::Step;
use super::records::StoredGroup;
use super::{
    Caller, ClusterView, Group, GroupError, GroupRecord, Groups, Heartbeat, HeartbeatResult, Join, JoinReply,
    Kind, Members, ModernGroup, RebalanceCause, SyncReply, join_refusal, sync_refusal,
};
use crate::clock::Now;
use crate::coordinator::Decision;
use crate::protocol::messages::SyncGroupRequest;
use crate::protocol::{ResponseError, StrBytes};

/// That one member may offer. Choosing among them takes time by the square.
const MAX_PROTOCOLS: usize = 32;

impl Groups {
    /// Comes before [`Self::join`], in a write of its own: a classic newcomer ends an empty consumer group.
    pub fn admit_join(&self, id: &StrBytes, join: &Join) -> Decision<GroupRecord, ()> {
        if !self.config.session_timeouts_ms.contains(&join.session_timeout_ms) {
            return Err(ResponseError::InvalidSessionTimeout);
        }
        if join.protocols.len() > MAX_PROTOCOLS {
            return Err(ResponseError::InvalidRequest);
        }
        match self.modern_group(id, Kind::Consumer).ok().filter(|group| group.is_empty()) {
            Some(group) if join.member_id.is_empty() => Ok((group.tombstones(id), ())),
            Some(_) => Err(ResponseError::UnknownMemberId),
            None => Ok((Vec::new(), ())),
        }
    }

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
            Members::Classic(group) => (Vec::new(), group.join(join, reply, step.config, now)),
            Members::Modern(group) => {
                let refuse = |error| (Vec::new(), join_refusal(error, StrBytes::new()));
                let (records, response) = group.classic_join(join, step).unwrap_or_else(refuse);
                (records, drop(reply.send(response)))
            }
        })?;
        records.extend(more);
        Ok((records, ()))
    }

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
                    drop(reply.send(group.classic_sync(request, step).unwrap_or_else(sync_refusal)))
                }
            }
            (Vec::new(), ())
        })
    }

    pub fn leave(
        &mut self,
        id: &StrBytes,
        leavers: &[(StrBytes, Option<StrBytes>)],
        deed: RebalanceCause,
        cluster: &dyn ClusterView,
        now: Now,
    ) -> Decision<GroupRecord, Vec<Result<(), ResponseError>>> {
        let unknown = || (Vec::new(), vec![Err(ResponseError::UnknownMemberId); leavers.len()]);
        let left = self.step(id, cluster, now, |members, step| match members {
            Members::Classic(group) => (Vec::new(), group.leave(leavers, deed, now)),
            Members::Modern(group) if group.kind() == Kind::Consumer => {
                group.classic_leave(leavers, deed, step)
            }
            Members::Modern(_) => unknown(),
        });
        Ok(left.unwrap_or_else(|_| unknown()))
    }

    /// The classic one. It writes nothing, but in a consumer group it may start a deadline.
    pub fn heartbeat(&mut self, id: &StrBytes, caller: Caller<'_>, now: Now) -> Result<(), ResponseError> {
        match &mut self.groups.get_mut(id).ok_or(ResponseError::UnknownMemberId)?.members {
            Members::Classic(group) => group.heartbeat(caller, now),
            Members::Modern(group) => {
                group.classic_heartbeat(caller, now).inspect_err(|_| self.reschedule(id))
            }
        }
    }

    /// Answers a heartbeat of a settled consumer or share group, which needs no right to write.
    pub fn renew(
        &mut self,
        id: &StrBytes,
        heartbeat: &Heartbeat,
        cluster: &dyn ClusterView,
        now: Now,
    ) -> Option<HeartbeatResult> {
        let Group { members: Members::Modern(group), .. } = self.groups.get_mut(id)? else { return None };
        let step = Step::new(id, &self.config, cluster, now);
        check_assignor(heartbeat, &step).ok().and_then(|()| group.renew(heartbeat, &step))
    }

    /// Any heartbeat of a consumer or share group.
    pub fn beat(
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
                ModernGroup::found(Some(group), heartbeat, &step)
            }
            (Some(_), _) => Err(GroupError::OtherType(kind)),
            (None, 0) => ModernGroup::found(None, heartbeat, &step),
            (None, _) => Err(GroupError::NotFound(kind)),
        });
        let causes = step.causes.take();
        self.after_step(id, if decided.is_ok() { causes } else { Vec::new() }, now);
        self.reschedule(id);
        Ok(decided
            .map_or_else(|error| (Vec::new(), Err(error)), |(records, standing)| (records, Ok(standing))))
    }

    /// Acts on the deadlines that have passed.
    pub fn expire(&mut self, cluster: &dyn ClusterView, now: Now) -> Vec<GroupRecord> {
        let due = self.wake_ups.iter().take_while(|(deadline, _)| *deadline <= now.instant);
        let due: Vec<StrBytes> = due.map(|(_, id)| id.clone()).collect();
        let expire = |id: &StrBytes| {
            self.step(id, cluster, now, |members, step| match members {
                Members::Classic(group) => (Vec::new(), group.expire(now)),
                Members::Modern(group) => (group.expire(step), ()),
            })
        };
        due.iter().flat_map(expire).flat_map(|(records, ())| records).collect()
    }

    /// Runs a step of a membership protocol, then adds the record of a classic generation that it finished.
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
            let finished = group.take_record();
            records.extend(
                finished.map(|stored| GroupRecord::Classic { group: id.clone(), stored: Some(stored) }),
            );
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
