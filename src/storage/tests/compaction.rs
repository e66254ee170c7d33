//! What compaction keeps and what it removes.

use super::*;

fn compacted_log() -> TestLog {
    TestLog::new(&[
        ("cleanup.policy", "compact"),
        ("min.cleanable.dirty.ratio", "0"),
        ("delete.retention.ms", "1000"),
    ])
}

impl TestLog {
    /// Rolls first, because the active segment is never compacted.
    fn roll_and_compact(&self) {
        self.roll();
        assert!(self.log.compact(1 << 20, self.clock.timestamp()).unwrap(), "a pass should be due");
    }
}

#[test]
fn compaction_keeps_the_last_value_of_each_key_at_its_original_offset() {
    let mut log = compacted_log();
    log.append(&["a=1", "b=1", "c=1"]);
    log.roll();
    log.append(&["a=2", "c=2", "a=3"]);

    log.roll_and_compact();

    assert_eq!(log.records(), ["1 b=1", "4 c=2", "5 a=3"]);
    assert_eq!(log.segments(), [0, 6], "the two compacted segments should have become one");
    log.cut_power_and_restart();
    assert_eq!(log.records(), ["1 b=1", "4 c=2", "5 a=3"]);
    assert_eq!(log.append(&["d=1"]), 6);
}

#[test]
fn a_tombstone_stays_for_delete_retention_ms_after_its_first_compaction() {
    let log = compacted_log();
    log.append(&["a=1", "a="]);
    log.roll_and_compact();
    assert_eq!(log.records(), ["1 a="]);

    log.clock.advance(999);
    log.append(&["b=1"]);
    log.roll_and_compact();
    assert_eq!(log.records(), ["1 a=", "2 b=1"]);

    log.clock.advance(1);
    log.append(&["c=1"]);
    log.roll_and_compact();
    assert_eq!(log.records(), ["2 b=1", "3 c=1"]);
}

#[test]
fn compaction_removes_an_aborted_value_and_keeps_the_value_before_it() {
    let producer = Producer { id: 7, epoch: 0 };
    let log = compacted_log();
    log.append(&["a=1"]);
    log.begin_transaction(producer, &["a=2"]);
    log.end_transaction(producer, Outcome::Abort);
    assert_eq!(log.records(), ["0 a=1", "1 a=2"]);

    log.roll_and_compact();

    assert_eq!(log.records(), ["0 a=1"]);
}
