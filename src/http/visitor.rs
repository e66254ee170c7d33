//! Who makes a request, and what they may do. The ACLs are Kafka's own.
//!
//! Those know no subjects, so a subject has the rights of its topic: `orders-key` and `orders-value` those of `orders`,
//! and any other those of a topic with its name.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::StatusCode;
use axum::http::request::Parts;

use super::{HttpState, Refusal};
use crate::clock::Clock;
use crate::coordinator::share::ShareKey;
use crate::http::Services;
use crate::http::lag::GroupReport;
use crate::protocol::StrBytes;
use crate::replica::Topic;
use crate::schema::{RegistryError, Schemas, StoredSchema, Visible};
use crate::security::{Caller, Operation, Principal, Resource};

/// Confluent's code for a user who is denied an operation.
const DENIED: u32 = 40301;

pub(super) struct Visitor {
    pub state: Arc<HttpState>,
    pub caller: Caller,
}

impl FromRequestParts<Arc<HttpState>> for Visitor {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, state: &Arc<HttpState>) -> Result<Self, Refusal> {
        let caller = parts.extensions.get::<Caller>().ok_or(StatusCode::UNAUTHORIZED)?;
        Ok(Self { state: state.clone(), caller: caller.clone() })
    }
}

impl Visitor {
    /// `None` if nobody has logged in.
    pub fn user(&self) -> Option<&str> {
        (self.caller.principal != *Principal::anonymous()).then(|| self.caller.principal.as_str())
    }

    pub fn clock(&self) -> &Clock {
        self.state.services.replicas.clock()
    }

    pub async fn work<T>(&self, work: impl FnOnce(&Services) -> T) -> T {
        self.state.work(work).await
    }

    /// For leaving things out of a list.
    pub fn allows(&self, operation: Operation, resource: Resource<'_>) -> bool {
        self.state.services.authorizer.allows(&self.caller, operation, resource)
    }

    pub fn authorize(&self, operation: Operation, resource: Resource<'_>) -> Result<(), Refusal> {
        self.state.services.authorizer.authorize(&self.caller, operation, resource).map_err(|_| {
            Refusal::new(
                DENIED,
                format!("{} is denied {operation:?} on {resource:?}", self.caller.principal.as_str()),
            )
        })
    }

    /// `None` is the registry as a whole, which has the cluster's rights.
    pub fn authorize_subject(&self, operation: Operation, subject: Option<&str>) -> Result<(), Refusal> {
        self.authorize(operation, subject.map_or(Resource::Cluster, topic_of))
    }

    pub fn sees_topic(&self, name: &str) -> bool {
        self.allows(Operation::Describe, Resource::Topic(name))
    }

    pub fn group_ids(&self) -> Vec<StrBytes> {
        let mut ids = self.state.services.group_ids();
        ids.retain(|id| self.allows(Operation::Describe, Resource::Group(id)));
        ids
    }

    /// Without the topics that the visitor may not describe.
    pub fn report_on(&self, services: &Services, id: &StrBytes) -> Option<GroupReport> {
        let mut report = services.report_on(id)?;
        report.lags.retain(|lag| self.sees_topic(&lag.topic));
        for member in &mut report.description.members {
            member.topics.retain(|topic| self.sees_topic(topic));
            member.held.retain(|topic, _| self.sees_topic(topic));
        }
        Some(report)
    }

    /// The topic of a share group's partition, if the visitor may describe both the group and the topic.
    pub fn shared_topic(&self, key: &ShareKey) -> Option<Arc<Topic>> {
        let topic = self.state.services.replicas.topic_by_id(key.topic)?;
        (self.allows(Operation::Describe, Resource::Group(&key.group)) && self.sees_topic(&topic.name))
            .then_some(topic)
    }

    pub fn sees_subject(&self, subject: &str) -> bool {
        self.allows(Operation::Describe, topic_of(subject))
    }

    /// One that the visitor can see under no subject is as unknown as one that does not exist.
    pub fn schema<'a>(&self, schemas: &'a Schemas, id: i32) -> Result<&'a StoredSchema, RegistryError> {
        let is_seen = schemas.uses_of(id, Visible::All).any(|entry| self.sees_subject(entry.subject));
        schemas.by_id(id).ok().filter(|_| is_seen).ok_or_else(|| RegistryError::UnknownId(id.to_string()))
    }

    pub fn authorize_faults(&self) -> Result<(), Refusal> {
        let services = &self.state.services;
        if !services.metadata.config().allows_faults {
            return Err(Refusal::new(403, "Faults are off: start ottla with --faults"));
        }
        if services.authorizer.has_ranks() && !services.authorizer.is_super_user(&self.caller.principal) {
            let principal = self.caller.principal.as_str();
            return Err(Refusal::new(
                DENIED,
                format!("Faults are for super.users only, and {principal} is not one"),
            ));
        }
        Ok(())
    }
}

fn topic_of(subject: &str) -> Resource<'_> {
    Resource::Topic(
        ["-key", "-value"].iter().find_map(|suffix| subject.strip_suffix(suffix)).unwrap_or(subject),
    )
}
