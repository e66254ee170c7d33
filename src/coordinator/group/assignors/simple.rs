//! `simple`, for share groups: every partition gets a member and every member a partition, with no more sharing
//! than that takes. Members that read different topics share out each topic apart.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::{MemberSpec, PartitionRef, subscribers};

pub(super) fn assign(topics: &[i32], members: &[MemberSpec<'_>]) -> Vec<Vec<PartitionRef>> {
    let pools: Vec<(Vec<usize>, Vec<usize>)> = match members {
        [first, rest @ ..] if rest.iter().all(|member| member.topics == first.topics) => {
            vec![(first.topics.to_vec(), (0..members.len()).collect())]
        }
        _ => (0..).zip(subscribers(topics, members)).map(|(topic, readers)| (vec![topic], readers)).collect(),
    };
    let mut assigned = vec![Vec::new(); members.len()];
    for (pool, readers) in pools {
        let slots = pool.iter().flat_map(|topic| (0..topics[*topic]).map(|partition| (*topic, partition)));
        let previous = readers.iter().map(|reader| {
            let slots = members[*reader].previous.iter().copied();
            (*reader, slots.filter(|(topic, _)| pool.binary_search(topic).is_ok()).collect())
        });
        for (reader, slots) in share_out(slots.map(|slot| (slot, 0)).collect(), previous.collect()) {
            assigned[reader].extend(slots);
        }
    }
    assigned
}

/// Turns each reader's previous partitions into its new ones. `sharers` has every partition, with a reader count of 0.
fn share_out(
    mut sharers: BTreeMap<PartitionRef, usize>,
    mut readers: Vec<(usize, BTreeSet<PartitionRef>)>,
) -> Vec<(usize, BTreeSet<PartitionRef>)> {
    if sharers.is_empty() {
        return Vec::new();
    }
    let sharing = readers.len().div_ceil(sharers.len());
    let (seats, count) = (sharing * sharers.len(), readers.len());
    let quota = |rank: usize| seats / count + usize::from(rank < seats % count);
    readers.sort_by_key(|(_, held)| Reverse(held.len()));
    for (rank, (_, held)) in readers.iter_mut().enumerate() {
        let mut kept = BTreeSet::new();
        for slot in held.iter() {
            if kept.len() == quota(rank) {
                break;
            }
            if let Some(count) = sharers.get_mut(slot)
                && *count < sharing
            {
                *count += 1;
                kept.insert(*slot);
            }
        }
        *held = kept;
    }
    let mut least_shared: BTreeSet<(usize, PartitionRef)> =
        sharers.into_iter().map(|(slot, count)| (count, slot)).collect();
    for (rank, (_, held)) in readers.iter_mut().enumerate() {
        let others = least_shared.iter().copied().filter(|(_, slot)| !held.contains(slot));
        for (count, slot) in others.take(quota(rank) - held.len()).collect::<Vec<_>>() {
            least_shared.remove(&(count, slot));
            least_shared.insert((count + 1, slot));
            held.insert(slot);
        }
    }
    readers
}
