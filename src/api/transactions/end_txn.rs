//! EndTxn (key 26). From version 5 the producer gets a new epoch for its next transaction.
//!
//! Kafka answers once the outcome is stored. We also write the markers first, so a client that goes straight
//! on does not meet CONCURRENT_TRANSACTIONS.

use kafka_protocol::messages::{EndTxnRequest, EndTxnResponse, ProducerId};

use super::{fenced_unless, lock};
use crate::api::Context;
use crate::record::Outcome;
use crate::txn::Flow;
use crate::wire::Producer;

pub(in crate::api) async fn handle(cx: &Context<'_>, request: EndTxnRequest) -> EndTxnResponse {
    let producer = Producer { id: request.producer_id.0, epoch: request.producer_epoch };
    let flow = if cx.version >= 5 { Flow::Version2 } else { Flow::Classic };
    let outcome = Outcome::commit_if(request.committed);
    let ended = async { lock(cx, &request.transactional_id).await?.end(producer, outcome, flow).await }.await;
    match ended.map_err(fenced_unless(cx.version >= 2)) {
        Ok(next) => {
            EndTxnResponse::default().with_producer_id(ProducerId(next.id)).with_producer_epoch(next.epoch)
        }
        Err(error) => EndTxnResponse::default().with_error_code(error.code()),
    }
}
