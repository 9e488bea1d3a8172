//! Stacks that pass through the real cudarc, cuBLAS, driver and CUPTI.

use std::env;

use serde_json::Value;

use crate::check::{Check, Result, ensure, ensure_eq, observe};
use crate::library::Library;
use crate::machine::{self, bundled, kernscope, output_of};
use crate::trace::Report;

/// The example runs this many steps.
const STEPS: u64 = 5;
const TRACE: &str = "unannotated.kscope";

pub fn checks() -> Vec<Check> {
    vec![
        Check::new("functions-unannotated", || unannotated(&[])),
        Check::new("functions-sampled", || unannotated(&["--sample"])),
    ]
}

fn unannotated(flags: &[&str]) -> Result {
    Library::find("cublas")?;
    let mut folders: Vec<_> =
        env::var_os("LD_LIBRARY_PATH").iter().flat_map(env::split_paths).collect();
    folders.extend(machine::library_folders());
    let mut run = kernscope();
    run.args(["run", "-o", TRACE]).args(flags).arg("--").arg(bundled("bin/unannotated"));
    output_of(run.env("LD_LIBRARY_PATH", env::join_paths(folders)?))?;
    output_of(kernscope().args(["report", TRACE, "--functions", "--all-frames", "--all"]))?;

    let json = kernscope().args(["report", TRACE, "--format", "json"]).output()?.stdout;
    let json: Value = serde_json::from_slice(&json)?;
    let mut ops = Vec::new();
    for row in json["functions"].as_array().into_iter().flatten() {
        let names = row["path"].as_array().into_iter().flatten().filter_map(Value::as_str);
        let path = names.collect::<Vec<_>>().join("/");
        let count = row["device_ops"].as_u64().unwrap_or(0);
        if count > 0 && flags.is_empty() {
            observe!("{path}: {count} operations, {} ns", row["device_ns"]);
        }
        ops.push((path, count));
    }
    let ops_of = |path: &str| ops.iter().find(|row| row.0 == path).map_or(0, |row| row.1);

    let report = Report::of(TRACE)?;
    report.ensure_whole()?;
    ensure_eq!(ops_of("main"), report.count("/totals/ops")?);
    ensure_eq!(ops_of("main/Network::forward/Network::activate"), STEPS);
    let products = ops_of("main/Network::forward/Network::project");
    ensure!(products >= STEPS, "{STEPS} matrix products gave {products} operations");
    if !flags.is_empty() && !machine::is_fake() {
        observe!(
            "{} samples, of {} ns",
            report.count("/sampled/samples")?,
            report.count("/sampled/total_ns")?
        );
    }
    Ok(())
}
