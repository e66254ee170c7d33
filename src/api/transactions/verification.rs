//! Checks with a transaction's coordinator that a Produce or a TxnOffsetCommit belongs to the transaction (KIP-890).
//!
//! A write that landed after its transaction's marker would never get one, and would hold the last stable offset back
//! for good. On a lone node the id's lock rules that out. In a cluster a guard on the partition does.

use std::sync::Arc;

use crate::api::Context;
use crate::coordinator::txn::{LockedTransaction, TransactionCoordinator, TransactionVersion};
use crate::protocol::{Producer, ResponseError, StrBytes};
use crate::replica::{Partition, Verified};

/// Verifies a Produce. If the coordinator cannot be asked, the error is COORDINATOR_NOT_AVAILABLE.
pub(in crate::api) async fn verify_write<'a>(
    cx: &Context<'_>,
    txn_coordinator: &'a TransactionCoordinator,
    id: &StrBytes,
    producer: Producer,
    (topic, index): (&StrBytes, i32),
    partition: &Arc<Partition>,
    txn_version: TransactionVersion,
) -> Result<Verified<Option<LockedTransaction<'a>>>, ResponseError> {
    let error =
        match admit_write(cx, txn_coordinator, id, producer, (topic, index), partition, txn_version).await {
            Ok(verified) => return Ok(verified),
            Err(error) => error,
        };
    Err(match error {
        // The coordinator may have replaced the producer's id, while the partition still knows that it was fenced.
        _ if partition.has_fenced(producer).await => ResponseError::InvalidProducerEpoch,
        ResponseError::CoordinatorLoadInProgress => ResponseError::CoordinatorNotAvailable,
        error => error,
    })
}

/// Has the coordinator admit a write, which in transaction version 2 also adds the partition to the transaction.
///
/// In a cluster, trouble with the coordinator is COORDINATOR_LOAD_IN_PROGRESS. A client that commits offsets then just
/// tries again, where the other errors would send it to look for its group's coordinator.
pub(super) async fn admit_write<'a>(
    cx: &Context<'_>,
    txn_coordinator: &'a TransactionCoordinator,
    id: &StrBytes,
    producer: Producer,
    (topic, index): (&StrBytes, i32),
    partition: &Arc<Partition>,
    txn_version: TransactionVersion,
) -> Result<Verified<Option<LockedTransaction<'a>>>, ResponseError> {
    let starts_at_zero = txn_version == TransactionVersion::V2;
    if !txn_coordinator.runtime.is_replicated() {
        cx.require_replicas(txn_coordinator.runtime.shard_for(id).await?)?;
        let transaction = txn_coordinator.transaction(id, cx.clock().now()).await?;
        transaction.admit(producer, topic, index, txn_version).await?;
        return Ok(Verified { guard: Some(transaction), starts_at_zero, marker_guard: None });
    }
    // Even this broker's own coordinator needs the guard, because another may have taken over and sent a marker.
    let marker_guard = Some(partition.guard_against_marker(producer.id));
    // As in Kafka, a transaction that has records here has been verified, and is sure to get its marker.
    if partition.open_transactions().await.contains(&producer) {
        return Ok(Verified { guard: None, starts_at_zero, marker_guard });
    }
    // Boxed, so that a lone node's requests stay small.
    match Box::pin(txn_coordinator.admit_in_cluster(id, producer, topic, index, txn_version)).await {
        // A coordinator that has been replaced, and does not know it yet, may admit a producer that is fenced.
        Ok(_) if partition.has_fenced(producer).await => Err(ResponseError::ProducerFenced),
        Ok(guard) => Ok(Verified { guard, starts_at_zero, marker_guard }),
        Err(ResponseError::NotCoordinator | ResponseError::CoordinatorNotAvailable) => {
            Err(ResponseError::CoordinatorLoadInProgress)
        }
        Err(error) => Err(error),
    }
}
