//! kafka-dump-log, on the broker's segment files.

use std::fs;
use std::path::{Path, PathBuf};

use compat_tests::protocol::Record;
use compat_tests::records::in_sequence;
use compat_tests::{Broker, Topic, codecs};
use testkit::batch::{Batch, Codec};
use testkit::wait_until;

use crate::tool::{Tool, values};

/// The segments of a partition, oldest first.
pub fn segment_files(broker: &Broker, topic: &Topic<'_>, partition: i32) -> Vec<PathBuf> {
    let entries = |folder: &Path| fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let partition = entries(&broker.data_dir())
        .map(|folder| folder.join(format!("{}-{partition}", topic.name)))
        .find(|folder| folder.is_dir())
        .expect("the partition's folder");
    let mut files: Vec<PathBuf> = entries(&partition)
        .filter(|file| file.extension().is_some_and(|extension| extension == "log"))
        .collect();
    files.sort();
    files
}

fn dump(files: &[PathBuf]) -> String {
    let files: Vec<&str> = files.iter().map(|file| file.to_str().unwrap()).collect();
    let output =
        Tool::offline("DumpLogSegments").args("--print-data-log --files").arg(files.join(",")).succeeds();
    assert!(!output.contains("invalid bytes") && !output.contains("isvalid: false"), "{output}");
    output
}

fn keyed(key: &str, value: Option<&str>) -> Record {
    Record { key: Some(key.into()), value: value.map(Into::into), ..Record::default() }
}

#[test]
fn a_segment_is_dumped_with_valid_batches_in_every_codec() {
    let broker = Broker::start();
    let topic = broker.create_topic(1);
    let payloads: Vec<String> = (0..10).map(|n| format!("value-{n}")).collect();
    let records = in_sequence(payloads.iter().map(|payload| keyed("key", Some(payload))));
    for (codec, pair) in codecs::ALL.into_iter().zip(records.chunks(2)) {
        topic.append(0, codec, pair);
    }

    let output = dump(&segment_files(&broker, &topic, 0));

    assert_eq!(values(&output, "baseOffset:"), ["0", "2", "4", "6", "8"]);
    assert_eq!(values(&output, "compresscodec:"), ["none", "gzip", "snappy", "lz4", "zstd"]);
    assert_eq!(values(&output, "isvalid:"), ["true"; 5]);
    assert_eq!(values(&output, "payload:"), payloads);
}

#[test]
fn a_compacted_segment_is_dumped_with_the_survivors_at_their_offsets() {
    let broker =
        Broker::start_with(&["log.cleanup.policy=compact", "log.cleaner.backoff.ms=10", "log.roll.hours=1"]);
    let topic = broker.create_topic(1);
    let old = in_sequence([
        keyed("a", Some("a1")),
        keyed("b", Some("b1")),
        keyed("c", Some("c1")),
        keyed("a", Some("a2")),
        keyed("d", Some("d1")),
        keyed("d", Some("d2")),
        keyed("c", None),
    ]);
    topic.append(0, Codec::Gzip, &old[..3]);
    topic.append(0, Codec::Zstd, &old[3..]);
    // Its timestamp rolls the log, and only closed segments are compacted.
    let two_hours_later = old[0].timestamp + 2 * 3_600_000;
    topic.append(0, Codec::None, &[Record { timestamp: two_hours_later, ..keyed("e", Some("e1")) }]);
    wait_until("compaction", || topic.records(0).len() == 5);
    // Readers see the compacted segment before its file takes the place of the old one.
    let stored = || segment_files(&broker, &topic, 0).iter().flat_map(fs::read).flatten().collect();
    wait_until("the compacted file", || {
        Batch::decode_all(stored()).iter().flat_map(Batch::entries).count() == 5
    });

    let output = dump(&segment_files(&broker, &topic, 0)[..1]);

    let records: String = output.split_inclusive('\n').filter(|line| line.starts_with('|')).collect();
    assert_eq!(values(&records, "offset:"), ["1", "3", "5", "6"]);
    assert_eq!(values(&records, "key:"), ["b", "a", "d", "c"]);
    assert_eq!(values(&records, "payload:"), ["b1", "a2", "d2"]);
    assert_eq!(values(&output, "lastOffset:"), ["2", "6"]);
    assert_eq!(values(&output, "compresscodec:"), ["gzip", "zstd"]);
    assert_eq!(values(&output, "isvalid:"), ["true"; 2]);
}
