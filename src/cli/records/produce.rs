//! `ottla produce`, which stores a record for each line of standard input.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::PathBuf;

use clap::Args;

use super::Connect;
use super::properties::Properties;
use super::reader::LineReader;
use crate::client::{ApiError, RegistryClient, Sender, ToolError, ToolResult};
use crate::config::Overrides;
use crate::fixture::{LineError, Lines, RemoteLog, TopicState, Writer};
use crate::protocol::ResponseError;
use crate::record::Codec;
use crate::record_json::{Part, Record, SchemaSource, from_json};

/// Records without a key stay on one partition for this many bytes, as those of Java's producer do.
const STICKY_BYTES: usize = 16 << 10;

const EXAMPLES: &str = "\
If the topic has a subject, each value is JSON that is encoded by its schema.

Examples:
  echo hello | ottla produce --topic greetings
  ottla produce --topic orders --property parse.key=true --property key.separator=: < orders.txt
  ottla consume --topic orders --until-end --json | ottla produce --topic copy --json";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
#[command(mut_arg("bootstrap_server", |option| option.alias("broker-list")))]
#[command(mut_arg("command_config", |option| option.alias("producer.config")))]
pub(in crate::cli) struct Produce {
    /// The topic to write to
    #[arg(long)]
    topic: String,

    /// Read a whole record from each line, as consume --json prints it
    #[arg(long, conflicts_with_all = ["reader_property", "reader_config"])]
    json: bool,

    /// How to read a plain line, such as parse.key=true or key.separator=:; may be repeated
    #[arg(long, value_name = "KEY=VALUE", visible_alias = "property")]
    reader_property: Vec<String>,

    /// A file of such properties
    #[arg(long, value_name = "FILE")]
    reader_config: Option<PathBuf>,

    /// Compress with none, gzip, snappy, lz4 or zstd [default: none, or gzip if only the option is given]
    #[arg(long, value_name = "CODEC", num_args = 0..=1, default_missing_value = "gzip")]
    compression_codec: Option<String>,

    /// Wait for all replicas, or for 1, which turns idempotence off [default: all]
    #[arg(long, value_name = "ACKS", allow_hyphen_values = true)]
    request_required_acks: Option<String>,

    /// Send each record alone
    #[arg(long)]
    sync: bool,

    #[command(flatten)]
    connect: Connect,
}

impl Produce {
    pub fn run(self) -> ToolResult {
        let properties =
            Properties::parse("--reader-property", self.reader_config.as_deref(), &self.reader_property)?;
        let reader = LineReader::new(properties)?;
        let settings = self.connect.settings(&["acks", "compression.type"])?;
        let (writer, sender) = (Writer::new(self.codec(&settings)?), self.sender(&settings)?);
        let (client, mut registry) = self.connect.open(&settings)?;
        registry.for_topic(&self.topic);
        // A registry that cannot be reached is reported at once, and not when somebody has typed a line.
        registry.latest(&Part::Value.subject(&self.topic)).map_err(|error| ToolError::NoAnswer(error.0))?;
        let mut job = Job { options: &self, reader, registry, writer, log: RemoteLog { client, sender } };

        let unreadable = |error: io::Error| ToolError::Usage(format!("cannot read standard input: {error}"));
        let Some(mut file) = regular_stdin() else { return job.send(io::stdin(), true) };
        let start = file.stream_position().map_err(unreadable)?;
        job.check(&file)?;
        file.seek(SeekFrom::Start(start)).map_err(unreadable)?;
        job.send(file, false)
    }

    fn codec(&self, settings: &Overrides) -> ToolResult<Codec> {
        Ok(match self.compression_codec.as_ref().or(settings.get("compression.type")).map(String::as_str) {
            None | Some("none") => Codec::None,
            Some("gzip") => Codec::Gzip,
            Some("snappy") => Codec::Snappy,
            Some("lz4") => Codec::Lz4,
            Some("zstd") => Codec::Zstd,
            Some(other) => {
                return Err(ToolError::Usage(format!(
                    "the codec {other:?} is not none, gzip, snappy, lz4 or zstd"
                )));
            }
        })
    }

    fn sender(&self, settings: &Overrides) -> ToolResult<Sender> {
        match self.request_required_acks.as_ref().or(settings.get("acks")).map(String::as_str) {
            None | Some("all" | "-1") => Ok(Sender::new(false)),
            Some("1") => Ok(Sender::new(true)),
            Some(other) => Err(ToolError::Usage(format!("acks={other} is not supported: use all or 1"))),
        }
    }
}

/// Returns standard input if it is a regular file, which can be read twice.
fn regular_stdin() -> Option<File> {
    let file = same_file::Handle::stdin().ok()?.as_file().try_clone().ok()?;
    file.metadata().ok()?.is_file().then_some(file)
}

fn stopped(error: &LineError, consequence: &str) -> ToolError {
    ToolError::Impossible(error.followed_by(consequence))
}

struct Job<'a> {
    options: &'a Produce,
    reader: LineReader,
    registry: RegistryClient,
    writer: Writer,
    log: RemoteLog,
}

impl Job<'_> {
    /// Checks every line, and changes nothing: not even the topic is created.
    fn check(&mut self, input: impl Read) -> ToolResult {
        let topic = &self.options.topic;
        let state = match self.log.topic(topic)? {
            Some(state) => state,
            None => self.log.planned_topic(topic).map_err(|error| self.cannot_create(&error))?,
        };
        let check_all = || {
            let mut lines = self.lines(input)?;
            while let Some((number, line)) = lines.read()? {
                let here = |problem: String| LineError::at(number, problem);
                if let Some(record) = self.record(&line).map_err(here)? {
                    let now = self.log.client.clock().timestamp();
                    self.writer.check((topic, &state), &record, 0, now).map_err(here)?;
                }
            }
            Ok(())
        };
        check_all().map_err(|error| stopped(&error, "Nothing was stored"))
    }

    /// With `may_wait`, the records so far are sent whenever the next line has not arrived yet.
    fn send(&mut self, input: impl Read, may_wait: bool) -> ToolResult {
        let (topic, state) = (&self.options.topic, self.require_topic()?);
        let unsent = |error: LineError| stopped(&error, "Other lines may have been stored");
        let mut lines = self.lines(input).map_err(|error| stopped(&error, "Nothing was stored"))?;
        let (mut spare, mut spare_bytes) = (fastrand::usize(..state.partitions), 0);
        let bad_line = loop {
            if self.options.sync || may_wait && !lines.has_line_ready() {
                self.writer.flush(&mut self.log).map_err(unsent)?;
            }
            let (number, line) = match lines.read() {
                Ok(Some(numbered)) => numbered,
                ended => break ended.err(),
            };
            let record = match self.record(&line) {
                Ok(Some(record)) => record,
                Ok(None) => continue,
                Err(problem) => break Some(LineError::at(number, problem)),
            };
            let now = self.log.client.clock().timestamp();
            let checked = match self.writer.check((topic, &state), &record, spare as i32, now) {
                Ok(checked) => checked,
                Err(problem) => break Some(LineError::at(number, problem)),
            };
            self.writer.push(&mut self.log, number, &checked).map_err(unsent)?;
            spare_bytes += line.len();
            if spare_bytes >= STICKY_BYTES {
                (spare, spare_bytes) = ((spare + 1) % state.partitions, 0);
            }
        };
        self.writer.flush(&mut self.log).map_err(unsent)?;
        match bad_line {
            None => Ok(()),
            Some(error) if error.first == 1 => Err(stopped(&error, "Nothing was stored")),
            Some(error) => Err(stopped(&error, "The lines before it were stored, and none after it")),
        }
    }

    /// Has the broker create the topic if it is missing, as any producer does.
    fn require_topic(&mut self) -> ToolResult<TopicState> {
        let topic = &self.options.topic;
        if let Some(state) = self.log.topic(topic)?.filter(|state| state.partitions > 0) {
            return Ok(state);
        }
        // Kafka's tool waits, in case somebody else is about to create the topic.
        if !self.options.connect.like_kafka && !self.log.client.may_auto_create() {
            return Err(self.cannot_create(&"auto.create.topics.enable is off"));
        }
        let missing = ApiError::from(ResponseError::UnknownTopicOrPartition);
        let created = self.log.client.retry_reconnecting(|client| {
            client.auto_create(topic)?;
            Ok(client.partition_count(topic)?.filter(|count| *count > 0).ok_or(missing.clone())?)
        });
        let partitions = created.map_err(|error| self.cannot_create(&error))?;
        Ok(TopicState { partitions, config: self.log.topic(topic)?.and_then(|state| state.config) })
    }

    fn cannot_create(&self, why: &dyn std::fmt::Display) -> ToolError {
        ToolError::Impossible(format!(
            "the topic {} does not exist, and was not created: {why}",
            self.options.topic
        ))
    }

    fn lines<'a>(&self, input: impl Read + 'a) -> Result<Lines<'a>, LineError> {
        if self.options.connect.like_kafka { Ok(Lines::of_bytes(input)) } else { Lines::new(input) }
    }

    /// Returns `None` for a line that holds no record.
    fn record(&mut self, line: &[u8]) -> Result<Option<Record>, String> {
        let topic = &self.options.topic;
        if !self.options.json {
            return self.reader.read(topic, line, &mut self.registry);
        }
        let text = str::from_utf8(line).or(Err("it is not UTF-8"))?;
        if text.trim().is_empty() {
            return Ok(None);
        }
        from_json(topic, text, &mut self.registry).map(Some).map_err(|error| error.to_string())
    }
}
