//! The one place where errors get their wire codes. No wildcard arms: a new variant has to choose.

use crate::coordinator::group::GroupError;
use crate::coordinator::share::{AcknowledgeError, IdleGroupError, ShareError};
use crate::metadata::AdminError;
use crate::protocol::{ResponseError, StrBytes};
use crate::record::{BatchError, RecordError, RecordFault};
use crate::security::AclError;
use crate::storage::{JournalError, LogError, ProducerError};

/// A message may quote the request, and must still fit in a string.
const MAX_MESSAGE_CHARS: usize = 1000;

pub(super) fn error_code<T>(result: &Result<T, ResponseError>) -> i16 {
    result.as_ref().err().map_or(0, ResponseError::code)
}

/// An error, for the responses that also have room for a message.
#[derive(Clone, Debug)]
pub(super) struct Refusal {
    pub error: ResponseError,
    pub message: Option<StrBytes>,
}

impl Refusal {
    pub fn new(error: ResponseError, message: impl ToString) -> Self {
        let message: String = message.to_string().chars().take(MAX_MESSAGE_CHARS).collect();
        Self { error, message: Some(message.into()) }
    }

    pub fn denied(error: ResponseError) -> Self {
        Self::new(error, "Authorization failed.")
    }

    pub fn invalid_request(message: impl ToString) -> Self {
        Self::new(ResponseError::InvalidRequest, message)
    }

    /// The error code and message of an outcome.
    pub fn fields<T>(result: &Result<T, Self>) -> (i16, Option<StrBytes>) {
        result.as_ref().err().map_or((0, None), |refusal| (refusal.error.code(), refusal.message.clone()))
    }
}

impl From<ResponseError> for Refusal {
    fn from(error: ResponseError) -> Self {
        Self { error, message: None }
    }
}

impl From<AdminError> for Refusal {
    fn from(error: AdminError) -> Self {
        Self::new(error.code(), error)
    }
}

impl From<JournalError> for Refusal {
    fn from(error: JournalError) -> Self {
        AdminError::from(error).into()
    }
}

impl From<AclError> for Refusal {
    fn from(error: AclError) -> Self {
        let code = match &error {
            AclError::Full | AclError::TooManyNew => ResponseError::PolicyViolation,
            AclError::TooManyMatches => ResponseError::InvalidRequest,
            AclError::Storage(error) => AdminError::from(error.clone()).code(),
        };
        Self::new(code, error)
    }
}

impl From<ShareError> for Refusal {
    fn from(error: ShareError) -> Self {
        Self::new(error.code(), error)
    }
}

impl From<GroupError> for Refusal {
    fn from(error: GroupError) -> Self {
        Self::new(ResponseError::from(&error), error)
    }
}

impl From<IdleGroupError> for Refusal {
    fn from(error: IdleGroupError) -> Self {
        let code = match &error {
            IdleGroupError::Group(error) => error.into(),
            IdleGroupError::NotEmpty => ResponseError::NonEmptyGroup,
            IdleGroupError::Coordinator(error) => *error,
        };
        Self::new(code, error)
    }
}

pub(super) trait Coded {
    fn code(&self) -> ResponseError;
}

impl Coded for AdminError {
    fn code(&self) -> ResponseError {
        match self {
            Self::InvalidName(_) | Self::Collision { .. } => ResponseError::InvalidTopicException,
            Self::AlreadyExists(_) => ResponseError::TopicAlreadyExists,
            Self::UnknownTopic => ResponseError::UnknownTopicOrPartition,
            Self::InvalidPartitions(_) => ResponseError::InvalidPartitions,
            Self::InvalidReplicationFactor(_) => ResponseError::InvalidReplicationFactor,
            Self::InvalidAssignment(_) => ResponseError::InvalidReplicaAssignment,
            Self::InvalidConfig(_) => ResponseError::InvalidConfig,
            Self::InvalidRequest(_) => ResponseError::InvalidRequest,
            Self::TooManyNewPartitions | Self::TooManyPartitions(_) => ResponseError::PolicyViolation,
            Self::ElectionNotNeeded => ResponseError::ElectionNotNeeded,
            Self::PreferredLeaderStopped => ResponseError::PreferredLeaderNotAvailable,
            Self::NoLiveReplica => ResponseError::EligibleLeadersNotAvailable,
            Self::NoReassignment => ResponseError::NoReassignmentInProgress,
            Self::OutOfProducerIds => ResponseError::UnknownServerError,
            Self::Storage(_) => ResponseError::KafkaStorageError,
        }
    }
}

impl Coded for JournalError {
    fn code(&self) -> ResponseError {
        AdminError::from(self.clone()).code()
    }
}

impl Coded for LogError {
    fn code(&self) -> ResponseError {
        match self {
            Self::Deleted => ResponseError::UnknownTopicOrPartition,
            Self::Offline | Self::NotSynced | Self::Storage { .. } | Self::Removed(_) => {
                ResponseError::KafkaStorageError
            }
            Self::Damaged { .. } | Self::InflatesTooFar => ResponseError::CorruptMessage,
            Self::OutOfRange { .. } => ResponseError::OffsetOutOfRange,
            Self::LargerThanSegment { .. } => ResponseError::RecordListTooLarge,
            Self::Producer(ProducerError::StaleEpoch { .. }) => ResponseError::InvalidProducerEpoch,
            Self::Producer(ProducerError::OutOfOrder { .. }) => ResponseError::OutOfOrderSequenceNumber,
            Self::Producer(ProducerError::ExpectedTransactional(_)) => ResponseError::InvalidTxnState,
            Self::Producer(ProducerError::StaleCoordinator { .. }) => {
                ResponseError::TransactionCoordinatorFenced
            }
        }
    }
}

impl Coded for ShareError {
    fn code(&self) -> ResponseError {
        match self {
            // Kafka has no code for this.
            Self::NotSubscribed => ResponseError::UnknownServerError,
            Self::NotFetched => ResponseError::UnknownTopicOrPartition,
            Self::Acknowledge(AcknowledgeError::NotHeld(_)) => ResponseError::InvalidRecordState,
            Self::Acknowledge(AcknowledgeError::NotDelivered(_)) => ResponseError::InvalidRequest,
            Self::Log(error) => error.code(),
            Self::Coordinator(error) => *error,
        }
    }
}

impl Coded for BatchError {
    fn code(&self) -> ResponseError {
        match self {
            Self::BadFraming | Self::BadChecksum => ResponseError::CorruptMessage,
            Self::TooLarge { .. } | Self::Records(RecordError::InflatesTooFar) => {
                ResponseError::MessageTooLarge
            }
            // Kafka has no code for these, and clients do not retry this one.
            Self::UnknownCodec | Self::Records(RecordError::Undecodable) => ResponseError::UnknownServerError,
            Self::Faults(faults)
                if faults
                    .iter()
                    .any(|(_, fault)| !matches!(fault, RecordFault::NoKey | RecordFault::Schema(_))) =>
            {
                ResponseError::InvalidTimestamp
            }
            Self::Faults(_)
            | Self::NotOneBatch
            | Self::OldFormat
            | Self::BaseOffset(_)
            | Self::BadCount { .. }
            | Self::Control
            | Self::NegativeSequence(_)
            | Self::RecordTooLarge { .. }
            | Self::Records(RecordError::BadStructure | RecordError::Truncated | RecordError::Surplus) => {
                ResponseError::InvalidRecord
            }
        }
    }
}
