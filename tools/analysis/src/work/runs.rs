//! Each run of an operator that has a model, with the device operations under it.
//!
//! Operators nest around one kernel, so only the outermost that has a model counts.

use kernscope_model::join::{Joined, JoinedOp, Launch, OperatorNode, ScopeNode};
use kernscope_model::timeline::{OperatorRun, Visitor};
use kernscope_trace::{SiteKind, Source, SourceError, StringId, ThreadId};
use rustc_hash::FxHashMap;

use super::arguments::Arguments;
use super::formulas::{Formula, Model};
use crate::job_summary::{JobSummary, ProcessSummary, Work};
use crate::stats::{add, length};

/// The runs of one process that the filter keeps, by thread and then by start.
pub(crate) struct ProcessRuns<'a> {
    pub process: usize,
    /// Each with its operator's name.
    pub(super) models: Vec<(&'a str, Model)>,
    pub(super) runs: Vec<Run<'a>>,
}

pub(super) struct Run<'a> {
    /// Its index in [`ProcessRuns::models`].
    pub model: usize,
    /// The scope of its operations, or else its own.
    pub scope: ScopeNode,
    thread: ThreadId,
    pub start_ns: i64,
    pub end_ns: i64,
    /// Whether it gave a device anything to do, timed or not.
    pub launched: bool,
    /// Whether any of that was outside the filter.
    has_dropped_ops: bool,
    /// The longest of its timed operations.
    pub longest: Option<JoinedOp<'a>>,
    /// The union of their times.
    pub device_ns: u64,
    /// The sum of their times.
    pub sum_ns: u64,
    /// The end of the latest so far, on the device's clock.
    busy_until_ns: i64,
}

impl<'a> Run<'a> {
    /// Takes its operations on each device in the order of their starts.
    fn add(&mut self, op: JoinedOp<'a>) {
        let Some((start_ns, duration_ns)) = op.device_start_ns().zip(op.duration_ns()) else {
            return;
        };
        if self.longest.is_some_and(|longest| longest.device() != op.device()) {
            self.busy_until_ns = i64::MIN;
        }
        let end_ns = start_ns.saturating_add_unsigned(duration_ns);
        add(&mut self.device_ns, length(start_ns.max(self.busy_until_ns), end_ns));
        add(&mut self.sum_ns, duration_ns);
        self.busy_until_ns = self.busy_until_ns.max(end_ns);
        if self.longest.is_none_or(|longest| longest.duration_ns() < Some(duration_ns)) {
            (self.longest, self.scope) = (Some(op), op.scope());
        }
    }
}

struct Collector<'a> {
    joined: &'a Joined,
    /// By node of the operators' tree.
    formulas: Vec<Option<Formula>>,
    /// The index in `models` for each operator and list of arguments, if it has a model.
    known: FxHashMap<(OperatorNode, StringId), Option<usize>>,
    models: Vec<(&'a str, Model)>,
    runs: Vec<Run<'a>>,
    /// When each thread's latest run ends.
    covered_until: FxHashMap<ThreadId, i64>,
}

impl<'a> Collector<'a> {
    /// `None` if the process has no operator with a formula.
    fn new(joined: &'a Joined) -> Option<Self> {
        let tree = &joined.operators;
        let formula = |node| {
            Formula::of(tree.name(node)).filter(|_| tree.site(node).kind == SiteKind::Operator)
        };
        let formulas: Vec<_> = tree.nodes().map(formula).collect();
        formulas.iter().any(Option::is_some).then(|| Self {
            joined,
            formulas,
            known: FxHashMap::default(),
            models: Vec::new(),
            runs: Vec::new(),
            covered_until: FxHashMap::default(),
        })
    }

    fn finish(self, index: usize, process: &ProcessSummary<'a>) -> ProcessRuns<'a> {
        let Self { joined, models, mut runs, .. } = self;
        runs.sort_by_key(|run| (run.thread, run.start_ns));
        let find = |runs: &[Run<'_>], launch: &Launch| {
            let key = (launch.thread, launch.start_ns);
            let at =
                runs.partition_point(|run| (run.thread, run.start_ns) <= key).checked_sub(1)?;
            (runs[at].thread == launch.thread && launch.start_ns < runs[at].end_ns).then_some(at)
        };
        for (op, group) in process.ops() {
            let Some(at) = op.launch().and_then(|launch| find(&runs, &launch)) else { continue };
            // A collective may also copy its buffers, which is no part of the exchange.
            let is_collective = matches!(models[runs[at].model].1, Model::Collective(_));
            if !is_collective || group.work == Work::Communication {
                runs[at].add(op);
            }
        }
        for launch in joined.calls().filter(|call| call.kind.expects_op() || call.has_ops) {
            if let Some(at) = find(&runs, &launch) {
                runs[at].launched = true;
                runs[at].has_dropped_ops |= launch.has_ops && joined.selection.is_by_time();
            }
        }
        let selection = &joined.selection;
        runs.retain(|run| {
            let is_chosen = selection.chooses(run.scope) && selection.contains(run.start_ns);
            run.longest.is_some() || is_chosen && !run.has_dropped_ops
        });
        ProcessRuns { process: index, models, runs }
    }
}

impl Visitor for Collector<'_> {
    fn operator(&mut self, run: &OperatorRun) {
        let Some((formula, arguments)) = self.formulas[run.operator.index()].zip(run.arguments)
        else {
            return;
        };
        let covered_until = self.covered_until.entry(run.thread).or_insert(i64::MIN);
        if run.start_ns < *covered_until {
            return;
        }
        let model = *self.known.entry((run.operator, arguments)).or_insert_with(|| {
            let model = formula.apply(&Arguments::new(self.joined.string(arguments)))?;
            self.models.push((self.joined.operators.name(run.operator), model));
            Some(self.models.len() - 1)
        });
        let Some(model) = model else { return };
        *covered_until = run.end_ns;
        self.runs.push(Run {
            model,
            scope: run.scope,
            thread: run.thread,
            start_ns: run.start_ns,
            end_ns: run.end_ns,
            launched: false,
            has_dropped_ops: false,
            longest: None,
            device_ns: 0,
            sum_ns: 0,
            busy_until_ns: i64::MIN,
        });
    }
}

/// Only a process that has operators with a formula is read again.
pub(crate) fn read<'a>(
    summary: &JobSummary<'a>,
    sources: &[&dyn Source],
) -> Result<Vec<ProcessRuns<'a>>, SourceError> {
    let job = summary.job;
    let collectors = job.timelines(sources, |process| Collector::new(&job.processes[process]))?;
    let finish = |(index, collector): (usize, Collector<'a>)| {
        collector.finish(index, &summary.processes[index])
    };
    Ok(collectors.into_iter().map(finish).collect())
}
