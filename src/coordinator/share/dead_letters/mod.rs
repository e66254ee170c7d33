//! Writes the records that share groups have given up to their dead-letter topics (KIP-1191).
//!
//! A record is stored as given up, then its letter is written and synced, and only then is it archived. A crash or a
//! disk fault in between can repeat a letter, but not lose it. A letter is dropped only where Kafka drops it too.
//! Otherwise it waits, and holds its group's start offset back. In a cluster, the leader of the record's partition sends
//! the letter, and each of those steps is replicated before the next.

mod append;
mod batch;
mod undelivered;

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;
use tracing::warn;

use self::append::NotAppended;
use self::batch::DeadLetterBatcher;
pub(crate) use self::undelivered::{Delay, DropReason, UndeliveredLetters};
use super::{DeadLetter, Receipt, ShareCoordinator, ShareKey};
use crate::clock::{Now, wait_until};
use crate::metadata::{AdminError, DeadLetterRoute, NewTopic, Setter};
use crate::record::BatchError;
use crate::replica::Topic;
use crate::security::{Caller, Operation, Principal, Resource};

/// How many letters one partition may send before the other partitions get their turns.
const MAX_LETTERS: usize = 1000;
/// How long one partition's letters may hold up the others', while they wait for a coordinator or the controllers.
const MAX_PEER_WAIT: Duration = Duration::from_secs(2);

/// Why none of a partition's letters can be written.
enum SendError {
    Wait(Delay),
    Drop(DropReason),
}

/// The result of one call of [`ShareCoordinator::send_dead_letters`].
#[derive(Clone, Copy, Default)]
struct Round {
    has_progressed: bool,
    has_waiting_letters: bool,
}

impl ShareCoordinator {
    /// Sends dead letters as they appear, until the runtime ends.
    pub(super) async fn keep_sending_dead_letters(self: Arc<Self>) {
        let clock = self.replicas.clock();
        loop {
            let round = self.send_dead_letters(clock.now()).await;
            if round.has_progressed {
                continue;
            }
            // Letters that have to wait must not delay those of other partitions.
            let next_attempt =
                round.has_waiting_letters.then(|| clock.now().instant + UndeliveredLetters::PAUSE);
            wait_until(next_attempt, &self.dead_letters).await;
        }
    }

    /// Sends one batch for each partition that has letters and is due for an attempt.
    async fn send_dead_letters(&self, now: Now) -> Round {
        let keys = match &self.cluster {
            Some(cluster) => cluster.claims.with_dead_letters(),
            None => self.stored_with_dead_letters(),
        };
        self.undelivered.forget_delays_except(&keys);
        let mut round = Round::default();
        for key in keys {
            if self.undelivered.is_due(&key, now) && self.send_and_archive(&key, now).await {
                round.has_progressed = true;
            } else {
                round.has_waiting_letters = true;
            }
        }
        round
    }

    /// The partitions that have letters waiting, in the shards that this broker has loaded.
    pub(super) fn stored_with_dead_letters(&self) -> Vec<ShareKey> {
        let mut keys = Vec::new();
        for shares in self.runtime.shards().iter().filter_map(|shard| shard.machine().ok()) {
            keys.extend(shares.with_dead_letters().cloned());
        }
        keys
    }

    /// Returns a partition's first letters, with a receipt for the changes that gave their records up.
    async fn waiting_letters(&self, key: &ShareKey) -> Option<(Vec<DeadLetter>, Receipt)> {
        let (held, config) = (self.hold(key).await?, self.metadata.group_config(&key.group));
        let letters =
            held.shares().ok()?.window(key)?.dead_letters(&config.share).take(MAX_LETTERS).collect();
        Some((letters, held.receipt()))
    }

    /// Sends one batch of a partition's letters, and archives their records. Returns whether any were archived.
    async fn send_and_archive(&self, key: &ShareKey, now: Now) -> bool {
        // If the topic has been deleted, its share state is about to be deleted too.
        let Some(source) = self.replicas.topic_by_id(key.topic) else { return false };
        let Some((mut letters, receipt)) = self.waiting_letters(key).await else { return false };
        let Some(first) = letters.first().map(|letter| letter.offset) else { return false };
        let sent = match self.prepare_to_send(key, &receipt).await {
            Ok(()) => self.send(key, &source, &letters, now).await,
            Err(delay) => Err(SendError::Wait(delay)),
        };
        match sent {
            Ok(count) => letters.truncate(count),
            Err(SendError::Wait(delay)) => {
                self.undelivered.note_delay(key, &source, first, delay, now);
                return false;
            }
            Err(SendError::Drop(reason)) => {
                self.undelivered.note_dropped(key, &source, &letters, reason, now)
            }
        }
        self.undelivered.end_delay(key);
        let archived = self
            .write_share_partition(key, now, |shares, _| {
                // Archive in memory first, so that the letters are not sent again and again if the write fails.
                let window = shares.change(key, |window| {
                    window.archive(&letters);
                    window.clone()
                });
                Some(shares.record(key, window?, now))
            })
            .await;
        if self.cluster.is_some() {
            // Until this is stored, a change of leader repeats the letters. If it fails, it is tried again later.
            let _ = timeout(MAX_PEER_WAIT, self.synced(&key.group)).await;
        }
        archived.is_ok()
    }

    /// In a cluster, waits until the records are stored as given up, which also shows that no other leader has taken
    /// over. Then this node catches up, so that no letter is dropped over a setting or a topic that it has yet to hear of.
    async fn prepare_to_send(&self, key: &ShareKey, receipt: &Receipt) -> Result<(), Delay> {
        if self.cluster.is_none() {
            return Ok(());
        }
        let synced = timeout(MAX_PEER_WAIT, self.synced(&key.group)).await;
        synced
            .ok()
            .and_then(|synced| receipt.confirm(synced).ok())
            .ok_or(Delay::Unanswered("the group's share coordinator"))?;
        let caught_up = timeout(MAX_PEER_WAIT, self.controller.catch_up()).await;
        caught_up.ok().and_then(Result::ok).ok_or(Delay::Unanswered("the active controller"))
    }

    /// Sends as many of the first letters as fit in one batch, and returns how many were written or dropped.
    async fn send(
        &self,
        key: &ShareKey,
        source: &Topic,
        letters: &[DeadLetter],
        now: Now,
    ) -> Result<usize, SendError> {
        let route = self.metadata.image().group_settings.dead_letter_route(&key.group);
        let route = route.ok_or(SendError::Drop(DropReason::NoTopic))?;
        let topic = self.dead_letter_topic(&route, source).await?;
        let origin = source.partition(key.index).filter(|_| route.copies_records);
        let mut builder = DeadLetterBatcher::new(key, source, letters, &topic.config.batch_rules);
        let gate = self.replicas.gate();
        if let Some(origin) = origin {
            gate.blocking(|| builder.copy_from(origin.blocking()))
                .await
                .or(Err(SendError::Wait(Delay::Storage)))?;
        }
        builder.fill();
        loop {
            let refusal = match self.write_letters(&topic, key, &builder, now).await {
                Ok(()) => break,
                Err(NotAppended::Refused(refusal)) => refusal,
                Err(NotAppended::Wait(delay)) => return Err(SendError::Wait(delay)),
            };
            // A refusal costs only the letter that caused it. The others stay for the next batch.
            if !builder.shrink() {
                self.undelivered.note_dropped(key, source, &letters[..1], DropReason::Refused(refusal), now);
                return Ok(1);
            }
        }
        if builder.has_left_out_record() {
            warn!(
                "share group {:?} sends a dead letter without its record, which {} does not take",
                key.group,
                topic.name.as_str()
            );
        }
        let keyless = builder.keyless();
        if !keyless.is_empty() {
            self.undelivered.note_dropped(key, source, &keyless, DropReason::NoKey, now);
        }
        Ok(builder.count())
    }

    async fn write_letters(
        &self,
        topic: &Topic,
        key: &ShareKey,
        builder: &DeadLetterBatcher<'_>,
        now: Now,
    ) -> Result<(), NotAppended> {
        let built = self.replicas.gate().blocking(|| builder.build(now.wall)).await;
        let built = built.map_err(|error| NotAppended::Refused(BatchError::from(error).to_string()))?;
        let Some(batch) = built else { return Ok(()) };
        self.append_letters(topic, key.index as usize % topic.partitions.len(), batch).await
    }

    /// Finds or creates the route's topic, if it takes dead letters and the route is allowed for this source.
    async fn dead_letter_topic(
        &self,
        route: &DeadLetterRoute,
        source: &Topic,
    ) -> Result<Arc<Topic>, SendError> {
        let (config, name) = (self.metadata.config(), route.topic.as_str());
        if !name.starts_with(&config.dead_letters.topic_prefix) {
            return Err(SendError::Drop(DropReason::Prefix(name.into())));
        }
        let existing = self.replicas.topic(name);
        if let Some(topic) = &existing
            && !topic.config.takes_dead_letters
        {
            return Err(SendError::Drop(DropReason::NotEnabled(name.into())));
        }
        if existing.is_none() && !config.dead_letters.auto_creates_topics {
            return Err(SendError::Drop(DropReason::Missing(name.into())));
        }
        self.authorize_route(route, source, existing.is_none()).map_err(SendError::Wait)?;
        match existing {
            Some(topic) => Ok(topic),
            None => self.create_dead_letter_topic(name).await,
        }
    }

    /// Checks the ACLs of the principals who made the group's dead-letter settings, since the broker copies records on
    /// their behalf. They need the rights to do so themselves. The check runs for every batch, because a group can
    /// subscribe to further topics at any time.
    fn authorize_route(
        &self,
        route: &DeadLetterRoute,
        source: &Topic,
        creates_topic: bool,
    ) -> Result<(), Delay> {
        let require = |caller: &Caller, operation: Operation, topic: &str| {
            if self.authorizer.allows(caller, operation, Resource::Topic(topic)) {
                return Ok(());
            }
            Err(Delay::Denied { principal: caller.principal.clone(), operation, topic: topic.into() })
        };
        let topic_setter = caller_of(route.setters.topic.as_ref());
        require(&topic_setter, Operation::Read, &source.name)?;
        require(&topic_setter, Operation::Write, &route.topic)?;
        if creates_topic && !self.authorizer.allows(&topic_setter, Operation::Create, Resource::Cluster) {
            require(&topic_setter, Operation::Create, &route.topic)?;
        }
        if route.copies_records {
            require(&caller_of(route.setters.copy.as_ref()), Operation::Read, &source.name)?;
        }
        Ok(())
    }

    async fn create_dead_letter_topic(&self, name: &str) -> Result<Arc<Topic>, SendError> {
        let image = self.metadata.image();
        let overrides = Ok(image.config.dead_letters.topic_overrides());
        let topic = NewTopic { name: name.into(), layout: image.spread(-1, -1), overrides };
        let wait = |error: AdminError| SendError::Wait(Delay::NotCreated(name.into(), error.cause()));
        match self.controller.create_topic(topic).await {
            Ok(id) => self.replicas.topic_by_id(id).ok_or_else(|| wait(AdminError::UnknownTopic)),
            // The leader of another partition may have just created it. If someone else has, the next attempt checks
            // its settings.
            Err(error @ AdminError::AlreadyExists(_)) => self
                .replicas
                .topic(name)
                .filter(|topic| topic.config.takes_dead_letters)
                .ok_or_else(|| wait(error)),
            Err(
                error @ (AdminError::Storage(_) | AdminError::Quorum(_) | AdminError::TooManyPartitions(_)),
            ) => Err(wait(error)),
            // In a cluster, the brokers that the topic needs may only be down for a while.
            Err(error @ AdminError::InvalidReplicationFactor(_)) if self.cluster.is_some() => {
                Err(wait(error))
            }
            Err(error) => Err(SendError::Drop(DropReason::NotCreated(name.into(), error.cause()))),
        }
    }
}

/// The caller whose rights a setting carries. One that was stored without its setter counts as anonymous, from an
/// unspecified address.
fn caller_of(setter: Option<&Setter>) -> Caller {
    match setter {
        Some(setter) => Caller { principal: Principal::user(&setter.user), address: setter.address },
        None => Caller { principal: Principal::anonymous().clone(), address: Ipv4Addr::UNSPECIFIED.into() },
    }
}
