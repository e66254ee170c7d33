//! The broker's assignors. Each is a function of its input alone, in which topics and members are indexes.

mod range;
mod simple;
mod uniform;

use crate::config::Assignor;

/// A topic's index, and a partition of it.
pub(super) type Slot = (usize, i32);

pub(super) struct Candidate<'a> {
    /// In ascending order.
    pub topics: &'a [usize],
    /// What it was last given, as far as that still exists and is subscribed to.
    pub previous: Vec<Slot>,
}

impl Assignor {
    /// The partitions of each member, given how many each topic has.
    pub(super) fn assign(self, topics: &[i32], members: &[Candidate<'_>]) -> Vec<Vec<Slot>> {
        match self {
            Self::Uniform => uniform::assign(topics, members),
            Self::Range => range::assign(topics, members),
            Self::Simple => simple::assign(topics, members),
        }
    }
}

/// For each topic, the members that read it.
fn subscribers(topics: &[i32], members: &[Candidate<'_>]) -> Vec<Vec<usize>> {
    let mut subscribers = vec![Vec::new(); topics.len()];
    for (index, member) in members.iter().enumerate() {
        member.topics.iter().for_each(|topic| subscribers[*topic].push(index));
    }
    subscribers
}

#[cfg(test)]
mod tests;
