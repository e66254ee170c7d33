//! JoinGroup, the first phase of a rebalance: the group collects joins, then chooses a protocol and a leader.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::fmt;

use bytes::Bytes;
use tokio::sync::oneshot;
use tracing::info;
use uuid::Uuid;

use super::{ClassicGroup, InitialDelay, Member, PrematureLeader, State};
use crate::clock::Now;
use crate::config::{GroupCoordinatorConfig, MAX_GROUP_MEMBERS};
use crate::coordinator::group::RebalanceCause;
use crate::metadata::java_hash;
use crate::protocol::messages::JoinGroupResponse;
use crate::protocol::messages::join_group_response::JoinGroupResponseMember;
use crate::protocol::{ResponseError, StrBytes};

/// How long a new member may wait for its first generation.
const NEW_MEMBER_TIMEOUT_MS: i32 = 5 * 60 * 1000;

/// Where the response to a JoinGroup goes, at once or after the request has been parked.
pub(crate) type JoinReply = oneshot::Sender<JoinGroupResponse>;

/// A JoinGroup request, with what the handler knows of its client.
pub(crate) struct Join {
    /// Empty for a member that has no id yet.
    pub member_id: StrBytes,
    pub instance_id: Option<StrBytes>,
    pub client_id: StrBytes,
    pub client_host: StrBytes,
    pub session_timeout_ms: i32,
    pub rebalance_timeout_ms: i32,
    pub protocol_type: StrBytes,
    pub protocols: Vec<(StrBytes, Bytes)>,
    /// Whether the client can be told its id and come back with it (KIP-394).
    pub can_learn_id: bool,
    /// Whether a leader can be told not to assign (KIP-814).
    pub can_skip_assignment: bool,
    /// Whether the client is known to assign without waiting for its topics' metadata.
    pub assigns_prematurely: bool,
    /// A random value that makes a new member id unique. It is passed in, so that the group needs no randomness.
    pub nonce: Uuid,
}

pub(crate) fn refusal(error: ResponseError, member_id: StrBytes) -> JoinGroupResponse {
    JoinGroupResponse::default()
        .with_error_code(error.code())
        .with_member_id(member_id)
        .with_protocol_name(None)
}

impl ClassicGroup {
    pub fn join(&mut self, mut join: Join, reply: JoinReply, config: &GroupCoordinatorConfig, now: Now) {
        if let Err((error, member_id)) = self.admit(&join, config) {
            let _ = reply.send(refusal(error, member_id));
        } else if join.member_id.is_empty() {
            let prefix = join.instance_id.as_ref().unwrap_or(&join.client_id);
            join.member_id = format!("{prefix}-{}", join.nonce).into();
            self.join_without_id(join, reply, config, now);
        } else if self.pending_members.remove(&join.member_id).is_some() {
            self.add(join, reply, config, now);
        } else {
            self.rejoin(join, reply, now);
        }
    }

    /// Validates a join. An error comes with the member id for the response. A member that finds no room is removed.
    fn admit(
        &mut self,
        join: &Join,
        config: &GroupCoordinatorConfig,
    ) -> Result<(), (ResponseError, StrBytes)> {
        let member = self.members.get(&join.member_id);
        let has_room = match self.state {
            State::Empty => true,
            // Members that have not rejoined may never do so, and do not count towards the limit.
            State::PreparingRebalance => {
                member.is_some_and(|member| member.parked_join.is_some())
                    || self.joined_count() < config.max_classic_size
            }
            State::CompletingRebalance | State::Stable => {
                member.is_some() || self.members.len() < config.max_classic_size
            }
        };
        if !has_room || join.member_id.is_empty() && self.pending_members.len() >= MAX_GROUP_MEMBERS {
            self.remove(&join.member_id, RebalanceCause::Evicted("was turned away: the group is full"));
            self.pending_members.remove(&join.member_id);
            return Err((ResponseError::GroupMaxSizeReached, StrBytes::new()));
        }
        let is_compatible = if self.state == State::Empty {
            !join.protocol_type.is_empty() && !join.protocols.is_empty()
        } else {
            self.protocol_type.as_ref() == Some(&join.protocol_type)
                && join
                    .protocols
                    .iter()
                    .any(|(name, _)| self.members.values().all(|member| member.supports(name)))
        };
        let checked = if !is_compatible {
            Err(ResponseError::InconsistentGroupProtocol)
        } else if self.pending_members.contains_key(&join.member_id) {
            // Only a dynamic member can be pending.
            if join.instance_id.is_some() { Err(ResponseError::UnknownMemberId) } else { Ok(()) }
        } else if join.member_id.is_empty() {
            Ok(())
        } else {
            self.check_member(&join.member_id, join.instance_id.as_ref())
        };
        checked.map_err(|error| (error, join.member_id.clone()))
    }

    fn join_without_id(&mut self, join: Join, reply: JoinReply, config: &GroupCoordinatorConfig, now: Now) {
        match join.instance_id.as_ref().map(|instance_id| self.static_members.get(instance_id).cloned()) {
            Some(Some(old_id)) => self.replace_static_member(&old_id, join, reply, now),
            None if join.can_learn_id => {
                let expiry = now.after(join.session_timeout_ms);
                let earlier = self
                    .first_pending_expiry
                    .filter(|first| *first < expiry && !self.pending_members.is_empty());
                self.first_pending_expiry = earlier.or(Some(expiry));
                self.pending_members.insert(join.member_id.clone(), expiry);
                let _ = reply.send(refusal(ResponseError::MemberIdRequired, join.member_id));
            }
            _ => self.add(join, reply, config, now),
        }
    }

    fn add(&mut self, join: Join, reply: JoinReply, config: &GroupCoordinatorConfig, now: Now) {
        let id = join.member_id;
        if let Some(instance_id) = &join.instance_id {
            self.static_members.insert(instance_id.clone(), id.clone());
        }
        if self.state == State::Empty {
            self.premature_leader = join.assigns_prematurely.then(|| PrematureLeader::new(id.clone()));
        }
        self.protocol_type = Some(join.protocol_type);
        self.leader.get_or_insert_with(|| id.clone());
        if let Some(delay) = &mut self.initial_delay {
            delay.has_new_member = true;
        }
        let member = Member {
            instance_id: join.instance_id,
            client_id: join.client_id,
            client_host: join.client_host,
            rebalance_timeout_ms: join.rebalance_timeout_ms,
            session_timeout_ms: join.session_timeout_ms,
            protocols: join.protocols,
            assignment: Bytes::new(),
            parked_join: Some(reply),
            parked_sync: None,
            is_sync_pending: false,
            is_new: true,
            session_deadline: now.after(NEW_MEMBER_TIMEOUT_MS),
        };
        self.causes.note(member.who(&id), RebalanceCause::Joined);
        self.members.insert(id.clone(), member);
        self.rebalance(format_args!("member {id:?} joined"), config.initial_delay_ms, now);
    }

    fn rejoin(&mut self, join: Join, reply: JoinReply, now: Now) {
        let id = join.member_id.clone();
        let is_unchanged = self.members[&id].protocols == join.protocols;
        // A member that rejoins unchanged has missed its answer, and gets it again. The exception is the leader of a
        // stable group, which rejoins because it has seen the topics change.
        let has_missed_answer = match self.state {
            State::CompletingRebalance => is_unchanged,
            State::Stable => is_unchanged && self.leader.as_ref() != Some(&id),
            State::Empty | State::PreparingRebalance => false,
        };
        if has_missed_answer {
            let _ = reply.send(self.generation_for(&id));
        } else {
            let topics = self.members[&id].topics(self);
            let member = self.update(join);
            if let Some(superseded) = member.parked_join.replace(reply) {
                let _ = superseded.send(refusal(ResponseError::RebalanceInProgress, id.clone()));
            }
            if self.state != State::PreparingRebalance {
                let reason = if self.members[&id].topics(self) == topics {
                    RebalanceCause::Rejoined
                } else {
                    RebalanceCause::Resubscribed
                };
                self.causes.note(self.members[&id].who(&id), reason);
            }
            self.rebalance(format_args!("member {id:?} rejoined"), 0, now);
        }
    }

    fn update(&mut self, join: Join) -> &mut Member {
        let member = &mut self.members[&join.member_id];
        member.protocols = join.protocols;
        (member.rebalance_timeout_ms, member.session_timeout_ms) =
            (join.rebalance_timeout_ms, join.session_timeout_ms);
        member
    }

    /// Handles a static member that has restarted (KIP-345). It gets a new member id, and the old id is fenced.
    fn replace_static_member(&mut self, old_id: &StrBytes, join: Join, reply: JoinReply, now: Now) {
        let (id, old_leader, can_skip_assignment) =
            (join.member_id.clone(), self.leader.clone(), join.can_skip_assignment);
        let Some((index, _, mut member)) = self.members.shift_remove_full(old_id) else { return };
        member.refuse(ResponseError::FencedInstanceId, old_id.clone());
        member.is_new = false;
        if let Some(instance_id) = &member.instance_id {
            self.static_members.insert(instance_id.clone(), id.clone());
        }
        self.members.shift_insert(index, id.clone(), member);
        if old_leader.as_ref() == Some(old_id) {
            self.leader = Some(id.clone());
        }
        self.update(join).renew_session(now);

        if self.state != State::Stable || self.choose_protocol() != self.protocol {
            self.members[&id].parked_join = Some(reply);
            self.causes.note(self.members[&id].who(&id), RebalanceCause::Restarted);
            return self.rebalance(format_args!("static member {id:?} restarted"), 0, now);
        }
        let mut response = self.generation_for(&id);
        if can_skip_assignment {
            response.skip_assignment = self.leader.as_ref() == Some(&id);
        } else {
            // A returning leader that is shown its old id as the leader does not try to assign.
            response = response.with_leader(old_leader.unwrap_or_default()).with_members(Vec::new());
        }
        self.held_join = Some((reply, response));
        self.pending_record = Some(self.snapshot());
    }

    /// Starts a rebalance unless the group is collecting joins already, and ends the join phase if all have joined.
    pub fn rebalance(&mut self, cause: fmt::Arguments<'_>, initial_delay_ms: i32, now: Now) {
        if self.state != State::PreparingRebalance {
            info!("group {:?} is rebalancing: {cause}", self.id);
            self.causes.note_unless_explained(cause);
            self.refuse_syncs(ResponseError::RebalanceInProgress, now);
            if self.state == State::CompletingRebalance {
                // These assignments belong to the generation before the one that is being abandoned.
                for member in self.members.values_mut() {
                    member.assignment = Bytes::new();
                }
            }
            let is_first = self.state == State::Empty;
            self.enter(State::PreparingRebalance, now);
            self.phase_deadline = Some(now.after(self.rebalance_timeout_ms()));
            if is_first {
                if initial_delay_ms <= 0 {
                    return self.complete_join(now);
                }
                let remaining_ms = self.rebalance_timeout_ms().saturating_sub(initial_delay_ms).max(0);
                self.initial_delay =
                    Some(InitialDelay { step_ms: initial_delay_ms, remaining_ms, has_new_member: false });
                self.phase_deadline = Some(now.after(initial_delay_ms));
            }
        }
        self.complete_join_if_all_are_in(now);
    }

    fn rebalance_timeout_ms(&self) -> i32 {
        self.members.values().map(|member| member.rebalance_timeout_ms).max().unwrap_or(0)
    }

    fn joined_count(&self) -> usize {
        self.members.values().filter(|member| member.parked_join.is_some()).count()
    }

    pub(super) fn complete_join_if_all_are_in(&mut self, now: Now) {
        let is_collecting = self.state == State::PreparingRebalance && self.initial_delay.is_none();
        if is_collecting && self.pending_members.is_empty() && self.joined_count() == self.members.len() {
            self.complete_join(now);
        }
    }

    /// Ends the join phase at its deadline, or extends the initial delay if a new member has joined during it.
    pub(super) fn stop_waiting_for_joins(&mut self, now: Now) {
        match &mut self.initial_delay {
            Some(delay) if delay.has_new_member && delay.remaining_ms > 0 => {
                self.phase_deadline = Some(now.after(delay.step_ms.min(delay.remaining_ms)));
                (delay.remaining_ms, delay.has_new_member) =
                    ((delay.remaining_ms - delay.step_ms).max(0), false);
            }
            _ => self.complete_join(now),
        }
    }

    /// Removes the dynamic members that have not rejoined, starts the next generation, and answers the parked joins.
    fn complete_join(&mut self, now: Now) {
        self.initial_delay = None;
        // Static members keep their place until their session ends.
        let absent = self.member_ids(|member| member.parked_join.is_none() && member.instance_id.is_none());
        for member_id in &absent {
            self.remove(member_id, RebalanceCause::Evicted("timed out: it did not rejoin in time"));
        }
        let joined = self.member_ids(|member| member.parked_join.is_some());
        if joined.is_empty() && !self.members.is_empty() {
            // Wait at least 100 ms, or a rebalance timeout of 0 would spin.
            self.phase_deadline = Some(now.after(self.rebalance_timeout_ms().max(100)));
            return;
        }
        self.leader = self.leader.take().filter(|leader| joined.contains(leader)).or(joined.first().cloned());
        self.generation = self.generation.wrapping_add(1);
        self.protocol = self.choose_protocol();
        self.read_subscriptions();
        self.announce_generation();
        if self.members.is_empty() {
            self.enter(State::Empty, now);
            (self.phase_deadline, self.pending_record) = (None, Some(self.snapshot()));
            return;
        }
        self.enter(State::CompletingRebalance, now);
        self.phase_deadline = Some(now.after(self.rebalance_timeout_ms()));
        for id in self.member_ids(|_| true) {
            let response = self.generation_for(&id);
            let member = &mut self.members[&id];
            (member.is_new, member.is_sync_pending) = (false, true);
            member.renew_session(now);
            if let Some(reply) = member.parked_join.take() {
                let _ = reply.send(response);
            }
        }
    }

    fn choose_protocol(&self) -> Option<StrBytes> {
        vote(self.members.values().map(|member| member.protocols.as_slice()))
    }

    /// Builds a member's JoinGroup response for the current generation. Only the leader's response lists the members.
    fn generation_for(&self, member_id: &StrBytes) -> JoinGroupResponse {
        let listed = |(id, member): (&StrBytes, &Member)| {
            JoinGroupResponseMember::default()
                .with_member_id(id.clone())
                .with_group_instance_id(member.instance_id.clone())
                .with_metadata(member.metadata(self.protocol.as_ref()))
        };
        let is_leader = self.leader.as_ref() == Some(member_id);
        JoinGroupResponse::default()
            .with_generation_id(self.generation)
            .with_protocol_type(self.protocol_type.clone())
            .with_protocol_name(self.protocol.clone())
            .with_leader(self.leader.clone().unwrap_or_default())
            .with_member_id(member_id.clone())
            .with_members(if is_leader { self.members.iter().map(listed).collect() } else { Vec::new() })
    }
}

/// Chooses the group's protocol. Each member votes for its favourite among the protocols that all members offer.
pub(in crate::coordinator::group) fn vote<'a>(
    offers: impl Iterator<Item = &'a [(StrBytes, Bytes)]> + Clone,
) -> Option<StrBytes> {
    let mut candidates: HashSet<&StrBytes> = offers.clone().next()?.iter().map(|(name, _)| name).collect();
    candidates.retain(|name| offers.clone().all(|offer| offer.iter().any(|(offered, _)| offered == *name)));
    let mut votes: HashMap<&StrBytes, usize> = HashMap::new();
    for offer in offers {
        let (favourite, _) = offer.iter().find(|(name, _)| candidates.contains(name))?;
        *votes.entry(favourite).or_default() += 1;
    }
    // In Kafka a tie goes to the name that comes first in a Java HashMap.
    let bucket = |name: &str| (java_hash(name) as u32 ^ (java_hash(name) as u32 >> 16)) % 16;
    votes
        .into_iter()
        .min_by_key(|(name, votes)| (Reverse(*votes), bucket(name), *name))
        .map(|(name, _)| name.clone())
}
