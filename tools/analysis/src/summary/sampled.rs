//! What the CPU was running, by scope and while the devices had nothing to do.

use kernscope_model::join::{FunctionNode, Joined, JoinedSample};
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::ScopePath;
use crate::job_summary::{JobNode, JobSummary, ProcessSummary};
use crate::stats::add;

/// The CPU samples of a job. Every time in it is an estimate of CPU time, added over threads.
#[derive(Debug, Default, Clone, PartialEq, Eq, Serialize)]
pub struct Sampled {
    /// How many samples there are.
    pub samples: u64,
    /// Their time.
    pub total_ns: u64,
    /// The part that a pool's threads ran, and that is charged to the thread that started them.
    pub inferred_ns: u64,
    /// What is inside each scope's self time, the most first. The empty path is unannotated code.
    pub scopes: Vec<SampledScope>,
    /// What ran between a process's first device operation and its last, while none was running.
    pub device_idle: Breakdown,
}

/// The samples whose innermost scope is one path.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct SampledScope {
    /// The scope.
    pub path: ScopePath,
    /// Its samples.
    #[serde(flatten)]
    pub breakdown: Breakdown,
}

/// Some samples, by the function that each was in.
#[derive(Debug, Default, Clone, PartialEq, Eq, Serialize)]
pub struct Breakdown {
    /// Their time.
    pub sampled_ns: u64,
    /// The most time first. They add up to `sampled_ns`.
    pub functions: Vec<SampledFunction>,
}

/// The samples in one of the user's functions, or in a library function that it called.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct SampledFunction {
    /// A path of `functions`, or the empty one.
    pub path: ScopePath,
    /// Their time.
    pub sampled_ns: u64,
}

type ByFunction = FxHashMap<FunctionNode, u64>;

/// `None` if no process was sampled.
pub(crate) fn add_up(summary: &JobSummary<'_>) -> Option<Sampled> {
    if !summary.processes.iter().any(|member| member.joined.is_sampled()) {
        return None;
    }
    let mut sampled = Sampled::default();
    let mut scopes = FxHashMap::<JobNode, Breakdown>::default();
    for member in &summary.processes {
        let gaps = if member.joined.selection.is_by_scope() { Vec::new() } else { gaps(member) };
        let mut by_scope = FxHashMap::<JobNode, ByFunction>::default();
        let mut idle = ByFunction::default();
        for sample in member.joined.samples() {
            sampled.samples += 1;
            add(&mut sampled.total_ns, sample.cpu_ns);
            add(&mut sampled.inferred_ns, if sample.inferred { sample.cpu_ns } else { 0 });
            let function = entry_point(member.joined, &sample);
            let in_scope = by_scope.entry(member.job_nodes[sample.scope.index()]).or_default();
            add(in_scope.entry(function).or_default(), sample.cpu_ns);
            let next = gaps.partition_point(|&(_, end_ns)| end_ns <= sample.time_ns);
            if gaps.get(next).is_some_and(|&(start_ns, _)| start_ns <= sample.time_ns) {
                add(idle.entry(function).or_default(), sample.cpu_ns);
            }
        }
        for (scope, by_function) in by_scope {
            scopes.entry(scope).or_default().extend(member.joined, by_function);
        }
        sampled.device_idle.extend(member.joined, idle);
    }
    sampled.device_idle.merge_and_sort();
    for (node, mut breakdown) in scopes {
        breakdown.merge_and_sort();
        sampled.scopes.push(SampledScope { path: summary.scopes.shared_path(node), breakdown });
    }
    sampled.scopes.sort_by(|a, b| {
        b.breakdown.sampled_ns.cmp(&a.breakdown.sampled_ns).then_with(|| a.path.cmp(&b.path))
    });
    Some(sampled)
}

/// The sample's function, or the outermost of the library functions that end its path.
fn entry_point(joined: &Joined, sample: &JoinedSample) -> FunctionNode {
    let tree = &joined.functions;
    let in_library = tree.ancestors(sample.function).take_while(|&node| tree.is_library(node));
    in_library.last().unwrap_or(sample.function)
}

/// The intervals between the process's device operations, in time order.
fn gaps(member: &ProcessSummary<'_>) -> Vec<(i64, i64)> {
    let mut busy: Vec<_> =
        member.ops().filter_map(|(op, _)| op.start_ns().zip(op.end_ns())).collect();
    busy.sort_unstable();
    let mut gaps = Vec::new();
    let mut busy_until_ns = busy.first().map_or(0, |first| first.1);
    for (start_ns, end_ns) in busy {
        if start_ns > busy_until_ns {
            gaps.push((busy_until_ns, start_ns));
        }
        busy_until_ns = busy_until_ns.max(end_ns);
    }
    gaps
}

impl Breakdown {
    fn extend(&mut self, joined: &Joined, by_function: ByFunction) {
        for (node, sampled_ns) in by_function {
            add(&mut self.sampled_ns, sampled_ns);
            let path = joined.functions.shared_path(node);
            self.functions.push(SampledFunction { path, sampled_ns });
        }
    }

    /// Merges the functions that several processes have.
    fn merge_and_sort(&mut self) {
        self.functions.sort_by(|a, b| a.path.cmp(&b.path));
        self.functions.dedup_by(|later, first| {
            let is_same = later.path == first.path;
            add(&mut first.sampled_ns, if is_same { later.sampled_ns } else { 0 });
            is_same
        });
        self.functions.sort_by_key(|function| std::cmp::Reverse(function.sampled_ns));
    }
}
