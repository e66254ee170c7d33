//! The HTTP port, without its sockets: the registry, the API and the console, with the fault rules, fixtures, searches
//! and forms that they read, and the questions that other nodes ask.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, to_bytes};
use axum::http::header::CONTENT_TYPE;
use axum::http::{Method, Request};
use parking_lot::Mutex;
use tokio::runtime::Runtime;
use tokio::time::timeout;
use uuid::Uuid;

use super::{Parser, new_runtime, new_store, pick, small_broker};
use crate::broker::Parts;
use crate::config::Listener;
use crate::http::HttpService;
use crate::security::{Caller, Principal};
use crate::storage::Watchdog;

/// A request may ask to wait, and is dropped after this long. So this target finds no handler that waits for ever.
const PATIENCE: Duration = Duration::from_millis(200);
/// The broker is replaced after a request that has changed it, and after this many in any case.
const REQUESTS_PER_BROKER: usize = 500;
/// What each broker starts with.
pub(super) const FIXTURE: &str = r#"{"topic": "orders", "partitions": 2}
{"subject": "orders-value", "schema": {"type": "record", "name": "Order", "fields": [{"name": "id", "type": "int"}]}}
{"topic": "orders", "partition": 0, "key": "o-1", "value": {"id": 1}}
{"topic": "orders", "partition": 0, "key": "o-2", "value": {"id": 2}, "headers": {"trace": "abc"}}
{"group": "billing", "topic": "orders", "offset": 1}
"#;
/// In a peer's question, this stands for the id of `orders`, which is random.
pub(super) const TOPIC_ID: &[u8] = b"TOPIC";
/// The second byte of a peer's question if it is `Kind::Forward`, `Kind::Append` or `Kind::DeleteRecords`.
const WRITING_QUESTIONS: [u8; 3] = [0, 1, 17];

pub(super) const PARSERS: &[Parser] = &[
    ("route", |input| with_broker(|broker| route(broker, input))),
    ("fault", |rule| with_broker(|broker| broker.call("POST", "/api/faults", rule))),
    ("fixture", |file| with_broker(|broker| load_and_dump(broker, file))),
    ("peer", |question| with_broker(|broker| broker.answer_peer(question))),
];

/// Answers one request.
pub fn http(input: &[u8]) {
    pick(PARSERS, input);
}

fn with_broker(work: impl FnOnce(&mut Broker) -> bool) -> bool {
    static BROKER: Mutex<Option<Broker>> = Mutex::new(None);
    let mut kept = BROKER.lock();
    let mut broker = kept.take().unwrap_or_else(Broker::new);
    let is_accepted = work(&mut broker);
    broker.requests += 1;
    if !broker.is_changed && broker.requests < REQUESTS_PER_BROKER {
        *kept = Some(broker);
    }
    is_accepted
}

/// The first line has the method and the address, and the rest is the body.
fn route(broker: &mut Broker, input: &[u8]) -> bool {
    let mut parts = input.splitn(2, |byte| *byte == b'\n');
    let line = String::from_utf8_lossy(parts.next().unwrap_or_default());
    let Some((method, address)) = line.split_once(' ') else { return false };
    broker.call(method, address, parts.next().unwrap_or_default())
}

fn load_and_dump(broker: &mut Broker, file: &[u8]) -> bool {
    broker.call("POST", "/api/load", file) && broker.call("GET", "/console/topics/orders/fixture", &[])
}

struct Broker {
    service: Arc<HttpService>,
    topic_id: Uuid,
    requests: usize,
    is_changed: bool,
    _watchdog: Watchdog,
    runtime: Runtime,
}

impl Broker {
    fn new() -> Self {
        let config = small_broker(&[("ottla.faults", "true")]);
        let listeners = Listener::all(&config.layers).expect("the default listener");
        let (parts, runtime) =
            (Parts::open(new_store(), config).expect("open an empty folder"), new_runtime());
        let watchdog = parts.store.gate.attach(runtime.handle().clone(), 1).expect("start the watchdog");
        // Nobody receives the port's commands, so a reset fails at once.
        let (service, _) = HttpService::new(parts.http_services(false), &listeners, None, Vec::new());

        let load = request_of("POST", "/api/load", FIXTURE.as_bytes()).expect("a valid request");
        assert!(runtime.block_on(is_accepted(&service, load)), "the fixture was refused");
        let topic_id = parts.replicas.topic("orders").expect("the fixture's topic").id;
        Self { service, topic_id, requests: 0, is_changed: false, _watchdog: watchdog, runtime }
    }

    /// Returns whether the request was accepted. One that waits has been.
    fn call(&mut self, method: &str, address: &str, body: &[u8]) -> bool {
        let Some(request) = request_of(method, address, body) else { return false };
        let is_read = request.method() == Method::GET;
        let answer = async { timeout(PATIENCE, is_accepted(&self.service, request)).await };
        let is_accepted = self.runtime.block_on(answer).unwrap_or(true);
        self.is_changed |= is_accepted && !is_read;
        is_accepted
    }

    fn answer_peer(&mut self, question: &[u8]) -> bool {
        self.is_changed |= question.get(1).is_some_and(|kind| WRITING_QUESTIONS.contains(kind));
        let mut question = question.to_vec();
        if let Some(start) = question.windows(TOPIC_ID.len()).position(|window| window == TOPIC_ID) {
            let id = postcard::to_stdvec(&self.topic_id.as_u128()).expect("encode a number");
            question.splice(start..start + TOPIC_ID.len(), id);
        }
        let answer = async { timeout(PATIENCE, self.service.answer_peer(question.into())).await };
        // An answer is a `Result`, whose first byte is 1 for an error.
        !self.runtime.block_on(answer).is_ok_and(|answer| answer.starts_with(&[1]))
    }
}

fn request_of(method: &str, address: &str, body: &[u8]) -> Option<Request<Body>> {
    let is_form = address.starts_with("/console");
    let content_type = if is_form { "application/x-www-form-urlencoded" } else { "application/json" };
    let request = Request::builder().method(method).uri(address).header(CONTENT_TYPE, content_type);
    let caller = Caller { principal: Principal::anonymous().clone(), address: Ipv4Addr::LOCALHOST.into() };
    request.extension(caller).body(body.to_vec().into()).ok()
}

/// Reads the whole response, since some are written only as they are read.
async fn is_accepted(service: &HttpService, request: Request<Body>) -> bool {
    let (head, body) = service.call(request).await.into_parts();
    to_bytes(body, usize::MAX).await.is_ok() && head.status.as_u16() < 400
}
