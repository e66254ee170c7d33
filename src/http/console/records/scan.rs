//! Merges partitions by time, for as long as one page may take.

use std::collections::BinaryHeap;
use std::time::Duration;

use super::cursor::{Direction, Found, MAX_BATCH_BYTES, PartitionCursor};
use crate::clock::Clock;
use crate::storage::LogError;

pub(super) const PAGE_RECORDS: usize = 50;
const MAX_TIME: Duration = Duration::from_millis(100);
/// Of the batches opened. They stay in memory for as long as a record of theirs does.
const MAX_BYTES: usize = 2 * MAX_BATCH_BYTES;

/// Leaves each cursor where the next scan begins. It always gets somewhere, however large or slow a batch is.
pub(super) fn scan(
    cursors: &mut [PartitionCursor],
    direction: Direction,
    limit: usize,
    clock: &Clock,
    mut is_wanted: impl FnMut(&Found) -> bool,
) -> Result<Vec<Found>, LogError> {
    let (started, mut opened_bytes, mut has_moved) = (clock.real_instant(), 0, false);
    let turn = |cursor: &mut PartitionCursor, place: usize| {
        let sooner = |time: i64| if direction == Direction::Older { time } else { !time };
        cursor.peek().map(|time| time.map(|time| (sooner(time.0), place)))
    };
    let mut turns = BinaryHeap::new();
    for (place, cursor) in cursors.iter_mut().enumerate() {
        turns.extend(turn(cursor, place)?);
    }
    let mut found = Vec::new();
    while let Some((_, place)) = turns.pop() {
        let (cursor, is_spent) =
            (&mut cursors[place], |bytes| bytes > MAX_BYTES || clock.real_elapsed(started) > MAX_TIME);
        let before = cursor.position;
        let mut record = cursor.step(&mut opened_bytes)?;
        if record.is_none() && !has_moved && is_spent(opened_bytes) && cursor.position == before {
            record = cursor.step(&mut opened_bytes)?;
        }
        found.extend(record.filter(&mut is_wanted));
        has_moved |= cursor.position != before;
        turns.extend(turn(cursor, place)?);
        if found.len() == limit || has_moved && is_spent(opened_bytes) {
            break;
        }
    }
    Ok(found)
}
