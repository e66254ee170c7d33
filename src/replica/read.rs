//! The ways to read a partition. The asynchronous ones wait for a turn, which is one of the partition's few permits to
//! read, and hold no thread meanwhile.

use std::ops::ControlFlow;

use super::Partition;
use crate::protocol::{LeaderEpoch, Offset, Producer};
use crate::record::{Batch, Marker};
use crate::storage::{
    BatchSlice, BatchSource, Bounds, Entry, FileSlice, Isolation, Log, LogError, ProducerState, Read,
    ReadLimit, StoredRecord, TimeQuery, TimestampAndOffset, replay,
};

/// A lookup by time in a batch of up to this size is as quick as any other read.
const QUICK_LOOKUP_BYTES: usize = 256 << 10;

impl Partition {
    /// The log start offset, the last stable offset and the high watermark. It never waits.
    pub fn bounds(&self) -> Result<Bounds, LogError> {
        self.log.bounds()
    }

    /// In a cluster, and under `--fsync`, it may be above the high watermark. It never waits.
    pub fn log_end_offset(&self) -> Result<Offset, LogError> {
        self.log.end_offset()
    }

    /// Reads for a Fetch. A reader that has caught up is answered without a turn, and so without waiting for a write.
    pub async fn read(&self, offset: Offset, limit: ReadLimit) -> Result<Read, LogError> {
        match self.log.read_at_end(offset, limit.isolation) {
            Some(read) => Ok(read),
            None => self.in_turn(|log| log.read(offset, limit)).await,
        }
    }

    /// The headers of the batches that [`Self::read`] would give, until they span `reach` offsets.
    pub async fn read_batches(
        &self,
        offset: Offset,
        reach: i64,
        limit: ReadLimit,
    ) -> Result<Vec<BatchSlice>, LogError> {
        match self.log.read_at_end(offset, limit.isolation) {
            Some(_) => Ok(Vec::new()),
            None => self.in_turn(|log| log.outline(offset, reach, limit)).await,
        }
    }

    /// Copies records that a read has found into memory.
    pub async fn copy(&self, records: &FileSlice) -> std::io::Result<Vec<u8>> {
        let _turn = self.read_turns.acquire().await;
        self.gate().read_records(records.is_cold, || records.read()).await
    }

    pub async fn find_by_time(&self, query: TimeQuery) -> Result<Option<TimestampAndOffset>, LogError> {
        let is_too_large = |found: &Result<_, _>| matches!(found, Err(LogError::InflatesTooFar));
        let found = self.in_turn(|log| log.find_within(query, QUICK_LOOKUP_BYTES)).await;
        if !is_too_large(&found) {
            return found;
        }
        let find = |max_bytes| self.log.find_within(query, max_bytes);
        self.gate().inflate(BatchSource::Log, QUICK_LOOKUP_BYTES + 1, find, is_too_large).await
    }

    pub async fn earliest_epoch(&self) -> Result<LeaderEpoch, LogError> {
        self.in_turn(Log::earliest_epoch).await
    }

    /// The greatest leader epoch that is not above `epoch`, and the offset after its last record.
    pub async fn end_of_epoch(&self, epoch: LeaderEpoch) -> Result<Option<(LeaderEpoch, Offset)>, LogError> {
        self.in_turn(|log| log.end_of_epoch(epoch)).await
    }

    /// Checks a reader that is at `offset`, and whose last record was of the epoch `last_fetched`. If it has records that
    /// this log lacks, this returns the last epoch that the two may share, and where that ends here (KIP-595).
    pub async fn find_divergence(
        &self,
        offset: Offset,
        last_fetched: LeaderEpoch,
        isolation: Isolation,
    ) -> Result<Option<(LeaderEpoch, Offset)>, LogError> {
        let Bounds { log_start_offset: start, log_end_offset, .. } = self.bounds()?;
        let find = |log: &Log| {
            // If the follower's last epoch has been deleted here, nothing tells whether its records were ever ours. It
            // starts afresh, or it could keep a wrong sequence, or a transaction whose marker it will never get.
            if isolation == Isolation::LogEnd && last_fetched < log.earliest_epoch()? {
                return Ok(None);
            }
            log.end_of_epoch(last_fetched)
        };
        let found = self.in_turn(find).await?.filter(|_| offset >= start);
        let (epoch, end) = found.ok_or(LogError::OutOfRange { offset, start, end: log_end_offset })?;
        Ok((epoch < last_fetched || end < offset).then_some((epoch, end)))
    }

    /// The bytes in the log's segments.
    pub async fn size(&self) -> u64 {
        self.in_turn(Log::size).await
    }

    pub async fn producers(&self) -> Result<Vec<(i64, ProducerState)>, LogError> {
        self.in_turn(Log::producers).await
    }

    /// The producers whose transactions have records here, and no marker yet.
    pub async fn open_transactions(&self) -> Vec<Producer> {
        self.in_turn(Log::open_transactions).await
    }

    /// Whether the partition has seen a later epoch of this producer.
    pub async fn has_fenced(&self, producer: Producer) -> bool {
        self.in_turn(|log| log.has_fenced(producer)).await
    }

    /// For callers that are on a thread which may block, and that bound how many of them there are.
    pub fn blocking(&self) -> BlockingReader<'_> {
        BlockingReader(&self.log)
    }

    async fn in_turn<T>(&self, read: impl FnOnce(&Log) -> T) -> T {
        let _turn = self.read_turns.acquire().await;
        self.gate().read(|| read(&self.log)).await
    }
}

/// Long reads, for loading a shard, copying dead letters and the console. Each blocks on the disk.
#[derive(Clone, Copy)]
pub(crate) struct BlockingReader<'a>(&'a Log);

impl BlockingReader<'_> {
    /// Refuses a marker from a producer or a coordinator that has been fenced.
    pub fn check_marker(self, marker: Marker) -> Result<(), LogError> {
        self.0.check_marker(marker)
    }

    pub fn open_transactions(self) -> Vec<Producer> {
        self.0.open_transactions()
    }

    /// Visits every record and marker of a coordinator's partition, in order.
    pub fn replay<R: StoredRecord>(self, apply: impl FnMut(Entry<R>)) -> Result<(), LogError> {
        replay(self.0, apply)
    }

    /// Visits the batches that end after `from`, in order. A batch that `visit` cannot make sense of is reported as damage.
    pub fn scan<E>(
        self,
        from: Offset,
        visit: impl FnMut(Batch) -> Result<ControlFlow<()>, E>,
    ) -> Result<(), LogError> {
        self.0.scan(from, visit).inspect_err(|error| self.0.report(error))
    }
}

#[cfg(feature = "http")]
impl BlockingReader<'_> {
    pub fn size(self) -> u64 {
        self.0.size()
    }

    pub fn read_batches(
        self,
        offset: Offset,
        reach: i64,
        limit: ReadLimit,
    ) -> Result<Vec<BatchSlice>, LogError> {
        self.0.outline(offset, reach, limit)
    }

    /// The first record whose timestamp is at least `time`.
    pub fn find_by_time(self, time: crate::clock::Timestamp) -> Result<Option<TimestampAndOffset>, LogError> {
        self.0.find_within(TimeQuery::AtOrAfter(time), crate::record::MAX_INFLATED_BYTES)
    }

    /// Whether readers of committed records get this batch.
    pub fn visibility_of(
        self,
        header: &crate::record::BatchHeader,
    ) -> Result<crate::storage::Visibility, LogError> {
        self.0.visibility_of(header)
    }

    /// Where this producer's open transaction begins.
    pub fn transaction_start(self, producer_id: i64) -> Option<Offset> {
        self.0.transaction_start(producer_id)
    }
}
