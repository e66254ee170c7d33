//! The records of one partition that a group has in flight.
//!
//! Everything below `start` is done with, and nothing from `end` on has been delivered. The offsets between lie in
//! runs of one state, without holes, so the cost of a change follows the number of runs and not of records.

use std::ops::Range;
use std::time::Instant;

use crate::config::ShareConfig;
use crate::protocol::{Offset, StrBytes};

#[derive(Clone, Debug)]
pub(crate) struct Window {
    pub(super) start: Offset,
    pub(super) runs: Vec<Run>,
}

#[derive(Clone, Debug)]
pub(super) struct Run {
    pub offsets: Range<Offset>,
    pub state: State,
    pub deliveries: i16,
    /// The offsets that it was first acquired with. They are delivered again together.
    pub lot: Range<Offset>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum State {
    Available,
    Acquired(Lock),
    Accepted,
    /// Given up, and not yet in the dead-letter topic. The log does not keep the cause.
    Archiving(Option<Cause>),
    Archived,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Lock {
    pub member: StrBytes,
    pub expiry: Instant,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Cause {
    Rejected,
    OutOfDeliveries,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct DeadLetter {
    pub offset: Offset,
    pub deliveries: i16,
    pub cause: Cause,
}

impl Run {
    pub fn new(offsets: Range<Offset>, state: State, deliveries: i16) -> Self {
        Self { lot: offsets.clone(), offsets, state, deliveries }
    }

    pub fn len(&self) -> i64 {
        self.offsets.end - self.offsets.start
    }

    pub fn is_done(&self) -> bool {
        matches!(self.state, State::Accepted | State::Archived)
    }

    pub fn release(&mut self, config: &ShareConfig) {
        if self.deliveries < config.delivery_count_limit {
            self.state = State::Available;
        } else {
            self.give_up(Cause::OutOfDeliveries, config);
        }
    }

    pub fn give_up(&mut self, cause: Cause, config: &ShareConfig) {
        self.state =
            if config.dead_letter_topic.is_some() { State::Archiving(Some(cause)) } else { State::Archived };
    }
}

impl Window {
    pub fn new(start: Offset) -> Self {
        Self { start, runs: Vec::new() }
    }

    pub fn start(&self) -> Offset {
        self.start
    }

    pub fn end(&self) -> Offset {
        self.runs.last().map_or(self.start, |run| run.offsets.end)
    }

    pub(super) fn first_expiry(&self) -> Option<Instant> {
        let expiry =
            |run: &Run| if let State::Acquired(lock) = &run.state { Some(lock.expiry) } else { None };
        self.runs.iter().filter_map(expiry).min()
    }

    pub(super) fn has_dead_letters(&self) -> bool {
        self.runs.iter().any(|run| matches!(run.state, State::Archiving(_)))
    }

    pub fn dead_letters(&self, config: &ShareConfig) -> impl Iterator<Item = DeadLetter> {
        let limit = config.delivery_count_limit;
        let letters = move |run: &Run| {
            let State::Archiving(cause) = run.state else { return None };
            let deliveries = run.deliveries;
            let cause =
                cause.unwrap_or(if deliveries < limit { Cause::Rejected } else { Cause::OutOfDeliveries });
            let offsets = run.offsets.start.0..run.offsets.end.0;
            Some(offsets.map(move |offset| DeadLetter { offset: Offset(offset), deliveries, cause }))
        };
        self.runs.iter().filter_map(letters).flatten()
    }

    /// These have reached the dead-letter topic.
    pub fn archive(&mut self, letters: &[DeadLetter]) {
        for adjacent in letters.chunk_by(|one, next| one.offset + 1 == next.offset) {
            let first = adjacent[0].offset;
            self.archive_if(first..first + adjacent.len() as i64, |state| {
                matches!(state, State::Archiving(_))
            });
        }
        self.tidy();
    }

    /// Passes over the records that retention has deleted. Those that were given up still get their dead letters.
    pub fn skip_to(&mut self, log_start: Offset) {
        self.archive_if(self.start..log_start, |state| !matches!(state, State::Archiving(_)));
        self.pass_over(log_start);
        self.tidy();
    }

    /// Forgets the offsets that a power cut took from the log, since other records will get them.
    pub fn truncate(&mut self, log_end: Offset) {
        let kept = self.split_at(log_end);
        self.runs.truncate(kept);
        self.start = self.start.min(log_end);
    }

    /// Releases the records under these locks. Returns whether there were any.
    pub(super) fn free(&mut self, config: &ShareConfig, is_over: impl Fn(&Lock) -> bool) -> bool {
        let mut has_freed = false;
        for run in &mut self.runs {
            if matches!(&run.state, State::Acquired(lock) if is_over(lock)) {
                run.release(config);
                has_freed = true;
            }
        }
        self.tidy();
        has_freed
    }

    pub(super) fn archive_if(&mut self, offsets: Range<Offset>, is_meant: impl Fn(&State) -> bool) {
        for run in self.runs_in(offsets).iter_mut().filter(|run| is_meant(&run.state)) {
            run.state = State::Archived;
        }
    }

    /// Moves the end up to `offset`, over offsets that hold no record.
    pub(super) fn pass_over(&mut self, offset: Offset) {
        if self.end() < offset {
            self.runs.push(Run::new(self.end()..offset, State::Archived, 0));
        }
    }

    /// The runs that make up as much of this range as is in flight.
    pub(super) fn runs_in(&mut self, offsets: Range<Offset>) -> &mut [Run] {
        let first = self.split_at(offsets.start);
        let end = self.split_at(offsets.end.max(offsets.start));
        &mut self.runs[first..end]
    }

    /// Returns how many runs lie below `offset`, now that none lies across it.
    fn split_at(&mut self, offset: Offset) -> usize {
        let index = self.runs.partition_point(|run| run.offsets.end <= offset);
        let Some(run) = self.runs.get_mut(index).filter(|run| run.offsets.start < offset) else {
            return index;
        };
        let upper = Run { offsets: offset..run.offsets.end, ..run.clone() };
        run.offsets.end = offset;
        self.runs.insert(index + 1, upper);
        index + 1
    }

    /// Ends every change: moves the start past what is done with, and joins the runs that are alike.
    pub(super) fn tidy(&mut self) {
        let done = self.runs.iter().take_while(|run| run.is_done()).count();
        self.start = self.runs.drain(..done).next_back().map_or(self.start, |run| run.offsets.end);
        self.runs.dedup_by(|next, run| {
            let is_alike = run.state == next.state
                && (run.is_done() || run.deliveries == next.deliveries && run.lot == next.lot);
            if is_alike {
                run.offsets.end = next.offsets.end;
            }
            is_alike
        });
    }
}
