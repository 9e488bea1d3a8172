//! `kernscope run`.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, ExitStatus};
use std::time::SystemTime;

use crate::exit::{self, Result};
use crate::inputs::ReadArgs;
use crate::output::{self, TextArgs};

/// Record a program that calls kernscope::init(), then report
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  kernscope run -o run.kscope -- cargo run --release
  kernscope run -o 'job/rank{rank}.kscope' -- mpirun -n 8 ./train

The exit status is the program's, or 2 if it succeeded and left no trace.")]
pub struct Args {
    /// Where to record; {pid}, {rank} and {host} expand
    #[arg(short, long, value_name = "FILE", default_value = "run.kscope")]
    output: PathBuf,
    #[command(flatten)]
    text: TextArgs,
    /// The program and its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

pub fn run(args: Args) -> Result {
    // The program may change its directory before it starts recording.
    let output = std::path::absolute(&args.output)?;
    if let Some(folder) = output.ancestors().skip(1).find(|folder| !has_placeholder(folder)) {
        std::fs::create_dir_all(folder)
            .map_err(|error| format!("cannot create {}: {error}", folder.display()))?;
    }
    let before = traces(&output);

    // Ctrl-C reaches the program too. Outliving it lets us report on what it recorded.
    let handler = signal_hook::flag::register(signal_hook::consts::SIGINT, Default::default());
    let (program, arguments) = args.command.split_first().ok_or("no program was given")?;
    let status = Command::new(program)
        .args(arguments)
        .env("KERNSCOPE_OUT", &output)
        .status()
        .map_err(|error| format!("cannot run {}: {error}", program.display()))?;
    if handler.is_ok() {
        let always = std::sync::Arc::new(true.into());
        signal_hook::flag::register_conditional_default(signal_hook::consts::SIGINT, always)?;
    }

    let written: Vec<_> = traces(&output).difference(&before).map(|file| file.0.clone()).collect();
    let reported = if written.is_empty() {
        Err(format!(
            "{} wrote no trace to {}. Put `let _profiler = kernscope::init();` at the top of its main.",
            program.display(),
            args.output.display(),
        )
        .into())
    } else {
        report(&written, &args.text)
    };
    let failure = reported.err().map(|error| exit::fail(&error));
    Ok(failure.filter(|_| status.success()).unwrap_or_else(|| exit_code(status)))
}

fn report(traces: &[PathBuf], text: &TextArgs) -> Result<()> {
    let report = super::report::read(ReadArgs::default().open(traces)?)?;
    Ok(output::print(&report.to_text(&text.options()))?)
}

const PLACEHOLDERS: [&str; 3] = ["{pid}", "{rank}", "{host}"];

fn has_placeholder(path: &Path) -> bool {
    path.to_str().is_some_and(|path| PLACEHOLDERS.iter().any(|name| path.contains(name)))
}

/// The files that `output` can expand to, each with what tells that it has been written again.
fn traces(output: &Path) -> BTreeSet<(PathBuf, Option<SystemTime>, u64)> {
    let paths = match output.to_str() {
        Some(text) if has_placeholder(output) => {
            let wildcard = |pattern: String, name| pattern.replace(name, "?*");
            let pattern = PLACEHOLDERS.into_iter().fold(glob::Pattern::escape(text), wildcard);
            glob::glob(&pattern).into_iter().flatten().flatten().collect()
        }
        _ => vec![output.to_owned()],
    };
    let stamped = |path: PathBuf| {
        let file = path.metadata().ok().filter(|file| file.is_file())?;
        Some((path, file.modified().ok(), file.len()))
    };
    paths.into_iter().filter_map(stamped).collect()
}

/// The status as a shell would give it.
fn exit_code(status: ExitStatus) -> ExitCode {
    #[cfg(unix)]
    if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
        return ExitCode::from(128_u8.saturating_add(signal as u8));
    }
    ExitCode::from(status.code().and_then(|code| u8::try_from(code).ok()).unwrap_or(u8::MAX))
}
