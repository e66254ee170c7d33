//! The server-side assignors of consumer and share groups. Each is a function of its input alone, in which topics and
//! members are indexes.

mod range;
mod simple;
mod uniform;

use crate::config::Assignor;

/// A topic's index, and a partition of it.
pub(super) type PartitionRef = (usize, i32);

/// One member, as an assignor sees it.
pub(super) struct MemberSpec<'a> {
    /// The topics that the member subscribes to, in ascending order.
    pub topics: &'a [usize],
    /// The member's previous target, without the partitions that no longer exist or are no longer subscribed to.
    pub previous: Vec<PartitionRef>,
}

impl Assignor {
    /// Returns the partitions of each member, given the partition count of each topic.
    pub(super) fn assign(self, topics: &[i32], members: &[MemberSpec<'_>]) -> Vec<Vec<PartitionRef>> {
        match self {
            Self::Uniform => uniform::assign(topics, members),
            Self::Range => range::assign(topics, members),
            Self::Simple => simple::assign(topics, members),
        }
    }
}

/// For each topic, the members that read it.
fn subscribers(topics: &[i32], members: &[MemberSpec<'_>]) -> Vec<Vec<usize>> {
    let mut subscribers = vec![Vec::new(); topics.len()];
    for (index, member) in members.iter().enumerate() {
        for topic in member.topics {
            subscribers[*topic].push(index);
        }
    }
    subscribers
}

#[cfg(test)]
mod tests;
