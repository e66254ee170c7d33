//! Starts the broker as a program, with its log output and process limits, and serves until a signal arrives.

use std::io::Write;
use std::path::Path;
use std::process::ExitCode;
use std::thread;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use tracing::{Level, info, warn};

use super::options::{self, Options};
use super::signals::with_hangup;
use super::{Outcome, logging, memory};
use crate::Broker;

/// Whether the broker runs until it is stopped, or only for the command of `ottla run`.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    Service,
    OneCommand,
}

pub(super) fn serve(options: Options) -> Outcome {
    // The handlers are installed before the broker starts, so that no signal meets the default handler.
    let mut signals = Signals::new(with_hangup(&[SIGTERM, SIGINT]))?;
    let broker = start(options, Purpose::Service)?;
    let (version, folder) = (env!("CARGO_PKG_VERSION"), broker.data_dir());
    if !broker.is_ephemeral() && is_temporary(folder) {
        warn!(
            "ottla {version} keeps its data in {}, which is temporary: to keep it for good, choose a folder that the system \
             does not empty",
            folder.display()
        );
    } else {
        info!("ottla {version} keeps its data in {}", folder.display());
    }
    let addresses = broker.addresses().iter().map(ToString::to_string);
    let addresses = Vec::from_iter(addresses.chain(broker.http_url().map(|url| format!("and on {url}"))));
    // Another thread prints the greeting, because stdout may be a full pipe and this thread must stay free for signals.
    thread::Builder::new().name("ottla-greeting".into()).spawn(move || {
        // The log is flushed first, so that whoever waits for the greeting can then read all that the start has logged.
        logging::flush();
        // A failed write is ignored: the broker keeps serving even if stdout has no reader.
        let _ = writeln!(std::io::stdout(), "ottla is listening on {}", addresses.join(", "));
    })?;

    signals.forever().next();
    broker.shutdown();
    info!("stopped");
    Ok(ExitCode::SUCCESS)
}

pub(super) fn start(options: Options, purpose: Purpose) -> Outcome<Broker> {
    memory::limit_what_is_kept();
    let variables = Options::from_variables()?;
    let usual_level = if purpose == Purpose::Service { Level::INFO } else { Level::WARN };
    let dropped_lines = logging::start(options.log_level.or(variables.log_level).unwrap_or(usual_level))?;
    raise_descriptor_limit();
    let broker = options::builder(variables, options, purpose)?.start()?;
    broker.show_dropped_lines(dropped_lines);
    memory::keep_releasing()?;
    Ok(broker)
}

/// Whether the folder is one that a reboot or a new container empties. Kafka's own `server.properties` names such a
/// folder.
fn is_temporary(folder: &Path) -> bool {
    [Path::new("/tmp"), Path::new("/var/tmp"), &std::env::temp_dir()]
        .iter()
        .any(|temporary| folder.starts_with(temporary))
}

/// Raises the soft limit on open files, as the JVM does. If that fails, the broker keeps within the limit that it has.
fn raise_descriptor_limit() {
    let limit = getrlimit(Resource::Nofile);
    let wanted = limit.maximum.unwrap_or(10_240).min(1 << 16);
    if limit.current.is_some_and(|current| current < wanted) {
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), ..limit });
    }
}
