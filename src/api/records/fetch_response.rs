//! Writes the Fetch response. kafka-protocol would need the records in memory, and would copy them again.

use super::fetch_partition::{FetchPartition, TopicRef};
use crate::api::leaders::{Endpoint, LeaderHint};
use crate::api::responses::distinct_errors;
use crate::api::{Context, Frame, Hangup};
use crate::protocol::messages::FetchResponse;
use crate::protocol::{LeaderEpoch, Offset, ResponseError, Writer};
use crate::storage::{Bounds, FileSlice};

const DIVERGING_EPOCH_TAG: usize = 0;
const CURRENT_LEADER_TAG: usize = 1;
const NODE_ENDPOINTS_TAG: usize = 0;

pub(in crate::api) enum Records {
    None,
    Copied(Vec<u8>),
    InFile(FileSlice),
}

impl Records {
    pub fn size(&self) -> u64 {
        match self {
            Self::None => 0,
            Self::Copied(bytes) => bytes.len() as u64,
            Self::InFile(slice) => slice.size,
        }
    }

    /// Those in a file are only noted in `files`, with their place in the response.
    pub fn write(&self, out: &mut Writer, files: &mut Vec<(usize, FileSlice)>) {
        // Never null, not even on an error: librdkafka would fail to parse the whole response.
        out.length(Some(self.size() as usize));
        match self {
            Self::None => {}
            Self::Copied(bytes) => _ = out.raw(bytes),
            Self::InFile(slice) => files.push((out.position(), slice.clone())),
        }
    }
}

/// One partition's answer.
pub(super) struct Fetched {
    pub wanted: FetchPartition,
    pub error: Option<ResponseError>,
    pub bounds: Option<Bounds>,
    /// Producer ids and first offsets.
    pub aborted: Option<Vec<(i64, Offset)>>,
    /// Where the client's view of the log parts from ours.
    pub diverging_epoch: Option<(LeaderEpoch, Offset)>,
    pub leader: Option<LeaderHint>,
    pub records: Records,
}

impl Fetched {
    pub fn new(wanted: FetchPartition) -> Self {
        Self {
            wanted,
            error: None,
            bounds: None,
            aborted: None,
            diverging_epoch: None,
            leader: None,
            records: Records::None,
        }
    }
}

pub(super) fn encode(
    cx: &Context<'_>,
    error_code: i16,
    session_id: i32,
    fetched: Vec<Fetched>,
) -> Result<Frame, Hangup> {
    let (envelope, version) = (cx.envelope(), cx.version);
    let mut out = Writer::after(envelope.start::<FetchResponse>());
    out.reserve(
        fetched
            .iter()
            .map(|one| 80 + if let Records::Copied(bytes) = &one.records { bytes.len() } else { 0 })
            .sum(),
    );
    out.flexible = version >= 12;
    out.i32(envelope.throttle_time_ms);
    if version >= 7 {
        out.i16(error_code).i32(session_id);
    }
    let mut files = Vec::new();
    let topics: Vec<&[Fetched]> =
        fetched.chunk_by(|one, next| one.wanted.topic == next.wanted.topic).collect();
    out.array(topics, |out, partitions| {
        match &partitions[0].wanted.topic {
            TopicRef::Name(name) => out.string(name),
            TopicRef::Id(id) => out.uuid(*id),
        };
        out.array(partitions, |out, partition| write_partition(cx, out, partition, &mut files))
            .tagged_fields(&[]);
    });
    let leaders = cx.endpoints_of(fetched.iter().filter_map(|partition| Some(partition.leader?.id)));
    if version >= 16 && !leaders.is_empty() {
        let endpoints = Writer::value(|out| _ = out.array(&leaders, Endpoint::write));
        out.tagged_fields(&[(NODE_ENDPOINTS_TAG, &endpoints)]);
    } else {
        out.tagged_fields(&[]);
    }
    let errors = distinct_errors(
        fetched.iter().filter_map(|partition| Some(partition.error?.code())).chain([error_code]),
    );
    envelope.finish(out.finish().map_err(|cause| envelope.unencodable(cause))?, files, errors)
}

fn write_partition(
    cx: &Context<'_>,
    out: &mut Writer,
    fetched: &Fetched,
    files: &mut Vec<(usize, FileSlice)>,
) {
    let bound = |pick: fn(Bounds) -> Offset| fetched.bounds.map_or(-1, |bounds| pick(bounds).0);
    out.i32(fetched.wanted.index).i16(fetched.error.map_or(0, |error| error.code()));
    out.i64(bound(|bounds| bounds.high_watermark)).i64(bound(|bounds| bounds.last_stable_offset));
    if cx.version >= 5 {
        out.i64(bound(|bounds| bounds.log_start_offset));
    }
    match &fetched.aborted {
        None => out.length(None),
        Some(aborted) => out.array(aborted, |out, (producer_id, first_offset)| {
            out.i64(*producer_id).i64(first_offset.0).tagged_fields(&[]);
        }),
    };
    if cx.version >= 11 {
        let no_preferred_replica = -1;
        out.i32(no_preferred_replica);
    }
    fetched.records.write(out, files);
    match (fetched.diverging_epoch, fetched.leader) {
        (Some((epoch, end)), _) => {
            out.tagged_fields(&[(DIVERGING_EPOCH_TAG, &Writer::field(|out| _ = out.i32(epoch.0).i64(end.0)))])
        }
        (_, Some(LeaderHint { id, epoch })) if cx.version >= 16 => {
            out.tagged_fields(&[(CURRENT_LEADER_TAG, &Writer::field(|out| _ = out.i32(id.0).i32(epoch.0)))])
        }
        _ => out.tagged_fields(&[]),
    };
}

#[cfg(test)]
mod tests;
