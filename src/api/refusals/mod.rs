//! What each request names, and how it is refused without being handled: with the error wherever Kafka's
//! `getErrorResponse` puts it.

mod acls;
mod cluster;
mod groups;
mod login;
mod records;
mod share;
mod topics;
mod transactions;

use std::collections::HashMap;
use std::sync::Arc;

use uuid::Uuid;

use super::errors::Refusal;
use super::reply::IntoReply;
use super::responses::Response;
use super::rights::is_denial;
use super::{Context, Hangup, Reply};
use crate::faults::Subject;
use crate::protocol::{Request, ResponseError, StrBytes};
use crate::replica::Partition;

const TOPICS: &[Subject] = &[Subject::Topic];
const PARTITIONS: &[Subject] = &[Subject::Topic, Subject::Partition];
const GROUPS: &[Subject] = &[Subject::Group];
const GROUPS_AND_TOPICS: &[Subject] = &[Subject::Group, Subject::Topic];
const GROUPS_AND_PARTITIONS: &[Subject] = &[Subject::Group, Subject::Topic, Subject::Partition];

pub(super) trait Refusable: Request<Response: Response> {
    /// What `name` can find.
    const SUBJECTS: &'static [Subject] = &[];
    /// Whether its handler asks [`Context::require_leader`] about each partition before it acts on it. Some
    /// partitions can then be refused, and the others served.
    const ASKS_LEADER: bool = false;

    fn name(&self, _: &Context<'_>, _: &mut Named) {}

    fn error_response(&self, code: i16, version: i16) -> Self::Response;

    fn awaits_response(&self) -> bool {
        true
    }
}

pub(super) fn refuse(
    cx: &Context<'_>,
    request: &impl Refusable,
    error: ResponseError,
) -> Result<Reply, Hangup> {
    if !request.awaits_response() {
        return Err(Hangup::UnacknowledgedFailure(error));
    }
    request.error_response(error.code(), cx.version).into_reply(cx)
}

/// What a request is about. A topic id that nobody knows is left out.
#[derive(Default)]
pub(super) struct Named {
    /// Each with a partition, unless the request is about the whole topic.
    pub topics: Vec<(StrBytes, Option<i32>)>,
    pub groups: Vec<StrBytes>,
}

impl Named {
    pub fn by(cx: &Context<'_>, request: &impl Refusable) -> Self {
        let mut named = Self::default();
        request.name(cx, &mut named);
        named
    }

    fn group(&mut self, id: &StrBytes) {
        self.groups.push(id.clone());
    }

    fn topic(&mut self, name: &StrBytes) {
        self.topics.push((name.clone(), None));
    }

    fn topic_by_id(&mut self, cx: &Context<'_>, id: Uuid) {
        cx.replicas().topic_by_id(id).iter().for_each(|topic| self.topic(&topic.name));
    }

    pub fn partitions(&mut self, topic: &StrBytes, indexes: impl IntoIterator<Item = i32>) {
        self.topics.extend(indexes.into_iter().map(|index| (topic.clone(), Some(index))));
    }

    pub fn partitions_by_id(&mut self, cx: &Context<'_>, id: Uuid, indexes: impl IntoIterator<Item = i32>) {
        if let Some(topic) = cx.replicas().topic_by_id(id) {
            self.partitions(&topic.name, indexes);
        }
    }
}

/// The partitions that one request may not use, although it is otherwise served.
pub(super) struct RefusedPartitions {
    /// By address, since a partition does not know its name.
    partitions: HashMap<usize, Arc<Partition>>,
    error: ResponseError,
}

impl RefusedPartitions {
    pub fn new(partitions: impl Iterator<Item = Arc<Partition>>, error: ResponseError) -> Self {
        Self { partitions: partitions.map(|it| (Arc::as_ptr(&it).addr(), it)).collect(), error }
    }
}

impl Context<'_> {
    pub(super) fn require_unrefused(&self, partition: &Partition) -> Result<(), ResponseError> {
        let address = std::ptr::from_ref(partition).addr();
        let refused = self.refused.as_ref().filter(|refused| refused.partitions.contains_key(&address));
        refused.map_or(Ok(()), |refused| Err(refused.error))
    }
}

/// For the responses in which Kafka words a denial.
fn denial_message(code: i16) -> Option<StrBytes> {
    Refusal::denied(ResponseError::try_from_code(code).filter(|_| is_denial(code))?).message
}

fn each<T, U>(items: &[T], answer: impl Fn(&T) -> U) -> Vec<U> {
    items.iter().map(answer).collect()
}

/// For the requests whose refusal is one code at the top. They name nothing, or one group.
macro_rules! refused_at_the_top {
    ($($request:ty $(: $group:ident)?),+ $(,)?) => {$(
        impl Refusable for $request {
            $(
                const SUBJECTS: &'static [Subject] = super::GROUPS;

                fn name(&self, _: &Context<'_>, named: &mut Named) {
                    named.group(&self.$group);
                }
            )?

            fn error_response(&self, code: i16, _: i16) -> Self::Response {
                Self::Response::default().with_error_code(code)
            }
        }
    )+};
}
use refused_at_the_top;
