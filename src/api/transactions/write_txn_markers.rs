//! WriteTxnMarkers (key 27). Kafka's coordinators send it, and so does an operator who aborts by hand.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::write_txn_markers_request::{WritableTxnMarker, WritableTxnMarkerTopic};
use kafka_protocol::messages::write_txn_markers_response::{
    WritableTxnMarkerPartitionResult, WritableTxnMarkerResult, WritableTxnMarkerTopicResult,
};
use kafka_protocol::messages::{WriteTxnMarkersRequest, WriteTxnMarkersResponse};

use crate::api::Context;
use crate::api::errors::{Coded, error_code};
use crate::record::{Marker, Outcome};
use crate::wire::{Now, Producer};

pub(in crate::api) async fn handle(
    cx: &Context<'_>,
    request: WriteTxnMarkersRequest,
) -> WriteTxnMarkersResponse {
    let write_all = || request.markers.into_iter().map(|asked| write_everywhere(cx, asked)).collect();
    WriteTxnMarkersResponse::default().with_markers(cx.gate().slow(write_all).await)
}

fn write_everywhere(cx: &Context<'_>, asked: WritableTxnMarker) -> WritableTxnMarkerResult {
    let marker = Marker {
        producer: Producer { id: asked.producer_id.0, epoch: asked.producer_epoch },
        outcome: Outcome::commit_if(asked.transaction_result),
        coordinator_epoch: asked.coordinator_epoch,
    };
    let answer_topic = |topic: WritableTxnMarkerTopic| {
        let partitions = topic.partition_indexes.iter().map(|index| {
            let code = error_code(&write(cx, &topic.name, *index, marker));
            WritableTxnMarkerPartitionResult::default().with_partition_index(*index).with_error_code(code)
        });
        WritableTxnMarkerTopicResult::default().with_partitions(partitions.collect()).with_name(topic.name)
    };
    let result = WritableTxnMarkerResult::default().with_producer_id(asked.producer_id);
    result.with_topics(asked.topics.into_iter().map(answer_topic).collect())
}

fn write(cx: &Context<'_>, topic: &str, index: i32, marker: Marker) -> Result<(), ResponseError> {
    let topic = cx.cluster().topic(topic).ok_or(ResponseError::UnknownTopicOrPartition)?;
    let partition = topic.partition(index).ok_or(ResponseError::UnknownTopicOrPartition)?;
    if marker.producer.id < 0 || marker.producer.epoch < 0 {
        return Err(ResponseError::InvalidRequest);
    }
    let written = partition
        .log
        .check_marker(marker)
        .and_then(|()| cx.node().write_marker(&topic, index, marker, Now::read()));
    written.map_err(|error| error.code())
}
