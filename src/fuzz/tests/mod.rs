//! The fuzz targets on seeded input: valid samples with a few bytes changed, and plain noise.

#[cfg(feature = "http")]
mod http;
mod message;
#[cfg(feature = "http")]
mod schema;
mod settings;
mod stored;

use fastrand::Rng;
use testkit::batch::{Batch, Codec, Record};

use super::{Harness, Parser, batch, pick, recovery};
use crate::protocol::messages::ApiKey;

fn mutate(rng: &mut Rng, bytes: &mut Vec<u8>) {
    for _ in 0..rng.usize(..4) {
        let at = rng.usize(..bytes.len().max(1));
        match rng.u8(..8) {
            _ if bytes.is_empty() => return,
            0 => bytes.truncate(at),
            1 => bytes.insert(at, rng.u8(..)),
            2 => bytes[at] = [0, 0x7f, 0x80, 0xff][rng.usize(..4)],
            _ => bytes[at] ^= 1 << rng.u8(..8),
        }
    }
}

fn sample_batch(rng: &mut Rng) -> Batch {
    let record = |_| Record {
        headers: vec![("h".into(), None)],
        ..Record::keyed([rng.u8(..3)], vec![7; rng.usize(..40)])
    };
    let records: Vec<Record> = (0..3).map(record).collect();
    Batch::new(records).at(1000).compressed(Codec::ALL[rng.usize(..Codec::ALL.len())])
}

/// With `OTTLA_FUZZ_CORPUS` set, the inputs are also saved there, to start the fuzzer from.
fn keep(target: &str, index: usize, input: &[u8]) {
    if let Some(corpus) = std::env::var_os("OTTLA_FUZZ_CORPUS") {
        let folder = std::path::Path::new(&corpus).join(target);
        std::fs::create_dir_all(&folder).unwrap();
        std::fs::write(folder.join(index.to_string()), input).unwrap();
    }
}

/// A valid input, with the name of the parser that it is for.
type Seed = (&'static str, Vec<u8>);

/// Checks that each seed is accepted, or the fuzzer would start from nothing, and then tries mutations of each.
fn try_seeds(target: &str, parsers: &[Parser], seeds: &[Seed], mutations: usize) {
    for (name, _) in parsers {
        assert!(seeds.iter().any(|(parser, _)| parser == name), "{name} has no seed");
    }
    let (mut inputs, mut refused) = (Vec::new(), Vec::new());
    for (name, seed) in seeds {
        // The build may be without this parser's cargo feature.
        let Some(choice) = parsers.iter().position(|(parser, _)| parser == name) else { continue };
        let input = [&[choice as u8], &seed[..]].concat();
        keep(target, inputs.len(), &input);
        if !pick(parsers, &input) {
            refused.push(format!("{name}: {:.200}", seed.escape_ascii().to_string()));
        }
        inputs.push(input);
    }
    assert!(refused.is_empty(), "these seeds were refused:\n{}", refused.join("\n"));

    let mut rng = Rng::with_seed(4);
    for input in inputs {
        for _ in 0..mutations {
            let mut mutated = input[1..].to_vec();
            mutate(&mut rng, &mut mutated);
            mutated.insert(0, input[0]);
            let outcome = std::panic::catch_unwind(|| pick(parsers, &mutated));
            assert!(outcome.is_ok(), "{target} panicked on b\"{}\"", mutated.escape_ascii());
        }
    }
}

fn samples() -> std::path::PathBuf {
    testkit::repository_root().join("tests/samples")
}

/// Small numbers make counts and lengths that fit, and the others are what overflow an allocation.
fn noisy_request(rng: &mut Rng, key: ApiKey, version: i16) -> Vec<u8> {
    let mut frame = [(key as i16).to_be_bytes(), version.to_be_bytes(), [0, 0], [0, 7], [0, 0]].concat();
    frame.extend((key.request_header_version(version) == 2).then_some(0));
    let pieces: [&[u8]; 12] = [
        &[0],
        &[0],
        &[1],
        &[2],
        &[2, b'a'],
        &[0, 1, b'a'],
        &[0, 0, 0, 0],
        &[0, 0, 0, 1],
        &[0, 0, 0, 1],
        &[0xff, 0xff],
        &[0x7f, 0xff, 0xff, 0xff],
        &[0xff, 0xff, 0xff, 0xff, 0x07],
    ];
    let variety = rng.usize(4..=pieces.len());
    (0..rng.usize(..60)).for_each(|_| frame.extend(pieces[rng.usize(..variety)]));
    frame
}

#[test]
fn no_request_panics_or_allocates_by_what_it_declares() {
    let (mut rng, mut answered) = (Rng::with_seed(1), 0);
    for key in ApiKey::iter() {
        let mut harness = Harness::new();
        for version in key.valid_versions().min..=key.valid_versions().max {
            for _ in 0..150 {
                let frame = noisy_request(&mut rng, key, version);
                let allocated = allocation_counter::measure(|| {
                    if harness.call(&frame).is_some() {
                        answered += 1;
                        keep("request", answered, &frame);
                    }
                });
                assert!(allocated.bytes_max < 4 << 20, "{frame:02x?} took {} bytes", allocated.bytes_max);
            }
        }
    }
    assert!(answered > 1000, "only {answered} requests got as far as a handler");
}

#[test]
fn no_batch_panics_and_an_accepted_one_reads_back() {
    let mut rng = Rng::with_seed(2);
    for index in 0..3000 {
        let sample = sample_batch(&mut rng);
        let mut payload = sample.encode()[61..].to_vec();
        mutate(&mut rng, &mut payload);
        let mut input = [&[rng.u8(..)], &sample.encode_with_payload(&payload)[..]].concat();
        if rng.bool() {
            mutate(&mut rng, &mut input);
        }
        keep("batch", index, &input);
        batch(&input);
    }
}

#[test]
fn no_segment_panics_and_any_can_be_repaired() {
    let mut rng = Rng::with_seed(3);
    for index in 0..1000 {
        let mut input = vec![rng.u8(..)];
        for base_offset in [0, 3, 6] {
            input.extend(Batch { base_offset, ..sample_batch(&mut rng) }.encode());
        }
        mutate(&mut rng, &mut input);
        keep("recovery", index, &input);
        recovery(&input);
    }
}
