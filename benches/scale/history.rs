//! Start-up after millions of offset commits, beside the same live state written once.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::process::Signal;
use testkit::wait_until;

use crate::common::commits::Committers;
use crate::common::options::Options;
use crate::common::producers::Limit;
use crate::common::server::Server;
use crate::common::table::Target::{AtMost, Beside};
use crate::common::table::{Measure, Table, measure};
use crate::common::topic::Topic;
use crate::common::{MIB, millis};

const GROUPS: usize = 10;
const PARTITIONS: usize = 1000;
/// Longer than the default `log.cleaner.backoff.ms`.
const REST: Duration = Duration::from_secs(20);
const ONCE: &str = "written once";
const OFTEN: &str = "after the commits";

const RUNNING_MEMORY: Measure = measure("Resident memory, still running", "MiB", &[Beside(ONCE)]);
const AFTER_KILL: Measure = measure("Start-up after `kill -9` in mid-flow", "ms", &[Beside(ONCE)]);
const START_UP: Measure = measure("Start-up after a rest and a clean stop", "ms", &[AtMost(2.0, ONCE)]);
const MEMORY: Measure = measure("Resident memory after start-up", "MiB", &[AtMost(1.5, ONCE)]);
const DISK: Measure = measure("Data folder", "MiB", &[Beside(ONCE)]);

pub fn commits(options: &Options) -> Table {
    let (commits, in_words) = options.pick((10_000_000, "Ten million"), (1_000_000, "A million"));
    let title = format!("{in_words} offset commits by {GROUPS} groups on {PARTITIONS} partitions");
    let mut table = Table::new(title, &[ONCE, OFTEN], OFTEN);
    let mut live_bytes = None;
    for (column, requests) in [(ONCE, GROUPS), (OFTEN, commits / PARTITIONS)] {
        let mut server = Server::ottla(&[]);
        let mut committers = Committers::connect(&server, &Topic::create(&server, PARTITIONS), GROUPS);
        committers.run(Limit::requests(requests));
        table.add(RUNNING_MEMORY, column, server.usage().resident_mib());
        let restart = |server: &mut Server, signal| {
            server.stop(signal);
            server.relaunch();
            committers.verify(server);
            millis(server.launched.elapsed())
        };
        table.add(AFTER_KILL, column, restart(&mut server, Signal::KILL));
        let live_bytes = *live_bytes.get_or_insert_with(|| bytes_in(&server.data_dir()));
        let resting = Instant::now();
        wait_until("the cleaner", || {
            bytes_in(&server.data_dir()) <= 2 * live_bytes || resting.elapsed() > REST
        });
        for _ in 0..5 {
            server.usage().wait_until_quiet();
            table.add(START_UP, column, restart(&mut server, Signal::TERM));
            table.add(MEMORY, column, server.usage().resident_mib());
        }
        server.stop(Signal::TERM);
        table.add(DISK, column, bytes_in(&server.data_dir()) as f64 / MIB as f64);
    }
    table
}

fn bytes_in(path: &Path) -> u64 {
    match fs::read_dir(path) {
        Ok(entries) => entries.flatten().map(|entry| bytes_in(&entry.path())).sum(),
        // A file, unless the cleaner has just removed it.
        Err(_) => fs::metadata(path).map_or(0, |file| file.len()),
    }
}
