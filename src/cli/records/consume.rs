//! `ottla consume`, which prints a line for each record. It joins no group and commits nothing unless it is given one.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use clap::Args;
use regex_lite::Regex;
use uuid::Uuid;

use super::formatter::Formatter;
use super::properties::Properties;
use super::{Connect, interrupt};
use crate::cli::action::usage;
use crate::cli::output::Output;
use crate::cli::print::warn;
use crate::client::{
    ApiError, Client, Cursor, EARLIEST, Fetcher, LATEST, Member, Offsets, RegistryClient, ToolError,
    ToolResult, TopicPartition,
};
use crate::config::Overrides;
use crate::protocol::messages::TopicName;
use crate::protocol::{Offset, ResponseError, own, whole_match};
use crate::record_json::to_json;

const FETCH_WAIT: Duration = Duration::from_millis(250);
/// How often to look for new topics and partitions, once there is something to read.
const REFRESH_INTERVAL: Duration = Duration::from_secs(5);
const DEFAULT_FORMATTERS: [&str; 2] =
    ["org.apache.kafka.tools.consumer.DefaultMessageFormatter", "kafka.tools.DefaultMessageFormatter"];

const EXAMPLES: &str = "\
A key or value that names a schema is printed as JSON.

Examples:
  ottla consume --topic orders
  ottla consume --topic orders --from-beginning --until-end --json
  ottla consume --topic orders --group audit --property print.key=true";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
#[command(mut_arg("timeout", |option| option.conflicts_with("like_kafka")))]
#[command(mut_arg("command_config", |option| option.alias("consumer.config")))]
pub(in crate::cli) struct Consume {
    /// The topic to read
    #[arg(long, required_unless_present = "include")]
    topic: Option<String>,

    /// Read every topic whose whole name matches this regular expression
    #[arg(long, value_name = "PATTERN", alias = "whitelist", conflicts_with_all = ["topic", "partition"])]
    include: Option<String>,

    /// Start at the first record, and not after the last
    #[arg(long)]
    from_beginning: bool,

    /// Stop at the ends that the partitions have now; implies --from-beginning unless there is a group or an offset
    #[arg(long)]
    until_end: bool,

    /// Print each whole record as JSON, which produce --json copies exactly
    #[arg(long, conflicts_with_all = ["formatter_property", "formatter_config", "key_deserializer", "value_deserializer"])]
    json: bool,

    /// Read only this partition
    #[arg(long, value_name = "N", conflicts_with = "group", value_parser = clap::value_parser!(i32).range(0..))]
    partition: Option<i32>,

    /// Start at this offset of --partition, or at earliest or latest
    #[arg(long, requires = "partition", conflicts_with = "from_beginning", value_parser = parse_start)]
    offset: Option<Start>,

    /// Stop after this many records
    #[arg(long, value_name = "N")]
    max_messages: Option<u64>,

    /// Stop when no record has come for this long
    #[arg(long, value_name = "MS")]
    timeout_ms: Option<u64>,

    /// read_committed, or read_uncommitted for aborted and open transactions too [default: read_committed]
    #[arg(long, value_name = "LEVEL")]
    isolation_level: Option<String>,

    /// Join this consumer group, start at its offsets, and commit what is printed
    #[arg(long)]
    group: Option<String>,

    /// How to print a plain line, such as print.key=true or key.separator=:; may be repeated
    #[arg(long, value_name = "KEY=VALUE", visible_alias = "property")]
    formatter_property: Vec<String>,

    /// A file of such properties
    #[arg(long, value_name = "FILE")]
    formatter_config: Option<PathBuf>,

    #[arg(long, hide = true, value_parser = DEFAULT_FORMATTERS)]
    formatter: Option<String>,

    #[arg(long, hide = true)]
    key_deserializer: Option<String>,

    #[arg(long, hide = true)]
    value_deserializer: Option<String>,

    #[command(flatten)]
    connect: Connect,
}

/// Where to start in a partition in which the group, if any, has no offset.
#[derive(Clone, Copy, PartialEq)]
enum Start {
    Earliest,
    Latest,
    At(Offset),
}

fn parse_start(text: &str) -> Result<Start, &'static str> {
    match (text.to_lowercase().as_str(), text.parse()) {
        ("earliest", _) => Ok(Start::Earliest),
        ("latest", _) => Ok(Start::Latest),
        (_, Ok(offset @ 0..)) => Ok(Start::At(Offset(offset))),
        _ => Err("expected an offset, earliest or latest"),
    }
}

impl Consume {
    pub fn run(self) -> ToolResult {
        let formatter = self.formatter()?;
        let pattern = self.include.as_deref().map(whole_match).transpose();
        let pattern = pattern.map_err(|error| usage(format!("--include: {error}")))?;
        let settings = self.connect.settings(&["auto.offset.reset", "group.id", "isolation.level"])?;
        let group = self.group.as_ref().or(settings.get("group.id"));
        if group.is_some() && self.partition.is_some() {
            return Err(usage("a group chooses its partitions, so leave out either group.id or --partition"));
        }
        let (start, reads_committed) =
            (self.start(&settings, group.is_some())?, self.reads_committed(&settings)?);
        let (mut client, registry) = self.connect.open(&settings)?;
        client.reads_committed = reads_committed;
        let member = group.map(|group| Member::new(&mut client, group)).transpose()?;
        let mut job = Job {
            options: &self,
            pattern,
            client,
            registry,
            formatter,
            member,
            topics: BTreeMap::new(),
            starts: Offsets::new(),
            ends: Offsets::new(),
            committed: Offsets::new(),
            fetcher: Fetcher::default(),
            printed: 0,
        };
        let mut output = Output::new();
        let outcome = job.run(start, &mut output);
        if let Some(member) = job.member {
            member.leave(&mut job.client);
        }
        if self.connect.like_kafka {
            warn(format!("Processed a total of {} messages", job.printed));
        }
        output.finish(outcome)
    }

    fn formatter(&self) -> ToolResult<Formatter> {
        let classes = [("key", &self.key_deserializer), ("value", &self.value_deserializer)];
        let classes = classes
            .into_iter()
            .filter_map(|(part, class)| Some(format!("{part}.deserializer={}", class.as_ref()?)));
        let pairs = Vec::from_iter(self.formatter_property.iter().cloned().chain(classes));
        let properties = Properties::parse("--formatter-property", self.formatter_config.as_deref(), &pairs)?;
        Formatter::new(properties, self.connect.like_kafka)
    }

    fn start(&self, settings: &Overrides, has_group: bool) -> ToolResult<Start> {
        match (self.offset, settings.get("auto.offset.reset").map(String::as_str)) {
            (Some(start), _) => Ok(start),
            (_, Some("earliest")) => Ok(Start::Earliest),
            (_, Some("latest")) if self.from_beginning => {
                Err(usage("--from-beginning needs auto.offset.reset=earliest"))
            }
            (_, Some("latest")) => Ok(Start::Latest),
            (_, Some(_)) => Err(usage("auto.offset.reset must be earliest or latest")),
            // There is nothing between the end and the end, so --until-end alone can only mean the whole topic.
            (_, None) if self.from_beginning || self.until_end && !has_group => Ok(Start::Earliest),
            (_, None) => Ok(Start::Latest),
        }
    }

    fn reads_committed(&self, settings: &Overrides) -> ToolResult<bool> {
        match self.isolation_level.as_ref().or(settings.get("isolation.level")).map(String::as_str) {
            None => Ok(!self.connect.like_kafka),
            Some("read_committed") => Ok(true),
            Some("read_uncommitted") => Ok(false),
            Some(_) => Err(usage("the isolation level must be read_committed or read_uncommitted")),
        }
    }
}

struct Job<'a> {
    options: &'a Consume,
    pattern: Option<Regex>,
    client: Client,
    registry: RegistryClient,
    formatter: Formatter,
    member: Option<Member>,
    topics: BTreeMap<Uuid, TopicName>,
    /// Every partition that has been found, with where to start if no group says otherwise.
    starts: Offsets,
    /// Empty without `--until-end`.
    ends: Offsets,
    committed: Offsets,
    fetcher: Fetcher,
    printed: u64,
}

impl Job<'_> {
    fn run(&mut self, start: Start, output: &mut Output) -> ToolResult {
        let (options, clock) = (self.options, self.client.clock().clone());
        let is_stopping = self.catch_signals()?;
        self.fetcher.is_member = self.member.is_some();
        self.begin(start)?;
        let (mut refreshed_at, mut printed_at) = (clock.real_instant(), clock.real_instant());
        while options.max_messages != Some(self.printed) && !is_stopping.load(Ordering::Relaxed) {
            if !options.until_end
                && (self.starts.is_empty() || clock.real_elapsed(refreshed_at) >= REFRESH_INTERVAL)
            {
                // All the records of a partition that appears later are new.
                self.find_partitions(Start::Earliest)?;
                refreshed_at = clock.real_instant();
            }
            self.take_partitions()?;
            let is_at_end = options.until_end && self.is_at_end()?;
            let before = self.printed;
            if !is_at_end {
                self.print(output)?;
            }
            output.flush()?;
            self.commit()?;
            if self.printed > before {
                printed_at = clock.real_instant();
            }
            let is_idle =
                options.timeout_ms.is_some_and(|ms| clock.real_elapsed(printed_at).as_millis() >= ms.into());
            if is_at_end || is_idle && self.printed == before {
                break;
            }
        }
        Ok(())
    }

    /// A member that has no partition may be waiting for its first. It is done once the others have read everything.
    fn is_at_end(&mut self) -> ToolResult<bool> {
        let Some(member) = self.member.as_ref().filter(|_| self.fetcher.cursors.is_empty()) else {
            return Ok(self.fetcher.is_done());
        };
        let committed = self.client.retry_reconnecting(|client| client.committed(member.group()))?;
        Ok(self
            .ends
            .iter()
            .all(|(partition, end)| committed.get(partition).map_or(end.0 == 0, |it| it.offset >= *end)))
    }

    /// A member must leave its group, or the next one waits for its session to time out. Kafka's tool also prints its
    /// count at the end.
    fn catch_signals(&self) -> ToolResult<Arc<AtomicBool>> {
        let is_stopping = Arc::<AtomicBool>::default();
        if self.member.is_some() || self.options.connect.like_kafka {
            interrupt::catch(is_stopping.clone())
                .map_err(|error| ToolError::Impossible(format!("cannot handle signals: {error}")))?;
        }
        Ok(is_stopping)
    }

    fn begin(&mut self, start: Start) -> ToolResult {
        let options = self.options;
        self.find_partitions(start)?;
        let missing = match &options.topic {
            Some(topic) => format!("the topic {topic} does not exist"),
            None => "no topic matches --include".into(),
        };
        if options.until_end && self.starts.is_empty() {
            return Err(ToolError::Impossible(missing));
        } else if options.until_end {
            self.ends = self.client.bounds(&self.starts.keys().cloned().collect(), LATEST)?;
        } else if self.starts.is_empty() {
            match options.topic.as_ref().filter(|_| options.connect.like_kafka) {
                Some(topic) => self.client.auto_create(topic)?,
                None => warn(format!("ottla: {missing} yet, so this waits")),
            }
        }
        Ok(())
    }

    fn find_partitions(&mut self, start: Start) -> ToolResult {
        let names = self.options.topic.as_deref().map(|topic| [topic]);
        let mut new = BTreeSet::new();
        for (name, topic) in
            self.client.retry_reconnecting(|client| client.topics(names.as_ref().map(|names| &names[..])))?
        {
            let is_left_out =
                self.pattern.as_ref().is_some_and(|it| topic.is_internal || !it.is_match(&name));
            let is_to_come =
                ResponseError::try_from_code(topic.error_code).is_some_and(|it| it.is_retriable());
            if is_left_out || is_to_come {
                continue;
            }
            ApiError::check(topic.error_code, None)?;
            let (count, name) = (topic.partitions.len() as i32, TopicName::from(own(&name)));
            let indexes = match self.options.partition {
                Some(index) if index >= count => {
                    let problem =
                        format!("there is no partition {index}: the topic {} has {count}", name.as_str());
                    return Err(ToolError::Impossible(problem));
                }
                Some(index) => index..index + 1,
                None => 0..count,
            };
            new.extend(indexes.map(|index| TopicPartition::new(&name, index)));
            self.topics.retain(|_, known| *known != name);
            self.topics.insert(topic.topic_id, name);
        }
        new.retain(|partition| !self.starts.contains_key(partition));
        self.starts.extend(match start {
            _ if new.is_empty() => Offsets::new(),
            Start::Earliest => self.client.bounds(&new, EARLIEST)?,
            Start::Latest => self.client.bounds(&new, LATEST)?,
            Start::At(offset) => new.into_iter().map(|partition| (partition, offset)).collect(),
        });
        Ok(())
    }

    /// Gives the fetcher the partitions that the group has assigned to this member, or all if there is no group.
    fn take_partitions(&mut self) -> ToolResult {
        let held = match &mut self.member {
            Some(member) if !self.topics.is_empty() => {
                member.heartbeat_if_due(&mut self.client, &self.topics)?
            }
            _ => self.starts.keys().cloned().collect(),
        };
        let cursors = &mut self.fetcher.cursors;
        cursors.retain(|partition, _| held.contains(partition));
        let is_new =
            |partition: &TopicPartition| held.contains(partition) && !cursors.contains_key(partition);
        let new = Vec::from_iter(self.starts.iter().filter(|(partition, _)| is_new(partition)));
        if let Some(member) = self.member.as_ref().filter(|_| !new.is_empty()) {
            let committed = self.client.retry_reconnecting(|client| client.committed(member.group()))?;
            self.committed = committed.into_iter().map(|(partition, it)| (partition, it.offset)).collect();
        }
        for (partition, start) in new {
            let next = *self.committed.get(partition).unwrap_or(start);
            cursors.insert(partition.clone(), Cursor { next, end: self.ends.get(partition).copied() });
        }
        Ok(())
    }

    /// Fetches once, and prints what has come.
    fn print(&mut self, output: &mut Output) -> ToolResult {
        let options = self.options;
        let polled = self.fetcher.poll(&mut self.client, FETCH_WAIT, &mut |partition, batch, record| {
            let registry = self.registry.for_topic(&partition.topic);
            if options.json {
                let json = to_json(&partition.topic, &record, registry);
                let json = json.map_err(|error| ToolError::NoAnswer(error.0))?;
                output.write_json_line(&json.to_string())?;
            } else {
                output.write(&self.formatter.format(batch, &record, registry)?)?;
            }
            self.printed += 1;
            let has_enough = options.max_messages == Some(self.printed);
            Ok(if has_enough { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        });
        polled.map(drop)
    }

    fn commit(&mut self) -> ToolResult {
        let Some(member) = &mut self.member else { return Ok(()) };
        let positions =
            self.fetcher.cursors.iter().map(|(partition, cursor)| (partition.clone(), cursor.next));
        let moved = Offsets::from_iter(
            positions.filter(|(partition, next)| self.committed.get(partition) != Some(next)),
        );
        if !moved.is_empty() && member.commit(&mut self.client, &moved)? {
            self.committed.extend(moved);
        }
        Ok(())
    }
}
