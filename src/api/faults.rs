//! What `--faults` adds to the handling of a request: it is traced, it may meet a fault, and a reset may cut it short.
//! Without that option no request comes here.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytes::Bytes;
use tokio::time::{sleep, timeout};
use tracing::debug;

#[cfg(feature = "http")]
use super::APIS;
use super::refusals::{FaultedPartitions, RequestSubjects};
use super::reply::ApiName;
use super::{Api, Context, FatalRequestError, Frame, Owners, Reply, ReplyFuture};
#[cfg(feature = "http")]
use crate::faults::Subject;
use crate::faults::{Action, Fault, Filter, RequestInfo, RequestOutcome};
use crate::protocol::messages::{FetchRequest, ListOffsetsRequest};
use crate::protocol::{Request, ResponseError, StrBytes};

/// Keeps a consumer whose fetches are refused after a reset from asking in a tight loop.
const REFUSED_FETCH_PAUSE: Duration = Duration::from_millis(50);

/// Returns each API key, with the kinds of thing that its requests name.
#[cfg(feature = "http")]
pub(crate) fn subjects_by_api() -> impl Iterator<Item = (i16, &'static [Subject])> {
    APIS.iter().map(|api| (api.key, api.subjects))
}

/// Serves the request, under a fault if it meets one. Also returns whether it does.
pub(super) fn serve<'a>(
    api: &'static Api,
    owners: &'a Owners,
    cx: Context<'a>,
    body: Bytes,
) -> (ReplyFuture<'a>, bool) {
    let (shared, began) = (cx.shared, cx.began);
    // A malformed request is left to the handler's path, which reports it.
    let subjects = (api.subjects_of)(&cx, body.clone()).ok();
    let info = RequestInfo {
        api_key: cx.key,
        version: cx.version,
        broker: cx.peer.broker_id.0,
        client_id: cx.client_id.as_deref().unwrap_or_default(),
        topics: subjects.as_ref().map_or(&[], |subjects| &subjects.topics),
        groups: subjects.as_ref().map_or(&[], |subjects| &subjects.groups),
        skips_replicas: subjects.as_ref().is_some_and(|subjects| subjects.skips_replicas),
        opens_sequence: subjects.as_ref().is_some_and(|subjects| subjects.opens_sequence),
    };
    let fault = subjects.as_ref().and_then(|_| shared.faults.fire(&info, began));
    let number = shared.faults.trace.begin(&info, fault.as_ref().map(Fault::summary), cx.clock().timestamp());
    let has_fault = fault.is_some();

    let answer = async move {
        let serving = serve_under(fault, api, owners, cx, body, subjects.unwrap_or_default());
        let reply = shared.tasks.run(serving).await.unwrap_or(Err(FatalRequestError::Reset));
        let (faults, clock) = (shared.faults.clone(), shared.clock().clone());
        let finish = move |frame: Result<Option<&Frame>, &FatalRequestError>| {
            let metrics = frame.ok().flatten().and_then(|frame| frame.metrics.as_ref());
            let outcome = RequestOutcome {
                took: clock.real_elapsed(began),
                error_codes: metrics.map(|metrics| metrics.error_codes.clone()).unwrap_or_default(),
                closed: frame.err().map(|error| format!("{:.200}", error.to_string())),
            };
            faults.trace.finish(number, outcome);
        };
        match reply {
            Ok(Reply::Later(synced)) => {
                return Ok(Reply::Later(Box::pin(async move {
                    let frame = synced.await;
                    finish(frame.as_ref().map(Some));
                    frame
                })));
            }
            Ok(Reply::Now(ref frame)) => finish(Ok(Some(frame))),
            Ok(Reply::Never) => finish(Ok(None)),
            Err(ref error) => finish(Err(error)),
        }
        reply
    };
    (Box::pin(answer), has_fault)
}

async fn serve_under(
    fault: Option<Fault>,
    api: &Api,
    owners: &Owners,
    mut cx: Context<'_>,
    body: Bytes,
    subjects: RequestSubjects,
) -> Result<Reply, FatalRequestError> {
    if cx.key == ListOffsetsRequest::KEY {
        // This consumer is finding where to start, so it need not wait for others that share its client id.
        cx.peer.has_positions_from_before_reset.store(false, Relaxed);
    }
    if cx.key == FetchRequest::KEY && cx.has_assignment_from_before_reset() {
        // The consumer is about to join again and start anew, so it would get these records twice.
        cx.park(sleep(REFUSED_FETCH_PAUSE)).await;
        let error = ResponseError::NotLeaderOrFollower;
        cx.faulted = Some(Box::new(faulted_partitions(&cx, &Filter::default(), &subjects, error)));
    }
    let Some(mut fault) = fault else { return (api.serve)(owners, cx, body).await };
    let (filter, action) = (&fault.rule.filter, fault.rule.action);
    debug!("a fault hits a {} request from {:?}: {action:?}", ApiName(cx.key), cx.client_id);
    match action {
        Action::Error(error) if api.checks_leader && filter.picks_partitions() => {
            if cx.faulted.is_none() {
                cx.faulted = Some(Box::new(faulted_partitions(&cx, filter, &subjects, error)));
            }
        }
        Action::Error(error) => return (api.refuse)(&cx, body, error),
        Action::Delay(delay) => {
            let _ = cx.park(timeout(delay, fault.rule_deleted())).await;
        }
        Action::Throttle(time) => cx.throttle("fault", time.as_millis() as i32),
        Action::Disconnect | Action::Status(_) => return Err(FatalRequestError::Fault),
        Action::LoseReply => {
            cx.loses_reply = true;
            // Only a response that could have been sent is lost, so its records must be as durable as promised.
            if let Reply::Later(synced) = (api.serve)(owners, cx, body).await? {
                synced.await?;
            }
            return Err(FatalRequestError::Fault);
        }
        Action::Rebalance => {
            for host in owners.hosts.all() {
                host.groups.rebalance_each(&subjects.groups).await;
            }
        }
        Action::Crash if cx.is_in_cluster() => cx.shared.faults.links.begin_crash(cx.peer.broker_id.0),
        // The chaos does not know that this broker is alone.
        Action::Crash => {}
        Action::MoveLeaders => {
            // If the change cannot be stored, that has been logged, and the leaders stay where they are.
            let _ = owners.controller.move_leaders().await;
        }
    }
    (api.serve)(owners, cx, body).await
}

/// Finds the partitions of the request that the rule's filter selects.
fn faulted_partitions(
    cx: &Context<'_>,
    filter: &Filter,
    subjects: &RequestSubjects,
    error: ResponseError,
) -> FaultedPartitions {
    let picked = subjects.topics.iter().filter(|(topic, index)| filter.picks(topic, *index));
    FaultedPartitions::new(picked.filter_map(|(topic, index)| cx.partition(topic, (*index)?).ok()), error)
}

impl Context<'_> {
    /// Notes that this connection speaks for a group's member. Only the clock and a reset ask.
    pub(super) fn note_member(&self, group_id: &StrBytes, member_id: &StrBytes, is_new: bool) {
        let faults = &self.shared.faults;
        if faults.is_on() {
            let client_id = self.client_id.as_deref().unwrap_or_default();
            faults.members.note(
                self.peer.connection_id,
                client_id,
                &(group_id.clone(), member_id.clone()),
                is_new,
                self.began,
            );
        }
    }

    /// Whether a reset has removed this member, which does not know it yet.
    pub(super) fn is_member_from_before_reset(&self, group_id: &StrBytes, member_id: &StrBytes) -> bool {
        let faults = &self.shared.faults;
        faults.has_been_reset() && faults.members.is_evicted(&(group_id.clone(), member_id.clone()))
    }

    fn has_assignment_from_before_reset(&self) -> bool {
        let client_id = self.client_id.as_deref().unwrap_or_default();
        self.peer.has_positions_from_before_reset.load(Relaxed)
            && self.shared.faults.members.expects_join(client_id, self.began)
    }
}
