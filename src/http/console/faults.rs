//! The Faults page, which lists, adds and deletes fault rules, gives orders to brokers, and moves the clock.

use askama::Template;
use axum::response::Response;
use serde_json::{Map, Value};

use super::form::{Done, Draft, FormResult, Typed, answer, no_such_form};
use super::links;
use super::page::{ErrorPage, Page, Section};
use super::show::Span;
use crate::http::api::{clock, faults};
use crate::http::view::brokers::BrokerRow;
use crate::http::{BrokerOrder, HttpContext, names};

const FILTER_FIELDS: [&str; 6] = ["api", "topic", "partition", "group", "client_id", "broker"];
const TEXT_FIELDS: [&str; 6] = ["api", "topic", "group", "client_id", "action", "error"];
/// The name and the label of each field that takes a whole number, with the least and the most that it may be.
const NUMBER_FIELDS: [(&str, &str, u64, u64); 6] = [
    ("partition", "The partition", 0, i32::MAX as u64),
    ("broker", "The broker", 0, i32::MAX as u64),
    ("status", "The HTTP status", 400, 599),
    ("ms", "The time in ms", 0, crate::faults::MAX_DELAY.as_millis() as u64),
    ("after", "After", 0, u32::MAX as u64),
    ("times", "Times", 1, u32::MAX as u64),
];
const ACTIONS: [(&str, &str); 8] = [
    ("error", "answer with an error"),
    ("delay", "delay"),
    ("throttle", "handle, then throttle"),
    ("disconnect", "disconnect before handling"),
    ("lose-reply", "handle, then lose the reply"),
    ("rebalance", "rebalance the group first"),
    ("move-leaders", "move the leaders first"),
    ("crash", "handle, then crash the broker"),
];

struct RuleRow {
    id: u64,
    filter: Vec<(&'static str, String)>,
    action: String,
    fires: String,
    hits: u64,
    is_spent: bool,
}

#[derive(Template)]
#[template(path = "faults.html")]
struct Faults<'a> {
    brokers: Vec<BrokerRow>,
    rules: Vec<RuleRow>,
    apis: Vec<String>,
    errors: Vec<String>,
    can_move_clock: bool,
    draft: &'a Draft,
}

#[derive(Template)]
#[template(path = "faults_off.html")]
struct FaultsOff {
    is_cluster: bool,
}

pub(super) async fn show(cx: HttpContext, draft: Draft) -> Page {
    let services = &cx.state.services;
    if !services.metadata.config().allows_faults {
        return cx.page(Section::Faults, "Faults", &FaultsOff { is_cluster: services.quorum.is_some() });
    }
    cx.authorize_faults()?;
    let rules = services.faults.list().into_iter().map(|listed| {
        let (id, hits, times) = (listed.id, listed.hits, listed.rule.times);
        let shown = faults::show(listed);
        let field = |name: &str| {
            shown.get(name).map(|value| value.as_str().map_or_else(|| value.to_string(), String::from))
        };
        let action =
            [field("action"), field("error"), field("status"), field("ms").map(|ms| format!("{ms} ms"))];
        let fires = [
            field("after").map(|after| format!("after {after} requests")),
            field("times").map(|times| format!("{times}×")),
            field("probability").map(|chance| format!("with probability {chance}")),
        ];
        let join = |parts: &[Option<String>]| Vec::from_iter(parts.iter().flatten().cloned()).join(" ");
        RuleRow {
            id,
            filter: FILTER_FIELDS.into_iter().filter_map(|name| Some((name, field(name)?))).collect(),
            action: join(&action),
            fires: join(&fires),
            hits,
            is_spent: times.is_some_and(|times| hits >= times.get()),
        }
    });
    let body = Faults {
        brokers: cx.work(|services| cx.brokers(services)).await,
        rules: rules.collect(),
        apis: services.api_names(),
        errors: names::error_names(),
        can_move_clock: cx.state.require_throwaway_data("").is_ok(),
        draft: &draft,
    };
    cx.page(Section::Faults, "Faults", &body)
}

pub(super) async fn submit(cx: HttpContext, typed: Typed) -> Response {
    let result = async {
        cx.authorize_faults()?;
        match typed.text("form") {
            "rule" => _ = cx.state.add_fault(&read_rule(&typed)?)?,
            "delete" => {
                let id: Option<u64> = typed.number("id", "The rule")?;
                cx.state.services.faults.remove(|other| Some(other) == id);
            }
            "broker" => _ = cx.state.order(typed.text("id"), read_order(&typed)?).await?,
            "clock" => return advance(&cx, typed.text("by")).await,
            _ => return no_such_form(),
        }
        Ok(Done::Go(links::FAULTS.into()))
    };
    let result = result.await;
    answer(typed, result, |draft| show(cx, draft)).await
}

fn read_order(typed: &Typed) -> Result<BrokerOrder, ErrorPage> {
    Ok(match typed.text("do") {
        "start" => BrokerOrder::Start,
        "stop" => BrokerOrder::Stop,
        "kill" => BrokerOrder::Kill,
        "pause" => BrokerOrder::Pause,
        "resume" => BrokerOrder::Resume,
        _ => return Err(ErrorPage::refused("A broker takes no such order.")),
    })
}

async fn advance(cx: &HttpContext, by: &str) -> FormResult {
    let unreadable =
        || ErrorPage::refused(format!("The time cannot be {by:?}. Give it a unit, as in 8d or 1h30m."));
    let by_ms = clock::parse_millis(by).ok_or_else(unreadable)?;
    clock::advance_by(&cx.state, by_ms).await?;
    Ok(Done::Stay(format!("Everything is now {} older.", Span(by_ms))))
}

/// Makes the rule that `POST /api/faults` would take. That route's messages speak of JSON, so what a person may well get
/// wrong is caught here, in the form's own words.
fn read_rule(typed: &Typed) -> Result<faults::RuleJson, ErrorPage> {
    let texts = TEXT_FIELDS.into_iter().filter(|name| typed.is_filled(name));
    let mut fields = Map::from_iter(texts.map(|name| (name.into(), typed.text(name).into())));
    for (name, label, least, most) in NUMBER_FIELDS.into_iter().filter(|(name, ..)| typed.is_filled(name)) {
        let number = typed.text(name).parse().ok().filter(|number| (least..=most).contains(number));
        let refuse = || ErrorPage::refused(format!("{label} must be a whole number from {least} to {most}."));
        fields.insert(name.into(), number.ok_or_else(refuse)?.into());
    }
    if typed.is_filled("probability") {
        let chance =
            typed.text("probability").parse::<f64>().ok().filter(|chance| (0.0..=1.0).contains(chance));
        let refuse = || ErrorPage::refused("The probability must be a number from 0 to 1, such as 0.5.");
        fields.insert("probability".into(), chance.ok_or_else(refuse)?.into());
    }
    let (action, is_registry) = (typed.text("action"), typed.text("api") == "SchemaRegistry");
    let (needs_error, needs_time) =
        (action == "error" && !is_registry, ["delay", "throttle"].contains(&action));
    let mistakes = [
        (
            is_registry && !["error", "delay"].contains(&action),
            "The registry can only answer with an error, or delay.",
        ),
        (needs_error && !typed.is_filled("error"), "Name the error to answer with."),
        (
            !needs_error && typed.is_filled("error"),
            "An error's name goes only with answering a Kafka request with an error.",
        ),
        (needs_time && !typed.is_filled("ms"), "Give the time in ms."),
        (!needs_time && typed.is_filled("ms"), "A time goes only with a delay or a throttle."),
        (
            typed.is_filled("status") && !(is_registry && action == "error"),
            "An HTTP status goes only with an error from the SchemaRegistry.",
        ),
    ];
    if let Some((_, advice)) = mistakes.into_iter().find(|(is_made, _)| *is_made) {
        return Err(ErrorPage::refused(advice));
    }
    serde_json::from_value(Value::Object(fields)).map_err(|_| ErrorPage::refused("Choose an action."))
}
