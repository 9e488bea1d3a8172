//! Opening the files and folders that make a job.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use kernscope_formats::import::{self, Input};
use kernscope_model::join::{Job, Options};
use kernscope_model::peaks::Peaks;
use kernscope_trace::Source;

use crate::exit::Result;
use crate::filter::FilterArgs;
use crate::progress::Progress;

#[derive(clap::ValueEnum, Debug, Clone, Copy, PartialEq, Eq)]
pub enum Switch {
    On,
    Off,
}

/// How to read a job. Flatten this into a command's arguments.
#[derive(clap::Args, Debug, Default)]
pub struct ReadArgs {
    /// Give a launch that has no scope the scope of the only other thread that has one
    /// [default: on for imports, off for .kscope]
    #[arg(long, value_name = "on|off", hide_possible_values = true)]
    infer: Option<Switch>,
    /// Take each range of this name as a step, with or without a number after the name
    #[arg(long, value_name = "NAME")]
    steps: Vec<String>,
    #[command(flatten)]
    filter: FilterArgs,
}

impl ReadArgs {
    /// Finds the traces at `paths`, and reads only enough of them to detect their formats.
    pub fn open(&self, paths: &[impl AsRef<Path>]) -> Result<Inputs> {
        let filter = self.filter.to_filter();
        if filter.until.is_some_and(|until| until <= filter.from.unwrap_or_default()) {
            return Err("the window is empty: --until must be later than --from, or than 0".into());
        }
        let mut files = import::open(paths)?;
        let progress = Progress::bytes("Reading", files.iter().map(Input::size_bytes).sum());
        for file in &mut files {
            file.set_inference(self.infer != Some(Switch::Off));
            let progress = progress.clone();
            file.set_progress(Arc::new(move |bytes| progress.advance(bytes)));
        }
        let infer = self.infer.map(|infer| infer == Switch::On);
        Ok(Inputs {
            paths: paths.iter().map(|path| path.as_ref().to_owned()).collect(),
            files,
            options: Options { infer, filter },
            steps: self.steps.clone(),
            peaks: Peaks::default(),
            progress,
        })
    }
}

/// A job and how to read it. Flatten this into a command's arguments, last.
#[derive(clap::Args, Debug)]
pub struct InputArgs {
    /// Traces, or folders of them, read as one job
    #[arg(value_name = "INPUT", required = true)]
    paths: Vec<PathBuf>,
    #[command(flatten)]
    read: ReadArgs,
}

impl InputArgs {
    /// Finds the traces, and reads only enough of them to detect their formats.
    pub fn open(&self) -> Result<Inputs> {
        self.read.open(&self.paths)
    }
}

/// The traces of one job. Reading them shows progress, until [`Progress::clear`] or drop.
pub struct Inputs {
    /// The files and folders that the user named.
    pub paths: Vec<PathBuf>,
    /// One for each file.
    pub files: Vec<Input>,
    /// What the flags ask for.
    pub options: Options,
    /// The names of the ranges to take as steps.
    pub steps: Vec<String>,
    /// The peaks that the user gave.
    pub peaks: Peaks,
    /// Clear it before printing.
    pub progress: Progress,
}

impl Inputs {
    /// The files, for the join and for second passes.
    pub fn sources(&self) -> Vec<&dyn Source> {
        self.files.iter().map(|file| file as &dyn Source).collect()
    }

    /// Reads, joins and filters the job.
    pub fn join(&self) -> Result<Job> {
        let mut job = Job::read_with_steps(&self.sources(), &self.options, &self.steps)?;
        job.given_peaks = self.peaks;
        let length = Duration::from_nanos(job.end_ns.abs_diff(job.start_ns));
        if self.options.filter.from > Some(length) {
            return Err(
                format!("--from is past the end of the job, which lasts {length:.3?}").into()
            );
        }
        Ok(job)
    }
}
