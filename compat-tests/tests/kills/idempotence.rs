//! The broker is killed while it takes records and offset commits.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use testkit::{Ottla, wait_until};

use crate::commits::{self, Commits};
use crate::records::{self, Records};
use crate::{SMALL_INTERNAL_SEGMENTS, drift, rounds, seeded_rng};

const MAX_COMMITS_IN_A_ROUND: usize = 10_000;

#[test]
fn what_was_acknowledged_survives_kills_once_and_in_order() {
    kill_under_load(&[]);
}

#[test]
fn what_was_acknowledged_survives_kills_once_and_in_order_with_fsync() {
    kill_under_load(&["--fsync"]);
}

fn kill_under_load(flags: &[&str]) {
    let mut broker = Ottla::start(&[flags, &SMALL_INTERNAL_SEGMENTS].concat());
    // Checkpoints are written by the background flush, which has to come round between two kills.
    let settings = [("internal.segment.bytes", "131072"), ("flush.ms", "20")];
    broker.client().create_topic(records::TOPIC, records::PARTITIONS, &settings).unwrap();
    broker.client().create_topic(commits::TOPIC, commits::PARTITIONS, &[]).unwrap();
    let (mut records, mut commits) = (Records::connect(&broker), Commits::connect(&broker));
    let (mut rng, mut interrupted) = (seeded_rng(), 0);

    for _ in 0..rounds() {
        wait_until("a commit to be acknowledged", || commits.commit_next());
        let is_killed = AtomicBool::new(false);
        std::thread::scope(|scope| {
            records.send_until_acknowledged(1);
            scope.spawn(|| {
                for _ in (0..MAX_COMMITS_IN_A_ROUND).take_while(|_| !is_killed.load(SeqCst)) {
                    commits.commit_next();
                }
            });
            records.send_until_acknowledged(rng.usize(100..300));
            drift(&mut rng);
            broker.kill();
            is_killed.store(true, SeqCst);
            broker.restart();
            interrupted += usize::from(records.count_unacknowledged() > 0);
        });
        commits.assert_none_lost(&broker);
    }

    records.assert_each_stored_once_in_order(&broker);
    let folder = find_folder(&broker.data_dir(), &format!("{}-0", records::TOPIC)).expect("a partition");
    let files = fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path());
    let segments = files.filter(|path| path.extension().is_some_and(|end| end == "log")).count();
    assert!(segments as u64 > rounds(), "only {segments} segments: the load is too light to test rolls");
    wait_until("the load to have caused a checkpoint", || folder.join("checkpoint").exists());
    println!(
        "{flags:?}: {} kills, {interrupted} with records unanswered; {} records, {} commits, {segments} \
         segments in partition 0",
        rounds(),
        records.acknowledged,
        commits.acknowledged,
    );
}

fn find_folder(within: &Path, name: &str) -> Option<PathBuf> {
    let mut paths = fs::read_dir(within).ok()?.map(|entry| entry.unwrap().path());
    paths.find_map(|path| if path.ends_with(name) { Some(path) } else { find_folder(&path, name) })
}
