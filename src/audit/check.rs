//! Matches a pipeline's outputs to its inputs by key, and finds what is wrong.
//!
//! A key may occur many times, and then there should be as many outputs as inputs. Order and commits are judged only
//! where it is certain which output came from which input, so that a correct pipeline is never blamed.

use std::collections::{BTreeMap, HashMap};

use indexmap::IndexMap;

use super::ledger::{Entry, Ledger, TopicLedger};
use super::{Pipeline, Report};

/// A kind of thing that can be wrong. Its doc comment is its text in `--help`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub(crate) enum Kind {
    /// An input has no output
    Missing,
    /// An input has more than one output
    Doubled,
    /// Two inputs of one partition have swapped places in an output partition
    OutOfOrder,
    /// An input's offset was committed before its output was stored
    EarlyCommit,
}

/// A record, with the name of its topic.
#[derive(Clone, Copy)]
struct Placed<'a> {
    topic: &'a str,
    entry: &'a Entry,
}

/// The inputs and the outputs that stand for each other.
#[derive(Default)]
struct Matched<'a> {
    inputs: Vec<Placed<'a>>,
    outputs: Vec<Placed<'a>>,
}

/// An input, and the first output that certainly came from it.
struct Pair<'a> {
    input: Placed<'a>,
    output: Placed<'a>,
}

pub(super) fn check(ledger: &Ledger, pipeline: &Pipeline, groups: &[String], report: &mut Report) {
    let input = ledger.topic(&pipeline.input);
    report.is_incomplete |= ledger.is_full();
    if ledger.is_full() {
        return;
    }
    report.input_count += input.records.len();
    report.keyless_count += input.records.iter().filter(|entry| entry.key.is_none()).count();

    let mut starts = HashMap::new();
    let mut was_read_before_start = |entry: &Entry| {
        entry.offset
            < *starts
                .entry(entry.partition)
                .or_insert_with(|| input.start_of_pipeline(groups, entry.partition))
    };
    let mut pairs = Vec::new();
    for matched in match_by_key(ledger, pipeline).flat_map(Matched::split_by_value) {
        matched.check_counts(&mut was_read_before_start, report);
        pairs.extend(matched.certain_pairs());
    }
    check_order(&mut pairs, report);
    check_commits(&pairs, input, groups, report);
}

fn match_by_key<'a>(ledger: &'a Ledger, pipeline: &'a Pipeline) -> impl Iterator<Item = Matched<'a>> {
    let keyed = |topic: &'a String| {
        let records = ledger.topic(topic).records.iter();
        records.filter_map(move |entry| Some((entry.key.as_deref()?, Placed { topic, entry })))
    };
    let mut by_key = IndexMap::<&[u8], Matched<'_>>::new();
    for (key, input) in keyed(&pipeline.input) {
        by_key.entry(key).or_default().inputs.push(input);
    }
    for (key, output) in pipeline.outputs.iter().flat_map(keyed) {
        if let Some(matched) = by_key.get_mut(key) {
            matched.outputs.push(output);
        }
    }
    by_key.into_values()
}

impl<'a> Matched<'a> {
    /// If the pipeline has passed a key's values on unchanged, they tell its records apart.
    fn split_by_value(self) -> Vec<Self> {
        if self.inputs.len() == 1 {
            return vec![self];
        }
        let mut by_value = IndexMap::<u64, Self>::new();
        for input in &self.inputs {
            by_value.entry(input.entry.value_hash).or_default().inputs.push(*input);
        }
        for output in &self.outputs {
            let Some(matched) = by_value.get_mut(&output.entry.value_hash) else { return vec![self] };
            matched.outputs.push(*output);
        }
        // A running maximum also puts out only values that came in. With the right count, it must not be taken for a
        // loss and a duplicate.
        let is_even = |matched: &Self| matched.inputs.len() == matched.outputs.len();
        if is_even(&self) && !by_value.values().all(is_even) {
            vec![self]
        } else {
            by_value.into_values().collect()
        }
    }

    fn check_counts(&self, mut was_read_before_start: impl FnMut(&Entry) -> bool, report: &mut Report) {
        let (inputs, outputs) = (self.inputs.len(), self.outputs.len());
        let expected = self.inputs.iter().filter(|input| !was_read_before_start(input.entry)).count();
        report.exempt_count += inputs - expected;
        let describe = || {
            let (key, from) = (self.inputs[0].key(), places(&self.inputs));
            match outputs {
                0 => format!("key {key} from {from} has no output"),
                1 => format!("key {key} from {from} has one output, at {}", places(&self.outputs)),
                _ => format!("key {key} from {from} has {outputs} outputs, at {}", places(&self.outputs)),
            }
        };
        if outputs < expected {
            report.note(Kind::Missing, expected - outputs, describe);
        } else if outputs > inputs {
            report.note(Kind::Doubled, outputs - inputs, describe);
        }
    }

    fn certain_pairs(mut self) -> impl Iterator<Item = Pair<'a>> {
        let is_one_partition = |records: &[Placed<'_>]| {
            records.windows(2).all(|two| two[0].topic_partition() == two[1].topic_partition())
        };
        if self.inputs.len() == 1 {
            self.outputs.sort_by_key(|output| output.entry.stored_at);
        } else if self.inputs.len() == self.outputs.len()
            && is_one_partition(&self.inputs)
            && is_one_partition(&self.outputs)
        {
            self.inputs.sort_by_key(|input| input.entry.offset);
            self.outputs.sort_by_key(|output| output.entry.offset);
        } else {
            self.outputs.clear();
        }
        self.inputs.into_iter().zip(self.outputs).map(|(input, output)| Pair { input, output })
    }
}

/// Kafka orders records only within a partition, so only those that share both an input and an output partition count.
fn check_order(pairs: &mut [Pair<'_>], report: &mut Report) {
    pairs.sort_by_key(|pair| (pair.output.topic_partition(), pair.output.entry.offset));
    let mut furthest = HashMap::new();
    for pair in &*pairs {
        let ahead: &mut &Pair<'_> =
            furthest.entry((pair.input.topic_partition(), pair.output.topic_partition())).or_insert(pair);
        if pair.input.entry.offset >= ahead.input.entry.offset {
            *ahead = pair;
            continue;
        }
        report.note(Kind::OutOfOrder, 1, || {
            let (key, other_key) = (pair.input.key(), ahead.input.key());
            format!(
                "key {key} from {} is at {}, after key {other_key} from {}",
                pair.input, pair.output, ahead.input
            )
        });
    }
}

/// Nothing says which of the input's groups is the pipeline's. Unless the user has named it, one group that always
/// committed in time is taken to be that one.
fn check_commits(pairs: &[Pair<'_>], input: &TopicLedger, groups: &[String], report: &mut Report) {
    let mut early_by_group = BTreeMap::new();
    for (group, commits) in &input.commits {
        report.committing_groups.insert(group.to_string());
        if !groups.is_empty() && !groups.iter().any(|named| named == group.as_str()) {
            continue;
        }
        let early = pairs.iter().filter_map(|pair| {
            let commits = commits.get(&pair.input.entry.partition)?;
            let first_past = commits.partition_point(|(offset, _)| *offset <= pair.input.entry.offset);
            let (offset, committed_at) = commits.get(first_past)?;
            (pair.input.entry.stored_at < *committed_at && *committed_at < pair.output.entry.stored_at)
                .then_some((pair, *offset))
        });
        early_by_group.insert(group.as_str(), Vec::from_iter(early));
    }
    if groups.is_empty() && early_by_group.values().any(Vec::is_empty) {
        let doubtful = early_by_group.iter().filter(|(_, early)| !early.is_empty());
        report.doubtful_groups.extend(doubtful.map(|(group, _)| group.to_string()));
        return;
    }
    for (group, early) in early_by_group {
        for (Pair { input, output }, offset) in early {
            report.note(Kind::EarlyCommit, 1, || {
                format!("group {group:?} committed offset {offset} before key {} from {input} was stored at {output}", input.key())
            });
        }
    }
}

impl<'a> Placed<'a> {
    fn topic_partition(&self) -> (&'a str, i32) {
        (self.topic, self.entry.partition)
    }

    /// The key in quotes, with nothing in it that a terminal would act on.
    fn key(&self) -> String {
        let key = self.entry.key.as_deref().unwrap_or_default();
        match str::from_utf8(key) {
            Ok(text) => format!("{:?}", String::from_iter(text.chars().take(100))),
            Err(_) => format!("0x{:.100}", hex::encode(key)),
        }
    }
}

impl std::fmt::Display for Placed<'_> {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{}-{} offset {}", self.topic, self.entry.partition, self.entry.offset)
    }
}

fn places(records: &[Placed<'_>]) -> String {
    let first = Vec::from_iter(records.iter().take(3).map(Placed::to_string)).join(" and ");
    if records.len() > 3 { format!("{first} and {} more", records.len() - 3) } else { first }
}
