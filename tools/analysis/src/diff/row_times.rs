//! Adding up the times of a [`Breakdown`](super::breakdown::Breakdown)'s rows, by batch of steps and over the whole run.

use kernscope_model::join::Joined;
use rustc_hash::FxHashMap;

use super::Measure;
use super::breakdown::{ProcessRows, Row};
use super::windows::{ByBatch, SteadySteps};
use crate::job_summary::ProcessSummary;
use crate::stats::add;

pub(super) type RowKey = (Row, Measure);

/// The times of one process's rows. A host time includes those of the rows under it, and a device
/// time doesn't yet.
pub(super) struct RowTimes<'a> {
    joined: &'a Joined,
    steady: &'a [SteadySteps],
    /// For each series: within its steps, and between them.
    pub by_series: Vec<[FxHashMap<RowKey, ByBatch>; 2]>,
    pub whole: FxHashMap<RowKey, u64>,
}

impl<'a> RowTimes<'a> {
    /// The times that the join has kept. Those of operators' runs are still to be added.
    pub fn new(
        process: &ProcessSummary<'a>,
        rows: &ProcessRows,
        steady: &'a [SteadySteps],
    ) -> Self {
        let joined = process.joined;
        let by_series = vec![Default::default(); steady.len()];
        let mut times = Self { joined, steady, by_series, whole: FxHashMap::default() };
        for (op, group) in process.ops() {
            if let Some(row) = rows.of(op) {
                let time_ns = group.tally_of(op).sum_ns;
                times.add_at((row, Measure::Device), time_ns, |steps| steps.place_of(op));
            }
        }
        for run in joined.frame_runs().filter(|run| run.function != run.caller) {
            if let Some(row) = rows.of_function(run.function) {
                times.add_host(row, run.start_ns, run.end_ns);
            }
        }
        // A sample stands for the CPU time before it, in its function and in all its callers.
        for sample in joined.samples().filter(|_| !joined.has_frame_runs()) {
            let callers = joined.functions.ancestors(sample.function);
            for row in callers.filter_map(|node| rows.of_function(node)) {
                times.add_at((row, Measure::Host), sample.cpu_ns, |steps| {
                    steps.place_at(sample.time_ns)
                });
            }
        }
        times
    }

    /// Adds a time that counts for the one step or gap that `place` finds in each series.
    fn add_at(
        &mut self,
        key: RowKey,
        time_ns: u64,
        place: impl Fn(&SteadySteps) -> Option<(usize, usize)>,
    ) {
        add(self.whole.entry(key).or_default(), time_ns);
        for (steps, tables) in self.steady.iter().zip(&mut self.by_series) {
            if let Some((table, batch)) = place(steps) {
                add(&mut tables[table].entry(key).or_default()[batch], time_ns);
            }
        }
    }

    /// Adds an interval on the host.
    pub fn add_host(&mut self, row: Row, start_ns: i64, end_ns: i64) {
        let (key, selection) = ((row, Measure::Host), &self.joined.selection);
        if !selection.overlaps(start_ns, end_ns) {
            return;
        }
        add(self.whole.entry(key).or_default(), selection.overlap_ns(start_ns, end_ns));
        for (steps, tables) in self.steady.iter().zip(&mut self.by_series) {
            for (windows, table) in [&steps.within, &steps.between].into_iter().zip(tables) {
                for part in windows.split(start_ns, end_ns) {
                    let time_ns = selection.overlap_ns(part.start_ns, part.end_ns);
                    add(&mut table.entry(key).or_default()[part.batch], time_ns);
                }
            }
        }
    }
}
