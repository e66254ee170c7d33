//! `ottla ping`: checks that a broker answers. It uses only the address that it is given, whatever the broker
//! advertises.

use std::process::ExitCode;

use clap::Args;

use super::print::{report, say};
use super::target::Bootstrap;
use crate::client::{ApiError, Connection, Settings, ToolError, ToolResult};
use crate::protocol::messages::MetadataRequest;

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
        self.ping().map_or_else(report, |()| ExitCode::SUCCESS)
    }

    fn ping(&self) -> ToolResult {
        let usual = Settings::default();
        let settings = Settings { waits_for_start: false, request_timeout: usual.connect_timeout, ..usual };
        let (addresses, settings) = self.bootstrap.resolve(settings)?;
        let mut connection = Connection::to_any(&addresses, &settings)?;
        let cluster = connection.call(&MetadataRequest::default().with_topics(Some(Vec::new())))?;
        ApiError::check(cluster.error_code, None)?;
        if cluster.brokers.is_empty() {
            return Err(ToolError::NoAnswer("the cluster is not ready: it lists no broker".into()));
        }
        say(format!("Cluster ID: {}", cluster.cluster_id.unwrap_or_default().as_str()));
        Ok(())
    }
}
