//! `/api/faults`: converts fault rules from and to JSON, and explains why an invalid rule is refused.

use std::num::NonZeroU64;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tracing::info;

use crate::faults::{
    Action, Chance, Filter, MAX_DELAY, REGISTRY_API_KEY, Rule, RuleStatus, Subject, TopicFilter,
};
use crate::http::extract::{JsonBody, Path};
use crate::http::names::{api_name, error_name, errors};
use crate::http::{HttpError, HttpState, ServedApi, Services, SharedState};
use crate::metadata::check_topic_name;
use crate::protocol::messages::ApiKey;
use crate::protocol::{StrBytes, whole_match};

/// The longest string that a Kafka request can hold.
const MAX_NAME_BYTES: usize = i16::MAX as usize;

/// A fault rule as the API reads and writes it.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a rule, as a JSON object")]
pub(in crate::http) struct RuleJson {
    api: Option<String>,
    topic: Option<String>,
    partition: Option<i32>,
    group: Option<String>,
    client_id: Option<String>,
    broker: Option<i32>,
    action: ActionName,
    error: Option<String>,
    status: Option<u16>,
    ms: Option<u64>,
    #[serde(default)]
    after: u64,
    times: Option<NonZeroU64>,
    probability: Option<f64>,
    seed: Option<u64>,
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "kebab-case")]
enum ActionName {
    Error,
    Delay,
    Throttle,
    Disconnect,
    LoseReply,
    Rebalance,
    MoveLeaders,
    Crash,
}

pub(super) async fn add(
    State(state): SharedState,
    JsonBody(rule_json): JsonBody<RuleJson>,
) -> Result<Json<Value>, HttpError> {
    state.add_fault(&rule_json).map(Json)
}

impl HttpState {
    pub(in crate::http) fn add_fault(&self, rule_json: &RuleJson) -> Result<Value, HttpError> {
        let rule = rule_json.rule(&self.services).map_err(|problem| HttpError::new(422, problem))?;
        let added = show(self.services.faults.add(rule).map_err(|problem| HttpError::new(409, problem))?);
        info!("added the fault rule {added}");
        Ok(added)
    }
}

pub(super) async fn list(State(state): SharedState) -> Json<Value> {
    Json(state.services.faults.list().into_iter().map(show).collect())
}

pub(super) async fn clear(State(state): SharedState) -> Json<Value> {
    Json(state.services.faults.remove(|_| true).into_iter().map(show).collect())
}

pub(super) async fn delete(
    State(state): SharedState,
    Path(id): Path<String>,
) -> Result<Json<Value>, HttpError> {
    let not_found = || HttpError::new(404, format!("There is no rule {id:?}"));
    let rule_id: u64 = id.parse().map_err(|_| not_found())?;
    let removed = state.services.faults.remove(|other| other == rule_id).pop().ok_or_else(not_found)?;
    Ok(Json(show(removed)))
}

impl RuleJson {
    fn rule(&self, services: &Services) -> Result<Rule, String> {
        let filter = self.filter(services)?;
        let action =
            if filter.api_key == Some(REGISTRY_API_KEY) { self.registry_action()? } else { self.action()? };
        if matches!(action, Action::MoveLeaders | Action::Crash) && !services.is_cluster() {
            return Err("One broker has nobody to hand its partitions to: start ottla with --brokers".into());
        }
        Ok(Rule { filter, action, after: self.after, times: self.times, chance: self.chance()? })
    }

    fn filter(&self, services: &Services) -> Result<Filter, String> {
        let brokers = Vec::from_iter(services.metadata.brokers().ids());
        if let Some(id) = self.broker.filter(|id| !brokers.contains(id)) {
            return Err(format!("There is no broker {id}: the ids are {brokers:?}"));
        }
        if let Some(index) = self.partition.filter(|index| *index < 0) {
            return Err(format!("There is no partition {index}: they count from 0"));
        }
        let name = |field: &str, text: &Option<String>| match text {
            Some(text) if text.len() > MAX_NAME_BYTES => {
                Err(format!("\"{field}\" may have at most {MAX_NAME_BYTES} bytes"))
            }
            _ => Ok(text.clone().map(StrBytes::from)),
        };
        Ok(Filter {
            api_key: self.api.as_deref().map(|api| self.api_key(api, services)).transpose()?,
            topic: name("topic", &self.topic)?.map(topic_filter).transpose()?,
            partition: self.partition,
            group: name("group", &self.group)?,
            client_id: name("client_id", &self.client_id)?,
            broker: self.broker,
        })
    }

    /// Looks up an API by name, and refuses a rule that could never match that API's requests.
    fn api_key(&self, api: &str, services: &Services) -> Result<i16, String> {
        let (key, subjects) = services.api_named(api)?;
        if key == REGISTRY_API_KEY && (self.client_id.is_some() || self.broker.is_some()) {
            return Err(format!("{api} requests have no client id or broker, so the rule would never match"));
        }
        if key == ApiKey::SaslHandshake as i16 || key == ApiKey::SaslAuthenticate as i16 {
            return Err(format!("{api} is part of a login, which no rule can reach"));
        }
        let given = [
            ("topic", Subject::Topic, self.topic.is_some()),
            ("partition", Subject::Partition, self.partition.is_some()),
            ("group", Subject::Group, self.group.is_some()),
        ];
        match given.iter().find(|(_, subject, is_given)| *is_given && !subjects.contains(subject)) {
            Some((field, ..)) => {
                Err(format!("{api} requests name no {field}, so the rule would never match"))
            }
            None => Ok(key),
        }
    }

    fn registry_action(&self) -> Result<Action, String> {
        match (self.action, self.status) {
            (ActionName::Delay, _) => self.action(),
            (ActionName::Error, _) if self.error.is_some() => {
                Err(r#"The registry fails with an HTTP "status", such as 503, and not with an "error""#
                    .into())
            }
            (ActionName::Error, _) if self.ms.is_some() => self.action(),
            (ActionName::Error, None) => Ok(Action::Status(500)),
            (ActionName::Error, Some(status @ 400..=599)) => Ok(Action::Status(status)),
            (ActionName::Error, Some(status)) => {
                Err(format!("\"status\" must be from 400 to 599, not {status}"))
            }
            _ => Err(r#"A rule for the registry has the action "error" or "delay""#.into()),
        }
    }

    fn action(&self) -> Result<Action, String> {
        if self.error.is_some() && self.action != ActionName::Error {
            return Err(r#""error" goes only with "action":"error""#.into());
        }
        if self.ms.is_some() && !matches!(self.action, ActionName::Delay | ActionName::Throttle) {
            return Err(r#""ms" goes only with "action":"delay" or "throttle""#.into());
        }
        if self.status.is_some() {
            return Err(r#""status" goes only with "api":"SchemaRegistry" and "action":"error""#.into());
        }
        match self.action {
            ActionName::Error => {
                let name =
                    self.error.as_ref().ok_or(r#""action":"error" needs "error", with an error's name"#)?;
                look_up("error", name, errors().map(|error| (error_name(error), error)).collect())
                    .map(Action::Error)
            }
            ActionName::Delay => self.duration("delay").map(Action::Delay),
            ActionName::Throttle => self.duration("throttle").map(Action::Throttle),
            ActionName::Disconnect => Ok(Action::Disconnect),
            ActionName::LoseReply => Ok(Action::LoseReply),
            ActionName::Rebalance => Ok(Action::Rebalance),
            ActionName::MoveLeaders => Ok(Action::MoveLeaders),
            ActionName::Crash => Ok(Action::Crash),
        }
    }

    fn duration(&self, action: &str) -> Result<Duration, String> {
        match Duration::from_millis(self.ms.ok_or_else(|| format!(r#""action":"{action}" needs "ms""#))?) {
            time if time > MAX_DELAY => Err(format!("\"ms\" may be at most {}", MAX_DELAY.as_millis())),
            time => Ok(time),
        }
    }

    fn chance(&self) -> Result<Option<Chance>, String> {
        match (self.probability, self.seed) {
            (None, None) => Ok(None),
            (None, Some(_)) => Err(r#""seed" goes only with "probability""#.into()),
            (Some(probability @ 0.0..=1.0), seed) => {
                // A random seed has 32 bits, so that it survives a round trip through JavaScript's numbers.
                Ok(Some(Chance { probability, seed: seed.unwrap_or_else(|| fastrand::u32(..).into()) }))
            }
            (Some(probability), _) => Err(format!("\"probability\" must be from 0 to 1, not {probability}")),
        }
    }
}

/// Reads a topic's name, or else a pattern: a name in which `*` stands for any text, or a regular expression.
fn topic_filter(text: StrBytes) -> Result<TopicFilter, String> {
    let Err(problem) = check_topic_name(&text) else { return Ok(TopicFilter::named(text)) };
    if !text.contains(['*', '?', '+', '|', '[', '(', '{', '\\']) {
        return Err(format!("No topic can be named {text:?}: {problem}"));
    }
    // If every star follows a dot, as in `orders.*`, the text is taken as a regular expression.
    let has_bare_star = text.replace(".*", "").contains('*');
    let expression = if has_bare_star && check_topic_name(&text.replace('*', "x")).is_ok() {
        text.replace('.', r"\.").replace('*', ".*")
    } else {
        text.to_string()
    };
    let pattern =
        whole_match(&expression).map_err(|problem| format!("{text:?} is not a valid pattern: {problem}"))?;
    Ok(TopicFilter { text, pattern: Some(pattern) })
}

/// Returns a rule as JSON, with its id and hits.
pub(in crate::http) fn show(RuleStatus { id, rule, hits }: RuleStatus) -> Value {
    let mut fields = Map::from_iter([("id".into(), id.into())]);
    fields.extend(fields_of(rule_json(&rule)));
    fields.insert("hits".into(), hits.into());
    fields.into()
}

/// Returns a rule as `POST /api/faults` takes it.
pub(crate) fn rule_json(Rule { filter, action, after, times, chance }: &Rule) -> Value {
    let mut fields = fields_of(json!({
        "api": filter.api_key.and_then(api_name),
        "topic": filter.topic.as_ref().map(|topic| topic.text.as_str()),
        "partition": filter.partition,
        "group": filter.group.as_deref(),
        "client_id": filter.client_id.as_deref(),
        "broker": filter.broker,
    }));
    fields.extend(action_json(*action));
    fields.extend(fields_of(json!({
        "after": NonZeroU64::new(*after),
        "times": times,
        "probability": chance.map(|chance| chance.probability),
        "seed": chance.map(|chance| chance.seed),
    })));
    fields.into()
}

pub(in crate::http) fn action_json(action: Action) -> Map<String, Value> {
    fields_of(match action {
        Action::Error(error) => json!({"action": "error", "error": error_name(error)}),
        Action::Status(status) => json!({"action": "error", "status": status}),
        Action::Delay(delay) => json!({"action": "delay", "ms": delay.as_millis() as u64}),
        Action::Throttle(time) => json!({"action": "throttle", "ms": time.as_millis() as u64}),
        Action::Disconnect => json!({"action": "disconnect"}),
        Action::LoseReply => json!({"action": "lose-reply"}),
        Action::Rebalance => json!({"action": "rebalance"}),
        Action::MoveLeaders => json!({"action": "move-leaders"}),
        Action::Crash => json!({"action": "crash"}),
    })
}

/// The fields of an object that are not null.
fn fields_of(object: Value) -> Map<String, Value> {
    let Value::Object(mut fields) = object else { return Map::new() };
    fields.retain(|_, value| !value.is_null());
    fields
}

impl Services {
    pub(in crate::http) fn api_names(&self) -> Vec<String> {
        self.apis.iter().filter_map(|(key, _)| api_name(*key)).collect()
    }

    pub(super) fn api_named(&self, name: &str) -> Result<ServedApi, String> {
        look_up("API", name, self.apis.iter().filter_map(|api| Some((api_name(api.0)?, *api))).collect())
    }
}

/// Finds `requested` in `known`. If it is missing, the error suggests the nearest name.
fn look_up<T: Copy>(kind: &str, requested: &str, known: Vec<(String, T)>) -> Result<T, String> {
    known.iter().find(|(name, _)| name == requested).map(|(_, found)| *found).ok_or_else(|| {
        let requested: String = requested.chars().take(100).collect();
        let distance =
            |name: &&String| strsim::damerau_levenshtein(&name.to_lowercase(), &requested.to_lowercase());
        let nearest = known.iter().map(|(name, _)| name).min_by_key(distance).cloned().unwrap_or_default();
        format!("ottla has no {kind} {requested:?}: the nearest is {nearest}")
    })
}

#[test]
fn a_dot_in_a_name_with_stars_matches_only_a_dot() {
    let matches =
        |pattern: &'static str, topic| topic_filter(pattern.into()).unwrap().pattern.unwrap().is_match(topic);
    assert!(matches("*.dlq", "orders.dlq"));
    assert!(!matches("*.dlq", "orders-dlq"));
    assert!(matches("shop.orders-*", "shop.orders-eu"));
    assert!(!matches("shop.orders-*", "shop_orders-eu"));
    assert!(matches("*.orders.*", "shop.orders.eu"));
    assert!(!matches("*.orders.*", "shop.orders-archive"));
    assert!(matches("shop.orders.*", "shop_orders-eu"), "this one is a regular expression");
}
