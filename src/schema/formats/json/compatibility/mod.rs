//! Confluent's rules for whether one JSON schema reads what another writes. They compare keyword by keyword, so
//! they refuse some safe changes, and pass over `format`, `if`, `contains`, `propertyNames` and `unevaluated*`.

mod combined;
mod containers;
mod scalars;
#[cfg(test)]
mod tests;

use std::collections::HashSet;

use indexmap::IndexSet;

use super::graph::{Graph, Id, Node, ROOT};
use super::shape::Shape;
use super::{Incompatibility, Roles, text};

const MAX_FAULTS: usize = 50;
const MAX_STEPS: usize = 2_000_000;
const MAX_DEPTH: usize = 256;

pub(super) fn faults(reader: &Graph, writer: &Graph, roles: Roles) -> Vec<Incompatibility> {
    let blank = Node::default();
    let mut comparison = Comparison {
        roles,
        path: Vec::new(),
        faults: Vec::new(),
        failures: 0,
        is_probing: false,
        steps: 0,
        depth: 0,
        gave_up: false,
        entered: HashSet::new(),
        passed: IndexSet::new(),
        failed: HashSet::new(),
    };
    comparison.compare(View::root(writer, &blank), View::root(reader, &blank));
    if comparison.gave_up {
        let description =
            format!("Comparing the schemas takes more than {MAX_STEPS} steps or {MAX_DEPTH} levels");
        comparison.faults.push(Incompatibility { kind: "SCHEMA_TOO_COMPLEX", description });
    }
    comparison.faults
}

/// One shape of a subschema, with the node that holds its keywords.
#[derive(Clone, Copy)]
struct View<'a> {
    graph: &'a Graph,
    blank: &'a Node,
    node: &'a Node,
    shape: &'a Shape,
}

impl<'a> View<'a> {
    fn root(graph: &'a Graph, blank: &'a Node) -> Self {
        Self { graph, blank, node: blank, shape: &blank.shape }.at(ROOT)
    }

    fn at(self, id: Id) -> Self {
        let node = &self.graph.nodes[id];
        Self { node, shape: &node.shape, ..self }
    }

    fn resolved(mut self) -> Self {
        loop {
            self = match self.shape {
                Shape::Subschema(id) => self.at(*id),
                Shape::Bare(shape) => Self { node: self.blank, shape, ..self },
                _ => return self,
            };
        }
    }
}

/// A step of the path to a fault, spelled out only when there is one.
#[derive(Clone, Copy)]
enum Step<'a> {
    Name(&'a str),
    Index(usize),
}

/// The writer's shape and the reader's.
type Pair = (*const Shape, *const Shape);

struct Comparison<'a> {
    roles: Roles,
    path: Vec<Step<'a>>,
    faults: Vec<Incompatibility>,
    /// Counts the faults that are not listed, too.
    failures: usize,
    /// Set while only a yes or a no is wanted.
    is_probing: bool,
    steps: usize,
    depth: usize,
    gave_up: bool,
    /// The writer's shapes on the path. Like Confluent, we take a return to one as compatible.
    entered: HashSet<*const Shape>,
    /// In the order of passing, because a pair that fails takes with it those that passed on trust in it.
    passed: IndexSet<Pair>,
    failed: HashSet<Pair>,
}

impl<'a> Comparison<'a> {
    /// Whether the work may go ahead.
    fn spend(&mut self, steps: usize) -> bool {
        self.steps = self.steps.saturating_add(steps);
        self.gave_up |= self.steps > MAX_STEPS || self.depth > MAX_DEPTH;
        !self.gave_up
    }

    fn is_listing(&self) -> bool {
        !self.is_probing && !self.gave_up && self.faults.len() < MAX_FAULTS
    }

    /// `reason` takes what the writer's schema and the reader's are called.
    fn fault(&mut self, kind: &'static str, reason: impl FnOnce(&str, &str) -> String) {
        self.failures += 1;
        if self.is_listing() {
            let steps = self.path.iter().map(|step| match step {
                Step::Name(name) => text::segment(name),
                Step::Index(index) => index.to_string(),
            });
            let path = text::shorten(&steps.collect::<Vec<_>>().join("/"), 400);
            let Roles { writer, reader } = self.roles;
            let reason = reason(&format!("the {writer} schema"), &format!("the {reader} schema"));
            self.faults.push(Incompatibility { kind, description: format!("At path '#/{path}', {reason}") });
        }
    }

    fn within(&mut self, steps: &[Step<'a>], compare: impl FnOnce(&mut Self)) {
        self.path.extend(steps);
        compare(self);
        self.path.truncate(self.path.len() - steps.len());
    }

    /// Compares, and tells whether no fault came of it.
    fn passes(&mut self, writer: View<'a>, reader: View<'a>) -> bool {
        let before = self.failures;
        self.compare(writer, reader);
        self.failures == before
    }

    /// The same, leaving no fault behind.
    fn probe(&mut self, writer: View<'a>, reader: View<'a>) -> bool {
        let before = (self.failures, self.is_probing);
        self.is_probing = true;
        let passes = self.passes(writer, reader);
        (self.failures, self.is_probing) = before;
        passes
    }

    fn compare(&mut self, writer: View<'a>, reader: View<'a>) {
        let (writer, reader) = (writer.resolved(), reader.resolved());
        let pair: Pair = (writer.shape, reader.shape);
        if !self.spend(1) || self.passed.contains(&pair) {
            return;
        }
        if !self.is_listing() && self.failed.contains(&pair) {
            self.failures += 1;
            return;
        }
        let (failures, passed, steps) = (self.failures, self.passed.len(), self.steps);
        self.depth += 1;
        if !writer.shape.is_like(reader.shape) {
            self.compare_unlike(writer, reader);
        } else if self.entered.insert(pair.0) {
            self.compare_like(writer, reader);
            self.entered.remove(&pair.0);
        }
        self.depth -= 1;
        let is_worth_keeping = self.steps - steps > 8;
        if self.failures > failures {
            self.passed.truncate(passed);
            self.failed.extend(is_worth_keeping.then_some(pair));
        } else if is_worth_keeping {
            self.passed.insert(pair);
        }
    }

    fn compare_like(&mut self, writer: View<'a>, reader: View<'a>) {
        match (writer.shape, reader.shape) {
            (Shape::String, _) => self.compare_strings(writer.node, reader.node),
            (Shape::Number { .. }, _) => self.compare_numbers(writer, reader),
            (Shape::Enum, _) => {
                self.compare_choices("enum", &writer.node.enumeration, &reader.node.enumeration)
            }
            (Shape::Const, _) => self.compare_choices("const", &writer.node.constant, &reader.node.constant),
            (Shape::Object, _) => self.compare_objects(writer, reader),
            (Shape::Array, _) => self.compare_arrays(writer, reader),
            (Shape::Not, _) => self.compare_negations(writer, reader),
            (Shape::Combined(was, _), Shape::Combined(is, _)) => {
                self.compare_combined((*was, writer), (*is, reader))
            }
            _ => {}
        }
    }

    fn compare_unlike(&mut self, writer: View<'a>, reader: View<'a>) {
        let is_compatible = matches!(writer.shape, Shape::False)
            || reader.shape.accepts_anything()
            || (writer.node.is_connect_bytes && reader.node.is_connect_bytes)
            || self.one_member_suffices(writer, reader);
        if !is_compatible {
            let (written, read) = (writer.shape.description(), reader.shape.description());
            self.fault("TYPE_CHANGED", |writer, reader| {
                format!("{writer} allows {written} and {reader} {read}")
            });
        }
    }
}
