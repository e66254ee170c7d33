//! The ACLs in force, by pattern and then by principal, so that a check reads only those that concern it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Excluded, Included, Unbounded};

use super::acl::{Acl, AclRecord, Operation, PatternType, Permission, Resource, ResourceType, WILDCARD};
use super::filter::AclFilter;
use super::start_of;
use crate::auth::Caller;

const EVERYONE: &str = "User:*";

/// The ACLs of one pattern. It is never empty, nor are its sets.
type ByPrincipal = BTreeMap<String, BTreeSet<Acl>>;
type ByName = BTreeMap<String, ByPrincipal>;

#[derive(Default)]
pub(super) struct Rules {
    patterns: BTreeMap<(ResourceType, PatternType), ByName>,
    count: usize,
}

impl Rules {
    pub fn len(&self) -> usize {
        self.count
    }

    pub fn contains(&self, acl: &Acl) -> bool {
        let pattern = self.of(acl.resource_type, acl.pattern_type).get(&acl.name);
        pattern.and_then(|pattern| pattern.get(&acl.principal)).is_some_and(|acls| acls.contains(acl))
    }

    pub fn apply(&mut self, AclRecord { acl, exists }: AclRecord) {
        let names = self.patterns.entry((acl.resource_type, acl.pattern_type)).or_default();
        let principals = names.entry(acl.name.clone()).or_default();
        let acls = principals.entry(acl.principal.clone()).or_default();
        if exists {
            self.count += usize::from(acls.insert(acl));
            return;
        }
        self.count -= usize::from(acls.remove(&acl));
        if acls.is_empty() {
            principals.remove(&acl.principal);
        }
        if principals.is_empty() {
            names.remove(&acl.name);
        }
    }

    /// `None` if no ACL, whoever it is for, is about the resource.
    pub fn decide(&self, caller: &Caller, operation: Operation, resource: Resource<'_>) -> Option<bool> {
        let (resource_type, name) = resource.parts();
        let mut patterns = self.applying_to(resource_type, name).peekable();
        patterns.peek()?;
        let mut is_allowed = false;
        for acl in patterns.flat_map(|pattern| concerning(pattern, caller)) {
            match acl.permission {
                Permission::Deny if names(acl, operation) => return Some(false),
                Permission::Deny => {}
                Permission::Allow => is_allowed |= names(acl, operation) || implies(acl.operation, operation),
            }
        }
        Some(is_allowed)
    }

    /// Whether some pattern is allowed that no denial covers whole.
    pub fn allows_some(&self, caller: &Caller, operation: Operation, resource_type: ResourceType) -> bool {
        let has = |permission: Permission, pattern: &ByPrincipal| {
            concerning(pattern, caller).any(|acl| acl.permission == permission && names(acl, operation))
        };
        let is_denied = |pattern: &ByPrincipal| has(Permission::Deny, pattern);
        let (literal, prefixed) =
            (self.of(resource_type, PatternType::Literal), self.of(resource_type, PatternType::Prefixed));
        if literal.get(WILDCARD).is_some_and(is_denied) {
            return false;
        }
        literal.get(WILDCARD).is_some_and(|pattern| has(Permission::Allow, pattern))
            || literal.iter().chain(prefixed).any(|(name, pattern)| {
                has(Permission::Allow, pattern)
                    && !is_denied(pattern)
                    && !prefixes(prefixed, name).any(is_denied)
            })
    }

    pub fn find(&self, filter: &AclFilter<'_>) -> Vec<Acl> {
        let patterns: Vec<&ByPrincipal> = match filter.resource_type.zip(filter.name) {
            Some((resource_type, name)) => self.applying_to(resource_type, name).collect(),
            None => self.patterns.values().flat_map(BTreeMap::values).collect(),
        };
        let acls = patterns.into_iter().flat_map(BTreeMap::values).flatten();
        acls.filter(|acl| filter.passes(acl)).cloned().collect()
    }

    fn of(&self, resource_type: ResourceType, pattern_type: PatternType) -> &ByName {
        static NONE: ByName = ByName::new();
        self.patterns.get(&(resource_type, pattern_type)).unwrap_or(&NONE)
    }

    fn applying_to<'a>(&'a self, kind: ResourceType, name: &'a str) -> impl Iterator<Item = &'a ByPrincipal> {
        let literal = self.of(kind, PatternType::Literal);
        let wildcard = literal.get(WILDCARD).filter(|_| name != WILDCARD);
        literal
            .get(name)
            .into_iter()
            .chain(wildcard)
            .chain(prefixes(self.of(kind, PatternType::Prefixed), name))
    }
}

/// The patterns that `name` begins with, the longest first. Each search skips all that share no more with it.
fn prefixes<'a>(patterns: &'a ByName, name: &'a str) -> impl Iterator<Item = &'a ByPrincipal> {
    let mut end = Included(name);
    std::iter::from_fn(move || {
        loop {
            let (candidate, pattern) = patterns.range::<str, _>((Unbounded, end)).next_back()?;
            if name.starts_with(candidate) {
                end = Excluded(candidate);
                return Some(pattern);
            }
            let shared = name.bytes().zip(candidate.bytes()).take_while(|(one, other)| one == other).count();
            end = Included(start_of(name, shared));
        }
    })
}

fn concerning<'a>(pattern: &'a ByPrincipal, caller: &'a Caller) -> impl Iterator<Item = &'a Acl> {
    let acls =
        [caller.principal.as_str(), EVERYONE].into_iter().filter_map(|principal| pattern.get(principal));
    acls.flatten().filter(|acl| acl.host.covers(caller.address))
}

fn names(acl: &Acl, operation: Operation) -> bool {
    acl.operation == operation || acl.operation == Operation::All
}

/// Only what is allowed implies anything.
fn implies(allowed: Operation, asked: Operation) -> bool {
    use Operation::{Alter, AlterConfigs, Delete, Describe, DescribeConfigs, Read, Write};
    matches!((allowed, asked), (Read | Write | Delete | Alter, Describe) | (AlterConfigs, DescribeConfigs))
}
