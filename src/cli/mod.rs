//! The `ottla` program: the command line that starts a broker, and the tools that are its subcommands. It is not part
//! of the library's supported API.
//!
//! Whatever concerns the whole process is set up here and never in the library: signal handlers, the log's subscriber,
//! the allocator's limits and the limit on open files. Doc comments on clap types are the text of `--help`.

mod acls;
mod action;
mod check;
mod cluster;
mod completions;
mod configs;
mod fixtures;
mod format;
mod groups;
mod logging;
mod memory;
mod options;
mod output;
mod ping;
mod print;
mod records;
mod run;
mod schemas;
mod serve;
mod target;
mod topics;

use std::error::Error;
use std::process::ExitCode;

use clap::error::{ContextKind, ErrorKind};
use clap::{Parser, Subcommand};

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

// A tool's options are built only when it is named, which spares each start of the broker that work.
#[derive(Subcommand)]
#[command(defer = true)]
enum Tool {
    /// Run a command beside a throwaway broker
    Run(run::Run),
    /// Verify a data folder that no broker is using, and repair it if asked
    Check(check::Check),
    /// Give a data folder its first SCRAM users, as kafka-storage format does
    Format(format::Format),
    /// Create, list, describe, alter or delete topics, as kafka-topics does
    Topics(topics::Topics),
    /// List, describe or delete consumer groups, or reset their offsets, as kafka-consumer-groups does
    Groups(groups::Groups),
    /// Describe or alter the settings of topics, brokers, groups and users, as kafka-configs does
    Configs(configs::Configs),
    /// List, add or remove ACLs, as kafka-acls does
    Acls(acls::Acls),
    /// Store a record for each line of standard input
    Produce(records::Produce),
    /// Print a line for each record of a topic
    Consume(records::Consume),
    /// Write topics, schemas, records and group offsets to standard output, as a fixture
    Dump(fixtures::Dump),
    /// Put a fixture into a running broker
    Load(fixtures::Load),
    /// Copy schemas between registries, with their ids
    Schemas(schemas::Schemas),
    /// Succeed if a broker answers
    Ping(ping::Ping),
    /// Print a script that completes ottla's options in a shell
    Completions(completions::Completions),
}

const EXAMPLES: &str = "\
Each option also has a variable, such as OTTLA_DATA_DIR for --data-dir. Options beat variables, which beat \
the file. OTTLA_LOAD, OTTLA_TOPIC and OTTLA_USER separate their values with commas, and OTTLA_SET and \
OTTLA_TOPIC_CONFIG with semicolons.

Examples:
  ottla                                   Kafka on localhost:9092, with its data in ./ottla-data
  ottla --ephemeral --topic orders:4      A throwaway broker with one topic
  ottla run -- pytest                     A throwaway broker for as long as a command runs
  ottla --listen 0.0.0.0:9092 --fsync     For other machines too, and safe from power cuts";

pub fn main() -> ExitCode {
    crate::platform::with_main_stack(dispatch)
}

fn dispatch() -> ExitCode {
    let command = parse();
    let outcome = match command.tool {
        None => serve::serve(command.options),
        Some(Tool::Run(run)) => run.run(),
        Some(Tool::Check(check)) => check.run(),
        Some(Tool::Format(format)) => format.run(),
        Some(Tool::Topics(topics)) => Ok(topics.run()),
        Some(Tool::Groups(groups)) => Ok(groups.run()),
        Some(Tool::Configs(configs)) => Ok(configs.run()),
        Some(Tool::Acls(acls)) => Ok(acls.run()),
        Some(Tool::Produce(produce)) => Ok(print::status_of(produce.run())),
        Some(Tool::Consume(consume)) => Ok(print::status_of(consume.run())),
        Some(Tool::Dump(dump)) => Ok(print::status_of(dump.run())),
        Some(Tool::Load(load)) => Ok(print::status_of(load.run())),
        Some(Tool::Schemas(schemas)) => Ok(print::status_of(schemas.run())),
        Some(Tool::Ping(ping)) => Ok(ping.run()),
        Some(Tool::Completions(completions)) => Ok(completions.run()),
    };
    let status = outcome.unwrap_or_else(|error| {
        logging::report_failure(error);
        ExitCode::FAILURE
    });
    logging::flush();
    status
}

/// Parses the arguments, or exits. A bad value is reported in one line, like every other error, while an unknown option
/// keeps clap's hints.
fn parse() -> Command {
    Command::try_parse().unwrap_or_else(|error| {
        if may_quote_a_password(&error) {
            print::warn("ottla: an argument is out of place. Write --user NAME:PASSWORD as one argument, in quotes if it has blanks");
        } else if matches!(error.kind(), ErrorKind::ValueValidation | ErrorKind::ArgumentConflict) {
            print::warn(format!("ottla: {}", options::sentence(&error)));
        } else {
            let _ = error.print();
        }
        // Kafka's tools fail with 1, and a health check must not exit with 2.
        let tool = std::env::args_os().nth(1).unwrap_or_default();
        let clients = ["topics", "groups", "configs", "acls", "produce", "consume", "dump", "load", "schemas", "ping"];
        let is_client = clients.iter().any(|client| tool == *client);
        std::process::exit(if is_client { error.exit_code().min(1) } else { error.exit_code() })
    })
}

/// Whether clap complains of a stray word after `--user`, which is likely to be part of its value.
fn may_quote_a_password(error: &clap::Error) -> bool {
    let stray = error.get(ContextKind::InvalidSubcommand).or(error.get(ContextKind::InvalidArg));
    stray.is_some_and(|stray| !stray.to_string().starts_with("--"))
        && std::env::args_os().any(|argument| argument.as_encoded_bytes().starts_with(b"--user"))
}
