//! The APIs that write, read and find records. The logs belong to `replica`; the only state here is the fetch sessions.

pub(super) mod delete_records;
pub(super) mod describe_producers;
pub(super) mod fetch;
mod fetch_partition;
mod fetch_response;
mod fetch_session;
pub(super) mod fetch_sessions;
pub(super) mod list_offsets;
pub(super) mod offset_for_leader_epoch;
pub(super) mod produce;

pub(super) use fetch::collect_fetch_subjects;
pub(super) use fetch_response::Records;

use super::errors::ToResponseError;
use crate::protocol::ResponseError;
use crate::replica::Partition;
use crate::storage::{Isolation, LogError};

fn isolation(level: i8) -> Result<Isolation, ResponseError> {
    match level {
        0 => Ok(Isolation::ReadUncommitted),
        1 => Ok(Isolation::ReadCommitted),
        _ => Err(ResponseError::UnknownServerError),
    }
}

/// Returns a function that gives a log error its wire code. The client sees only that code, so a disk fault is also
/// logged for the operator.
fn log_and_convert(partition: &Partition) -> impl Fn(LogError) -> ResponseError {
    |error| {
        partition.log_fault(&error);
        error.code()
    }
}
