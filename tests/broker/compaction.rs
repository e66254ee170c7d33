//! Compacted topics keep the latest record of each key, at its offset.

use std::collections::{BTreeMap, BTreeSet};
use std::thread;

use testkit::batch::{Batch, Codec, Record};
use testkit::{Client, Ottla, wait_until};

use crate::harness::files::base_offsets;
use crate::harness::{HOUR_MS, STOPS, now_ms, start};

const EAGER: &str = "--set log.cleaner.backoff.ms=5 --set log.retention.check.interval.ms=5";

/// A compacted topic whose clock starts 100 hours ago, and moves only to roll a segment.
struct Table {
    client: Client,
    name: &'static str,
    time: i64,
}

impl Table {
    fn create(ottla: &Ottla, name: &'static str, settings: &[(&str, &str)]) -> Self {
        let mut all = BTreeMap::from([
            ("cleanup.policy", "compact"),
            ("segment.ms", "3600000"),
            ("min.cleanable.dirty.ratio", "0"),
        ]);
        all.extend(settings.iter().copied());
        let mut client = ottla.client();
        client.create_topic(name, 1, &Vec::from_iter(all)).unwrap();
        Self { client, name, time: now_ms() - 100 * HOUR_MS }
    }

    /// Takes records such as `a=1 b=2 a`, of which the last is a tombstone.
    fn batch(&self, records: &str) -> Batch {
        let record = |text: &str| match text.split_once('=') {
            Some((key, value)) => Record::keyed(key, value),
            None => Record::tombstone(text),
        };
        Batch::new(records.split(' ').map(record)).at(self.time)
    }

    fn append(&mut self, batch: &Batch) -> i64 {
        self.client.produce(self.name, 0, batch).unwrap()
    }

    fn write(&mut self, records: &str) {
        self.append(&self.batch(records));
    }

    fn write_in_new_segment(&mut self, records: &str) {
        self.time += 2 * HOUR_MS;
        self.write(records);
    }

    fn set(&mut self, name: &str, value: &str) {
        self.client.set_topic_setting(self.name, name, value).unwrap();
    }

    /// Gives records such as `1:b=2 2:a`, each after its offset.
    fn read(&mut self) -> String {
        let spell = |(offset, record): (i64, Record)| {
            let value = record.value.map(|value| format!("={}", value.escape_ascii()));
            format!("{offset}:{}{}", record.key.unwrap().escape_ascii(), value.unwrap_or_default())
        };
        Vec::from_iter(self.client.read_records(self.name, 0).unwrap().into_iter().map(spell)).join(" ")
    }

    #[track_caller]
    fn wait_for(&mut self, expected: &str) {
        wait_until(expected, || self.read() == expected);
    }
}

/// Returns once a whole round has begun and ended, so that what is still there was kept on purpose.
fn wait_for_a_whole_round(ottla: &Ottla) {
    let mut witness = Table::create(ottla, "witness", &[]);
    witness.write("k=v");
    witness.write_in_new_segment("k=v");
    for offset in 2..5 {
        witness.write_in_new_segment("k=v");
        witness.wait_for(&format!("{}:k=v {offset}:k=v", offset - 1));
    }
    witness.client.delete_topic("witness").unwrap();
}

#[test]
fn the_latest_of_each_key_stays_at_its_offset_also_after_a_restart() {
    for stop in STOPS {
        let mut ottla = start(EAGER);
        let mut table = Table::create(&ottla, "table", &[]);
        table.write("a=1 b=1");
        table.write_in_new_segment("a=2 c=1");
        table.write_in_new_segment("c=2");
        table.write_in_new_segment("b=2 b=3");
        let expected = "1:b=1 2:a=2 4:c=2 5:b=2 6:b=3";
        table.wait_for(expected);

        stop(&mut ottla);
        ottla.restart();
        table.client = ottla.client();

        assert_eq!(table.read(), expected);
        assert_eq!(table.client.offsets("table", 0), Ok(0..7));
        assert_eq!(base_offsets(&ottla, "table-0"), [0, 5]);
    }
}

#[test]
fn a_tombstone_outlives_its_key_by_delete_retention_ms() {
    let ottla = start(EAGER);
    for (name, retention, expected) in
        [("patient", "3600000", "2:a 3:b=2 4:c=1"), ("hasty", "0", "3:b=2 4:c=1")]
    {
        let mut table = Table::create(&ottla, name, &[("delete.retention.ms", retention)]);
        table.write("a=1 b=1 a");
        table.write_in_new_segment("b=2");
        table.wait_for("1:b=1 2:a 3:b=2");

        table.write_in_new_segment("c=1");
        table.wait_for(expected);
    }
}

#[test]
fn records_younger_than_the_minimum_lag_are_left_alone() {
    let ottla = start(EAGER);
    let mut table = Table::create(&ottla, "table", &[("min.compaction.lag.ms", &(99 * HOUR_MS).to_string())]);
    table.write("a=1 a=2");
    table.write_in_new_segment("a=3 a=4");
    table.write_in_new_segment("z=1");

    wait_for_a_whole_round(&ottla);
    assert_eq!(table.read(), "1:a=2 2:a=3 3:a=4 4:z=1");

    table.set("min.compaction.lag.ms", "0");
    table.wait_for("3:a=4 4:z=1");
}

#[test]
fn the_maximum_lag_overrules_the_dirty_ratio_and_reaches_into_the_active_segment() {
    let ottla = start(EAGER);
    let mut table = Table::create(&ottla, "table", &[("min.cleanable.dirty.ratio", "1")]);
    table.write("a=1 a=2");
    table.write_in_new_segment("a=3 a=4");
    wait_for_a_whole_round(&ottla);
    assert_eq!(table.read(), "0:a=1 1:a=2 2:a=3 3:a=4");

    table.set("max.compaction.lag.ms", &HOUR_MS.to_string());
    table.wait_for("3:a=4");
}

#[test]
fn a_mostly_clean_log_waits_until_it_reaches_the_dirty_ratio() {
    let ottla = start(EAGER);
    let mut table = Table::create(&ottla, "table", &[("min.cleanable.dirty.ratio", "0.5")]);
    let long = "x".repeat(500);
    table.write(&format!("a=1 a={long}"));
    table.write_in_new_segment("b=1 b=2");
    table.wait_for(&format!("1:a={long} 2:b=1 3:b=2"));

    table.write_in_new_segment(&format!("c={long}"));
    wait_for_a_whole_round(&ottla);
    assert_eq!(table.read(), format!("1:a={long} 2:b=1 3:b=2 4:c={long}"));

    table.write_in_new_segment("z=1");
    table.wait_for(&format!("1:a={long} 3:b=2 4:c={long} 5:z=1"));
}

#[test]
fn retention_applies_to_a_compacted_topic_only_with_delete_in_its_policy() {
    let ottla = start(EAGER);
    let mut table = Table::create(&ottla, "table", &[("retention.ms", &(50 * HOUR_MS).to_string())]);
    table.write("a=1 a=2");
    table.time = now_ms() - 10 * HOUR_MS;
    table.write("b=1 b=2");
    wait_for_a_whole_round(&ottla);
    assert_eq!(table.read(), "1:a=2 2:b=1 3:b=2");

    table.set("cleanup.policy", "compact,delete");
    wait_until("the old segment to go", || table.client.offsets("table", 0) == Ok(2..4));
    table.write_in_new_segment("z=1");
    table.wait_for("3:b=2 4:z=1");
}

#[test]
fn a_thinned_batch_keeps_its_codec_producer_headers_and_timestamps() {
    let ottla = start(EAGER);
    let mut table = Table::create(&ottla, "table", &[]);
    let id = table.client.new_producer_id().unwrap();
    let mut sent = Vec::new();
    for (number, codec) in (0..).zip(Codec::ALL) {
        let mut batch = table.batch(&format!("{number}=old {number}=new")).compressed(codec);
        (batch.records[1].headers, batch.records[1].timestamp_delta) = (vec![("h".into(), None)], 5);
        sent.push(batch.at(table.time).from_producer(id, 0, 2 * number));
        table.append(&sent[number as usize]);
    }
    table.write_in_new_segment("z=1");
    table.wait_for("1:0=new 3:1=new 5:2=new 7:3=new 9:4=new 11:5=new 12:z=1");

    let essence = |batch: &Batch| {
        let last = batch.records.last().unwrap();
        let time = batch.base_timestamp + last.timestamp_delta;
        (batch.codec.id(), batch.producer_id, batch.base_sequence, time, last.headers.clone())
    };
    let kept = table.client.read_batches("table", 0).unwrap();
    assert_eq!(Vec::from_iter(kept[..6].iter().map(essence)), Vec::from_iter(sent.iter().map(essence)));
}

#[test]
fn more_keys_than_the_cleaner_has_memory_for_take_more_passes() {
    let ottla = start(&format!("{EAGER} --set log.cleaner.dedupe.buffer.size=1000"));
    let mut table = Table::create(&ottla, "table", &[]);
    for number in 0..120 {
        table.write(&format!("{}={number}", number % 40));
    }
    table.write_in_new_segment("z=1");

    let latest = (80..120).map(|number| format!("{number}:{}={number} ", number % 40));
    table.wait_for(&(latest.collect::<String>() + "120:z=1"));
}

#[test]
fn readers_and_writers_carry_on_and_no_reader_misses_a_key() {
    const KEYS: i64 = 20;
    let ottla = start(EAGER);
    let mut table = Table::create(&ottla, "table", &[("internal.segment.bytes", "1000")]);
    let mut reader = ottla.client();
    let write = |table: &mut Table, offset: i64| table.write(&format!("{}={offset}", offset % KEYS));
    (0..KEYS).for_each(|offset| write(&mut table, offset));

    thread::scope(|scope| {
        let reading = scope.spawn(|| {
            let mut first_offsets = BTreeSet::new();
            wait_until("reads across several compactions", || {
                let records = reader.read_records("table", 0).unwrap();
                assert!(records.is_sorted_by(|one, next| one.0 < next.0));
                assert!(
                    records.iter().all(|(offset, record)| record.value == Some(offset.to_string().into()))
                );
                assert!((0..KEYS).all(|key| records.iter().any(|(offset, _)| offset % KEYS == key)));
                first_offsets.insert(records[0].0);
                first_offsets.len() > 5
            });
        });
        for offset in (KEYS..).take_while(|_| !reading.is_finished()) {
            write(&mut table, offset);
            // Slower than the reader, who would otherwise never reach the end.
            table.client.read_batches("table", 0).unwrap();
        }
    });
}

#[test]
fn consumer_offsets_compacts_itself() {
    let small = "--set offsets.topic.num.partitions=1 --set offsets.topic.segment.bytes=2000";
    let mut ottla = start(&format!("--topic orders:2 {small}"));
    let mut client = ottla.client();
    client.find_coordinator("billing").unwrap();
    client.commit("billing", "orders", 1, 7).unwrap();
    for offset in 1..=300 {
        client.commit("billing", "orders", 0, offset).unwrap();
    }

    wait_until("old commits to go", || client.read_records("__consumer_offsets", 0).unwrap().len() < 50);
    ottla.kill();
    ottla.restart();

    assert_eq!([0, 1].map(|index| ottla.client().committed("billing", "orders", index)), [Ok(300), Ok(7)]);
}
