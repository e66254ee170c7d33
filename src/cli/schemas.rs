//! `ottla schemas`, the tool for whole schema registries.

use std::path::PathBuf;

use clap::{Args, Subcommand};

use super::cluster::{registry_settings, tls_of};
use super::print::{say, warn};
use super::target::properties_in;
use crate::client::{RegistryClient, Settings, ToolError, ToolResult, copy_schemas};
use crate::config::Overrides;

const EXAMPLES: &str = "\
Examples:
  ottla schemas copy --from http://registry:8081 --to http://localhost:9192
  ottla schemas copy --from http://localhost:9192 --to https://registry:8081 --to-config registry.properties";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Schemas {
    #[command(subcommand)]
    action: Action,
}

#[derive(Subcommand)]
enum Action {
    /// Copy every schema to another registry, with its id, its version and its subject's config
    #[command(after_help = EXAMPLES)]
    Copy {
        /// The registry to read
        // The URLs are not parsed by clap, which would echo a bad value and the password in it.
        #[arg(long, value_name = "URL")]
        from: String,

        /// The registry to write
        #[arg(long, value_name = "URL")]
        to: String,

        /// Properties for --from: basic.auth.user.info and schema.registry.ssl.*
        #[arg(long, value_name = "FILE")]
        from_config: Option<PathBuf>,

        /// The same for --to
        #[arg(long, value_name = "FILE")]
        to_config: Option<PathBuf>,
    },
}

impl Schemas {
    pub fn run(self) -> ToolResult {
        let Action::Copy { from, to, from_config, to_config } = self.action;
        let (mut from, mut to) = (open("--from", &from, from_config)?, open("--to", &to, to_config)?);
        let summary = copy_schemas(&mut from, &mut to).map_err(ToolError::Impossible)?;
        for note in &summary.notes {
            warn(format!("ottla: {note}"));
        }
        say(format!(
            "Copied {} version(s) and {} config(s). {} version(s) were there already.",
            summary.copied, summary.configs, summary.present
        ));
        Ok(())
    }
}

fn open(option: &str, url: &str, file: Option<PathBuf>) -> ToolResult<RegistryClient> {
    let url = url.parse().map_err(|why| ToolError::Usage(format!("{option}: {why}")))?;
    let settings = registry_settings(None, &properties_in(file.as_deref())?)?;
    RegistryClient::at(url, settings, Settings::default().request_timeout, || tls_of(Overrides::new()))
}
