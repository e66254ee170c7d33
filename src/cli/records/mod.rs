//! `ottla produce` and `ottla consume`. They also take the usual options of Kafka's console producer and consumer, and
//! the image runs them under those names with `--like-kafka`.

mod consume;
mod formatter;
mod interrupt;
mod produce;
mod properties;
mod reader;

use std::time::Duration;

use clap::Args;

pub(super) use self::consume::Consume;
pub(super) use self::produce::Produce;
use self::properties::Properties;
use super::cluster::Cluster;
use super::print::warn;
use crate::client::{Client, RegistryClient, Settings, ToolResult};
use crate::config::Overrides;

/// Init containers count on Kafka's clients, which keep trying for this long.
const KAFKAS_PATIENCE: Duration = Duration::from_secs(60);
/// The client settings whose names begin like this say how to reach the broker and the registry.
const CONNECTION_SETTINGS: [&str; 9] = [
    "bootstrap.servers",
    "client.id",
    "default.api.timeout.ms",
    "security.",
    "ssl.",
    "sasl.",
    "config.providers",
    "schema.registry.",
    "basic.auth.",
];

// The options that the two tools share. As a doc comment, this would replace their own in the help.
#[derive(Args)]
struct Connect {
    #[command(flatten)]
    cluster: Cluster,

    /// One client setting, as in the file of --command-config; may be repeated
    #[arg(long, value_name = "KEY=VALUE", aliases = ["producer-property", "consumer-property"])]
    command_property: Vec<String>,

    /// Use no schemas, and have the defaults of Kafka's console producer or consumer
    #[arg(long, hide = true, conflicts_with_all = ["schema_registry", "json"])]
    like_kafka: bool,
}

impl Connect {
    /// Returns the client settings. Of those that are not about the connection, the tool honours only `honoured`. Any
    /// other is refused on the command line, but gets only a warning in a file, which other clients may share.
    fn settings(&self, honoured: &[&str]) -> ToolResult<Overrides> {
        let is_used = |name: &str| {
            honoured.contains(&name) || CONNECTION_SETTINGS.iter().any(|start| name.starts_with(start))
        };
        let mut given = Properties::parse("--command-property", None, &self.command_property)?;
        let used = given.take_all(is_used);
        given.refuse_the_rest()?;
        let mut settings = self.cluster.target.properties()?;
        for name in settings.keys().filter(|name| !is_used(name)) {
            warn(format!("ottla: the client setting {name} has no effect here"));
        }
        settings.extend(used);
        Ok(settings)
    }

    fn open(&self, settings: &Overrides) -> ToolResult<(Client, RegistryClient)> {
        if !self.like_kafka {
            return self.cluster.connect(settings);
        }
        let usual = Settings {
            connect_timeout: KAFKAS_PATIENCE,
            request_timeout: KAFKAS_PATIENCE,
            ..Settings::default()
        };
        // The --timeout of Kafka's producer is the longest that a record waits for others, and ours never wait.
        let (addresses, settings) = self.cluster.target.bootstrap.resolve_with(settings, usual)?;
        Ok((Client::connect(&addresses, settings)?, RegistryClient::absent()))
    }
}
