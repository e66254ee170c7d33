//! `ottla dump` and `ottla load`.

use std::fs::File;
use std::io::{self, IsTerminal, Seek};
use std::path::{Path, PathBuf};

use clap::Args;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::cluster::Cluster;
use super::output::Output;
use super::print::{say, warn};
use crate::client::{ToolError, ToolResult};
use crate::fixture::{self, RemoteTarget, Selection};
use crate::protocol::whole_match;

const DUMP_EXAMPLES: &str = "\
Examples:
  ottla dump > fixture.jsonl
  ottla dump --topic 'orders.*' --last 100 --bootstrap-server kafka:9092 --schema-registry http://registry:8081";
const LOAD_EXAMPLES: &str = "\
Examples:
  ottla load fixture.jsonl
  ottla dump --bootstrap-server staging:9092 --last 100 | ottla load -";

#[derive(Args)]
#[command(after_help = DUMP_EXAMPLES)]
pub(super) struct Dump {
    /// Take only the topics whose whole name matches this regular expression; may be repeated
    #[arg(long, value_name = "PATTERN")]
    topic: Vec<String>,

    /// Take only the last N records of each partition
    #[arg(long, value_name = "N")]
    last: Option<u64>,

    #[command(flatten)]
    cluster: Cluster,
}

impl Dump {
    pub fn run(self) -> ToolResult {
        let compile = |pattern: &String| {
            whole_match(pattern).map_err(|error| ToolError::Usage(format!("--topic {pattern:?}: {error}")))
        };
        let selection = Selection {
            patterns: self.topic.iter().map(compile).collect::<Result<_, _>>()?,
            last: self.last,
        };
        let (mut client, registry) = self.cluster.connect(&self.cluster.target.properties()?)?;
        client.reads_committed = true;
        // A bar would be drawn across the lines if those went to the terminal too.
        let bar = if io::stdout().is_terminal() { ProgressBar::hidden() } else { progress_bar(0) };
        bar.set_message("Dumping");
        let mut output = Output::new();
        let mut write = |line: &str| output.write_json_line(line);
        let dumped = fixture::dump(&mut client, registry, &selection, &bar, &mut write);
        output.finish(dumped)
    }
}

#[derive(Args)]
#[command(after_help = LOAD_EXAMPLES)]
pub(super) struct Load {
    /// The fixture to load, or - for standard input
    file: PathBuf,

    #[command(flatten)]
    cluster: Cluster,
}

impl Load {
    pub fn run(self) -> ToolResult {
        let name = if self.file == Path::new("-") {
            "standard input".into()
        } else {
            self.file.display().to_string()
        };
        let failed = |error: &dyn std::fmt::Display| ToolError::Usage(format!("Cannot load {name}: {error}"));
        let mut file = self.open().map_err(|error| failed(&error))?;
        let size = file.metadata().map_err(|error| failed(&error))?.len();
        let (client, registry) = self.cluster.connect(&self.cluster.target.properties()?)?;
        let mut target = RemoteTarget::new(client, registry);

        let bar = progress_bar(2 * size).with_message("Checking");
        let plan = fixture::check(bar.wrap_read(&file), &mut target).map_err(|error| failed(&error))?;
        bar.set_message("Loading");
        file.rewind().map_err(|error| failed(&error))?;
        let summary = plan.load(bar.wrap_read(&file), &mut target).map_err(|error| failed(&error))?;
        drop(bar);
        for note in &summary.notes {
            warn(format!("ottla: {note}"));
        }
        say(format!("Loaded {summary}."));
        Ok(())
    }

    /// The file is read twice, so what comes through a pipe is copied to a temporary file.
    fn open(&self) -> io::Result<File> {
        let mut pipe: Box<dyn io::Read> = Box::new(io::stdin());
        if self.file != Path::new("-") {
            let file = File::open(&self.file)?;
            if file.metadata()?.is_file() {
                return Ok(file);
            }
            pipe = Box::new(file);
        }
        let mut copy = tempfile::tempfile()?;
        io::copy(&mut pipe, &mut copy)?;
        copy.rewind()?;
        Ok(copy)
    }
}

/// The bar is drawn only if stderr is a terminal.
fn progress_bar(length: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {percent}%, {eta} left");
    ProgressBar::new(length)
        .with_style(style.expect("the template is valid"))
        .with_finish(ProgressFinish::AndClear)
}
