//! Many sources, joined as one job.

mod named_steps;

use std::mem;

use self::named_steps::{StepNames, WithSteps, check_requested};
use super::collect::Collector;
use super::host::HostTimer;
use super::infer::infer;
use super::limits::check_path_sizes;
use super::resolve::sort_ops;
use super::work::HostWork;
use super::{Filter, HostTotals, Join, Joined, ScopeNode};
use crate::parallel::{in_parallel, side_by_side};
use crate::peaks::Peaks;
use crate::timeline::{Argument, Declared, Mark, OperatorRun, Range, Span, Visitor};
use kernscope_trace::{Source, SourceError, ThreadId};

/// How to read a job.
#[derive(Debug, Default, Clone)]
pub struct Options {
    /// Whether to infer scopes. By default imports do, and kernscope's own traces don't.
    pub infer: Option<bool>,
    /// What to keep.
    pub filter: Filter,
}

/// The processes of one or more traces, on one clock: see [`Joined::offset_ns`].
#[derive(Debug, Default)]
pub struct Job {
    /// Those that the filter keeps, by rank.
    pub processes: Vec<Joined>,
    /// The first time in any trace, on the job's clock, whatever the filter.
    pub start_ns: i64,
    /// The last time in any trace, on the job's clock, whatever the filter.
    pub end_ns: i64,
    /// The filter that has been applied.
    pub filter: Filter,
    /// The peaks that the user gave, which replace those of its devices.
    pub given_peaks: Peaks,
    /// By source: the ordinary ranges that were taken as steps.
    step_names: Vec<StepNames>,
}

impl Job {
    /// Reads and joins `sources`, in parallel. A filter that names no rank, step or scope of the
    /// job is an error, and so are paths too large to write out.
    pub fn read(sources: &[&dyn Source], options: &Options) -> Result<Self, SourceError> {
        Self::read_with_steps(sources, options, &[])
    }

    /// Like [`read`](Self::read), which takes numbered ranges such as `step_7` as steps, but also
    /// takes the ranges with the names in `steps`. A name that no range has is an error.
    pub fn read_with_steps(
        sources: &[&dyn Source],
        options: &Options,
        steps: &[String],
    ) -> Result<Self, SourceError> {
        let read = in_parallel(sources.len(), |index| read_source(sources[index], options, steps))?;
        let (mut processes, mut step_names) = (Vec::new(), Vec::new());
        for (source, (joined, names)) in read.into_iter().enumerate() {
            processes.extend(joined.into_iter().map(|joined| Joined { source, ..joined }));
            step_names.push(names);
        }
        check_requested(&processes, steps)?;
        let mut job = Self { step_names, ..Self::new(processes) };
        if options.filter != Filter::default() {
            job.apply(sources, &options.filter)?;
        }
        check_path_sizes(&job)?;
        Ok(job)
    }

    /// The job that these processes make, unfiltered.
    pub fn new(mut processes: Vec<Joined>) -> Self {
        processes.sort_by_key(|joined| (joined.process.rank.is_none(), joined.process.rank));
        let mut next = 0;
        for joined in &mut processes {
            joined.rank = joined.process.rank.unwrap_or(next);
            next = joined.rank.saturating_add(1);
            joined.build_functions(&Filter::default());
        }
        // A process that recorded nothing may have no time at all.
        let timed = || processes.iter().filter(|p| (p.start_ns, p.end_ns) != (0, 0));
        let start_ns = timed().map(|p| p.start_ns.saturating_add(p.offset_ns)).min().unwrap_or(0);
        let end_ns = timed().map(|p| p.end_ns.saturating_add(p.offset_ns)).max().unwrap_or(0);
        Self { processes, start_ns, end_ns, ..Self::default() }
    }

    /// The source at `index` as the job read it, with the steps that it found by their names.
    pub(crate) fn source<'a>(
        &'a self,
        sources: &[&'a dyn Source],
        index: usize,
    ) -> impl Source + 'a {
        WithSteps(sources[index], self.step_names.get(index))
    }

    fn apply(&mut self, sources: &[&dyn Source], filter: &Filter) -> Result<(), SourceError> {
        self.filter = filter.clone();
        self.processes.retain(|joined| filter.keeps_rank(joined.rank));
        if self.processes.is_empty() {
            return Err("the job has none of the ranks asked for".into());
        }
        let has_step =
            |joined: &Joined| (0..joined.steps.len()).any(|i| filter.keeps_step(joined, i));
        if filter.is_by_step() && !self.processes.iter().any(has_step) {
            return Err("the job has none of the steps asked for".into());
        }
        for joined in &mut self.processes {
            joined.select(filter, self.start_ns);
            if filter.all_frames || filter.depth.is_some() {
                joined.build_functions(filter);
            }
        }
        if let Some(scope) = &filter.scope
            && self.processes.iter().all(|joined| joined.selection.misses_scope())
        {
            return Err(format!("the job has no scope {scope:?}; a report lists its scopes").into());
        }

        let recounts = self.timelines(sources, |process| Recount::new(&self.processes[process]))?;
        let recounts: Vec<_> = recounts.into_iter().map(|(p, count)| (p, count.finish())).collect();
        for (process, (host, operator_host, work)) in recounts {
            let joined = &mut self.processes[process];
            (joined.host, joined.operator_host, joined.host_work) = (host, operator_host, work);
        }
        self.processes.iter_mut().for_each(Joined::select_host_totals);
        Ok(())
    }
}

/// Joins the processes of one source, and does so again if some of its ranges turn out to be steps.
fn read_source(
    source: &dyn Source,
    options: &Options,
    steps: &[String],
) -> Result<(Vec<Joined>, StepNames), SourceError> {
    let collect = |source: &dyn Source| {
        let mut join = Join::default();
        source.read(&mut join)?;
        join.processes.iter_mut().for_each(Collector::sort_if_imported);
        let mut ops: Vec<_> =
            join.processes.iter_mut().map(|it| mem::take(&mut it.op_rows)).collect();
        side_by_side(|| ops.iter_mut().for_each(|devices| sort_ops(devices)), || join.close());
        join.processes.iter_mut().zip(ops).for_each(|(process, ops)| process.op_rows = ops);
        Ok::<_, SourceError>(join)
    };
    let mut join = collect(source)?;
    let names = StepNames::find(join.processes.iter().map(|process| &process.joined), steps);
    let source = WithSteps(source, Some(&names));
    if !names.is_empty() {
        drop(join);
        join = collect(&source)?;
    }
    infer(&source, &mut join.processes, options.infer)?;
    Ok((join.resolve(), names))
}

/// Adds up host time again, within a selection.
struct Recount<'a> {
    joined: &'a Joined,
    timer: HostTimer,
    operators: Vec<HostTotals>,
}

impl<'a> Recount<'a> {
    /// `None` if the first pass's totals will do.
    fn new(joined: &'a Joined) -> Option<Self> {
        let (selection, operators) = (&joined.selection, joined.operator_host.len());
        (selection.is_by_time() || selection.is_by_scope() && operators > 1).then(|| Self {
            joined,
            timer: HostTimer::within(selection.windows.clone()),
            operators: vec![HostTotals::default(); operators],
        })
    }

    fn finish(self) -> (Vec<HostTotals>, Vec<HostTotals>, HostWork) {
        let mut host = self.timer.totals;
        host.resize(self.joined.host.len(), HostTotals::default());
        (host, self.operators, self.timer.work)
    }
}

impl Visitor for Recount<'_> {
    #[inline]
    fn current(&mut self, thread: ThreadId, scope: ScopeNode, start_ns: i64, end_ns: i64) {
        self.timer.current(thread, scope, start_ns, end_ns);
    }

    #[inline]
    fn range(&mut self, range: &Range, arguments: &[Argument]) {
        // The steps are known already.
        self.timer.range(&Range { step: None, ..*range }, arguments);
    }

    fn span(&mut self, span: &Span) {
        self.timer.span(span);
    }

    fn mark(&mut self, mark: &Mark, arguments: &[Argument]) {
        self.timer.mark(mark, arguments);
    }

    fn work(&mut self, declared: &Declared) {
        self.timer.work(declared);
    }

    fn operator(&mut self, run: &OperatorRun) {
        let selection = &self.joined.selection;
        if selection.chooses(run.scope) {
            let totals = &mut self.operators[run.operator.index()];
            totals.add_run(&selection.windows, run.start_ns, run.end_ns);
        }
    }

    fn scope_in_operator(&mut self, run: &OperatorRun) {
        self.operator(run);
    }
}
