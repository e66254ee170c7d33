//! The brokers, with their addresses and what they lead.

use super::show::Counted;
use crate::config::Address;
use crate::http::{HttpContext, Services};
use crate::metadata::BrokerState;

pub(in crate::http) struct BrokerRow {
    pub id: i32,
    /// A broker of a cluster has none if it lacks the listener that is this node's first.
    pub address: Option<Address>,
    /// Whether clients are told of it.
    pub is_live: bool,
    pub is_running: bool,
    pub is_paused: bool,
    /// The partitions that the broker leads, of the topics that the caller may describe and that are not internal.
    pub leads: Counted,
    /// Set in a cluster.
    pub member: Option<Member>,
}

pub(in crate::http) struct Member {
    pub state: &'static str,
    pub rack: Option<String>,
    pub is_active_controller: bool,
}

impl Services {
    /// A broker of this process may run and yet be fenced. Of another process, no more is known than whether it is live.
    pub(in crate::http) fn is_running(&self, id: i32) -> bool {
        if self.metadata.config().is_in_process() {
            self.hosts.get(id).is_some()
        } else {
            self.metadata.brokers().is_live(id)
        }
    }

    /// Returns the active controller of a cluster, unless this node has lost touch with it.
    pub(in crate::http) fn active_controller(&self) -> Option<i32> {
        self.quorum.as_ref().filter(|quorum| quorum.is_in_touch())?.active_controller()
    }
}

impl HttpContext {
    pub(in crate::http) fn brokers(&self, services: &Services) -> Vec<BrokerRow> {
        let (brokers, topics) = (services.metadata.brokers(), self.topics(services));
        let partitions =
            topics.iter().filter(|topic| !topic.is_internal()).flat_map(|topic| &topic.partitions);
        let leaders = Vec::from_iter(partitions.filter_map(|partition| partition.leader().0));
        let active_controller = services.active_controller();
        let rows = brokers.ids().enumerate().map(|(index, id)| {
            let registration = brokers.registration(id);
            let address = match &services.quorum {
                Some(_) => brokers.address_of(id, &self.state.ports.listener),
                None => self.state.ports.addresses.get(index),
            };
            BrokerRow {
                id,
                address: address.cloned(),
                is_live: brokers.is_live(id),
                is_running: services.is_running(id),
                is_paused: services.faults.links.is_paused(id),
                leads: Counted(leaders.iter().filter(|leader| **leader == id).count(), "partition"),
                member: registration.map(|registration| Member {
                    state: match registration.state {
                        BrokerState::Active => "active",
                        BrokerState::Fenced => "fenced",
                        BrokerState::ShuttingDown => "stopping",
                    },
                    rack: registration.rack.clone(),
                    is_active_controller: active_controller == Some(id),
                }),
            }
        });
        rows.collect()
    }
}
