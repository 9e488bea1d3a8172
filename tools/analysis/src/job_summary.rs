//! What every summary and finding starts from.

use kernscope_model::join::{
    Forward, Job, Joined, JoinedOp, NodeId, ScopeNode, ScopeTree, ScopeWork,
};
use kernscope_trace::{DeviceId, DeviceKind, OpKind};
use rustc_hash::FxHashMap;

use crate::names::is_communication;
use crate::stats::{add, length};
use crate::{ScopePath, Tally};

kernscope_model::node_id! {
    /// A path of the user's scopes in any process of the job: a node of [`JobSummary::scopes`].
    pub(crate) JobNode
}

/// What an operation spends a device on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Work {
    Compute,
    Communication,
    /// Copies and memsets.
    Copy,
    /// None: it is an envelope.
    Envelope,
}

/// The operations of one [`JoinedOp::group`].
#[derive(Clone, Copy)]
pub(crate) struct Group<'a> {
    /// Any one of them.
    pub op: JoinedOp<'a>,
    pub work: Work,
    pub on_cpu: bool,
    pub tally: Tally,
}

impl Group<'_> {
    pub fn is_kernel(&self) -> bool {
        matches!(self.work, Work::Compute | Work::Communication)
    }

    /// The tally of one of its operations.
    #[inline]
    pub fn tally_of(&self, op: JoinedOp<'_>) -> Tally {
        let sum_ns = op.duration_ns().unwrap_or(0);
        Tally { ops: 1, sum_ns, cpu_ns: if self.on_cpu { sum_ns } else { 0 } }
    }
}

/// The time of some backward operators.
#[derive(Default, Clone, Copy)]
pub(crate) struct BackwardTime {
    pub device_ns: u64,
    pub host_ns: u64,
}

fn backward_times(joined: &Joined) -> FxHashMap<Forward, BackwardTime> {
    let mut times = FxHashMap::<_, BackwardTime>::default();
    for (op, forward) in joined.backward_ops().filter(|(op, _)| op.kind() != OpKind::Envelope) {
        add(&mut times.entry(forward).or_default().device_ns, op.duration_ns().unwrap_or(0));
    }
    for (host_ns, forward) in joined.backward_host_times() {
        add(&mut times.entry(forward).or_default().host_ns, host_ns);
    }
    times
}

/// One process, with its operations added up by group.
pub(crate) struct ProcessSummary<'a> {
    pub joined: &'a Joined,
    /// The node of the job's tree for each node of the process's.
    pub job_nodes: Vec<JobNode>,
    /// The time of backward operators, by where their forward operators ran.
    pub backward: FxHashMap<Forward, BackwardTime>,
    /// By node of the process's tree. Empty if it declared no work.
    pub scope_work: Vec<ScopeWork>,
    /// `None` where the filter left nothing.
    groups: Vec<Option<Group<'a>>>,
    job_start_ns: i64,
}

impl<'a> ProcessSummary<'a> {
    fn new(joined: &'a Joined, job_start_ns: i64, job_nodes: Vec<JobNode>) -> Self {
        let mut groups = vec![None; joined.group_count()];
        let mut communicates = FxHashMap::default();
        for op in joined.ops() {
            let group = groups[op.group()].get_or_insert_with(|| {
                let by_name = communicates.entry(op.name_id());
                let work = match op.kind() {
                    OpKind::Envelope => Work::Envelope,
                    OpKind::Copy { .. } | OpKind::Memset { .. } => Work::Copy,
                    _ if *by_name.or_insert_with(|| is_communication(op.name())) => {
                        Work::Communication
                    }
                    OpKind::Kernel(_) => Work::Compute,
                };
                let on_cpu = joined.device_kind(op.device()) == DeviceKind::Cpu;
                Group { op, work, on_cpu, tally: Tally::default() }
            });
            group.tally += group.tally_of(op);
        }
        Self {
            joined,
            job_nodes,
            backward: backward_times(joined),
            scope_work: joined.scope_work(),
            groups,
            job_start_ns,
        }
    }

    /// Every group, those of envelopes included.
    pub fn all_groups(&self) -> impl Iterator<Item = &Group<'a>> {
        self.groups.iter().flatten()
    }

    /// The groups of device operations.
    pub fn groups(&self) -> impl Iterator<Item = &Group<'a>> {
        self.all_groups().filter(|group| group.work != Work::Envelope)
    }

    /// The operations and envelopes of one device, by start, each with its group.
    pub fn activity(&self, device: DeviceId) -> impl Iterator<Item = (JoinedOp<'a>, &Group<'a>)> {
        self.joined
            .device_ops(device)
            .filter_map(|op| Some((op, self.groups[op.group()].as_ref()?)))
    }

    /// The same without the envelopes.
    pub fn device_ops(&self, device: DeviceId) -> impl Iterator<Item = (JoinedOp<'a>, &Group<'a>)> {
        self.activity(device).filter(|(_, group)| group.work != Work::Envelope)
    }

    /// Every device operation, with its group.
    pub fn ops(&self) -> impl Iterator<Item = (JoinedOp<'a>, &Group<'a>)> {
        self.joined.device_ids().flat_map(|device| self.device_ops(device))
    }

    /// A time on the process's clock, as a report gives it.
    pub fn since_start(&self, time_ns: i64) -> u64 {
        since_start(self.joined, self.job_start_ns, time_ns)
    }

    /// The path of one of the process's own nodes.
    pub fn path(&self, node: ScopeNode) -> ScopePath {
        self.joined.scopes.shared_path(node)
    }

    /// A zero for each of the process's own nodes.
    pub fn by_scope(&self) -> Vec<u64> {
        vec![0; self.job_nodes.len()]
    }
}

/// A job, with its processes' scopes in one tree.
pub(crate) struct JobSummary<'a> {
    pub job: &'a Job,
    pub scopes: ScopeTree<JobNode>,
    pub processes: Vec<ProcessSummary<'a>>,
}

impl<'a> JobSummary<'a> {
    pub fn new(job: &'a Job) -> Self {
        Self::with_names(job, |_| None)
    }

    /// The same, with the name that `rename` gives, if any, in place of a scope's own.
    pub fn with_names(job: &'a Job, rename: fn(&str) -> Option<String>) -> Self {
        let mut scopes = ScopeTree::default();
        let processes = job.processes.iter().map(|joined| {
            ProcessSummary::new(joined, job.start_ns, scopes.merge_renamed(&joined.scopes, rename))
        });
        Self { job, processes: processes.collect(), scopes }
    }
}

pub(crate) fn since_start(joined: &Joined, job_start_ns: i64, time_ns: i64) -> u64 {
    length(job_start_ns, time_ns.saturating_add(joined.offset_ns))
}

/// Each node's own amount plus its descendants'.
pub(crate) fn inclusive<N: NodeId>(tree: &ScopeTree<N>, own: &[u64]) -> Vec<u64> {
    let mut totals = own.to_vec();
    for node in tree.nodes().skip(1).rev() {
        let total = totals[node.index()];
        add(&mut totals[tree.parent(node).index()], total);
    }
    totals
}
