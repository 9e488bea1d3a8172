//! The three versions as a table, and a paired comparison of the last two.

use std::process::ExitCode;

use kernscope::bench::{Bench, Table};
use kernscope_matmul_example::{Matmul, Result};

fn run() -> Result {
    let matmul = Matmul::new()?;
    let bench = Bench::new().noise(0.01);
    let mut benchmarks = Vec::new();
    for version in &matmul.versions {
        benchmarks.push(bench.run(version.name, || matmul.launch(version))?);
    }
    println!("{}\n", Table::new(&benchmarks));

    let [_, base, new] = &matmul.versions;
    let comparison =
        bench.compare((base.name, || matmul.launch(base)), (new.name, || matmul.launch(new)))?;
    println!("{comparison}");
    Ok(())
}

fn main() -> ExitCode {
    let Err(error) = run() else { return ExitCode::SUCCESS };
    eprintln!("error: {error}");
    ExitCode::FAILURE
}
