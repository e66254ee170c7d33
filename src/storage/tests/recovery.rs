//! What start-up makes of the files after a clean stop, a kill, a power cut or damage.

use super::*;
use crate::storage::checkpoint::{self, Checkpoint};

const FIRST_INDEX: &str = "00000000000000000000.idx";

#[test]
fn a_batch_torn_by_a_kill_is_truncated_and_its_offset_is_used_again() {
    let mut log = TestLog::new(&[]);
    log.append(&["a=1"]);
    log.disk.plan(0, Fault::Kill);
    log.try_append(log.builder_of(&[&format!("b={}", "x".repeat(10_000))]).finish()).unwrap_err();
    log.disk.restart();
    assert!(log.file(FIRST_SEGMENT).len() as u64 > BATCH_BYTES, "part of the batch should be in the file");

    log.restart();

    assert_eq!(log.file(FIRST_SEGMENT).len() as u64, BATCH_BYTES);
    log.append(&["c=1"]);
    assert_eq!(log.records(), ["0 a=1", "1 c=1"]);
}

#[test]
fn a_power_cut_keeps_what_was_synced_and_leaves_no_hole_after_it() {
    let written = ["0 a=1", "1 b=1", "2 c=1", "3 d=1"];
    let mut fewest_kept = written.len();
    for seed in 0..50 {
        let mut log = TestLog::with_config(TopicConfig::with(&[]), seed);
        log.append(&["a=1"]);
        log.log.sync().unwrap();
        for unsynced in ["b=1", "c=1", "d=1"] {
            log.append(&[unsynced]);
        }

        log.cut_power_and_restart();

        let kept = log.records();
        assert_eq!(kept, written[..kept.len()], "seed {seed}");
        fewest_kept = fewest_kept.min(kept.len());
    }
    assert_eq!(fewest_kept, 1, "the worst power cut should leave exactly the synced record");
}

#[test]
fn a_missing_or_damaged_index_is_rebuilt_by_the_read_that_needs_it() {
    let faults: [fn(&TestLog); 2] =
        [|log| log.disk.remove(&path_of(FIRST_INDEX)).unwrap(), |log| log.damage(FIRST_INDEX, 10)];
    for spoil_index in faults {
        let mut log = TestLog::new(&[]);
        // The index has one entry for every 64 KiB, so the records must be large.
        for key in 0..8 {
            log.append(&[&format!("{key}={}", "x".repeat(40_000))]);
        }
        log.stop();
        let index = log.file(FIRST_INDEX);
        spoil_index(&log);
        log.restart();

        let records = log.read(5, Isolation::ReadUncommitted).unwrap();

        assert_eq!(Vec::from_iter(records.iter().map(|record| &record[..3])), ["5 5", "6 6", "7 7"]);
        log.stop();
        assert_eq!(log.file(FIRST_INDEX), index);
    }
}

#[test]
fn start_up_does_not_read_what_the_checkpoint_covers() {
    let mut log = TestLog::new(&[]);
    log.append(&["a=1"]);
    log.append(&["b=1"]);
    log.stop();
    // A start-up that read the first batch would fail on this.
    log.damage(FIRST_SEGMENT, BATCH_BYTES - 2);

    log.restart();

    assert_eq!(log.read(1, Isolation::ReadUncommitted).unwrap(), ["1 b=1"]);
    assert!(matches!(log.read(0, Isolation::ReadUncommitted), Err(LogError::Damaged { position: 0, .. })));
}

#[test]
fn a_checkpoint_whose_segments_are_out_of_order_is_not_believed() {
    for offsets in [[(1, 0), (0, 1)], [(0, 0), (0, 1)], [(-1, 1), (1, 2)], [(0, 1), (1, 0)]] {
        let mut log = TestLog::new(&[]);
        log.append(&["a=1"]);
        log.roll();
        log.append(&["b=1"]);
        log.stop();
        let mut stored = Checkpoint::decode(&log.file(checkpoint::FILE)).unwrap();
        for (segment, (base, end)) in stored.segments.iter_mut().zip(offsets) {
            (segment.base_offset, segment.end_offset) = (Offset(base), Offset(end));
        }
        assert!(Checkpoint::decode(&stored.encode()).is_err(), "{offsets:?}");
        log.disk.write(&path_of(checkpoint::FILE), &stored.encode()).unwrap();

        log.restart();

        assert_eq!(log.records(), ["0 a=1", "1 b=1"], "{offsets:?}");
    }
}

#[test]
fn producer_state_comes_back_from_the_checkpoint_and_from_the_batches_after_it() {
    let producer = Producer { id: 7, epoch: 0 };
    let mut log = TestLog::new(&[]);
    log.append_from(producer, 0).unwrap();
    log.stop();
    log.restart();
    log.append_from(producer, 1).unwrap();

    log.restart();

    assert_eq!(log.append_from(producer, 0).unwrap(), 0);
    assert_eq!(log.append_from(producer, 1).unwrap(), 1);
    assert_eq!(log.records().len(), 2);
}
