//! `kernscope what-if`.

use std::process::ExitCode;

use kernscope_analysis::{Speedup, WhatIf};

use crate::exit::Result;
use crate::inputs::InputArgs;
use crate::output::{self, TextArgs};

/// Predict the run with a scope or kernel made faster
#[derive(clap::Args)]
#[command(after_help = "\
The whole run is replayed, so it takes no filter by step, time or depth. With --scope, only the work in \
that scope changes.

Examples:
  kernscope what-if run.kscope --faster attention=2
  kernscope what-if logs/ --faster gemm=1.5 --faster load_batch=inf
  kernscope what-if trace.json.gz --faster gemm=2 --scope decoder --format json")]
pub struct Args {
    /// A scope with all that is under it, a kernel, or a function's device work, and how many times
    /// as fast it is to be. A factor below 1 is slower, and inf is no time at all.
    /// May be repeated
    #[arg(long, value_name = "NAME=FACTOR", required = true)]
    faster: Vec<Speedup>,
    /// Text is cut to a few ranks and series; JSON holds them all
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    text: TextArgs,
    #[command(flatten)]
    inputs: InputArgs,
}

#[derive(clap::ValueEnum, Default, Clone, Copy)]
enum Format {
    #[default]
    Text,
    Json,
}

pub fn run(args: Args) -> Result {
    let inputs = args.inputs.open()?;
    let filter = &inputs.options.filter;
    if filter.from.or(filter.until).is_some() || !filter.steps.is_empty() || filter.depth.is_some()
    {
        return Err(
            "what-if replays the whole run: leave out --from, --until, --step and --depth".into()
        );
    }
    let prediction = WhatIf::new(&inputs.join()?, &inputs.sources(), &args.faster)?;
    drop(inputs);
    output::print(&match args.format {
        Format::Text => prediction.to_text(&args.text.options()),
        Format::Json => prediction.to_json(),
    })?;
    Ok(ExitCode::SUCCESS)
}
