//! The `uniform` assignor, which puts balance first and stickiness second. Kafka's counterpart is `UniformAssignor`.
//!
//! In the end no partition could go to another of its subscribers that has at least two fewer. Where all
//! members read the same topics, their loads differ by one at most, and no fewer partitions could have moved.

use std::collections::{BTreeMap, BTreeSet};

use super::{MemberSpec, PartitionRef};

/// The assignment as it is being built, with the members ranked by how many partitions they have.
struct Loads<'a> {
    members: &'a [MemberSpec<'a>],
    /// Each member's partitions, by topic.
    held: Vec<BTreeMap<usize, Vec<i32>>>,
    counts: Vec<usize>,
    /// Pairs of partition count and member, so that the least loaded member comes first.
    ranking: BTreeSet<(usize, usize)>,
}

pub(super) fn assign(topics: &[i32], members: &[MemberSpec<'_>]) -> Vec<Vec<PartitionRef>> {
    let mut loads = Loads {
        members,
        held: vec![BTreeMap::new(); members.len()],
        counts: Vec::new(),
        ranking: BTreeSet::new(),
    };
    let mut is_free: Vec<Vec<bool>> = topics.iter().map(|count| vec![true; *count as usize]).collect();
    let mut reader_counts = vec![0; topics.len()];
    for (index, member) in members.iter().enumerate() {
        for &(topic, partition) in &member.previous {
            // A classic leader may have given a partition to two members.
            if is_free[topic][partition as usize] {
                is_free[topic][partition as usize] = false;
                loads.held[index].entry(topic).or_default().push(partition);
            }
        }
        loads.counts.push(loads.held[index].values().map(Vec::len).sum());
        for topic in member.topics {
            reader_counts[*topic] += 1;
        }
    }
    loads.ranking = loads.counts.iter().copied().zip(0..).collect();

    // The topics with the least choice of readers go first.
    let mut order: Vec<usize> = (0..topics.len()).collect();
    order.sort_by_key(|topic| reader_counts[*topic]);
    for topic in order {
        for partition in (0..topics[topic]).filter(|partition| is_free[topic][*partition as usize]) {
            let lightest = loads.ranking.iter().find(|(_, member)| loads.reads(*member, topic)).copied();
            if let Some((_, member)) = lightest {
                loads.give(member, (topic, partition));
            }
        }
    }
    while loads.level() {}

    let slots =
        |(topic, partitions): (usize, Vec<i32>)| partitions.into_iter().map(move |index| (topic, index));
    loads.held.into_iter().map(|held| held.into_iter().flat_map(slots).collect()).collect()
}

impl Loads<'_> {
    fn reads(&self, member: usize, topic: usize) -> bool {
        self.members[member].topics.binary_search(&topic).is_ok()
    }

    /// The last topic that the giver holds and the taker subscribes to. The shorter of the two lists is searched.
    fn topic_to_pass(&self, giver: usize, taker: usize) -> Option<usize> {
        let (held, read) = (&self.held[giver], self.members[taker].topics);
        if held.len() <= read.len() {
            held.keys().rfind(|topic| self.reads(taker, **topic)).copied()
        } else {
            read.iter().rfind(|topic| held.contains_key(topic)).copied()
        }
    }

    fn recount(&mut self, member: usize, count: usize) {
        self.ranking.remove(&(std::mem::replace(&mut self.counts[member], count), member));
        self.ranking.insert((count, member));
    }

    fn give(&mut self, member: usize, (topic, partition): PartitionRef) {
        self.held[member].entry(topic).or_default().push(partition);
        self.recount(member, self.counts[member] + 1);
    }

    /// Makes one balancing pass, in which the most loaded member always gives first. Returns whether anything moved.
    fn level(&mut self) -> bool {
        let (mut givers, mut has_moved) = (self.ranking.clone(), false);
        while let Some((_, giver)) = givers.pop_last() {
            let lighter = self.ranking.iter().take_while(|(count, _)| count + 1 < self.counts[giver]);
            let wanted = lighter
                .map(|(_, taker)| *taker)
                .find_map(|taker| Some((taker, self.topic_to_pass(giver, taker)?)));
            let Some((taker, topic)) = wanted else { continue };
            let mut partitions = self.held[giver].remove(&topic).unwrap_or_default();
            if let Some(partition) = partitions.pop() {
                self.give(taker, (topic, partition));
            }
            if !partitions.is_empty() {
                self.held[giver].insert(topic, partitions);
            }
            self.recount(giver, self.counts[giver] - 1);
            givers.insert((self.counts[giver], giver));
            has_moved = true;
        }
        has_moved
    }
}
