//! Why a tool stops. Scripts match on the words of Kafka's tools, so refusals are spelt as Java spells them.

use std::fmt;

use crate::protocol::{ResponseError, StrBytes};

pub(crate) type Attempt<T = ()> = Result<T, Failure>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    /// The user asked for something that cannot be done.
    #[error("{0}")]
    Usage(String),
    #[error("{}", .0.message)]
    Refused(Refusal),
    /// The broker's answers show that it cannot be done.
    #[error("{0}")]
    Impossible(String),
    /// No broker gave an answer that we can use.
    #[error("{0}")]
    NoAnswer(String),
}

impl Failure {
    pub fn left_out(what: impl fmt::Display) -> Self {
        Self::NoAnswer(format!("the broker left {what} out of its answer"))
    }
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

/// An error code in a broker's answer. It displays as Java's exception does.
#[derive(Clone, Debug)]
pub(crate) struct Refusal {
    pub error: ResponseError,
    pub message: String,
}

impl Refusal {
    pub fn check(code: i16, message: Option<&StrBytes>) -> Result<(), Self> {
        let Some(error) = ResponseError::try_from_code(code) else { return Ok(()) };
        Err(match message.filter(|message| !message.is_empty()) {
            Some(message) => Self { error, message: message.to_string() },
            None => error.into(),
        })
    }

    /// Whether a leader, coordinator or controller is moving or loading, so that nothing was done.
    pub fn will_pass(&self) -> bool {
        use ResponseError::*;
        matches!(
            self.error,
            LeaderNotAvailable
                | NotLeaderOrFollower
                | OffsetNotAvailable
                | CoordinatorLoadInProgress
                | CoordinatorNotAvailable
                | NotCoordinator
                | NotController
        )
    }
}

impl From<ResponseError> for Refusal {
    fn from(error: ResponseError) -> Self {
        let message = match error {
            ResponseError::UnknownTopicOrPartition => "This server does not host this topic-partition.",
            ResponseError::GroupIdNotFound => "The group id does not exist.",
            ResponseError::InvalidGroupId => "The group id is invalid.",
            ResponseError::NonEmptyGroup => "The group is not empty.",
            ResponseError::GroupAuthorizationFailed => "Group authorization failed.",
            ResponseError::TopicAuthorizationFailed => "Topic authorization failed.",
            ResponseError::GroupSubscribedToTopic => {
                "Deleting offsets of a topic is forbidden while the consumer group is actively subscribed to it."
            }
            _ => return Self { error, message: format!("The broker answered {error}.") },
        };
        Self { error, message: message.into() }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = match self.error {
            ResponseError::NonEmptyGroup => "GroupNotEmpty".into(),
            ResponseError::RequestTimedOut => "Timeout".into(),
            ResponseError::UnknownServerError | ResponseError::Unknown(_) => "UnknownServer".into(),
            error => {
                error.to_string().replace("AuthorizationFailed", "Authorization").replace("Exception", "")
            }
        };
        write!(f, "org.apache.kafka.common.errors.{name}Exception: {}", self.message)
    }
}
