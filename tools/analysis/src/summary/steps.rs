//! Steps: how long they take, and which are unlike the rest.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use kernscope_model::join::{Filter, Launch, ScopeNode, Step};
use kernscope_trace::ThreadId;
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::job_summary::{JobNode, JobSummary, ProcessSummary};
use crate::stats::{add, length, median, median_of, ratio, sum};
use crate::{ScopePath, Spread};

/// An outlier takes this many times the median, at least...
const OUTLIER_RATIO: f64 = 1.5;
/// ...and exceeds it by this many median absolute deviations.
const OUTLIER_DEVIATIONS: u64 = 6;
/// A step is partial if this share of its launches have no operation.
const PENDING_SHARE: f64 = 0.05;

/// A series: the steps that one scope marks.
#[derive(Debug, Clone, Serialize)]
pub struct StepSeries {
    /// The scope.
    pub path: ScopePath,
    /// How many steps there are. A step that several ranks run counts once.
    pub count: u64,
    /// Of the times of the steps that are not set apart, or of all if all are.
    #[serde(flatten)]
    pub spread: Spread,
    /// The median period of those steps. `None` if none of them has one.
    pub period_ns: Option<u64>,
    /// Every step of every rank, by rank and then by start.
    pub each: Vec<StepRow>,
}

impl StepSeries {
    /// The steps of the process with this index in the job.
    pub(crate) fn of_process(&self, process: usize) -> &[StepRow] {
        let process = process as u32;
        let later = &self.each[self.each.partition_point(|row| row.process < process)..];
        &later[..later.partition_point(|row| row.process == process)]
    }
}

/// One step of one rank.
#[derive(Debug, Clone, Serialize)]
pub struct StepRow {
    /// Its process.
    pub rank: u32,
    /// The user's number for it.
    pub number: u64,
    /// When its range began.
    pub start_ns: u64,
    /// From its start, or the finish of the step before if that is later, until its range has
    /// ended and its operations have run. A host that runs ahead of the device doesn't shorten it.
    pub time_ns: u64,
    /// From its start to the start of the next step of its series. `None` for the last one of a
    /// capture.
    pub period_ns: Option<u64>,
    /// How long its range was open. Of a future, the time polled.
    pub host_ns: u64,
    /// The operations that were launched during it.
    pub device_ops: u64,
    /// Their time.
    pub device_ns: u64,
    /// Why it is left out of the median and spread, if it is.
    pub set_apart: Option<SetApart>,
    #[serde(skip)]
    pub(crate) process: u32,
    /// Its index among its process's steps.
    #[serde(skip)]
    pub(crate) index: u32,
    #[serde(skip)]
    pub(crate) step: HostStep,
    /// When its range had ended and its operations had run, on the process's clock.
    #[serde(skip)]
    pub(crate) finish_ns: i64,
}

/// What the findings need of a [`Step`]. A run may have millions.
#[derive(Debug, Clone, Copy)]
pub(crate) struct HostStep {
    pub scope: ScopeNode,
    pub thread: ThreadId,
    pub start_ns: i64,
    pub end_ns: i64,
}

impl StepRow {
    /// Whether the trace holds its beginning, its end and nearly all its operations.
    pub(crate) fn is_whole(&self) -> bool {
        self.set_apart != Some(SetApart::Partial)
    }

    /// Whether it is whole and comes after warm-up.
    pub(crate) fn is_steady(&self) -> bool {
        matches!(self.set_apart, None | Some(SetApart::Slow))
    }
}

/// Why a step is not like the rest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum SetApart {
    /// The trace lacks its beginning, its end, or many of its operations.
    Partial,
    /// It is slow, and so is every step before it: it compiles, or fills caches.
    WarmUp,
    /// It is slow, after steps that were not.
    Slow,
}

impl SetApart {
    /// The name that the JSON form uses.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Partial => "partial",
            Self::WarmUp => "warm_up",
            Self::Slow => "slow",
        }
    }
}

pub(crate) fn series(summary: &JobSummary<'_>) -> Vec<StepSeries> {
    let mut by_scope = BTreeMap::<JobNode, Vec<StepRow>>::new();
    for (process, member) in summary.processes.iter().enumerate() {
        for (scope, mut rows) in process_rows(process, member, &summary.job.filter) {
            set_apart(&mut rows);
            match by_scope.entry(member.job_nodes[scope.index()]).or_default() {
                // Moving the first rank's rows saves a copy of them all.
                all if all.is_empty() => *all = rows,
                all => all.append(&mut rows),
            }
        }
    }
    let one = |(scope, each): (JobNode, Vec<StepRow>)| {
        let all_apart = each.iter().all(|row| row.set_apart.is_some());
        let usual = each.iter().filter(|row| all_apart || row.set_apart.is_none());
        let ranks = each.chunk_by(|a, b| a.process == b.process);
        let mut periods: Vec<_> = usual.clone().filter_map(|row| row.period_ns).collect();
        StepSeries {
            period_ns: (!periods.is_empty()).then(|| median(&mut periods)),
            path: summary.scopes.shared_path(scope),
            count: ranks.map(|rows| rows.len() as u64).max().unwrap_or(0),
            spread: Spread::of(usual.map(|row| row.time_ns)),
            each,
        }
    };
    let mut series: Vec<_> = by_scope.into_iter().map(one).collect();
    series.sort_by_cached_key(|series| Reverse(sum(series.each.iter().map(|row| row.time_ns))));
    series
}

fn process_rows(
    process: usize,
    member: &ProcessSummary<'_>,
    filter: &Filter,
) -> FxHashMap<ScopeNode, Vec<StepRow>> {
    let joined = member.joined;
    let mut series = FxHashMap::<ScopeNode, Vec<StepRow>>::default();
    if joined.steps.is_empty() {
        return series;
    }
    // Count, time and last end of each step's operations.
    let mut work = vec![(0, 0, i64::MIN); joined.steps.len()];
    for (op, _) in member.ops() {
        for step in op.steps() {
            let (count, time_ns, end_ns) = &mut work[step];
            *count += 1;
            add(time_ns, op.duration_ns().unwrap_or(0));
            *end_ns = op.end_ns().map_or(*end_ns, |end| end.max(*end_ns));
        }
    }

    let mut pending = vec![0; joined.steps.len()];
    for call in joined.calls().filter(Launch::is_pending) {
        joined.steps_of(&call).for_each(|step| pending[step] += 1);
    }

    for (index, (device_ops, device_ns, end_ns)) in work.into_iter().enumerate() {
        let mut step = joined.steps[index];
        let next_ns = step.start_ns.saturating_add_unsigned(step.period_ns.unwrap_or(0));
        let is_paused = |pause: &(i64, i64)| (step.start_ns..next_ns).contains(&pause.0);
        step.period_ns =
            step.period_ns.filter(|_| !joined.process.unrecorded.iter().any(is_paused));
        step.whole &= ratio(pending[index], pending[index] + device_ops) < PENDING_SHARE;
        if filter.keeps_step(joined, index) && joined.selection.contains(step.start_ns) {
            let Step { scope, thread, start_ns, .. } = step;
            series.entry(scope).or_default().push(StepRow {
                rank: joined.rank,
                number: step.number,
                start_ns: member.since_start(step.start_ns),
                time_ns: 0,
                period_ns: step.period_ns,
                host_ns: step.host_ns,
                device_ops,
                device_ns,
                set_apart: (!step.whole).then_some(SetApart::Partial),
                process: process as u32,
                index: index as u32,
                step: HostStep { scope, thread, start_ns, end_ns: step.end_ns },
                finish_ns: step.end_ns.max(end_ns),
            });
        }
    }

    // A step may queue behind one that the filter drops.
    if joined.selection.is_by_time() && !joined.selection.is_by_scope() {
        let extents = joined.step_extents();
        for row in series.values_mut().flatten() {
            let (begin_ns, finish_ns) = extents[row.index as usize];
            (row.time_ns, row.finish_ns) = (length(begin_ns, finish_ns), finish_ns);
        }
        return series;
    }
    for rows in series.values_mut() {
        let mut before: Option<(i64, i64)> = None;
        for row in rows {
            let start = row.step.start_ns;
            // A step queues behind one that ended before it on the host, and finished before it.
            let ahead = before.filter(|&(end, finish)| end <= start && finish <= row.finish_ns);
            row.time_ns =
                length(ahead.map_or(start, |(_, finish)| finish.max(start)), row.finish_ns);
            before = Some((row.step.end_ns, row.finish_ns));
        }
    }
    series
}

/// Marks the steps of one rank's series that are unlike its others.
fn set_apart(rows: &mut [StepRow]) {
    let times = || rows.iter().filter(|row| row.is_whole()).map(|row| row.time_ns);
    let middle = median_of(times());
    let deviation = median_of(times().map(|time| time.abs_diff(middle)));
    let limit = ((middle as f64 * OUTLIER_RATIO) as u64)
        .max(middle.saturating_add(deviation.saturating_mul(OUTLIER_DEVIATIONS)));
    let mut warming = true;
    for row in rows {
        row.set_apart = match (row.is_whole(), row.time_ns > limit) {
            (false, _) => Some(SetApart::Partial),
            (true, true) if warming => Some(SetApart::WarmUp),
            (true, true) => Some(SetApart::Slow),
            (true, false) => None,
        };
        warming &= row.set_apart.is_some();
    }
}
