//! The tree of source functions.

use kernscope_model::join::ScopeTree;
use kernscope_trace::SiteKind;
use serde::Serialize;

use crate::ScopePath;
use crate::job_summary::{JobSummary, ProcessSummary};
use crate::stats::{add, length};

kernscope_model::node_id! {
    /// A path of functions in any process of the job.
    JobFunctionNode
}

/// One path of functions, added over threads and processes. Its figures include its children's.
#[derive(Debug, Default, Clone, PartialEq, Eq, Serialize)]
pub struct FunctionRow {
    /// Unique among the rows.
    pub path: ScopePath,
    /// The source file of its last function. Empty if unknown.
    pub file: String,
    /// A line of that function, or 0.
    pub line: u32,
    /// Whether that function is a library's or the system's, and not the user's.
    pub library: bool,
    /// How often it was called. `None` unless the trace times calls of functions.
    pub calls: Option<u64>,
    /// How long it ran. `None` unless the trace times calls of functions.
    pub host_ns: Option<u64>,
    /// Its CPU time, estimated from samples. `None` if the trace has no samples.
    pub sampled_ns: Option<u64>,
    /// The part of `sampled_ns` that is in none of its children.
    pub sampled_self_ns: Option<u64>,
    /// The device operations that it launched or built.
    pub device_ops: u64,
    /// Their time.
    pub device_ns: u64,
    /// The part of `device_ns` that is in none of its children.
    pub device_self_ns: u64,
    /// The part of `device_ns` that ran on a CPU.
    pub cpu_ns: u64,
    /// How long any of its operations was running, if they are XLA's CPU thunks. Thunks that run at
    /// once share one thread pool, so `device_ns` overstates them.
    pub busy_ns: Option<u64>,
    /// The device time of the backward operators whose forward operators it called.
    pub backward_ns: u64,
    /// The host time of the same operators.
    pub backward_host_ns: u64,
}

impl FunctionRow {
    fn add_child(&mut self, child: &Self) {
        add_known(&mut self.host_ns, child.host_ns);
        add_known(&mut self.sampled_ns, child.sampled_ns);
        self.device_ops += child.device_ops;
        add(&mut self.device_ns, child.device_ns);
        add(&mut self.cpu_ns, child.cpu_ns);
        add(&mut self.backward_ns, child.backward_ns);
        add(&mut self.backward_host_ns, child.backward_host_ns);
    }

    fn is_used(&self) -> bool {
        let known = [self.calls, self.host_ns, self.sampled_ns];
        self.device_ops > 0 || known.into_iter().flatten().any(|amount| amount > 0)
    }
}

fn add_known(total: &mut Option<u64>, amount: Option<u64>) {
    if let (Some(total), Some(amount)) = (total, amount) {
        add(total, amount);
    }
}

/// The functions that anything is charged to, each before its children.
pub(crate) fn rows(summary: &JobSummary<'_>) -> Vec<FunctionRow> {
    let processes = || summary.processes.iter().map(|member| member.joined);
    let timed = processes().any(|joined| joined.has_frame_runs()).then_some(0);
    let sampled = processes().any(|joined| joined.is_sampled()).then_some(0);
    let empty = FunctionRow {
        calls: timed,
        host_ns: timed,
        sampled_ns: sampled,
        sampled_self_ns: sampled,
        ..FunctionRow::default()
    };

    let mut tree = ScopeTree::<JobFunctionNode>::default();
    let mut rows = vec![empty.clone()];
    for member in &summary.processes {
        let nodes = tree.merge(&member.joined.functions);
        rows.resize(tree.nodes().len(), empty.clone());
        for (node, host) in nodes.iter().zip(member.joined.function_host()) {
            add_known(&mut rows[node.index()].calls, Some(host.calls));
            add_known(&mut rows[node.index()].host_ns, Some(host.self_ns));
        }
        for sample in member.joined.samples() {
            let row = &mut rows[nodes[sample.function.index()].index()];
            add_known(&mut row.sampled_ns, Some(sample.cpu_ns));
            add_known(&mut row.sampled_self_ns, Some(sample.cpu_ns));
        }
        for group in member.groups() {
            let row = &mut rows[nodes[group.op.function().index()].index()];
            row.device_ops += group.tally.ops;
            add(&mut row.device_ns, group.tally.sum_ns);
            add(&mut row.device_self_ns, group.tally.sum_ns);
            add(&mut row.cpu_ns, group.tally.cpu_ns);
        }
        for (node, busy_ns) in nodes.iter().zip(busy_times(member)) {
            add(rows[node.index()].busy_ns.get_or_insert(0), busy_ns);
        }
        for (forward, time) in &member.backward {
            let row = &mut rows[nodes[member.joined.function(forward.stack).index()].index()];
            add(&mut row.backward_ns, time.device_ns);
            add(&mut row.backward_host_ns, time.host_ns);
        }
    }
    list(&tree, rows)
}

/// By node of the process's functions: the union of the thunks under it. Empty if it has none.
fn busy_times(member: &ProcessSummary<'_>) -> Vec<u64> {
    let (joined, mut busy_ns) = (member.joined, Vec::new());
    let count = joined.functions.nodes().len();
    for device in joined.device_ids().filter(|&device| joined.source_of(device) == "xla-cpu") {
        busy_ns.resize(count, 0);
        let mut covered_until_ns = vec![i64::MIN; count];
        for (op, _) in member.device_ops(device) {
            let Some((start_ns, end_ns)) = op.start_ns().zip(op.end_ns()) else { continue };
            for node in joined.functions.ancestors(op.function()) {
                let until_ns = &mut covered_until_ns[node.index()];
                add(&mut busy_ns[node.index()], length(start_ns.max(*until_ns), end_ns));
                *until_ns = end_ns.max(*until_ns);
            }
        }
    }
    busy_ns
}

/// Adds each row to its ancestors, and lists those that are in use, depth first.
fn list(tree: &ScopeTree<JobFunctionNode>, mut rows: Vec<FunctionRow>) -> Vec<FunctionRow> {
    let mut children = vec![Vec::new(); rows.len()];
    for node in tree.nodes().skip(1).rev() {
        let parent = tree.parent(node).index();
        let Ok([row, above]) = rows.get_disjoint_mut([node.index(), parent]) else { continue };
        if row.is_used() || !children[node.index()].is_empty() {
            above.add_child(row);
            children[parent].push(node);
        }
    }
    let mut listed = Vec::new();
    let mut waiting = std::mem::take(&mut children[0]);
    while let Some(node) = waiting.pop() {
        let site = tree.site(node);
        listed.push(FunctionRow {
            path: tree.shared_path(node),
            file: site.file.clone(),
            line: site.line,
            library: site.kind != SiteKind::User,
            ..std::mem::take(&mut rows[node.index()])
        });
        waiting.append(&mut children[node.index()]);
    }
    listed
}
