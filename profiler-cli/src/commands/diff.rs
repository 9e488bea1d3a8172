//! `kernscope diff`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use kernscope_analysis::{Diff, DiffBy, Run};
use kernscope_model::join::Job;

use crate::exit::Result;
use crate::inputs::ReadArgs;
use crate::output::{self, TextArgs};

const REGRESSION: u8 = 1;

/// Compare two versions of a program by step, scope and kernel, or two programs by kind of kernel
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  kernscope diff main.kscope branch.kscope
  kernscope diff a.json.gz b.json.gz --scope attention
  kernscope diff pytorch.json.gz port.kscope --by kind
  kernscope diff --base main-*.kscope --new pr-*.kscope --fail-above 5 --format markdown

With --fail-above, the exit status is 1 for a regression, and 2 if the runs can't be compared.")]
pub struct Args {
    /// The trace, or folder of traces, to compare against
    #[arg(value_name = "BASE", required_unless_present = "base_runs")]
    base: Option<PathBuf>,
    /// The trace, or folder of traces, to judge
    #[arg(value_name = "NEW", required_unless_present = "new_runs")]
    new: Option<PathBuf>,
    /// Several runs to compare against, in place of BASE. Each is a trace or a folder of ranks
    #[arg(long = "base", value_name = "RUN", num_args = 1.., requires = "new_runs", conflicts_with = "base")]
    base_runs: Vec<PathBuf>,
    /// Several runs to judge, in place of NEW
    #[arg(long = "new", value_name = "RUN", num_args = 1.., requires = "base_runs", conflicts_with = "base")]
    new_runs: Vec<PathBuf>,
    /// Exit 1 if a time grew by more than this many percent, and by more than noise
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    fail_above: Option<f64>,
    /// What to compare. Runs from different frameworks or GPUs share kinds, but no kernels' names
    #[arg(long, value_enum, default_value_t)]
    by: By,
    /// Text and Markdown show the largest changes; JSON holds them all
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    text: TextArgs,
    #[command(flatten)]
    read: ReadArgs,
}

#[derive(clap::ValueEnum, Default, Clone, Copy)]
enum Format {
    #[default]
    Text,
    Json,
    Markdown,
}

#[derive(clap::ValueEnum, Default, Clone, Copy)]
enum By {
    /// Scopes, and kernels by name
    #[default]
    Scope,
    /// The framework's operators, such as aten::linear
    Operator,
    /// Source functions
    Function,
    /// Kinds of kernel, such as matmul and attention
    Kind,
}

impl From<By> for DiffBy {
    fn from(by: By) -> Self {
        match by {
            By::Scope => Self::Scope,
            By::Operator => Self::Operator,
            By::Function => Self::Function,
            By::Kind => Self::Kind,
        }
    }
}

fn percent(text: &str) -> std::result::Result<f64, &'static str> {
    let number = text.strip_suffix('%').unwrap_or(text).parse().ok();
    number.filter(|n: &f64| n.is_finite() && *n >= 0.0).ok_or("expected a percentage, such as 5")
}

pub fn run(args: Args) -> Result {
    let side = |single: &Option<PathBuf>, several: &[PathBuf]| {
        let mut runs = Vec::new();
        for path in single.iter().chain(several) {
            runs.append(&mut read_runs(path, &args.read, args.by.into())?);
        }
        Result::Ok(runs)
    };
    let (base, new) = (side(&args.base, &args.base_runs)?, side(&args.new, &args.new_runs)?);
    let diff = Diff::new(&base, &new, args.fail_above);
    let options = args.text.options();
    output::print(&match args.format {
        Format::Text => diff.to_text(&options),
        Format::Json => diff.to_json(),
        Format::Markdown => diff.to_markdown(options.rows),
    })?;
    match diff.obstacle().filter(|_| args.fail_above.is_some()) {
        Some(reason) => Err(format!("the runs can't be compared. {reason}").into()),
        None if diff.regressed => Ok(ExitCode::from(REGRESSION)),
        None => Ok(ExitCode::SUCCESS),
    }
}

/// The run at `path`, or each of them if it is a folder of traces that were recorded in turn.
fn read_runs(path: &Path, read: &ReadArgs, by: DiffBy) -> Result<Vec<Run>> {
    let inputs = read.open(&[path])?;
    let (job, sources) = (inputs.join()?, inputs.sources());
    let Some(consecutive) = Run::consecutive_sources(&job) else {
        return Ok(vec![Run::by(by, &job, &sources)?]);
    };
    drop(job);
    let read_alone = |index: usize| {
        let source = &sources[index..=index];
        Run::by(by, &Job::read_with_steps(source, &inputs.options, &inputs.steps)?, source)
    };
    consecutive.into_iter().map(read_alone).collect()
}
