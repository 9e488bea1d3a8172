//! `kernscope run`.

mod child;
#[cfg(target_os = "linux")]
mod inject;
#[cfg(target_os = "linux")]
mod library;
#[cfg(unix)]
mod orphans;
mod stacks;
mod traces;

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;

use kernscope_core::{clock, process};

use self::child::Ended;
#[cfg(target_os = "linux")]
use self::inject::InjectArgs;
use self::stacks::StackArgs;
use self::traces::{Snapshot, Written, has_placeholder};
use crate::exit::{self, Result};
use crate::inputs::ReadArgs;
use crate::output::{self, TextArgs};

/// Record any program, changed or not, then report
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  kernscope run -- cargo run --release
  kernscope run --pytorch -- python train.py
  kernscope run -o tests.kscope -- cargo test
  kernscope run -o 'job/rank{rank}.kscope' -- mpirun -n 8 ./train

The exit status is the program's, or 2 if it succeeded and left no trace.")]
pub struct Args {
    /// Where to record; {pid}, {rank} and {host} expand
    #[arg(short, long, value_name = "FILE", default_value = "run.kscope")]
    output: PathBuf,
    /// Also sample the GPU's clocks, power, memory and throttling reasons with NVML
    #[arg(long)]
    nvml: bool,
    #[command(flatten)]
    stacks: StackArgs,
    #[cfg(target_os = "linux")]
    #[command(flatten)]
    inject: InjectArgs,
    #[command(flatten)]
    text: TextArgs,
    /// The program and its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    read: ReadArgs,
}

const NOTHING_TO_RECORD: &str = "It used no NVTX, CUDA, OpenCL or kernscope annotation that kernscope \
    could see, outside any session of its own. --sample shows where its CPU time goes. A statically \
    linked program must call kernscope::init().";

/// `--sample` names no Python function, so it is no help here.
const NOTHING_IN_PYTHON: &str = "It used no NVTX, CUDA or OpenCL that kernscope could see. For JAX or \
    PyTorch on a CPU, record with jax.profiler.trace(FOLDER) or with \
    torch.profiler.profile(with_stack=True), and give that trace to `kernscope report`.";

const NOTHING_TO_SAMPLE: &str = "Sampling needs a dynamically linked program that uses more than \
    about 20 ms of CPU time.";

/// Whether `program` is Python's interpreter or one of its scripts.
fn is_python(program: &Path) -> bool {
    let name = program.file_name().unwrap_or_default().to_string_lossy();
    name.starts_with("python") || name.ends_with(".py")
}

pub fn run(args: Args) -> Result {
    // The program may change its directory before it starts recording.
    let output = std::path::absolute(&args.output)?;
    prepare(&output).map_err(|error| format!("can't write {}: {error}", args.output.display()))?;
    let before = Snapshot::of(&output);

    let (program, arguments) = args.command.split_first().ok_or("no program was given")?;
    let name = program.display();
    let mut command = Command::new(program);
    command.args(arguments).env("KERNSCOPE_OUT", &output);
    command.env(process::RUN_START_VARIABLE, clock::now_ns().to_string());
    if args.nvml {
        command.env("KERNSCOPE_NVML", "on");
    }
    args.stacks.apply(&mut command);
    // Other systems have no library, so there only a program that calls `init()` is recorded.
    #[cfg(target_os = "linux")]
    let _files = args.inject.apply(&mut command, folder_of(&output));
    let written = || Snapshot::of(&output).written_since(&before);
    let Ended { status, has_left_processes } =
        child::run(&mut command, || !written().open.is_empty())
            .map_err(|error| format!("can't run {name}: {error}"))?;

    let written = own_traces(written(), has_left_processes);
    stacks::resolve(&written);
    let no_trace = format!("wrote no trace to {}", args.output.display());
    let reported = match (written.is_empty(), status.success()) {
        (true, true) if args.stacks.sample => {
            Err(format!("{name} {no_trace}. {NOTHING_TO_SAMPLE}").into())
        }
        (true, true) if is_python(program.as_ref()) => {
            Err(format!("{name} {no_trace}. {NOTHING_IN_PYTHON}").into())
        }
        (true, true) => Err(format!("{name} {no_trace}. {NOTHING_TO_RECORD}").into()),
        (true, false) => Err(format!("{name} failed ({status}), and {no_trace}").into()),
        (false, _) => report(&written, &args),
    };
    let failure = reported.err().map(|error| exit::fail(&error));
    if !status.success() && !written.is_empty() {
        output::say(&format!("{name} failed ({status})"));
    }
    Ok(failure.filter(|_| status.success()).unwrap_or_else(|| child::exit_code(status)))
}

/// Once all our processes have ended, a trace that is still open is another run's, as when each rank
/// of a job has a `kernscope run` of its own. Its frames are left to that run, since two resolvers
/// would give different frames the same IDs.
fn own_traces(Written { mut closed, open }: Written, has_left_processes: bool) -> Vec<PathBuf> {
    if has_left_processes {
        closed.extend(open);
        closed.sort();
    } else if let Some(first) = open.first() {
        let more = if open.len() > 1 { format!(" and {} more", open.len() - 1) } else { "".into() };
        let first = first.display();
        output::say(&format!("left out {first}{more}, which another run is still writing."));
    }
    closed
}

/// The innermost folder that holds the traces of all processes. `output` is absolute.
fn folder_of(output: &Path) -> &Path {
    output.ancestors().skip(1).find(|folder| !has_placeholder(folder)).unwrap_or(output)
}

/// Makes the trace's folder. A program never fails for its trace, so it would run in vain.
fn prepare(output: &Path) -> io::Result<()> {
    let is_rotated = std::env::var_os("KERNSCOPE_ROTATE").is_some_and(|value| !value.is_empty());
    if output.is_dir() && !is_rotated {
        return Err(io::Error::other("it is a folder. Give -o a file's name"));
    }
    let folder = folder_of(output);
    std::fs::create_dir_all(folder)?;
    if output.exists() { Ok(()) } else { tempfile::tempfile_in(folder).map(drop) }
}

fn report(traces: &[PathBuf], args: &Args) -> Result<()> {
    let report = super::report::read(args.read.open(traces)?)?;
    Ok(output::print(&report.to_text(&args.text.options()))?)
}
