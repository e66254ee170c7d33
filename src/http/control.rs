//! The commands that routes send up to the `broker` module, which owns the ports and the parts.

use axum::http::StatusCode;
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

use super::{HttpError, HttpState};

pub(crate) enum Command {
    Broker {
        id: i32,
        order: BrokerOrder,
    },
    /// Cuts or heals the link between two nodes.
    Link {
        ends: [i32; 2],
        is_cut: bool,
    },
    Reset,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum BrokerOrder {
    Start,
    /// The broker hands its partitions on first.
    Stop,
    Kill,
    Pause,
    Resume,
}

pub(crate) struct BrokerCommand {
    pub command: Command,
    pub done: oneshot::Sender<Result<(), String>>,
}

pub(crate) type BrokerCommands = mpsc::Receiver<BrokerCommand>;

impl HttpState {
    /// Sends a command, and waits until it has been carried out.
    pub(super) async fn command(&self, command: Command) -> Result<(), HttpError> {
        let (done, outcome) = oneshot::channel();
        let carried_out = async {
            self.ports.commands.send(BrokerCommand { command, done }).await.ok()?;
            outcome.await.ok()
        };
        let outcome = timeout(self.services.metadata.config().max_stall, carried_out).await.ok().flatten();
        outcome.ok_or(StatusCode::SERVICE_UNAVAILABLE)?.map_err(|problem| HttpError::new(500, problem))
    }
}
