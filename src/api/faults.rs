//! The one place where a request meets a fault. Requests come here only while some rule can fire.

use bytes::Bytes;
use tokio::time::timeout;
use tracing::debug;

#[cfg(feature = "http")]
use super::APIS;
use super::refusals::{Named, RefusedPartitions};
use super::reply::ApiName;
use super::{Answer, Api, Context, Hangup, Owners, Reply};
#[cfg(feature = "http")]
use crate::faults::Subject;
use crate::faults::{Action, Facts, Fault, Filter};
use crate::protocol::ResponseError;

/// Each API, with what its requests name.
#[cfg(feature = "http")]
pub(crate) fn subjects_by_api() -> impl Iterator<Item = (i16, &'static [Subject])> {
    APIS.iter().map(|api| (api.key, api.subjects))
}

/// The answer to the request, and whether a fault has a hand in it.
pub(super) fn serve<'a>(
    api: &'static Api,
    owners: &'a Owners,
    cx: Context<'a>,
    body: Bytes,
) -> (Answer<'a>, bool) {
    // A malformed request is left to the usual path, which says so.
    let struck = (api.name)(&cx, body.clone()).ok().and_then(|named| {
        let fault = cx.shared.faults.fire(&Facts {
            api_key: cx.key,
            broker: cx.peer.broker_id.0,
            client_id: cx.client_id.as_deref().unwrap_or_default(),
            topics: &named.topics,
            groups: &named.groups,
        })?;
        Some((fault, named))
    });
    match struck {
        Some((fault, named)) => (Box::pin(suffer(api, owners, cx, body, fault, named)), true),
        None => ((api.serve)(owners, cx, body), false),
    }
}

async fn suffer(
    api: &Api,
    owners: &Owners,
    mut cx: Context<'_>,
    body: Bytes,
    mut fault: Fault,
    named: Named,
) -> Result<Reply, Hangup> {
    let (filter, action) = (&fault.rule.filter, fault.rule.action);
    debug!("fault rule {} hits a {} request from {:?}: {action:?}", fault.id, ApiName(cx.key), cx.client_id);
    match action {
        Action::Error(error) if api.asks_leader && filter.picks_partitions() => {
            cx.refused = Some(Box::new(picked(&cx, filter, &named, error)));
            (api.serve)(owners, cx, body).await
        }
        Action::Error(error) => (api.refuse)(&cx, body, error),
        Action::Delay(delay) => {
            let _ = cx.park(timeout(delay, fault.lifted())).await;
            (api.serve)(owners, cx, body).await
        }
        Action::Disconnect => Err(Hangup::Fault(fault.id)),
        Action::LoseReply => {
            // The reply that is lost is one that could have been sent, so its records are as durable as promised.
            if let Reply::Later(synced) = (api.serve)(owners, cx, body).await? {
                synced.await?;
            }
            Err(Hangup::Fault(fault.id))
        }
    }
}

fn picked(cx: &Context<'_>, filter: &Filter, named: &Named, error: ResponseError) -> RefusedPartitions {
    let picked = named.topics.iter().filter(|(topic, index)| filter.picks(topic, *index));
    RefusedPartitions::new(picked.filter_map(|(topic, index)| cx.partition(topic, (*index)?).ok()), error)
}
