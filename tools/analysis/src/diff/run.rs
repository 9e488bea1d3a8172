//! One run of a program, reduced to the times that a diff compares.

use std::collections::{BTreeMap, BTreeSet};

use kernscope_model::join::Job;
use kernscope_trace::{Source, SourceError};

use super::batches::step_times;
use super::breakdown::Breakdown;
use super::noise::Estimate;
use super::rates::{self, RunRates};
use super::{DiffBy, Measure, Subject, Times};
use crate::job_summary::JobSummary;
use crate::names::stable_name;
use crate::stats::add;
use crate::summary::steps;
use crate::{Report, ScopePath, StepSeries, verdict, work};

/// Only the longest series are compared step for step. The scopes of any others are compared within
/// those, or as a whole.
const MAX_SERIES: usize = 8;

/// A run's times for one step of a series.
#[derive(Debug)]
pub(super) struct SeriesTimes {
    pub path: ScopePath,
    /// How many steady steps a rank has.
    pub steps: u64,
    pub within: Times,
    /// In the gap after a step. The period is here too.
    pub between: Times,
}

/// One job on one side of a [`Diff`](super::Diff).
#[derive(Debug)]
pub struct Run {
    pub(super) by: DiffBy,
    pub(super) complete: bool,
    pub(super) lost: BTreeMap<String, u64>,
    pub(super) ranks: u64,
    /// Sentences on what the trace lacks, if that makes its times unfit to compare.
    pub(super) faults: Vec<String>,
    /// The names of the devices that ran anything.
    pub(super) devices: BTreeSet<String>,
    /// The names of the framework's operators.
    pub(super) operators: BTreeSet<String>,
    pub(super) rates: RunRates,
    /// Totals for one rank.
    pub(super) whole: Times,
    /// The time outside every scope that no series accounts for, for one rank.
    pub(super) outside_steps: Times,
    /// The longest first.
    pub(super) series: Vec<SeriesTimes>,
}

impl Run {
    /// Takes a job, and reads its `sources` once more.
    pub fn new(job: &Job, sources: &[&dyn Source]) -> Result<Self, SourceError> {
        Self::by(DiffBy::Scope, job, sources)
    }

    /// Like [`Self::new`], for a diff with other rows. All runs of a diff must have the same `by`.
    pub fn by(by: DiffBy, job: &Job, sources: &[&dyn Source]) -> Result<Self, SourceError> {
        let summary = JobSummary::with_names(job, stable_name);
        let breakdown = Breakdown::new(&summary, by);
        let all_series = steps::series(&summary);
        let steady = all_series.iter().filter(|series| steady_steps(series) > 0);
        let series: Vec<_> = steady.take(MAX_SERIES).collect();
        let found = step_times(&summary, &breakdown, &series, sources)?;
        let mut report = Report::of(&summary, &found.walls);
        work::add_to(&mut report, &summary, &work::read_runs(&summary, sources)?);
        let ranks = report.ranks.as_ref().map_or(1, |ranks| ranks.each.len() as u64);

        let mut series: Vec<_> = (series.into_iter().zip(found.series))
            .map(|(series, [within, between])| {
                let (path, steps) = (series.path.clone(), steady_steps(series));
                SeriesTimes { path, steps, within, between }
            })
            .collect();
        let mut whole = whole_times(&report, ranks);
        whole.extend(found.rows.into_iter().map(|(key, ns)| (key, Estimate::single(ns / ranks))));
        let outside =
            Estimate::single(found.unscoped_outside_ns / report.processes.len().max(1) as u64);
        let mut outside_steps = Times::from([((Subject::Unscoped, Measure::Host), outside)]);
        if report.by_scope {
            // Wall time holds the scopes that the filter hides.
            let between = series.iter_mut().map(|series| &mut series.between);
            for times in between.chain([&mut whole, &mut outside_steps]) {
                times.retain(|(subject, _), _| !subject.is_wall_time());
            }
        }
        let doubts = verdict::missing_records(&summary, &report).into_iter();
        let faults = doubts.filter(|doubt| doubt.is_serious).filter_map(|doubt| {
            match (&*doubt.reason, by) {
                (verdict::ONLY_SAMPLES, DiffBy::Function) => None,
                (verdict::ONLY_SAMPLES, _) => {
                    Some("The trace has only samples. Compare those with --by function.".into())
                }
                _ => Some(doubt.reason),
            }
        });
        let operators = report.operators.iter().filter_map(|row| row.path.last());
        Ok(Self {
            by,
            faults: faults.collect(),
            devices: report.devices.iter().map(|device| device.name.clone()).collect(),
            operators: operators.map(str::to_owned).collect(),
            rates: rates::of_report(&report),
            complete: report.complete,
            lost: report.lost,
            ranks,
            whole,
            outside_steps,
            series,
        })
    }

    /// The job's sources, as indices, if each is a run of its own and not a rank: no two have
    /// different ranks, and each ended before the next began.
    pub fn consecutive_sources(job: &Job) -> Option<Vec<usize>> {
        let mut extents = BTreeMap::<usize, (i64, i64)>::new();
        for joined in &job.processes {
            let extent = extents.entry(joined.source).or_insert((i64::MAX, i64::MIN));
            *extent = (extent.0.min(joined.start_ns), extent.1.max(joined.end_ns));
        }
        let mut by_start: Vec<_> = extents.values().collect();
        by_start.sort_unstable();
        let ranks = || job.processes.iter().map(|joined| joined.process.rank);
        let is_consecutive = by_start.len() > 1
            && by_start.windows(2).all(|pair| pair[0].1 < pair[1].0)
            && ranks().min() == ranks().max();
        is_consecutive.then(|| extents.into_keys().collect())
    }
}

/// The most steps that any rank has in a series, less those of warm-up and the partial ones.
fn steady_steps(series: &StepSeries) -> u64 {
    let ranks = series.each.chunk_by(|a, b| a.process == b.process);
    ranks.map(|rows| rows.iter().filter(|row| row.is_steady()).count() as u64).max().unwrap_or(0)
}

fn whole_times(report: &Report, ranks: u64) -> Times {
    let mut totals = BTreeMap::new();
    let mut put = |subject, measure, is_present: bool, time_ns: u64| {
        if is_present {
            add(totals.entry((subject, measure)).or_default(), time_ns);
        }
    };
    put(Subject::Total, Measure::Device, report.totals.all.ops > 0, report.totals.all.sum_ns);
    for row in &report.scopes {
        let subject = || Subject::Scope { path: row.path.clone() };
        put(subject(), Measure::Device, row.device_ops > 0, row.device_ns);
        let is_called = row.calls > 0 || row.host_ns > 0;
        put(subject(), Measure::Host, is_called, row.host_ns - row.host_wait_ns);
    }
    for row in &report.kernels {
        put(Subject::Kernel { name: row.demangled.clone() }, Measure::Device, true, row.sum_ns);
    }
    let mut times: Times =
        totals.into_iter().map(|(key, ns): (_, u64)| (key, Estimate::single(ns / ranks))).collect();
    let processes = report.processes.len().max(1) as u64;
    for (subject, time_ns) in
        [(Subject::Wall, report.wall_ns), (Subject::Unscoped, report.unscoped_host_ns)]
    {
        times.insert((subject, Measure::Host), Estimate::single(time_ns / processes));
    }
    times
}
