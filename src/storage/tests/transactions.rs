//! What a `read_committed` consumer sees.

use super::*;

#[test]
fn the_last_stable_offset_waits_at_the_oldest_open_transaction() {
    let (first, second) = (Producer { id: 1, epoch: 0 }, Producer { id: 2, epoch: 0 });
    let log = TestLog::new(&[]);
    let last_stable_offset = || log.log.bounds().unwrap().last_stable_offset.0;
    log.append(&["a=1"]);
    log.begin_transaction(first, &["b=1"]);
    log.begin_transaction(second, &["c=1"]);

    log.end_transaction(second, Outcome::Commit);
    assert_eq!(last_stable_offset(), 1);
    assert_eq!(log.committed_records(), ["0 a=1"]);

    log.end_transaction(first, Outcome::Abort);
    assert_eq!(last_stable_offset(), 5);
    assert_eq!(log.committed_records(), ["0 a=1", "2 c=1"]);
}
