//! The command line: options, log output and signals. Not part of the library's supported surface.

mod action;
mod check;
mod client;
mod completions;
mod groups;
mod options;
mod ping;
mod print;
mod topics;

use std::error::Error;
use std::io::Write;
use std::process::ExitCode;

use clap::error::ErrorKind;
use clap::{Parser, Subcommand};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};

use self::options::Options;

type Outcome<T = ExitCode> = Result<T, Box<dyn Error>>;

/// A Kafka broker in one small binary
#[derive(Parser)]
#[command(name = "ottla", version, after_help = EXAMPLES, args_conflicts_with_subcommands = true)]
struct Command {
    #[command(flatten)]
    options: Options,

    #[command(subcommand)]
    tool: Option<Tool>,
}

#[derive(Subcommand)]
enum Tool {
    /// Verify a data folder that no broker is using, and repair it if asked
    Check(check::Check),
    /// Create, list, describe, alter or delete topics, as kafka-topics does
    Topics(topics::Topics),
    /// List, describe or delete consumer groups, or reset their offsets, as kafka-consumer-groups does
    Groups(groups::Groups),
    /// Succeed if a broker answers
    Ping(ping::Ping),
    /// Print a script that completes ottla's options in a shell
    Completions(completions::Completions),
}

const EXAMPLES: &str = "\
Each option also has a variable, such as OTTLA_DATA_DIR for --data-dir. Options beat variables, which beat
the file. OTTLA_TOPIC separates its values with commas, and OTTLA_SET with semicolons.

Examples:
  ottla                                   Kafka on localhost:9092, with its data in ./ottla-data
  ottla --ephemeral --topic orders:4      A throwaway broker with one topic
  ottla --listen 0.0.0.0:9092 --fsync     For other machines too, and safe from power cuts";

pub fn main() -> ExitCode {
    let command = parse();
    let outcome = match command.tool {
        None => serve(command.options),
        Some(Tool::Check(check)) => check.run(),
        Some(Tool::Topics(topics)) => Ok(topics.run()),
        Some(Tool::Groups(groups)) => Ok(groups.run()),
        Some(Tool::Ping(ping)) => Ok(ping.run()),
        Some(Tool::Completions(completions)) => Ok(completions.run()),
    };
    outcome.unwrap_or_else(|error| {
        eprintln!("ottla: {error}");
        ExitCode::FAILURE
    })
}

/// A bad value gets one line, like every other refusal. An unknown option keeps clap's hints.
fn parse() -> Command {
    Command::try_parse().unwrap_or_else(|error| {
        if matches!(error.kind(), ErrorKind::ValueValidation | ErrorKind::ArgumentConflict) {
            print::warn(format!("ottla: {}", options::sentence(&error)));
        } else {
            let _ = error.print();
        }
        // Kafka's tools fail with 1, and a health check must not exit with 2.
        let tool = std::env::args_os().nth(1).unwrap_or_default();
        let is_client = matches!(tool.to_str(), Some("topics" | "groups" | "ping"));
        std::process::exit(if is_client { error.exit_code().min(1) } else { error.exit_code() })
    })
}

fn serve(options: Options) -> Outcome {
    let variables = Options::from_variables()?;
    let level = options.log_level.or(variables.log_level).unwrap_or(tracing::Level::INFO);
    tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .with_target(false)
        .with_max_level(level)
        .log_internal_errors(false)
        .init();
    raise_descriptor_limit();

    // Before the broker starts, so that no signal can find the default handler in place.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let (mut terminate, mut interrupt) = {
        let _entered = runtime.enter();
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?)
    };
    let broker = options::builder(variables, options)?.start()?;
    let addresses: Vec<String> = broker.addresses().iter().map(ToString::to_string).collect();
    // Nobody may be reading, and that is no reason to stop.
    let _ = writeln!(std::io::stdout(), "ottla is listening on {}", addresses.join(", "));
    tracing::info!("ottla {} keeps its data in {}", env!("CARGO_PKG_VERSION"), broker.data_dir().display());

    runtime.block_on(async {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    });
    broker.shutdown();
    tracing::info!("stopped");
    Ok(ExitCode::SUCCESS)
}

/// As the JVM does. If it fails, the broker keeps within the limit that it has.
fn raise_descriptor_limit() {
    let limit = getrlimit(Resource::Nofile);
    let wanted = limit.maximum.unwrap_or(10_240).min(1 << 16);
    if limit.current.is_some_and(|current| current < wanted) {
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), ..limit });
    }
}
