//! `ottla configs`, which has the options, output and exit status of `kafka-configs` (Kafka's `ConfigCommand`).

mod changes;
mod entity;
mod quotas;
mod resources;
mod scram;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, ValueEnum};

use self::changes::Changes;
use self::entity::{Entity, EntityOptions, Kind};
use super::action::{require, select_action, usage};
use super::print::{report, say};
use super::target::Target;
use crate::client::{ToolError, ToolResult};

const EXAMPLES: &str = "\
Examples:
  ottla configs describe --topic orders
  ottla configs alter --topic orders --add-config 'retention.ms=60000,cleanup.policy=[compact,delete]'
  ottla configs alter --group workers --add-config share.auto.offset.reset=earliest
  ottla configs alter --user app --add-config 'SCRAM-SHA-512=[password=secret]'
  ottla configs --bootstrap-server kafka:9092 --describe --entity-type brokers --entity-name 1 --all";

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Action {
    Describe,
    Alter,
}

#[derive(Args)]
#[command(version, after_help = EXAMPLES)]
pub(super) struct Configs {
    /// What to do, in place of the flag of the same name
    action: Option<Action>,

    /// Print the settings that were made while the cluster ran
    #[arg(long)]
    describe: bool,

    /// Change settings
    #[arg(long)]
    alter: bool,

    #[command(flatten)]
    target: Target,

    #[command(flatten)]
    entities: EntityOptions,

    /// Describe every setting, with those that are inherited
    #[arg(long)]
    all: bool,

    /// Settings to make, with commas between them. Put a value that has commas in square brackets
    #[arg(long, value_name = "NAME=VALUE", conflicts_with = "add_config_file")]
    add_config: Option<String>,

    /// A properties file with settings to make
    #[arg(long, value_name = "FILE")]
    add_config_file: Option<PathBuf>,

    /// Settings to remove, with commas between them
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    delete_config: Vec<String>,
}

impl Configs {
    pub fn run(self) -> ExitCode {
        let outcome = self.action().and_then(|action| match action {
            Action::Describe => self.describe(&self.entities.chosen()?),
            Action::Alter => self.alter(&self.entities.chosen()?),
        });
        match outcome {
            Ok(()) => ExitCode::SUCCESS,
            Err(ToolError::Refused(refusal)) => report(ToolError::Impossible(refusal.to_string())),
            Err(failure) => report(failure),
        }
    }

    /// Returns the chosen action, after checking that the options suit it.
    fn action(&self) -> ToolResult<Action> {
        use Action::*;
        let changes: [(&str, bool, &[Action]); 3] = [
            ("--add-config", self.add_config.is_some(), &[Alter]),
            ("--add-config-file", self.add_config_file.is_some(), &[Alter]),
            ("--delete-config", !self.delete_config.is_empty(), &[Alter]),
        ];
        let options = [&changes[..], &[("--all", self.all, &[Describe])]].concat();
        let action = select_action(self.action, &[(self.describe, Describe), (self.alter, Alter)], &options)?;
        let has_changes = changes.iter().any(|(_, given, _)| *given);
        require(
            action,
            action == Describe || has_changes,
            "--add-config, --add-config-file or --delete-config",
        )?;
        Ok(action)
    }

    fn describe(&self, entities: &[Entity]) -> ToolResult {
        let (Entity { kind, name }, client) = (&entities[0], &mut self.target.connect()?);
        if let Some(resource_type) = kind.resource_type() {
            return resources::describe(client, *kind, resource_type, name.as_deref(), self.all);
        }
        quotas::describe(client, entities)?;
        if has_credentials(entities) {
            scram::describe(client, name.as_deref())?;
        }
        Ok(())
    }

    fn alter(&self, entities: &[Entity]) -> ToolResult {
        let is_named = entities.iter().all(|entity| entity.name.is_some());
        require(Action::Alter, is_named, "a name or a default for every entity type")?;
        let (kind, name) = (entities[0].kind, entities[0].name.as_deref().unwrap_or_default());
        let changes =
            Changes::read(self.add_config.as_deref(), self.add_config_file.as_deref(), &self.delete_config)?;
        if let Some(resource_type) = kind.resource_type() {
            resources::alter(&mut self.target.connect()?, resource_type, name, &changes)?;
        } else if changes.names().any(scram::is_mechanism) {
            if !has_credentials(entities) {
                return Err(usage("SCRAM credentials belong to one user, who must be named alone"));
            }
            let request = scram::request(name, &changes)?;
            scram::alter(&mut self.target.connect()?, &request)?;
        } else {
            let operations = quotas::operations(kind, &changes)?;
            quotas::alter(&mut self.target.connect()?, entities, operations)?;
        }
        if name.is_empty() {
            say(format!("Completed updating default config for {} in the cluster.", kind.plural()));
        } else {
            say(format!("Completed updating config for {} {name}.", kind.singular()));
        }
        Ok(())
    }
}

/// Users have SCRAM credentials. The default user has none, and nor has a pair of a user and a client.
fn has_credentials(entities: &[Entity]) -> bool {
    matches!(entities, [Entity { kind: Kind::Users, name }] if name.as_deref() != Some(""))
}
