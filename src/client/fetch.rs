//! Reads records from the leaders of some partitions. Transaction markers are never handed on, and neither are aborted
//! records if the client reads committed records only.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::ops::ControlFlow;
use std::time::Duration;

use bytes::{Buf, Bytes};

use super::{ApiError, Client, EARLIEST, LATEST, ToolError, ToolResult, TopicPartition, by_topic};
use crate::protocol::messages::FetchRequest;
use crate::protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use crate::protocol::messages::fetch_response::PartitionData;
use crate::protocol::{Offset, ResponseError};
use crate::record::{Batch, BatchHeader, HEADER_SIZE, Outcome};
use crate::record_json::Record;

const MAX_RESPONSE_BYTES: i32 = 8 << 20;
const MAX_PARTITION_BYTES: i32 = 1 << 20;

/// How far a partition has been read.
pub(crate) struct Cursor {
    pub next: Offset,
    /// Where to stop, or `None` to follow the partition.
    pub end: Option<Offset>,
}

impl Cursor {
    fn is_done(&self) -> bool {
        self.end.is_some_and(|end| self.next >= end)
    }
}

/// Takes a record with the header of its batch, and says whether to go on.
type Visit<'a> = &'a mut dyn FnMut(&TopicPartition, &BatchHeader, Record) -> ToolResult<ControlFlow<()>>;

#[derive(Default)]
pub(crate) struct Fetcher {
    pub cursors: BTreeMap<TopicPartition, Cursor>,
    /// Whether the caller is a group's member, which has to send heartbeats while a leader turns it away.
    pub is_member: bool,
    /// Whether the last round moved a cursor. If so, no leader is asked to wait while another may have more.
    is_busy: bool,
}

impl Fetcher {
    pub fn is_done(&self) -> bool {
        self.cursors.values().all(Cursor::is_done)
    }

    /// Fetches once from each leader, and waits for about `wait` in all if there is nothing new.
    pub fn poll(
        &mut self,
        client: &mut Client,
        wait: Duration,
        visit: Visit<'_>,
    ) -> ToolResult<ControlFlow<()>> {
        if self.is_done() {
            std::thread::sleep(wait);
            return Ok(ControlFlow::Continue(()));
        }
        let wait = if self.is_busy { Duration::ZERO } else { wait };
        let fetched = client.retry_reconnecting(|client| match self.fetch(client, wait) {
            Err(ToolError::Refused(refusal))
                if self.is_member && refusal.error == ResponseError::NotLeaderOrFollower =>
            {
                client.back_off();
                Ok(Vec::new())
            }
            fetched => fetched,
        })?;
        // A partition may be given nothing because the others have filled the response.
        let is_all_empty = fetched.iter().all(|(_, data)| data.records.as_ref().is_none_or(Bytes::is_empty));
        self.is_busy = false;
        for (partition, data) in fetched {
            let Some(cursor) = self.cursors.get_mut(&partition) else { continue };
            let before = cursor.next;
            if data.error_code == ResponseError::OffsetOutOfRange.code() {
                // Retention has passed the cursor, or the cursor lies beyond the end.
                let only = BTreeSet::from([partition.clone()]);
                let (start, end) = (client.bounds(&only, EARLIEST)?, client.bounds(&only, LATEST)?);
                cursor.next = cursor.next.min(end[&partition]).max(start[&partition]);
                cursor.end = cursor.end.map(|wanted| wanted.min(end[&partition]));
            } else if is_all_empty {
                // The broker has offsets up to the end but no batch there, so compaction has removed them.
                let reach =
                    if client.reads_committed { data.last_stable_offset } else { data.high_watermark };
                if let Some(end) = cursor.end.filter(|end| end.0 <= reach) {
                    cursor.next = end;
                }
            } else if read(&partition, data, cursor, visit)?.is_break() {
                return Ok(ControlFlow::Break(()));
            }
            self.is_busy |= cursor.next != before;
        }
        Ok(ControlFlow::Continue(()))
    }

    fn fetch(&self, client: &mut Client, wait: Duration) -> ToolResult<Vec<(TopicPartition, PartitionData)>> {
        let mut led = BTreeMap::<i32, Vec<_>>::new();
        for (partition, cursor) in self.cursors.iter().filter(|(_, cursor)| !cursor.is_done()) {
            let entry = FetchPartition::default()
                .with_partition(partition.index)
                .with_fetch_offset(cursor.next.0)
                .with_partition_max_bytes(MAX_PARTITION_BYTES);
            led.entry(client.leader_of(partition)?).or_default().push((partition, entry));
        }
        let wait_ms = (wait.as_millis() as i32 / led.len().max(1) as i32).min(client.timeout_ms() / 2);
        let mut fetched = Vec::new();
        for (leader, entries) in led {
            let topics = by_topic(entries)
                .map(|(name, entries)| FetchTopic::default().with_topic(name).with_partitions(entries));
            let request = FetchRequest::default()
                .with_max_wait_ms(wait_ms)
                .with_min_bytes(1)
                .with_max_bytes(MAX_RESPONSE_BYTES)
                .with_isolation_level(client.reads_committed.into())
                .with_topics(topics.collect());
            let response = client.broker(leader)?.call(&request)?;
            ApiError::check(response.error_code, None)?;
            for topic in response.responses {
                for data in topic.partitions {
                    if data.error_code != ResponseError::OffsetOutOfRange.code() {
                        ApiError::check(data.error_code, None)?;
                    }
                    fetched.push((TopicPartition::new(&topic.topic, data.partition_index), data));
                }
            }
        }
        fetched.sort_by(|(one, _), (other, _)| one.cmp(other));
        Ok(fetched)
    }
}

/// Hands on the records of one partition's part of a response, and moves the cursor past them.
fn read(
    partition: &TopicPartition,
    data: PartitionData,
    cursor: &mut Cursor,
    visit: Visit<'_>,
) -> ToolResult<ControlFlow<()>> {
    let unreadable = |offset: Offset, why: &dyn std::fmt::Display| {
        ToolError::Impossible(format!("cannot read {partition} at offset {offset}: {why}"))
    };
    let mut bytes = data.records.unwrap_or_default();
    let mut aborted = data.aborted_transactions.unwrap_or_default();
    aborted.sort_by_key(|transaction| std::cmp::Reverse(transaction.first_offset));
    let mut aborting_producers = HashSet::new();
    while bytes.len() >= HEADER_SIZE && !cursor.is_done() {
        let header = BatchHeader::parse(&bytes)
            .map_err(|_| unreadable(cursor.next, &"the batch is damaged, or older than Kafka 0.11"))?;
        // A response may end in the middle of a batch.
        let Ok(batch) = Batch::parse(&bytes) else { break };
        bytes.advance(header.size as usize);
        if !batch.is_intact() {
            return Err(unreadable(header.base_offset, &"the batch's checksum is wrong"));
        }
        while let Some(begun) = aborted.pop_if(|it| it.first_offset <= header.last_offset().0) {
            aborting_producers.insert(begun.producer_id.0);
        }
        if batch.marker().is_some_and(|marker| marker.outcome == Outcome::Abort) {
            aborting_producers.remove(&header.producer.id);
        }
        let is_aborted = header.is_transactional() && aborting_producers.contains(&header.producer.id);
        if !header.is_control() && !is_aborted {
            let records = batch.records().map_err(|error| unreadable(header.base_offset, &error))?;
            let share = |part: &[u8]| records.plain().slice_ref(part);
            for record in records.iter() {
                let record = record.map_err(|error| unreadable(header.base_offset, &error))?;
                if record.offset < cursor.next || cursor.end.is_some_and(|end| record.offset >= end) {
                    continue;
                }
                let owned = Record {
                    key: record.key.map(share),
                    value: record.value.map(share),
                    headers: record.headers().map(|(name, value)| (share(name), value.map(share))).collect(),
                    partition: Some(partition.index),
                    offset: Some(record.offset.0),
                    timestamp: Some(record.timestamp.0),
                };
                cursor.next = record.offset + 1;
                if visit(partition, &header, owned)?.is_break() {
                    return Ok(ControlFlow::Break(()));
                }
            }
        }
        let after = header.next_offset();
        cursor.next = cursor.next.max(cursor.end.map_or(after, |end| after.min(end)));
    }
    Ok(ControlFlow::Continue(()))
}
