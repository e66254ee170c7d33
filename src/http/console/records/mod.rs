//! A topic's records: a list, which is also the search and the live tail, and a page for each.

mod asked;
mod cursor;
mod decode;
mod letters;
mod scan;
pub(super) mod write;

use askama::Template;
use serde::Deserialize;

use self::asked::{Asked, MAX_PARTITIONS, STARTS, Start};
use self::cursor::{Direction, Found, PartitionCursor};
use self::decode::{Decoder, Shown, Style};
use self::letters::Origin;
use self::scan::{PAGE_RECORDS, scan};
use super::links;
use super::page::{Form, Page, Problem, Section};
use super::show::{Count, Time};
use super::topic::Heading;
use crate::clock::Clock;
use crate::http::Visitor;
use crate::http::extract::Path;
use crate::protocol::Offset;
use crate::record::Headers;
use crate::replica::Topic;
use crate::security::Operation;
use crate::storage::Fate;

/// How many characters of a key or value are shown, how many headers, and how many characters of each.
struct Room(usize, usize, usize);

const IN_A_LIST: Room = Room(400, 6, 60);
const ON_ITS_PAGE: Room = Room(256 * 1024, 200, 4096);

struct Row {
    found: Found,
    key: Option<Shown>,
    value: Option<Shown>,
    headers: Vec<(Shown, Option<Shown>)>,
    more_headers: usize,
}

impl Row {
    fn parts(&self) -> [(&str, Option<&Shown>); 2] {
        [("Key", self.key.as_ref()), ("Value", self.value.as_ref())]
    }

    fn new(
        found: Found,
        decoder: &Decoder<'_>,
        style: Style,
        Room(chars, header_count, header_chars): Room,
    ) -> Self {
        let show = |bytes: &bytes::Bytes| decoder.show(bytes, style, chars, chars > IN_A_LIST.0);
        let header_style = if style == Style::Json { Style::Auto } else { style };
        let mut all_headers = Headers::new(&found.headers);
        let headers = all_headers.by_ref().take(header_count).map(|(name, value)| {
            let value = value.map(|value| decoder.show(value, header_style, header_chars, false));
            (decoder.show(name, Style::Text, header_chars, false), value)
        });
        let (headers, more_headers) = (headers.collect(), all_headers.count());
        Self {
            key: found.key.as_ref().map(show),
            value: found.value.as_ref().map(show),
            headers,
            more_headers,
            found,
        }
    }
}

#[derive(Template)]
#[template(path = "records.html")]
struct List<'a> {
    heading: Heading<'a>,
    asked: &'a Asked,
    rows: Vec<Row>,
    /// In offsets.
    covered: i64,
    total: i64,
    next: Option<String>,
    /// The first and last of the partitions that are shown, if the topic has too many for one view.
    range: Option<(usize, usize)>,
    offline: usize,
}

pub(super) async fn list(visitor: Visitor, Path(name): Path<String>, Form(asked): Form<Asked>) -> Page {
    let topic = visitor.topic(&name, Operation::Read)?;
    let list = |_: &_| {
        let (decoder, range, mut cursors) =
            (Decoder::new(&visitor), asked.partitions(&topic)?, asked.cursors(&topic)?);
        let mut found = scan(&mut cursors, asked.direction(), PAGE_RECORDS, visitor.clock(), |found| {
            asked.matches(found, &decoder)
        })?;
        if asked.start == Start::Live {
            found.reverse();
        }
        let sum = |of: fn(&PartitionCursor) -> i64| cursors.iter().map(of).fold(0, i64::saturating_add);
        let (total, remaining) = (
            sum(|cursor| cursor.bounds.high_watermark - cursor.bounds.log_start_offset),
            sum(PartitionCursor::remaining),
        );
        let body = List {
            heading: Heading { topic: &topic, tab: "Records" },
            asked: &asked,
            rows: found.into_iter().map(|found| Row::new(found, &decoder, asked.style, IN_A_LIST)).collect(),
            covered: total - remaining,
            total,
            next: (remaining > 0 || asked.start == Start::Live).then(|| asked.link_from(&topic, &cursors)),
            range: (topic.partitions.len() > MAX_PARTITIONS && range.len() > 1)
                .then(|| (range.start, range.end - 1)),
            offline: range.len() - cursors.len(),
        };
        visitor.page(Section::Topics, &name, &body)
    };
    visitor.work(list).await
}

#[derive(Deserialize)]
pub(super) struct Place {
    partition: i32,
    offset: i64,
    #[serde(default)]
    style: Style,
}

#[derive(Template)]
#[template(path = "record.html")]
struct One<'a> {
    heading: Heading<'a>,
    row: Row,
    style: Style,
    origin: Option<Origin>,
    /// Whether it is a dead letter that would reach its topic as a tombstone, if it were sent again as it is.
    lacks_copy: bool,
}

/// The first record at or after the offset, which is the one that a consumer there would get.
fn find(topic: &Topic, index: i32, offset: i64, clock: &Clock) -> Result<Found, Problem> {
    let missing = || {
        Problem::not_found(format!(
            "Partition {index} of {} has no record from offset {offset} on.",
            topic.name.as_str()
        ))
    };
    let partition = topic.partition(index).ok_or_else(missing)?;
    let cursor = PartitionCursor::new(index, partition.clone(), Direction::Newer, Offset(offset))?;
    scan(&mut [cursor], Direction::Newer, 1, clock, |_| true)?.pop().ok_or_else(missing)
}

pub(super) async fn show(visitor: Visitor, Path(name): Path<String>, Form(place): Form<Place>) -> Page {
    let topic = visitor.topic(&name, Operation::Read)?;
    let show = |_: &_| {
        let found = find(&topic, place.partition, place.offset, visitor.clock())?;
        let (origin, title) = (Origin::of(&found), format!("{name} {}@{}", found.partition, found.offset));
        let lacks_copy = found.value.is_none()
            && origin.as_ref().is_some_and(|origin| found.key.is_none() || origin.place.is_some());
        let row = Row::new(found, &Decoder::new(&visitor), place.style, ON_ITS_PAGE);
        let body = One {
            heading: Heading { topic: &topic, tab: "Records" },
            row,
            style: place.style,
            origin,
            lacks_copy,
        };
        visitor.page(Section::Topics, &title, &body)
    };
    visitor.work(show).await
}
