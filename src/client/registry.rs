//! The tools' client for the REST API of ottla's schema registry or Confluent's. It remembers the schemas that records
//! name, and it does not connect until it is asked for one.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use hyper::{Method, StatusCode};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};
use uuid::Uuid;

use super::http::HttpClient;
use crate::record_json::{FoundSchema, Part, SchemaId, SchemaSource, SourceError};
use crate::schema::{
    Compatibility, CompatibilityLevel, DEFAULT_CONTEXT, Definition, Format, Metadata, Reference, RuleSet,
    Schema, SubjectVersion, context_of, has_other_message_indexes, qualify,
};

const MAX_CACHED_SCHEMAS: usize = 1000;
/// A request that the registry cannot serve just now is sent this many times.
const MAX_ATTEMPTS: u32 = 5;
const RETRY_BACKOFF: Duration = Duration::from_millis(100);
const HOW_TO_NAME_ONE: &str = "Give its URL with --schema-registry";

pub(crate) struct RegistryClient {
    /// `None` if there is no registry.
    http: Option<HttpClient>,
    /// The cluster that the registry must turn out to belong to. Where ports are forwarded, as a container's are, the
    /// port that the broker named may lead to another broker.
    unconfirmed_cluster_id: Option<String>,
    /// The topic whose records are being read or written, which tells the context of their ids.
    topic: Option<String>,
    /// The context of each topic that has needed one.
    contexts: HashMap<String, Arc<str>>,
    /// Schemas by their context and id.
    schemas: HashMap<(Arc<str>, SchemaId), Option<FoundSchema>>,
    latest: HashMap<String, Option<(i32, Arc<Schema>)>>,
}

/// A request that failed, with Confluent's error code or else the HTTP status, or 0 if there was no answer.
pub(crate) struct RequestError {
    code: u64,
    pub message: String,
}

impl RequestError {
    fn unanswered(message: String) -> Self {
        Self { code: 0, message }
    }

    fn no_registry() -> Self {
        Self::unanswered(format!("there is no schema registry. {HOW_TO_NAME_ONE}"))
    }

    fn is_forbidden(&self) -> bool {
        self.code == 403 || self.code / 100 == 403
    }

    pub fn is_incompatible(&self) -> bool {
        self.code == 409 || self.code / 100 == 409
    }
}

impl From<RequestError> for String {
    fn from(error: RequestError) -> Self {
        error.message
    }
}

/// A schema as any of the registry's routes shows it.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct SchemaResponse {
    subject: Option<String>,
    id: Option<i32>,
    guid: Option<String>,
    #[serde(default)]
    version: i32,
    #[serde(default)]
    schema_type: Format,
    schema: String,
    #[serde(default)]
    references: Vec<Reference>,
    metadata: Option<Metadata>,
    rule_set: Option<RuleSet>,
}

impl SchemaResponse {
    fn into_version(self) -> SubjectVersion {
        SubjectVersion {
            version: self.version,
            id: self.id.unwrap_or_default(),
            guid: self.guid.and_then(|guid| guid.parse().ok()),
            definition: Definition {
                format: self.schema_type,
                text: self.schema,
                references: self.references,
                metadata: self.metadata,
                rule_set: self.rule_set,
            },
            is_deleted: false,
        }
    }
}

/// One of the subjects that have a schema, with the number of that version.
#[derive(Deserialize)]
pub(crate) struct SchemaUse {
    pub subject: String,
    pub version: i32,
}

impl RegistryClient {
    pub fn absent() -> Self {
        let (contexts, schemas, latest) = Default::default();
        Self { http: None, unconfirmed_cluster_id: None, topic: None, contexts, schemas, latest }
    }

    pub(super) fn new(http: HttpClient, unconfirmed_cluster_id: Option<String>) -> Self {
        Self { http: Some(http), unconfirmed_cluster_id, ..Self::absent() }
    }

    pub fn require(&self) -> Result<(), RequestError> {
        self.http.as_ref().map(drop).ok_or_else(RequestError::no_registry)
    }

    /// Makes ids mean what they do in this topic's records.
    pub fn for_topic(&mut self, topic: &str) -> &mut Self {
        if self.topic.as_deref() != Some(topic) {
            self.topic = Some(topic.into());
        }
        self
    }

    /// Returns the context in which the registry finds the topic's subjects, or else the default one.
    pub fn context_of_topic(&mut self) -> Result<Arc<str>, String> {
        if let Some(known) = self.topic.as_ref().and_then(|topic| self.contexts.get(topic)) {
            return Ok(known.clone());
        }
        let Some(topic) = self.topic.clone() else { return Ok(DEFAULT_CONTEXT.into()) };
        let mut found = None;
        for part in [Part::Value, Part::Key] {
            let path = format!("/subjects/{}/versions/latest", escape(&part.subject(&topic)));
            found = match self.get::<SchemaResponse>(&path) {
                // A caller may have the right to read a schema by its id, but none to the topic's own subjects.
                Err(error) if error.is_forbidden() => None,
                answer => answer?.and_then(|response| response.subject),
            };
            if found.is_some() {
                break;
            }
        }
        let context = Arc::<str>::from(context_of(found.as_deref().unwrap_or_default()));
        self.contexts.insert(topic, context.clone());
        Ok(context)
    }

    /// Lists a subject's versions, oldest first, with those that are soft-deleted.
    pub fn versions(&mut self, subject: &str) -> Result<Vec<SubjectVersion>, String> {
        let path = format!("/subjects/{}/versions", escape(subject));
        let mut all: Vec<i32> = self.get(&format!("{path}?deleted=true"))?.unwrap_or_default();
        all.sort();
        let live: Vec<i32> = self.get(&path)?.unwrap_or_default();
        let read = |number: i32| {
            Ok(SubjectVersion { is_deleted: !live.contains(&number), ..self.version(subject, number)? })
        };
        all.into_iter().map(read).collect()
    }

    pub(super) fn version(&mut self, subject: &str, number: i32) -> Result<SubjectVersion, String> {
        let path = format!("/subjects/{}/versions/{number}?deleted=true", escape(subject));
        self.require_schema(&path)
    }

    /// Returns a schema as a version whose number means nothing.
    pub fn without_subject(&mut self, id: i32) -> Result<SubjectVersion, String> {
        self.require_schema(&format!("/schemas/ids/{id}"))
    }

    /// Returns the schema that has an id in the subject's context.
    pub(super) fn in_context_of(&mut self, subject: &str, id: i32) -> Result<Option<Definition>, String> {
        Ok(self
            .get_schema(&path_of_id(context_of(subject), id))?
            .map(|response| response.into_version().definition))
    }

    pub fn uses_of(&mut self, id: i32) -> Result<Vec<SchemaUse>, String> {
        Ok(self.get(&format!("/schemas/ids/{id}/versions?deleted=true"))?.unwrap_or_default())
    }

    pub fn compatibility(&mut self, subject: &str) -> Result<Compatibility, String> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Config {
            compatibility_level: Option<CompatibilityLevel>,
        }
        let mut level = |query: &str| {
            let config: Option<Config> = self.get(&format!("/config/{}{query}", escape(subject)))?;
            Ok::<_, String>(config.and_then(|config| config.compatibility_level))
        };
        Ok(Compatibility { own: level("")?, in_force: level("?defaultToGlobal=true")?.unwrap_or_default() })
    }

    /// Sets the subject's own level, or removes it.
    pub fn set_compatibility(
        &mut self,
        subject: &str,
        level: Option<CompatibilityLevel>,
    ) -> Result<(), String> {
        let path = format!("/config/{}", escape(subject));
        let _: IgnoredAny = match level {
            Some(level) => self.call(&Method::PUT, &path, &json!({"compatibility": level}).to_string())?,
            None => self.call(&Method::DELETE, &path, "")?,
        };
        Ok(())
    }

    /// Lets the subject take Avro schemas with invalid names or defaults, at the level that it has now.
    pub fn stop_validating(&mut self, subject: &str) -> Result<(), String> {
        let body =
            json!({"compatibility": self.compatibility(subject)?.in_force, "validateNewSchemas": false});
        let path = format!("/config/{}", escape(subject));
        Ok(self.call::<IgnoredAny>(&Method::PUT, &path, &body.to_string()).map(drop)?)
    }

    pub fn register(
        &mut self,
        subject: &str,
        definition: &Definition,
    ) -> Result<SubjectVersion, RequestError> {
        let body = body_of(definition).to_string();
        let path = format!("/subjects/{}", escape(subject));
        let _: IgnoredAny = self.call(&Method::POST, &format!("{path}/versions"), &body)?;
        // Confluent's registry before 8.0 answers a registration with the id alone.
        Ok(self.call::<SchemaResponse>(&Method::POST, &path, &body)?.into_version())
    }

    pub fn delete_version(&mut self, subject: &str, version: i32) -> Result<(), String> {
        let path = format!("/subjects/{}/versions/{version}", escape(subject));
        Ok(self.call::<IgnoredAny>(&Method::DELETE, &path, "").map(drop)?)
    }

    fn find(&mut self, id: SchemaId) -> Result<Option<FoundSchema>, String> {
        if matches!(id, SchemaId::Id(..0)) {
            return Ok(None);
        }
        let key = (self.context_of_topic()?, id);
        if let Some(known) = self.schemas.get(&key) {
            return Ok(known.clone());
        }
        let found = match id {
            SchemaId::Id(id) => self.get_schema(&path_of_id(&key.0, id))?.map(|response| (id, response)),
            SchemaId::Guid(guid) => self.get_by_guid(guid)?,
        };
        let found = match found {
            Some((id, response)) => {
                Some(FoundSchema { id: Some(id), schema: self.compile(&key.0, id, response)? })
            }
            None => None,
        };
        if self.schemas.len() == MAX_CACHED_SCHEMAS {
            self.schemas.clear();
        }
        self.schemas.insert(key, found.clone());
        Ok(found)
    }

    fn get_by_guid(&mut self, guid: Uuid) -> Result<Option<(i32, SchemaResponse)>, String> {
        #[derive(Deserialize)]
        struct ContextId {
            id: i32,
        }
        let response = match self.get_schema(&format!("/schemas/guids/{guid}")) {
            // A registry from before GUIDs lacks the route.
            Err(RequestError { code: 404, .. }) | Ok(None) => return Ok(None),
            Ok(Some(response)) => response,
            Err(error) => return Err(error.into()),
        };
        if let Some(id) = response.id {
            return Ok(Some((id, response)));
        }
        let ids: Vec<ContextId> = self.get(&format!("/schemas/guids/{guid}/ids"))?.unwrap_or_default();
        Ok(ids.first().map(|first| (first.id, response)))
    }

    fn get_schema(&mut self, path: &str) -> Result<Option<SchemaResponse>, RequestError> {
        self.get(path)?.map(|response| self.with_true_message_indexes(path, response)).transpose()
    }

    fn require_schema(&mut self, path: &str) -> Result<SubjectVersion, String> {
        let response = self.call(&Method::GET, path, "")?;
        Ok(self.with_true_message_indexes(path, response)?.into_version())
    }

    /// Replaces a Protobuf schema's text with its descriptor, if records name its messages by other indexes than the text
    /// gives them. That happens where ottla 0.1.0 stored the entry of a map as `map<K, V>`.
    fn with_true_message_indexes(
        &mut self,
        path: &str,
        mut response: SchemaResponse,
    ) -> Result<SchemaResponse, RequestError> {
        if response.schema_type != Format::Protobuf || !response.schema.contains("map<") {
            return Ok(response);
        }
        let separator = if path.contains('?') { '&' } else { '?' };
        match self.call::<SchemaResponse>(&Method::GET, &format!("{path}{separator}format=serialized"), "") {
            Ok(other) if has_other_message_indexes(&response.schema, &other.schema) => {
                response.schema = other.schema
            }
            Err(unanswered @ RequestError { code: 0, .. }) => return Err(unanswered),
            // Not every registry can make a descriptor.
            _ => {}
        }
        Ok(response)
    }

    fn compile(&mut self, context: &str, id: i32, response: SchemaResponse) -> Result<Arc<Schema>, String> {
        let fetch = |to: &Reference| Ok(self.version(&qualify(context, &to.subject), to.version)?.definition);
        let compiled = response.into_version().definition.compile(fetch);
        compiled.map(Arc::new).map_err(|why| format!("cannot use schema {id}: {why}"))
    }

    /// Returns `None` if the registry says that it has no such thing. A bare 404 is an error, since it comes from a URL
    /// that is not a registry's.
    pub(super) fn get<T: DeserializeOwned>(&mut self, path: &str) -> Result<Option<T>, RequestError> {
        if self.http.is_none() {
            return Ok(None);
        }
        match self.call(&Method::GET, path, "") {
            Err(error) if error.code / 100 == 404 => Ok(None),
            answered => answered.map(Some),
        }
    }

    pub(super) fn call<T: DeserializeOwned>(
        &mut self,
        method: &Method,
        path: &str,
        body: &str,
    ) -> Result<T, RequestError> {
        let http = self.http.as_mut().ok_or_else(RequestError::no_registry)?;
        if let Some(cluster_id) = &self.unconfirmed_cluster_id {
            let advise = |problem: String| {
                let advice = "or use --schema-registry off to leave schemas out";
                RequestError::unanswered(format!("{problem}. {HOW_TO_NAME_ONE}, {advice}"))
            };
            let identity: Value =
                request(http, &Method::GET, "/v1/metadata/id", "").map_err(|error| advise(error.message))?;
            if identity["scope"]["clusters"]["kafka-cluster"] != **cluster_id {
                return Err(advise(format!("the schema registry at {} is another broker's", http.url)));
            }
            self.unconfirmed_cluster_id = None;
        }
        request(http, method, path, body)
    }
}

fn request<T: DeserializeOwned>(
    http: &mut HttpClient,
    method: &Method,
    path: &str,
    body: &str,
) -> Result<T, RequestError> {
    let registry = format!("the schema registry at {}", http.url);
    let mut attempts = 0;
    let (status, answer) = loop {
        let (status, answer) = http
            .send(method, path, body)
            .map_err(|cause| RequestError::unanswered(format!("cannot reach {registry}: {cause}")))?;
        attempts += 1;
        if attempts == MAX_ATTEMPTS || !(status.is_server_error() || status == StatusCode::TOO_MANY_REQUESTS)
        {
            break (status, answer);
        }
        std::thread::sleep(RETRY_BACKOFF * attempts);
    };
    if status.is_success() {
        return serde_json::from_slice(&answer).map_err(|error| {
            RequestError::unanswered(format!("{registry} gave an unusable answer: {error}"))
        });
    }
    let error: Value = serde_json::from_slice(&answer).unwrap_or_default();
    let reason = error["message"].as_str().map(|message| format!(": {message:.2000}")).unwrap_or_default();
    let code = error["error_code"].as_u64().unwrap_or(status.as_u16().into());
    Err(RequestError { code, message: format!("{registry} answered {status}{reason}") })
}

pub(super) fn body_of(Definition { format, text, references, metadata, rule_set }: &Definition) -> Value {
    let mut body = json!({"schemaType": format, "schema": text, "references": references});
    // Other registries than Confluent's may refuse these fields, even as null.
    for (name, part) in [("metadata", json!(metadata)), ("ruleSet", json!(rule_set))] {
        if !part.is_null() {
            body[name] = part;
        }
    }
    body
}

fn path_of_id(context: &str, id: i32) -> String {
    if context == DEFAULT_CONTEXT {
        return format!("/schemas/ids/{id}");
    }
    format!("/schemas/ids/{id}?subject={}", escape(&qualify(context, "")))
}

pub(super) fn escape(subject: &str) -> impl std::fmt::Display {
    utf8_percent_encode(subject, NON_ALPHANUMERIC)
}

impl SchemaSource for RegistryClient {
    fn by_id(&mut self, id: i32) -> Result<Option<Arc<Schema>>, SourceError> {
        Ok(self.find(SchemaId::Id(id)).map_err(SourceError)?.map(|found| found.schema))
    }

    fn by_guid(&mut self, guid: Uuid) -> Result<Option<FoundSchema>, SourceError> {
        self.find(SchemaId::Guid(guid)).map_err(SourceError)
    }

    fn latest(&mut self, subject: &str) -> Result<Option<(i32, Arc<Schema>)>, SourceError> {
        if let Some(known) = self.latest.get(subject) {
            return Ok(known.clone());
        }
        let path = format!("/subjects/{}/versions/latest", escape(subject));
        let latest = match self.get_schema(&path).map_err(|error| SourceError(error.message))? {
            Some(response) => {
                let id = response.id.unwrap_or_default();
                let context = context_of(response.subject.as_deref().unwrap_or(subject)).to_owned();
                Some((id, self.compile(&context, id, response).map_err(SourceError)?))
            }
            None => None,
        };
        self.latest.insert(subject.into(), latest.clone());
        Ok(latest)
    }
}
