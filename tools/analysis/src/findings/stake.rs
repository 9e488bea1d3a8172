//! Limiting a finding's time at stake to what a replay without its cause saves.
//!
//! A rule adds up the time that it is about. Some of that may be hidden behind other work, or give
//! way to a wait for another rank.

use kernscope_model::dependencies::{Changes, Graph};
use kernscope_trace::{HostMemory, OpKind};
use rustc_hash::FxHashMap;

use super::{Finding, MIN_COST_NS, Rule};
use crate::job_summary::JobSummary;
use crate::stats::length;
use crate::text::format::time;

/// Limits the findings of one rule, and drops those that are left with too little. The job is replayed
/// once, with `changes` for every process, as it would be if the program were fixed.
pub(super) fn limit(
    summary: &JobSummary<'_>,
    graph: &Graph<'_>,
    found: &mut Vec<Finding>,
    rule: Rule,
    changes: impl FnMut(usize) -> Changes,
) {
    if found.iter().all(|finding| finding.rule != rule) {
        return;
    }
    limit_to(&savings(summary, graph, changes), found, rule);
}

/// The time that each rank saves.
pub(crate) type Savings = FxHashMap<u32, u64>;

pub(super) fn savings(
    summary: &JobSummary<'_>,
    graph: &Graph<'_>,
    changes: impl FnMut(usize) -> Changes,
) -> Savings {
    let prediction = graph.replay((0..summary.processes.len()).map(changes).collect());
    let mut saved_by_rank = Savings::default();
    for (process, joined) in summary.job.processes.iter().enumerate() {
        let saved_ns = saved_by_rank.entry(joined.rank).or_default();
        *saved_ns = length(prediction.end_ns(process), joined.end_ns).max(*saved_ns);
    }
    saved_by_rank
}

pub(super) fn limit_to(saved_by_rank: &Savings, found: &mut Vec<Finding>, rule: Rule) {
    found.retain_mut(|finding| {
        let saved_ns = saved_by_rank[&finding.window.rank];
        if finding.rule != rule || saved_ns >= finding.cost_ns {
            return true;
        }
        if saved_ns < finding.cost_ns - finding.cost_ns / 10 {
            finding.message += &format!(" Other work limits the saving to {}.", time(saved_ns));
        }
        finding.cost_ns = saved_ns;
        saved_ns >= MIN_COST_NS
    });
}

/// Limits `pageable-copy` and `exposed-communication`.
pub(super) fn limit_transfers(
    summary: &JobSummary<'_>,
    graph: &Graph<'_>,
    found: &mut Vec<Finding>,
) {
    limit(summary, graph, found, Rule::PageableCopy, |process| {
        let process = &summary.processes[process];
        let mut scales = vec![1.0; process.joined.group_count()];
        for group in process.groups() {
            if let OpKind::Copy { host_memory: HostMemory::Pageable, .. } = group.op.kind() {
                scales[group.op.group()] = 0.0;
            }
        }
        // The driver keeps the host busy for such a copy, whether or not a call shows that.
        let copies = process.joined.ops().filter(|op| scales[op.group()] == 0.0);
        let mut changes = Changes::default();
        changes.remove_host_work(copies.filter_map(|op| op.start_ns().zip(op.end_ns())).collect());
        changes.scale_ops(scales);
        changes
    });
    limit(summary, graph, found, Rule::ExposedCommunication, |process| {
        let mut changes = Changes::default();
        changes.hide_communication(&graph.processes[process]);
        changes
    });
}
