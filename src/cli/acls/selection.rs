//! The options that say which ACLs are meant, and what `--producer` and `--consumer` stand for.

use std::collections::BTreeSet;

use clap::Args;

use super::binding::{Bindings, Entry, Pattern, PatternType, java_name, parse_operation, parse_principal};
use crate::cli::action::usage;
use crate::cli::print::{joined, warn};
use crate::client::ToolResult;
use crate::security::Operation::{self, *};
use crate::security::{CLUSTER_NAME, Permission, ResourceType};

const NOT_WITH_A_ROLE: [&str; 3] = ["operation", "deny_principal", "deny_host"];

#[derive(Args)]
pub(super) struct Selection {
    /// A topic, or * for all. May be repeated, as may the other resources
    #[arg(long, value_name = "NAME", allow_hyphen_values = true)]
    topic: Vec<String>,

    /// A group, or * for all
    #[arg(long, value_name = "NAME", allow_hyphen_values = true)]
    group: Vec<String>,

    /// The cluster
    // Kafka's tool skips any stray word, so many scripts name the cluster here.
    #[arg(long, value_name = "NAME", num_args = 0..=1, default_missing_value = CLUSTER_NAME, value_parser = [CLUSTER_NAME])]
    cluster: Option<String>,

    /// A transactional id, or * for all
    #[arg(long, value_name = "ID", allow_hyphen_values = true)]
    transactional_id: Vec<String>,

    /// A delegation token, or * for all
    #[arg(long, value_name = "ID", allow_hyphen_values = true)]
    delegation_token: Vec<String>,

    /// A user, as the resource that delegation tokens are made for
    #[arg(long, value_name = "TYPE:NAME")]
    user_principal: Vec<String>,

    /// How names match. To list or remove, any finds both types, and match finds all ACLs that apply to a name
    #[arg(long, value_name = "TYPE", ignore_case = true, default_value = "literal")]
    resource_pattern_type: PatternType,

    /// Who is allowed, such as User:ann or User:*. May be repeated
    #[arg(long, value_name = "TYPE:NAME", value_parser = parse_principal)]
    allow_principal: Vec<String>,

    /// Who is denied, even if another ACL allows them. May be repeated
    #[arg(long, value_name = "TYPE:NAME", value_parser = parse_principal)]
    deny_principal: Vec<String>,

    /// The address that they are allowed from. May be repeated [default: *]
    #[arg(long, value_name = "ADDRESS", requires = "allow_principal")]
    allow_host: Vec<String>,

    /// The address that they are denied from. May be repeated [default: *]
    #[arg(long, value_name = "ADDRESS", requires = "deny_principal")]
    deny_host: Vec<String>,

    /// What is allowed or denied, such as Read, Write or DescribeConfigs. May be repeated [default: All]
    #[arg(long, value_name = "NAME", value_parser = parse_operation)]
    operation: Vec<Operation>,

    /// Write, Describe and Create on the topics, and Write and Describe on the transactional ids
    #[arg(long, requires = "topic", conflicts_with_all = NOT_WITH_A_ROLE)]
    producer: bool,

    /// With --producer, IdempotentWrite on the cluster too
    #[arg(long, requires = "producer")]
    idempotent: bool,

    /// Read and Describe on the topics, and Read on the groups
    #[arg(long, requires_all = ["topic", "group"], conflicts_with_all = NOT_WITH_A_ROLE)]
    consumer: bool,
}

impl Selection {
    /// Returns one of the given options that say who may do what, if there is any.
    pub fn entry_option(&self) -> Option<&'static str> {
        let options = [
            ("--allow-principal", !self.allow_principal.is_empty()),
            ("--deny-principal", !self.deny_principal.is_empty()),
            ("--operation", !self.operation.is_empty()),
            ("--producer", self.producer),
            ("--consumer", self.consumer),
        ];
        options.into_iter().find(|(_, is_given)| *is_given).map(|(name, _)| name)
    }

    pub fn patterns(&self) -> BTreeSet<Pattern> {
        let pattern_type = self.resource_pattern_type;
        let named = [
            (ResourceType::Topic, &self.topic),
            (ResourceType::Group, &self.group),
            (ResourceType::TransactionalId, &self.transactional_id),
            (ResourceType::DelegationToken, &self.delegation_token),
            (ResourceType::User, &self.user_principal),
        ];
        let mut patterns = BTreeSet::new();
        for (resource_type, names) in named {
            patterns.extend(names.iter().map(|name| Pattern {
                resource_type,
                name: name.trim().into(),
                pattern_type,
            }));
        }
        if self.cluster.is_some() && pattern_type == PatternType::Literal {
            patterns.insert(cluster());
        } else if self.cluster.is_some() {
            warn(
                "WARN: --cluster is ignored, as it is by Kafka's tool, because the pattern type is not literal.",
            );
        }
        patterns
    }

    /// Returns each resource with its entries. There are no entries if no principal was given.
    pub fn bindings(&self) -> ToolResult<Bindings> {
        // Kafka's tool would ignore the option, and so remove every ACL of the resource.
        if let Some(option) = self.entry_option().filter(|_| !self.has_principal()) {
            return Err(usage(format!("{option} needs a principal, as in --allow-principal User:ann")));
        }
        if self.consumer && !self.producer && (self.cluster.is_some() || !self.transactional_id.is_empty()) {
            return Err(usage("--consumer cannot be used with --cluster or --transactional-id"));
        }
        let mut bindings = Bindings::new();
        if self.idempotent {
            bindings.insert(cluster(), self.entries(&[IdempotentWrite]));
        }
        for pattern in self.patterns() {
            let (operations, resource_type) =
                (self.operations_on(pattern.resource_type), pattern.resource_type);
            let supported = supported_operations(resource_type);
            if self.has_principal() && operations.iter().any(|it| *it != All && !supported.contains(it)) {
                let (name, supported) =
                    (java_name(resource_type), joined(supported.iter().map(java_name), ", "));
                return Err(usage(format!(
                    "ResourceType {name} only supports operations [{supported}, ALL]"
                )));
            }
            if !operations.is_empty() {
                bindings.insert(pattern, self.entries(&operations));
            } else if !bindings.contains_key(&pattern) {
                warn(format!(
                    "WARN: {pattern} is ignored, as it is by Kafka's tool, because the role has no use for it."
                ));
            }
        }
        if bindings.is_empty() {
            return Err(usage(
                "You must provide at least one resource, such as --topic, --group or --cluster",
            ));
        }
        Ok(bindings)
    }

    pub fn bindings_to_add(&self) -> ToolResult<Bindings> {
        if matches!(self.resource_pattern_type, PatternType::Any | PatternType::Match) {
            let name = java_name(self.resource_pattern_type);
            return Err(usage(format!(
                "A '--resource-pattern-type' value of '{name}' is not valid when adding acls."
            )));
        }
        if !self.has_principal() {
            return Err(usage(
                "You must specify one of: --allow-principal, --deny-principal when trying to add ACLs.",
            ));
        }
        self.bindings()
    }

    fn has_principal(&self) -> bool {
        !self.allow_principal.is_empty() || !self.deny_principal.is_empty()
    }

    fn operations_on(&self, resource_type: ResourceType) -> Vec<Operation> {
        if !self.producer && !self.consumer {
            return if self.operation.is_empty() { vec![All] } else { self.operation.clone() };
        }
        let roles: [(bool, ResourceType, &[Operation]); 4] = [
            (self.producer, ResourceType::Topic, &[Write, Describe, Create]),
            (self.producer, ResourceType::TransactionalId, &[Write, Describe]),
            (self.consumer, ResourceType::Topic, &[Read, Describe]),
            (self.consumer, ResourceType::Group, &[Read]),
        ];
        let needed = roles.into_iter().filter(|(is_given, on, _)| *is_given && *on == resource_type);
        needed.flat_map(|(.., operations)| operations).copied().collect()
    }

    /// Returns an entry for each combination of principal, host and operation.
    fn entries(&self, operations: &[Operation]) -> BTreeSet<Entry> {
        let (mut entries, any_host) = (BTreeSet::new(), ["*".to_owned()]);
        for (permission, principals, hosts) in [
            (Permission::Allow, &self.allow_principal, &self.allow_host[..]),
            (Permission::Deny, &self.deny_principal, &self.deny_host[..]),
        ] {
            for principal in principals {
                for host in if hosts.is_empty() { &any_host } else { hosts } {
                    entries.extend(operations.iter().map(|operation| Entry {
                        principal: principal.clone(),
                        host: host.trim().into(),
                        operation: *operation,
                        permission,
                    }));
                }
            }
        }
        entries
    }
}

fn cluster() -> Pattern {
    Pattern {
        resource_type: ResourceType::Cluster,
        name: CLUSTER_NAME.into(),
        pattern_type: PatternType::Literal,
    }
}

/// Returns the operations that mean something for a type of resource, other than `All`.
fn supported_operations(resource_type: ResourceType) -> &'static [Operation] {
    match resource_type {
        ResourceType::Topic => &[Read, Write, Create, Delete, Alter, Describe, DescribeConfigs, AlterConfigs],
        ResourceType::Group => &[Read, Delete, Describe, DescribeConfigs, AlterConfigs],
        ResourceType::Cluster => {
            &[Create, Alter, Describe, ClusterAction, DescribeConfigs, AlterConfigs, IdempotentWrite]
        }
        ResourceType::TransactionalId => &[Write, Describe, TwoPhaseCommit],
        ResourceType::DelegationToken => &[Describe],
        ResourceType::User => &[CreateTokens, DescribeTokens],
    }
}
