//! The options that say which cluster a tool speaks to, and how.

use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::Args;

use crate::client::{Client, Settings, ToolError, ToolResult};
use crate::clock::Clock;
use crate::config::{Address, CommandConfig, Overrides, Protocol, read_properties};
use crate::security::Login;
use crate::security::tls::client_config;

/// Tells the tools where the broker is. `ottla run` sets it. The tools never read `KAFKA_BOOTSTRAP_SERVERS`, since a
/// shell may hold the address of a production cluster in that.
pub(super) const BOOTSTRAP_VARIABLE: &str = "OTTLA_BOOTSTRAP_SERVER";
const DEFAULT_BOOTSTRAP: &str = "localhost:9092";

impl Default for Settings {
    fn default() -> Self {
        Self {
            client_id: "ottla".into(),
            connect_timeout: Duration::from_secs(4),
            request_timeout: Duration::from_secs(30),
            waits_for_start: true,
            tls: None,
            login: None,
            clock: Clock::system(),
        }
    }
}

impl Settings {
    fn with_timeout(self, millis: Option<u32>) -> Self {
        let Some(timeout) = millis.map(|millis| Duration::from_millis(millis.into())) else { return self };
        Self { connect_timeout: timeout, request_timeout: timeout, ..self }
    }
}

#[derive(Args)]
pub(super) struct Bootstrap {
    /// The broker to ask, or several with commas between them [env: OTTLA_BOOTSTRAP_SERVER] [default: localhost:9092]
    #[arg(long, value_name = "HOST:PORT")]
    bootstrap_server: Option<String>,

    /// Settings of Kafka's Java client, such as security.protocol, ssl.truststore.location and sasl.jaas.config
    #[arg(long, value_name = "FILE")]
    command_config: Option<PathBuf>,
}

impl Bootstrap {
    /// Returns the bootstrap addresses, and the `usual` settings overridden by those of `--command-config`.
    pub fn resolve(&self, usual: Settings) -> ToolResult<(Vec<Address>, Settings)> {
        self.resolve_with(&self.properties()?, usual)
    }

    fn properties(&self) -> ToolResult<Overrides> {
        properties_in(self.command_config.as_deref())
    }

    /// Like [`Self::resolve`], with these client settings in place of the file's.
    pub fn resolve_with(
        &self,
        properties: &Overrides,
        usual: Settings,
    ) -> ToolResult<(Vec<Address>, Settings)> {
        let unusable = |why: String| ToolError::Usage(format!("--command-config: {why}"));
        let file = CommandConfig::of(properties).map_err(unusable)?;
        let tls =
            file.ssl.as_ref().map(client_config).transpose().map_err(|error| unusable(error.to_string()))?;
        let login = file.sasl.as_ref().map(Login::read).transpose().map_err(unusable)?;
        let protocol = Protocol { has_tls: tls.is_some(), has_sasl: login.is_some() };
        let (source, list) = if let Some(list) = &self.bootstrap_server {
            ("--bootstrap-server", list.clone())
        } else if let Some(list) = bootstrap_variable() {
            (BOOTSTRAP_VARIABLE, list)
        } else {
            ("bootstrap.servers", file.bootstrap_servers.unwrap_or_else(|| DEFAULT_BOOTSTRAP.into()))
        };
        let addresses = addresses(source, &list, protocol)?;
        let client_id = file.client_id.unwrap_or(usual.client_id);
        let settings = Settings { client_id, tls, login, ..usual };
        Ok((addresses, settings.with_timeout(file.timeout_ms)))
    }
}

/// Reads the properties file that an option names. Without the option, there are no properties.
pub(super) fn properties_in(file: Option<&Path>) -> ToolResult<Overrides> {
    let Some(path) = file else { return Ok(Overrides::new()) };
    read_properties(path).map_err(|error| ToolError::Usage(error.to_string()))
}

/// An empty variable counts as unset, as the broker's own variables do.
fn bootstrap_variable() -> Option<String> {
    let list = std::env::var_os(BOOTSTRAP_VARIABLE)?.to_string_lossy().into_owned();
    Some(list).filter(|list| !list.trim().is_empty())
}

/// Parses a list of bootstrap servers. `source` names where the list came from, for the error message.
fn addresses(source: &str, list: &str, protocol: Protocol) -> ToolResult<Vec<Address>> {
    let invalid = |why: &str| ToolError::Usage(format!("{source} {list:?}: {why}"));
    let parse = |entry: &str| {
        // As in Kafka, a prefix such as `SSL://` is only a listener's name. It is refused if it suggests TLS or SASL
        // that the connection would not have.
        let (listener, address) = entry.split_once("://").unwrap_or(("", entry));
        let promised = Protocol::parse(listener).unwrap_or_default();
        if promised.has_tls && !protocol.has_tls || promised.has_sasl && !protocol.has_sasl {
            return Err(invalid(&format!("--command-config must set security.protocol={}", promised.name())));
        }
        address.parse().map_err(invalid)
    };
    let entries = list.split(',').map(str::trim).filter(|entry| !entry.is_empty());
    let addresses: Vec<Address> = entries.map(parse).collect::<ToolResult<_>>()?;
    if addresses.is_empty() { Err(invalid("it names no broker")) } else { Ok(addresses) }
}

#[derive(Args)]
pub(super) struct Target {
    #[command(flatten)]
    pub bootstrap: Bootstrap,

    /// How long to wait for a broker to start, and for each answer [default: 4000 and 30000]
    #[arg(long, value_name = "MS")]
    pub timeout: Option<u32>,
}

impl Target {
    /// Connects for a command whose `--timeout` limits all of its work. Even a short one leaves the broker time to answer.
    pub fn connect_for_wait(&self) -> ToolResult<Client> {
        let (addresses, settings) = self.bootstrap.resolve(Settings::default())?;
        let least_ms = Settings::default().connect_timeout.as_millis() as u32;
        Client::connect(&addresses, settings.with_timeout(self.timeout.map(|millis| millis.max(least_ms))))
    }

    pub fn connect(&self) -> ToolResult<Client> {
        self.connect_with(&self.properties()?)
    }

    /// Reads the client settings of `--command-config`.
    pub fn properties(&self) -> ToolResult<Overrides> {
        self.bootstrap.properties()
    }

    pub fn connect_with(&self, properties: &Overrides) -> ToolResult<Client> {
        let (addresses, settings) = self.bootstrap.resolve_with(properties, Settings::default())?;
        Client::connect(&addresses, settings.with_timeout(self.timeout))
    }
}
