//! Adding up a job's times by batch of steps.

use std::collections::BTreeMap;

use kernscope_model::join::{Joined, ScopeNode};
use kernscope_model::timeline::{Argument, OperatorRun, Range, Visitor, WallTime, WallTimer};
use kernscope_trace::{Source, SourceError, ThreadId};
use rustc_hash::FxHashMap;

use super::breakdown::{Breakdown, ProcessRows};
use super::noise::Estimate;
use super::row_times::RowTimes;
use super::windows::{BATCHES, ByBatch, SteadySteps, Windows};
use super::{Key, Measure, Subject, Times};
use crate::job_summary::{JobNode, JobSummary, ProcessSummary};
use crate::stats::{add, length, sum};
use crate::{StepSeries, demangle};

fn add_each(totals: &mut ByBatch, amounts: &ByBatch) {
    totals.iter_mut().zip(amounts).for_each(|(total, &amount)| add(total, amount));
}

/// The times within the steps of one series, or between them, over all ranks.
#[derive(Default)]
struct BatchTable<'a> {
    /// How many steps or gaps each batch holds.
    counts: ByBatch,
    /// The steps' times, or their periods.
    lengths: ByBatch,
    unscoped: ByBatch,
    /// These three leave out a scope's children.
    host: FxHashMap<JobNode, ByBatch>,
    waits: FxHashMap<JobNode, ByBatch>,
    device: FxHashMap<JobNode, ByBatch>,
    kernels: FxHashMap<&'a str, ByBatch>,
    /// The rows of the breakdown.
    rows: BTreeMap<Key, ByBatch>,
}

impl<'a> BatchTable<'a> {
    fn add_lengths(&mut self, windows: &Windows, lengths_ns: &[u64]) {
        for (window, &length_ns) in windows.0.iter().zip(lengths_ns) {
            self.counts[window.batch] += 1;
            add(&mut self.lengths[window.batch], length_ns);
        }
    }

    fn add_host(
        &mut self,
        process: &ProcessSummary<'a>,
        windows: &Windows,
        by_scope: FxHashMap<ScopeNode, ByBatch>,
    ) {
        let node = |scope: ScopeNode| process.job_nodes[scope.index()];
        for (scope, times) in by_scope {
            add_each(self.host.entry(node(scope)).or_default(), &times);
        }
        for wait in process.joined.calls().filter(|call| call.blocks() && !call.inferred) {
            for part in windows.split(wait.start_ns, wait.end_ns()) {
                let times = self.waits.entry(node(wait.scope)).or_default();
                add(&mut times[part.batch], length(part.start_ns, part.end_ns));
            }
        }
    }

    /// The mean for one step of everything that occurs here. `min_batches` is how many batches a
    /// time must occur in to count as recurring.
    fn into_times(self, summary: &JobSummary<'_>, min_batches: usize) -> Times {
        let estimate = |totals: &ByBatch| Estimate {
            recurs: totals.iter().filter(|&&total| total > 0).count() >= min_batches,
            ..Estimate::of_batches(totals, &self.counts)
        };
        let subject = |node: JobNode| match node.index() {
            0 => Subject::Total,
            _ => Subject::Scope { path: summary.scopes.shared_path(node) },
        };
        let [host, waits, device] =
            [self.host, self.waits, self.device].map(|own| with_children(summary, own));
        let mut times = Times::new();
        for (node, mut totals) in host.into_iter().filter(|(node, _)| node.index() != 0) {
            let recurs = estimate(&totals).recurs;
            for (total, wait) in totals.iter_mut().zip(waits.get(&node).into_iter().flatten()) {
                *total = total.saturating_sub(*wait);
            }
            times.insert((subject(node), Measure::Host), Estimate { recurs, ..estimate(&totals) });
        }
        for (node, totals) in device {
            times.insert((subject(node), Measure::Device), estimate(&totals));
        }
        let mut kernels = FxHashMap::<_, ByBatch>::default();
        for (name, totals) in self.kernels {
            add_each(kernels.entry(demangle(name)).or_default(), &totals);
        }
        for (name, totals) in kernels {
            let subject = Subject::Kernel { name: name.into_owned() };
            times.insert((subject, Measure::Device), estimate(&totals));
        }
        times.extend(self.rows.into_iter().map(|(key, totals)| (key, estimate(&totals))));
        times
    }
}

/// Adds each node's times to its ancestors'.
fn with_children(
    summary: &JobSummary<'_>,
    mut times: FxHashMap<JobNode, ByBatch>,
) -> FxHashMap<JobNode, ByBatch> {
    for node in summary.scopes.nodes().skip(1).rev() {
        if let Some(&own) = times.get(&node) {
            add_each(times.entry(summary.scopes.parent(node)).or_default(), &own);
        }
    }
    times
}

/// What a pass over a job finds.
pub(super) struct StepTimes {
    /// For each series: the means within its steps, and those between them.
    pub series: Vec<[Times; 2]>,
    /// By process.
    pub walls: Vec<WallTime>,
    /// The time outside every scope that lies before, after or between the series, over all ranks.
    pub unscoped_outside_ns: u64,
    /// The rows of the breakdown, for the whole run and over all ranks.
    pub rows: BTreeMap<Key, u64>,
}

/// Reads the job's sources again, and divides its times among the steps of each of `series`.
pub(super) fn step_times(
    summary: &JobSummary<'_>,
    breakdown: &Breakdown,
    series: &[&StepSeries],
    sources: &[&dyn Source],
) -> Result<StepTimes, SourceError> {
    let steady_of = |(index, process): (usize, &ProcessSummary<'_>)| -> Vec<_> {
        series.iter().map(|s| SteadySteps::new(process.joined, s.of_process(index))).collect()
    };
    let steady: Vec<_> = summary.processes.iter().enumerate().map(steady_of).collect();
    let extents: Vec<_> = (0..steady.len()).map(|index| series_extents(series, index)).collect();
    let probes: Vec<_> = steady.iter().zip(&extents).map(|(s, e)| probes(s, e)).collect();
    let visitors = summary.job.timelines(sources, |index| {
        let (process, rows) = (&summary.processes[index], breakdown.process(index));
        Some(HostTimes::new(process, rows, &steady[index], probes[index].clone()))
    })?;

    let mut tables: Vec<[BatchTable<'_>; 2]> = series.iter().map(|_| Default::default()).collect();
    let (mut walls, mut unscoped_outside_ns) = (vec![WallTime::default(); steady.len()], 0);
    let mut rows = BTreeMap::new();
    for (index, visitor) in visitors {
        add_rows(breakdown, visitor.row_times, &mut tables, &mut rows);
        let (process, wall) = (&summary.processes[index], visitor.wall.finish());
        let before =
            |time_ns| wall.unscoped_before[probes[index].partition_point(|&p| p < time_ns)];
        let unscoped_ns = |start_ns, end_ns| before(end_ns).saturating_sub(before(start_ns));
        for ((steps, host), tables) in steady[index].iter().zip(visitor.times).zip(&mut tables) {
            add_ops(process, steps, tables);
            let ([within, between], [host_within, host_between]) = (tables, host);
            within.add_lengths(&steps.within, &steps.times_ns);
            within.add_host(process, &steps.within, host_within);
            between.add_lengths(&steps.between, &steps.periods_ns);
            between.add_host(process, &steps.between, host_between);
            for gap in &steps.between.0 {
                add(&mut between.unscoped[gap.batch], unscoped_ns(gap.start_ns, gap.end_ns));
            }
        }
        let inside_ns = sum(extents[index].iter().map(|&(start, end)| unscoped_ns(start, end)));
        add(&mut unscoped_outside_ns, wall.unscoped_ns.saturating_sub(inside_ns));
        walls[index] = wall;
    }
    let series = tables.into_iter().map(|tables| means(summary, tables)).collect();
    Ok(StepTimes { series, walls, unscoped_outside_ns, rows })
}

fn add_rows(
    breakdown: &Breakdown,
    own: RowTimes<'_>,
    tables: &mut [[BatchTable<'_>; 2]],
    whole: &mut BTreeMap<Key, u64>,
) {
    for (row, time_ns) in own.whole {
        breakdown.keys_of(row).for_each(|key| add(whole.entry(key).or_default(), time_ns));
    }
    for (table, own) in tables.iter_mut().flatten().zip(own.by_series.into_iter().flatten()) {
        for (row, times) in own {
            breakdown
                .keys_of(row)
                .for_each(|key| add_each(table.rows.entry(key).or_default(), &times));
        }
    }
}

fn means(summary: &JobSummary<'_>, [within, between]: [BatchTable<'_>; 2]) -> [Times; 2] {
    let step = Estimate::of_batches(&within.lengths, &within.counts);
    let has_gaps = between.counts != [0; BATCHES];
    let around_gaps = [(Subject::Period, &between.lengths), (Subject::Unscoped, &between.unscoped)]
        .map(|(subject, ns)| ((subject, Measure::Host), Estimate::of_batches(ns, &between.counts)));
    let batches = within.counts.iter().filter(|&&count| count > 0).count();
    let mut within = within.into_times(summary, batches.min(2));
    within.insert((Subject::Total, Measure::Host), step);
    let mut between = between.into_times(summary, 2);
    between.extend(around_gaps.into_iter().filter(|_| has_gaps));
    [within, between]
}

fn add_ops<'a>(
    process: &ProcessSummary<'a>,
    steps: &SteadySteps,
    tables: &mut [BatchTable<'a>; 2],
) {
    for (op, group) in process.ops() {
        let Some((table, batch)) = steps.place_of(op) else { continue };
        let table = &mut tables[table];
        let (node, time_ns) = (process.job_nodes[op.scope().index()], group.tally_of(op).sum_ns);
        add(&mut table.device.entry(node).or_default()[batch], time_ns);
        if group.is_kernel() {
            add(&mut table.kernels.entry(op.name()).or_default()[batch], time_ns);
        }
    }
}

/// From the first start to the last finish of each series in one process, as disjoint intervals.
fn series_extents(series: &[&StepSeries], process: usize) -> Vec<(i64, i64)> {
    let extent = |series: &&StepSeries| {
        let rows = series.of_process(process);
        Some((rows.first()?.step.start_ns, rows.iter().map(|row| row.finish_ns).max()?))
    };
    let mut extents: Vec<_> = series.iter().filter_map(extent).collect();
    extents.sort_unstable();
    let mut covered_until_ns = i64::MIN;
    for (start_ns, end_ns) in &mut extents {
        (*start_ns, *end_ns) = (covered_until_ns.max(*start_ns), covered_until_ns.max(*end_ns));
        covered_until_ns = *end_ns;
    }
    extents
}

/// The instants at which the unscoped time so far is needed, sorted.
fn probes(steady: &[SteadySteps], extents: &[(i64, i64)]) -> Vec<i64> {
    let gaps =
        steady.iter().flat_map(|steps| &steps.between.0).map(|gap| (gap.start_ns, gap.end_ns));
    let mut probes: Vec<_> = gaps.chain(extents.iter().copied()).flat_map(<[_; 2]>::from).collect();
    probes.sort_unstable();
    probes
}

/// Adds up one process's host time by scope and batch.
struct HostTimes<'a> {
    joined: &'a Joined,
    steady: &'a [SteadySteps],
    /// For each series: within its steps, and between them.
    times: Vec<[FxHashMap<ScopeNode, ByBatch>; 2]>,
    wall: WallTimer<'a>,
    rows: &'a ProcessRows,
    row_times: RowTimes<'a>,
}

impl<'a> HostTimes<'a> {
    fn new(
        process: &ProcessSummary<'a>,
        rows: &'a ProcessRows,
        steady: &'a [SteadySteps],
        probes: Vec<i64>,
    ) -> Self {
        let joined = process.joined;
        let wall = WallTimer::new(joined, vec![0; process.job_nodes.len()]).with_probes(probes);
        let row_times = RowTimes::new(process, rows, steady);
        Self {
            joined,
            steady,
            times: vec![Default::default(); steady.len()],
            wall,
            rows,
            row_times,
        }
    }
}

impl Visitor for HostTimes<'_> {
    fn begin(&mut self, range: &Range) {
        self.wall.begin(range);
    }

    fn range(&mut self, range: &Range, arguments: &[Argument]) {
        self.wall.range(range, arguments);
    }

    fn operator(&mut self, run: &OperatorRun) {
        if let Some(&Some(row)) = self.rows.host_by_operator.get(run.operator.index())
            && self.joined.selection.chooses(run.scope)
        {
            self.row_times.add_host(row, run.start_ns, run.end_ns);
        }
    }

    fn current(&mut self, _: ThreadId, scope: ScopeNode, start_ns: i64, end_ns: i64) {
        let selection = &self.joined.selection;
        if !selection.chooses(scope) {
            return;
        }
        for (steps, times) in self.steady.iter().zip(&mut self.times) {
            for (windows, times) in [&steps.within, &steps.between].into_iter().zip(times) {
                for part in windows.split(start_ns, end_ns) {
                    let time_ns = selection.overlap_ns(part.start_ns, part.end_ns);
                    if time_ns > 0 {
                        let totals = times.entry(selection.fold(scope)).or_default();
                        add(&mut totals[part.batch], time_ns);
                    }
                }
            }
        }
    }
}
