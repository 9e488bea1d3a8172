//! `kernscope report`.

use std::process::ExitCode;

use kernscope_analysis::{CsvTable, Report, TextOptions, TraceBack};

use crate::exit::Result;
use crate::inputs::{InputArgs, Inputs};
use crate::output::{self, TextArgs};
use crate::peaks::PeakArgs;

/// Say where the time went, and what to try
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  kernscope report run.kscope
  kernscope report logs/ --rank 3 --step 10-20      One rank's steps, from a folder of traces
  kernscope report trace.json.gz --scope attention --operators
  kernscope report run.kscope --functions           By source function, with no annotations
  kernscope report run.kscope --correlation 1041    Trace one kernel back to its code
  kernscope report run.kscope --format csv --table kernels > kernels.csv")]
pub struct Args {
    /// Text is cut to about one screen; JSON and CSV hold every row
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    /// Which table to print as CSV [default: scopes]
    #[arg(long, value_enum)]
    table: Option<Table>,
    /// Show the framework's operators among the scopes
    #[arg(long)]
    operators: bool,
    /// Show the tree of source functions in place of the scopes
    #[arg(long)]
    functions: bool,
    /// Show the scopes, even if they are only those that a framework makes
    #[arg(long, conflicts_with = "functions")]
    scopes: bool,
    /// Show the work and the rates of matmuls, attention and convolutions, by shape
    #[arg(long)]
    work: bool,
    /// Trace this correlation ID back: its scope, launch, operations and what it waited for
    #[arg(long, value_name = "ID")]
    correlation: Option<u64>,
    #[command(flatten)]
    text: TextArgs,
    #[command(flatten)]
    inputs: InputArgs,
    #[command(flatten)]
    peaks: PeakArgs,
}

#[derive(clap::ValueEnum, Default, Clone, Copy, PartialEq, Eq)]
enum Format {
    #[default]
    Text,
    Json,
    Csv,
}

#[derive(clap::ValueEnum, Clone, Copy)]
enum Table {
    Scopes,
    Functions,
    Kernels,
    Devices,
    Steps,
    Findings,
    Work,
}

pub fn run(args: Args) -> Result {
    if args.table.is_some() && args.format != Format::Csv {
        return Err("--table chooses a CSV table: add --format csv".into());
    }
    let options = TextOptions {
        operators: args.operators,
        functions: args.functions,
        scopes: args.scopes,
        work: args.work,
        ..args.text.options()
    };
    let inputs = Inputs { peaks: args.peaks.to_peaks(), ..args.inputs.open()? };
    let text = match (args.correlation, args.format) {
        (None, Format::Text) => read(inputs)?.to_text(&options),
        (None, Format::Json) => read(inputs)?.to_json(),
        (None, Format::Csv) => {
            let report = read(inputs)?;
            // A table has no place for these.
            report.losses().iter().for_each(|sentence| output::say(sentence));
            report.to_csv(args.csv_table())
        }
        (Some(id), Format::Text) => TraceBack::to_text(&trace_back(inputs, id)?, &options),
        (Some(id), Format::Json) => TraceBack::to_json(&trace_back(inputs, id)?),
        (Some(_), Format::Csv) => return Err("--correlation prints text or JSON, not CSV".into()),
    };
    output::print(&text)?;
    Ok(ExitCode::SUCCESS)
}

impl Args {
    fn csv_table(&self) -> CsvTable {
        match self.table.unwrap_or(Table::Scopes) {
            Table::Scopes if self.functions => CsvTable::Functions,
            Table::Functions => CsvTable::Functions,
            Table::Scopes if self.operators => CsvTable::Operators,
            Table::Scopes => CsvTable::Scopes,
            Table::Kernels => CsvTable::Kernels,
            Table::Devices => CsvTable::Devices,
            Table::Steps => CsvTable::Steps,
            Table::Work => CsvTable::Work,
            Table::Findings => CsvTable::Findings,
        }
    }
}

/// The report of `inputs`.
pub(super) fn read(inputs: Inputs) -> Result<Report> {
    Report::new(&inputs.join()?, &inputs.sources())
}

fn trace_back(inputs: Inputs, correlation: u64) -> Result<Vec<TraceBack>> {
    let found = TraceBack::find(&inputs.join()?, correlation);
    if found.is_empty() {
        return Err(format!("no call or operation has the correlation ID {correlation}").into());
    }
    Ok(found)
}
