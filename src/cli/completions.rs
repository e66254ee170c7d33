//! `ottla completions`: prints a script with which a shell completes ottla's options.

use std::process::ExitCode;

use clap::{Args, CommandFactory};
use clap_complete::Shell;

const EXAMPLES: &str = "\
Examples:
  source <(ottla completions bash)
  ottla completions zsh > ~/.zfunc/_ottla
  ottla completions fish > ~/.config/fish/completions/ottla.fish";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(super) struct Completions {
    shell: Shell,
}

impl Completions {
    pub fn run(self) -> ExitCode {
        // The script goes through a buffer, because clap panics if a write to stdout fails.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut super::Command::command(), "ottla", &mut script);
        super::print::write(&script);
        ExitCode::SUCCESS
    }
}
