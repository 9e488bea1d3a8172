//! Printing: results to standard output, and remarks to standard error.

use std::io::{self, Write};
use std::num::NonZeroUsize;

use anstream::{AutoStream, ColorChoice};
use kernscope_analysis::{TextOptions, printable};

/// Wider lines are hard to follow, however wide the terminal.
const WIDEST: usize = 160;

/// How much of each table to print. Flatten this into a command's arguments.
#[derive(clap::Args, Debug, Default)]
pub struct TextArgs {
    /// Show up to this many rows of each table
    #[arg(long, value_name = "N", conflicts_with = "all")]
    top: Option<NonZeroUsize>,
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
            rows: if self.all { Some(usize::MAX) } else { self.top.map(NonZeroUsize::get) },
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
        Err(error) => Err(io::Error::other(format!("can't write to standard output: {error}"))),
        Ok(()) => Ok(()),
    }
}

/// Prints one line on standard error, in one write. A failure of that has nowhere to be reported.
pub fn say(message: &str) {
    _ = io::stderr().write_all(format!("kernscope: {}\n", printable(message)).as_bytes());
}
