//! The scope tree.

use kernscope_model::join::{Histogram, HostTotals, NodeId, ScopeTree, ScopeWork};
use kernscope_model::timeline::WallTime;
use serde::Serialize;

use crate::job_summary::{BackwardTime, Group, JobSummary};
use crate::stats::add;
use crate::work::{declared, serialize_amount};
use crate::{Rates, ScopePath, Tally};

/// One path, added over threads and processes.
#[derive(Debug, Default, Clone, PartialEq, Serialize)]
pub struct ScopeRow {
    /// Unique among the rows.
    pub path: ScopePath,
    /// The source file of its last name. Empty if unknown.
    pub file: String,
    /// The source line, or 0.
    pub line: u32,
    /// How often it was called.
    pub calls: u64,
    /// Host time in it and its children. Of a future, the time polled.
    pub host_ns: u64,
    /// Host time in it alone.
    pub host_self_ns: u64,
    /// The part of `host_ns` in calls that block until a device is done.
    pub host_wait_ns: u64,
    /// How long any thread was in it or its children, added over processes. `None` for a path that
    /// has an operator in it.
    pub wall_ns: Option<u64>,
    /// The median host time of one call, or time alive of one future. `None` if it has no calls.
    pub median_ns: Option<u64>,
    /// The time that 99% of them do not exceed.
    pub p99_ns: Option<u64>,
    /// The longest.
    pub max_ns: Option<u64>,
    /// How long its futures and movable ranges lasted, running or not.
    pub alive_ns: u64,
    /// How many of its ranges were open when the trace ended.
    pub open: u64,
    /// Device operations of it and its children.
    pub device_ops: u64,
    /// How many of them have no time.
    pub untimed_ops: u64,
    /// Their time.
    pub device_ns: u64,
    /// The part of `device_ns` that ran on a CPU.
    pub cpu_ns: u64,
    /// Device operations of it alone.
    pub device_self_ops: u64,
    /// Their time.
    pub device_self_ns: u64,
    /// The part of `device_self_ns` that ran on a CPU.
    pub cpu_self_ns: u64,
    /// The kernels among `device_self_ops`.
    pub kernel_self_ops: u64,
    /// Their time.
    pub kernel_self_ns: u64,
    /// The device time of the backward operators whose forward operators ran in it or under it.
    /// That time is in the `device_ns` of wherever the backward pass ran.
    pub backward_ns: u64,
    /// The host time of the same operators.
    pub backward_host_ns: u64,
    /// The FLOPs that it declares, or else the sum over its children. `None` if there are none.
    #[serde(serialize_with = "serialize_amount")]
    pub flops: Option<u128>,
    /// The bytes, likewise.
    #[serde(serialize_with = "serialize_amount")]
    pub bytes: Option<u128>,
    /// The items, likewise.
    #[serde(serialize_with = "serialize_amount")]
    pub items: Option<u128>,
    /// That work over its device time, or over its host time if it launched nothing.
    pub rates: Option<Rates>,
    #[serde(skip)]
    pub(crate) work: ScopeWork,
    #[serde(skip)]
    pub(crate) call_times: Histogram,
    /// Like `wall_ns`, for it and its numbered siblings together.
    #[serde(skip)]
    pub(crate) family_wall_ns: u64,
    /// Its time on the longest critical path, with its children's.
    #[serde(skip)]
    pub(crate) critical_ns: u64,
}

impl ScopeRow {
    fn add_host(&mut self, host: &HostTotals) {
        self.calls += host.calls;
        self.open += host.open;
        self.call_times.merge(host.call_times());
        add(&mut self.host_self_ns, host.self_ns);
        add(&mut self.alive_ns, host.alive_ns);
    }

    /// Adds some or all of a group's operations.
    pub(super) fn add_ops(&mut self, group: &Group<'_>, tally: Tally) {
        if group.op.duration_ns().is_none() {
            self.untimed_ops += tally.ops;
        }
        self.device_self_ops += tally.ops;
        add(&mut self.device_self_ns, tally.sum_ns);
        add(&mut self.cpu_self_ns, tally.cpu_ns);
        if group.is_kernel() {
            self.kernel_self_ops += tally.ops;
            add(&mut self.kernel_self_ns, tally.sum_ns);
        }
    }

    pub(super) fn add_backward(&mut self, time: BackwardTime) {
        add(&mut self.backward_ns, time.device_ns);
        add(&mut self.backward_host_ns, time.host_ns);
    }

    /// Whether anything but marks happened in this scope itself.
    fn is_used(&self) -> bool {
        [self.calls, self.host_self_ns, self.alive_ns, self.open, self.device_self_ops] != [0; 5]
            || self.backward_host_ns > 0
            || !self.work.total.is_none()
    }
}

pub(crate) fn user_rows(summary: &JobSummary<'_>, walls: &[WallTime]) -> Vec<ScopeRow> {
    let mut rows = user_host(summary, walls);
    for member in &summary.processes {
        for group in member.groups() {
            let node = member.job_nodes[group.op.scope().index()];
            rows[node.index()].add_ops(group, group.tally);
        }
        for (forward, time) in &member.backward {
            rows[member.job_nodes[forward.scope.index()].index()].add_backward(*time);
        }
    }
    declared::add_amounts(summary, &mut rows);
    add_host_to_ancestors(&summary.scopes, &mut rows);
    finish(&summary.scopes, rows, None)
}

pub(super) fn user_host(summary: &JobSummary<'_>, walls: &[WallTime]) -> Vec<ScopeRow> {
    let mut rows = vec![ScopeRow::default(); summary.scopes.nodes().len()];
    for (member, wall) in summary.processes.iter().zip(walls) {
        for (own, node) in member.job_nodes.iter().enumerate() {
            let row = &mut rows[node.index()];
            row.add_host(&member.joined.host[own]);
            add(row.wall_ns.get_or_insert(0), wall.by_scope[own]);
            add(&mut row.family_wall_ns, wall.by_group[own]);
        }
        for wait in member.joined.calls().filter(|call| call.blocks() && !call.inferred) {
            let node = member.job_nodes[wait.scope.index()];
            add(&mut rows[node.index()].host_wait_ns, wait.duration_ns);
        }
    }
    rows
}

pub(super) fn add_host_to_ancestors<N: NodeId>(tree: &ScopeTree<N>, rows: &mut [ScopeRow]) {
    for node in tree.nodes().skip(1).rev() {
        let row = &mut rows[node.index()];
        add(&mut row.host_ns, row.host_self_ns);
        row.host_wait_ns = row.host_wait_ns.min(row.host_ns);
        // Above the scopes that a filter chooses, a row has only their time.
        row.wall_ns = row.wall_ns.min(Some(row.host_ns));
        let (host_ns, wait_ns) = (row.host_ns, row.host_wait_ns);
        let above = &mut rows[tree.parent(node).index()];
        add(&mut above.host_ns, host_ns);
        add(&mut above.host_wait_ns, wait_ns);
    }
}

/// Adds device and backward time to ancestors, and lists the rows that are in use, depth first. Siblings come in
/// the order in which the trace first used them.
pub(super) fn finish<N: NodeId>(
    tree: &ScopeTree<N>,
    mut rows: Vec<ScopeRow>,
    depth: Option<u32>,
) -> Vec<ScopeRow> {
    let mut children = vec![Vec::new(); rows.len()];
    for node in tree.nodes().skip(1).rev() {
        let parent = tree.parent(node).index();
        let Ok([row, above]) = rows.get_disjoint_mut([node.index(), parent]) else { continue };
        above.untimed_ops += row.untimed_ops;
        add(&mut above.backward_ns, row.backward_ns);
        add(&mut above.backward_host_ns, row.backward_host_ns);
        if depth.is_some_and(|depth| tree.depth(node) > depth) {
            above.device_self_ops += row.device_self_ops;
            above.kernel_self_ops += row.kernel_self_ops;
            add(&mut above.host_self_ns, row.host_self_ns);
            add(&mut above.device_self_ns, row.device_self_ns);
            add(&mut above.cpu_self_ns, row.cpu_self_ns);
            add(&mut above.kernel_self_ns, row.kernel_self_ns);
        } else if row.is_used() || !children[node.index()].is_empty() {
            row.device_ops += row.device_self_ops;
            add(&mut row.device_ns, row.device_self_ns);
            add(&mut row.cpu_ns, row.cpu_self_ns);
            above.device_ops += row.device_ops;
            add(&mut above.device_ns, row.device_ns);
            add(&mut above.cpu_ns, row.cpu_ns);
            children[parent].push(node);
        }
    }

    let mut listed = Vec::with_capacity(rows.len());
    let mut waiting: Vec<N> = std::mem::take(&mut children[0]);
    while let Some(node) = waiting.pop() {
        let site = tree.site(node);
        let row = std::mem::take(&mut rows[node.index()]);
        listed.push(ScopeRow {
            path: tree.shared_path(node),
            file: site.file.clone(),
            line: site.line,
            median_ns: row.call_times.median_ns(),
            p99_ns: row.call_times.percentile_ns(99),
            max_ns: row.call_times.max_ns(),
            ..row
        });
        waiting.append(&mut children[node.index()]);
    }
    listed
}
