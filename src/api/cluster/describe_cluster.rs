//! DescribeCluster (key 60).

use kafka_protocol::ResponseError;
use kafka_protocol::messages::describe_cluster_response::DescribeClusterBroker;
use kafka_protocol::messages::{DescribeClusterRequest, DescribeClusterResponse};

use crate::api::Context;
use crate::api::context::Operations;

const BROKERS: i8 = 1;
const CONTROLLERS: i8 = 2;

pub(in crate::api) async fn handle(
    cx: &Context<'_>,
    request: DescribeClusterRequest,
) -> DescribeClusterResponse {
    if request.endpoint_type != BROKERS {
        let is_known = request.endpoint_type == CONTROLLERS;
        let error = if is_known {
            ResponseError::MismatchedEndpointType
        } else {
            ResponseError::UnsupportedEndpointType
        };
        return DescribeClusterResponse::default()
            .with_error_code(error.code())
            .with_error_message(Some("This endpoint describes brokers only.".into()));
    }
    let broker = DescribeClusterBroker::default()
        .with_broker_id(cx.peer.broker_id)
        .with_host(cx.peer.advertised_host.clone())
        .with_port(cx.peer.advertised_port)
        .with_rack(cx.rack());
    DescribeClusterResponse::default()
        .with_cluster_id(cx.cluster().id.clone().into())
        .with_controller_id(cx.peer.broker_id)
        .with_brokers(vec![broker])
        .with_cluster_authorized_operations(
            Operations::Cluster.if_asked(request.include_cluster_authorized_operations),
        )
}
