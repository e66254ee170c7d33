//! The `KEY=VALUE` options of Kafka's console tools. Each is taken by the code that honours it, and the rest are refused.

use std::path::Path;

use crate::cli::target::properties_in;
use crate::client::{ToolError, ToolResult};
use crate::config::Overrides;

pub(super) struct Properties {
    option: &'static str,
    untaken: Overrides,
}

impl Properties {
    /// The `pairs` of the command line override the `file`.
    pub fn parse(option: &'static str, file: Option<&Path>, pairs: &[String]) -> ToolResult<Self> {
        let mut untaken = properties_in(file)?;
        for pair in pairs {
            // The value is not trimmed, since a separator may be a blank. Nor is it quoted, since it may be a secret.
            let (name, value) = pair
                .split_once('=')
                .ok_or_else(|| ToolError::Usage(format!("{option} expects KEY=VALUE")))?;
            untaken.insert(name.trim().into(), value.into());
        }
        Ok(Self { option, untaken })
    }

    pub fn take(&mut self, name: &str) -> Option<String> {
        self.untaken.remove(name)
    }

    pub fn take_all(&mut self, is_wanted: impl Fn(&str) -> bool) -> Overrides {
        let (wanted, others) =
            std::mem::take(&mut self.untaken).into_iter().partition(|(name, _)| is_wanted(name));
        self.untaken = others;
        wanted
    }

    pub fn text(&mut self, name: &str, default: &str) -> String {
        self.take(name).unwrap_or_else(|| default.into())
    }

    pub fn flag(&mut self, name: &str, default: bool) -> ToolResult<bool> {
        let Some(value) = self.take(name) else { return Ok(default) };
        value.trim().to_lowercase().parse().map_err(|_| self.invalid(name, "must be true or false"))
    }

    pub fn invalid(&self, name: &str, problem: &str) -> ToolError {
        ToolError::Usage(format!("{} {name} {problem}", self.option))
    }

    pub fn refuse_the_rest(self) -> ToolResult {
        self.untaken.keys().next().map_or(Ok(()), |name| Err(self.invalid(name, "is not supported")))
    }
}
