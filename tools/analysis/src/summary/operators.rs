//! The scope tree with a framework's operators in it.
//!
//! Operators divide a scope's time and never change it. A scope that opens inside an operator is
//! listed under that operator, so it may have several rows here, which add up to its own.

use kernscope_model::join::{JoinedOp, OperatorNode, ScopeNode, ScopeTree};
use kernscope_model::timeline::WallTime;
use kernscope_trace::SiteKind;
use rustc_hash::FxHashMap;

use super::scopes::{add_host_to_ancestors, finish, user_host};
use crate::ScopeRow;
use crate::job_summary::{JobSummary, ProcessSummary};
use crate::stats::add;

kernscope_model::node_id! {
    /// A path of scopes and operators in any process of the job.
    JobOperatorNode
}

/// What decides the row of an operation.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Placement {
    scope: ScopeNode,
    /// The innermost operator around its launch.
    operator: Option<OperatorNode>,
    inferred: bool,
}

impl Placement {
    fn of(op: JoinedOp<'_>) -> Self {
        // An op of a program has scopes of its own below the launch, and no operator divides those.
        let launch = op.launch().filter(|launch| launch.scope == op.scope());
        Self {
            scope: op.scope(),
            operator: launch.and_then(|launch| launch.operator),
            inferred: launch.is_some_and(|launch| launch.inferred),
        }
    }
}

/// The job's tree. The user's scopes have the same numbers in it as in [`JobSummary::scopes`].
struct OperatorTree {
    tree: ScopeTree<JobOperatorNode>,
    rows: Vec<ScopeRow>,
}

pub(crate) fn rows(summary: &JobSummary<'_>, walls: &[WallTime]) -> Vec<ScopeRow> {
    if summary.processes.iter().all(|process| process.joined.operator_host.len() <= 1) {
        return Vec::new();
    }
    let mut all = OperatorTree { tree: ScopeTree::default(), rows: user_host(summary, walls) };
    all.tree.merge(&summary.scopes);
    add_host_to_ancestors(&all.tree, &mut all.rows);
    for process in &summary.processes {
        let nodes = all.tree.merge(&process.joined.operators);
        all.add_runs(process, &nodes);
        all.add_ops(process, &nodes);
        for (forward, time) in &process.backward {
            all.row(nodes[forward.operator.index()]).add_backward(*time);
        }
    }

    // Host times are whole here, so self time is what the children leave.
    let OperatorTree { tree, mut rows } = all;
    rows.resize(tree.nodes().len(), ScopeRow::default());
    let mut children_ns = vec![0; rows.len()];
    for node in tree.nodes().skip(1).rev() {
        let row = &mut rows[node.index()];
        row.host_self_ns = row.host_ns.saturating_sub(children_ns[node.index()]);
        add(&mut children_ns[tree.parent(node).index()], row.host_ns);
    }
    finish(&tree, rows, summary.job.filter.depth)
}

fn plain_node(process: &ProcessSummary<'_>, scope: ScopeNode) -> JobOperatorNode {
    JobOperatorNode(process.job_nodes[scope.index()].0)
}

impl OperatorTree {
    fn row(&mut self, node: JobOperatorNode) -> &mut ScopeRow {
        self.rows.resize(self.tree.nodes().len(), ScopeRow::default());
        &mut self.rows[node.index()]
    }

    /// Adds the host time of operators, and moves that of the scopes inside them to their rows there.
    fn add_runs(&mut self, process: &ProcessSummary<'_>, nodes: &[JobOperatorNode]) {
        let joined = process.joined;
        for (own, host) in joined.operators.nodes().zip(&joined.operator_host) {
            let row = self.row(nodes[own.index()]);
            row.calls += host.calls;
            row.call_times.merge(host.call_times());
            add(&mut row.host_ns, host.self_ns);
            if joined.operators.site(own).kind == SiteKind::User {
                let plain = self.row(plain_node(process, joined.scope_of_operator(own)));
                plain.calls = plain.calls.saturating_sub(host.calls);
                plain.host_ns = plain.host_ns.saturating_sub(host.self_ns);
                plain.host_wait_ns = plain.host_wait_ns.min(plain.host_ns);
                plain.wall_ns = plain.wall_ns.min(Some(plain.host_ns));
            }
        }
    }

    fn add_ops(&mut self, process: &ProcessSummary<'_>, nodes: &[JobOperatorNode]) {
        let mut placed = FxHashMap::default();
        for (op, group) in process.ops() {
            let node = *placed
                .entry(Placement::of(op))
                .or_insert_with_key(|&placement| self.place(process, nodes, placement));
            self.row(node).add_ops(group, group.tally_of(op));
        }
    }

    /// The row for an operation. Without its operators, the row's path is always the operation's scope.
    fn place(
        &mut self,
        process: &ProcessSummary<'_>,
        nodes: &[JobOperatorNode],
        Placement { scope, operator, inferred }: Placement,
    ) -> JobOperatorNode {
        let (joined, plain) = (process.joined, plain_node(process, scope));
        let Some(operator) = operator else { return plain };
        let around = joined.selection.fold(joined.scope_of_operator(operator));
        if inferred && around == ScopeNode::ROOT {
            let count = joined.operators.depth(operator);
            self.tree.graft_last(plain, &joined.operators, operator, count)
        } else if joined.scopes.common_ancestor(scope, around) == around {
            let count = joined.scopes.depth(scope) - joined.scopes.depth(around);
            self.tree.graft_last(nodes[operator.index()], &joined.scopes, scope, count)
        } else {
            plain
        }
    }
}
