//! Long lists are shown a page at a time, so that a page costs the same however much there is.

use askama::Template;
use serde::Deserialize;

use super::links;
use super::show::Count;

const ROWS: usize = 100;

/// The query of a page that shows a list.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Listing {
    /// Only rows whose name contains this text, in any case, are listed.
    pub q: String,
    /// How many rows come before the page.
    skip: usize,
}

/// The links to the previous and next pages of a list.
#[derive(Template)]
#[template(path = "pager.html")]
pub(super) struct Pager {
    first: Count,
    last: Count,
    total: Count,
    previous: Option<String>,
    next: Option<String>,
}

impl askama::filters::HtmlSafe for Pager {}

impl From<usize> for Listing {
    fn from(skip: usize) -> Self {
        Self { q: String::new(), skip }
    }
}

impl Listing {
    pub fn matches(&self, name: &str) -> bool {
        self.q.is_empty() || name.to_lowercase().contains(&self.q.trim().to_lowercase())
    }

    /// Returns the rows of this page, and its pager. The pager's links lead to `path`, and keep `fields` in their
    /// query.
    pub fn page<'a, T>(&self, rows: &'a [T], path: &str, fields: &[(&str, &str)]) -> (&'a [T], Pager) {
        let (shown, pager) = self.rows(rows.len(), path, fields);
        (&rows[shown], pager)
    }

    /// Like `page`, but returns the range of this page within `count` rows.
    pub fn rows(&self, count: usize, path: &str, fields: &[(&str, &str)]) -> (std::ops::Range<usize>, Pager) {
        let start = self.skip.min(count.saturating_sub(1));
        let end = count.min(start + ROWS);
        let link = |skip: usize| {
            let skip = skip.to_string();
            let own =
                [("q", self.q.as_str()), ("skip", &skip)].into_iter().filter(|(_, value)| !value.is_empty());
            links::with(path, &Vec::from_iter(fields.iter().copied().chain(own)))
        };
        let pager = Pager {
            first: Count(start as i64 + 1),
            last: Count(end as i64),
            total: Count(count as i64),
            previous: (start > 0).then(|| link(start.saturating_sub(ROWS))),
            next: (end < count).then(|| link(end)),
        };
        (start..end, pager)
    }
}
