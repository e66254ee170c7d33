//! `ottla run`: a broker that lasts as long as one command.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, ExitCode, ExitStatus};

use clap::Args;
use rustix::process::{Pid, Resource, Signal, getrlimit, kill_process, setrlimit};
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithOrigin;

use super::Outcome;
use super::options::Options;
use super::serve::{Purpose, raise_descriptor_limit, start};

const EXAMPLES: &str = "\
The broker takes a free port and a temporary folder, whatever the variables and the file say, and logs only
warnings. The command finds it in KAFKA_BOOTSTRAP_SERVERS. Its signals and its exit status are passed on.

Examples:
  ottla run -- pytest
  ottla run --topic orders:4 -- sh -c 'kcat -b $KAFKA_BOOTSTRAP_SERVERS -L'";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Run {
    #[command(flatten)]
    options: Options,

    /// The command, with its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

impl Run {
    pub fn run(self) -> Outcome {
        let mut signals =
            SignalsInfo::<WithOrigin>::new([SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2])?;
        let usual_limit = getrlimit(Resource::Nofile);
        let broker = start(self.options, Purpose::OneCommand)?;

        // The command gets the limit that it would have had without us.
        setrlimit(Resource::Nofile, usual_limit)?;
        let (program, arguments) = (&self.command[0], &self.command[1..]);
        let child = Command::new(program)
            .args(arguments)
            .env("KAFKA_BOOTSTRAP_SERVERS", broker.bootstrap_servers())
            .spawn();
        raise_descriptor_limit();

        // The numbers are a shell's.
        Ok(ExitCode::from(match child {
            Ok(child) => {
                let status = attend(child, &mut signals)?;
                status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or(0)) as u8
            }
            Err(error) => {
                eprintln!("ottla: cannot run {program:?}: {error}");
                if error.kind() == ErrorKind::NotFound { 127 } else { 126 }
            }
        }))
    }
}

/// The broker serves on while the command handles a signal, since its clean-up may need one.
fn attend(mut child: Child, signals: &mut SignalsInfo<WithOrigin>) -> Outcome<ExitStatus> {
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        for origin in signals.wait().filter(|origin| origin.signal != SIGCHLD) {
            // A terminal sends Ctrl-C to the command too, and many programs skip their clean-up at a second one.
            let is_from_terminal = matches!(origin.signal, SIGINT | SIGQUIT) && origin.process.is_none();
            if let Some(signal) = Signal::from_named_raw(origin.signal).filter(|_| !is_from_terminal) {
                // It may have become another user's process, which we can only wait for.
                let _ = kill_process(Pid::from_child(&child), signal);
            }
        }
    }
}
