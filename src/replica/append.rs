//! The ways in which records reach a partition's log.

use std::sync::Arc;

use super::validation::is_schema_fault;
use super::{BlockingReader, MarkerGuard, Partition};
use crate::clock::Timestamp;
use crate::config::{SchemaRules, TopicConfig};
use crate::protocol::{LeaderEpoch, Offset, ResponseError};
use crate::record::{self, Batch, BatchError, RecordError};
use crate::storage::{Appended, BatchSource, LogError};

/// A batch that holds more than this is checked off the runtime's threads.
const QUICK_CHECK_BYTES: usize = 4 << 20;

/// A batch that a client has sent, or that the broker writes on a user's behalf.
pub(crate) struct LeaderAppend {
    pub batch: Batch,
    /// The broker that the writer has come to, or `None` for a writer inside this node. Either way this node must lead.
    pub broker_id: Option<i32>,
    /// As in Produce: -1 for all in-sync replicas, 1 for the leader, and 0 for none.
    pub required_acks: i16,
}

/// Sees every new batch of records, before its writer has an answer. It must be quick, and must not write.
pub(crate) trait AppendObserver: Send + Sync {
    fn on_append(&self, topic: &str, partition: i32, at: (LeaderEpoch, Offset), batch: &Batch);
    /// A replica leads from this offset on, so whatever earlier leaders have appended from there is lost.
    fn on_new_leader(&self, topic: (&str, uuid::Uuid), partition: i32, start: (LeaderEpoch, Offset));
    /// What the broker starts with is in place, and clients come next.
    fn on_serving(&self);
    /// Every log is about to be emptied.
    #[cfg_attr(not(feature = "http"), expect(dead_code, reason = "a reset is asked for over HTTP"))]
    fn on_reset(&self);
}

/// The transaction coordinator's word that a batch may be written. While `guard` lives, the transaction cannot end.
pub(crate) struct Verified<G> {
    pub guard: G,
    /// A coordinator on another broker holds no lock for us, so the append checks this instead.
    pub marker_guard: Option<MarkerGuard>,
    /// Transaction version 2 begins each epoch at sequence 0, so any other first sequence is out of order.
    pub starts_at_zero: bool,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum AppendError {
    #[error("the partition is not led by this broker")]
    NotLeader,
    #[error("fewer replicas are in sync than min.insync.replicas")]
    NotEnoughReplicas,
    #[error("acks must be -1, 0 or 1")]
    InvalidRequiredAcks,
    #[error("the transaction coordinator refuses it with {0}")]
    Transaction(ResponseError),
    #[error(transparent)]
    Batch(#[from] BatchError),
    #[error(transparent)]
    Log(#[from] LogError),
}

impl LeaderAppend {
    /// A write from inside the broker, such as a dead letter or a record typed into the console.
    pub fn from_this_process(batch: Batch) -> Self {
        Self { batch, broker_id: None, required_acks: -1 }
    }
}

/// The `verify` of a batch that belongs to no transaction.
async fn outside_transaction() -> Result<Verified<()>, ResponseError> {
    Ok(Verified { guard: (), marker_guard: None, starts_at_zero: false })
}

impl Partition {
    /// [`Self::append_as_leader`], for a batch that belongs to no transaction.
    pub async fn append_outside_transaction(
        self: &Arc<Self>,
        append: LeaderAppend,
    ) -> Result<Appended, AppendError> {
        self.append_as_leader(append, outside_transaction()).await
    }

    /// The one way for a user's records into a log. It checks, in Kafka's order: leadership, the in-sync minimum, the
    /// transaction, and then the batch with its schemas.
    ///
    /// `verify` asks the transaction coordinator. It is awaited only after the batch has been examined, so that the
    /// transaction is not locked meanwhile. Before it acknowledges, the caller must wait for [`Appended::must_sync_to`],
    /// and with acks=all for [`Self::replicated`].
    pub async fn append_as_leader<G>(
        self: &Arc<Self>,
        append: LeaderAppend,
        verify: impl Future<Output = Result<Verified<G>, ResponseError>>,
    ) -> Result<Appended, AppendError> {
        let LeaderAppend { batch, broker_id, required_acks } = append;
        self.check_leader(broker_id, required_acks)?;
        let now = self.context.clock.timestamp();
        let checked = self.check(&batch, &self.config(), now).await;
        let Verified { guard: _guard, marker_guard, starts_at_zero } =
            verify.await.map_err(AppendError::Transaction)?;
        if !(-1..=1).contains(&required_acks) {
            return Err(AppendError::InvalidRequiredAcks);
        }
        let batch = checked?;

        let (records, bytes) = (batch.header.record_count as u64, batch.header.size);
        let write = || {
            let appended =
                self.announce(self.observed(batch, |batch| self.log.append(batch, starts_at_zero, now)))?;
            self.traffic.count_in(records, bytes);
            Ok(appended)
        };
        let _turn = self.write_turn.acquire().await;
        if marker_guard.is_some_and(|guard| !guard.is_intact()) {
            // The producer retries this, and the coordinator then tells what has become of the transaction.
            return Err(AppendError::Transaction(ResponseError::ConcurrentTransactions));
        }
        self.gate().write(write).await
    }

    fn check_leader(&self, broker_id: Option<i32>, required_acks: i16) -> Result<(), AppendError> {
        let (leader, _) = self.leader();
        let is_led_here = !self.context.is_replicated || self.led_epoch().is_some();
        if leader.is_none() || broker_id.is_some_and(|id| Some(id) != leader) || !is_led_here {
            return Err(AppendError::NotLeader);
        }
        if required_acks == -1 && !self.has_enough_replicas() {
            return Err(AppendError::NotEnoughReplicas);
        }
        Ok(())
    }

    /// Checks a batch of this process as an append would, and writes nothing. A writer of several batches can thus
    /// refuse them all before it has stored one.
    #[cfg(feature = "http")]
    pub async fn check_append(&self, batch: &Batch) -> Result<(), AppendError> {
        self.check_leader(None, -1)?;
        self.bounds()?;
        let config = self.config();
        let size = self.check(batch, &config, self.context.clock.timestamp()).await?.header.size;
        if size > config.segment_bytes {
            return Err(LogError::LargerThanSegment { size, limit: config.segment_bytes }.into());
        }
        Ok(())
    }

    /// Appends a transaction's marker, unless `check` refuses it. No other write can come between the two.
    pub async fn append_marker(
        self: &Arc<Self>,
        marker: record::Marker,
        now: Timestamp,
        check: impl FnOnce(BlockingReader<'_>) -> Result<(), LogError>,
    ) -> Result<Appended, LogError> {
        let batch = marker.batch_under(&self.config().batch_rules, now);
        let _turn = self.write_turn.acquire().await;
        self.gate()
            .write(|| check(self.blocking()).and_then(|()| self.append_as_coordinator(batch, None, now)))
            .await
    }

    /// Appends a batch that the broker made, and blocks meanwhile, so the caller must be inside `DiskGate::write`. It
    /// must also hold the partition's write turn, or be a coordinator's shard, which is its partition's only writer.
    ///
    /// With an `epoch`, it fails unless this broker still leads in that epoch.
    pub fn append_as_coordinator(
        self: &Arc<Self>,
        batch: Batch,
        epoch: Option<LeaderEpoch>,
        now: Timestamp,
    ) -> Result<Appended, LogError> {
        let ended_producer = batch.header.is_control().then_some(batch.header.producer.id);
        let appended = self.observed(batch, |batch| match epoch {
            Some(epoch) if self.context.is_replicated => self.log.append_in_epoch(batch, epoch, now),
            _ => self.log.append_internal(batch, now),
        });
        if let Some(id) = ended_producer {
            self.marker_guards.break_those_of(id);
        }
        self.announce(appended)
    }

    /// Appends with `append`, and shows the batch to the observer if there is one. The caller is the only writer.
    fn observed(
        &self,
        batch: Batch,
        append: impl FnOnce(Batch) -> Result<Appended, LogError>,
    ) -> Result<Appended, LogError> {
        let Some(observer) = self.context.observer.get().filter(|_| !batch.header.is_control()) else {
            return append(batch);
        };
        let end = self.log.end_offset()?;
        let appended = append(batch.clone())?;
        // The retry of a batch that is stored already gets the original's offset.
        if appended.base_offset >= end {
            observer.on_append(
                &self.topic_name,
                self.index,
                (appended.leader_epoch, appended.base_offset),
                &batch,
            );
        }
        Ok(appended)
    }

    /// Returns the batch as it is to be stored: in the topic's codec, and with its timestamps put right.
    async fn check(&self, batch: &Batch, config: &TopicConfig, now: Timestamp) -> Result<Batch, BatchError> {
        let checked = self.check_once(batch, config, now).await;
        if !self.context.is_replicated || !checked.as_ref().is_err_and(is_schema_fault) {
            return checked;
        }
        // The producer may have registered its schema through another node a moment ago.
        Box::pin(async {
            self.context.schemas.catch_up().await;
            self.check_once(batch, config, now).await
        })
        .await
    }

    async fn check_once(
        &self,
        batch: &Batch,
        config: &TopicConfig,
        now: Timestamp,
    ) -> Result<Batch, BatchError> {
        let (rules, schema_rules) = (&config.batch_rules, config.schema_rules.as_ref());
        let check_within = |inflate_limit: usize| {
            let checked = record::check(batch, rules, now, inflate_limit)?;
            if let Some(schema_rules) = schema_rules {
                self.context.schemas.validate(&self.topic_name, schema_rules, batch, inflate_limit)?;
            }
            Ok(checked)
        };
        let is_too_large =
            |checked: &Result<_, _>| matches!(checked, Err(BatchError::Records(RecordError::InflatesTooFar)));
        let keeps_codec = rules.codec.is_none() || rules.codec == batch.header.codec();
        let mut least_bytes = batch.payload.len();
        if keeps_codec
            && least_bytes <= QUICK_CHECK_BYTES
            && !schema_rules.is_some_and(SchemaRules::needs_compiled_schema)
        {
            let checked = check_within(QUICK_CHECK_BYTES);
            if !is_too_large(&checked) {
                return checked;
            }
            least_bytes = QUICK_CHECK_BYTES + 1;
        }
        self.gate().inflate(BatchSource::Request, least_bytes, check_within, is_too_large).await
    }

    /// Wakes waiting fetches and schedules a flush after an append, or reports its error. Returns the result unchanged.
    fn announce(self: &Arc<Self>, appended: Result<Appended, LogError>) -> Result<Appended, LogError> {
        match &appended {
            Ok(_) => {
                if self.context.is_replicated {
                    // The leader may be the only replica in sync.
                    self.advance_high_watermark();
                }
                self.wake_readers();
                self.schedule_flush();
            }
            Err(error) => self.report(error),
        }
        appended
    }
}
