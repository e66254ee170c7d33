//! Compares strings, numbers and enums, and the upper and lower bounds that objects and arrays also have.

use serde_json::json;

use super::super::graph::{EnumValues, Node};
use super::{Comparison, PathSegment, SchemaView, Shape, text};

/// A keyword that sets a bound, and Confluent's error types for adding it and for tightening it.
pub(super) struct Bound(pub &'static str, pub &'static str, pub &'static str);

impl<'a> Comparison<'a> {
    pub(super) fn report_at(
        &mut self,
        keyword: &'a str,
        kind: &'static str,
        reason: impl FnOnce(&str, &str) -> String,
    ) {
        self.within(&[PathSegment::Name(keyword)], |this| this.report(kind, reason));
    }

    pub(super) fn compare_bounds(&mut self, writer: &Node, reader: &Node, [upper, lower]: [Bound; 2]) {
        for (Bound(keyword, added, tightened), is_upper) in [(upper, true), (lower, false)] {
            let (written, read) = (writer.keyword(keyword), reader.keyword(keyword));
            match (written.as_f64(), read.as_f64()) {
                (None, Some(_)) => self.report_at(keyword, added, |writer, reader| {
                    format!("{reader} sets {keyword} to {read} and {writer} does not set it")
                }),
                (Some(was), Some(is)) if (is_upper && is < was) || (!is_upper && is > was) => {
                    self.report_at(keyword, tightened, |writer, reader| {
                        format!(
                            "{keyword} is {read} in {reader}, which is stricter than {written} in {writer}"
                        )
                    });
                }
                _ => {}
            }
        }
    }

    pub(super) fn compare_strings(&mut self, writer: &Node, reader: &Node) {
        let upper = Bound("maxLength", "MAX_LENGTH_ADDED", "MAX_LENGTH_DECREASED");
        self.compare_bounds(
            writer,
            reader,
            [upper, Bound("minLength", "MIN_LENGTH_ADDED", "MIN_LENGTH_INCREASED")],
        );
        let Some(read) = &reader.pattern else { return };
        let kind = match &writer.pattern {
            None => "PATTERN_ADDED",
            Some(written) if written.source != read.source => "PATTERN_CHANGED",
            Some(_) => return,
        };
        self.report_at("pattern", kind, |writer, reader| {
            format!("{reader} has the pattern {} and {writer} does not", text::quote(&read.source))
        });
    }

    pub(super) fn compare_numbers(&mut self, writer: SchemaView<'a>, reader: SchemaView<'a>) {
        let upper = Bound("maximum", "MAXIMUM_ADDED", "MAXIMUM_DECREASED");
        self.compare_bounds(
            writer.node,
            reader.node,
            [upper, Bound("minimum", "MINIMUM_ADDED", "MINIMUM_INCREASED")],
        );
        let upper = Bound("exclusiveMaximum", "EXCLUSIVE_MAXIMUM_ADDED", "EXCLUSIVE_MAXIMUM_DECREASED");
        let lower = Bound("exclusiveMinimum", "EXCLUSIVE_MINIMUM_ADDED", "EXCLUSIVE_MINIMUM_INCREASED");
        self.compare_bounds(writer.node, reader.node, [upper, lower]);
        self.compare_multiples(writer.node, reader.node);
        if let (Shape::Number { integer: false }, Shape::Number { integer: true }) =
            (writer.shape, reader.shape)
        {
            self.report("TYPE_NARROWED", |writer, reader| {
                format!("{writer} allows any number and {reader} only an integer")
            });
        }
    }

    fn compare_multiples(&mut self, writer: &Node, reader: &Node) {
        let (written, read) = (writer.keyword("multipleOf"), reader.keyword("multipleOf"));
        if read.is_null() || read == written || !self.spend(200) {
            return;
        }
        // The `jsonschema` crate divides decimals exactly, whereas `%` finds that 0.3 is not a multiple of 0.1.
        let divides = |divisor, number| {
            jsonschema::draft7::new(&json!({ "multipleOf": divisor }))
                .is_ok_and(|multiples| multiples.is_valid(number))
        };
        let kind = match written.is_null() {
            true => "MULTIPLE_OF_ADDED",
            false if divides(read, written) => return,
            false if divides(written, read) => "MULTIPLE_OF_EXPANDED",
            false => "MULTIPLE_OF_CHANGED",
        };
        self.report_at("multipleOf", kind, |writer, reader| {
            format!("{reader} wants a multiple of {read} and {writer} allows others")
        });
    }

    pub(super) fn compare_enum_values(
        &mut self,
        keyword: &'a str,
        written: &Option<Box<EnumValues>>,
        read: &Option<Box<EnumValues>>,
    ) {
        let (Some(written), Some(read)) = (written, read) else { return };
        let steps = written.keys.iter().chain(&read.keys).map(|key| 1 + key.len() / 64).sum::<usize>();
        if !self.spend(steps) || written.keys.is_subset(&read.keys) {
            return;
        }
        let kind =
            if read.keys.is_subset(&written.keys) { "ENUM_ARRAY_NARROWED" } else { "ENUM_ARRAY_CHANGED" };
        self.report_at(keyword, kind, |writer, reader| {
            format!("{writer} allows {} and {reader} only {}", written.excerpt, read.excerpt)
        });
    }
}
