//! The options of the tools that need a schema registry beside the broker.

use std::sync::Arc;

use clap::Args;
use rustls::ClientConfig;

use super::target::Target;
use crate::client::{Client, RegistryClient, RegistrySettings, ToolError, ToolResult};
use crate::config::{CommandConfig, Overrides};
use crate::http_client::Url;
use crate::security::tls::client_config;

/// Tells the tools where the schema registry is. `ottla run` sets it.
pub(super) const REGISTRY_VARIABLE: &str = "OTTLA_REGISTRY_URL";
/// Confluent's serializers put this before the names of their client's settings.
const PREFIX: &str = "schema.registry.";

#[derive(Args)]
pub(super) struct Cluster {
    #[command(flatten)]
    pub target: Target,

    /// The schema registry, or off to leave schemas out [env: OTTLA_REGISTRY_URL] [default: ottla's own]
    // Not parsed by clap, which would echo a bad value and the password in it.
    #[arg(long, value_name = "URL|off")]
    pub schema_registry: Option<String>,
}

impl Cluster {
    pub fn connect(&self, properties: &Overrides) -> ToolResult<(Client, RegistryClient)> {
        let registry = self.registry_settings(properties)?;
        let mut client = self.target.connect_with(properties)?;
        let registry = match registry {
            Some(settings) => client.registry(settings, || tls_of(Overrides::new()))?,
            None => RegistryClient::absent(),
        };
        Ok((client, registry))
    }

    /// Returns `None` if schemas are to be left out.
    fn registry_settings(&self, properties: &Overrides) -> ToolResult<Option<RegistrySettings>> {
        let sources = [
            ("--schema-registry", self.schema_registry.clone()),
            (REGISTRY_VARIABLE, std::env::var(REGISTRY_VARIABLE).ok().filter(|url| !url.trim().is_empty())),
            ("schema.registry.url", properties.get("schema.registry.url").cloned()),
        ];
        let url = match sources.into_iter().find_map(|(source, url)| Some((source, url?))) {
            Some((_, url)) if url.trim() == "off" => return Ok(None),
            Some((source, url)) => {
                Some(url.parse().map_err(|why| ToolError::Usage(format!("{source}: {why}")))?)
            }
            None => None,
        };
        registry_settings(url, properties).map(Some)
    }
}

pub(super) fn registry_settings(url: Option<Url>, properties: &Overrides) -> ToolResult<RegistrySettings> {
    let setting = |name: &str| properties.get(&format!("{PREFIX}{name}")).or(properties.get(name)).cloned();
    let ssl = properties.iter().filter_map(|(name, value)| {
        Some((name.strip_prefix(PREFIX).filter(|name| name.starts_with("ssl."))?.to_owned(), value.clone()))
    });
    let ssl = Overrides::from_iter(ssl);
    let tls = (!ssl.is_empty()).then(|| tls_of(ssl)).transpose()?;
    Ok(RegistrySettings { url, login: setting("basic.auth.user.info"), tls })
}

pub(super) fn tls_of(mut ssl_settings: Overrides) -> ToolResult<Arc<ClientConfig>> {
    let unusable =
        |why: String| ToolError::Usage(format!("TLS for the schema registry ({PREFIX}ssl.*): {why}"));
    ssl_settings.insert("security.protocol".into(), "SSL".into());
    let ssl = CommandConfig::of(&ssl_settings).map_err(unusable)?.ssl.expect("the protocol has TLS");
    client_config(&ssl).map_err(|error| unusable(error.to_string()))
}
