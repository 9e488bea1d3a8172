//! The flags that choose part of a job.

use std::ops::RangeInclusive;
use std::time::Duration;

use kernscope_model::join::Filter;

use crate::units;

/// Flatten this into a command's arguments.
#[derive(clap::Args, Debug, Default)]
#[command(next_help_heading = "Filters")]
pub struct FilterArgs {
    /// Keep this scope and what is under it: a name, or names joined by `/`
    #[arg(long, value_name = "PATH")]
    scope: Option<String>,
    /// Keep what starts this long after the job's start, or later (such as 1.5s or 200ms)
    #[arg(long, value_name = "TIME", value_parser = units::duration)]
    from: Option<Duration>,
    /// Keep what starts before this long after the job's start
    #[arg(long, value_name = "TIME", value_parser = units::duration)]
    until: Option<Duration>,
    /// Keep these steps (such as 7, 2-9 or 1,5-)
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = numbers)]
    step: Vec<RangeInclusive<u64>>,
    /// Keep these ranks (such as 0 or 0-3,7)
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = numbers)]
    rank: Vec<RangeInclusive<u64>>,
    /// Fold scopes and functions that are deeper than this into their ancestors
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    depth: Option<u32>,
    /// Keep the frames of the standard library and of dependencies among the functions
    #[arg(long)]
    all_frames: bool,
}

impl FilterArgs {
    /// The filter that the flags describe.
    pub fn to_filter(&self) -> Filter {
        Filter {
            scope: self.scope.clone(),
            from: self.from,
            until: self.until,
            steps: self.step.clone(),
            ranks: self.rank.clone(),
            depth: self.depth,
            all_frames: self.all_frames,
        }
    }
}

/// Parses `7`, `2-9` or `5-`.
fn numbers(text: &str) -> Result<RangeInclusive<u64>, &'static str> {
    let number = |text: &str| text.trim().parse().map_err(|_| "expected N, N-M or N-");
    let range = match text.split_once('-') {
        None => number(text)?..=number(text)?,
        Some((first, "")) => number(first)?..=u64::MAX,
        Some((first, last)) => number(first)?..=number(last)?,
    };
    if range.is_empty() { Err("the range ends before it starts") } else { Ok(range) }
}
