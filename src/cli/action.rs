//! Chooses the action of a tool such as `ottla topics`. Kafka's tools take exactly one action, as a flag such as
//! `--list`. Ours also take it as a word, such as `list`.

use clap::ValueEnum;

use super::print::joined;
use crate::client::{ToolError, ToolResult};

/// Returns the one action that was given, as a word or as a flag, and refuses any option that it would ignore.
///
/// `flags` pairs each action with whether its flag was given. `options` has each option's name, whether it was given,
/// and the actions that use it.
pub(super) fn select_action<A: ValueEnum + Copy + PartialEq>(
    word: Option<A>,
    flags: &[(bool, A)],
    options: &[(&str, bool, &[A])],
) -> ToolResult<A> {
    let action = single_action(word, flags)?;
    match options.iter().find(|(_, given, actions)| *given && !actions.contains(&action)) {
        Some((name, ..)) => Err(ToolError::Usage(format!("{name} cannot be used with {}", flag_of(&action)))),
        None => Ok(action),
    }
}

fn single_action<A: ValueEnum + Copy + PartialEq>(word: Option<A>, flags: &[(bool, A)]) -> ToolResult<A> {
    let mut given = flags.iter().filter(|(given, _)| *given).map(|(_, action)| *action).chain(word);
    given.next().filter(|first| given.all(|other| other == *first)).ok_or_else(|| {
        let all = joined(flags.iter().map(|(_, action)| flag_of(action)), ", ");
        ToolError::Usage(format!("Command must include exactly one action: {all}"))
    })
}

/// Fails with a usage error, which says that the action needs `what`, unless that was `given`.
pub(super) fn require(action: impl ValueEnum, given: bool, what: &str) -> ToolResult {
    if given { Ok(()) } else { Err(ToolError::Usage(format!("{} needs {what}", flag_of(&action)))) }
}

pub(super) fn usage(why: impl Into<String>) -> ToolError {
    ToolError::Usage(why.into())
}

fn flag_of(action: &impl ValueEnum) -> String {
    action.to_possible_value().map(|value| format!("--{}", value.get_name())).unwrap_or_default()
}
