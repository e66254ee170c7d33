//! What clients have written to a partition, and read from it, since the broker started.

#![cfg_attr(not(feature = "http"), allow(dead_code, reason = "the HTTP port shows what is recorded here"))]

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

#[derive(Default)]
pub(crate) struct Traffic {
    records_in: AtomicU64,
    bytes_in: AtomicU64,
    bytes_out: AtomicU64,
    /// `records_in` at the last two marks, the older first.
    marks: [AtomicU64; 2],
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Totals {
    pub records_in: u64,
    pub bytes_in: u64,
    pub bytes_out: u64,
}

impl Traffic {
    pub(super) fn count_in(&self, records: u64, bytes: u64) {
        self.records_in.fetch_add(records, Relaxed);
        self.bytes_in.fetch_add(bytes, Relaxed);
    }

    pub fn count_out(&self, bytes: u64) {
        if bytes > 0 {
            self.bytes_out.fetch_add(bytes, Relaxed);
        }
    }

    /// Begins a new period for [`Self::recent_records`].
    pub fn mark(&self) {
        self.marks[0].store(self.marks[1].swap(self.records_in.load(Relaxed), Relaxed), Relaxed);
    }

    /// The records written in this period and the one before it.
    pub fn recent_records(&self) -> u64 {
        self.records_in.load(Relaxed).saturating_sub(self.marks[0].load(Relaxed))
    }
}

impl Totals {
    pub fn of<'a>(all: impl IntoIterator<Item = &'a Traffic>) -> Self {
        all.into_iter().fold(Self::default(), |sum, one| Self {
            records_in: sum.records_in + one.records_in.load(Relaxed),
            bytes_in: sum.bytes_in + one.bytes_in.load(Relaxed),
            bytes_out: sum.bytes_out + one.bytes_out.load(Relaxed),
        })
    }
}
