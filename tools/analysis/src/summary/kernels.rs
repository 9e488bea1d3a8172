//! Kernels by name.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use kernscope_model::join::{Joined, JoinedOp};
use kernscope_trace::{OpKind, Shape};
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::KernelKind;
use crate::job_summary::{JobNode, JobSummary};
use crate::names::short_name;
use crate::stats::{median, percentile};
use crate::{ScopePath, Tally, demangle};

/// Every run of the kernels that have one name.
#[derive(Debug, Clone, Serialize)]
pub struct KernelRow {
    /// As the device reported it.
    pub name: String,
    /// The same, demangled if it was mangled.
    pub demangled: String,
    /// What the text form calls it.
    pub short_name: String,
    /// What it does, as far as its name shows.
    pub kind: KernelKind,
    /// How many runs, timed or not.
    pub count: u64,
    /// How many of them have no time.
    pub untimed_ops: u64,
    /// Their durations, added.
    pub sum_ns: u64,
    /// The part of `sum_ns` that ran on a CPU.
    pub cpu_ns: u64,
    /// The median duration.
    pub median_ns: u64,
    /// The duration that 99% of the runs do not exceed.
    pub p99_ns: u64,
    /// How it was launched, as far as is known, the commonest way first.
    pub shapes: Vec<LaunchShape>,
    /// The scopes that it is charged to, the longest total first.
    pub scopes: Vec<ScopeShare>,
    /// The functions that it is charged to, likewise. Empty if none of its runs has a stack.
    pub functions: Vec<ScopeShare>,
    /// Where the ops of programs that it ran were built.
    pub built_in: Vec<BuildSite>,
    /// The build scopes of those that were fused from several scopes.
    pub fused_from: Vec<ScopePath>,
}

/// One way in which a kernel was launched. Zero means unknown.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct LaunchShape {
    /// Blocks in the grid.
    pub grid: [u32; 3],
    /// Threads in a block.
    pub block: [u32; 3],
    /// Registers a thread.
    pub registers: u32,
    /// Shared memory a block.
    pub shared_bytes: u32,
    /// How many runs had this shape.
    pub count: u64,
}

/// One scope's part of a row, or one function's.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct ScopeShare {
    /// The scope.
    pub path: ScopePath,
    /// How many operations.
    pub count: u64,
    /// Their durations, added.
    pub sum_ns: u64,
}

/// A place in which an op of a program was built.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct BuildSite {
    /// The build scope, relative to where the build began.
    pub path: ScopePath,
    /// The source file. Empty if unknown.
    pub file: String,
    /// The source line, or 0.
    pub line: u32,
    /// The transforms that were unwrapped from a foreign name, such as `jvp`.
    pub tag: String,
}

impl LaunchShape {
    /// `None` if nothing is known of it.
    pub(crate) fn new(shape: Shape, count: u64) -> Option<Self> {
        let Shape { grid, block, registers, shared_bytes } = shape;
        (shape != Shape::default()).then_some(Self { grid, block, registers, shared_bytes, count })
    }
}

impl BuildSite {
    pub(crate) fn all_of<'a>(
        joined: &'a Joined,
        op: JoinedOp<'_>,
    ) -> impl Iterator<Item = Self> + use<'a> {
        let origin = op.origin().and_then(|origin| joined.origin(origin));
        origin.into_iter().flat_map(|origin| &origin.parts).map(|part| Self {
            path: joined.build_scopes.shared_path(joined.build_scope(part.scope)),
            file: part.file.clone(),
            line: part.line,
            tag: part.tag.clone(),
        })
    }
}

/// Operations by node of the job's tree.
#[derive(Default)]
pub(super) struct ScopeTallies {
    pub total: Tally,
    by_scope: BTreeMap<JobNode, Tally>,
}

impl ScopeTallies {
    pub fn add(&mut self, node: JobNode, tally: Tally) {
        self.total += tally;
        *self.by_scope.entry(node).or_default() += tally;
    }

    pub fn list(&self, summary: &JobSummary<'_>) -> Vec<ScopeShare> {
        let share = |(&node, tally): (&JobNode, &Tally)| ScopeShare {
            path: summary.scopes.shared_path(node),
            count: tally.ops,
            sum_ns: tally.sum_ns,
        };
        let mut shares: Vec<_> = self.by_scope.iter().map(share).collect();
        shares.sort_by_key(|share| Reverse(share.sum_ns));
        shares
    }
}

#[derive(Default)]
struct KernelTotals<'a> {
    name: &'a str,
    shares: ScopeTallies,
    functions: BTreeMap<ScopePath, Tally>,
    shapes: BTreeMap<Shape, u64>,
    built_in: BTreeSet<BuildSite>,
    fused_from: BTreeSet<ScopePath>,
    durations: Vec<u64>,
}

impl KernelTotals<'_> {
    fn into_row(mut self, summary: &JobSummary<'_>) -> KernelRow {
        let known = |(&shape, &count)| LaunchShape::new(shape, count);
        let mut shapes: Vec<_> = self.shapes.iter().filter_map(known).collect();
        shapes.sort_by_key(|shape| Reverse(shape.count));
        let share =
            |(path, tally): (_, Tally)| ScopeShare { path, count: tally.ops, sum_ns: tally.sum_ns };
        let mut functions: Vec<_> = self.functions.into_iter().map(share).collect();
        functions.sort_by_key(|share| Reverse(share.sum_ns));
        if functions.iter().all(|share| share.path.is_empty()) {
            functions.clear();
        }
        KernelRow {
            name: self.name.to_owned(),
            demangled: demangle(self.name).into_owned(),
            short_name: short_name(self.name),
            kind: KernelKind::of(self.name),
            count: self.shares.total.ops,
            untimed_ops: self.shares.total.ops - self.durations.len() as u64,
            sum_ns: self.shares.total.sum_ns,
            cpu_ns: self.shares.total.cpu_ns,
            median_ns: median(&mut self.durations),
            p99_ns: percentile(&mut self.durations, 99),
            shapes,
            scopes: self.shares.list(summary),
            functions,
            built_in: self.built_in.into_iter().collect(),
            fused_from: self.fused_from.into_iter().collect(),
        }
    }
}

pub(crate) fn rows(summary: &JobSummary<'_>) -> Vec<KernelRow> {
    let mut kernels: Vec<KernelTotals<'_>> = Vec::new();
    let mut by_name = FxHashMap::default();
    let mut by_group = Vec::new();
    for member in &summary.processes {
        let mut indices = vec![None; member.joined.group_count()];
        for group in member.groups() {
            let OpKind::Kernel(shape) = group.op.kind() else { continue };
            let index = *by_name.entry(group.op.name()).or_insert_with(|| {
                kernels.push(KernelTotals { name: group.op.name(), ..KernelTotals::default() });
                kernels.len() - 1
            });
            indices[group.op.group()] = Some(index);
            let kernel = &mut kernels[index];
            kernel.shares.add(member.job_nodes[group.op.scope().index()], group.tally);
            let function = launching_function(member.joined, group.op);
            *kernel.functions.entry(function).or_default() += group.tally;
            *kernel.shapes.entry(shape).or_default() += group.tally.ops;
            let sites: Vec<_> = BuildSite::all_of(member.joined, group.op).collect();
            if sites.iter().any(|site| site.path != sites[0].path) {
                kernel.fused_from.extend(sites.iter().map(|site| site.path.clone()));
            }
            kernel.built_in.extend(sites);
        }
        by_group.push(indices);
    }

    // This is the analysis's one allocation that grows with operations, so it has no slack.
    for kernel in &mut kernels {
        kernel.durations.reserve_exact(kernel.shares.total.ops as usize);
    }
    for (member, indices) in summary.processes.iter().zip(&by_group) {
        for op in member.joined.ops() {
            if let (Some(index), Some(duration_ns)) = (indices[op.group()], op.duration_ns()) {
                kernels[index].durations.push(duration_ns);
            }
        }
    }

    let mut rows: Vec<_> = kernels.into_iter().map(|kernel| kernel.into_row(summary)).collect();
    rows.sort_by(|a, b| b.sum_ns.cmp(&a.sum_ns).then_with(|| a.name.cmp(&b.name)));
    rows
}

/// The function to name beside a kernel. A native stack ends in the same few functions of a CUDA
/// binding for every kernel, so there it is the innermost of the user's.
fn launching_function(joined: &Joined, op: JoinedOp<'_>) -> ScopePath {
    let tree = &joined.functions;
    let users = tree.ancestors(op.function()).find(|&node| !tree.is_library(node));
    tree.shared_path(users.filter(|_| !joined.process.imported).unwrap_or(op.function()))
}
