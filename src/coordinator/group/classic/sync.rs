//! SyncGroup, the second phase of a rebalance: the leader's assignment is stored, then handed out.

use std::collections::HashMap;

use bytes::Bytes;
use tokio::sync::oneshot;

use super::{Caller, ClassicGroup, State};
use crate::clock::Now;
use crate::coordinator::group::RebalanceCause;
use crate::protocol::messages::{SyncGroupRequest, SyncGroupResponse};
use crate::protocol::{ResponseError, StrBytes};

/// Where the response to a SyncGroup goes, at once or after the request has been parked.
pub(crate) type SyncReply = oneshot::Sender<SyncGroupResponse>;

pub(crate) fn refusal(error: ResponseError) -> SyncGroupResponse {
    SyncGroupResponse::default().with_error_code(error.code())
}

impl ClassicGroup {
    pub fn sync(&mut self, request: &SyncGroupRequest, reply: SyncReply, now: Now) {
        if let Err(error) = self.admit_sync(request) {
            let _ = reply.send(refusal(error));
            return;
        }
        let member = &mut self.members[&request.member_id];
        member.is_sync_pending = false;
        if let Some(superseded) = member.parked_sync.replace(reply) {
            let _ = superseded.send(refusal(ResponseError::RebalanceInProgress));
        }
        if self.state == State::Stable {
            self.answer_sync(&request.member_id, now);
        } else if self.leader.as_ref() == Some(&request.member_id) {
            let assignments: HashMap<&StrBytes, &Bytes> =
                request.assignments.iter().map(|entry| (&entry.member_id, &entry.assignment)).collect();
            if self.refuse_premature_assignment(&assignments, now) {
                return;
            }
            let mut stored = self.snapshot();
            for member in &mut stored.members {
                // A member that the leader left out gets an empty assignment, and no error.
                member.assignment = assignments.get(&member.id).copied().cloned().unwrap_or_default();
            }
            self.pending_record = Some(stored);
        }
    }

    fn admit_sync(&self, request: &SyncGroupRequest) -> Result<(), ResponseError> {
        self.check_caller(Caller {
            member_id: &request.member_id,
            instance_id: request.group_instance_id.as_ref(),
            generation: request.generation_id,
        })?;
        let differs =
            |claimed: &Option<StrBytes>, actual: &Option<StrBytes>| claimed.is_some() && claimed != actual;
        if differs(&request.protocol_type, &self.protocol_type)
            || differs(&request.protocol_name, &self.protocol)
        {
            return Err(ResponseError::InconsistentGroupProtocol);
        }
        if self.state == State::PreparingRebalance { Err(ResponseError::RebalanceInProgress) } else { Ok(()) }
    }

    pub(super) fn answer_syncs(&mut self, now: Now) {
        for id in self.member_ids(|member| member.parked_sync.is_some()) {
            self.answer_sync(&id, now);
        }
    }

    fn answer_sync(&mut self, member_id: &StrBytes, now: Now) {
        let member = &mut self.members[member_id];
        member.renew_session(now);
        let response = SyncGroupResponse::default()
            .with_protocol_type(self.protocol_type.clone())
            .with_protocol_name(self.protocol.clone())
            .with_assignment(member.assignment.clone());
        if let Some(reply) = member.parked_sync.take() {
            let _ = reply.send(response);
        }
    }

    pub(super) fn refuse_syncs(&mut self, error: ResponseError, now: Now) {
        for member in self.members.values_mut() {
            member.is_sync_pending = false;
            if let Some(reply) = member.parked_sync.take() {
                member.renew_session(now);
                let _ = reply.send(refusal(error));
            }
        }
    }

    /// Removes the members that have sent no SyncGroup by the deadline, and rebalances if there are any.
    pub(super) fn stop_waiting_for_syncs(&mut self, now: Now) {
        let absent = self.member_ids(|member| member.is_sync_pending);
        for member_id in &absent {
            self.remove(member_id, RebalanceCause::Evicted("timed out: it never asked for its assignment"));
        }
        if let Some(member_id) = absent.first() {
            self.rebalance(format_args!("member {member_id:?} never asked for its assignment"), 0, now);
        }
    }
}
