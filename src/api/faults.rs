//! Applies fault-injection rules to requests. A request comes here only while some rule can fire.

use bytes::Bytes;
use tokio::time::timeout;
use tracing::debug;

#[cfg(feature = "http")]
use super::APIS;
use super::refusals::{FaultedPartitions, RequestSubjects};
use super::reply::ApiName;
use super::{Api, Context, FatalRequestError, Owners, Reply, ReplyFuture};
#[cfg(feature = "http")]
use crate::faults::Subject;
use crate::faults::{Action, Fault, Filter, RequestInfo};
use crate::protocol::ResponseError;

/// Returns each API key, with the kinds of thing that its requests name.
#[cfg(feature = "http")]
pub(crate) fn subjects_by_api() -> impl Iterator<Item = (i16, &'static [Subject])> {
    APIS.iter().map(|api| (api.key, api.subjects))
}

/// Serves the request, under a fault rule if one fires. Also returns whether one did.
pub(super) fn serve<'a>(
    api: &'static Api,
    owners: &'a Owners,
    cx: Context<'a>,
    body: Bytes,
) -> (ReplyFuture<'a>, bool) {
    // A malformed request is left to the usual path, which reports it.
    if let Ok(subjects) = (api.subjects_of)(&cx, body.clone()) {
        let fault = cx.shared.faults.fire(&RequestInfo {
            api_key: cx.key,
            broker: cx.peer.broker_id.0,
            client_id: cx.client_id.as_deref().unwrap_or_default(),
            topics: &subjects.topics,
            groups: &subjects.groups,
        });
        if let Some(fault) = fault {
            return (Box::pin(apply_fault(api, owners, cx, body, fault, subjects)), true);
        }
    }
    ((api.serve)(owners, cx, body), false)
}

async fn apply_fault(
    api: &Api,
    owners: &Owners,
    mut cx: Context<'_>,
    body: Bytes,
    mut fault: Fault,
    subjects: RequestSubjects,
) -> Result<Reply, FatalRequestError> {
    let (filter, action) = (&fault.rule.filter, fault.rule.action);
    debug!("fault rule {} hits a {} request from {:?}: {action:?}", fault.id, ApiName(cx.key), cx.client_id);
    match action {
        Action::Error(error) if api.checks_leader && filter.picks_partitions() => {
            cx.refused = Some(Box::new(faulted_partitions(&cx, filter, &subjects, error)));
            (api.serve)(owners, cx, body).await
        }
        Action::Error(error) => (api.refuse)(&cx, body, error),
        Action::Delay(delay) => {
            let _ = cx.park(timeout(delay, fault.rule_deleted())).await;
            (api.serve)(owners, cx, body).await
        }
        Action::Disconnect => Err(FatalRequestError::Fault(fault.id)),
        Action::LoseReply => {
            // Only a response that could have been sent is lost, so its records must be as durable as promised.
            if let Reply::Later(synced) = (api.serve)(owners, cx, body).await? {
                synced.await?;
            }
            Err(FatalRequestError::Fault(fault.id))
        }
    }
}

/// Finds the partitions of the request that the rule's filter selects.
fn faulted_partitions(
    cx: &Context<'_>,
    filter: &Filter,
    subjects: &RequestSubjects,
    error: ResponseError,
) -> FaultedPartitions {
    let faulted_partitions = subjects.topics.iter().filter(|(topic, index)| filter.picks(topic, *index));
    FaultedPartitions::new(
        faulted_partitions.filter_map(|(topic, index)| cx.partition(topic, (*index)?).ok()),
        error,
    )
}
