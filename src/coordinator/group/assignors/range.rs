//! `range`: each topic is cut into consecutive runs, so topics of one size can be joined partition by partition.

use super::{MemberSpec, PartitionRef, subscribers};

pub(super) fn assign(topics: &[i32], members: &[MemberSpec<'_>]) -> Vec<Vec<PartitionRef>> {
    let mut assigned = vec![Vec::new(); members.len()];
    for (topic, readers) in subscribers(topics, members).iter().enumerate() {
        let (count, mut partitions) = (topics[topic] as usize, 0..topics[topic]);
        for (rank, member) in readers.iter().enumerate() {
            let quota = count / readers.len() + usize::from(rank < count % readers.len());
            assigned[*member].extend(partitions.by_ref().take(quota).map(|partition| (topic, partition)));
        }
    }
    assigned
}
