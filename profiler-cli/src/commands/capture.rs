//! `kernscope capture`.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;
use std::{env, fs};

use kernscope_analysis::printable;
use kernscope_server::address::Address;
use kernscope_server::client::{Capture, Outcome};
use kernscope_server::protocol::Plan;
use signal_hook::consts::{SIGINT, SIGTERM};

use crate::exit::Result;
use crate::output::{print, say};
use crate::units;

/// Record from running processes
///
/// Each must serve captures: build it with feature `server`, and set KERNSCOPE_LISTEN. All are armed
/// before any begins, and nothing that they do after "armed" is printed is missed. Ctrl-C ends the
/// window early and keeps the traces. KERNSCOPE_TOKEN gives the servers' token.
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
#[group(skip)]
#[command(group = clap::ArgGroup::new("window").required(true).multiple(true))]
pub struct Args {
    /// PORT, HOST:PORT or HOST:FIRST-LAST
    #[arg(required = true, value_name = "ADDR", value_delimiter = ',', value_parser = addresses)]
    addresses: Vec<Addresses>,

    /// The folder for the traces, one file a process
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,

    /// Record for this long; with --steps, for at most this long
    #[arg(short, long, group = "window", value_name = "TIME", value_parser = positive_time)]
    duration: Option<Duration>,

    /// Record the next N steps of each process
    #[arg(long, group = "window", value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    steps: Option<u64>,

    /// Let N steps pass first
    #[arg(long, requires = "steps", value_name = "N")]
    skip: Option<u64>,

    /// Fetch the last seconds from each process's flight recorder
    #[arg(long, group = "window", conflicts_with_all = ["duration", "steps", "skip"])]
    flight: bool,

    /// Give a process up if it takes this long to be armed, or is silent for this long
    #[arg(long, default_value = "10s", value_name = "TIME", value_parser = positive_time)]
    timeout: Duration,
}

const EXAMPLES: &str = "\
Examples:
  kernscope capture 9012 --duration 2s -o traces                    One process on this machine
  kernscope capture a:9012-9019 b:9012-9019 --steps 5 -o traces     Sixteen ranks, five steps
  kernscope capture 9012-9019 --flight -o stall                     What has just happened";

#[derive(Clone)]
struct Addresses(Vec<Address>);

fn addresses(text: &str) -> std::result::Result<Addresses, String> {
    Address::parse_range(text).map(Addresses)
}

fn positive_time(text: &str) -> std::result::Result<Duration, String> {
    Some(units::duration(text)?).filter(|time| !time.is_zero()).ok_or("it must be above 0".into())
}

pub fn run(args: Args) -> Result {
    prepare(&args.output)?;
    let mut seen = HashSet::new();
    let addresses = args.addresses.into_iter().flat_map(|range| range.0);
    let addresses: Vec<_> = addresses.filter(|address| seen.insert(address.clone())).collect();
    let plan = Plan {
        duration_ns: args.duration.map_or(0, |duration| duration.as_nanos() as u64),
        steps: args.steps.unwrap_or(0),
        skip: args.skip.unwrap_or(0),
    };
    let total = addresses.len();
    let capture = Capture {
        addresses,
        folder: args.output.clone(),
        plan: (!args.flight).then_some(plan),
        token: env::var("KERNSCOPE_TOKEN").ok().filter(|token| !token.is_empty()),
        timeout: args.timeout,
    };
    let interrupt = Arc::<AtomicBool>::default();
    for signal in [SIGINT, SIGTERM] {
        // The first signal closes the window, and the second ends the command.
        signal_hook::flag::register_conditional_default(signal, interrupt.clone())?;
        signal_hook::flag::register(signal, interrupt.clone())?;
    }
    let outcomes = capture.run(&interrupt, |count| say(&format!("armed {count} of {total}")))?;
    summarize(&outcomes, &args.output)
}

/// Makes the folder. One that holds traces is refused: a report would take them for one job.
fn prepare(folder: &Path) -> Result<()> {
    let place = folder.display();
    let failed = |error| format!("can't write in {place}: {error}");
    fs::create_dir_all(folder).map_err(failed)?;
    let is_trace = |entry: fs::DirEntry| entry.path().extension().is_some_and(|it| it == "kscope");
    if fs::read_dir(folder).map_err(failed)?.flatten().any(is_trace) {
        return Err(format!("{place} holds traces already. Choose another folder.").into());
    }
    Ok(tempfile::tempfile_in(folder).map(drop).map_err(failed)?)
}

fn summarize(outcomes: &[Outcome], folder: &Path) -> Result {
    for outcome in outcomes {
        if let Err(cause) = &outcome.result {
            let rank = outcome.identity.as_ref().and_then(|identity| identity.rank);
            let rank = rank.map_or(String::new(), |rank| format!(" (rank {rank})"));
            let fate = if outcome.path.is_some() { "was cut off" } else { "was not captured" };
            say(&format!("{}{rank} {fate}: {cause}", outcome.address));
        }
    }
    let lines: Vec<_> = outcomes.iter().filter_map(describe).collect();
    if lines.is_empty() {
        return Err("no process was captured".into());
    }
    lines.iter().try_for_each(|line| print(&printable(line)))?;
    let (count, total) = (lines.len(), outcomes.len());
    say(&format!("captured {count} of {total}. Next: kernscope report {}", folder.display()));
    Ok(ExitCode::SUCCESS)
}

fn describe(outcome: &Outcome) -> Option<String> {
    let (path, offset) = (outcome.path.as_ref()?.display(), outcome.offset?);
    let state = match outcome.result {
        Ok(0) => "whole".into(),
        Ok(lost) => format!("{lost} records lost"),
        Err(_) => "cut off".into(),
    };
    let [offset, error] = [offset.offset_ns() as f64, offset.error_ns() as f64].map(|ns| ns / 1e6);
    Some(format!("{}  {path}  clock {offset:+.3} ms ± {error:.3} ms  {state}", outcome.address))
}
