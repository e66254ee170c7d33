//! `ottla acls`, which has the options, output and exit status of `kafka-acls` (Kafka's `AclCommand`).

mod binding;
mod requests;
mod selection;

use std::collections::BTreeSet;
use std::io;
use std::process::ExitCode;

use clap::{Args, ValueEnum};

use self::binding::{Bindings, Entry, Pattern, parse_principal};
use self::selection::Selection;
use super::action::{select_action, usage};
use super::print::{report, say, say_fields};
use super::target::Target;
use crate::client::{Client, ToolError, ToolResult};

const EXAMPLES: &str = "\
Examples:
  ottla acls list --topic orders --resource-pattern-type match
  ottla acls add --allow-principal User:shop --producer --topic orders
  ottla acls add --allow-principal User:billing --consumer --topic orders --group billing
  ottla acls add --allow-principal User:ann --operation Read --topic logs. --resource-pattern-type prefixed
  ottla acls --bootstrap-server kafka:9092 --remove --topic orders --force";

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Action {
    List,
    Add,
    Remove,
}

#[derive(Args)]
#[command(version, after_help = EXAMPLES)]
pub(super) struct Acls {
    /// What to do, in place of the flag of the same name
    action: Option<Action>,

    /// Print the ACLs of the resources, or all ACLs
    #[arg(long)]
    list: bool,

    /// Add ACLs to the resources
    #[arg(long)]
    add: bool,

    /// Remove ACLs from the resources. Without a principal, remove all that they have
    #[arg(long)]
    remove: bool,

    #[command(flatten)]
    target: Target,

    #[command(flatten)]
    selection: Selection,

    /// List only the ACLs of this principal. May be repeated
    #[arg(long, value_name = "TYPE:NAME", value_parser = parse_principal)]
    principal: Vec<String>,

    /// Do not ask before removing
    #[arg(long)]
    force: bool,
}

impl Acls {
    pub fn run(self) -> ExitCode {
        match self.action().and_then(|action| self.act(action)) {
            Ok(()) => ExitCode::SUCCESS,
            Err(ToolError::Refused(refusal)) => {
                say(format!("Error while executing ACL command: {refusal}"));
                ExitCode::FAILURE
            }
            Err(failure) => report(failure),
        }
    }

    /// Returns the chosen action, after checking that the options suit it.
    fn action(&self) -> ToolResult<Action> {
        use Action::*;
        let entry_option = self.selection.entry_option();
        select_action(
            self.action,
            &[(self.list, List), (self.add, Add), (self.remove, Remove)],
            &[
                ("--principal", !self.principal.is_empty(), &[List]),
                (entry_option.unwrap_or_default(), entry_option.is_some(), &[Add, Remove]),
            ],
        )
    }

    fn act(&self, action: Action) -> ToolResult {
        match action {
            Action::List => self.list(&self.selection.patterns()),
            Action::Add => self.add(&self.selection.bindings_to_add()?),
            Action::Remove => self.remove(&self.selection.bindings()?),
        }
    }

    fn list(&self, filters: &BTreeSet<Pattern>) -> ToolResult {
        let client = &mut self.target.connect()?;
        let mut found = if filters.is_empty() { requests::describe(client, None)? } else { Bindings::new() };
        for filter in filters {
            found.extend(requests::describe(client, Some(filter))?);
        }
        if self.principal.is_empty() {
            print_current(&found, |_| true);
        }
        for principal in BTreeSet::from_iter(&self.principal) {
            say(format!("ACLs for principal `{principal}`"));
            print_current(&found, |entry| entry.principal == *principal);
        }
        Ok(())
    }

    fn add(&self, bindings: &Bindings) -> ToolResult {
        let client = &mut self.target.connect()?;
        bindings.iter().try_for_each(|(pattern, entries)| add_to(client, pattern, entries))
    }

    fn remove(&self, bindings: &Bindings) -> ToolResult {
        let client = &mut self.target.connect()?;
        for (filter, entries) in bindings {
            if self.force || confirm_removal(filter, entries)? {
                requests::delete(client, filter, entries)?;
            }
        }
        Ok(())
    }
}

fn print_current(bindings: &Bindings, is_shown: impl Fn(&Entry) -> bool) {
    for (pattern, entries) in bindings.iter().filter(|(_, entries)| entries.iter().any(&is_shown)) {
        say(format!("Current ACLs for resource `{pattern}`:"));
        print_entries("", entries.iter().filter(|entry| is_shown(entry)));
        say("");
    }
}

/// Prints each entry after a tab. In some of its lists, Kafka's tool has a space before the first tab.
fn print_entries<'a>(mut indent: &str, entries: impl IntoIterator<Item = &'a Entry>) {
    for entry in entries {
        say_fields(&[std::mem::take(&mut indent), &entry.to_string()]);
    }
}

fn add_to(client: &mut Client, pattern: &Pattern, entries: &BTreeSet<Entry>) -> ToolResult {
    let existing = requests::describe(client, Some(pattern))?.remove(pattern).unwrap_or_default();
    for entry in entries.intersection(&existing) {
        say(format!("Acl (pattern={pattern}, entry={entry}) already exists."));
    }
    let missing = entries - &existing;
    if missing.is_empty() {
        return Ok(());
    }
    say(format!("Adding ACLs for resource `{pattern}`: "));
    print_entries(" ", &missing);
    say("");
    requests::create(client, pattern, &missing)
}

fn confirm_removal(filter: &Pattern, entries: &BTreeSet<Entry>) -> ToolResult<bool> {
    if entries.is_empty() {
        say(format!("Are you sure you want to delete all ACLs for resource filter `{filter}`? (y/n)"));
    } else {
        say("Are you sure you want to remove ACLs: ");
        print_entries(" ", entries);
        say(format!(" from resource filter `{filter}`? (y/n)"));
    }
    match io::stdin().lines().next() {
        Some(Ok(answer)) => Ok(answer.trim().eq_ignore_ascii_case("y")),
        _ => Err(usage("there is no answer on stdin: add --force to remove without asking")),
    }
}
