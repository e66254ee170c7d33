//! The registry's subjects, and one version with how it differs from another.

use askama::Template;
use serde::Deserialize;
use similar::ChangeTag;

use super::diff::{self, Line};
use super::links;
use super::page::{Form, Page, Section};
use super::pager::{Listing, Pager};
use crate::http::{Refusal, Services, Visitor};
use crate::schema::{Entry, Schemas, VersionChoice, Visible};
use crate::security::Operation;

struct Subject<'a> {
    latest: Entry<'a>,
    versions: Vec<i32>,
    level: String,
}

impl<'a> Subject<'a> {
    fn of(schemas: &'a Schemas, name: &str) -> Option<Self> {
        Some(Self {
            latest: schemas.versions(name, Visible::Live).next_back()?,
            versions: schemas.versions(name, Visible::Live).map(|entry| entry.version).collect(),
            level: spelled(schemas.config(Some(name)).compatibility),
        })
    }
}

/// As the REST API has it.
fn spelled(value: impl serde::Serialize) -> String {
    serde_json::json!(value).as_str().unwrap_or_default().into()
}

#[derive(Template)]
#[template(path = "schemas.html")]
struct Subjects<'a> {
    listing: &'a Listing,
    rows: Vec<Subject<'a>>,
    pager: Pager,
}

pub(super) async fn list(visitor: Visitor, Form(listing): Form<Listing>) -> Page {
    let list = |services: &Services| {
        let schemas = services.registry.snapshot();
        let names = Vec::from_iter(
            schemas
                .subjects(Visible::Live)
                .filter(|name| listing.matches(name) && visitor.sees_subject(name)),
        );
        let (shown, pager) = listing.page(&names, "/console/schemas", &[]);
        let rows = shown.iter().filter_map(|name| Subject::of(&schemas, name)).collect();
        visitor.page(Section::Schemas, "Schemas", &Subjects { listing: &listing, rows, pager })
    };
    visitor.work(list).await
}

#[derive(Deserialize)]
pub(super) struct Asked {
    subject: String,
    version: Option<i32>,
    /// The version to compare with. By default, the one before.
    against: Option<i32>,
}

#[derive(Template)]
#[template(path = "schema.html")]
struct Version<'a> {
    subject: Option<Subject<'a>>,
    entry: Entry<'a>,
    against: i32,
    lines: Vec<Line>,
    is_cut: bool,
}

pub(super) async fn show(visitor: Visitor, Form(asked): Form<Asked>) -> Page {
    let name = &asked.subject;
    visitor.authorize_subject(Operation::Describe, Some(name))?;
    let show = |services: &Services| {
        let schemas = services.registry.snapshot();
        let numbered = |number| schemas.version(name, VersionChoice::Number(number), Visible::All);
        let entry = asked
            .version
            .map_or_else(|| schemas.version(name, VersionChoice::Latest, Visible::Live), numbered);
        let entry = entry.map_err(Refusal::from)?;
        let before = schemas.versions(name, Visible::Live).rfind(|earlier| earlier.version < entry.version);
        let against = asked.against.map_or(Ok(before.unwrap_or(entry)), numbered).map_err(Refusal::from)?;
        let (lines, is_cut) = diff::lines(&against.schema.definition, &entry.schema.definition);
        let body =
            Version { subject: Subject::of(&schemas, name), entry, against: against.version, lines, is_cut };
        visitor.page(Section::Schemas, name, &body)
    };
    visitor.work(show).await
}
