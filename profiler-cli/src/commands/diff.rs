//! `kernscope diff`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use kernscope_analysis::{Diff, Side};

use crate::exit::Result;
use crate::inputs::ReadArgs;
use crate::output::{self, TextArgs};

const REGRESSION: u8 = 1;

/// Compare two jobs by scope and kernel
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  kernscope diff main.kscope branch.kscope
  kernscope diff base/ new/ --fail-above 5          In CI: exit 1 on a regression of over 5%
  kernscope diff a.json.gz b.json.gz --scope attention")]
pub struct Args {
    /// The trace, or folder of traces, to compare against
    base: PathBuf,
    /// The trace, or folder of traces, to judge
    new: PathBuf,
    /// Exit 1 if a time grew by more than this many percent, and by more than noise
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    fail_above: Option<f64>,
    /// Text shows the largest changes; JSON holds them all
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
}

fn percent(text: &str) -> std::result::Result<f64, &'static str> {
    let number = text.strip_suffix('%').unwrap_or(text).parse().ok();
    number.filter(|n: &f64| n.is_finite() && *n >= 0.0).ok_or("expected a percentage, such as 5")
}

pub fn run(args: Args) -> Result {
    let side = |path: &Path| {
        let inputs = args.read.open(&[path])?;
        Side::new(inputs.join()?, &inputs.sources(), &inputs.options)
    };
    let diff = Diff::new(&side(&args.base)?, &side(&args.new)?, args.fail_above);
    output::print(&match args.format {
        Format::Text => diff.to_text(&args.text.options()),
        Format::Json => diff.to_json(),
    })?;
    Ok(if diff.regressed { ExitCode::from(REGRESSION) } else { ExitCode::SUCCESS })
}
