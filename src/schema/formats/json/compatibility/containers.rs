//! Objects and arrays. What may be added or removed depends on the content model: what a schema says of the
//! properties and items that it does not list.

use std::collections::HashSet;

use serde_json::Value;

use super::scalars::Bound;
use super::{Comparison, Id, Shape, Step, View, text};

#[derive(Clone, Copy)]
enum Model<'a> {
    Open,
    Closed,
    /// They have to match this.
    Partial(View<'a>),
}

impl<'a> Model<'a> {
    fn of(view: View<'a>, additional: Option<Id>) -> Self {
        match additional.map(|id| view.at(id)) {
            None | Some(View { shape: Shape::True, .. }) => Self::Open,
            Some(View { shape: Shape::False, .. }) => Self::Closed,
            Some(schema) => Self::Partial(schema),
        }
    }
}

/// Confluent's names for the faults that properties and items have in common.
struct Kinds {
    noun: &'static str,
    keyword: &'static str,
    added_to_open: &'static str,
    added_not_covered: &'static str,
    removed_from_closed: &'static str,
    removed_not_covered: &'static str,
    additional_removed: &'static str,
    additional_narrowed: &'static str,
}

const PROPERTY: Kinds = Kinds {
    noun: "property",
    keyword: "additionalProperties",
    added_to_open: "PROPERTY_ADDED_TO_OPEN_CONTENT_MODEL",
    added_not_covered: "PROPERTY_ADDED_NOT_COVERED_BY_PARTIALLY_OPEN_CONTENT_MODEL",
    removed_from_closed: "PROPERTY_REMOVED_FROM_CLOSED_CONTENT_MODEL",
    removed_not_covered: "PROPERTY_REMOVED_NOT_COVERED_BY_PARTIALLY_OPEN_CONTENT_MODEL",
    additional_removed: "ADDITIONAL_PROPERTIES_REMOVED",
    additional_narrowed: "ADDITIONAL_PROPERTIES_NARROWED",
};

const ITEM: Kinds = Kinds {
    noun: "item",
    keyword: "additionalItems",
    added_to_open: "ITEM_ADDED_TO_OPEN_CONTENT_MODEL",
    added_not_covered: "ITEM_ADDED_NOT_COVERED_BY_PARTIALLY_OPEN_CONTENT_MODEL",
    removed_from_closed: "ITEM_REMOVED_FROM_CLOSED_CONTENT_MODEL",
    removed_not_covered: "ITEM_REMOVED_NOT_COVERED_BY_PARTIALLY_OPEN_CONTENT_MODEL",
    additional_removed: "ADDITIONAL_ITEMS_REMOVED",
    additional_narrowed: "ADDITIONAL_ITEMS_NARROWED",
};

impl<'a> Comparison<'a> {
    pub(super) fn compare_objects(&mut self, writer: View<'a>, reader: View<'a>) {
        if !self.spend(steps_over_names(writer) + steps_over_names(reader)) {
            return;
        }
        self.compare_required(writer, reader);
        for (name, &written) in &writer.node.properties {
            self.within(&[Step::Name("properties"), Step::Name(name)], |this| {
                match reader.node.properties.get(name) {
                    Some(&read) => this.compare(writer.at(written), reader.at(read)),
                    None => {
                        let model = this.model_for(reader, name);
                        this.compare_removed(&PROPERTY, writer.at(written), model);
                    }
                }
            });
        }
        self.compare_added_properties(writer, reader);
        self.compare_dependencies(writer, reader);
        let [written, read] = [writer, reader].map(|view| Model::of(view, view.node.additional_properties));
        self.compare_models(&PROPERTY, written, read);
        let upper = Bound("maxProperties", "MAX_PROPERTIES_ADDED", "MAX_PROPERTIES_DECREASED");
        let lower = Bound("minProperties", "MIN_PROPERTIES_ADDED", "MIN_PROPERTIES_INCREASED");
        self.compare_bounds(writer.node, reader.node, [upper, lower]);
    }

    /// Confluent looks only at the properties that both schemas list.
    fn compare_required(&mut self, writer: View<'a>, reader: View<'a>) {
        let already: HashSet<_> = required(writer).collect();
        for name in required(reader)
            .filter(|name| !already.contains(name) && writer.node.properties.contains_key(*name))
        {
            if reader.node.properties.get(name).is_some_and(|&id| !reader.at(id).node.has_default) {
                self.within(&[Step::Name("required"), Step::Name(name)], |this| {
                    this.fault("REQUIRED_ATTRIBUTE_ADDED", |writer, reader| {
                        format!("{reader} requires the property, with no default, and {writer} does not")
                    });
                });
            }
        }
    }

    fn compare_added_properties(&mut self, writer: View<'a>, reader: View<'a>) {
        let required: HashSet<_> = required(reader).collect();
        for (name, &id) in
            reader.node.properties.iter().filter(|(name, _)| !writer.node.properties.contains_key(*name))
        {
            let (added, model) = (reader.at(id), self.model_for(writer, name));
            self.within(&[Step::Name("properties"), Step::Name(name)], |this| {
                this.compare_added(&PROPERTY, model, added);
                if !matches!(model, Model::Open)
                    && required.contains(name.as_str())
                    && !added.node.has_default
                {
                    this.fault("REQUIRED_PROPERTY_ADDED_TO_UNOPEN_CONTENT_MODEL", |writer, reader| {
                        format!("{reader} requires a property, with no default, that {writer} lacks")
                    });
                }
            });
        }
    }

    fn model_for(&mut self, object: View<'a>, name: &str) -> Model<'a> {
        let as_value = Value::from(name);
        for (pattern, id) in &object.node.pattern_properties {
            let verdict = pattern.matches(&as_value, |steps| self.spend(steps));
            self.gave_up |= verdict.is_err();
            if verdict.unwrap_or(true) {
                return Model::Partial(object.at(*id));
            }
        }
        match Model::of(object, object.node.additional_properties) {
            // To Confluent, any `patternProperties` closes an object to the names that they do not match.
            Model::Open if !object.node.pattern_properties.is_empty() => Model::Closed,
            model => model,
        }
    }

    fn compare_dependencies(&mut self, writer: View<'a>, reader: View<'a>) {
        for (name, read) in reader.node.dependent_required.iter().filter(|(_, read)| !read.is_empty()) {
            let written: HashSet<_> =
                writer.node.dependent_required.get(name).into_iter().flatten().collect();
            let Some(extra) = read.iter().find(|needed| !written.contains(needed)) else { continue };
            let kind = match read.iter().filter(|needed| written.contains(needed)).count() {
                _ if written.is_empty() => "DEPENDENCY_ARRAY_ADDED",
                shared if shared == written.len() => "DEPENDENCY_ARRAY_EXTENDED",
                _ => "DEPENDENCY_ARRAY_CHANGED",
            };
            self.within(&[Step::Name("dependencies"), Step::Name(name)], |this| {
                this.fault(kind, |writer, reader| {
                    format!("the property needs {} in {reader} but not in {writer}", text::quote(extra))
                });
            });
        }
        for (name, &read) in &reader.node.dependent_schemas {
            self.within(&[Step::Name("dependencies"), Step::Name(name)], |this| {
                match writer.node.dependent_schemas.get(name) {
                    Some(&written) => this.compare(writer.at(written), reader.at(read)),
                    None => this.fault("DEPENDENCY_SCHEMA_ADDED", |writer, reader| {
                        format!("the property brings in a schema in {reader} but not in {writer}")
                    }),
                }
            });
        }
    }

    pub(super) fn compare_arrays(&mut self, writer: View<'a>, reader: View<'a>) {
        match (writer.node.items, reader.node.items) {
            (Some(written), Some(read)) => {
                self.within(&[Step::Name("items")], |this| this.compare(writer.at(written), reader.at(read)))
            }
            (None, Some(_)) => self.fault_at("items", "SCHEMA_ADDED", |writer, reader| {
                format!("{reader} has a schema for every item and {writer} does not")
            }),
            (_, None) => {}
        }
        let [writer_model, reader_model] =
            [writer, reader].map(|view| Model::of(view, view.node.additional_items));
        let [written, read] = [writer, reader].map(|view| view.node.tuple.as_deref().unwrap_or_default());
        if !self.spend(written.len() + read.len()) {
            return;
        }
        for index in 0..written.len().max(read.len()) {
            self.within(&[Step::Name("items"), Step::Index(index)], |this| {
                match (written.get(index), read.get(index)) {
                    (Some(&written), Some(&read)) => this.compare(writer.at(written), reader.at(read)),
                    (Some(&written), None) => this.compare_removed(&ITEM, writer.at(written), reader_model),
                    (None, Some(&read)) => this.compare_added(&ITEM, writer_model, reader.at(read)),
                    (None, None) => {}
                }
            });
        }
        self.compare_models(&ITEM, writer_model, reader_model);
        let upper = Bound("maxItems", "MAX_ITEMS_ADDED", "MAX_ITEMS_DECREASED");
        self.compare_bounds(
            writer.node,
            reader.node,
            [upper, Bound("minItems", "MIN_ITEMS_ADDED", "MIN_ITEMS_INCREASED")],
        );
        if reader.node.unique_items && !writer.node.unique_items {
            self.fault_at("uniqueItems", "UNIQUE_ITEMS_ADDED", |writer, reader| {
                format!("{reader} wants unique items and {writer} does not")
            });
        }
    }

    /// For a property or an item that only the reader lists.
    fn compare_added(&mut self, kinds: &Kinds, writer_model: Model<'a>, added: View<'a>) {
        let Kinds { noun, keyword, .. } = kinds;
        match writer_model {
            Model::Open if !added.shape.accepts_anything() => self.fault(kinds.added_to_open, |writer, reader| {
                format!("{reader} constrains this {noun}, while {writer} lacks it and has an open content model ({keyword} is not false), which allows any value there")
            }),
            Model::Partial(written) if !self.passes(written, added) => self.fault(kinds.added_not_covered, |writer, reader| {
                format!("{reader} allows less for this {noun} than the partially open content model of {writer}")
            }),
            _ => {}
        }
    }

    /// For one that only the writer lists.
    fn compare_removed(&mut self, kinds: &Kinds, removed: View<'a>, reader_model: Model<'a>) {
        let noun = kinds.noun;
        match reader_model {
            Model::Closed if !matches!(removed.shape, Shape::False) => self.fault(kinds.removed_from_closed, |writer, reader| {
                format!("{writer} has this {noun}, while {reader} lacks it and has a closed content model")
            }),
            Model::Partial(read) if !self.passes(removed, read) => self.fault(kinds.removed_not_covered, |writer, reader| {
                format!("{writer} allows more for this {noun} than the partially open content model of {reader}")
            }),
            _ => {}
        }
    }

    fn compare_models(&mut self, kinds: &Kinds, written: Model<'a>, read: Model<'a>) {
        let keyword = kinds.keyword;
        self.within(&[Step::Name(keyword)], |this| match (written, read) {
            (Model::Closed, _) | (_, Model::Open) => {}
            (_, Model::Closed) => this.fault(kinds.additional_removed, |writer, reader| {
                format!("{writer} allows {keyword} and {reader} does not")
            }),
            (Model::Open, Model::Partial(_)) => this.fault(kinds.additional_narrowed, |writer, reader| {
                format!("{reader} has a schema for {keyword} and {writer} allows any")
            }),
            (Model::Partial(written), Model::Partial(read)) => this.compare(written, read),
        });
    }
}

fn required(object: View<'_>) -> impl Iterator<Item = &str> {
    object.node.keyword("required").as_array().into_iter().flatten().filter_map(Value::as_str)
}

fn steps_over_names(object: View<'_>) -> usize {
    let node = object.node;
    let dependencies = node.dependent_required.iter().flat_map(|(name, needed)| needed.iter().chain([name]));
    let names = node.properties.keys().chain(node.dependent_schemas.keys()).chain(dependencies);
    names.map(String::as_str).chain(required(object)).map(|name| 1 + name.len() / 64).sum()
}
