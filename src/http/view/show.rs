//! Wrappers that display numbers, sizes and times for people to read.

use std::fmt;

use indicatif::{HumanBytes, HumanCount};

use crate::clock::Timestamp;

/// A number that is displayed with thousands separators.
#[derive(Clone, Copy)]
pub(in crate::http) struct Count(pub i64);

/// A number of bytes that is displayed in binary units.
#[derive(Clone, Copy)]
pub(in crate::http) struct Size(pub u64);

/// A count with its noun, as in "1 record" and "2 records".
#[derive(Clone, Copy)]
pub(in crate::http) struct Counted(pub usize, pub &'static str);

#[derive(Clone, Copy)]
pub(in crate::http) struct Time(pub Timestamp);

/// A duration in milliseconds, which is displayed in a unit that suits its length.
#[derive(Clone, Copy)]
pub(in crate::http) struct Span(pub i64);

impl Span {
    pub fn between(start: Timestamp, end: Timestamp) -> Self {
        Self(end - start)
    }
}

impl Counted {
    pub fn of<T>(items: &[T], noun: &'static str) -> Self {
        Self(items.len(), noun)
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.max(0) {
            millis @ ..1000 => write!(f, "{millis} ms"),
            millis @ ..10_000 => write!(f, "{:.1} s", millis as f64 / 1000.0),
            millis @ ..120_000 => write!(f, "{} s", millis / 1000),
            millis @ ..7_200_000 => write!(f, "{} min", millis / 60_000),
            millis => write!(f, "{} h", millis / 3_600_000),
        }
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match jiff::Timestamp::from_millisecond(self.0.0) {
            _ if self.0 == Timestamp::NONE => f.write_str("no time"),
            Ok(time) => {
                let time = jiff::tz::Offset::UTC.to_datetime(time);
                write!(f, "{} {:.3} UTC", time.date(), time.time())
            }
            Err(_) => write!(f, "{} ms", self.0.0),
        }
    }
}

impl fmt::Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", if self.0 < 0 { "-" } else { "" }, HumanCount(self.0.unsigned_abs()))
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        HumanBytes(self.0).fmt(f)
    }
}

impl fmt::Display for Counted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}{}", HumanCount(self.0 as u64), self.1, if self.0 == 1 { "" } else { "s" })
    }
}

/// Joins broker ids or partition indexes with commas.
pub(in crate::http) fn ids(ids: &[i32]) -> String {
    Vec::from_iter(ids.iter().map(i32::to_string)).join(", ")
}

/// Like `ids`, for a sentence. It names only the first few of a long list.
pub(in crate::http) fn first_ids(all: &[i32]) -> String {
    const MAX_NAMED: usize = 10;
    if all.len() > MAX_NAMED { format!("{} and others", ids(&all[..MAX_NAMED])) } else { ids(all) }
}

/// Shows a number below ten with at most one decimal, and a larger one with none.
pub(in crate::http) fn rounded(number: f64) -> String {
    if number < 10.0 && number.fract() != 0.0 {
        format!("{number:.1}")
    } else {
        Count(number.round() as i64).to_string()
    }
}
