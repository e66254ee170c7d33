//! The options that say which cluster a tool speaks to, and how.

use std::path::PathBuf;
use std::time::Duration;

use clap::Args;

use super::{Attempt, Client, Failure, Settings};
use crate::config::{Address, read_properties};

impl Default for Settings {
    fn default() -> Self {
        Self {
            client_id: "ottla".into(),
            connect_timeout: Duration::from_secs(4),
            request_timeout: Duration::from_secs(30),
            waits_for_start: true,
        }
    }
}

#[derive(Args)]
pub(in crate::cli) struct Bootstrap {
    /// The broker to ask, or several with commas between them
    #[arg(long, value_name = "HOST:PORT", default_value = "localhost:9092")]
    bootstrap_server: String,
}

impl Bootstrap {
    pub fn addresses(&self) -> Attempt<Vec<Address>> {
        let invalid =
            |why: &str| Failure::Usage(format!("--bootstrap-server {:?}: {why}", self.bootstrap_server));
        let parse = |entry: &str| {
            // As in Kafka, the prefix is only a listener's name. These names promise what we would not give.
            let (listener, address) = entry.split_once("://").unwrap_or(("", entry));
            if ["SSL", "SASL_SSL", "SASL_PLAINTEXT"].contains(&listener.to_uppercase().as_str()) {
                return Err(invalid("only PLAINTEXT is supported"));
            }
            address.parse().map_err(invalid)
        };
        let entries = self.bootstrap_server.split(',').map(str::trim).filter(|entry| !entry.is_empty());
        let addresses: Vec<Address> = entries.map(parse).collect::<Attempt<_>>()?;
        if addresses.is_empty() { Err(invalid("it names no broker")) } else { Ok(addresses) }
    }
}

#[derive(Args)]
pub(in crate::cli) struct Target {
    #[command(flatten)]
    bootstrap: Bootstrap,

    /// Client properties: client.id, default.api.timeout.ms and security.protocol=PLAINTEXT
    #[arg(long, value_name = "FILE")]
    command_config: Option<PathBuf>,

    /// How long to wait for a broker to start, and for each answer [default: 4000 and 30000]
    #[arg(long, value_name = "MS")]
    timeout: Option<u32>,
}

impl Target {
    pub fn connect(&self) -> Attempt<Client> {
        let (mut settings, mut timeout) = (Settings::default(), self.timeout);
        let properties = self.command_config.as_deref().map(read_properties).transpose();
        for (name, value) in
            properties.map_err(|error| Failure::Usage(error.to_string()))?.unwrap_or_default()
        {
            // The value may be a password, so it is never shown.
            let refuse = |why: &str| Failure::Usage(format!("--command-config sets {name}, {why}"));
            match name.as_str() {
                "client.id" => settings.client_id = value,
                "default.api.timeout.ms" => {
                    timeout =
                        timeout.or(Some(value.parse().map_err(|_| refuse("which must be milliseconds"))?));
                }
                "security.protocol" if value.eq_ignore_ascii_case("PLAINTEXT") => {}
                "security.protocol" => return Err(refuse("but only PLAINTEXT is supported")),
                _ => return Err(refuse("which is not supported")),
            }
        }
        if let Some(timeout) = timeout.map(|millis| Duration::from_millis(millis.into())) {
            (settings.connect_timeout, settings.request_timeout) = (timeout, timeout);
        }
        Client::connect(&self.bootstrap.addresses()?, settings)
    }
}
