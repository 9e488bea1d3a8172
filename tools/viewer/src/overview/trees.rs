//! The report's trees, as lists of rows that name their parents.

use kernscope_analysis::{FunctionRow, ScopePath, ScopeRow};
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::describe::source_line;

/// A tree keeps this many rows, the heaviest.
pub(super) const MAX_SCOPES: usize = 20_000;

/// A scope, an operator or a function.
#[derive(Default, Serialize)]
pub(super) struct Scope<'a> {
    /// The index of an earlier row.
    parent: Option<usize>,
    name: &'a str,
    color: Option<u32>,
    source: Option<String>,
    calls: u64,
    host: u64,
    host_self: u64,
    /// CPU time, estimated from samples.
    sampled: u64,
    sampled_self: u64,
    ops: u64,
    device: u64,
    device_self: u64,
    /// The parts of the last two that ran on a CPU.
    cpu: u64,
    cpu_self: u64,
    /// The device time of the backward operators whose forward operator ran in it.
    backward: u64,
    /// Of one call's host time.
    median: Option<u64>,
    p99: Option<u64>,
    max: Option<u64>,
    work: Option<Work>,
}

/// Amounts and not rates, so that the page can add the rows that have one name.
#[derive(Serialize)]
struct Work {
    flops: f64,
    bytes: f64,
    items: f64,
    /// The time that its rates are over.
    time: u64,
    /// Its share of the peak that bounds it.
    roof: Option<f64>,
}

impl Work {
    fn of(row: &ScopeRow) -> Option<Self> {
        let rates = row.rates?;
        let [flops, bytes, items] =
            [row.flops, row.bytes, row.items].map(|it| it.unwrap_or(0) as f64);
        Some(Self { flops, bytes, items, time: rates.time_ns, roof: rates.roof.map(|it| it.share) })
    }
}

pub(super) fn of_scopes(rows: &[ScopeRow]) -> Vec<Scope<'_>> {
    let rows = rows.iter().map(|row| {
        let scope = Scope {
            source: source_line(&row.file, row.line),
            calls: row.calls,
            host: row.host_ns,
            host_self: row.host_self_ns,
            ops: row.device_ops,
            device: row.device_ns,
            device_self: row.device_self_ns,
            cpu: row.cpu_ns,
            cpu_self: row.cpu_self_ns,
            backward: row.backward_ns,
            median: row.median_ns,
            p99: row.p99_ns,
            max: row.max_ns,
            work: Work::of(row),
            ..Scope::default()
        };
        (&row.path, scope)
    });
    tree(rows.collect())
}

pub(super) fn of_functions(rows: &[FunctionRow]) -> Vec<Scope<'_>> {
    // By node: the host time and the time on CPU streams of its children.
    let mut children = FxHashMap::<_, (u64, u64)>::default();
    for row in rows {
        let (host, cpu) = children.entry(row.path.parent().node_index()).or_default();
        (*host, *cpu) =
            (host.saturating_add(row.host_ns.unwrap_or(0)), cpu.saturating_add(row.cpu_ns));
    }
    let rows = rows.iter().map(|row| {
        let host = row.host_ns.unwrap_or(0);
        let (host_below, cpu_below) =
            children.get(&row.path.node_index()).copied().unwrap_or_default();
        let scope = Scope {
            source: source_line(&row.file, row.line),
            calls: row.calls.unwrap_or(0),
            host,
            host_self: host.saturating_sub(host_below),
            sampled: row.sampled_ns.unwrap_or(0),
            sampled_self: row.sampled_self_ns.unwrap_or(0),
            ops: row.device_ops,
            device: row.device_ns,
            device_self: row.device_self_ns,
            cpu: row.cpu_ns,
            cpu_self: row.cpu_ns.saturating_sub(cpu_below),
            backward: row.backward_ns,
            ..Scope::default()
        };
        (&row.path, scope)
    });
    tree(rows.collect())
}

/// Names the heaviest [`MAX_SCOPES`] rows and links them to their parents, which come first. A parent
/// weighs no less than its child, so it stays.
fn tree<'a>(mut rows: Vec<(&'a ScopePath, Scope<'a>)>) -> Vec<Scope<'a>> {
    rows.sort_by_key(|(_, row)| {
        std::cmp::Reverse(row.host.saturating_add(row.device).saturating_add(row.sampled))
    });
    let left_out = rows.split_off(rows.len().min(MAX_SCOPES));
    rows.sort_by_key(|(path, _)| path.len());

    let mut positions = FxHashMap::default();
    let mut scopes = Vec::new();
    for (path, row) in rows {
        positions.insert(path.node_index(), scopes.len());
        scopes.push(Scope {
            parent: positions.get(&path.parent().node_index()).copied(),
            name: path.last().unwrap_or_default(),
            color: path.site().and_then(|site| site.color),
            ..row
        });
    }
    scopes.extend(remainder(&left_out));
    scopes
}

/// One row for the outermost scopes that are left out, whose time would seem to have no scope.
fn remainder(left_out: &[(&ScopePath, Scope<'_>)]) -> Option<Scope<'static>> {
    let outermost = || left_out.iter().filter(|(path, _)| path.len() == 1);
    let sum = |figure: fn(&Scope<'_>) -> u64| {
        outermost().map(|(_, row)| figure(row)).fold(0, u64::saturating_add)
    };
    let (host, device, cpu) = (sum(|row| row.host), sum(|row| row.device), sum(|row| row.cpu));
    outermost().next().map(|_| Scope {
        name: "(lighter scopes)",
        calls: sum(|row| row.calls),
        host,
        host_self: host,
        sampled: sum(|row| row.sampled),
        sampled_self: sum(|row| row.sampled),
        ops: sum(|row| row.ops),
        device,
        device_self: device,
        cpu,
        cpu_self: cpu,
        ..Scope::default()
    })
}
