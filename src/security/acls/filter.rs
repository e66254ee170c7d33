//! Selects the ACLs for DescribeAcls and DeleteAcls, like Kafka's `AclBindingFilter`.

use super::acl::{Acl, Operation, PatternType, Permission, ResourceType, WILDCARD};

/// A field that is `None` matches every ACL. Principals and hosts are compared as text: `*` finds only `*`.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct AclFilter<'a> {
    pub resource_type: Option<ResourceType>,
    pub pattern: PatternFilter,
    pub name: Option<&'a str>,
    pub principal: Option<&'a str>,
    pub host: Option<&'a str>,
    pub operation: Option<Operation>,
    pub permission: Option<Permission>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum PatternFilter {
    #[default]
    Any,
    /// Matches every pattern that applies to a resource of the filter's name: literal, wildcard or prefixed.
    Match,
    Only(PatternType),
}

impl AclFilter<'_> {
    pub(super) fn matches(&self, acl: &Acl) -> bool {
        let has_name = self.name.is_none_or(|name| match (self.pattern, acl.pattern_type) {
            (PatternFilter::Match, PatternType::Literal) => acl.name == name || acl.name == WILDCARD,
            (PatternFilter::Match, PatternType::Prefixed) => name.starts_with(&acl.name),
            _ => acl.name == name,
        });
        has_name
            && !matches!(self.pattern, PatternFilter::Only(only) if only != acl.pattern_type)
            && self.resource_type.is_none_or(|it| it == acl.resource_type)
            && self.principal.is_none_or(|it| it == acl.principal)
            && self.host.is_none_or(|it| it == acl.host.text)
            && self.operation.is_none_or(|it| it == acl.operation)
            && self.permission.is_none_or(|it| it == acl.permission)
    }
}
