//! Reads one partition's batches from its leader, which may be this process or another node. Every method can block.

use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::cursor::MAX_BATCH_BYTES;
use crate::http::Services;
use crate::http::cluster::Kind;
use crate::http::cluster::logs::{FindPosition, LogQuestion, ReadError};
use crate::protocol::Offset;
use crate::record::BatchHeader;
use crate::replica::{Partition, Topic};
use crate::storage::{BatchSlice, Bounds, FileSlice, Isolation, LogError, ReadLimit, Visibility};

/// Another node sends this many bytes of batches along with their headers, which saves a question for each small one.
const MAX_BYTES_WITH_OUTLINE: u64 = 64 << 10;

pub(in crate::http) struct PartitionLog {
    services: Arc<Services>,
    topic: Arc<Topic>,
    pub index: i32,
    /// The log's bounds when it was opened.
    pub bounds: Bounds,
}

/// A batch whose header has been read.
pub(super) struct OutlinedBatch {
    pub header: BatchHeader,
    place: Place,
}

enum Place {
    File(Arc<Partition>, FileSlice),
    Memory(Contents),
    Leader,
}

#[derive(Serialize, Deserialize)]
pub(in crate::http) struct Contents {
    pub(super) visibility: Visibility,
    /// The whole batch. It is `None` for a marker, and for a batch that is too large or cannot be read.
    pub(super) bytes: Option<Bytes>,
}

impl PartitionLog {
    /// Returns a result for each of these partitions, in their order.
    pub fn open_all(
        services: &Arc<Services>,
        topic: &Arc<Topic>,
        indexes: &[i32],
    ) -> Vec<Result<Self, ReadError>> {
        let ends = services.ask_leaders(indexes.iter().map(|index| (&**topic, *index, FindPosition::END)));
        let logs = indexes.iter().zip(ends).map(|(index, end)| {
            Ok(Self { services: services.clone(), topic: topic.clone(), index: *index, bounds: end?.0 })
        });
        logs.collect()
    }

    /// Whether each read is a request to another node.
    pub(super) fn is_elsewhere(&self) -> bool {
        self.topic.partition(self.index).is_some_and(|partition| partition.led_epoch().is_none())
    }

    /// Lists the batches from an offset on, until they span `reach` offsets.
    pub(super) fn outline(&self, from: Offset, reach: i64) -> Result<Vec<OutlinedBatch>, ReadError> {
        let partition = self.topic.partition(self.index);
        if let Some(partition) = partition.filter(|partition| partition.led_epoch().is_some()) {
            let batches = outline(partition, from, reach)?.into_iter().map(|batch| OutlinedBatch {
                header: batch.header,
                place: Place::File(partition.clone(), batch.slice),
            });
            return Ok(batches.collect());
        }
        let batches = self.services.ask_leader(&self.topic, self.index, Outline { from, reach })?;
        let batches = batches.into_iter().map(|(header, contents)| {
            let header = BatchHeader::parse(&header)
                .map_err(|_| ReadError::Unavailable("the leader has sent a malformed batch".into()))?;
            Ok(OutlinedBatch { header, place: contents.map_or(Place::Leader, Place::Memory) })
        });
        batches.collect()
    }

    /// Returns `None` if retention or compaction has removed the batch since its header was read.
    pub(super) fn read(&self, batch: OutlinedBatch) -> Result<Option<Contents>, ReadError> {
        match batch.place {
            Place::File(partition, slice) => Ok(Some(read(&partition, &batch.header, &slice)?)),
            Place::Memory(contents) => Ok(Some(contents)),
            Place::Leader => {
                let (from, end) = (batch.header.base_offset, batch.header.next_offset());
                let from = from.max(self.bounds.log_start_offset);
                self.services.ask_leader(&self.topic, self.index, ReadBatch { from, end })
            }
        }
    }
}

fn outline(partition: &Partition, from: Offset, reach: i64) -> Result<Vec<BatchSlice>, LogError> {
    let limit =
        ReadLimit { max_bytes: 1 << 20, at_least_one_batch: true, isolation: Isolation::ReadUncommitted };
    match partition.blocking().read_batches(from, reach, limit) {
        // Retention has deleted these offsets since the log's bounds were read.
        Err(LogError::OutOfRange { .. }) => Ok(Vec::new()),
        outlined => outlined,
    }
}

fn read(partition: &Partition, header: &BatchHeader, slice: &FileSlice) -> Result<Contents, LogError> {
    let visibility = partition.blocking().visibility_of(header)?;
    let is_wanted = !header.is_control() && slice.size <= MAX_BATCH_BYTES as u64;
    Ok(Contents { visibility, bytes: is_wanted.then(|| slice.read().ok()).flatten().map(Bytes::from) })
}

#[derive(Serialize, Deserialize)]
pub(in crate::http) struct Outline {
    from: Offset,
    reach: i64,
}

impl LogQuestion for Outline {
    /// Each batch's encoded header, and the contents of the first few.
    type Answer = Vec<(Bytes, Option<Contents>)>;
    const KIND: Kind = Kind::Outline;

    fn answer(&self, _: &Services, partition: &Arc<Partition>) -> Result<Self::Answer, ReadError> {
        // A reader's first look at a partition reaches one offset, and most partitions of a wide topic get no second.
        let mut room = if self.reach > 1 { MAX_BYTES_WITH_OUTLINE } else { 0 };
        let mut batches = Vec::new();
        for BatchSlice { header, slice, .. } in outline(partition, self.from, self.reach)? {
            let contents = (slice.size <= room).then(|| read(partition, &header, &slice)).transpose()?;
            room = room.saturating_sub(slice.size);
            batches.push((Bytes::copy_from_slice(&header.encode()), contents));
        }
        Ok(batches)
    }
}

/// Asks for the batch that has the offsets from `from` up to `end`.
#[derive(Serialize, Deserialize)]
pub(in crate::http) struct ReadBatch {
    from: Offset,
    end: Offset,
}

impl LogQuestion for ReadBatch {
    type Answer = Option<Contents>;
    const KIND: Kind = Kind::ReadBatch;

    fn answer(&self, _: &Services, partition: &Arc<Partition>) -> Result<Self::Answer, ReadError> {
        let batches = outline(partition, self.from, 1)?;
        let batch = batches.first().filter(|batch| batch.header.base_offset < self.end);
        Ok(batch.map(|batch| read(partition, &batch.header, &batch.slice)).transpose()?)
    }
}
