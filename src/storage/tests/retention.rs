//! How retention and DeleteRecords advance the log start offset.

use super::*;

impl TestLog {
    fn enforce_retention(&self) {
        self.log.enforce_retention(self.clock.timestamp()).unwrap();
    }
}

#[test]
fn retention_ms_deletes_old_segments_and_the_end_offset_outlives_them_all() {
    let mut log = TestLog::new(&[("retention.ms", "1000")]);
    log.append(&["a=1"]);
    log.roll();
    log.clock.advance(600);
    log.append(&["b=1"]);

    log.clock.advance(600);
    log.enforce_retention();
    assert_eq!((log.start_offset(), log.segments()), (1, vec![1]));

    log.clock.advance(600);
    log.enforce_retention();
    log.cut_power_and_restart();
    assert_eq!((log.start_offset(), log.segments()), (2, vec![2]));
    assert_eq!(log.append(&["c=1"]), 2);
}

#[test]
fn retention_bytes_deletes_a_segment_only_if_that_many_bytes_remain() {
    let log = TestLog::new(&[("retention.bytes", &(BATCH_BYTES + 1).to_string())]);
    for record in ["a=1", "b=1", "c=1"] {
        log.append(&[record]);
        log.roll();
    }

    log.enforce_retention();

    assert_eq!(log.records(), ["1 b=1", "2 c=1"]);
}

#[test]
fn delete_records_can_move_the_start_into_a_segment_and_survives_a_power_cut() {
    let mut log = TestLog::new(&[]);
    log.append(&["a=1"]);
    log.roll();
    log.append(&["b=1", "c=1"]);
    assert!(matches!(log.log.delete_records(Some(Offset(4))), Err(LogError::OutOfRange { .. })));

    assert_eq!(log.log.delete_records(Some(Offset(2))).unwrap(), Offset(2));
    log.cut_power_and_restart();

    assert_eq!(log.segments(), [1]);
    assert_eq!(log.records(), ["2 c=1"]);
    assert!(matches!(log.read(1, Isolation::ReadUncommitted), Err(LogError::OutOfRange { .. })));
}
