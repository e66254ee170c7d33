//! The ACLs in force, indexed by resource pattern and then by principal, so that a check reads only the ACLs that
//! concern it. Kafka's counterparts are `AclCache` and `StandardAuthorizerData`.

use std::ops::Bound::{Excluded, Included, Unbounded};

use rpds::{RedBlackTreeMapSync as Map, RedBlackTreeSetSync as Set};

use super::acl::{Acl, AclRecord, Operation, PatternType, Permission, Resource, ResourceType, WILDCARD};
use super::filter::AclFilter;
use super::truncate;
use crate::security::Caller;

const WILDCARD_PRINCIPAL: &str = "User:*";

/// The ACLs of one resource pattern. Neither the map nor any of its sets is ever empty.
type ByPrincipal = Map<String, Set<Acl>>;
type ByName = Map<String, ByPrincipal>;

/// Every stored ACL. A clone is cheap, as it shares its structure with the original.
#[derive(Clone, Default)]
pub(super) struct AclCache {
    patterns: Map<(ResourceType, PatternType), ByName>,
    /// For each principal and type of resource, the patterns that have an ACL for it.
    by_principal: Set<(String, ResourceType, PatternType, String)>,
    count: usize,
}

impl AclCache {
    pub fn len(&self) -> usize {
        self.count
    }

    pub fn contains(&self, acl: &Acl) -> bool {
        let pattern = self.pattern(acl.resource_type, acl.pattern_type, &acl.name);
        pattern.and_then(|pattern| pattern.get(&acl.principal)).is_some_and(|acls| acls.contains(acl))
    }

    pub fn apply(&mut self, AclRecord { acl, exists }: AclRecord) {
        let kind = (acl.resource_type, acl.pattern_type);
        let mut names = self.patterns.get(&kind).cloned().unwrap_or_default();
        let mut principals = names.get(&acl.name).cloned().unwrap_or_default();
        let before = principals.get(&acl.principal).cloned().unwrap_or_default();
        let acls = if exists { before.insert(acl.clone()) } else { before.remove(&acl) };
        self.count = self.count + acls.size() - before.size();

        let indexed = (acl.principal.clone(), acl.resource_type, acl.pattern_type, acl.name.clone());
        if acls.is_empty() {
            self.by_principal.remove_mut(&indexed);
            principals.remove_mut(&acl.principal);
        } else {
            self.by_principal.insert_mut(indexed);
            principals.insert_mut(acl.principal, acls);
        }
        if principals.is_empty() {
            names.remove_mut(&acl.name);
        } else {
            names.insert_mut(acl.name, principals);
        }
        self.patterns.insert_mut(kind, names);
    }

    /// Returns whether the operation is allowed, or `None` if the resource has no ACL for any principal. A denial wins.
    pub fn decide(&self, caller: &Caller, operation: Operation, resource: Resource<'_>) -> Option<bool> {
        let (resource_type, name) = resource.parts();
        let mut patterns = self.matching_patterns(resource_type, name).peekable();
        patterns.peek()?;
        let mut is_allowed = false;
        for acl in patterns.flat_map(|pattern| acls_for_caller(pattern, caller)) {
            match acl.permission {
                Permission::Deny if covers_operation(acl, operation) => return Some(false),
                Permission::Deny => {}
                Permission::Allow => {
                    is_allowed |= covers_operation(acl, operation) || implies(acl.operation, operation)
                }
            }
        }
        Some(is_allowed)
    }

    /// Whether the caller is allowed the operation on some pattern that no denial covers entirely.
    pub fn allows_some(&self, caller: &Caller, operation: Operation, resource_type: ResourceType) -> bool {
        let has = |permission: Permission, pattern: &ByPrincipal| {
            acls_for_caller(pattern, caller)
                .any(|acl| acl.permission == permission && covers_operation(acl, operation))
        };
        let is_denied = |pattern: &ByPrincipal| has(Permission::Deny, pattern);
        let wildcard = self.pattern(resource_type, PatternType::Literal, WILDCARD);
        if wildcard.is_some_and(is_denied) {
            return false;
        }
        let principals = [caller.principal.as_str(), WILDCARD_PRINCIPAL].into_iter();
        let mut own_patterns = principals.flat_map(|principal| self.patterns_for(principal, resource_type));
        wildcard.is_some_and(|pattern| has(Permission::Allow, pattern))
            || own_patterns.any(|(name, pattern)| {
                has(Permission::Allow, pattern)
                    && !is_denied(pattern)
                    && !self.prefixes_of(resource_type, name).any(is_denied)
            })
    }

    pub fn find(&self, filter: &AclFilter<'_>) -> Vec<Acl> {
        let patterns: Vec<&ByPrincipal> = match filter.resource_type.zip(filter.name) {
            Some((resource_type, name)) => self.matching_patterns(resource_type, name).collect(),
            None => self.patterns.values().flat_map(Map::values).collect(),
        };
        let acls = patterns.into_iter().flat_map(Map::values).flatten();
        acls.filter(|acl| filter.matches(acl)).cloned().collect()
    }

    fn pattern(&self, kind: ResourceType, pattern_type: PatternType, name: &str) -> Option<&ByPrincipal> {
        self.patterns.get(&(kind, pattern_type))?.get(name)
    }

    /// The patterns that have an ACL for exactly this principal, with their names.
    fn patterns_for<'a>(
        &'a self,
        principal: &'a str,
        kind: ResourceType,
    ) -> impl Iterator<Item = (&'a str, &'a ByPrincipal)> {
        let first = (principal.to_owned(), kind, PatternType::Literal, String::new());
        let indexed = self.by_principal.range(first..);
        let own =
            indexed.take_while(move |(owner, other_kind, ..)| owner == principal && *other_kind == kind);
        own.filter_map(move |(.., pattern_type, name)| {
            Some((name.as_str(), self.pattern(kind, *pattern_type, name)?))
        })
    }

    fn prefixes_of<'a>(&'a self, kind: ResourceType, name: &'a str) -> impl Iterator<Item = &'a ByPrincipal> {
        self.patterns.get(&(kind, PatternType::Prefixed)).into_iter().flat_map(move |all| prefixes(all, name))
    }

    fn matching_patterns<'a>(
        &'a self,
        kind: ResourceType,
        name: &'a str,
    ) -> impl Iterator<Item = &'a ByPrincipal> {
        let literal = self.pattern(kind, PatternType::Literal, name);
        let wildcard = self.pattern(kind, PatternType::Literal, WILDCARD).filter(|_| name != WILDCARD);
        literal.into_iter().chain(wildcard).chain(self.prefixes_of(kind, name))
    }
}

/// Yields the prefixed patterns that `name` begins with, the longest first. After a candidate that does not match, the
/// search jumps to the prefix that the candidate shares with `name`.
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
            end = Included(truncate(name, shared));
        }
    })
}

fn acls_for_caller<'a>(pattern: &'a ByPrincipal, caller: &'a Caller) -> impl Iterator<Item = &'a Acl> {
    let acls = [caller.principal.as_str(), WILDCARD_PRINCIPAL]
        .into_iter()
        .filter_map(|principal| pattern.get(principal));
    acls.flatten().filter(|acl| acl.host.covers(caller.address))
}

fn covers_operation(acl: &Acl, operation: Operation) -> bool {
    acl.operation == operation || acl.operation == Operation::All
}

/// Whether being allowed one operation implies another. A denial implies nothing.
fn implies(allowed: Operation, requested: Operation) -> bool {
    use Operation::{Alter, AlterConfigs, Delete, Describe, DescribeConfigs, Read, Write};
    matches!(
        (allowed, requested),
        (Read | Write | Delete | Alter, Describe) | (AlterConfigs, DescribeConfigs)
    )
}
