//! A small blocking Kafka client for the command-line tools, in the role of Kafka's `Admin`. It routes each request to
//! the leader, coordinator or controller that has to answer it.
//!
//! A `Client` owns its bootstrap connection and at most one more to each broker. Every wait has a deadline.

mod configs;
mod connection;
mod copy_schemas;
mod discovery;
mod error;
mod fetch;
mod groups;
mod http;
mod member;
mod offsets;
mod produce;
mod reconnect;
mod registry;
mod stream;
mod topics;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

pub(crate) use self::configs::ResourceType;
pub(crate) use self::connection::{Connection, Settings};
pub(crate) use self::copy_schemas::copy_schemas;
pub(crate) use self::discovery::RegistrySettings;
pub(crate) use self::error::{ApiError, ToolError, ToolResult};
pub(crate) use self::fetch::{Cursor, Fetcher};
pub(crate) use self::member::Member;
pub(crate) use self::offsets::{EARLIEST, LATEST, Offsets, TopicPartition, by_topic};
pub(crate) use self::produce::Sender;
pub(crate) use self::registry::RegistryClient;
use crate::clock::Clock;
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
    /// Where to connect again: the addresses that the user gave, and those of a cluster with several brokers.
    seeds: Vec<Address>,
    advertised: Vec<Address>,
    known_leaders: BTreeMap<TopicPartition, i32>,
    /// Whether fetches and latest offsets stop at open transactions, as with `isolation.level=read_committed`.
    pub reads_committed: bool,
}

pub(crate) struct Coordinator {
    pub id: i32,
    pub address: Address,
}

impl Client {
    pub fn connect(addresses: &[Address], settings: Settings) -> ToolResult<Self> {
        let bootstrap = Connection::to_any(addresses, &settings)?;
        let (brokers, connections, advertised, known_leaders) = Default::default();
        Ok(Self {
            settings,
            bootstrap,
            brokers,
            controller: -1,
            connections,
            seeds: addresses.into(),
            advertised,
            known_leaders,
            reads_committed: false,
        })
    }

    pub fn clock(&self) -> &Clock {
        &self.settings.clock
    }

    /// Returns the timeout for the requests that tell the broker how long it may take.
    pub fn timeout_ms(&self) -> i32 {
        self.settings.request_timeout.as_millis().try_into().unwrap_or(i32::MAX)
    }

    /// Repeats `step` with fresh metadata while it fails with a retriable error, until the request timeout.
    pub fn retry<T>(&mut self, mut step: impl FnMut(&mut Self) -> ToolResult<T>) -> ToolResult<T> {
        let deadline = self.settings.clock.real_instant() + self.settings.request_timeout;
        loop {
            let problem = match step(self) {
                Err(ToolError::Refused(refusal)) if refusal.is_retriable() => {
                    format!("the cluster is not ready: {}", refusal.error)
                }
                Err(ToolError::Unreachable(problem)) => problem,
                outcome => return outcome,
            };
            if self.settings.clock.real_instant() >= deadline {
                return Err(ToolError::NoAnswer(problem));
            }
            std::thread::sleep(connection::RETRY_BACKOFF);
            self.brokers.clear();
        }
    }

    /// Returns the metadata of the named topics, or of all topics. The caller must check each topic's error code.
    pub fn topics(&mut self, names: Option<&[&str]>) -> ToolResult<BTreeMap<String, MetadataResponseTopic>> {
        let topics = self.retry(|client| client.metadata(names))?.topics;
        Ok(topics.into_iter().filter_map(|topic| Some((topic.name.as_ref()?.to_string(), topic))).collect())
    }

    fn metadata(&mut self, names: Option<&[&str]>) -> ToolResult<MetadataResponse> {
        let topic = |name: &&str| MetadataRequestTopic::default().with_name(Some(own(name).into()));
        let topics = names.map(|names| names.iter().map(topic).collect());
        let request = MetadataRequest::default().with_topics(topics).with_allow_auto_topic_creation(false);
        let response = self.bootstrap.call(&request)?;
        ApiError::check(response.error_code, None)?;
        // Apache Kafka lists no broker while it starts.
        if response.brokers.is_empty() {
            return Err(ApiError::from(ResponseError::LeaderNotAvailable).into());
        }
        let brokers = response.brokers.iter();
        self.brokers = brokers.map(|broker| (broker.node_id.0, address(&broker.host, broker.port))).collect();
        if self.brokers.len() > 1 {
            self.advertised = self.brokers.values().cloned().collect();
        }
        self.controller = response.controller_id.0;
        Ok(response)
    }

    pub fn broker_ids(&mut self) -> ToolResult<Vec<i32>> {
        self.learn_brokers()?;
        Ok(self.brokers.keys().copied().collect())
    }

    fn learn_brokers(&mut self) -> ToolResult {
        if self.brokers.is_empty() {
            self.metadata(Some(&[]))?;
        }
        Ok(())
    }

    pub fn any_broker(&mut self) -> &mut Connection {
        &mut self.bootstrap
    }

    pub fn broker(&mut self, id: i32) -> ToolResult<&mut Connection> {
        self.learn_brokers()?;
        let address = self.brokers.get(&id).ok_or(ApiError::from(ResponseError::LeaderNotAvailable))?;
        // A single broker is the one that the bootstrap connection reaches. That connection is reused, because the
        // advertised address may not work from inside the broker's container.
        if self.brokers.len() == 1 {
            return Ok(&mut self.bootstrap);
        }
        Ok(match self.connections.entry(id) {
            Entry::Occupied(open) => open.into_mut(),
            Entry::Vacant(slot) => {
                let settings = Settings { waits_for_start: false, ..self.settings.clone() };
                let connection = Connection::to_any(std::slice::from_ref(address), &settings);
                slot.insert(connection.map_err(|error| ToolError::Unreachable(error.to_string()))?)
            }
        })
    }

    pub fn call_controller<R: Request>(&mut self, request: &R) -> ToolResult<R::Response> {
        self.learn_brokers()?;
        self.broker(self.controller)?.call(request)
    }

    pub fn coordinator(&mut self, group: &str) -> ToolResult<Coordinator> {
        let found = self.bootstrap.call(&FindCoordinatorRequest::default().with_key(own(group)))?;
        ApiError::check(found.error_code, found.error_message.as_ref())?;
        Ok(Coordinator { id: found.node_id.0, address: address(&found.host, found.port) })
    }

    pub fn call_coordinator<R: Request>(&mut self, group: &str, request: &R) -> ToolResult<R::Response> {
        let id = self.coordinator(group)?.id;
        self.broker(id)?.call(request)
    }
}

/// A port that is out of range becomes 0. Nothing listens there, so the address fails only if it is used.
fn address(host: &str, port: i32) -> Address {
    Address { host: host.into(), port: port.try_into().unwrap_or(0) }
}
