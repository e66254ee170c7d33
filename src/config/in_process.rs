//! The settings of the nodes that `--brokers N` runs in one process: N brokers, and a controller beside them.
//!
//! They all have the same settings. [`Layers::in_process_node`] tells each which node it is.

use std::ops::RangeInclusive;

use super::{Address, Layers, Values};

/// The controller's node id. Clients never hear of it, and no broker can have it.
pub(crate) const CONTROLLER_ID: i32 = -1;
/// Stands where a cluster has its inter-broker listener. The names of real listeners are in upper case.
pub(crate) const IN_PROCESS_LISTENER: &str = "in-process";
const HOST_PREFIX: &str = "broker-";

impl Layers {
    pub fn has_several_brokers(&self) -> bool {
        self.integer("ottla.brokers") > 1
    }

    /// The ids of this process's brokers.
    pub fn broker_ids(&self) -> RangeInclusive<i32> {
        let first = self.node_id();
        first..=first.saturating_add(self.int("ottla.brokers") - 1)
    }

    /// Makes several brokers notice a failure as soon as those of `--cluster` do, unless the settings say otherwise.
    pub fn apply_in_process_defaults(&mut self) {
        if self.has_several_brokers() {
            self.apply_quick_failover();
        }
    }
}

impl Address {
    /// The address by which the other nodes of the process call this broker. No socket has it.
    pub fn in_process(broker_id: i32) -> Self {
        Self { host: format!("{HOST_PREFIX}{broker_id}"), port: 0 }
    }

    pub fn in_process_id(&self) -> Option<i32> {
        self.host.strip_prefix(HOST_PREFIX)?.parse().ok()
    }
}
