//! Merges partitions by time, for as long as one page may take.

use std::collections::BinaryHeap;
use std::time::{Duration, Instant};

use super::lane::{Direction, Found, Lane, MAX_BATCH_BYTES};
use crate::log::LogError;

pub(super) const PAGE_RECORDS: usize = 50;
const MAX_TIME: Duration = Duration::from_millis(100);
/// Of the batches opened. They stay in memory for as long as a record of theirs does.
const MAX_BYTES: usize = 2 * MAX_BATCH_BYTES;

/// Leaves each lane where the next scan begins. It always gets somewhere, however large or slow a batch is.
pub(super) fn scan(
    lanes: &mut [Lane],
    direction: Direction,
    limit: usize,
    mut is_wanted: impl FnMut(&Found) -> bool,
) -> Result<Vec<Found>, LogError> {
    let (started, mut opened_bytes, mut has_moved) = (Instant::now(), 0, false);
    let turn = |lane: &mut Lane, place: usize| {
        let sooner = |time: i64| if direction == Direction::Older { time } else { !time };
        lane.peek().map(|time| time.map(|time| (sooner(time.0), place)))
    };
    let mut turns = BinaryHeap::new();
    for (place, lane) in lanes.iter_mut().enumerate() {
        turns.extend(turn(lane, place)?);
    }
    let mut found = Vec::new();
    while let Some((_, place)) = turns.pop() {
        let (lane, is_spent) = (&mut lanes[place], |bytes| bytes > MAX_BYTES || started.elapsed() > MAX_TIME);
        let before = lane.position;
        let mut record = lane.step(&mut opened_bytes)?;
        if record.is_none() && !has_moved && is_spent(opened_bytes) && lane.position == before {
            record = lane.step(&mut opened_bytes)?;
        }
        found.extend(record.filter(&mut is_wanted));
        has_moved |= lane.position != before;
        turns.extend(turn(lane, place)?);
        if found.len() == limit || has_moved && is_spent(opened_bytes) {
            break;
        }
    }
    Ok(found)
}
