//! The `kernscope` command.

mod allocator;
mod commands;
mod exit;
mod filter;
mod inputs;
mod output;
mod peaks;
mod progress;
mod units;

use std::process::ExitCode;

use clap::Parser;

/// Which of my functions is this device time?
///
/// Reads kernscope's own traces, PyTorch's (Kineto JSON), JAX's and TensorFlow's (XSpace) and
/// Nsight Systems' (SQLite).
#[derive(Parser)]
#[command(name = "kernscope", version, after_help = EXAMPLES, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
}

const EXAMPLES: &str = "\
Examples:
  kernscope run -o run.kscope -- ./train       Record a program, then report
  kernscope report traces/                     Report on every rank in a folder
  kernscope diff old.kscope new.kscope         See what changed
  kernscope what-if run.kscope --faster mlp=2  Predict the run with a scope twice as fast
  kernscope view run.kscope                    Open the timeline in a browser

Exit status: 0 done, 1 diff found a regression, 2 bad usage or input. run passes on the program's.";

fn main() -> ExitCode {
    Cli::parse().command.run().unwrap_or_else(|error| exit::fail(&error))
}
