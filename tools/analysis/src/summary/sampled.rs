//! What the CPU was running, by scope and while the devices had nothing to do.

use kernscope_model::join::{FunctionNode, Joined, JoinedSample, ScopeTree};
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::library_scopes::{self, ByScope};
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
    /// A path of `functions`, one that goes further into a library, or the empty one.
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
        let joined = member.joined;
        let mut by_scope = ByScope::default();
        let mut idle = ByFunction::default();
        for sample in joined.samples() {
            sampled.samples += 1;
            add(&mut sampled.total_ns, sample.cpu_ns);
            add(&mut sampled.inferred_ns, if sample.inferred { sample.cpu_ns } else { 0 });
            let function = entry_point(joined, &sample);
            add(
                by_scope.entry(sample.scope).or_default().entry(function).or_default(),
                sample.cpu_ns,
            );
            let next = gaps.partition_point(|&(_, end_ns)| end_ns <= sample.time_ns);
            if gaps.get(next).is_some_and(|&(start_ns, _)| start_ns <= sample.time_ns) {
                add(idle.entry(function).or_default(), sample.cpu_ns);
            }
        }
        let mut add_to_scopes = |tree: &ScopeTree<_>, by_scope: ByScope| {
            for (scope, by_function) in by_scope {
                scopes
                    .entry(member.job_nodes[scope.index()])
                    .or_default()
                    .extend(tree, by_function);
            }
        };
        let of_libraries = library_scopes::find(joined);
        if !of_libraries.is_empty() && !by_scope.is_empty() {
            let (tree, divided) = library_scopes::divide(joined, &of_libraries);
            add_to_scopes(&tree, divided);
            by_scope.retain(|scope, _| !of_libraries.contains(scope));
        }
        add_to_scopes(&joined.functions, by_scope);
        sampled.device_idle.extend(&joined.functions, idle);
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
    fn extend(&mut self, tree: &ScopeTree<FunctionNode>, by_function: ByFunction) {
        for (node, sampled_ns) in by_function {
            add(&mut self.sampled_ns, sampled_ns);
            let path = tree.shared_path(node);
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
