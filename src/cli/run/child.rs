//! Runs the command of `ottla run`, once or several times, and passes signals on to it.

use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::process::{ExitCode, ExitStatus, Stdio};
use std::time::Duration;
use std::{fmt, thread};

use crate::cli::logging;
use crate::platform::{self, Children};

const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// How a run of the command ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Ending {
    Exited(i32),
    Signalled(i32),
    /// The command could not be started, and the reason has been printed. The status is the one that a shell gives.
    NotStarted(u8),
}

impl Ending {
    fn of(status: ExitStatus) -> Self {
        platform::signal_of(status).map_or(Self::Exited(status.code().unwrap_or(1)), Self::Signalled)
    }

    /// The status that passes this ending on. It may end the process at once, so stop the broker first.
    pub fn pass_on(self) -> ExitCode {
        logging::flush();
        match self {
            // On Windows a status has 32 bits, which an `ExitCode` cannot hold.
            Self::Exited(status) => {
                u8::try_from(status).map_or_else(|_| std::process::exit(status), ExitCode::from)
            }
            Self::NotStarted(status) => ExitCode::from(status),
            Self::Signalled(signal) => {
                platform::die_if_interrupted(signal);
                ExitCode::from(128 + signal as u8)
            }
        }
    }
}

impl fmt::Display for Ending {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exited(status) => write!(out, "exited with status {status}"),
            Self::Signalled(signal) => write!(out, "was ended by signal {signal}"),
            Self::NotStarted(_) => write!(out, "could not be started"),
        }
    }
}

/// Runs commands one at a time. Only the main thread may use it.
pub(super) struct Supervisor(Children);

impl Supervisor {
    /// Takes over the signals. It comes before the broker's start, so that no signal meets the default handler.
    pub fn new() -> io::Result<Self> {
        Children::new().map(Self)
    }

    /// Whether the user has asked to stop at any time, or our parent has ended. Ask before each run. The ending is the
    /// one to pass on if no command has given its own.
    pub fn stop_request(&mut self) -> Option<Ending> {
        self.0.stop_signal().map(Ending::Signalled)
    }

    /// Runs a program with its arguments and these further variables, and waits for its end.
    pub fn run(&mut self, command: &[OsString], variables: &[(&str, OsString)]) -> io::Result<Ending> {
        let (program, arguments) = command.split_first().ok_or(ErrorKind::InvalidInput)?;
        let child = self.0.command(program).args(arguments).envs(variables.iter().cloned()).spawn();
        match child {
            Ok(child) => self.0.wait(child).map(Ending::of),
            Err(error) => {
                logging::report_failure(format!("cannot run {program:?}: {error}"));
                Ok(Ending::NotStarted(if error.kind() == ErrorKind::NotFound { 127 } else { 126 }))
            }
        }
    }

    /// Runs a program that has run before, with no input or output. Returns `None` if it had to be killed, because it
    /// took too long or the user asked to stop.
    pub fn run_quietly(
        &mut self,
        command: &[OsString],
        variables: &[(&str, OsString)],
        time_limit: Duration,
    ) -> io::Result<Option<Ending>> {
        let (program, arguments) = command.split_first().ok_or(ErrorKind::InvalidInput)?;
        let mut command = self.0.command(program);
        command.args(arguments).envs(variables.iter().cloned());
        let mut child = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
        for _ in 0..=time_limit.as_millis() / POLL_INTERVAL.as_millis() {
            if self.stop_request().is_some() {
                break;
            }
            if let Some(status) = child.try_wait()? {
                return Ok(Some(Ending::of(status)).filter(|_| self.stop_request().is_none()));
            }
            thread::sleep(POLL_INTERVAL);
        }
        child.kill()?;
        child.wait().map(|_| None)
    }
}
