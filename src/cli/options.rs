//! The broker's options, and how they combine into settings. Options override environment variables, which override the
//! `--config` file.

use std::path::PathBuf;

use clap::{Args, FromArgMatches};
use tracing::warn;

use super::Outcome;
use super::serve::Purpose;
use crate::Builder;
use crate::broker::{DeclaredTopic, FREE_PORT_LISTENER, TopicSetting};
use crate::config::{
    Address, CLUSTER, CLUSTER_SETTINGS, HttpPort, MAX_BROKERS, Overrides, read_properties, require_known,
};
use crate::security::Passwords;

const DEFAULT_LISTENERS: &str = "PLAINTEXT://localhost:9092";
pub(super) const DEFAULT_DATA_DIR: &str = "ottla-data";

#[derive(Args, Default)]
pub(super) struct Options {
    /// Where to listen; port 0 takes a free one [default: localhost:9092]
    #[arg(long, value_name = "HOST:PORT")]
    listen: Option<Address>,

    /// The address that clients are told [default: the one they reached]
    #[arg(long, value_name = "HOST:PORT")]
    advertise: Option<Address>,

    /// Where to serve the console, the schema registry and metrics [default: Kafka's port plus 100]
    #[arg(long, value_name = "HOST:PORT|off")]
    http: Option<HttpPort>,

    /// Where to keep the data [default: ./ottla-data]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<String>,

    /// Keep the data in a temporary folder, and remove it at exit
    #[arg(long, conflicts_with_all = ["data_dir", "fsync"])]
    ephemeral: bool,

    /// Sync records to disk before acknowledging them
    #[arg(long)]
    fsync: bool,

    /// Speak TLS, with a certificate from a CA that is kept in the data folder
    #[arg(long)]
    tls: bool,

    /// Run this many brokers in one process, on consecutive ports [default: 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=MAX_BROKERS as i64))]
    brokers: Option<u8>,

    /// This node's id [default: 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(i32).range(0..))]
    node_id: Option<i32>,

    /// Form a cluster with these nodes, and listen for them on this node's own entry
    #[arg(long, value_name = "ID@HOST:PORT,...")]
    cluster: Option<String>,

    /// Join as a broker only, with an id that --cluster does not list, and listen for the other nodes here
    #[arg(long, value_name = "HOST:PORT")]
    peer_address: Option<Address>,

    /// The secret with which the nodes of --cluster log in to each other
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    cluster_secret: Option<String>,

    /// Read the secret of --cluster-secret from this file
    #[arg(long, value_name = "FILE")]
    cluster_secret_file: Option<String>,

    /// Under --tls, the key and the certificate of the CA that all nodes share, in one PEM file
    #[arg(long, value_name = "FILE")]
    cluster_ca: Option<String>,

    /// Let tests inject faults, reset the broker and move its clock, through the HTTP port
    #[arg(long)]
    faults: bool,

    /// Be as slow as Kafka wherever ottla would answer sooner
    #[arg(long)]
    strict: bool,

    /// Let this user log in, and nobody without a login (SASL); may be repeated
    // Not parsed by clap, which would echo a bad value.
    #[arg(long, value_name = "NAME:PASSWORD", allow_hyphen_values = true)]
    user: Vec<String>,

    /// Serve an OAuth issuer on the HTTP port, whose client ids and secrets are those of --user
    #[arg(long)]
    oauth: bool,

    /// Create this topic, or add the partitions that it lacks; may be repeated
    #[arg(long, value_name = "NAME[:PARTITIONS[:compact]]", value_parser = parse_topic, value_delimiter = ',')]
    topic: Vec<DeclaredTopic>,

    /// Set one of Kafka's topic settings for a topic of --topic; may be repeated
    #[arg(long, value_name = "TOPIC:KEY=VALUE", value_parser = parse_topic_setting)]
    topic_config: Vec<TopicSetting>,

    /// Load this fixture, such as `ottla dump` writes, unless the data folder has it; may be repeated
    #[arg(long, value_name = "FILE")]
    load: Vec<PathBuf>,

    /// Set one of Kafka's broker settings; may be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,

    /// Read settings from a server.properties file
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,

    /// Once ready, print the addresses and paths as one line of JSON
    #[arg(long)]
    pub ready_json: bool,

    /// Stop when the process that started ottla ends, even if it is killed
    #[arg(long)]
    pub exit_with_parent: bool,

    /// How much to log: error, warn, info or debug [default: info]
    #[arg(long, value_name = "LEVEL")]
    pub log_level: Option<tracing::Level>,
}

fn parse_topic(text: &str) -> Result<DeclaredTopic, &'static str> {
    let mut parts = text.splitn(3, ':').map(str::trim);
    let count = |text: &str| {
        text.parse().ok().filter(|count| *count > 0).ok_or("expected a number of partitions, as in orders:4")
    };
    Ok(DeclaredTopic {
        name: parts.next().unwrap_or_default().into(),
        partitions: parts.next().map(count).transpose()?,
        compacts: match parts.next() {
            None => false,
            Some("compact") => true,
            Some(_) => return Err("only `compact` may follow the partitions, as in prices:4:compact"),
        },
    })
}

fn parse_topic_setting(text: &str) -> Result<TopicSetting, &'static str> {
    let parts = text.split_once('=').and_then(|(head, value)| Some((head.split_once(':')?, value)));
    let ((topic, name), value) = parts.ok_or("expected TOPIC:KEY=VALUE, as in orders:retention.ms=60000")?;
    Ok(TopicSetting { topic: topic.trim().into(), name: name.trim().into(), value: value.trim().into() })
}

/// Parses `KEY=VALUE`. This is not a clap value parser, because clap would echo a bad value, which may hold a secret.
fn parse_setting(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) =
        text.split_once('=').ok_or("--set and OTTLA_SET expect KEY=VALUE, as in num.partitions=4")?;
    Ok((name.trim().into(), value.trim().into()))
}

fn variable_of(option: &clap::Arg) -> String {
    format!("OTTLA_{}", option.get_id()).to_uppercase()
}

/// Returns clap's error as one line, without its usage text.
pub(super) fn sentence(error: &clap::Error) -> String {
    let text = error.to_string();
    let problem = text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default();
    Vec::from_iter(problem.lines().map(str::trim)).join(" ")
}

impl Options {
    /// Reads `OTTLA_DATA_DIR=x` as `--data-dir=x`, and so on. An empty variable counts as unset.
    pub fn from_variables() -> Outcome<Self> {
        let mut command = Self::augment_args(clap::Command::new("ottla").no_binary_name(true));
        let mut arguments = Vec::new();
        for option in command.get_arguments() {
            let (variable, long) = (variable_of(option), option.get_long().unwrap_or_default());
            let value = std::env::var_os(&variable).unwrap_or_default();
            let value = value.to_str().ok_or(format!("{variable} is not valid UTF-8"))?.trim();
            if long == "user" && !value.is_empty() {
                arguments.push(format!("--set=ottla.users={value}"));
                continue;
            }
            if option.get_action().takes_values() {
                let values = match long {
                    "set" | "topic-config" => value.split([';', '\n']).collect(),
                    "load" => value.split(',').map(str::trim).collect(),
                    _ => vec![value],
                };
                arguments.extend(
                    values
                        .iter()
                        .filter(|value| !value.trim().is_empty())
                        .map(|value| format!("--{long}={value}")),
                );
                continue;
            }
            match value.to_lowercase().as_str() {
                "1" | "true" | "yes" | "on" => arguments.push(format!("--{long}")),
                "" | "0" | "false" | "no" | "off" => {}
                _ => return Err(format!("{variable} must be true or false, not {value:?}").into()),
            }
        }
        let parsed = command.try_get_matches_from_mut(arguments);
        parsed.and_then(|matches| Self::from_arg_matches(&matches)).map_err(|error| {
            let rename = |text: String, option| text.replace(&format!("'{option}'"), &variable_of(option));
            command.get_arguments().fold(sentence(&error), rename).into()
        })
    }

    /// Applies these options over `settings`, which come from sources of lower priority.
    fn apply(&self, settings: &mut Overrides) -> Outcome<()> {
        let mut own: Overrides = self.set.iter().map(|text| parse_setting(text)).collect::<Result<_, _>>()?;
        // The path becomes `log.dirs`, in which a comma separates folders.
        if self.data_dir.as_ref().is_some_and(|path| path.contains(',')) {
            return Err("--data-dir must name one folder, with no comma in its path".into());
        }
        let plaintext = |address: &Address| format!("PLAINTEXT://{address}");
        let users =
            Passwords::from_options(&self.user).map_err(|fault| format!("Invalid --user: {fault}"))?;
        let named = [
            ("ottla.users", (!users.is_empty()).then(|| users.to_list())),
            ("listeners", self.listen.as_ref().map(plaintext)),
            ("advertised.listeners", self.advertise.as_ref().map(plaintext)),
            ("ottla.http", self.http.as_ref().map(HttpPort::to_string)),
            ("ottla.brokers", self.brokers.map(|count| count.to_string())),
            ("node.id", self.node_id.map(|id| id.to_string())),
            (CLUSTER, self.cluster.clone()),
            ("ottla.cluster.peer.address", self.peer_address.as_ref().map(Address::to_string)),
            ("ottla.cluster.secret", self.cluster_secret.clone()),
            ("ottla.cluster.secret.file", self.cluster_secret_file.clone()),
            ("ottla.cluster.ca.file", self.cluster_ca.clone()),
            ("ottla.faults", self.faults.then(|| "true".into())),
            ("ottla.strict", self.strict.then(|| "true".into())),
            ("ottla.oauth", self.oauth.then(|| "true".into())),
            ("ottla.tls", self.tls.then(|| "true".into())),
            ("log.dirs", self.data_dir.clone()),
            ("ottla.fsync", self.fsync.then(|| "true".into())),
        ];
        own.extend(named.into_iter().filter_map(|(name, value)| Some((name.into(), value?))));
        if self.ephemeral && (own.contains_key("log.dirs") || own.contains_key("log.dir")) {
            return Err("--ephemeral keeps no data, so leave out either it or log.dirs".into());
        }
        if self.ephemeral || own.contains_key("log.dir") {
            settings.retain(|name, _| name != "log.dirs" && name != "log.dir");
        }
        if self.ephemeral {
            settings.remove("ottla.fsync");
        }
        settings.extend(own);
        Ok(())
    }
}

pub(super) fn builder(mut variables: Options, options: Options, purpose: Purpose) -> Outcome<Builder> {
    let settings = settings(&mut variables, &options, purpose)?;
    let builder =
        settings.into_iter().fold(Builder::for_program(), |builder, (name, value)| builder.set(name, value));
    let topic_settings = variables.topic_config.into_iter().chain(options.topic_config);
    let builder =
        topic_settings.fold(builder, |builder, it| builder.topic_config(it.topic, it.name, it.value));
    let builder = variables.load.into_iter().chain(options.load).fold(builder, Builder::load);
    let topics = variables.topic.into_iter().chain(options.topic);
    Ok(topics.fold(builder, Builder::declare_topic))
}

/// The settings that a broker would have with these two options, for a tool that works on its data folder.
pub(super) fn folder_settings(data_dir: Option<String>, config: Option<PathBuf>) -> Outcome<Overrides> {
    settings(
        &mut Options::from_variables()?,
        &Options { data_dir, config, ..Options::default() },
        Purpose::Service,
    )
}

fn settings(variables: &mut Options, options: &Options, purpose: Purpose) -> Outcome<Overrides> {
    let mut settings = Overrides::from([("log.dir".into(), DEFAULT_DATA_DIR.into())]);
    if let Some(path) = options.config.as_ref().or(variables.config.as_ref()) {
        let mut file = read_properties(path)?;
        // Kafka ignores names that it does not know, so existing files often have many. They get only a warning.
        file.retain(|name, _| match require_known(name) {
            Err(unknown) => {
                warn!("ignoring a line of {}. {unknown}", path.display());
                false
            }
            Ok(()) => true,
        });
        settings.extend(file);
    }
    variables.ephemeral &= !options.fsync;
    variables.apply(&mut settings)?;
    if purpose == Purpose::OneCommand {
        // Addresses and folders from the file and the variables are meant for a long-running broker. The broker of
        // `ottla run` must not collide with that one, or with another run's.
        let places =
            ["advertised.listeners", "listener.security.protocol.map", "log.dir", "log.dirs", "ottla.fsync"];
        settings
            .retain(|name, _| !places.contains(&name.as_str()) && !CLUSTER_SETTINGS.contains(&name.as_str()));
        settings.insert("listeners".into(), FREE_PORT_LISTENER.into());
        settings.retain(|name, value| name != "ottla.http" || value.trim().parse() == Ok(HttpPort::Off));
    }
    options.apply(&mut settings)?;
    // Under --cluster, the default is on the host of the node's own entry.
    if !settings.contains_key(CLUSTER) {
        settings.entry("listeners".into()).or_insert_with(|| DEFAULT_LISTENERS.into());
    }
    if settings.contains_key("log.dirs") {
        settings.remove("log.dir");
    }
    Ok(settings)
}
