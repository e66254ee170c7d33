//! The page that shows the trace of recent requests, under `--faults`.

use askama::Template;

use super::page::{Page, Query, Section};
use super::show::{Span, Time, ids};
use crate::faults::TracedRequest;
use crate::http::api::faults::action_json;
use crate::http::api::requests::{TraceQuery, error_names};
use crate::http::{HttpContext, Services, names};

const MAX_ROWS: usize = 200;

#[derive(Template)]
#[template(path = "requests.html")]
struct Requests<'a> {
    query: &'a TraceQuery,
    apis: Vec<String>,
    /// The latest first.
    requests: Vec<TracedRequest>,
}

fn took(request: &TracedRequest) -> Option<Span> {
    request.outcome.as_ref().map(|outcome| Span(outcome.took.as_millis() as i64))
}

fn fault(request: &TracedRequest) -> Option<String> {
    let (rule, action) = request.fault?;
    let origin = rule.map_or("chaos".into(), |id| format!("rule {id}"));
    Some(format!("{origin}: {}", action_json(action).get("action")?.as_str()?))
}

pub(super) async fn list(cx: HttpContext, Query(query): Query<TraceQuery>) -> Page {
    cx.authorize_faults()?;
    let list = |services: &Services| {
        let mut requests = query.find(services, MAX_ROWS)?;
        requests.reverse();
        let apis = services.api_names();
        cx.page(Section::Faults, "Requests", &Requests { query: &query, apis, requests })
    };
    cx.work(list).await
}
