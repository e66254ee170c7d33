//! `ottla run`: a broker that lasts as long as one command.

mod child;
mod options;
mod shrink;
mod trials;

use std::ffi::OsString;

use clap::{Arg, Args};

use self::child::Supervisor;
use self::options::TestOptions;
use self::trials::Trials;
use super::Outcome;
use super::options::Options;
use super::serve::{Launcher, Purpose};

const EXAMPLES: &str = "\
The broker takes a free port and a temporary folder, whatever the variables and the file say, and logs only
warnings. The command finds it in KAFKA_BOOTSTRAP_SERVERS and SCHEMA_REGISTRY_URL, and under --tls its CA in
OTTLA_CA_FILE. ottla's own tools find it in OTTLA_BOOTSTRAP_SERVER and OTTLA_REGISTRY_URL. The command's signals
and its exit status are passed on. --faults is on while the broker listens on loopback alone.

Examples:
  ottla run -- pytest
  ottla run --topic orders:4 -- sh -c 'kcat -b $KAFKA_BOOTSTRAP_SERVERS -L'
  ottla run --chaos --runs 10 --audit orders:invoices -- ./pipeline-test";

#[derive(Args)]
#[command(
    after_help = EXAMPLES,
    mut_arg("listen", |option| with_default(option, "a free port on 127.0.0.1")),
    mut_arg("http", |option| with_default(option, "a free port")),
    mut_arg("data_dir", |option| with_default(option, "a temporary folder, removed at exit")),
    mut_arg("log_level", |option| with_default(option, "warn")),
)]
pub(super) struct Run {
    #[command(flatten)]
    options: Options,

    /// The command, with its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,

    #[command(flatten)]
    test_options: TestOptions,
}

/// The options are shared with plain `ottla`, and their help names the defaults which that has.
fn with_default(option: Arg, default: &str) -> Arg {
    let help = option.get_help().map(ToString::to_string).unwrap_or_default();
    let meaning = help.split(" [default:").next().unwrap_or_default();
    option.help(format!("{meaning} [default: {default}]"))
}

impl Run {
    pub fn run(self) -> Outcome {
        let supervisor = Supervisor::new()?;
        let launcher = Launcher::new(self.options, Purpose::OneCommand)?;
        Trials { launcher, supervisor, command: self.command, options: self.test_options }.run()
    }
}
