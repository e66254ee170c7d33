//! The console's first page, which shows the addresses, the brokers, the throughput, and the clients with their topics.

use std::collections::BTreeSet;
use std::sync::Arc;

use askama::Template;
use axum::http::HeaderMap;
use axum::http::header::HOST;
use indexmap::IndexMap;

use super::chart::{Chart, Line};
use super::links;
use super::page::{Page, Query, Section};
use super::pager::{Listing, Pager};
use super::show;
use super::show::{Count, Size, Span};
use crate::config::{Address, Protocol};
use crate::http::cluster::clients::ListClients;
use crate::http::cluster::logs::DescribeLog;
use crate::http::view::brokers::BrokerRow;
use crate::http::view::findings;
use crate::http::{HttpContext, Services};
use crate::metrics::Client;
use crate::replica::{Topic, Totals};
use crate::security::{Operation, Resource};

const MAX_FLOWS: usize = 50;
/// The most clients that are named on each side of a topic.
const MAX_IN_FLOW: usize = 6;

/// A topic, with the ids of the clients that have lately written and read it.
struct Flow {
    topic: Arc<Topic>,
    writers: BTreeSet<String>,
    readers: BTreeSet<String>,
}

/// The connections that share a client id, software, address and principal, and so look like one client's.
struct ClientRow {
    client: Client,
    connections: usize,
    age: Span,
}

/// The part of the page that is shown only to callers who may describe the cluster.
struct Activity {
    records: Chart,
    bytes: Chart,
    requests: Count,
    flows: Vec<Flow>,
    clients: Vec<ClientRow>,
    pager: Pager,
}

#[derive(Template)]
#[template(path = "overview.html")]
struct Overview {
    brokers: Vec<BrokerRow>,
    protocol: Protocol,
    http_url: String,
    is_limited: bool,
    topics: Count,
    size: Size,
    /// How many partitions `size` leaves out.
    uncounted: usize,
    groups: Count,
    lacks_groups: bool,
    findings: usize,
    node: Option<i32>,
    active_controller: Option<i32>,
    activity: Option<Activity>,
}

impl Overview {
    fn bootstrap_servers(&self) -> String {
        Vec::from_iter(self.brokers.iter().flat_map(|broker| &broker.address).map(Address::to_string))
            .join(",")
    }

    fn first_address(&self) -> Option<&Address> {
        self.brokers.iter().find(|broker| broker.is_live).or(self.brokers.first())?.address.as_ref()
    }
}

pub(super) async fn show(cx: HttpContext, headers: HeaderMap, Query(listing): Query<Listing>) -> Page {
    // The browser has reached the port under this name, which is the best guess at one that programs can use.
    let host = headers.get(HOST).and_then(|host| host.to_str().ok()).unwrap_or("localhost");
    let ((groups, missing_groups), findings) = (cx.all_group_ids().await, findings::all(&cx).await);
    let show = |services: &Services| {
        let mut topics = cx.topics(services);
        topics.retain(|topic| !topic.is_internal());
        let logs = Vec::from_iter(
            services.ask_about_topics(&topics, DescribeLog { counts_records: false }).into_iter().flatten(),
        );
        let body = Overview {
            brokers: cx.brokers(services),
            protocol: cx.state.ports.protocol,
            http_url: cx.state.ports.url_at(host),
            is_limited: cx.is_limited(),
            topics: Count(topics.len() as i64),
            size: Size(logs.iter().flatten().map(|log| log.size).sum()),
            uncounted: logs.iter().filter(|log| log.is_none()).count(),
            groups: Count(groups.len() as i64),
            lacks_groups: missing_groups.is_some(),
            findings: findings.len(),
            node: cx.cluster_node(),
            active_controller: services.active_controller(),
            activity: cx
                .allows(Operation::Describe, Resource::Cluster)
                .then(|| activity(services, &topics, &listing)),
        };
        cx.page(Section::Overview, "Overview", &body)
    };
    cx.work(show).await
}

fn flows(services: &Services, topics: &[Arc<Topic>]) -> Vec<Flow> {
    let flows =
        topics.iter().zip(services.ask_about_topics(topics, ListClients)).map(|(topic, partitions)| {
            let mut flow = Flow { topic: topic.clone(), writers: BTreeSet::new(), readers: BTreeSet::new() };
            for ids in partitions.into_iter().flatten() {
                flow.writers.extend(ids.writers);
                flow.readers.extend(ids.readers);
            }
            flow
        });
    flows.filter(|flow| !flow.writers.is_empty() || !flow.readers.is_empty()).collect()
}

fn activity(services: &Services, topics: &[Arc<Topic>], listing: &Listing) -> Activity {
    let samples = Vec::from(services.history.traffic.lock().clone());
    let rate = |name: &str, counter: fn(&(Totals, u64)) -> u64| -> Line {
        let rates = samples.iter().zip(samples.iter().skip(1)).map(|((then, before), (time, after))| {
            // The subtraction saturates, because the totals fall when a topic is deleted.
            (
                *time,
                counter(after).saturating_sub(counter(before)) as f64 * 1000.0
                    / (*time - *then).max(1) as f64,
            )
        });
        (name.into(), rates.collect())
    };
    let bytes = vec![
        rate("produced", |(totals, _)| totals.bytes_in),
        rate("fetched", |(totals, _)| totals.bytes_out),
    ];

    let (now, mut clients) = (services.replicas.clock().timestamp(), IndexMap::new());
    for client in services.metrics.clients() {
        let key = (client.id.clone(), client.software.clone(), client.address, client.principal.clone());
        let row = clients.entry(key).or_insert_with(|| ClientRow {
            age: Span(now - client.since),
            client,
            connections: 0,
        });
        row.connections += 1;
    }
    let mut clients = Vec::from_iter(clients.into_values());
    let (shown, pager) = listing.rows(clients.len(), "/console", &[]);
    Activity {
        records: Chart::new(
            "Records a second",
            vec![rate("produced", |(totals, _)| totals.records_in)],
            show::rounded,
        ),
        bytes: Chart::new("Bytes a second", bytes, |bytes| Size(bytes as u64).to_string()),
        requests: Count(
            rate("", |(_, requests)| *requests).1.last().map_or(0, |(_, rate)| rate.round() as i64),
        ),
        flows: flows(services, topics),
        clients: clients.drain(shown).collect(),
        pager,
    }
}
