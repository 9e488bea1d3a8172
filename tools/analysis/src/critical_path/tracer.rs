//! Walking each rank's critical path, and adding up its segments.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use kernscope_model::dependencies::{Cause, Graph, Owner, Segment};
use kernscope_model::join::{JoinedOp, ScopeNode, ScopeTree};
use kernscope_trace::OpKind;
use rustc_hash::FxHashMap;

use super::host_scopes::{HostScopes, HostStretches, HostTimes};
use super::windows::chosen_windows;
use super::{
    Causes, CriticalPath, KernelOnPath, RankOnPath, ScopeOnPath, SegmentVisitor, StepOnPath,
    step_windows,
};
use crate::job_summary::{JobNode, JobSummary};
use crate::stats::{add, length, sum};
use crate::{StepRow, StepSeries};

/// The operations on a path that were ready, and didn't start for a reason that wasn't recorded.
#[derive(Default, Clone, Copy)]
pub(crate) struct Delays<'a> {
    pub count: u64,
    pub sum_ns: u64,
    /// The one that waited longest, and from when until when.
    pub longest: Option<(JoinedOp<'a>, i64, i64)>,
}

/// The critical paths of a job. The scopes of their host time take another pass over the ranges.
pub(crate) struct PathTracer<'s, 'a> {
    summary: &'s JobSummary<'a>,
    /// By process.
    paths: Vec<TracedPath<'a>>,
    hosts: Vec<HostStretches>,
}

impl<'s, 'a> PathTracer<'s, 'a> {
    /// Walks each process's path, and passes its segments to `visit` too.
    pub fn new(
        summary: &'s JobSummary<'a>,
        graph: &Graph<'a>,
        series: &[StepSeries],
        visit: SegmentVisitor<'_>,
    ) -> Self {
        let mut hosts: Vec<_> =
            summary.processes.iter().map(|_| HostStretches::default()).collect();
        let trace = |process| TracedPath::new(summary, graph, process, series, &mut hosts, visit);
        let paths = (0..summary.processes.len()).map(trace).collect();
        hosts.iter_mut().for_each(HostStretches::sort);
        Self { summary, paths, hosts }
    }

    /// The length of a process's path, and the unexplained delays on it.
    pub fn delays(&self, process: usize) -> (u64, Delays<'a>) {
        (self.paths[process].causes.total_ns(), self.paths[process].delays)
    }

    /// What is to visit the ranges of a process.
    pub fn visitor(&self, process: usize) -> HostScopes<'_> {
        self.hosts[process].visitor(self.summary.processes[process].joined.scopes.nodes().len())
    }

    /// The paths, given what each process's visitor found.
    pub fn finish(self, hosts: &[HostTimes]) -> Vec<CriticalPath> {
        self.paths.into_iter().map(|path| path.finish(self.summary, hosts)).collect()
    }
}

/// A critical path that lacks only the scopes of its host time.
struct TracedPath<'a> {
    process: usize,
    causes: Causes,
    delays: Delays<'a>,
    /// By process and group: one of the operations, their time running, and their time queued.
    ops: FxHashMap<(usize, usize), (JoinedOp<'a>, u64, u64)>,
    other_processes: BTreeMap<usize, u64>,
    steps: Vec<StepOnPath>,
    /// The windows of the steps that the walk has not passed yet.
    step_windows: Vec<(i64, i64)>,
}

impl<'a> TracedPath<'a> {
    /// Walks the path of one process. Its host time goes to `hosts`, which has one for each process.
    fn new(
        summary: &JobSummary<'a>,
        graph: &Graph<'a>,
        process: usize,
        series: &[StepSeries],
        hosts: &mut [HostStretches],
        visit: SegmentVisitor<'_>,
    ) -> Self {
        let mut rows = series.first().map_or(&[][..], |main| main.of_process(process));
        if rows.windows(2).any(|pair| pair[1].step.start_ns < pair[0].step.end_ns) {
            rows = &[];
        }
        let empty = |row: &StepRow| StepOnPath {
            number: row.number,
            total_ns: 0,
            causes: Causes::default(),
        };
        let mut path = Self {
            process,
            causes: Causes::default(),
            delays: Delays::default(),
            ops: FxHashMap::default(),
            other_processes: BTreeMap::new(),
            steps: rows.iter().map(empty).collect(),
            step_windows: step_windows(rows.iter().map(|row| (row.step.start_ns, row.finish_ns))),
        };
        for (end, window) in chosen_windows(summary.job, process).into_iter().rev() {
            graph.walk(process, end, window, |segment| {
                path.add(&segment, hosts);
                visit(process, &segment);
            });
        }
        path
    }

    #[inline]
    fn add(&mut self, segment: &Segment<'a>, hosts: &mut [HostStretches]) {
        let &Segment { process, start_ns, end_ns, shift_ns, cause, owner } = segment;
        let time_ns = length(start_ns, end_ns);
        self.causes.add(cause, time_ns);
        self.add_to_steps(start_ns, end_ns, cause);
        if process != self.process {
            add(self.other_processes.entry(process).or_default(), time_ns);
        }
        match (cause, owner) {
            (Cause::Unknown, Owner::Queued(op))
                if process == self.process && op.launch().is_some() =>
            {
                self.delays.add(op, start_ns, end_ns);
            }
            (Cause::Unknown, _) | (_, Owner::Nobody) => {}
            (_, Owner::Op(op)) => add(&mut self.times_of(process, op).1, time_ns),
            (_, Owner::Queued(op)) => add(&mut self.times_of(process, op).2, time_ns),
            (_, Owner::Thread(thread)) => {
                let [start_ns, end_ns] =
                    [start_ns, end_ns].map(|time| time.saturating_sub(shift_ns));
                hosts[process].add(self.process, thread, start_ns, end_ns);
            }
        }
    }

    #[inline]
    fn times_of(&mut self, process: usize, op: JoinedOp<'a>) -> &mut (JoinedOp<'a>, u64, u64) {
        self.ops.entry((process, op.group())).or_insert((op, 0, 0))
    }

    #[inline]
    fn add_to_steps(&mut self, start_ns: i64, end_ns: i64, cause: Cause) {
        while let Some(&(opens_ns, closes_ns)) = self.step_windows.last() {
            let time_ns = length(start_ns.max(opens_ns), end_ns.min(closes_ns));
            self.steps[self.step_windows.len() - 1].causes.add(cause, time_ns);
            if opens_ns < start_ns {
                break;
            }
            self.step_windows.pop();
        }
    }

    /// The whole path, given each process's host time by scope.
    fn finish(mut self, summary: &JobSummary<'a>, hosts: &[HostTimes]) -> CriticalPath {
        // A map, since a rank may have few of the job's scopes.
        let mut own_ns = BTreeMap::<JobNode, u64>::new();
        let mut charge = |process: usize, node: ScopeNode, time_ns: u64| {
            let process = &summary.processes[process];
            let selection = &process.joined.selection;
            let node = if selection.chooses(node) { selection.fold(node) } else { ScopeNode::ROOT };
            if node != ScopeNode::ROOT && time_ns > 0 {
                add(own_ns.entry(process.job_nodes[node.index()]).or_default(), time_ns);
            }
        };
        let mut kernels = FxHashMap::<&str, u64>::default();
        for (&(process, _), &(op, running_ns, queued_ns)) in &self.ops {
            charge(process, op.scope(), running_ns.saturating_add(queued_ns));
            if running_ns > 0 && matches!(op.kind(), OpKind::Kernel(_)) {
                add(kernels.entry(op.name()).or_default(), running_ns);
            }
        }
        for process in self.other_processes.keys().copied().chain([self.process]) {
            for (_, times) in hosts[process].iter().filter(|(path, _)| *path == self.process) {
                let nodes = summary.processes[process].joined.scopes.nodes();
                nodes.zip(times).for_each(|(node, &time_ns)| charge(process, node, time_ns));
            }
        }

        let kernels =
            kernels.into_iter().map(|(name, ns)| KernelOnPath { name: name.to_owned(), ns });
        let mut kernels: Vec<_> = kernels.collect();
        kernels.sort_by(|a, b| b.ns.cmp(&a.ns).then_with(|| a.name.cmp(&b.name)));
        let rank = |process: usize| summary.processes[process].joined.rank;
        let mut other_ranks: Vec<_> = self
            .other_processes
            .iter()
            .map(|(&process, &ns)| RankOnPath { rank: rank(process), ns })
            .collect();
        other_ranks.sort_by_key(|other| Reverse(other.ns));
        self.steps.iter_mut().for_each(|step| step.total_ns = step.causes.total_ns());

        let total_ns = self.causes.total_ns();
        let scoped_ns = sum(own_ns.values().copied());
        CriticalPath {
            rank: rank(self.process),
            total_ns,
            bound_by: self.causes.bound_by(),
            causes: self.causes,
            scopes: scope_rows(&summary.scopes, &own_ns),
            unscoped_ns: (total_ns - self.causes.unknown).saturating_sub(scoped_ns),
            kernels,
            other_ranks,
            steps: self.steps,
        }
    }
}

impl<'a> Delays<'a> {
    fn add(&mut self, op: JoinedOp<'a>, start_ns: i64, end_ns: i64) {
        self.count += 1;
        add(&mut self.sum_ns, length(start_ns, end_ns));
        if self.longest.is_none_or(|(_, start, end)| length(start, end) < length(start_ns, end_ns))
        {
            self.longest = Some((op, start_ns, end_ns));
        }
    }
}

/// The scopes that have time of their own, and their ancestors.
fn scope_rows(tree: &ScopeTree<JobNode>, own_ns: &BTreeMap<JobNode, u64>) -> Vec<ScopeOnPath> {
    let (mut totals_ns, mut rows) = (own_ns.clone(), Vec::new());
    // A child's number is above its parent's, so each total is complete when it is taken.
    while let Some((node, ns)) = totals_ns.pop_last() {
        if tree.depth(node) > 1 {
            add(totals_ns.entry(tree.parent(node)).or_default(), ns);
        }
        let self_ns = own_ns.get(&node).copied().unwrap_or(0);
        rows.push(ScopeOnPath { path: tree.shared_path(node), ns, self_ns });
    }
    rows.reverse();
    rows
}
