//! Printing to standard output.

use std::io::{self, Write};

use anstream::{AutoStream, ColorChoice};
use kernscope_analysis::TextOptions;

/// Wider lines are hard to follow, however wide the terminal.
const WIDEST: usize = 160;

/// How much of each table to print. Flatten this into a command's arguments.
#[derive(clap::Args, Debug, Default)]
pub struct TextArgs {
    /// Show up to this many rows of each table
    #[arg(long, value_name = "N", conflicts_with = "all")]
    top: Option<usize>,
    /// Show every row
    #[arg(long)]
    all: bool,
}

impl TextArgs {
    /// The layout for standard output, whose width `COLUMNS` overrides.
    pub fn options(&self) -> TextOptions {
        let terminal = || terminal_size::terminal_size_of(io::stdout());
        let width = (std::env::var("COLUMNS").ok().and_then(|columns| columns.parse().ok()))
            .or_else(|| terminal().map(|(width, _)| WIDEST.min(width.0.into())));
        let defaults = TextOptions::default();
        TextOptions {
            width: width.filter(|&width| width > 0).unwrap_or(defaults.width),
            rows: if self.all { Some(usize::MAX) } else { self.top },
            color: AutoStream::choice(&io::stdout()) != ColorChoice::Never,
            ..defaults
        }
    }
}

/// Prints `text` as whole lines. A reader that has gone, as `head` does, is no error.
pub fn print(text: &str) -> io::Result<()> {
    let mut out = AutoStream::always(io::stdout().lock());
    let ending = if text.ends_with('\n') { "" } else { "\n" };
    match write!(out, "{text}{ending}").and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}
