//! Kafka's requests, from the frame to the reply.

use std::cell::RefCell;
use std::task::{Context, Waker};

use bytes::Bytes;
use tokio::runtime::Runtime;

use super::{new_runtime, new_store, reaches_outside, small_broker};
use crate::api::{KafkaApis, Peer, Reply, dispatch};
use crate::broker::Parts;
use crate::config::{Layers, Listener, Overrides};
use crate::metadata::NewTopic;
use crate::protocol::messages::BrokerId;
use crate::storage::complete_now;

/// The broker is replaced after this many requests, so that its state stays small.
const REQUESTS_PER_BROKER: usize = 500;

/// A broker with no sockets, and one topic, `a`.
pub(crate) struct Harness {
    pub apis: KafkaApis,
    pub peer: Peer,
    runtime: Runtime,
    requests: usize,
}

impl Harness {
    pub fn new() -> Self {
        let parts = Parts::open(new_store(), small_broker(&[])).expect("open an empty folder");
        complete_now(parts.controller.create_topics(
            &[NewTopic {
                name: "a".into(),
                layout: parts.metadata.image().spread(2, 1),
                overrides: Ok(Overrides::new()),
            }],
            false,
        ));
        let peer = Peer {
            has_reached_advertised_address: false.into(),
            activity: Default::default(),
            parked: false.into(),
            throttle_time_ms: 0.into(),
            has_positions_from_before_reset: false.into(),
            connection_id: 0,
            client_host: "/::1".into(),
            address: std::net::Ipv6Addr::LOCALHOST.into(),
            port: 1,
            principal: Default::default(),
            has_token_login: false.into(),
            broker_id: BrokerId(1),
            listener: Listener::all(&Layers::default()).expect("the default listener").remove(0).into(),
            advertised_host: "host".into(),
            advertised_ports: [1].into(),
        };
        Self { apis: parts.kafka_apis(), peer, runtime: new_runtime(), requests: 0 }
    }

    /// Handles a frame, without its size. `None` if it is refused, or would wait for another client.
    pub fn call(&mut self, frame: &[u8]) -> Option<Reply> {
        self.requests += 1;
        let mut call = dispatch(&self.apis, &self.peer, Bytes::copy_from_slice(frame)).ok()?;
        let reply = self.runtime.block_on(async {
            match call.answer.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
                std::task::Poll::Pending if call.parks => None,
                std::task::Poll::Pending => Some(call.answer.await),
                std::task::Poll::Ready(reply) => Some(reply),
            }
        });
        reply?.ok()
    }
}

/// Decodes and handles one request.
pub fn request(frame: &[u8]) {
    if reaches_outside(frame) {
        return;
    }
    thread_local!(static HARNESS: RefCell<Harness> = RefCell::new(Harness::new()));
    HARNESS.with_borrow_mut(|harness| {
        if harness.requests >= REQUESTS_PER_BROKER {
            *harness = Harness::new();
        }
        harness.call(frame);
    });
}
