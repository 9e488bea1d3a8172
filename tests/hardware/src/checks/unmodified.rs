//! `kernscope run` on programs that know nothing of kernscope.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

use serde_json::Value;

use crate::check::{Check, Result, SKIP_STATUS, Skip, ensure, ensure_eq, observe};
use crate::machine::{self, kernscope, output_of, python, run_python};
use crate::trace::Report;

/// How often each program repeats its work.
const STEPS: u64 = 5;
/// Two runs differ by the GPU's clocks, so a kernel's time may differ by this much.
const TIME_TOLERANCE: f64 = 0.2;
/// Kernels that take less than this in all are too short to compare.
const MIN_COMPARED_NS: u64 = 200_000;

pub fn checks() -> Vec<Check> {
    let checks = [
        Check::new("run-nvcc", cuda_c),
        Check::new("run-torch", torch),
        Check::new("run-torch-operators", torch_operators),
        Check::new("run-torch-profiler-clash", torch_profiler_clash),
        Check::new("run-torch-triton", triton),
        Check::new("run-jax", jax),
    ];
    checks.map(|check| check.timeout_seconds(75)).into()
}

/// Records `program` with these flags of `run`, and returns the report.
fn record(flags: &[&str], program: &Command) -> Result<Report> {
    let mut run = kernscope();
    run.arg("run").args(flags).arg("--").arg(program.get_program()).args(program.get_args());
    // Naming the platform keeps JAX from looking for other devices, and from falling back to the CPU.
    run.env("JAX_PLATFORMS", "cuda").env("XLA_PYTHON_CLIENT_PREALLOCATE", "false");
    let (status, _) = machine::run(&mut run)?;
    if status.code() == Some(SKIP_STATUS.into()) {
        return Err(Skip("Python lacks a package that this check needs".into()).into());
    }
    ensure!(status.success(), "kernscope run ended with {status}");
    let report = Report::of("run.kscope")?;
    let classes = ["launch", "program", "no_scope", "no_launch"];
    let ops = classes.map(|class| report.count(&format!("/attribution/{class}/ops")).ok());
    observe!("operations by {classes:?}: {:?}", ops.map(Option::unwrap_or_default));
    Ok(report)
}

fn script(function: &str) -> Result<Command> {
    python("unmodified.py", function)
}

/// The count and the time of each kernel.
fn kernels<'a>(rows: impl Iterator<Item = (&'a str, &'a Value)>) -> BTreeMap<String, [u64; 2]> {
    let mut kernels = BTreeMap::<_, [u64; 2]>::new();
    for (name, row) in rows {
        // Demanglers differ in their spaces.
        let total = kernels.entry(name.replace(' ', "")).or_default();
        for (total, key) in total.iter_mut().zip(["count", "sum_ns"]) {
            *total += row[key].as_u64().unwrap_or(0);
        }
    }
    kernels
}

fn kernels_of(report: &Report) -> BTreeMap<String, [u64; 2]> {
    kernels(report.rows("kernels").map(|row| (row["name"].as_str().unwrap_or_default(), row)))
}

/// The paths of the scopes that have device operations of their own.
fn scopes_with_work(report: &Report) -> Vec<String> {
    let rows = report.rows("scopes").filter(|row| row["device_self_ops"].as_u64() > Some(0));
    let names = |row: &Value| {
        let names = row["path"].as_array().into_iter().flatten().filter_map(Value::as_str);
        names.collect::<Vec<_>>().join("/")
    };
    rows.map(names).collect()
}

fn cuda_c() -> Result {
    if machine::is_fake() {
        return Err(Skip("nvcc's programs don't run on the fake libraries".into()).into());
    }
    fs::write("program.cu", include_str!("unmodified.cu"))?;
    let is_found = |nvcc: &&str| Command::new(nvcc).arg("--version").output().is_ok();
    let nvcc = ["nvcc", "/usr/local/cuda/bin/nvcc"].into_iter().find(is_found);
    let nvcc = nvcc.ok_or(Skip("nvcc is not installed".into()))?;
    output_of(Command::new(nvcc).args(["-arch=native", "program.cu", "-o", "program", "-ldl"]))?;
    let report = record(&[], &Command::new("./program"))?;
    fs::remove_file("program")?;
    observe!("kernels: {:?}", kernels_of(&report));
    report.ensure_whole()?;
    let ops = ["load", "solve", "solve/shift"].map(|path| report.device_work(path).0);
    ensure_eq!(ops, [1, 2 * STEPS, STEPS]);
    Ok(())
}

/// The names, counts and times of the kernels equal torch.profiler's, from a second run.
fn torch() -> Result {
    let report = record(&[], &script("train")?)?;
    run_python(&mut script("torch_profiled")?)?;
    let profiled: BTreeMap<String, Value> = serde_json::from_slice(&fs::read("kernels.json")?)?;
    let theirs = kernels(profiled.iter().map(|(name, row)| (name.as_str(), row)));
    let ours = kernels_of(&report);
    let [our_total, their_total] = [&ours, &theirs].map(|kernels| {
        kernels.values().fold((0, 0), |total, [count, ns]| (total.0 + count, total.1 + ns))
    });
    observe!("kernels and nanoseconds: ours {our_total:?}, torch.profiler's {their_total:?}");
    let mut differences = 0;
    for name in ours.keys().filter(|name| !theirs.contains_key(*name)) {
        println!("only we have {name}");
        differences += 1;
    }
    for (name, &[count, ns]) in &theirs {
        let [our_count, our_ns] = ours.get(name).copied().unwrap_or_default();
        let is_off =
            ns >= MIN_COMPARED_NS && our_ns.abs_diff(ns) as f64 > TIME_TOLERANCE * ns as f64;
        if our_count != count || is_off {
            println!("{name}: {our_count} in {our_ns} ns, against {count} in {ns} ns");
            differences += 1;
        }
    }
    observe!("{differences} differences among {} names", theirs.len());
    report.ensure_whole()?;
    for path in ["train/forward", "train/update"] {
        ensure!(report.device_work(path).0 >= STEPS, "{path} lacks its kernels");
    }
    ensure!(!theirs.is_empty() && differences == 0, "the kernels differ from torch.profiler's");
    Ok(())
}

fn torch_operators() -> Result {
    let report = record(&["--pytorch"], &script("train")?)?;
    let scopes = scopes_with_work(&report);
    observe!("{} scopes have operations, such as {:?}", scopes.len(), scopes.first());
    report.ensure_whole()?;
    ensure!(report.device_work("train/forward/aten::linear").0 >= STEPS, "aten::linear has none");
    Ok(())
}

/// The program must survive, and either we have its kernels or the report says who took them.
fn torch_profiler_clash() -> Result {
    let report = record(&[], &script("torch_profiled")?)?;
    let explained = report.says("profiler") || report.says("another tool");
    let theirs = fs::read_to_string("kernels.json")?.matches("count").count();
    let ours = kernels_of(&report).len();
    observe!("we have {ours} kernel names and torch.profiler has {theirs}; explained: {explained}");
    if explained { Ok(()) } else { report.ensure_whole() }
}

fn triton() -> Result {
    let report = record(&[], &script("triton_add")?)?;
    let kernel = kernels_of(&report).get("add_kernel").copied().unwrap_or_default();
    observe!("add_kernel ran {} times, in {} ns", kernel[0], kernel[1]);
    report.ensure_whole()?;
    ensure_eq!([kernel[0], report.device_work("add").0], [STEPS; 2]);
    Ok(())
}

fn jax() -> Result {
    let report = record(&[], &script("jax_model")?)?;
    let scopes = scopes_with_work(&report);
    observe!("scopes with operations: {scopes:?}");
    for name in ["encoder", "decoder"] {
        let path = format!("jit(model)/{name}");
        ensure!(report.device_work(&path).0 >= STEPS, "{path} lacks its kernels");
    }
    report.ensure_whole()
}
