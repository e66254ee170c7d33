//! The APIs that write, read and find records.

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

pub(super) use fetch::name_fetched;
pub(super) use fetch_response::Records;

use super::errors::Coded;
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

/// The client hears only a code, so a disk fault is also told to the operator.
fn reported(partition: &Partition) -> impl Fn(LogError) -> ResponseError {
    |error| {
        partition.log_fault(&error);
        error.code()
    }
}
