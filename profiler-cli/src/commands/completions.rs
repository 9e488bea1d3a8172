//! `kernscope completions`.

use std::process::ExitCode;

use clap::CommandFactory;

use crate::exit::Result;

/// Print a shell's completion script
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  kernscope completions bash > ~/.local/share/bash-completion/completions/kernscope
  kernscope completions fish > ~/.config/fish/completions/kernscope.fish")]
pub struct Args {
    /// The shell
    shell: clap_complete::Shell,
}

pub fn run(args: Args) -> Result {
    // The generator panics when a write fails, so it writes to memory.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut crate::Cli::command(), "kernscope", &mut script);
    crate::output::print(&String::from_utf8(script)?)?;
    Ok(ExitCode::SUCCESS)
}
