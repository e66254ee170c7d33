//! Writes the records that share groups have given up to their dead-letter topics (KIP-1191).
//!
//! A record is stored as given up, then its letter is written and synced, and only then is it archived. A crash or a
//! disk fault in between can repeat a letter, but not lose it.

use std::ops::ControlFlow;
use std::sync::Arc;

use tracing::warn;

use super::Node;
use crate::cluster::{AdminError, NewTopic, Topic};
use crate::config::{Overrides, TopicValues, Values};
use crate::log::{Durability, Log, LogError};
use crate::record::{self, BatchBuilder, BatchError, BatchRules, HEADER_SIZE, Record, RecordError};
use crate::share::{Cause, DeadLetter, ShareKey};
use crate::wire::Now;

const ENABLE_SETTING: &str = "errors.deadletterqueue.group.enable";
/// For one partition at a time, so that the others get their turns.
const MAX_LETTERS: usize = 1000;
const MAX_BATCH_BYTES: usize = 1 << 20;
/// What a record's lengths and deltas can add to it.
const FRAMING_BYTES: usize = 64;

#[derive(Debug, thiserror::Error)]
enum Undelivered {
    /// The only cause that is worth another try.
    #[error("of a disk fault")]
    Storage,
    #[error("the group no longer has a dead-letter topic")]
    NoTopic,
    #[error("{0:?} does not begin with errors.deadletterqueue.topic.name.prefix")]
    Prefix(String),
    #[error("{0:?} does not exist, and errors.deadletterqueue.auto.create.topics.enable is off")]
    Missing(String),
    #[error("{0:?} cannot be created: {1}")]
    NotCreated(String, AdminError),
    #[error("{0:?} does not have {ENABLE_SETTING} set")]
    NotEnabled(String),
    #[error("the topic refuses them: {0}")]
    Refused(BatchError),
}

/// What a round of [`Node::send_dead_letters`] came to.
#[derive(Clone, Copy, Default)]
pub(super) struct Round {
    pub has_progressed: bool,
    pub has_failed: bool,
}

impl Node {
    /// One batch for each partition that has letters waiting.
    pub(super) fn send_dead_letters(&self, now: Now) -> Round {
        let mut round = Round::default();
        for shard in self.shares.shards() {
            let keys: Vec<ShareKey> = shard
                .machine()
                .map(|shares| shares.with_dead_letters().cloned().collect())
                .unwrap_or_default();
            for key in keys {
                let config = self.cluster.group_config(&key.group);
                let waiting = shard.machine().ok().and_then(|shares| {
                    Some(shares.window(&key)?.dead_letters(&config.share).take(MAX_LETTERS).collect())
                });
                let is_sent = self.send_and_archive(&key, waiting.unwrap_or_default(), now);
                round.has_progressed |= is_sent;
                round.has_failed |= !is_sent;
            }
        }
        round
    }

    fn send_and_archive(&self, key: &ShareKey, mut letters: Vec<DeadLetter>, now: Now) -> bool {
        // The state of a deleted topic is about to go.
        let Some(source) = self.cluster.topic_by_id(key.topic) else { return false };
        match self.send(key, &source, &mut letters, now) {
            Ok(()) => {}
            Err(Undelivered::Storage) => return false,
            // As in Kafka. Waiting for the settings to be mended would stop the partition.
            Err(cause) => warn!(
                "share group {:?} drops {} dead letters of {}-{}, as {cause}",
                key.group,
                letters.len(),
                source.name.as_str(),
                key.index
            ),
        }
        let archived = self.change_share(key, now, |shares, _| {
            // The letters are out whether or not this can be stored, and must not be sent again and again.
            let window = shares.change(key, |window| {
                window.archive(&letters);
                window.clone()
            });
            Some(shares.record(key, window?, now))
        });
        archived.is_ok()
    }

    /// Sends as many as fit in a batch, and leaves just those in `letters`.
    fn send(
        &self,
        key: &ShareKey,
        source: &Topic,
        letters: &mut Vec<DeadLetter>,
        now: Now,
    ) -> Result<(), Undelivered> {
        let config = &self.cluster.group_config(&key.group).share;
        let Some(origin) = source.partition(key.index) else { return Ok(()) };
        let topic = self.dead_letter_topic(config.dead_letter_topic.as_ref().ok_or(Undelivered::NoTopic)?)?;
        let rules = &topic.config.batch_rules;
        let mut mailbag = Mailbag {
            key,
            source,
            waiting: letters,
            batch: BatchBuilder::new(now.wall),
            bytes: HEADER_SIZE,
            rules,
            is_full: false,
            stripped: 0,
            keyless: 0,
        };
        if config.copies_dead_letters {
            mailbag.copy_from(&origin.log).or(Err(Undelivered::Storage))?;
        }
        while mailbag.next().is_some() {
            mailbag.add(None);
        }
        let Mailbag { batch, waiting, stripped, keyless, .. } = mailbag;
        let batch = batch.finish();
        letters.truncate(letters.len() - waiting.len());
        if batch.header.record_count > 0 {
            let batch = record::check(&batch, rules, now.wall, usize::MAX).map_err(Undelivered::Refused)?;
            let partition = &topic.partitions[key.index as usize % topic.partitions.len()];
            // Also without `--fsync`, or a power cut could keep the archiving and take the letter.
            let is_kept = self.cluster.store.durability != Durability::Ephemeral;
            let appended = partition.append_own(batch, now.wall);
            appended
                .and_then(|_| if is_kept { partition.sync() } else { Ok(()) })
                .or(Err(Undelivered::Storage))?;
        }
        let (group, name) = (&key.group, topic.name.as_str());
        if stripped > 0 {
            warn!(
                "share group {group:?} sends {stripped} dead letters without key and value, which max.message.bytes of {name} has no room for"
            );
        }
        if keyless > 0 {
            warn!(
                "share group {group:?} drops {keyless} dead letters that have no key, as {name} is compacted"
            );
        }
        Ok(())
    }

    fn dead_letter_topic(&self, name: &str) -> Result<Arc<Topic>, Undelivered> {
        let config = self.cluster.config();
        if !name.starts_with(&config.text("errors.deadletterqueue.topic.name.prefix").unwrap_or_default()) {
            return Err(Undelivered::Prefix(name.into()));
        }
        if self.cluster.topic(name).is_none()
            && config.is_on("errors.deadletterqueue.auto.create.topics.enable")
        {
            let settings = [(ENABLE_SETTING, "true"), ("message.timestamp.type", "CreateTime")];
            let overrides = Overrides::from(settings.map(|(name, value)| (name.into(), value.into())));
            let topic =
                NewTopic { name: name.into(), layout: self.cluster.spread(-1, -1), overrides: Ok(overrides) };
            match self.cluster.create_topics(&[topic], false).remove(0) {
                Ok(_) | Err(AdminError::AlreadyExists(_)) => {}
                Err(AdminError::Storage(_)) => return Err(Undelivered::Storage),
                Err(error) => return Err(Undelivered::NotCreated(name.into(), error)),
            }
        }
        let topic = self.cluster.topic(name).ok_or_else(|| Undelivered::Missing(name.into()))?;
        let is_enabled =
            TopicValues { overrides: &topic.overrides, broker: &config.layers }.is_on(ENABLE_SETTING);
        if is_enabled { Ok(topic) } else { Err(Undelivered::NotEnabled(name.into())) }
    }
}

/// Fills one batch with letters, in their order.
struct Mailbag<'a> {
    key: &'a ShareKey,
    source: &'a Topic,
    waiting: &'a [DeadLetter],
    batch: BatchBuilder,
    bytes: usize,
    rules: &'a BatchRules,
    is_full: bool,
    /// How many letters had to go without their records, and how many could not go at all.
    stripped: usize,
    keyless: usize,
}

impl Mailbag<'_> {
    fn next(&self) -> Option<DeadLetter> {
        self.waiting.first().copied().filter(|_| !self.is_full)
    }

    /// Adds letters with their records, for as far as the log has any.
    fn copy_from(&mut self, log: &Log) -> Result<(), LogError> {
        while let Some(first) = self.next() {
            let scanned = log.scan(first.offset, |batch| {
                let is_wanted = self.next().is_some_and(|next| next.offset < batch.header.next_offset());
                if is_wanted && !batch.header.is_control() {
                    batch
                        .records()?
                        .iter()
                        .try_for_each(|record| record.map(|record| self.offer(&record)))?;
                }
                Ok::<_, RecordError>(if self.next().is_none() {
                    ControlFlow::Break(())
                } else {
                    ControlFlow::Continue(())
                })
            });
            match scanned.inspect_err(|error| log.complain(error)) {
                // Damage will not get better, and the letter still tells where its record was.
                Err(LogError::Damaged { .. }) if self.next() == Some(first) => self.add(None),
                // The damage may lie between two letters.
                Err(LogError::Damaged { .. }) => {}
                other => return other,
            }
        }
        Ok(())
    }

    /// The letters before this record are for records that the log no longer has.
    fn offer(&mut self, record: &Record<'_>) {
        while let Some(letter) = self.next().filter(|letter| letter.offset <= record.offset) {
            self.add(Some(record).filter(|record| record.offset == letter.offset));
        }
    }

    fn add(&mut self, original: Option<&Record<'_>>) {
        let Some(letter) = self.next() else { return };
        let message = match letter.cause {
            Cause::Rejected => "Offset rejected by client.",
            Cause::OutOfDeliveries => "Offset delivery count exceeded the threshold.",
        };
        let headers = [
            ("__dlq.errors.topic", self.source.name.as_str()),
            ("__dlq.errors.partition", &self.key.index.to_string()),
            ("__dlq.errors.offset", &letter.offset.to_string()),
            ("__dlq.errors.group", self.key.group.as_str()),
            ("__dlq.errors.delivery.count", &letter.deliveries.to_string()),
            ("__dlq.errors.message", message),
        ];
        let size = |original: Option<&Record<'_>>| {
            let copied =
                original.iter().flat_map(|record| [record.key, record.value]).flatten().map(<[u8]>::len);
            FRAMING_BYTES + copied.chain(headers.map(|(name, value)| name.len() + value.len())).sum::<usize>()
        };
        // A record that the topic has no room for still gets its headers there.
        let max_bytes = self.rules.max_batch_bytes as usize;
        let copy = original.filter(|_| HEADER_SIZE + size(original) <= max_bytes);
        self.is_full = self.bytes > HEADER_SIZE && self.bytes + size(copy) > max_bytes.min(MAX_BATCH_BYTES);
        if self.is_full {
            return;
        }
        self.waiting = &self.waiting[1..];
        let (key, value) = copy.map_or((None, None), |record| (record.key, record.value));
        if key.is_none() && self.rules.needs_keys {
            // The topic would refuse the whole batch for it.
            self.keyless += 1;
        } else {
            self.batch.push_with_headers(
                key,
                value,
                &headers.map(|(name, value)| (name.as_bytes(), Some(value.as_bytes()))),
            );
            self.bytes += size(copy);
            self.stripped += usize::from(original.is_some() && copy.is_none());
        }
    }
}
