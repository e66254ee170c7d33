//! The broker's assignors. Each is a function of its input alone, in which topics and members are indexes.

mod range;
mod simple;
mod uniform;

/// A topic's index, and a partition of it.
pub(super) type Slot = (usize, i32);

pub(super) struct Candidate<'a> {
    /// In ascending order.
    pub topics: &'a [usize],
    /// What it was last given, as far as that still exists and is subscribed to.
    pub previous: Vec<Slot>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Assignor {
    Uniform,
    Range,
    /// For share groups.
    Simple,
}

impl Assignor {
    pub fn name(self) -> &'static str {
        match self {
            Self::Uniform => "uniform",
            Self::Range => "range",
            Self::Simple => "simple",
        }
    }

    /// The partitions of each member, given how many each topic has.
    pub fn assign(self, topics: &[i32], members: &[Candidate<'_>]) -> Vec<Vec<Slot>> {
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
