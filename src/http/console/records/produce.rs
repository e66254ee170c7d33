//! The page that produces a record. The record goes through the same validation as a client's.

use askama::Template;
use axum::response::Response;
use bytes::Bytes;

use super::link_to;
use crate::http::HttpContext;
use crate::http::console::form::{Done, Draft, FormResult, Typed, answer, split_header};
use crate::http::console::page::{ErrorPage, Page, Section};
use crate::http::console::pretty::pretty_json;
use crate::http::console::topic::Heading;
use crate::http::extract::Path;
use crate::http::records::{AppendRecordsError, VisibleSchemas, append_records};
use crate::record_json::{Header, Part, Record, SchemaSource, under_schema};
use crate::schema::{Format, Json};
use crate::security::{Operation, Resource};

const MAX_VERSIONS: usize = 50;
const MAX_SAMPLE_CHARS: usize = 100_000;

/// How the form offers a key or a value. Its fields are named `value`, `value_as` and `value_message`, or likewise.
struct PartInput {
    name: &'static str,
    label: &'static str,
    /// The value and the text of each way to encode it, with the default first. A schema's value is its id.
    encodings: Vec<(String, String)>,
    has_schema: bool,
    has_messages: bool,
}

#[derive(Template)]
#[template(path = "produce.html")]
struct ProducePage<'a> {
    heading: Heading<'a>,
    inputs: [PartInput; 2],
    draft: &'a Draft,
}

pub(in crate::http::console) async fn show(cx: HttpContext, Path(name): Path<String>, draft: Draft) -> Page {
    let topic = cx.topic(&name, Operation::Write)?;
    let schemas = VisibleSchemas::new(&cx, &name);
    let inputs = [(Part::Key, "Key"), (Part::Value, "Value")].map(|(part, label)| {
        let versions = schemas.versions_for(&name, part);
        let of_schemas = versions.iter().take(MAX_VERSIONS).map(|entry| {
            (
                entry.schema.id.to_string(),
                format!("JSON, under version {} of {}", entry.version, entry.subject),
            )
        });
        PartInput {
            name: part.name(),
            label,
            encodings: of_schemas.chain(["text", "hex"].map(|plain| (plain.into(), plain.into()))).collect(),
            has_schema: !versions.is_empty(),
            has_messages: versions.iter().any(|entry| entry.schema.definition.format == Format::Protobuf),
        }
    });
    let heading = Heading { cx: &cx, topic: &topic, tab: "Produce" };
    cx.page(Section::Topics, &name, &ProducePage { heading, inputs, draft: &draft })
}

pub(in crate::http::console) async fn submit(
    cx: HttpContext,
    name: Path<String>,
    mut typed: Typed,
) -> Response {
    let result = act(&cx, &name.0, &mut typed).await;
    answer(typed, result, |draft| show(cx, name, draft)).await
}

async fn act(cx: &HttpContext, name: &str, typed: &mut Typed) -> FormResult {
    cx.topic(name, Operation::Write)?;
    if let Some(part) = Part::BOTH.into_iter().find(|part| typed.text("sample") == part.name()) {
        let sample = cx.work(|_| sample(&VisibleSchemas::new(cx, name), typed, part)).await;
        typed.set(part.name(), sample.map_err(|problem| ErrorPage::refused(problem).in_field(part.name()))?);
        return Ok(Done::Stay("This is a sample. Nothing has been written yet.".into()));
    }
    let record = cx.work(|_| read_record(&VisibleSchemas::new(cx, name), typed)).await?;
    append(cx, name, record).await
}

/// Returns the id of the chosen schema and the name of its message, unless the part is text or hex.
fn chosen_schema(typed: &Typed, part: Part) -> Option<(i32, Option<&str>)> {
    let field = |suffix: &str| typed.text(&format!("{}_{suffix}", part.name()));
    Some((field("as").parse().ok()?, Some(field("message")).filter(|name| !name.is_empty())))
}

fn sample(mut schemas: &VisibleSchemas<'_>, typed: &Typed, part: Part) -> Result<String, String> {
    let (id, message) = chosen_schema(typed, part).ok_or("Choose a schema first.")?;
    let schema =
        schemas.by_id(id).map_err(|error| error.0)?.ok_or_else(|| format!("There is no schema {id}."))?;
    let sample = schema.sample(message).map_err(|error| format!("There is no sample: {error}."))?;
    Ok(pretty_json(&sample.to_string()).take(MAX_SAMPLE_CHARS).collect())
}

fn read_record(schemas: &VisibleSchemas<'_>, typed: &Typed) -> Result<Record, ErrorPage> {
    let encoded = |part: Part| {
        encode(schemas, typed, part)
            .map(Some)
            .map_err(|problem| ErrorPage::refused(problem).in_field(part.name()))
    };
    let is_tombstone = typed.is_filled("tombstone");
    if is_tombstone && typed.is_filled("value") {
        return Err(ErrorPage::refused("A tombstone has no value. Clear this, or untick Tombstone.")
            .in_field("value"));
    }
    Ok(Record {
        partition: typed.number("partition", "The partition").map_err(|error| error.in_field("partition"))?,
        key: if typed.raw("key").is_empty() { None } else { encoded(Part::Key)? },
        value: if is_tombstone { None } else { encoded(Part::Value)? },
        headers: read_headers(typed.raw("headers")).map_err(|error| error.in_field("headers"))?,
        ..Record::default()
    })
}

fn encode(mut schemas: &VisibleSchemas<'_>, typed: &Typed, part: Part) -> Result<Bytes, String> {
    let (name, text) = (part.name(), typed.lines(part.name()));
    let Some(choice) = chosen_schema(typed, part) else {
        if typed.text(&format!("{name}_as")) != "hex" {
            return Ok(text.into());
        }
        let bytes = hex::decode(String::from_iter(text.split_whitespace()));
        return bytes.map(Bytes::from).map_err(|error| format!("The {name} is not hex: {error}."));
    };
    let json = match Json::parse(&text) {
        Ok(json) => json,
        // Nobody puts quotes around a key such as ann.
        Err(_) if !text.is_empty() && !text.trim_start().starts_with(['{', '[', '"']) => Json::String(text),
        Err(problem) => return Err(format!("The {name} {problem}.")),
    };
    let encoded = under_schema(part, &json, choice, &mut schemas)
        .map_err(|error| format!("Nothing was written: {error}."))?;
    encoded
        .ok_or_else(|| format!("null is no {name} at all. For that, leave the key blank or tick Tombstone."))
}

fn read_headers(text: &str) -> Result<Vec<Header>, ErrorPage> {
    let owned = |text: &str| Bytes::from(text.to_owned());
    let headers = text.lines().filter(|line| !line.trim().is_empty()).map(|line| match split_header(line) {
        ("", _) => Err(ErrorPage::refused(format!("The header {line:?} has no name."))),
        (name, _) if name.contains(':') && !line.contains(&format!("{name}: ")) => Err(ErrorPage::refused(
            format!("It is unclear where the name ends in {line:?}. Put a colon and a space after it."),
        )),
        (name, value) => Ok((owned(name), value.map(owned))),
    });
    headers.collect()
}

pub(super) async fn append(cx: &HttpContext, name: &str, record: Record) -> FormResult {
    let topic = cx.topic(name, Operation::Write)?;
    let places = append_records(&cx.state.services, &topic, &[record], cx.clock().timestamp())
        .await
        .map_err(|error| {
            let message = format!("The record was not written: {error}.");
            match error {
                AppendRecordsError::Internal(_) | AppendRecordsError::Refused { .. } => {
                    ErrorPage::refused(message)
                }
                _ => ErrorPage::unavailable(message),
            }
        })?;
    let (partition, offset) = places[0];
    if !cx.allows(Operation::Read, Resource::Topic(name)) {
        return Ok(Done::Stay(format!(
            "The record was written to {name}, partition {partition}, at offset {offset}."
        )));
    }
    Ok(Done::Go(link_to(&topic, partition, offset.0)))
}
