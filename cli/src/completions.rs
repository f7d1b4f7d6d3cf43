//! `patois completions`.

use anyhow::Result;
use clap::{Args, CommandFactory};
use clap_complete::Shell;

use crate::args::Cli;
use crate::output;

#[derive(Args)]
#[command(after_help = "Example:
  patois completions bash > ~/.local/share/bash-completion/completions/patois
  patois completions zsh > ~/.zfunc/_patois
  patois completions fish > ~/.config/fish/completions/patois.fish")]
pub struct Completions {
    shell: Shell,
}

impl Completions {
    pub fn run(self) -> Result<()> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "patois", &mut script);
        output::text(&String::from_utf8(script)?)
    }
}
