//! Dividing a job's time by operator, function or kind of kernel.
//!
//! Scopes and kernels' names belong to one program and one GPU. These divisions don't, so they line
//! up runs from different frameworks or vendors.

use kernscope_model::join::{FunctionNode, Joined, JoinedOp, OperatorNode, ScopeTree};
use kernscope_trace::{Producer, SiteKind};
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::{Key, Measure, Subject};
use crate::KernelKind;
use crate::job_summary::{Group, JobSummary, ProcessSummary};

/// What the rows of a diff are.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum DiffBy {
    /// Scopes, and kernels by name.
    #[default]
    Scope,
    /// The framework's operators, by name.
    Operator,
    /// Source functions, by path.
    Function,
    /// Kinds of kernel.
    Kind,
}

/// An index into [`Breakdown::subjects`].
pub(super) type Row = usize;

/// The rows of one job, and which of them each piece of work counts for.
#[derive(Default)]
pub(super) struct Breakdown {
    subjects: Vec<Subject>,
    /// By row: the row that includes it.
    parents: Vec<Option<Row>>,
    processes: Vec<ProcessRows>,
    by_name: FxHashMap<String, Row>,
}

/// The rows of one process. The tables that the division doesn't use are empty.
#[derive(Default)]
pub(super) struct ProcessRows {
    by_group: Vec<Option<Row>>,
    by_operator: Vec<Option<Row>>,
    /// By operator: the row for its host time, unless an operator around it has that time already.
    pub host_by_operator: Vec<Option<Row>>,
    by_function: Vec<Option<Row>>,
}

impl ProcessRows {
    pub fn of_function(&self, node: FunctionNode) -> Option<Row> {
        *self.by_function.get(node.index())?
    }

    /// The row that an operation counts for.
    pub fn of(&self, op: JoinedOp<'_>) -> Option<Row> {
        let row = |table: &[Option<Row>], index: usize| table.get(index).copied().flatten();
        let by_operator = || row(&self.by_operator, op.launch()?.operator?.index());
        by_operator()
            .or_else(|| self.of_function(op.function()))
            .or_else(|| row(&self.by_group, op.group()))
    }
}

kernscope_model::node_id! {
    /// A path of functions in any process of the job.
    JobFunctionNode
}

impl Breakdown {
    pub fn new(summary: &JobSummary<'_>, by: DiffBy) -> Self {
        let mut breakdown = Self::default();
        let mut functions = ScopeTree::<JobFunctionNode>::default();
        let has_ops = summary.processes.iter().any(|process| process.groups().next().is_some());
        for process in &summary.processes {
            let rows = match by {
                DiffBy::Scope => ProcessRows::default(),
                DiffBy::Kind => breakdown.kinds(process),
                DiffBy::Operator => breakdown.operators(process, has_ops),
                DiffBy::Function => {
                    let nodes = functions.merge(&process.joined.functions);
                    let by_function = nodes.iter().map(|node| node.index().checked_sub(1));
                    ProcessRows { by_function: by_function.collect(), ..ProcessRows::default() }
                }
            };
            breakdown.processes.push(rows);
        }
        for node in functions.nodes().skip(1) {
            breakdown.subjects.push(Subject::Function { path: functions.shared_path(node) });
            breakdown.parents.push(functions.parent(node).index().checked_sub(1));
        }
        breakdown
    }

    /// The rows of the process with this index in the job.
    pub fn process(&self, index: usize) -> &ProcessRows {
        &self.processes[index]
    }

    /// The times that a row's own time counts for. Only a device time is added to the rows above.
    pub fn keys_of(&self, (row, measure): (Row, Measure)) -> impl Iterator<Item = Key> {
        let parent = move |&row: &Row| self.parents[row].filter(|_| measure == Measure::Device);
        std::iter::successors(Some(row), parent)
            .map(move |row| (self.subjects[row].clone(), measure))
    }

    fn named(&mut self, name: &str, subject: fn(String) -> Subject) -> Row {
        *self.by_name.entry(name.to_owned()).or_insert_with(|| {
            self.subjects.push(subject(name.to_owned()));
            self.parents.push(None);
            self.subjects.len() - 1
        })
    }

    fn kinds(&mut self, process: &ProcessSummary<'_>) -> ProcessRows {
        let mut by_group = vec![None; process.joined.group_count()];
        let mut kinds = FxHashMap::default();
        for group in process.groups() {
            let kind = if group.is_kernel() {
                *kinds.entry(group.op.name_id()).or_insert_with(|| KernelKind::of(group.op.name()))
            } else {
                KernelKind::Copy
            };
            let row = self.named(kind.name(), |name| Subject::KernelKind { name });
            by_group[group.op.group()] = Some(row);
        }
        ProcessRows { by_group, ..ProcessRows::default() }
    }

    /// Operators' host times are compared only if there is no device time. Beside a device they
    /// mostly measure waits for it.
    fn operators(&mut self, process: &ProcessSummary<'_>, has_ops: bool) -> ProcessRows {
        let subject = |name| Subject::Operator { name };
        let (joined, mut rows) = (process.joined, ProcessRows::default());
        let called = called_operators(&joined.operators);
        for node in joined.operators.nodes() {
            let name = joined.operators.name(called[node.index()].unwrap_or(node));
            let is_operator = joined.operators.site(node).kind == SiteKind::Operator;
            let row = is_operator.then(|| self.named(name, subject));
            // XLA's operators are the runtime's own events, such as `Execute`. Its ops say more.
            rows.by_operator.push(row.filter(|_| joined.process.made_by() != Producer::Xla));
            rows.host_by_operator
                .push(row.filter(|_| !has_ops && called[node.index()] == Some(node)));
        }
        rows.by_group = vec![None; joined.group_count()];
        for group in process.groups() {
            let name = operator_of_group(joined, group).unwrap_or(NO_OPERATOR);
            rows.by_group[group.op.group()] = Some(self.named(name, subject));
        }
        rows
    }
}

/// The name of the row for operations that no operator launched.
pub(super) const NO_OPERATOR: &str = "(no operator)";

/// By node: the outermost operator on its path that has a namespace, such as `aten::linear`. That is
/// what the program called. The operators inside it depend on the device, and those around it are
/// modules, compiled regions and the autograd engine.
fn called_operators(tree: &ScopeTree<OperatorNode>) -> Vec<Option<OperatorNode>> {
    let mut called = vec![None];
    for node in tree.nodes().skip(1) {
        let name = tree.name(node);
        let is_called = tree.site(node).kind == SiteKind::Operator
            && name.contains("::")
            && !name.contains("autograd::");
        called.push(called[tree.parent(node).index()].or(is_called.then_some(node)));
    }
    called
}

/// The op of a program without its number, or else the outermost range that PyTorch's `emit_nvtx` made.
fn operator_of_group<'a>(joined: &'a Joined, group: &Group<'_>) -> Option<&'a str> {
    let origin = group.op.origin().and_then(|origin| joined.origin(origin));
    if let Some(op) = origin.map(|origin| &*origin.op).filter(|op| !op.is_empty()) {
        let numbered = op.rsplit_once('.').filter(|(_, number)| number.parse::<u64>().is_ok());
        return Some(numbered.map_or(op, |(stem, _)| stem));
    }
    joined.scopes.path(group.op.scope()).into_iter().find(|name| name.starts_with("aten::"))
}
