//! Runs the command, each time beside a new broker, judges each run, and explains the first that fails.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use super::child::{Ending, Supervisor};
use super::options::{TestOptions, format_point};
use super::shrink;
use crate::Broker;
use crate::audit::{Audit, Report};
use crate::cli::cluster::REGISTRY_VARIABLE;
use crate::cli::serve::Launcher;
use crate::cli::target::BOOTSTRAP_VARIABLE;
use crate::cli::{Outcome, logging, print};
use crate::clock::Clock;
use crate::faults::{ChaosHit, ChaosPlan, FaultPoint};
use crate::http::rule_json;

/// The search for the fewest faults runs the command at most this often.
const MAX_SEARCH_RUNS: u32 = 20;
/// A run of the search may take ten times as long as the run that failed, or this long if that is more.
const MIN_SEARCH_RUN_LIMIT: Duration = Duration::from_secs(120);
const MAX_LISTED_FAULTS: usize = 30;

pub(super) struct Trials {
    pub launcher: Launcher,
    pub supervisor: Supervisor,
    pub command: Vec<OsString>,
    pub options: TestOptions,
}

/// Whether the user has asked for a run, or it is part of the search for the fewest faults.
#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Test,
    /// A run that outlasts the limit proves nothing, and is killed.
    Search {
        time_limit: Duration,
    },
}

/// What came of one run.
struct Trial {
    ending: Ending,
    audits: Vec<Report>,
    has_failed: bool,
    took: Duration,
    hits: Vec<ChaosHit>,
    kept_folder: Option<PathBuf>,
}

impl Trials {
    pub fn run(mut self) -> Outcome {
        // A random seed is short, so that it is easy to type again.
        let first_seed = self.options.chaos.map(|seed| seed.unwrap_or_else(|| fastrand::u64(..1_000_000)));
        let only = Some(BTreeSet::from_iter(self.options.chaos_only.clone())).filter(|only| !only.is_empty());
        let runs = self.options.runs;
        for number in 1..=runs {
            let plan = first_seed
                .map(|seed| ChaosPlan { seed: seed.wrapping_add(u64::from(number) - 1), only: only.clone() });
            match &plan {
                Some(ChaosPlan { seed, .. }) => say(format!("run {number} of {runs}, with --chaos={seed}")),
                None if runs > 1 => say(format!("run {number} of {runs}")),
                None => {}
            }
            let Some(trial) = self.run_once(plan.clone(), Purpose::Test)? else { break };
            self.print_audits(&trial);
            if trial.has_failed {
                self.explain(&trial, plan)?;
                return Ok(if trial.ending == Ending::Exited(0) {
                    ExitCode::FAILURE
                } else {
                    trial.ending.pass_on()
                });
            }
            if let Some(stop) = self.supervisor.stop_request().filter(|_| number < runs) {
                return Ok(stop.pass_on());
            }
        }
        if runs > 1 || first_seed.is_some() {
            say(format!("{runs} run(s) passed"));
        }
        Ok(ExitCode::SUCCESS)
    }

    /// Returns `None` for a run of the search that had to be killed.
    fn run_once(&mut self, plan: Option<ChaosPlan>, purpose: Purpose) -> Outcome<Option<Trial>> {
        let options = &self.options;
        let audit = (!options.audit.is_empty())
            .then(|| Arc::new(Audit::new(options.audit.clone(), options.audit_group.clone())));
        let mut builder = self.launcher.builder().faults_on_loopback();
        if let Some(plan) = plan {
            builder = builder.chaos(plan);
        }
        if let Some(audit) = &audit {
            builder = builder.observe(audit.clone());
        }
        let mut broker = self.launcher.start(builder)?;
        // Warnings about the start come before the command's own output.
        logging::flush();
        let (clock, variables) = (Clock::system(), variables(&broker));
        let began = clock.real_instant();
        let ending = match (purpose, self.supervisor.stop_request()) {
            (Purpose::Test, Some(early)) => early,
            (Purpose::Test, None) => self.supervisor.run(&self.command, &variables)?,
            (Purpose::Search { time_limit }, _) => {
                match self.supervisor.run_quietly(&self.command, &variables, time_limit)? {
                    Some(ending) => ending,
                    None => return Ok(None),
                }
            }
        };
        let took = clock.real_elapsed(began);

        broker.stop_serving();
        let has_run = !matches!(ending, Ending::NotStarted(_));
        let audits = audit.filter(|_| has_run).map(|audit| audit.finish()).unwrap_or_default();
        let has_failed =
            ending != Ending::Exited(0) || audits.iter().any(|it| it.has_failed(&options.audit_allow));
        let is_kept = has_run && has_failed && options.keep_on_failure && purpose == Purpose::Test;
        let kept_folder = is_kept.then(|| broker.keep_data().map(PathBuf::from)).transpose()?;
        Ok(Some(Trial { ending, audits, has_failed, took, hits: broker.chaos_hits(), kept_folder }))
    }

    fn print_audits(&self, trial: &Trial) {
        for report in &trial.audits {
            for (index, line) in report.lines(&self.options.audit_allow).into_iter().enumerate() {
                if index == 0 { say(line) } else { print::warn(line) }
            }
        }
    }

    fn explain(&mut self, failed: &Trial, plan: Option<ChaosPlan>) -> Outcome<()> {
        if let Some(folder) = &failed.kept_folder {
            say("the data is kept. To see it in the console, at the address that this prints, run:");
            print::warn(format!("  ottla --data-dir {}", shell_word(&folder.display().to_string())));
        }
        let Some(ChaosPlan { seed, .. }) = plan.filter(|_| !matches!(failed.ending, Ending::NotStarted(_)))
        else {
            return Ok(());
        };
        let cause = if failed.ending == Ending::Exited(0) {
            "the audit failed".into()
        } else {
            format!("the command {}", failed.ending)
        };
        say(format!("with seed {seed}, {cause} after {} fault(s)", failed.hits.len()));
        let hits = self.search(seed, failed)?;
        if hits.is_empty() {
            say("it fails with no fault at all. To repeat that, give --strict in place of --chaos");
            return Ok(());
        }
        say("the fewest faults found to fail, as rules for POST /api/faults:");
        for hit in hits.iter().take(MAX_LISTED_FAULTS) {
            print::warn(format!("  {}", rule_json(&hit.rule)));
        }
        let points = points_of(&hits);
        if hits.len() > MAX_LISTED_FAULTS {
            say(format!("and {} more. To repeat them: --chaos={seed}", hits.len() - MAX_LISTED_FAULTS));
        } else {
            let only = print::joined(points.iter().map(format_point), ",");
            say(format!("to repeat them: --chaos={seed} --chaos-only={only}"));
        }
        Ok(())
    }

    /// Runs the command again with fewer and fewer of the faults, and returns those of the last run that failed.
    fn search(&mut self, seed: u64, Trial { hits, took, .. }: &Trial) -> Outcome<Vec<ChaosHit>> {
        let purpose = Purpose::Search { time_limit: MIN_SEARCH_RUN_LIMIT.max(*took * 10) };
        if !hits.is_empty() && self.supervisor.stop_request().is_none() {
            say(format!(
                "searching for fewer faults that fail too, in up to {MAX_SEARCH_RUNS} runs (Ctrl-C ends the search)"
            ));
        }
        let (mut fewest, mut runs_left, mut problem) = (hits.to_vec(), MAX_SEARCH_RUNS, None);
        shrink::fewest(points_of(hits), |points| {
            runs_left = runs_left.checked_sub(1).filter(|_| self.supervisor.stop_request().is_none())?;
            let plan = ChaosPlan { seed, only: Some(points.iter().copied().collect()) };
            let Some(trial) =
                self.run_once(Some(plan), purpose).map_err(|error| problem = Some(error)).ok()?
            else {
                return Some(false);
            };
            say(format!(
                "with {} fault(s) it {}",
                trial.hits.len(),
                if trial.has_failed { "fails" } else { "passes" }
            ));
            if trial.has_failed {
                fewest = trial.hits;
            }
            Some(trial.has_failed)
        });
        problem.map_or(Ok(fewest), Err)
    }
}

/// The distinct points of these faults, in the order in which they struck.
fn points_of(hits: &[ChaosHit]) -> Vec<FaultPoint> {
    let mut seen = BTreeSet::new();
    hits.iter().map(|hit| hit.point).filter(|point| seen.insert(*point)).collect()
}

/// The variables through which the command finds the broker.
fn variables(broker: &Broker) -> Vec<(&'static str, OsString)> {
    let mut variables = vec![
        ("KAFKA_BOOTSTRAP_SERVERS", broker.bootstrap_servers().into()),
        (BOOTSTRAP_VARIABLE, broker.bootstrap_servers().into()),
    ];
    for name in ["SCHEMA_REGISTRY_URL", REGISTRY_VARIABLE] {
        variables.extend(broker.http_url().map(|url| (name, url.into())));
    }
    variables.extend(broker.ca_file().map(|path| ("OTTLA_CA_FILE", path.into())));
    variables
}

/// Quotes a path for the shells of this system, unless it needs no quotes.
fn shell_word(path: &str) -> String {
    if cfg!(windows) {
        format!("\"{path}\"")
    } else if path.chars().all(|it| it.is_ascii_alphanumeric() || "/._-".contains(it)) {
        path.into()
    } else {
        format!("'{}'", path.replace('\'', r"'\''"))
    }
}

/// Writes to stderr, since stdout is the command's.
fn say(line: impl AsRef<str>) {
    print::warn(format!("ottla: {}", line.as_ref()));
}
