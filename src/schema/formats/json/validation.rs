//! Validates a payload against a schema's graph. The work is limited to a number of steps that grows with the payload,
//! and to a fixed depth.

use std::collections::{HashMap, HashSet};

use serde_json::{Map, Value};

use super::assertions::Assertions;
use super::graph::{Contains, EnumValues, Graph, Id, Node, ROOT};
use super::pattern::{MAX_BACKTRACKS, MatchLimit, Pattern};
use super::shape::Shape;
use super::text;

/// A step is one subschema applied to one value, or work that takes about as long.
const BASE_STEPS: usize = 20_000;
const STEPS_PER_BYTE: usize = 200;
const MAX_STEPS: usize = 20_000_000;
/// A level takes up to 5 KiB of stack in a debug build.
const MAX_DEPTH: usize = 256;
/// The result of a `$ref` that took at least this many steps is cached, which makes a recursive `oneOf` linear.
const MIN_STEPS_TO_CACHE: usize = 64;
const MAX_CACHED_RESULTS: usize = 100_000;

pub(super) fn check(graph: &Graph, payload: &Value, bytes: usize) -> Result<(), String> {
    let steps = (BASE_STEPS + bytes * STEPS_PER_BYTE).min(MAX_STEPS);
    let mut evaluator = Evaluator { graph, steps_left: steps, depth: 0, ref_results: HashMap::new() };
    let (value, reason) = match evaluator.apply(ROOT, payload, None) {
        Ok(()) => return Ok(()),
        Err(ValidationError::OutOfSteps) => {
            return Err(format!("checking the payload takes more than {steps} steps"));
        }
        Err(ValidationError::OutOfBacktracks(pattern)) => {
            let source = text::quote(&pattern.source);
            return Err(format!("matching the pattern {source} backtracks more than {MAX_BACKTRACKS} times"));
        }
        Err(ValidationError::TooDeep) => {
            return Err(format!("checking the payload nests more than {MAX_DEPTH} subschemas"));
        }
        Err(ValidationError::Invalid(Failure { value, reason })) => (value, reason),
    };
    let (pointer, value) = text::find(payload, value).unwrap_or((String::new(), payload));
    Err(format!("at #{}: {}", text::shorten(&pointer, 200), text::shorten(&reason.explain(value), 300)))
}

/// A value that failed validation. Most failures are in a branch that does not matter, so the message is built only for
/// the one that is reported.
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
    Enum(&'g EnumValues),
    Const(&'g EnumValues),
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

/// Why validation stopped: the value is invalid, or a limit was reached.
#[derive(Clone, Copy)]
enum ValidationError<'g> {
    Invalid(Failure<'g>),
    OutOfSteps,
    OutOfBacktracks(&'g Pattern),
    TooDeep,
}

type ValidationResult<'g> = Result<(), ValidationError<'g>>;

fn require<'g>(holds: bool, value: &Value, reason: Reason<'g>) -> ValidationResult<'g> {
    if holds { Ok(()) } else { Err(ValidationError::Invalid(Failure { value, reason })) }
}

/// The positions of the properties or items that some subschema has evaluated. They are collected only under
/// `unevaluatedProperties` and `unevaluatedItems`.
type Evaluated<'e> = Option<&'e mut HashSet<usize>>;

struct Evaluator<'g> {
    graph: &'g Graph,
    steps_left: usize,
    depth: usize,
    ref_results: HashMap<(Id, *const Value), ValidationResult<'g>>,
}

impl<'g> Evaluator<'g> {
    fn spend(&mut self, steps: usize) -> ValidationResult<'g> {
        self.steps_left = self.steps_left.checked_sub(steps).ok_or(ValidationError::OutOfSteps)?;
        Ok(())
    }

    fn apply(&mut self, id: Id, value: &Value, evaluated: Evaluated<'_>) -> ValidationResult<'g> {
        self.spend(1)?;
        if self.depth == MAX_DEPTH {
            return Err(ValidationError::TooDeep);
        }
        let node = &self.graph.nodes[id];
        self.check_value(node, value)?;
        let unevaluated = match value {
            Value::Object(_) => node.unevaluated_properties,
            Value::Array(_) => node.unevaluated_items,
            _ => None,
        };
        self.depth += 1;
        let result = match unevaluated {
            None => self.apply_subschemas(node, value, evaluated),
            Some(rest) => self.apply_with_unevaluated(node, rest, value, evaluated),
        };
        self.depth -= 1;
        result
    }

    fn check_value(&mut self, node: &'g Node, value: &Value) -> ValidationResult<'g> {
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
        if node.unique_items
            && let Value::Array(items) = value
        {
            let mut seen = HashSet::new();
            for item in items {
                require(seen.insert(self.key(item)?), item, Reason::Repeated)?;
            }
        }
        Ok(())
    }

    fn matches(&mut self, pattern: &'g Pattern, string: &Value) -> Result<bool, ValidationError<'g>> {
        pattern.matches(string, |steps| self.spend(steps).is_ok()).map_err(|limit| match limit {
            MatchLimit::OutOfSteps => ValidationError::OutOfSteps,
            MatchLimit::OutOfBacktracks => ValidationError::OutOfBacktracks(pattern),
        })
    }

    fn key(&mut self, value: &Value) -> Result<String, ValidationError<'g>> {
        let key = text::key(value);
        self.spend(1 + key.len() / if value.is_string() { 32 } else { 2 })?;
        Ok(key)
    }

    fn apply_with_unevaluated(
        &mut self,
        node: &'g Node,
        rest: Id,
        value: &Value,
        outer: Evaluated<'_>,
    ) -> ValidationResult<'g> {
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
    ) -> ValidationResult<'g> {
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
            self.apply_reference(id, value, evaluated.as_deref_mut())?;
        }
        for &id in &node.all_of {
            self.apply(id, value, evaluated.as_deref_mut())?;
        }
        self.apply_branches(node, value, evaluated)
    }

    fn apply_reference(&mut self, id: Id, value: &Value, evaluated: Evaluated<'_>) -> ValidationResult<'g> {
        // Results are cached by address, so strings are left out: a string may be a temporary copy of a property's
        // name, whose address the next name reuses.
        if evaluated.is_some() || value.is_string() {
            return self.apply(id, value, evaluated);
        }
        if let Some(result) = self.ref_results.get(&(id, std::ptr::from_ref(value))).copied() {
            self.spend(1)?;
            return result;
        }
        let before = self.steps_left;
        let result = self.apply(id, value, None);
        if before - self.steps_left >= MIN_STEPS_TO_CACHE && self.ref_results.len() < MAX_CACHED_RESULTS {
            self.ref_results.insert((id, value), result);
        }
        result
    }

    /// Applies a subschema that is allowed to fail, and returns its failure, if any. Only a limit is an error.
    fn try_apply(
        &mut self,
        id: Id,
        value: &Value,
        evaluated: Evaluated<'_>,
    ) -> Result<Option<Failure<'g>>, ValidationError<'g>> {
        let mut own = evaluated.is_some().then(HashSet::new);
        match self.apply(id, value, own.as_mut()) {
            Ok(()) => {}
            Err(ValidationError::Invalid(failure)) => return Ok(Some(failure)),
            Err(limit) => return Err(limit),
        }
        if let (Some(evaluated), Some(own)) = (evaluated, own) {
            self.spend(own.len())?;
            evaluated.extend(own);
        }
        Ok(None)
    }

    fn apply_branches(
        &mut self,
        node: &'g Node,
        value: &Value,
        mut evaluated: Evaluated<'_>,
    ) -> ValidationResult<'g> {
        if !node.any_of.is_empty() {
            let enough = if evaluated.is_some() { usize::MAX } else { 1 };
            self.count_matches("anyOf", &node.any_of, enough, value, evaluated.as_deref_mut())?;
        }
        if !node.one_of.is_empty() {
            let matches = self.count_matches("oneOf", &node.one_of, 2, value, evaluated.as_deref_mut())?;
            require(matches == 1, value, Reason::SeveralBranches)?;
        }
        if let Some(not) = node.not {
            require(self.try_apply(not, value, None)?.is_some(), value, Reason::Not)?;
        }
        let Some(if_schema) = node.if_schema else { return Ok(()) };
        let holds = self.try_apply(if_schema, value, evaluated.as_deref_mut())?.is_none();
        let consequence = if holds { node.then_schema } else { node.else_schema };
        consequence.map_or(Ok(()), |id| self.apply(id, value, evaluated))
    }

    /// Counts the matching branches, up to `enough`, and fails if there are none. If just one branch accepts the
    /// value's type, as with a nullable object, that branch's failure is reported, as it is the most specific.
    fn count_matches(
        &mut self,
        keyword: &'static str,
        branches: &[Id],
        enough: usize,
        value: &Value,
        mut evaluated: Evaluated<'_>,
    ) -> Result<usize, ValidationError<'g>> {
        let (mut matches, mut near_misses) = (0, 0);
        let mut specific = Failure { value, reason: Reason::NoBranch(keyword) };
        let general = specific;
        for &id in branches {
            match self.try_apply(id, value, evaluated.as_deref_mut())? {
                None => matches += 1,
                Some(Failure { value: failed, reason: Reason::Assertions(assertions) })
                    if std::ptr::eq(failed, value) && assertions.excludes_type_of(value) => {}
                Some(failure) => (specific, near_misses) = (failure, near_misses + 1),
            }
            if matches == enough {
                break;
            }
        }
        if matches > 0 {
            Ok(matches)
        } else {
            Err(ValidationError::Invalid(if near_misses == 1 { specific } else { general }))
        }
    }

    fn has_property(
        &mut self,
        members: &Map<String, Value>,
        name: &str,
    ) -> Result<bool, ValidationError<'g>> {
        self.spend(1 + name.len() / 32)?;
        Ok(members.contains_key(name))
    }

    fn apply_dependencies(
        &mut self,
        node: &'g Node,
        object: &Value,
        members: &Map<String, Value>,
        mut evaluated: Evaluated<'_>,
    ) -> ValidationResult<'g> {
        for (present, needed) in &node.dependent_required {
            if self.has_property(members, present)? {
                for missing in needed {
                    require(
                        self.has_property(members, missing)?,
                        object,
                        Reason::Dependency { present, missing },
                    )?;
                }
            }
        }
        for (name, &id) in &node.dependent_schemas {
            if self.has_property(members, name)? {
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
    ) -> ValidationResult<'g> {
        let checks_names = node.property_names.is_some() || !node.pattern_properties.is_empty();
        if !checks_names && node.properties.is_empty() && node.additional_properties.is_none() {
            return Ok(());
        }
        for (position, (name, member)) in members.iter().enumerate() {
            self.spend(1 + name.len() / 32)?;
            let declared = node.properties.get(name);
            if let Some(&id) = declared {
                self.apply(id, member, None)?;
            }
            let is_known = (checks_names && self.apply_by_name(node, name, member)?) || declared.is_some();
            if !is_known && let Some(id) = node.additional_properties {
                self.apply(id, member, None)?;
            }
            if (is_known || node.additional_properties.is_some())
                && let Some(evaluated) = &mut evaluated
            {
                evaluated.insert(position);
            }
        }
        Ok(())
    }

    /// Applies `propertyNames` and `patternProperties`, and returns whether any pattern matched the name.
    fn apply_by_name(
        &mut self,
        node: &'g Node,
        name: &str,
        member: &Value,
    ) -> Result<bool, ValidationError<'g>> {
        let as_value = Value::from(name);
        if let Some(id) = node.property_names {
            require(self.try_apply(id, &as_value, None)?.is_none(), member, Reason::Name)?;
        }
        let mut is_matched = false;
        for (pattern, id) in &node.pattern_properties {
            if self.matches(pattern, &as_value)? {
                is_matched = true;
                self.apply(*id, member, None)?;
            }
        }
        Ok(is_matched)
    }

    fn apply_to_items(
        &mut self,
        node: &'g Node,
        items: &[Value],
        mut evaluated: Evaluated<'_>,
    ) -> ValidationResult<'g> {
        for (position, item) in items.iter().enumerate() {
            let in_prefix =
                |prefix_items: &Vec<Id>| prefix_items.get(position).copied().or(node.additional_items);
            let Some(id) = node.prefix_items.as_ref().map_or(node.items, in_prefix) else { break };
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
    ) -> Result<u64, ValidationError<'g>> {
        let mut count = 0;
        for (position, item) in items.iter().enumerate() {
            if self.try_apply(contains.schema, item, None)?.is_none() {
                count += 1;
                if contains.evaluates
                    && let Some(evaluated) = &mut evaluated
                {
                    evaluated.insert(position);
                }
            }
        }
        Ok(count)
    }
}
