//! Encodes the ShareFetch response by hand, so that large ranges of records stay in their files, as for Fetch.

use indexmap::IndexMap;
use uuid::Uuid;

use super::{PartitionId, leader_hint};
use crate::api::errors::ApiError;
use crate::api::leaders::{Endpoint, LeaderHint};
use crate::api::records::Records;
use crate::api::responses::distinct_errors;
use crate::api::{Context, FatalRequestError, Frame};
use crate::coordinator::share::Acquired;
use crate::protocol::Writer;
use crate::protocol::messages::ShareFetchResponse;
use crate::storage::FileSlice;

/// One partition's part of the response.
pub(super) struct PartitionResult {
    pub fetched: Result<(), ApiError>,
    pub acknowledged: Result<(), ApiError>,
    pub records: Records,
    pub acquired: Vec<Acquired>,
}

impl PartitionResult {
    pub fn empty(fetched: Result<(), ApiError>) -> Self {
        Self { fetched, acknowledged: Ok(()), records: Records::None, acquired: Vec::new() }
    }

    pub fn has_records(&self) -> bool {
        !self.acquired.is_empty()
    }
}

/// Encodes the response. A successful `outcome` has the acquisition lock timeout in milliseconds, and the partitions.
pub(super) fn encode(
    cx: &Context<'_>,
    outcome: Result<(i32, IndexMap<PartitionId, PartitionResult>), ApiError>,
) -> Result<Frame, FatalRequestError> {
    let framer = cx.framer();
    let mut out = Writer::after(framer.start::<ShareFetchResponse>());
    out.flexible = true;
    write_error(out.i32(framer.throttle_time_ms), &outcome);
    let outcomes = outcome
        .iter()
        .flat_map(|(_, answers)| answers.values())
        .flat_map(|answer| [&answer.fetched, &answer.acknowledged]);
    let errors = distinct_errors(
        outcomes.map(|outcome| ApiError::fields(outcome).0).chain([ApiError::fields(&outcome).0]),
    );
    let (lock_ms, answers) = outcome.unwrap_or_default();
    let mut topics: IndexMap<Uuid, Vec<(i32, PartitionResult)>> = IndexMap::new();
    for ((topic, index), answer) in answers {
        topics.entry(topic).or_default().push((index, answer));
    }
    let (mut files, mut leaders) = (Vec::new(), Vec::new());
    out.i32(lock_ms).array(topics, |out, (topic, partitions)| {
        out.uuid(topic)
            .array(partitions, |out, (index, answer)| {
                let hint = [&answer.fetched, &answer.acknowledged]
                    .into_iter()
                    .find_map(|outcome| leader_hint(cx, (topic, index), outcome));
                if let Some(hint) = hint {
                    leaders.push(hint.id);
                }
                write_partition(out.i32(index), answer, hint, &mut files)
            })
            .tagged_fields(&[]);
    });
    out.array(&cx.endpoints_of(leaders.into_iter()), Endpoint::write).tagged_fields(&[]);
    framer.finish(out.finish().map_err(|cause| framer.unencodable(cause))?, files, errors)
}

fn write_error<T>(out: &mut Writer, outcome: &Result<T, ApiError>) {
    let (code, message) = ApiError::fields(outcome);
    out.i16(code).nullable_string(message.as_deref());
}

fn write_partition(
    out: &mut Writer,
    answer: PartitionResult,
    hint: Option<LeaderHint>,
    files: &mut Vec<(usize, FileSlice)>,
) {
    write_error(out, &answer.fetched);
    write_error(out, &answer.acknowledged);
    // Clients look at the current leader only after an error that says it has moved.
    let (leader, epoch) = hint.map_or((0, 0), |hint| (hint.id.0, hint.epoch.0));
    out.i32(leader).i32(epoch).tagged_fields(&[]);
    answer.records.write(out, files);
    out.array(answer.acquired, |out, Acquired { offsets, deliveries }| {
        out.i64(offsets.start.0).i64(offsets.end.0 - 1).i16(deliveries).tagged_fields(&[]);
    });
    out.tagged_fields(&[]);
}
