//! Runs one script on a new pair of brokers, and words what went wrong.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::brokers::Brokers;
use crate::housekeeping;
use crate::ledger::Ledger;
use crate::pair::{Finding, Pair};
use crate::requests::rights;

/// When a script may run, given that all share one Kafka.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Turn {
    /// On a Kafka that nothing has touched.
    First,
    /// Before any group has written to the offsets topic.
    Early,
    /// Beside others.
    Shared,
    /// After those, one at a time: it changes the broker, or pages through all its topics.
    Alone,
    /// One at a time, on brokers of their own, which have logins and ACLs.
    Secured,
}

#[derive(Default)]
pub struct Run {
    pub ledger: Ledger,
    pub findings: Vec<Finding>,
    pub panic: Option<String>,
}

impl Run {
    pub fn of(brokers: &Brokers, turn: Turn, trace: bool, script: impl FnOnce(&mut Pair)) -> Self {
        let mut run = Self::default();
        let mut pair = None;
        let scripted = catch_unwind(AssertUnwindSafe(|| {
            let pair = pair.insert(Pair::new(brokers, trace));
            if turn != Turn::First {
                pair.wait_until("the internal topics", housekeeping::has_internal_topics);
            }
            script(pair);
        }));
        // Dropping ottla checks its log for a panic.
        let tidied = catch_unwind(AssertUnwindSafe(|| {
            let Some(mut pair) = pair else { return };
            run.ledger = std::mem::take(&mut pair.ledger);
            run.findings = std::mem::take(&mut pair.findings);
            pair.tidy_up();
            if turn == Turn::Secured {
                rights::grant(&mut pair, &[""; 0]);
            }
            if turn == Turn::Alone {
                pair.on_kafkas(housekeeping::reset_broker_settings);
            }
        }));
        run.panic = scripted.and(tidied).err().map(|payload| {
            let text = payload.downcast_ref::<String>().map(String::as_str);
            text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("a panic").to_owned()
        });
        run
    }

    pub fn fails_like(&self, other: &Self) -> bool {
        self.findings.first().map(likeness) == other.findings.first().map(likeness)
            && (!self.findings.is_empty() || self.panic.is_some() == other.panic.is_some())
    }

    /// Each difference once, however many versions and topics repeat it.
    pub fn verdict(&self) -> Result<(), String> {
        let mut alike: BTreeMap<String, Vec<&Finding>> = BTreeMap::new();
        let mut order = Vec::new();
        for finding in &self.findings {
            let key = likeness(finding);
            if !alike.contains_key(&key) {
                order.push(key.clone());
            }
            alike.entry(key).or_default().push(finding);
        }
        let (mut text, mut last_request) = (String::new(), "");
        for group in order.iter().map(|key| &alike[key]) {
            if group[0].request != last_request {
                last_request = &group[0].request;
                writeln!(text, "request {last_request}").unwrap();
            }
            let more =
                if group.len() > 1 { format!(" (and {} like it)", group.len() - 1) } else { String::new() };
            writeln!(text, "    {}{more}", group[0].difference).unwrap();
        }
        if let Some(panic) = &self.panic {
            writeln!(text, "stopped: {panic}").unwrap();
        }
        if text.is_empty() { Ok(()) } else { Err(text) }
    }
}

fn likeness(finding: &Finding) -> String {
    let difference = &finding.difference;
    let shape = difference.shape();
    let codes = shape.ends_with("error_code").then_some((&difference.reference, &difference.subject));
    format!("{:?} {shape} {:?} {codes:?}", difference.api, difference.label_in("configs"))
}
