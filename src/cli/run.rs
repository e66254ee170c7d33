//! `ottla run`: a broker that lasts as long as one command.

use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitCode, ExitStatus};

use clap::{Arg, Args};
use rustix::process::{Pid, Resource, Rlimit, Signal, getpid, getppid, getrlimit, kill_process, setrlimit};
use signal_hook::consts::{SIGCHLD, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithOrigin;
use signal_hook::low_level::emulate_default_handler;

use super::options::Options;
use super::serve::{Purpose, start};
use super::signals::with_hangup;
use super::target::BOOTSTRAP_VARIABLE;
use super::{Outcome, logging};
use crate::platform;

const EXAMPLES: &str = "\
The broker takes a free port and a temporary folder, whatever the variables and the file say, and logs only
warnings. The command finds it in KAFKA_BOOTSTRAP_SERVERS and SCHEMA_REGISTRY_URL, and under --tls its CA in
OTTLA_CA_FILE. ottla's own tools find it in OTTLA_BOOTSTRAP_SERVER. The command's signals and its exit status
are passed on.

Examples:
  ottla run -- pytest
  ottla run --topic orders:4 -- sh -c 'kcat -b $KAFKA_BOOTSTRAP_SERVERS -L'";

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
}

/// The options are shared with plain `ottla`, and their help names the defaults which that has.
fn with_default(option: Arg, default: &str) -> Arg {
    let help = option.get_help().map(ToString::to_string).unwrap_or_default();
    let meaning = help.split(" [default:").next().unwrap_or_default();
    option.help(format!("{meaning} [default: {default}]"))
}

impl Run {
    pub fn run(self) -> Outcome {
        let mut signals = SignalsInfo::<WithOrigin>::new(with_hangup(&[
            SIGCHLD, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2,
        ]))?;
        let usual_limit = getrlimit(Resource::Nofile);
        let broker = start(self.options, Purpose::OneCommand)?;
        // Warnings about the start come before the command's own output.
        logging::flush();

        if let Some(early) = signals.pending().find(|origin| origin.signal != SIGCHLD) {
            drop(broker);
            return Ok(death_by(early.signal));
        }

        let (program, arguments) = (&self.command[0], &self.command[1..]);
        let child = tied_command(program, usual_limit)
            .args(arguments)
            .env("KAFKA_BOOTSTRAP_SERVERS", broker.bootstrap_servers())
            .env(BOOTSTRAP_VARIABLE, broker.bootstrap_servers())
            .envs(broker.http_url().map(|url| ("SCHEMA_REGISTRY_URL", url)))
            .envs(broker.ca_file().map(|path| ("OTTLA_CA_FILE", path)))
            .spawn();
        let status = match child {
            Ok(child) => attend(child, &mut signals)?,
            Err(error) => {
                logging::report_failure(format!("cannot run {program:?}: {error}"));
                // The numbers are a shell's.
                return Ok(ExitCode::from(if error.kind() == ErrorKind::NotFound { 127 } else { 126 }));
            }
        };
        drop(broker);
        Ok(status.signal().map_or_else(|| ExitCode::from(status.code().unwrap_or(1) as u8), death_by))
    }
}

/// A command that is killed if this process is, and has the limit on open files that it would have had without us.
/// The main thread must start it, since the kernel ties it to the thread.
#[expect(unsafe_code, reason = "only the new process itself can ask to die with its parent")]
fn tied_command(program: &OsStr, usual_limit: Rlimit) -> Command {
    let parent = getpid();
    let prepare = move || {
        setrlimit(Resource::Nofile, usual_limit)?;
        platform::die_with_parent()?;
        // The parent may have been killed before that call took effect.
        if getppid() == Some(parent) { Ok(()) } else { Err(io::Error::from(rustix::io::Errno::SRCH)) }
    };
    let mut command = Command::new(program);
    // SAFETY: `prepare` runs between `fork` and `exec`. It only makes system calls: it allocates and locks nothing.
    unsafe { command.pre_exec(prepare) };
    command
}

/// A shell leaves its loop at Ctrl-C only if the command died of it. To die of other signals might dump core.
fn death_by(signal: i32) -> ExitCode {
    if signal == SIGINT {
        logging::flush();
        let _ = emulate_default_handler(signal);
    }
    ExitCode::from(128 + signal as u8)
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
