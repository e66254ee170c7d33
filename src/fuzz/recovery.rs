//! A log's files: segments, an index and a checkpoint.

use std::path::Path;
use std::sync::Arc;

use super::batch::mend_checksums;
use super::{ROOT, new_store};
use crate::clock::Timestamp;
use crate::config::TopicConfig;
use crate::protocol::Offset;
use crate::record::{self, Batch};
use crate::storage::disk::Disk;
use crate::storage::inspect::LogFiles;
use crate::storage::{Isolation, LastStop, Log, ReadLimit, Role, TimeQuery};

const POWER_LOST: LastStop = LastStop::PowerLost { had_acknowledged_them: true };

/// Opens, reads, compacts and repairs a log whose files hold the input. The first byte says how.
pub fn recovery(input: &[u8]) {
    let Some((choice, bytes)) = input.split_first() else { return };
    let mut bytes = bytes.to_vec();
    if choice & 1 != 0 {
        mend_checksums(&mut bytes);
    }
    let (store, folder, now) = (new_store(), Path::new(ROOT).join("log"), Timestamp(1 << 40));
    let write = |disk: &dyn Disk, name: &str, bytes: &[u8]| {
        drop(disk.write(&folder.join(name), bytes).expect("write a file"))
    };
    store.disk.create_folder(&folder).expect("make a folder");
    let (sidecar, segments) = bytes.split_at(if choice & 2 != 0 { bytes.len() / 2 } else { 0 });
    if !sidecar.is_empty() {
        write(&*store.disk, "checkpoint", &[sidecar, &crc32c::crc32c(sidecar).to_be_bytes()].concat());
        write(&*store.disk, "00000000000000000000.idx", sidecar);
    }
    write(&*store.disk, "00000000000000000000.log", segments);
    if choice & 4 != 0 {
        write(&*store.disk, &format!("{:020}.log", choice >> 4), segments);
    }

    let config =
        Arc::new(TopicConfig::with(&[("cleanup.policy", "compact,delete"), ("max.compaction.lag.ms", "1")]));
    let open = |last_stop| {
        let log = Log::new(store.clone(), folder.clone(), Role::Data, config.clone());
        log.recover(last_stop, now).map(|_| log)
    };
    match open(if choice & 8 != 0 { POWER_LOST } else { LastStop::WritesKept }) {
        Ok(log) => exercise(&log, now),
        Err(_) => {
            for files in LogFiles::all(&store).expect("list the logs") {
                let findings = files.check(&mut |_| {}).expect("check a log");
                files.repair(&findings).expect("repair a log");
            }
            exercise(&open(POWER_LOST).expect("open a repaired log"), now);
        }
    }
}

/// Reads the log in every way. Each read may report damage, but none may panic.
fn exercise(log: &Log, now: Timestamp) {
    let bounds = log.bounds().expect("an open log has bounds");
    for offset in [bounds.log_start_offset, Offset(1), bounds.high_watermark + -1] {
        let limit =
            ReadLimit { max_bytes: 100, at_least_one_batch: true, isolation: Isolation::ReadCommitted };
        if let Some(slice) = log.read(offset, limit).ok().and_then(|read| read.records) {
            let served = Batch::parse(&slice.read().expect("read published bytes").into());
            assert!(served.is_ok_and(|batch| batch.is_intact()), "damaged bytes were served");
        }
    }
    let _ = (
        log.find_within(TimeQuery::AtOrAfter(Timestamp(5)), 1 << 20),
        log.find_within(TimeQuery::MaxTimestamp, 1 << 20),
        log.compact(1 << 20, now),
    );
    let mut builder = record::BatchBuilder::new(now);
    builder.push(b"key", Some(b"value"));
    let _ = (log.append_internal(builder.finish(), now), log.enforce_retention(now));
}
