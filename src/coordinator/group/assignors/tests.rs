//! What each assignor promises, on seeded groups that change at random.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::{Assignor, MemberSpec, PartitionRef};

struct Round {
    topics: Vec<i32>,
    subscriptions: Vec<Vec<usize>>,
    before: Vec<Vec<PartitionRef>>,
    after: Vec<Vec<PartitionRef>>,
}

impl Round {
    /// The partitions that somebody subscribes to.
    fn wanted(&self) -> Vec<PartitionRef> {
        let topics: BTreeSet<usize> = self.subscriptions.concat().into_iter().collect();
        topics
            .into_iter()
            .flat_map(|topic| (0..self.topics[topic]).map(move |index| (topic, index)))
            .collect()
    }

    fn assigned(&self) -> Vec<PartitionRef> {
        let mut assigned = self.after.concat();
        assigned.sort();
        assigned
    }

    fn spread(&self) -> usize {
        let loads = self.after.iter().map(Vec::len);
        loads.clone().max().unwrap() - loads.min().unwrap()
    }
}

fn for_each_round(assignor: Assignor, are_alike: bool, check: impl Fn(&Round)) {
    for seed in 0..150 {
        let mut rng = Rng::with_seed(seed);
        let mut topics: Vec<i32> = (0..rng.usize(1..5)).map(|_| rng.i32(1..12)).collect();
        let (mut subscriptions, mut after): (Vec<Vec<usize>>, Vec<Vec<PartitionRef>>) =
            (Vec::new(), Vec::new());
        for _ in 0..20 {
            match rng.u8(0..6) {
                0 | 1 if after.len() > 1 => {
                    let leaver = rng.usize(..after.len());
                    drop((subscriptions.remove(leaver), after.remove(leaver)));
                }
                2 if !after.is_empty() => topics[0] += rng.i32(1..4),
                _ => {
                    let place = rng.usize(..=after.len());
                    subscriptions
                        .insert(place, (0..topics.len()).filter(|_| are_alike || rng.bool()).collect());
                    after.insert(place, Vec::new());
                }
            }
            let assign = |before: &[Vec<PartitionRef>]| {
                let members = subscriptions.iter().zip(before);
                let members =
                    members.map(|(topics, previous)| MemberSpec { topics, previous: previous.clone() });
                assignor.assign(&topics, &Vec::from_iter(members))
            };
            let before = std::mem::take(&mut after);
            after = assign(&before);
            for (slots, topics) in after.iter().zip(&subscriptions) {
                assert!(slots.iter().all(|(topic, _)| topics.contains(topic)), "seed {seed}");
            }
            println!("seed {seed}: {topics:?} {subscriptions:?} {before:?} -> {after:?}");
            check(&Round {
                topics: topics.clone(),
                subscriptions: subscriptions.clone(),
                before,
                after: after.clone(),
            });
        }
    }
}

#[test]
fn uniform_levels_like_members_and_moves_as_few_partitions_as_can_be() {
    for_each_round(Assignor::Uniform, true, |round| {
        assert_eq!(round.assigned(), round.wanted());
        assert!(round.spread() <= 1);
        let (total, count) = (round.wanted().len(), round.after.len());
        let over_quota = round.before.iter().filter(|slots| slots.len() > total / count).count();
        let could_stay = round.before.iter().map(|slots| slots.len().min(total / count)).sum::<usize>()
            + over_quota.min(total % count);
        let stayed = round
            .before
            .iter()
            .zip(&round.after)
            .flat_map(|(old, new)| old.iter().filter(|it| new.contains(it)));
        assert_eq!(stayed.count(), could_stay);
    });
}

#[test]
fn uniform_leaves_no_partition_that_a_lighter_subscriber_could_take() {
    for_each_round(Assignor::Uniform, false, |round| {
        assert_eq!(round.assigned(), round.wanted());
        for (light, topics) in round.after.iter().zip(&round.subscriptions) {
            let mut heavier = round.after.iter().filter(|heavy| heavy.len() > light.len() + 1).flatten();
            assert!(!heavier.any(|(topic, _)| topics.contains(topic)));
        }
    });
}

#[test]
fn uniform_mends_a_partition_that_was_given_twice() {
    let member = || MemberSpec { topics: &[0], previous: vec![(0, 0)] };
    assert_eq!(Assignor::Uniform.assign(&[2], &[member(), member()]), [[(0, 0)], [(0, 1)]]);
}

#[test]
fn range_gives_a_member_the_same_run_of_topics_of_one_size() {
    for_each_round(Assignor::Range, false, |round| assert_eq!(round.assigned(), round.wanted()));
    let member = || MemberSpec { topics: &[0, 1], previous: Vec::new() };
    let assigned = Assignor::Range.assign(&[3, 3], &[member(), member()]);
    assert_eq!(assigned, [vec![(0, 0), (0, 1), (1, 0), (1, 1)], vec![(0, 2), (1, 2)]]);
}

#[test]
fn simple_leaves_no_member_idle_and_no_partition_unread() {
    for are_alike in [true, false] {
        for_each_round(Assignor::Simple, are_alike, |round| {
            let mut assigned = round.assigned();
            if are_alike {
                let partitions = round.wanted().len();
                assert_eq!(assigned.len(), round.after.len().div_ceil(partitions) * partitions);
                assert!(round.spread() <= 1);
            }
            assigned.dedup();
            assert_eq!(assigned, round.wanted());
            assert!(
                round
                    .after
                    .iter()
                    .zip(&round.subscriptions)
                    .all(|(slots, topics)| slots.is_empty() == topics.is_empty())
            );
        });
    }
}
