//! `kernscope export`.

use std::collections::HashSet;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use flate2::Compression;
use flate2::write::GzEncoder;
use kernscope_formats::export::{self, OutputFile, chrome, parquet, perfetto, pprof, xspace};

use crate::exit::{Error, Result};
use crate::inputs::{InputArgs, Inputs};
use crate::output;
use crate::peaks::PeakArgs;

#[derive(clap::ValueEnum, Clone, Copy, PartialEq, Eq)]
enum Format {
    /// A timeline for Perfetto
    Perfetto,
    /// The same timeline as JSON, for Chrome's trace viewer and whatever reads PyTorch's traces
    Chrome,
    /// A log folder for XProf and TensorBoard
    Xspace,
    /// Host and device time by scope, for pprof
    Pprof,
    /// A folder of tables, partitioned by rank, for Spark and DuckDB
    Parquet,
    /// The page of `kernscope view`, as one file that works offline
    Html,
}

/// Convert traces for another tool
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The format to write
    #[arg(long, value_name = "FORMAT")]
    to: Format,
    /// The file to write, or - for standard output. A folder for xspace and parquet. A name that
    /// ends in .gz is compressed
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    #[command(flatten)]
    input: InputArgs,
    #[command(flatten)]
    peaks: PeakArgs,
}

const EXAMPLES: &str = "\
Examples:
  kernscope export run.kscope --to perfetto -o run.pftrace
  kernscope export run.kscope --to chrome -o step7.json.gz --step 7
  kernscope export traces/ --to xspace -o logs      Then: xprof --logdir logs
  kernscope export traces/ --to parquet -o tables   Each node may export its own ranks";

pub fn run(args: Args) -> Result {
    let inputs = Inputs { peaks: args.peaks.to_peaks(), ..args.input.open()? };
    args.check_output(&inputs)?;
    let (job, sources) = (inputs.join()?, inputs.sources());
    let missing = |joined| export::missing_data_notes(&job, joined);
    let mut notes: Vec<_> = job.processes.iter().flat_map(missing).collect();
    if args.to != Format::Html && args.peaks.are_given() {
        notes.push("only --to html shows shares of a peak, so the peaks were not used".into());
    }
    match args.to {
        Format::Xspace => notes.extend(xspace::write(&job, &sources, &args.output)?),
        Format::Parquet => parquet::write(&job, &sources, &args.output)?,
        Format::Perfetto => {
            args.write_file(|out| perfetto::write(&job, &sources, out).map_err(plain))?
        }
        Format::Chrome => {
            args.write_file(|out| chrome::write(&job, &sources, out).map_err(plain))?
        }
        Format::Pprof => args.write_file(|out| pprof::write(&job, out).map_err(plain))?,
        Format::Html => args.write_file(|out| {
            let title = super::view::title(&inputs);
            notes.extend(kernscope_viewer::write_html(&job, &sources, &title, out)?);
            Ok(())
        })?,
    }
    inputs.progress.clear();

    let mut said = HashSet::new();
    let of_traces = job.processes.iter().flat_map(|joined| &joined.notes);
    for note in of_traces.chain(&notes).filter(|&note| said.insert(note)) {
        output::say(note);
    }
    Ok(ExitCode::SUCCESS)
}

impl Args {
    fn is_to_stdout(&self) -> bool {
        self.output == Path::new("-")
    }

    /// Refuses what can't work, before the time is spent to read the job.
    fn check_output(&self, inputs: &Inputs) -> Result<()> {
        let (path, is_folder) = (&self.output, matches!(self.to, Format::Xspace | Format::Parquet));
        let is_input = |path: PathBuf| {
            inputs
                .files
                .iter()
                .flat_map(|input| input.paths())
                .any(|file| file.canonicalize().is_ok_and(|file| file == path))
        };
        let problem = if self.is_to_stdout() {
            match self.to {
                _ if is_folder => "this format is a folder, which standard output can't hold",
                Format::Perfetto | Format::Pprof if io::stdout().is_terminal() => {
                    "this format is binary, and standard output is a terminal"
                }
                _ => return Ok(()),
            }
        } else if is_folder && path.exists() && !path.is_dir() {
            "it is a file, and this format is a folder"
        } else if !is_folder && path.is_dir() {
            "it is a folder, and this format is one file"
        } else if path.canonicalize().is_ok_and(is_input) {
            "it is one of the inputs"
        } else {
            return Ok(());
        };
        Err(format!("can't write {}: {problem}. Give -o another name", path.display()).into())
    }

    fn write_file(&self, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
        if self.is_to_stdout() {
            let mut out = BufWriter::new(io::stdout().lock());
            write(&mut out)?;
            return Ok(out.flush()?);
        }
        let mut file = OutputFile::create(&self.output)?;
        // A pprof profile is compressed whatever its name.
        if self.output.extension().is_some_and(|end| end == "gz") && self.to != Format::Pprof {
            let mut out = BufWriter::new(GzEncoder::new(&mut file, Compression::new(2)));
            write(&mut out)?;
            out.into_inner().map_err(io::Error::from)?.finish()?;
        } else {
            write(&mut file)?;
        }
        Ok(file.commit()?)
    }
}

/// Unwraps an I/O error, so that a closed pipe is known for what it is.
fn plain(error: export::Error) -> Error {
    match error {
        export::Error::Write(error) => error.into(),
        other => other.into(),
    }
}
