//! The authorizer, with the rules of Kafka's StandardAuthorizer. Its ACLs are records in a private, synced log.
//!
//! Checks and searches work on a snapshot of the rules, so they wait neither for a change nor for each other.

mod acl;
mod denials;
mod filter;
mod rules;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};

#[cfg(feature = "http")]
pub(crate) use acl::CLUSTER_NAME;
pub(crate) use acl::{Acl, Host, Operation, PatternType, Permission, Resource, ResourceType};
pub(crate) use filter::{AclFilter, PatternFilter};
use tracing::warn;

use self::acl::AclRecord;
use self::denials::DenialLog;
use self::rules::AclCache;
use super::{Caller, Principal};
use crate::clock::Clock;
use crate::config::AuthorizerConfig;
use crate::protocol::ResponseError;
use crate::published::Published;
use crate::storage::{ACLS_JOURNAL, Journal, JournalError, LastStop, LogError, Role, Store};

const MAX_ACLS: usize = 100_000;
/// The most ACLs that one request may create or delete, as in Kafka.
const MAX_CHANGES: usize = 10_000;

#[derive(Debug, thiserror::Error)]
pub(crate) enum AclError {
    #[error("There can be at most {MAX_ACLS} ACLs.")]
    Full,
    #[error("One request can create at most {MAX_CHANGES} ACLs.")]
    TooManyNew,
    #[error("One request can have at most {MAX_CHANGES} filters, and they can match at most as many ACLs.")]
    TooManyMatches,
    #[error(transparent)]
    Storage(#[from] JournalError),
}

pub(crate) struct Authorizer {
    is_on: bool,
    super_users: HashSet<String>,
    /// Whether a resource that has no ACL is open to everyone: `allow.everyone.if.no.acl.found`.
    allows_by_default: bool,
    /// False until a node of a cluster has caught up. A resource may have ACLs that it has yet to hear of.
    is_loaded: AtomicBool,
    journal: Journal<AclRecord>,
    rules: Published<AclCache>,
    version: AtomicU64,
    denials: DenialLog,
    clock: Clock,
}

impl Authorizer {
    pub fn open(
        store: &Arc<Store>,
        last_stop: LastStop,
        config: &AuthorizerConfig,
    ) -> Result<Self, LogError> {
        // The log has the metadata's role, so that a permission can be revoked even on a full disk.
        let journal = Journal::open(store, ACLS_JOURNAL, Role::Metadata, last_stop)?;
        let mut rules = AclCache::default();
        journal.replay(|record| rules.apply(record))?;
        let AuthorizerConfig { is_on, allows_by_default, .. } = *config;
        let super_users = HashSet::from_iter(config.super_users.iter().cloned());
        if !is_on && rules.len() > 0 {
            warn!("{} ACLs are stored, but none is enforced: authorizer.class.name is not set", rules.len());
        } else if is_on && rules.len() == 0 && super_users.is_empty() && !allows_by_default {
            warn!("ACLs are on, and nobody may do anything, not even add one: name a user in super.users");
        } else if !is_on && !super_users.is_empty() {
            warn!("every user may do everything but inject faults: super.users needs authorizer.class.name");
        }
        let (rules, version, denials) = (Published::new(rules), AtomicU64::new(0), DenialLog::default());
        Ok(Self {
            is_on,
            super_users,
            allows_by_default,
            is_loaded: AtomicBool::new(!store.is_replicated()),
            journal,
            rules,
            version,
            denials,
            clock: store.clock.clone(),
        })
    }

    pub fn is_on(&self) -> bool {
        self.is_on
    }

    /// Whether some users may do more than others, which needs either ACLs or super users.
    #[cfg(feature = "http")]
    pub fn distinguishes_users(&self) -> bool {
        self.is_on || !self.super_users.is_empty()
    }

    pub fn is_super_user(&self, principal: &Principal) -> bool {
        self.super_users.contains(principal.as_str()) || principal.has_every_right()
    }

    /// A counter that rises whenever the ACLs change.
    pub fn version(&self) -> u64 {
        self.version.load(Acquire)
    }

    /// Checks a permission. A denial is logged, and returned as the error code for that type of resource.
    pub fn authorize(
        &self,
        caller: &Caller,
        operation: Operation,
        resource: Resource<'_>,
    ) -> Result<(), ResponseError> {
        if self.allows(caller, operation, resource) {
            return Ok(());
        }
        self.denials.log(caller, operation, resource, self.clock.real_instant());
        Err(match resource {
            Resource::Cluster => ResponseError::ClusterAuthorizationFailed,
            Resource::Topic(_) => ResponseError::TopicAuthorizationFailed,
            Resource::Group(_) => ResponseError::GroupAuthorizationFailed,
            Resource::TransactionalId(_) => ResponseError::TransactionalIdAuthorizationFailed,
            Resource::DelegationToken(_) | Resource::User(_) => {
                ResponseError::DelegationTokenAuthorizationFailed
            }
        })
    }

    /// Checks a permission without logging a denial. It is for filtering a list, or for a permission that another can
    /// stand in for.
    pub fn allows(&self, caller: &Caller, operation: Operation, resource: Resource<'_>) -> bool {
        !self.is_on
            || self.is_super_user(&caller.principal)
            || self
                .rules
                .snapshot()
                .decide(caller, operation, resource)
                .unwrap_or_else(|| self.allows_by_default && self.is_loaded.load(Acquire))
    }

    /// Whether there could be a topic on which the caller has this right (KIP-679).
    pub fn allows_on_some_topic(&self, caller: &Caller, operation: Operation) -> bool {
        // Kafka's `authorizeByResourceType` tries this very name, which covers super users and the default.
        self.allows(caller, operation, Resource::Topic("hardcode"))
            || self.rules.snapshot().allows_some(caller, operation, ResourceType::Topic)
    }

    /// Returns the ACLs that match the filter. Those of one resource pattern are adjacent.
    pub fn find(&self, filter: &AclFilter<'_>) -> Vec<Acl> {
        self.rules.snapshot().find(filter)
    }

    /// In a cluster, applies the changes that other nodes make.
    pub async fn follow(&self) {
        self.journal.follow(|record| self.apply(record)).await;
    }

    /// Waits until this node has every change that any node has made so far.
    pub async fn catch_up(&self) -> Result<(), JournalError> {
        self.journal.catch_up(|record| self.apply(record)).await?;
        self.is_loaded.store(true, Release);
        Ok(())
    }

    /// Adds all of these ACLs or none, and waits until they are synced.
    pub async fn create(&self, mut acls: BTreeSet<Acl>) -> Result<(), AclError> {
        self.journal
            .change(
                |record| self.apply(record),
                |change| {
                    acls.retain(|acl| !self.rules.snapshot().contains(acl));
                    if acls.len() > MAX_CHANGES {
                        return Err(AclError::TooManyNew);
                    }
                    if self.rules.snapshot().len() + acls.len() > MAX_ACLS {
                        return Err(AclError::Full);
                    }
                    // Records take effect one at a time. Denials go first, so that no request in between is allowed
                    // more than it will be afterwards.
                    let mut records =
                        Vec::from_iter(acls.into_iter().map(|acl| AclRecord { acl, exists: true }));
                    records.sort_by_key(|record| record.acl.permission == Permission::Allow);
                    Ok(change.commit(records)?)
                },
            )
            .await
    }

    /// Deletes the matching ACLs, waits until that is synced, and returns what each filter matched.
    pub async fn delete(&self, filters: &[AclFilter<'_>]) -> Result<Vec<Vec<Acl>>, AclError> {
        if filters.len() > MAX_CHANGES {
            return Err(AclError::TooManyMatches);
        }
        // An empty change finishes any earlier change whose sync failed, which the filters must also see.
        self.journal.change(|record| self.apply(record), |_| Ok::<_, AclError>(())).await?;
        // Each filter may read every ACL, so the search runs outside the journal's lock, and other changes go on. An
        // ACL that they add counts as added after this deletion.
        let rules = self.rules.snapshot();
        let (mut matched, mut count) = (Vec::new(), 0);
        for filter in filters {
            let acls = self.journal.gate().compute(|| rules.find(filter)).await;
            count += acls.len();
            if count > MAX_CHANGES {
                return Err(AclError::TooManyMatches);
            }
            matched.push(acls);
        }

        self.journal
            .change(
                |record| self.apply(record),
                |change| {
                    let rules = self.rules.snapshot();
                    for acls in &mut matched {
                        acls.retain(|acl| rules.contains(acl));
                    }
                    let to_delete = BTreeSet::from_iter(matched.iter().flatten().cloned());
                    let mut records =
                        Vec::from_iter(to_delete.into_iter().map(|acl| AclRecord { acl, exists: false }));
                    // Denials are deleted last, so that no request in between gains a permission that a denial had
                    // restricted.
                    records.sort_by_key(|record| record.acl.permission == Permission::Deny);
                    change.commit(records)?;
                    Ok(matched)
                },
            )
            .await
    }

    fn apply(&self, record: AclRecord) {
        self.rules.update(|rules| rules.apply(record));
        self.version.fetch_add(1, Release);
    }
}

/// Returns the longest prefix of whole characters that fits in `max_bytes`.
fn truncate(text: &str, max_bytes: usize) -> &str {
    (0..=max_bytes.min(text.len())).rev().find_map(|end| text.get(..end)).unwrap_or_default()
}
