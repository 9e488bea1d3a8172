//! What to try, and why.
//!
//! A rule looks at one process at a time and gives at most one finding for it. Each fires only
//! above a share of the time that it is about, so that a healthy run has none.

mod below_roof;
pub(crate) mod blame;
mod failed_launches;
mod gaps;
pub(crate) mod host_side;
mod kernels;
mod outlier_scopes;
pub(crate) mod queued;
mod rule;
mod rules;
mod slow_steps;
mod stake;
mod throttled;
mod unexplained;
mod warm_up;

use std::cmp::Reverse;

use kernscope_model::dependencies::Graph;
use kernscope_model::join::{JoinedOp, NodeId, ScopeNode, ScopeTree};
use kernscope_trace::{Process, Producer};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;

pub use self::rule::Rule;
use crate::job_summary::{JobSummary, ProcessSummary, inclusive};
use crate::stats::ratio;
use crate::text::format::{percent, tail, time};
use crate::work::UnderRoof;
use crate::{DeviceRow, Report, ScopePath};

/// Less time than this is not worth a change to the program.
const MIN_COST_NS: u64 = 1_000_000;
/// If warm-up takes this share of the idle time, `idle-gap` has nothing to add.
const WARM_UP_SHARE_OF_IDLE: f64 = 0.75;

/// One thing that is worth trying. Where a rule fires on several ranks, this is the worst of them.
#[derive(Debug, Clone, Serialize)]
pub struct Finding {
    /// Which rule fired.
    pub rule: Rule,
    /// The time at stake. The times of different findings may overlap.
    pub cost_ns: u64,
    /// The evidence, in sentences that name the scope.
    pub message: String,
    /// What to try.
    pub remedy: String,
    /// The scope that is most to blame. Empty if none is.
    pub scope: ScopePath,
    /// That scope's source file. Empty if unknown.
    pub file: String,
    /// Its source line, or 0.
    pub line: u32,
    /// Every rank on which the rule fired.
    pub ranks: Vec<u32>,
    /// Where to look on a timeline.
    pub window: Window,
}

/// An interval of one rank, from the job's start.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
pub struct Window {
    /// The rank.
    pub rank: u32,
    /// Where it begins.
    pub start_ns: u64,
    /// Where it ends.
    pub end_ns: u64,
}

/// A finding in the terms of one process.
struct ProcessFinding {
    rule: Rule,
    cost_ns: u64,
    scope: ScopeNode,
    /// On the process's clock.
    window: (i64, i64),
    message: String,
    remedy: &'static str,
}

impl ProcessFinding {
    fn into_finding(self, member: &ProcessSummary<'_>) -> Finding {
        let (rank, site) = (member.joined.rank, member.joined.scopes.site(self.scope));
        let (start_ns, end_ns) =
            (member.since_start(self.window.0), member.since_start(self.window.1));
        Finding {
            rule: self.rule,
            cost_ns: self.cost_ns,
            message: self.message,
            remedy: self.remedy.to_owned(),
            scope: member.path(self.scope),
            file: site.file.clone(),
            line: site.line,
            ranks: vec![rank],
            window: Window { rank, start_ns, end_ns },
        }
    }
}

/// Adds the other rules' findings to those about gaps and waits, and ranks them all.
pub(crate) fn find(
    summary: &JobSummary<'_>,
    graph: &Graph<'_>,
    report: &Report,
    mut found: Vec<Finding>,
    under_roof: &[UnderRoof],
) -> Vec<Finding> {
    let processes = || summary.processes.iter().enumerate();
    let unscoped_kernel = rules::largest_unscoped_kernel(report);
    for (index, process) in processes() {
        let fired = [
            rules::pageable_copy(index, process, report),
            rules::exposed_communication(index, process, report),
            rules::straggler(process, report),
            rules::memory_pressure(index, process, report),
            rules::unattributed(process, unscoped_kernel, report),
            warm_up::first_launch(index, process, report),
            warm_up::compilation(index, process, report),
            failed_launches::find(process),
            kernels::page_migration(index, process, report),
            kernels::small_grid(index, process, report),
            kernels::overlong_kernel(index, report),
            throttled::find(index, process, report),
            outlier_scopes::find(index, process, report),
            unexplained::unscoped_time(index, process, report),
            unexplained::between_operators(index, process, report),
        ];
        found.extend(fired.into_iter().flatten().map(|finding| finding.into_finding(process)));
    }
    found.extend(below_roof::find(summary, graph, report, under_roof));
    stake::limit_transfers(summary, graph, &mut found);
    prefer_warm_up(&mut found);

    let explained = found.iter().filter(|finding| finding.rule.explains_idle_time());
    let explained: FxHashSet<_> = explained.map(|finding| finding.window.rank).collect();
    let mut cut_off = FxHashSet::default();
    for (index, process) in processes() {
        let rank = process.joined.rank;
        let host_bound =
            unexplained::host_bound(index, process, report).filter(|_| !explained.contains(&rank));
        let fired = [host_bound, unexplained::host_collectives(index, process, report)];
        found.extend(fired.into_iter().flatten().map(|finding| finding.into_finding(process)));
        cut_off.extend(process.joined.process.truncated_file.as_ref().map(|_| rank));
    }
    found.retain(|f| f.rule.holds_with_records_missing() || !cut_off.contains(&f.window.rank));
    rank(found)
}

/// Keeps each rule's costliest finding, and puts those in order.
fn rank(mut found: Vec<Finding>) -> Vec<Finding> {
    found.sort_by_key(|finding| (finding.rule, Reverse(finding.cost_ns)));
    found.dedup_by(|lesser, worst| {
        let same = lesser.rule == worst.rule;
        if same {
            worst.ranks.append(&mut lesser.ranks);
        }
        same
    });
    for finding in &mut found {
        finding.ranks.sort_unstable();
        finding.ranks.dedup();
    }
    // Missing scopes cost no time, so that hint comes last.
    found.sort_by_key(|finding| (finding.rule == Rule::Unattributed, Reverse(finding.cost_ns)));
    found
}

/// Lets loading and compiling account for the idle time that they cause. The advice of `idle-gap`,
/// to overlap the host's work, doesn't suit them.
fn prefer_warm_up(found: &mut Vec<Finding>) {
    let mut by_rank = FxHashMap::<u32, u64>::default();
    for finding in found.iter().filter(|f| matches!(f.rule, Rule::FirstLaunch | Rule::Compilation))
    {
        let warm_up_ns = by_rank.entry(finding.window.rank).or_default();
        *warm_up_ns = finding.cost_ns.max(*warm_up_ns);
    }
    found.retain_mut(|finding| match by_rank.get(&finding.window.rank) {
        Some(&warm_up_ns) if finding.rule == Rule::IdleGap => {
            finding.message += &format!(" Up to {} of it is warm-up.", time(warm_up_ns));
            ratio(warm_up_ns, finding.cost_ns) < WARM_UP_SHARE_OF_IDLE
        }
        _ => true,
    });
}

/// The devices of the process with this index.
fn devices_of(process: usize, report: &Report) -> std::slice::Iter<'_, DeviceRow> {
    let later = &report.devices[report.devices.partition_point(|row| row.process < process)..];
    later[..later.partition_point(|row| row.process == process)].iter()
}

/// When the longest of `ops` ran.
fn longest<'a>(ops: impl Iterator<Item = JoinedOp<'a>>) -> Option<(i64, i64)> {
    let op = ops.max_by_key(|op| op.duration_ns())?;
    op.start_ns().zip(op.end_ns())
}

/// How to name code, for the tool that recorded the process.
fn annotation_advice(process: &Process) -> &'static str {
    match process.made_by() {
        _ if !process.imported => {
            "Annotate that code with #[annotate] or range!, or hand its thread a Scope to enter."
        }
        Producer::Kernscope => "Annotate that code with #[annotate] or range!, and record again.",
        Producer::PyTorch => {
            "Name that code with torch.profiler.record_function, or record with with_stack=True."
        }
        Producer::Xla => {
            "Name that code with jax.named_scope or jax.profiler.TraceAnnotation, or with tf.name_scope."
        }
        Producer::Nsight => "Put NVTX ranges around that code, and record with --trace=cuda,nvtx.",
        Producer::Proton => "Name that code with proton.scope.",
        Producer::TracingChrome => "Put a tracing span around that code.",
        _ => "Name that code with the annotations of the tool that recorded it.",
    }
}

/// The scope to name for a cost that is spread over a tree, and how much of the cost it holds with
/// its children. It is the root only if more lies outside every scope than in any one.
fn dominant_scope<N: NodeId>(tree: &ScopeTree<N>, own: &[u64]) -> (N, u64) {
    let (root, totals) = (N::default(), inclusive(tree, own));
    let mut heaviest = vec![None; own.len()];
    for node in tree.nodes().skip(1) {
        let best = &mut heaviest[tree.parent(node).index()];
        if best.is_none_or(|best: N| totals[node.index()] > totals[best.index()]) {
            *best = Some(node);
        }
    }
    let mut node = root;
    while let Some(child) = heaviest[node.index()]
        && totals[child.index()] > own[node.index()]
        && (node == root || totals[child.index()] >= totals[0] / 3)
    {
        node = child;
    }
    (node, if node == root { own[0] } else { totals[node.index()] })
}

/// The sentence that says where most of a cost is. Empty if the process has no scopes to name.
fn location_sentence(
    member: &ProcessSummary<'_>,
    scope: ScopeNode,
    part_ns: u64,
    cost_ns: u64,
) -> String {
    match (member.job_nodes.len(), place(&member.path(scope))) {
        (1, _) => String::new(),
        (_, place) if part_ns == cost_ns => format!(" All of that is {place}."),
        (_, place) => format!(" Of that, {} is {place}.", percent(part_ns, cost_ns)),
    }
}

/// `in train/attention`, or `outside every scope`.
fn place(path: &ScopePath) -> String {
    if path.is_empty() {
        return "outside every scope".into();
    }
    format!("in `{}`", tail(&path.names(), 60))
}
