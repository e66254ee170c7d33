//! Writes the records that share groups have given up to their dead-letter topics (KIP-1191).
//!
//! A record is stored as given up, then its letter is written and synced, and only then is it archived. A crash or a
//! disk fault in between can repeat a letter, but not lose it. A letter is dropped only where Kafka drops it too.
//! Otherwise it waits, and holds its group's start offset back.

mod batch;
mod undelivered;

use std::net::Ipv4Addr;
use std::sync::Arc;

use tracing::warn;

use self::batch::{Mailbag, Packed};
pub(crate) use self::undelivered::{Delay, Loss, UndeliveredLetters};
use super::Node;
use crate::auth::{Caller, Operation, Principal, Resource};
use crate::cluster::{AdminError, DeadLetterRoute, NewTopic, Setter, Topic};
use crate::config::{Overrides, TopicValues, Values};
use crate::log::Durability;
use crate::share::{DeadLetter, ShareKey};
use crate::wire::Now;

const ENABLE_SETTING: &str = "errors.deadletterqueue.group.enable";
/// How many letters one partition sends before the others get their turns.
const MAX_LETTERS: usize = 1000;

/// Why none of a partition's letters can be written.
enum Obstacle {
    Wait(Delay),
    Drop(Loss),
}

/// What a round of [`Node::send_dead_letters`] came to.
#[derive(Clone, Copy, Default)]
pub(super) struct Round {
    pub has_progressed: bool,
    pub has_waiting_letters: bool,
}

impl Node {
    /// Sends one batch for each partition that has letters and is due for an attempt.
    pub(super) async fn send_dead_letters(&self, now: Now) -> Round {
        let mut keys = Vec::new();
        for shares in self.shares.shards().iter().filter_map(|shard| shard.machine().ok()) {
            keys.extend(shares.with_dead_letters().cloned());
        }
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

    fn waiting_letters(&self, key: &ShareKey) -> Option<Vec<DeadLetter>> {
        let config = self.cluster.group_config(&key.group);
        let shares = self.shares.shard(&key.group)?.machine().ok()?;
        Some(shares.window(key)?.dead_letters(&config.share).take(MAX_LETTERS).collect())
    }

    /// Returns whether any letters are now done with.
    async fn send_and_archive(&self, key: &ShareKey, now: Now) -> bool {
        // The state of a deleted topic is about to go.
        let Some(source) = self.cluster.topic_by_id(key.topic) else { return false };
        let mut letters = self.waiting_letters(key).unwrap_or_default();
        let Some(first) = letters.first().map(|letter| letter.offset) else { return false };
        match self.send(key, &source, &letters, now).await {
            Ok(count) => letters.truncate(count),
            Err(Obstacle::Wait(delay)) => {
                self.undelivered.note_delay(key, &source, first, delay, now);
                return false;
            }
            Err(Obstacle::Drop(loss)) => self.undelivered.note_loss(key, &source, &letters, loss, now),
        }
        self.undelivered.end_delay(key);
        let archived = self
            .change_share(key, now, |shares, _| {
                // The letters are out whether or not this can be stored, and must not be sent again and again.
                let window = shares.change(key, |window| {
                    window.archive(&letters);
                    window.clone()
                });
                Some(shares.record(key, window?, now))
            })
            .await;
        archived.is_ok()
    }

    /// Sends as many of the first letters as fit in one batch, and returns how many that settles.
    async fn send(
        &self,
        key: &ShareKey,
        source: &Topic,
        letters: &[DeadLetter],
        now: Now,
    ) -> Result<usize, Obstacle> {
        let route = self.cluster.dead_letter_route(&key.group).ok_or(Obstacle::Drop(Loss::NoTopic))?;
        let topic = self.dead_letter_topic(&route, source).await?;
        let mut mailbag = Mailbag::new(key, source, letters, &topic.config.batch_rules);
        if route.copies_records
            && let Some(origin) = source.partition(key.index)
        {
            self.gate()
                .blocking(|| mailbag.copy_from(&origin.log))
                .await
                .or(Err(Obstacle::Wait(Delay::Storage)))?;
        }
        let Packed { batch, settled, without_copy, refused } =
            self.gate().blocking(|| mailbag.pack(now.wall)).await;
        if let Some(batch) = batch {
            let partition = &topic.partitions[key.index as usize % topic.partitions.len()];
            let (records, bytes) = (batch.header.record_count as u64, batch.header.size);
            partition.append_own(batch, now.wall).await.or(Err(Obstacle::Wait(Delay::Storage)))?;
            partition.traffic.count_in(records, bytes);
            // Without this sync, a power cut could keep the archiving and take the letter.
            if self.cluster.store.durability != Durability::Ephemeral {
                partition.sync().await.or(Err(Obstacle::Wait(Delay::Storage)))?;
            }
        }
        if without_copy > 0 {
            warn!(
                "share group {:?} sends {without_copy} dead letters without their records, which {} has no room for",
                key.group,
                topic.name.as_str()
            );
        }
        if let Some((letters, loss)) = refused {
            self.undelivered.note_loss(key, source, &letters, loss, now);
        }
        Ok(settled)
    }

    /// Finds or creates the route's topic, if it takes dead letters and the route is allowed for this source.
    async fn dead_letter_topic(
        &self,
        route: &DeadLetterRoute,
        source: &Topic,
    ) -> Result<Arc<Topic>, Obstacle> {
        let (config, name) = (self.cluster.config(), route.topic.as_str());
        if !name.starts_with(&config.text("errors.deadletterqueue.topic.name.prefix").unwrap_or_default()) {
            return Err(Obstacle::Drop(Loss::Prefix(name.into())));
        }
        let existing = self.cluster.topic(name);
        if let Some(topic) = &existing
            && !(TopicValues { overrides: &topic.overrides, broker: &config.layers }).is_on(ENABLE_SETTING)
        {
            return Err(Obstacle::Drop(Loss::NotEnabled(name.into())));
        }
        if existing.is_none() && !config.is_on("errors.deadletterqueue.auto.create.topics.enable") {
            return Err(Obstacle::Drop(Loss::Missing(name.into())));
        }
        self.authorize_route(route, source, existing.is_none()).map_err(Obstacle::Wait)?;
        match existing {
            Some(topic) => Ok(topic),
            None => self.create_dead_letter_topic(name).await,
        }
    }

    /// The broker moves the records on behalf of those who made the group's settings. They need the rights to do so
    /// by hand, and for every batch, because a group can take up further topics at any time.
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

    async fn create_dead_letter_topic(&self, name: &str) -> Result<Arc<Topic>, Obstacle> {
        let settings = [(ENABLE_SETTING, "true"), ("message.timestamp.type", "CreateTime")];
        let overrides = Overrides::from(settings.map(|(name, value)| (name.into(), value.into())));
        let topic =
            NewTopic { name: name.into(), layout: self.cluster.spread(-1, -1), overrides: Ok(overrides) };
        let wait = |error: AdminError| Obstacle::Wait(Delay::NotCreated(name.into(), error.cause()));
        match self.cluster.create_topics(&[topic], false).await.remove(0) {
            Ok(id) => self.cluster.topic_by_id(id).ok_or_else(|| wait(AdminError::UnknownTopic)),
            // If someone else has just created it, the next attempt checks its settings.
            Err(
                error @ (AdminError::AlreadyExists(_)
                | AdminError::Storage(_)
                | AdminError::TooManyPartitions(_)),
            ) => Err(wait(error)),
            Err(error) => Err(Obstacle::Drop(Loss::NotCreated(name.into(), error.cause()))),
        }
    }
}

/// A setting that was stored without its setter has only the rights that a stranger has from any address.
fn caller_of(setter: Option<&Setter>) -> Caller {
    match setter {
        Some(setter) => Caller { principal: Principal::user(&setter.user), address: setter.address },
        None => Caller { principal: Principal::anonymous().clone(), address: Ipv4Addr::UNSPECIFIED.into() },
    }
}
