//! Declared work on a real graph: it counts once for each replay, and never for the capture.

use kernscope::{counter, range};
use serde_json::{Value, json};

use crate::check::{Check, Result, ensure, ensure_eq, observe};
use crate::gpu::{Graph, Stream, milliseconds};
use crate::trace::{Report, measure, record};

const FLOPS: u64 = 3_000_000_000;
const BYTES: u64 = 1_000_000;
const REPLAYS: u64 = 5;

pub fn checks() -> Vec<Check> {
    vec![
        Check::new("work-graph", replays),
        Check::new("work-graph-child", children),
        Check::new("work-graph-measure", measured).env("KERNSCOPE_CUDA_DETACH", "never"),
    ]
}

/// Captures two calls of `mlp`. Each has a kernel of 1 ms, and one of 2 ms in `mlp/act`.
fn build(stream: Stream) -> Result<Graph> {
    let _setup = range!("setup");
    stream.capture(|| {
        (0..2).try_for_each(|_| {
            let _mlp = range!("mlp", flops = FLOPS, dtype = "bf16");
            stream.spin(milliseconds(1))?;
            let _act = range!("act", flops = 1, bytes = BYTES);
            stream.spin(milliseconds(2))
        })
    })
}

fn scope<'a>(report: &'a Report, path: &[&str]) -> Result<&'a Value> {
    let row = report.rows("scopes").find(|row| row["path"] == json!(path));
    row.ok_or_else(|| format!("the report has no scope {path:?}").into())
}

fn amounts(report: &Report, path: &[&str]) -> Result<[Option<u64>; 2]> {
    let row = scope(report, path)?;
    Ok(["flops", "bytes"].map(|key| row[key].as_u64()))
}

fn replays() -> Result {
    let stream = Stream::open()?;
    let (report, _) = record("work", || {
        let executable = build(stream)?.instantiate()?;
        (0..REPLAYS).try_for_each(|replay| {
            let _decode = range!("decode");
            counter!("replay", replay);
            stream.replay(executable)
        })
    })?;
    let mlp = scope(&report, &["decode", "mlp"])?;
    observe!("decode/mlp: {} FLOPs in {} ns, {}", mlp["flops"], mlp["device_ns"], mlp["rates"]);
    for peaks in report.rows("peaks") {
        observe!("peaks: {peaks}");
    }
    report.ensure_whole()?;
    let calls = 2 * REPLAYS;
    ensure_eq!(amounts(&report, &["decode"])?, [Some(calls * FLOPS), Some(calls * BYTES)]);
    ensure_eq!(amounts(&report, &["decode", "mlp", "act"])?, [Some(calls), Some(calls * BYTES)]);
    ensure_eq!(amounts(&report, &["setup"])?, [None, None]);
    // 3 GFLOP in 3 ms.
    let rate = mlp["rates"]["flops_per_s"].as_f64().unwrap_or_default();
    ensure!((0.9e12..1.05e12).contains(&rate), "the rate is {rate} FLOP/s, expected 1e12");
    let counter = report.rows("counters").find(|row| row["name"] == "replay");
    ensure_eq!(counter.map(|row| &row["count"]), Some(&json!(REPLAYS)));
    Ok(())
}

fn children() -> Result {
    let stream = Stream::open()?;
    let (report, _) = record("work-child", || {
        let (child, parent) = (build(stream)?, stream.gpu.empty_graph()?);
        (0..3).try_for_each(|_| parent.add_child(child))?;
        let _decode = range!("decode");
        stream.replay(parent.instantiate()?)
    })?;
    observe!("three copies of a child graph: {:?}", amounts(&report, &["decode"])?);
    ensure_eq!(amounts(&report, &["decode"])?, [Some(6 * FLOPS), Some(6 * BYTES)]);
    Ok(())
}

/// The graph is built while nothing records.
fn measured() -> Result {
    let _profiler = kernscope::init();
    let stream = Stream::open()?;
    let executable = build(stream)?.instantiate()?;
    let measured = measure(|| (0..REPLAYS).try_for_each(|_| stream.replay(executable)))?;
    observe!("measure: {:?} in {:?}, {}", measured.work(), measured.total(), measured.rates());
    ensure_eq!(measured.work().flops, Some(2 * REPLAYS * FLOPS));
    Ok(())
}
