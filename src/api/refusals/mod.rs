//! Refuses a request without running its handler, after a failed authorization or for a fault rule. The error goes
//! wherever Kafka's `getErrorResponse` puts it.
//!
//! Each request type also lists the topics, partitions and groups that it names, for fault rules to match.

mod acls;
mod cluster;
mod groups;
mod login;
mod records;
mod share;
mod tokens;
mod topics;
mod transactions;

use std::collections::HashMap;
use std::sync::Arc;

use uuid::Uuid;

use super::errors::ApiError;
use super::groups::requested_topic::RequestedTopic;
use super::reply::IntoReply;
use super::responses::Response;
use super::rights::is_denial;
use super::{Context, FatalRequestError, Reply};
use crate::faults::Subject;
use crate::protocol::{Request, ResponseError, StrBytes};
use crate::replica::Partition;

const TOPICS: &[Subject] = &[Subject::Topic];
const PARTITIONS: &[Subject] = &[Subject::Topic, Subject::Partition];
const GROUPS: &[Subject] = &[Subject::Group];
const GROUPS_AND_TOPICS: &[Subject] = &[Subject::Group, Subject::Topic];
const GROUPS_AND_PARTITIONS: &[Subject] = &[Subject::Group, Subject::Topic, Subject::Partition];

/// A request type that can be refused as a whole. Every row of the API table implements it.
pub(super) trait Refusable: Request<Response: Response> {
    /// The kinds of subject that `collect_subjects` can find.
    const SUBJECTS: &'static [Subject] = &[];
    /// Whether the handler calls [`Context::require_leader`] for each partition before it acts on it. A fault rule can
    /// then fail some partitions while the others are served.
    const CHECKS_LEADER: bool = false;

    /// Adds the topics, partitions and groups that the request names.
    fn collect_subjects(&self, _: &Context<'_>, _: &mut RequestSubjects) {}

    /// Builds the response that fails the whole request with `code`.
    fn error_response(&self, code: i16, version: i16) -> Self::Response;

    /// False only for a Produce with acks=0, which is refused by closing its connection.
    fn awaits_response(&self) -> bool {
        true
    }
}

pub(super) fn refuse(
    cx: &Context<'_>,
    request: &impl Refusable,
    error: ResponseError,
) -> Result<Reply, FatalRequestError> {
    if !request.awaits_response() {
        return Err(FatalRequestError::UnacknowledgedFailure(error));
    }
    request.error_response(error.code(), cx.version).into_reply(cx)
}

/// The topics, partitions and groups that a request names. An unknown topic id is left out.
#[derive(Default)]
pub(super) struct RequestSubjects {
    /// Each topic comes with a partition index, unless the request is about the whole topic.
    pub topics: Vec<(StrBytes, Option<i32>)>,
    pub groups: Vec<StrBytes>,
    pub skips_replicas: bool,
    pub opens_sequence: bool,
}

impl RequestSubjects {
    pub fn by(cx: &Context<'_>, request: &impl Refusable) -> Self {
        let mut subjects = Self::default();
        request.collect_subjects(cx, &mut subjects);
        subjects
    }

    fn group(&mut self, id: &StrBytes) {
        self.groups.push(id.clone());
    }

    fn topic(&mut self, name: &StrBytes) {
        self.topics.push((name.clone(), None));
    }

    fn topic_by_id(&mut self, cx: &Context<'_>, id: Uuid) {
        if let Some(topic) = cx.replicas().topic_by_id(id) {
            self.topic(&topic.name);
        }
    }

    pub fn partitions(&mut self, topic: &StrBytes, indexes: impl IntoIterator<Item = i32>) {
        self.topics.extend(indexes.into_iter().map(|index| (topic.clone(), Some(index))));
    }

    fn offset_partitions(
        &mut self,
        cx: &Context<'_>,
        topic: RequestedTopic,
        indexes: impl IntoIterator<Item = i32>,
    ) {
        match topic {
            RequestedTopic::Name(name) => self.partitions(&name, indexes),
            RequestedTopic::Id(id) => self.partitions_by_id(cx, id, indexes),
        }
    }

    pub fn partitions_by_id(&mut self, cx: &Context<'_>, id: Uuid, indexes: impl IntoIterator<Item = i32>) {
        if let Some(topic) = cx.replicas().topic_by_id(id) {
            self.partitions(&topic.name, indexes);
        }
    }
}

/// The partitions that a fault rule fails in a request that is otherwise served.
pub(super) struct FaultedPartitions {
    /// Keyed by memory address. The values keep the partitions alive, so that no other can get the same address.
    partitions: HashMap<usize, Arc<Partition>>,
    error: ResponseError,
}

impl FaultedPartitions {
    pub fn new(partitions: impl Iterator<Item = Arc<Partition>>, error: ResponseError) -> Self {
        Self { partitions: partitions.map(|it| (Arc::as_ptr(&it).addr(), it)).collect(), error }
    }
}

impl Context<'_> {
    /// Returns the error that a fault rule gives this partition in this request, if there is one.
    pub(super) fn check_injected_fault(&self, partition: &Partition) -> Result<(), ResponseError> {
        let address = std::ptr::from_ref(partition).addr();
        let faulted = self.faulted.as_ref().filter(|faulted| faulted.partitions.contains_key(&address));
        faulted.map_or(Ok(()), |faulted| Err(faulted.error))
    }
}

/// Returns the message for an authorization failure, in the responses where Kafka sends one.
fn denial_message(code: i16) -> Option<StrBytes> {
    ApiError::denied(ResponseError::try_from_code(code).filter(|_| is_denial(code))?).message
}

fn each<T, U>(items: &[T], answer: impl Fn(&T) -> U) -> Vec<U> {
    items.iter().map(answer).collect()
}

/// Implements [`Refusable`] for requests whose error response is one top-level code. They name nothing, or one group.
macro_rules! top_level_error {
    ($($request:ty $(: $group:ident)?),+ $(,)?) => {$(
        impl Refusable for $request {
            $(
                const SUBJECTS: &'static [Subject] = super::GROUPS;

                fn collect_subjects(&self, _: &Context<'_>, subjects: &mut RequestSubjects) {
                    subjects.group(&self.$group);
                }
            )?

            fn error_response(&self, code: i16, _: i16) -> Self::Response {
                Self::Response::default().with_error_code(code)
            }
        }
    )+};
}
use top_level_error;
