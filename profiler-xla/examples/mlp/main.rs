//! Builds a small MLP as StableHLO in annotated functions, runs it on XLA's CPU plugin, checks the
//! numbers and prints the report.
//!
//! ```sh
//! cargo run -p kernscope-xla --example mlp -- PLUGIN.so mlp.kscope [--markers]
//! ```

mod graph;
mod model;
#[allow(dead_code, reason = "the crate's tests use the rest")]
mod pjrt;
#[allow(dead_code, unused_imports, reason = "the library uses the rest")]
#[path = "../../src/sys/mod.rs"]
mod sys;

use std::error::Error;
use std::process::ExitCode;

use kernscope::{Session, range, step};
use kernscope_xla::Plugin;

const STEPS: u64 = 20;

fn run(plugin: &str, trace: &str, markers: bool) -> Result<(), Box<dyn Error>> {
    #[allow(unsafe_code, reason = "a plugin is native code")]
    // SAFETY: the user names a PJRT plugin, and its table is never freed.
    let (plugin, client) = unsafe {
        let plugin = Plugin::load(plugin)?;
        (plugin, pjrt::Client::new(plugin.api(), 1)?)
    };
    if markers {
        plugin.enable_markers()?;
    }
    // The annotations run here, once, before anything is recorded.
    let program = model::stablehlo(markers);
    let arguments = model::arguments();

    let session = Session::start(trace)?;
    let (executable, buffers) = {
        let _range = range!("setup");
        let buffers = arguments.iter().map(|matrix| client.upload(0, &matrix.data, matrix.shape));
        (client.compile(&program)?, buffers.collect::<Result<Vec<_>, _>>()?)
    };
    let mut output = Vec::new();
    for i in 0..STEPS {
        let _step = step!("infer", i);
        output = executable.run(&[&buffers])?[0].download()?;
    }
    let recording = session.stop()?;

    let error = model::largest_error(&arguments, &output);
    if error.is_nan() || error > 1e-4 {
        return Err(format!("XLA's output differs from plain Rust's by {error}").into());
    }
    println!("XLA's output is within {error:.1e} of plain Rust's.\n\n{}", recording.report()?);
    Ok(())
}

fn main() -> ExitCode {
    let args: Vec<_> = std::env::args().skip(1).collect();
    let outcome = match args.as_slice() {
        [plugin, trace] => run(plugin, trace, false),
        [plugin, trace, flag] if flag == "--markers" => run(plugin, trace, true),
        _ => Err("usage: mlp PLUGIN.so OUT.kscope [--markers]".into()),
    };
    outcome
        .inspect_err(|error| eprintln!("{error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
