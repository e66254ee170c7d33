//! A data folder that was written in each format, which every later version must open whole.
//!
//! Never change a sample. For a new format, or new records in one, add a story and run this with
//! `OTTLA_NEW_SAMPLE` set to the name of its sample.

mod access;
mod groups;
mod names;
mod schemas;
mod settings;
mod topics;

use std::fs;
use std::path::PathBuf;

use testkit::{Ottla, repository_root};

use crate::harness::files::copy;
use crate::harness::{start, stop};

const TIME: i64 = 1_700_000_000_000;
const FOREVER: (&str, &str) = ("retention.ms", "-1");

fn sample_dir(sample: &str) -> PathBuf {
    repository_root().join("tests/samples").join(sample)
}

/// Stops the broker, and replaces its folder with a sample.
fn put_sample(ottla: &mut Ottla, sample: &str) {
    stop(ottla);
    fs::remove_dir_all(ottla.data_dir()).unwrap();
    copy(&sample_dir(sample), &ottla.data_dir());
}

fn assert_opens_whole(ottla: &mut Ottla, assert_whole: fn(&Ottla)) {
    ottla.restart();
    assert_whole(ottla);
    assert!(!ottla.has_warned() && !ottla.log().contains("rebuilt"), "{}", ottla.log());
}

/// What this version writes opens whole, and so does the sample that an earlier one wrote.
fn check_story(sample: &str, fill: fn(&Ottla), assert_whole: fn(&Ottla)) {
    check_story_with("", sample, fill, assert_whole);
}

fn check_story_with(args: &str, sample: &str, fill: fn(&Ottla), assert_whole: fn(&Ottla)) {
    let mut ottla = start(&format!("--set log.cleaner.backoff.ms=10 {args}"));
    fill(&ottla);
    stop(&mut ottla);
    if std::env::var_os("OTTLA_NEW_SAMPLE").is_some_and(|name| name == sample) {
        copy(&ottla.data_dir(), &sample_dir(sample));
    }
    assert_opens_whole(&mut ottla, assert_whole);

    let mut ottla = start(args);
    put_sample(&mut ottla, sample);
    assert_opens_whole(&mut ottla, assert_whole);
}
