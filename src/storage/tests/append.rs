//! Offsets, segment rolling and idempotent producers.

use super::*;
use crate::storage::ProducerError;

const PRODUCER: Producer = Producer { id: 7, epoch: 0 };

#[test]
fn offsets_run_on_across_segments_that_roll_at_segment_bytes() {
    let log =
        TestLog::with_config(TopicConfig { segment_bytes: 2 * BATCH_BYTES, ..TopicConfig::with(&[]) }, 0);

    assert_eq!(log.append(&["a=1"]), 0);
    assert_eq!(log.append(&["b=1"]), 1);
    assert_eq!(log.segments(), [0]);
    assert_eq!(log.append(&["c=1", "d=1"]), 2);
    assert_eq!(log.append(&["e=1"]), 4);

    assert_eq!(log.segments(), [0, 2, 4]);
    assert_eq!(log.records(), ["0 a=1", "1 b=1", "2 c=1", "3 d=1", "4 e=1"]);
}

#[test]
fn the_first_append_after_segment_ms_rolls_a_new_segment() {
    let log = TestLog::new(&[("segment.ms", "1000")]);
    log.append(&["a=1"]);
    log.clock.advance(1000);
    log.append(&["b=1"]);
    assert_eq!(log.segments(), [0]);

    log.clock.advance(1);
    log.append(&["c=1"]);

    assert_eq!(log.segments(), [0, 2]);
}

#[test]
fn a_retried_batch_gets_its_original_offset_and_is_stored_once() {
    let log = TestLog::new(&[]);
    assert_eq!(log.append_from(PRODUCER, 0).unwrap(), 0);
    assert_eq!(log.append_from(PRODUCER, 1).unwrap(), 1);

    assert_eq!(log.append_from(PRODUCER, 0).unwrap(), 0);

    assert_eq!(log.records().len(), 2);
}

#[test]
fn a_batch_that_skips_a_sequence_number_is_refused_until_the_gap_is_filled() {
    let log = TestLog::new(&[]);
    log.append_from(PRODUCER, 0).unwrap();

    let refused = log.append_from(PRODUCER, 2);

    assert!(matches!(refused, Err(LogError::Producer(ProducerError::OutOfOrder { expected: 1, .. }))));
    assert_eq!(log.append_from(PRODUCER, 1).unwrap(), 1);
    assert_eq!(log.append_from(PRODUCER, 2).unwrap(), 2);
}

#[test]
fn a_large_read_is_cold_only_if_its_bytes_have_left_the_page_cache() {
    let mut test = TestLog::new(&[]);
    let large = format!("a={}", "x".repeat(100_000));
    test.append(&[&large]);
    test.append(&["b=small"]);
    let is_cold = |test: &TestLog, offset| {
        let limit =
            ReadLimit { max_bytes: 1 << 20, at_least_one_batch: true, isolation: Isolation::ReadUncommitted };
        test.log.read(Offset(offset), limit).unwrap().records.unwrap().is_cold
    };
    assert!(!is_cold(&test, 0));

    test.stop();
    test.cut_power_and_restart();
    assert_eq!((is_cold(&test, 0), is_cold(&test, 1)), (true, false));

    test.append(&[&large]);
    assert!(!is_cold(&test, 2));
}
