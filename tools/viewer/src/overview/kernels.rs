//! The report's kernels, for the page's table.

use kernscope_analysis::{KernelKind, KernelRow, LaunchShape, ScopeShare};
use serde::Serialize;

use crate::distribution::Distribution;

/// The table keeps this many kernels, the heaviest.
pub(super) const MAX_KERNELS: usize = 5000;

/// A kernel lists this many of its scopes, the heaviest.
const MAX_SCOPES: usize = 30;

#[derive(Serialize)]
pub(super) struct Kernel<'a> {
    name: &'a str,
    full_name: &'a str,
    kind: KernelKind,
    count: u64,
    untimed: u64,
    sum: u64,
    /// The part of `sum` that ran on a CPU.
    cpu: u64,
    median: u64,
    p99: u64,
    distribution: &'a Distribution,
    /// The commonest.
    shape: Option<&'a LaunchShape>,
    scopes: &'a [ScopeShare],
    /// How many scopes there are, listed or not.
    scope_count: usize,
}

pub(super) fn table<'a>(
    rows: &'a [KernelRow],
    distributions: &'a [Distribution],
) -> Vec<Kernel<'a>> {
    let kernel = |(row, distribution): (&'a KernelRow, _)| Kernel {
        name: &row.short_name,
        full_name: &row.demangled,
        kind: row.kind,
        count: row.count,
        untimed: row.untimed_ops,
        sum: row.sum_ns,
        cpu: row.cpu_ns,
        median: row.median_ns,
        p99: row.p99_ns,
        distribution,
        shape: row.shapes.first(),
        scopes: &row.scopes[..row.scopes.len().min(MAX_SCOPES)],
        scope_count: row.scopes.len(),
    };
    rows.iter().zip(distributions).take(MAX_KERNELS).map(kernel).collect()
}
