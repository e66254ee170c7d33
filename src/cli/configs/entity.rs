//! The options that say whose settings are meant. Kafka calls that an entity.

use std::collections::BTreeMap;

use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches, ValueEnum};

use crate::cli::action::usage;
use crate::client::{ResourceType, ToolResult};
use crate::metadata::check_topic_name;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(super) enum Kind {
    Topics,
    Clients,
    Users,
    Brokers,
    BrokerLoggers,
    Ips,
    ClientMetrics,
    Groups,
}

impl Kind {
    pub fn plural(self) -> String {
        self.to_possible_value().map(|value| value.get_name().into()).unwrap_or_default()
    }

    pub fn singular(self) -> String {
        self.plural().trim_end_matches('s').into()
    }

    /// Returns `None` for the kinds that have quotas in place of settings.
    pub fn resource_type(self) -> Option<ResourceType> {
        match self {
            Self::Topics => Some(ResourceType::Topic),
            Self::Brokers => Some(ResourceType::Broker),
            Self::BrokerLoggers => Some(ResourceType::BrokerLogger),
            Self::ClientMetrics => Some(ResourceType::ClientMetrics),
            Self::Groups => Some(ResourceType::Group),
            Self::Clients | Self::Users | Self::Ips => None,
        }
    }
}

pub(super) struct Entity {
    pub kind: Kind,
    /// An empty name stands for the kind's default, and no name for every entity of the kind.
    pub name: Option<String>,
}

#[derive(Args)]
pub(super) struct EntityOptions {
    /// The kind of thing that has the settings. Only users and clients may be given together
    #[arg(long, value_name = "TYPE")]
    entity_type: Vec<Kind>,

    #[command(flatten)]
    names: EntityNames,

    /// Short for --entity-type topics --entity-name NAME
    #[arg(long, value_name = "NAME", allow_hyphen_values = true)]
    topic: Option<String>,

    /// A group
    #[arg(long, value_name = "NAME", allow_hyphen_values = true)]
    group: Option<String>,

    /// A broker
    #[arg(long, value_name = "ID")]
    broker: Option<String>,

    /// The defaults for all brokers
    #[arg(long)]
    broker_defaults: bool,

    /// A user, for SCRAM credentials or quotas
    #[arg(long, value_name = "NAME", allow_hyphen_values = true)]
    user: Option<String>,

    /// The default quotas of users
    #[arg(long)]
    user_defaults: bool,

    /// A client id, for quotas
    #[arg(long, value_name = "ID", allow_hyphen_values = true)]
    client: Option<String>,

    /// The default quotas of clients
    #[arg(long)]
    client_defaults: bool,

    /// An IP address, for quotas
    #[arg(long, value_name = "ADDRESS")]
    ip: Option<String>,

    /// The default quotas of IP addresses
    #[arg(long)]
    ip_defaults: bool,

    /// The log levels of a broker
    #[arg(long, value_name = "ID")]
    broker_logger: Option<String>,

    /// A subscription to clients' metrics
    #[arg(long, value_name = "NAME", allow_hyphen_values = true)]
    client_metrics: Option<String>,
}

impl EntityOptions {
    /// Returns one entity, or a user and a client.
    pub fn chosen(&self) -> ToolResult<Vec<Entity>> {
        use Kind::*;
        let default = |is_given: bool| is_given.then(String::new);
        let short_forms = [
            (Topics, self.topic.clone()),
            (Clients, self.client.clone()),
            (Users, self.user.clone()),
            (Brokers, self.broker.clone()),
            (BrokerLoggers, self.broker_logger.clone()),
            (Ips, self.ip.clone()),
            (ClientMetrics, self.client_metrics.clone()),
            (Groups, self.group.clone()),
            (Clients, default(self.client_defaults)),
            (Users, default(self.user_defaults)),
            (Brokers, default(self.broker_defaults)),
            (Ips, default(self.ip_defaults)),
        ];
        let given = short_forms.into_iter().filter(|(_, name)| name.is_some());
        let mut entities = Vec::from_iter(given.map(|(kind, name)| Entity { kind, name }));
        let has_long_form = !self.entity_type.is_empty() || !self.names.0.is_empty();
        if has_long_form && !entities.is_empty() {
            return Err(usage(
                "--entity-{type,name,default} should not be used in conjunction with specific entity flags",
            ));
        }
        let mut names = self.names.0.iter().cloned();
        entities.extend(self.entity_type.iter().map(|kind| Entity { kind: *kind, name: names.next() }));
        match Vec::from_iter(entities.iter().map(|entity| entity.kind))[..] {
            [] => {
                return Err(usage(
                    "At least one entity type must be specified, as with --topic or --entity-type",
                ));
            }
            [_] | [Users, Clients] | [Clients, Users] => {}
            _ => return Err(usage("Only 'users' and 'clients' entity types may be specified together")),
        }
        if names.next().is_some() {
            return Err(usage("More entity names specified than entity types"));
        }
        entities[0].check_name()?;
        Ok(entities)
    }
}

impl Entity {
    fn check_name(&self) -> ToolResult {
        use Kind::*;
        let kinds = self.kind.plural();
        match (self.kind, self.name.as_deref()) {
            (BrokerLoggers, None) | (Topics | BrokerLoggers | ClientMetrics | Groups, Some("")) => {
                Err(usage(format!("An entity name must be specified for {kinds}, which have no default")))
            }
            (Brokers | BrokerLoggers, Some(id)) if !id.is_empty() && id.parse::<i32>().is_err() => {
                Err(usage(format!(
                    "The entity name for {kinds} must be a valid integer broker id, but it is: {id}"
                )))
            }
            (Topics, Some(name)) => check_topic_name(name).map_err(|problem| usage(problem.to_string())),
            _ => Ok(()),
        }
    }
}

/// The values of `--entity-name`, with an empty one for each `--entity-default`. They pair with the entity types by
/// their order, which clap's derive does not keep between two options.
struct EntityNames(Vec<String>);

const NAME: &str = "entity-name";
const DEFAULT: &str = "entity-default";

impl Args for EntityNames {
    fn augment_args(command: Command) -> Command {
        let option = |name| Arg::new(name).long(name).action(ArgAction::Append);
        let name = option(NAME).value_name("NAME").allow_hyphen_values(true);
        let default = option(DEFAULT).num_args(0).default_missing_value("");
        command
            .arg(name.help("The entity's name or id. Without it, every entity of the type is described"))
            .arg(default.help("In place of a name, the defaults for brokers, users, clients or IP addresses"))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for EntityNames {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let by_position = [NAME, DEFAULT].into_iter().flat_map(|option| {
            let values = matches.get_many::<String>(option).into_iter().flatten().cloned();
            matches.indices_of(option).into_iter().flatten().zip(values)
        });
        Ok(Self(BTreeMap::from_iter(by_position).into_values().collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        *self = Self::from_arg_matches(matches)?;
        Ok(())
    }
}
