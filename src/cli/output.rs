//! Standard output for the tools that stream records. They end quietly when their reader goes away, as `head` does.

use std::io::{self, BufWriter, ErrorKind, IsTerminal, StdoutLock, Write};

use super::print::printable_json;
use crate::client::{ToolError, ToolResult};

pub(super) struct Output {
    stdout: BufWriter<StdoutLock<'static>>,
    is_terminal: bool,
    is_closed: bool,
}

impl Output {
    pub fn new() -> Self {
        Self {
            stdout: BufWriter::with_capacity(64 << 10, io::stdout().lock()),
            is_terminal: io::stdout().is_terminal(),
            is_closed: false,
        }
    }

    pub fn write(&mut self, bytes: &[u8]) -> ToolResult {
        self.stdout.write_all(bytes).map_err(|error| self.failure(&error))
    }

    /// JSON escapes only the control characters below the space, so for a terminal the others are escaped here.
    pub fn write_json_line(&mut self, json: &str) -> ToolResult {
        if self.is_terminal {
            self.write(printable_json(json).as_bytes())?;
        } else {
            self.write(json.as_bytes())?;
        }
        self.write(b"\n")
    }

    pub fn flush(&mut self) -> ToolResult {
        self.stdout.flush().map_err(|error| self.failure(&error))
    }

    /// Takes the outcome of the tool's work, and forgives it if it failed because nobody reads on.
    pub fn finish(mut self, outcome: ToolResult) -> ToolResult {
        if self.is_closed {
            return Ok(());
        }
        let flushed = self.flush();
        outcome.and(if self.is_closed { Ok(()) } else { flushed })
    }

    fn failure(&mut self, error: &io::Error) -> ToolError {
        self.is_closed = error.kind() == ErrorKind::BrokenPipe;
        ToolError::Impossible(format!("cannot write the output: {error}"))
    }
}
