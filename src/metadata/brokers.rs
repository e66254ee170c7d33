//! The brokers that clients see. All of them are this one process, over one copy of the data.

use std::ops::Range;

use crate::config::BrokerConfig;

/// A broker's place among the others, from 0. It is stored in place of the id, which `node.id` can change.
pub(super) type Slot = u8;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Brokers {
    first_id: i32,
    count: Slot,
    /// Has the bit of each slot whose broker is stopped.
    stopped: u32,
}

impl Brokers {
    pub(super) fn new(config: &BrokerConfig) -> Self {
        Self { first_id: config.node_id, count: config.broker_count as Slot, stopped: 0 }
    }

    pub fn count(self) -> usize {
        self.count.into()
    }

    pub fn ids(self) -> impl Iterator<Item = i32> {
        self.slots().map(move |slot| self.id_of(slot))
    }

    pub fn is_live(self, id: i32) -> bool {
        self.slot_of(id).is_some_and(|slot| self.is_live_at(slot))
    }

    /// The broker's position in [`Self::ids`].
    pub fn index_of(self, id: i32) -> Option<usize> {
        self.slot_of(id).map(usize::from)
    }

    pub(super) fn slots(self) -> Range<Slot> {
        0..self.count
    }

    pub(super) fn id_of(self, slot: Slot) -> i32 {
        self.first_id.saturating_add(slot.into())
    }

    pub(super) fn slot_of(self, id: i32) -> Option<Slot> {
        Slot::try_from(id.checked_sub(self.first_id)?).ok().filter(|slot| *slot < self.count)
    }

    pub(super) fn is_live_at(self, slot: Slot) -> bool {
        self.stopped & 1 << slot == 0
    }

    #[cfg(any(feature = "http", test))]
    pub(super) fn with(self, slot: Slot, is_live: bool) -> Self {
        Self { stopped: self.stopped & !(1 << slot) | u32::from(!is_live) << slot, ..self }
    }
}
