//! A small blocking Kafka client for the tools. It sends each request to the broker that has to answer it.

mod connection;
mod failure;
mod offsets;
mod stream;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

pub(crate) use self::connection::{Connection, Settings};
pub(crate) use self::failure::{Attempt, Failure, Refusal};
pub(crate) use self::offsets::{EARLIEST, LATEST, Offsets, Partition, by_topic};
use crate::config::Address;
use crate::protocol::messages::metadata_request::MetadataRequestTopic;
use crate::protocol::messages::metadata_response::MetadataResponseTopic;
use crate::protocol::messages::{FindCoordinatorRequest, MetadataRequest, MetadataResponse};
use crate::protocol::{Request, ResponseError, own};

pub(crate) struct Client {
    settings: Settings,
    bootstrap: Connection,
    brokers: BTreeMap<i32, Address>,
    controller: i32,
    connections: BTreeMap<i32, Connection>,
}

pub(crate) struct Coordinator {
    pub id: i32,
    pub address: Address,
}

impl Client {
    pub fn connect(addresses: &[Address], settings: Settings) -> Attempt<Self> {
        let bootstrap = Connection::to_any(addresses, &settings)?;
        let (brokers, connections) = Default::default();
        Ok(Self { settings, bootstrap, brokers, controller: -1, connections })
    }

    /// For the requests that tell the broker how long it may take.
    pub fn timeout_ms(&self) -> i32 {
        self.settings.request_timeout.as_millis().try_into().unwrap_or(i32::MAX)
    }

    /// Repeats a step until the cluster has settled, or the time is up.
    pub fn retry<T>(&mut self, mut step: impl FnMut(&mut Self) -> Attempt<T>) -> Attempt<T> {
        let deadline = self.settings.clock.real_instant() + self.settings.request_timeout;
        loop {
            match step(self) {
                Err(Failure::Refused(refusal)) if refusal.will_pass() => {
                    if self.settings.clock.real_instant() >= deadline {
                        return Err(Failure::NoAnswer(format!(
                            "the cluster is not ready: {}",
                            refusal.error
                        )));
                    }
                    std::thread::sleep(connection::RETRY_PAUSE);
                    self.brokers.clear();
                }
                outcome => return outcome,
            }
        }
    }

    /// These topics, or all of them, by name. Each has an error code of its own.
    pub fn topics(&mut self, names: Option<&[&str]>) -> Attempt<BTreeMap<String, MetadataResponseTopic>> {
        let topics = self.retry(|client| client.metadata(names))?.topics;
        Ok(topics.into_iter().filter_map(|topic| Some((topic.name.as_ref()?.to_string(), topic))).collect())
    }

    fn metadata(&mut self, names: Option<&[&str]>) -> Attempt<MetadataResponse> {
        let topic = |name: &&str| MetadataRequestTopic::default().with_name(Some(own(name).into()));
        let topics = names.map(|names| names.iter().map(topic).collect());
        let request = MetadataRequest::default().with_topics(topics).with_allow_auto_topic_creation(false);
        let response = self.bootstrap.call(&request)?;
        Refusal::check(response.error_code, None)?;
        // Apache Kafka lists no broker while it starts.
        if response.brokers.is_empty() {
            return Err(Refusal::from(ResponseError::LeaderNotAvailable).into());
        }
        let brokers = response.brokers.iter();
        self.brokers = brokers.map(|broker| (broker.node_id.0, address(&broker.host, broker.port))).collect();
        self.controller = response.controller_id.0;
        Ok(response)
    }

    pub fn broker_ids(&mut self) -> Attempt<Vec<i32>> {
        self.learn_brokers()?;
        Ok(self.brokers.keys().copied().collect())
    }

    fn learn_brokers(&mut self) -> Attempt {
        if self.brokers.is_empty() {
            self.metadata(Some(&[]))?;
        }
        Ok(())
    }

    pub fn any_broker(&mut self) -> &mut Connection {
        &mut self.bootstrap
    }

    pub fn broker(&mut self, id: i32) -> Attempt<&mut Connection> {
        self.learn_brokers()?;
        let address = self.brokers.get(&id).ok_or(Refusal::from(ResponseError::LeaderNotAvailable))?;
        // We have reached a lone broker already, and inside its container the advertised address may not work.
        if self.brokers.len() == 1 {
            return Ok(&mut self.bootstrap);
        }
        Ok(match self.connections.entry(id) {
            Entry::Occupied(open) => open.into_mut(),
            Entry::Vacant(slot) => {
                slot.insert(Connection::to_any(std::slice::from_ref(address), &self.settings)?)
            }
        })
    }

    pub fn call_controller<R: Request>(&mut self, request: &R) -> Attempt<R::Response> {
        self.learn_brokers()?;
        self.broker(self.controller)?.call(request)
    }

    pub fn coordinator(&mut self, group: &str) -> Attempt<Coordinator> {
        let found = self.bootstrap.call(&FindCoordinatorRequest::default().with_key(own(group)))?;
        Refusal::check(found.error_code, found.error_message.as_ref())?;
        Ok(Coordinator { id: found.node_id.0, address: address(&found.host, found.port) })
    }

    pub fn call_coordinator<R: Request>(&mut self, group: &str, request: &R) -> Attempt<R::Response> {
        let id = self.coordinator(group)?.id;
        self.broker(id)?.call(request)
    }
}

/// Nothing listens on port 0, so an impossible port fails when it is used.
fn address(host: &str, port: i32) -> Address {
    Address { host: host.into(), port: port.try_into().unwrap_or(0) }
}
