//! Kafka's tools take one action, as a flag. Ours also take it as a word.

use clap::ValueEnum;

use super::print::joined;
use crate::client::{Attempt, Failure};

/// The one action among a word and the flags that were given.
pub(super) fn only<A: ValueEnum + Copy + PartialEq>(word: Option<A>, flags: &[(bool, A)]) -> Attempt<A> {
    let mut given = flags.iter().filter(|(given, _)| *given).map(|(_, action)| *action).chain(word);
    given.next().filter(|first| given.all(|other| other == *first)).ok_or_else(|| {
        let all = joined(flags.iter().map(|(_, action)| flag_of(action)), ", ");
        Failure::Usage(format!("Command must include exactly one action: {all}"))
    })
}

/// Refuses an option that the action would ignore. Each comes with whether it was given, and its actions.
pub(super) fn check_options<A: ValueEnum + PartialEq>(action: A, options: &[(&str, bool, &[A])]) -> Attempt {
    match options.iter().find(|(_, given, actions)| *given && !actions.contains(&action)) {
        Some((name, ..)) => Err(Failure::Usage(format!("{name} cannot be used with {}", flag_of(&action)))),
        None => Ok(()),
    }
}

pub(super) fn require(action: impl ValueEnum, given: bool, what: &str) -> Attempt {
    if given { Ok(()) } else { Err(Failure::Usage(format!("{} needs {what}", flag_of(&action)))) }
}

fn flag_of(action: &impl ValueEnum) -> String {
    action.to_possible_value().map(|value| format!("--{}", value.get_name())).unwrap_or_default()
}
