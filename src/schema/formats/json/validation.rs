//! Checks a payload against a graph, within a number of steps that grows with the payload, and a fixed depth.

use std::collections::{HashMap, HashSet};

use serde_json::{Map, Value};

use super::assertions::Assertions;
use super::graph::{Choices, Contains, Graph, Id, Node, ROOT};
use super::pattern::{MAX_BACKTRACKS, Pattern, Unfinished};
use super::shape::Shape;
use super::text;

/// A step is one subschema applied to one value, or work that takes about as long.
const BASE_STEPS: usize = 20_000;
const STEPS_PER_BYTE: usize = 200;
const MAX_STEPS: usize = 20_000_000;
/// A level takes up to 5 KiB of stack in a debug build.
const MAX_DEPTH: usize = 256;
/// The verdict of a `$ref` that took this many steps is kept, which makes a recursive `oneOf` linear.
const STEPS_WORTH_KEEPING: usize = 64;
const MAX_KEPT: usize = 100_000;

pub(super) fn check(graph: &Graph, payload: &Value, bytes: usize) -> Result<(), String> {
    let steps = (BASE_STEPS + bytes * STEPS_PER_BYTE).min(MAX_STEPS);
    let mut walk = Walk { graph, steps_left: steps, depth: 0, kept: HashMap::new() };
    let (value, reason) = match walk.apply(ROOT, payload, None) {
        Ok(()) => return Ok(()),
        Err(Stop::OutOfSteps) => return Err(format!("checking the payload takes more than {steps} steps")),
        Err(Stop::OutOfBacktracks(pattern)) => {
            let source = text::quote(&pattern.source);
            return Err(format!("matching the pattern {source} backtracks more than {MAX_BACKTRACKS} times"));
        }
        Err(Stop::TooDeep) => {
            return Err(format!("checking the payload nests more than {MAX_DEPTH} subschemas"));
        }
        Err(Stop::Invalid(Failure { value, reason })) => (value, reason),
    };
    let (place, value) = text::find(payload, value).unwrap_or((String::new(), payload));
    Err(format!("at #{}: {}", text::shorten(&place, 200), text::shorten(&reason.explain(value), 300)))
}

/// Most failures are in a branch that does not matter, so one is cheap until it is explained.
#[derive(Clone, Copy)]
struct Failure<'g> {
    value: *const Value,
    reason: Reason<'g>,
}

#[derive(Clone, Copy)]
enum Reason<'g> {
    Forbidden,
    Assertions(&'g Assertions),
    Pattern(&'g Pattern),
    Enum(&'g Choices),
    Const(&'g Choices),
    NoBranch(&'static str),
    SeveralBranches,
    Not,
    Name,
    Dependency { present: &'g String, missing: &'g String },
    Repeated,
    Contains(u64),
}

impl Reason<'_> {
    fn explain(self, value: &Value) -> String {
        let shown = text::excerpt(value);
        match self {
            Self::Forbidden => format!("the schema allows no value here, but there is {shown}"),
            Self::Assertions(assertions) => match assertions.validator.validate(value) {
                Err(error) => error.masked_with(shown).to_string(),
                Ok(()) => format!("{shown} is not valid"),
            },
            Self::Pattern(pattern) => format!("{shown} does not match {}", text::quote(&pattern.source)),
            Self::Enum(choices) => format!("{shown} is not one of {}", choices.excerpt),
            Self::Const(choices) => format!("{shown} is not {}", choices.excerpt),
            Self::NoBranch(keyword) => format!("{shown} matches no schema of {keyword}"),
            Self::SeveralBranches => format!("{shown} matches more than one schema of oneOf"),
            Self::Not => format!("{shown} matches the schema under not"),
            Self::Name => "the property's name does not match propertyNames".into(),
            Self::Dependency { present, missing } => {
                format!("{} is required when {} is present", text::quote(missing), text::quote(present))
            }
            Self::Repeated => format!("{shown} repeats an earlier item, against uniqueItems"),
            Self::Contains(count) => format!("{count} items match contains, which is too few or too many"),
        }
    }
}

#[derive(Clone, Copy)]
enum Stop<'g> {
    Invalid(Failure<'g>),
    OutOfSteps,
    OutOfBacktracks(&'g Pattern),
    TooDeep,
}

type Verdict<'g> = Result<(), Stop<'g>>;

fn require<'g>(holds: bool, value: &Value, reason: Reason<'g>) -> Verdict<'g> {
    if holds { Ok(()) } else { Err(Stop::Invalid(Failure { value, reason })) }
}

/// The positions of the members or items that some subschema has judged. It is gathered only beneath
/// `unevaluatedProperties` and `unevaluatedItems`.
type Evaluated<'e> = Option<&'e mut HashSet<usize>>;

struct Walk<'g> {
    graph: &'g Graph,
    steps_left: usize,
    depth: usize,
    kept: HashMap<(Id, *const Value), Verdict<'g>>,
}

impl<'g> Walk<'g> {
    fn spend(&mut self, steps: usize) -> Verdict<'g> {
        self.steps_left = self.steps_left.checked_sub(steps).ok_or(Stop::OutOfSteps)?;
        Ok(())
    }

    fn apply(&mut self, id: Id, value: &Value, evaluated: Evaluated<'_>) -> Verdict<'g> {
        self.spend(1)?;
        if self.depth == MAX_DEPTH {
            return Err(Stop::TooDeep);
        }
        let node = &self.graph.nodes[id];
        self.check_value(node, value)?;
        let unevaluated = match value {
            Value::Object(_) => node.unevaluated_properties,
            Value::Array(_) => node.unevaluated_items,
            _ => None,
        };
        self.depth += 1;
        let verdict = match unevaluated {
            None => self.apply_subschemas(node, value, evaluated),
            Some(rest) => self.apply_with_rest(node, rest, value, evaluated),
        };
        self.depth -= 1;
        verdict
    }

    fn check_value(&mut self, node: &'g Node, value: &Value) -> Verdict<'g> {
        require(!matches!(node.shape, Shape::False), value, Reason::Forbidden)?;
        if let Some(assertions) = &node.assertions {
            self.spend(assertions.steps(value))?;
            require(assertions.validator.is_valid(value), value, Reason::Assertions(assertions))?;
        }
        if let (Some(pattern), Value::String(_)) = (&node.pattern, value) {
            require(self.matches(pattern, value)?, value, Reason::Pattern(pattern))?;
        }
        if let Some(choices) = &node.enumeration {
            require(choices.keys.contains(&self.key(value)?), value, Reason::Enum(choices))?;
        }
        if let Some(choices) = &node.constant {
            require(choices.keys.contains(&self.key(value)?), value, Reason::Const(choices))?;
        }
        if let (true, Value::Array(items)) = (node.unique_items, value) {
            let mut seen = HashSet::new();
            for item in items {
                require(seen.insert(self.key(item)?), item, Reason::Repeated)?;
            }
        }
        Ok(())
    }

    fn matches(&mut self, pattern: &'g Pattern, string: &Value) -> Result<bool, Stop<'g>> {
        pattern.matches(string, |steps| self.spend(steps).is_ok()).map_err(|limit| match limit {
            Unfinished::OutOfSteps => Stop::OutOfSteps,
            Unfinished::OutOfBacktracks => Stop::OutOfBacktracks(pattern),
        })
    }

    fn key(&mut self, value: &Value) -> Result<String, Stop<'g>> {
        let key = text::key(value);
        self.spend(1 + key.len() / if value.is_string() { 32 } else { 2 })?;
        Ok(key)
    }

    fn apply_with_rest(
        &mut self,
        node: &'g Node,
        rest: Id,
        value: &Value,
        outer: Evaluated<'_>,
    ) -> Verdict<'g> {
        let mut evaluated = HashSet::new();
        self.apply_subschemas(node, value, Some(&mut evaluated))?;
        let members = value.as_object().into_iter().flat_map(Map::values);
        for (position, child) in members.chain(value.as_array().into_iter().flatten()).enumerate() {
            self.spend(1)?;
            if evaluated.insert(position) {
                self.apply(rest, child, None)?;
            }
        }
        if let Some(outer) = outer {
            outer.extend(evaluated);
        }
        Ok(())
    }

    fn apply_subschemas(
        &mut self,
        node: &'g Node,
        value: &Value,
        mut evaluated: Evaluated<'_>,
    ) -> Verdict<'g> {
        match value {
            Value::Object(members) => {
                self.apply_dependencies(node, value, members, evaluated.as_deref_mut())?;
                self.apply_to_members(node, members, evaluated.as_deref_mut())?;
            }
            Value::Array(items) => {
                self.apply_to_items(node, items, evaluated.as_deref_mut())?;
                if let Some(contains) = &node.contains {
                    let count = self.count_contained(contains, items, evaluated.as_deref_mut())?;
                    require(contains.count.contains(&count), value, Reason::Contains(count))?;
                }
            }
            _ => {}
        }
        for &id in &node.references {
            self.follow(id, value, evaluated.as_deref_mut())?;
        }
        for &id in &node.all_of {
            self.apply(id, value, evaluated.as_deref_mut())?;
        }
        self.apply_branches(node, value, evaluated)
    }

    fn follow(&mut self, id: Id, value: &Value, evaluated: Evaluated<'_>) -> Verdict<'g> {
        // A string may be a property's name, whose address the next name takes over.
        if evaluated.is_some() || value.is_string() {
            return self.apply(id, value, evaluated);
        }
        if let Some(verdict) = self.kept.get(&(id, std::ptr::from_ref(value))).copied() {
            return self.spend(1).and(verdict);
        }
        let before = self.steps_left;
        let verdict = self.apply(id, value, None);
        if before - self.steps_left >= STEPS_WORTH_KEEPING && self.kept.len() < MAX_KEPT {
            self.kept.insert((id, value), verdict);
        }
        verdict
    }

    /// Applies a subschema that is free to fail, and gives its failure.
    fn attempt(
        &mut self,
        id: Id,
        value: &Value,
        evaluated: Evaluated<'_>,
    ) -> Result<Option<Failure<'g>>, Stop<'g>> {
        let mut own = evaluated.is_some().then(HashSet::new);
        match self.apply(id, value, own.as_mut()) {
            Ok(()) => {}
            Err(Stop::Invalid(failure)) => return Ok(Some(failure)),
            Err(limit) => return Err(limit),
        }
        if let (Some(evaluated), Some(own)) = (evaluated, own) {
            self.spend(own.len())?;
            evaluated.extend(own);
        }
        Ok(None)
    }

    fn apply_branches(&mut self, node: &'g Node, value: &Value, mut evaluated: Evaluated<'_>) -> Verdict<'g> {
        if !node.any_of.is_empty() {
            let enough = if evaluated.is_some() { usize::MAX } else { 1 };
            self.count_matches("anyOf", &node.any_of, enough, value, evaluated.as_deref_mut())?;
        }
        if !node.one_of.is_empty() {
            let matches = self.count_matches("oneOf", &node.one_of, 2, value, evaluated.as_deref_mut())?;
            require(matches == 1, value, Reason::SeveralBranches)?;
        }
        if let Some(not) = node.not {
            require(self.attempt(not, value, None)?.is_some(), value, Reason::Not)?;
        }
        let Some(condition) = node.condition else { return Ok(()) };
        let holds = self.attempt(condition, value, evaluated.as_deref_mut())?.is_none();
        let consequence = if holds { node.then } else { node.otherwise };
        consequence.map_or(Ok(()), |id| self.apply(id, value, evaluated))
    }

    /// Fails if no branch matches. If just one takes the value's type, as with a nullable object, its failure says
    /// the most.
    fn count_matches(
        &mut self,
        keyword: &'static str,
        branches: &[Id],
        enough: usize,
        value: &Value,
        mut evaluated: Evaluated<'_>,
    ) -> Result<usize, Stop<'g>> {
        let (mut matches, mut near_misses) = (0, 0);
        let mut telling = Failure { value, reason: Reason::NoBranch(keyword) };
        let general = telling;
        for &id in branches {
            match self.attempt(id, value, evaluated.as_deref_mut())? {
                None => matches += 1,
                Some(Failure { value: failed, reason: Reason::Assertions(assertions) })
                    if std::ptr::eq(failed, value) && assertions.excludes_type_of(value) => {}
                Some(failure) => (telling, near_misses) = (failure, near_misses + 1),
            }
            if matches == enough {
                break;
            }
        }
        if matches > 0 {
            Ok(matches)
        } else {
            Err(Stop::Invalid(if near_misses == 1 { telling } else { general }))
        }
    }

    fn has(&mut self, members: &Map<String, Value>, name: &str) -> Result<bool, Stop<'g>> {
        self.spend(1 + name.len() / 32).map(|()| members.contains_key(name))
    }

    fn apply_dependencies(
        &mut self,
        node: &'g Node,
        object: &Value,
        members: &Map<String, Value>,
        mut evaluated: Evaluated<'_>,
    ) -> Verdict<'g> {
        for (present, needed) in &node.dependent_required {
            if self.has(members, present)? {
                for missing in needed {
                    require(self.has(members, missing)?, object, Reason::Dependency { present, missing })?;
                }
            }
        }
        for (name, &id) in &node.dependent_schemas {
            if self.has(members, name)? {
                self.apply(id, object, evaluated.as_deref_mut())?;
            }
        }
        Ok(())
    }

    fn apply_to_members(
        &mut self,
        node: &'g Node,
        members: &Map<String, Value>,
        mut evaluated: Evaluated<'_>,
    ) -> Verdict<'g> {
        let judges_names = node.property_names.is_some() || !node.pattern_properties.is_empty();
        if !judges_names && node.properties.is_empty() && node.additional_properties.is_none() {
            return Ok(());
        }
        for (position, (name, member)) in members.iter().enumerate() {
            self.spend(1 + name.len() / 32)?;
            let declared = node.properties.get(name);
            if let Some(&id) = declared {
                self.apply(id, member, None)?;
            }
            let is_known = (judges_names && self.apply_by_name(node, name, member)?) || declared.is_some();
            if let (false, Some(id)) = (is_known, node.additional_properties) {
                self.apply(id, member, None)?;
            }
            if let (true, Some(evaluated)) =
                (is_known || node.additional_properties.is_some(), &mut evaluated)
            {
                evaluated.insert(position);
            }
        }
        Ok(())
    }

    /// Whether one of `patternProperties` took the member.
    fn apply_by_name(&mut self, node: &'g Node, name: &str, member: &Value) -> Result<bool, Stop<'g>> {
        let as_value = Value::from(name);
        if let Some(id) = node.property_names {
            require(self.attempt(id, &as_value, None)?.is_none(), member, Reason::Name)?;
        }
        let mut is_taken = false;
        for (pattern, id) in &node.pattern_properties {
            if self.matches(pattern, &as_value)? {
                is_taken = true;
                self.apply(*id, member, None)?;
            }
        }
        Ok(is_taken)
    }

    fn apply_to_items(
        &mut self,
        node: &'g Node,
        items: &[Value],
        mut evaluated: Evaluated<'_>,
    ) -> Verdict<'g> {
        for (position, item) in items.iter().enumerate() {
            let in_tuple = |tuple: &Vec<Id>| tuple.get(position).copied().or(node.additional_items);
            let Some(id) = node.tuple.as_ref().map_or(node.items, in_tuple) else { break };
            self.apply(id, item, None)?;
            if let Some(evaluated) = &mut evaluated {
                evaluated.insert(position);
            }
        }
        Ok(())
    }

    fn count_contained(
        &mut self,
        contains: &Contains,
        items: &[Value],
        mut evaluated: Evaluated<'_>,
    ) -> Result<u64, Stop<'g>> {
        let mut count = 0;
        for (position, item) in items.iter().enumerate() {
            if self.attempt(contains.schema, item, None)?.is_none() {
                count += 1;
                if let (true, Some(evaluated)) = (contains.evaluates, &mut evaluated) {
                    evaluated.insert(position);
                }
            }
        }
        Ok(count)
    }
}
