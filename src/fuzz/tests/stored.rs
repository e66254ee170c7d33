use std::fs;
use std::path::{Path, PathBuf};

use bytes::{Buf, Bytes};

use super::{Seed, samples, try_seeds};
use crate::fuzz::stored::PARSERS;
use crate::record::Batch;
use crate::storage::JOURNALS;

const INTERNAL_TOPICS: [(&str, &str); 3] = [
    ("__consumer_offsets", "groups"),
    ("__transaction_state", "transactions"),
    ("__share_group_state", "shares"),
];

fn push_piece(input: &mut Vec<u8>, piece: &[u8]) {
    input.extend(u16::try_from(piece.len()).unwrap().to_be_bytes());
    input.extend(piece);
}

fn folders_under(folder: &Path) -> Vec<PathBuf> {
    let mut folders = Vec::new();
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).filter(|path| path.is_dir())
    {
        folders.extend(folders_under(&path));
        folders.push(path);
    }
    folders.sort();
    folders
}

/// The keys and values of a sample's log, if it is a journal or a coordinator's partition.
fn seed_of_log(folder: &Path) -> Option<Seed> {
    let name = folder.file_name()?.to_str()?;
    let coordinator = INTERNAL_TOPICS.iter().find(|(topic, _)| name.starts_with(topic));
    let parser = JOURNALS.into_iter().find(|journal| *journal == name).or(coordinator.map(|found| found.1))?;
    let mut segment = Bytes::from(fs::read(folder.join("00000000000000000000.log")).ok()?);
    let mut input = Vec::new();
    while let Ok(batch) = Batch::parse(&segment) {
        segment.advance(batch.header.size as usize);
        if batch.header.is_control() {
            continue;
        }
        for record in batch.records().unwrap().iter().map(Result::unwrap) {
            push_piece(&mut input, record.key.unwrap());
            push_piece(&mut input, record.value.unwrap_or_default());
        }
    }
    Some((parser, input))
}

/// The sample's snapshot and frames, without their headers.
fn seed_of_quorum() -> Seed {
    const FRAME_HEADER_BYTES: usize = 20;
    let read = |name: &str| fs::read(samples().join("format-2-quorum/quorum").join(name)).unwrap();
    let (mut input, mut log) = (Vec::new(), Bytes::from(read("log")));
    push_piece(&mut input, &read("snapshot")[4..]);
    while log.has_remaining() {
        let length = log.split_to(FRAME_HEADER_BYTES).get_u32();
        push_piece(&mut input, &log.split_to(length as usize));
    }
    ("quorum", input)
}

#[test]
fn no_stored_record_panics_and_what_is_written_of_one_reads_back() {
    let mut seeds = Vec::from_iter(folders_under(&samples()).iter().filter_map(|folder| seed_of_log(folder)));
    seeds.push(seed_of_quorum());
    try_seeds("stored", PARSERS, &seeds, 8);
}
