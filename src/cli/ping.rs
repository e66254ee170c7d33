//! `ottla ping`: checks that a broker answers. It uses only the address that it is given, whatever the broker
//! advertises.

use std::process::ExitCode;

use clap::Args;

use super::print::{say, status_of};
use super::target::Bootstrap;
use crate::client::{ApiError, Connection, Settings, ToolError, ToolResult};
use crate::protocol::messages::{DescribeClusterRequest, MetadataRequest};

/// DescribeCluster's endpoint type.
const CONTROLLERS: i8 = 2;

const EXAMPLES: &str = "\
Examples:
  ottla ping
  ottla ping --command-config client.properties
  until ottla ping --bootstrap-server kafka:9092; do sleep 1; done";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Ping {
    #[command(flatten)]
    bootstrap: Bootstrap,
}

impl Ping {
    pub fn run(self) -> ExitCode {
        status_of(self.ping())
    }

    fn ping(&self) -> ToolResult {
        let usual = Settings::default();
        let settings = Settings { waits_for_start: false, request_timeout: usual.connect_timeout, ..usual };
        let (addresses, settings) = self.bootstrap.resolve(settings)?;
        let mut connection = Connection::to_any(&addresses, &settings)?;
        if connection.version::<MetadataRequest>().is_none() {
            return ping_controller(&mut connection);
        }
        let cluster = connection.call(&MetadataRequest::default().with_topics(Some(Vec::new())))?;
        ApiError::check(cluster.error_code, None)?;
        if cluster.brokers.is_empty() {
            return Err(ToolError::NoAnswer("the cluster is not ready: it lists no broker".into()));
        }
        say(format!("Cluster ID: {}", cluster.cluster_id.unwrap_or_default().as_str()));
        Ok(())
    }
}

/// A controller listener does not serve Metadata.
fn ping_controller(connection: &mut Connection) -> ToolResult {
    let cluster = connection.call(&DescribeClusterRequest::default().with_endpoint_type(CONTROLLERS))?;
    ApiError::check(cluster.error_code, cluster.error_message.as_ref())?;
    if cluster.controller_id.0 < 0 {
        return Err(ToolError::NoAnswer("the cluster is not ready: it has no active controller".into()));
    }
    say(format!("Cluster ID: {}", cluster.cluster_id.as_str()));
    Ok(())
}
