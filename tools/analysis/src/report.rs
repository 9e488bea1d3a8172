//! The whole report.

use std::collections::{BTreeMap, BTreeSet};

use kernscope_model::dependencies::Graph;
use kernscope_model::join::{Job, Options};
use kernscope_model::parallel::side_by_side;
use kernscope_model::timeline::{WallTime, WallTimer};
use kernscope_trace::{Source, SourceError};
use serde::Serialize;

use crate::critical_path::SegmentVisitor;
use crate::families::families_of;
use crate::job_summary::JobSummary;
use crate::names::is_communication;
use crate::stats::{add, length, sum};
use crate::summary::{
    counters, devices, functions, kernels, memory, operator_gaps, operators, processes, ranks,
    sampled, scopes, steps, totals, transfers,
};
use crate::{
    Attribution, CollectiveRow, CounterRow, CriticalPath, DeviceRow, EnvelopeRow, Finding,
    FunctionRow, KernelRow, MemoryRow, PeakRow, ProcessRow, Ranks, SCHEMA, Sampled, ScopeRow,
    StepSeries, Totals, TransferRow, Verdict, WorkRow, findings, verdict, wall_time, work,
};

/// Where a job's time went, and what to try. `Display` gives the text form.
#[derive(Debug, Clone, Serialize)]
pub struct Report {
    /// The version of the JSON form.
    pub schema: u32,
    /// What it concludes.
    pub verdict: Verdict,
    /// Why the verdict is inconclusive. Empty if it isn't.
    pub inconclusive: Vec<String>,
    /// Whether every process's trace ended cleanly.
    pub complete: bool,
    /// Missing records, by cause.
    pub lost: BTreeMap<String, u64>,
    /// What the recorder or the importer had to say.
    pub notes: Vec<String>,
    /// From the first time in the job to the last, whatever the filter.
    pub duration_ns: u64,
    /// The wall time that the filter keeps, added over processes.
    pub wall_ns: u64,
    /// The part of that in which no thread of the process had a scope open.
    pub unscoped_host_ns: u64,
    /// All device operations.
    pub totals: Totals,
    /// The same, by how they came by their scopes.
    pub attribution: Attribution,
    /// By rank.
    pub processes: Vec<ProcessRow>,
    /// Those that ran anything.
    pub devices: Vec<DeviceRow>,
    /// The user's scopes, each before its children.
    pub scopes: Vec<ScopeRow>,
    /// The same tree with the framework's operators in it, if the trace has any.
    pub operators: Vec<ScopeRow>,
    /// The source functions of the trace's stacks, each before its children.
    pub functions: Vec<FunctionRow>,
    /// The CPU samples, if there are any.
    pub sampled: Option<Sampled>,
    /// By name, the longest total first.
    pub kernels: Vec<KernelRow>,
    /// Copies and memsets, the longest total first.
    pub transfers: Vec<TransferRow>,
    /// Coarse intervals over work that is timed more finely. They are in no sum.
    pub envelopes: Vec<EnvelopeRow>,
    /// One series for each scope that marks steps, the longest first.
    pub steps: Vec<StepSeries>,
    /// The work of a framework's operators, from their shapes, by kind. The longest is first.
    pub work: Vec<WorkRow>,
    /// The bandwidth of a framework's collectives, the longest first.
    pub collectives: Vec<CollectiveRow>,
    /// The part of the device time whose FLOPs or bytes are known, from shapes or from declarations.
    pub modelled_device_ns: u64,
    /// The peaks that work is compared with, if there is any.
    pub peaks: Vec<PeakRow>,
    /// The values of `counter!`, of marks that carry a number, of sampled metrics and of device memory.
    pub counters: Vec<CounterRow>,
    /// One row for each memory that has records, the highest peak first.
    pub memory: Vec<MemoryRow>,
    /// How the processes compare, if there are several.
    pub ranks: Option<Ranks>,
    /// What determined the length of each rank's trace, by rank.
    pub critical_paths: Vec<CriticalPath>,
    /// The most time at stake first, and the hint about missing scopes last.
    pub findings: Vec<Finding>,
    /// The depth at which the filter folds scopes.
    #[serde(skip)]
    pub(crate) depth: Option<u32>,
    /// Whether a filter by scope hid work, so that idle time could not be judged.
    #[serde(skip)]
    pub(crate) by_scope: bool,
    /// Whether `functions` has the frames of libraries, unfolded.
    #[serde(skip)]
    pub(crate) all_frames: bool,
}

impl Report {
    /// The report of one trace, unfiltered.
    pub fn read(source: &dyn Source) -> Result<Self, SourceError> {
        Self::new(&Job::read(&[source], &Options::default())?, &[source])
    }

    /// The report of a job. Its `sources` are read again to find what the host was doing
    /// on the critical path and in gaps.
    pub fn new(job: &Job, sources: &[&dyn Source]) -> Result<Self, SourceError> {
        Self::build(job, sources, None)
    }

    /// Like [`new`](Self::new), and passes `visit` the segments of each critical path, the latest
    /// first, with the index of the process whose path it is. The paths are then not split by step.
    pub fn with_segments(
        job: &Job,
        sources: &[&dyn Source],
        visit: SegmentVisitor<'_>,
    ) -> Result<Self, SourceError> {
        Self::build(job, sources, Some(visit))
    }

    fn build(
        job: &Job,
        sources: &[&dyn Source],
        visit: Option<SegmentVisitor<'_>>,
    ) -> Result<Self, SourceError> {
        let build_graph = || Graph::new(job, sources, is_communication);
        let summarise = || {
            let summary = JobSummary::new(job);
            let (runs, report) = both_passes(
                sources,
                || work::read_runs(&summary, sources),
                || wall_times(job, sources).map(|walls| Self::of(&summary, &walls)),
            );
            let mut report = report?;
            let under_roof = work::add_to(&mut report, &summary, &runs?);
            for (process, gaps) in operator_gaps::read(job, sources)? {
                report.processes[process].operator_gaps = Some(gaps);
            }
            Ok::<_, SourceError>((summary, report, under_roof))
        };
        let (graph, summarised) = both_passes(sources, build_graph, summarise);
        let (graph, (summary, mut report, under_roof)) = (graph?, summarised?);
        let (counters, host_findings) = both_passes(
            sources,
            || counters::rows(job, sources),
            || wall_time::explain(&summary, &graph, &mut report, sources, visit),
        );
        report.counters = counters?;
        report.findings = findings::find(&summary, &graph, &report, host_findings?, &under_roof);
        (report.verdict, report.inconclusive) = verdict::judge(&summary, &report);
        Ok(report)
    }

    /// The report of a job, less its rates, counters, critical paths, findings and verdict. `walls` is by process.
    pub(crate) fn of(summary: &JobSummary<'_>, walls: &[WallTime]) -> Self {
        let job = summary.job;
        let mut lost = BTreeMap::new();
        for (cause, &count) in job.processes.iter().flat_map(|joined| &joined.losses) {
            add(lost.entry(cause.clone()).or_default(), count);
        }
        let (totals, attribution) = totals::add_up(summary);
        let (devices, steps) = (devices::rows(summary), steps::series(summary));
        Self {
            schema: SCHEMA,
            verdict: Verdict::Inconclusive,
            inconclusive: Vec::new(),
            wall_ns: sum(walls.iter().map(|wall| wall.total_ns)),
            unscoped_host_ns: sum(walls.iter().map(|wall| wall.unscoped_ns)),
            complete: job.processes.iter().all(|joined| joined.complete),
            lost,
            notes: processes::notes(job),
            duration_ns: length(job.start_ns, job.end_ns),
            totals,
            attribution,
            processes: summary
                .processes
                .iter()
                .zip(walls)
                .map(|(p, wall)| ProcessRow::new(p, wall, summary.job))
                .collect(),
            scopes: scopes::user_rows(summary, walls),
            operators: operators::rows(summary, walls),
            functions: functions::rows(summary),
            sampled: sampled::add_up(summary),
            kernels: kernels::rows(summary),
            transfers: transfers::rows(summary),
            envelopes: transfers::envelopes(summary),
            memory: memory::rows(summary),
            ranks: ranks::compare(summary, &devices, &steps),
            devices,
            steps,
            critical_paths: Vec::new(),
            work: Vec::new(),
            collectives: Vec::new(),
            modelled_device_ns: 0,
            peaks: Vec::new(),
            counters: Vec::new(),
            depth: job.filter.depth,
            findings: Vec::new(),
            by_scope: job.filter.scope.is_some(),
            all_frames: job.filter.all_frames,
        }
    }

    /// The longest of the critical paths, which the text form shows. If any process used a device, it
    /// is of one that did.
    pub fn longest_path(&self) -> Option<&CriticalPath> {
        let with_devices: BTreeSet<_> = self.devices.iter().map(|device| device.rank).collect();
        self.critical_paths
            .iter()
            .rev()
            .max_by_key(|path| (with_devices.contains(&path.rank), path.total_ns))
    }

    /// The JSON form, with nothing cut.
    pub fn to_json(&self) -> String {
        crate::to_json(self)
    }
}

/// Runs two things that read `sources`, at once if there is one source. Over several, each of them
/// already uses every core.
fn both_passes<A: Send, B>(
    sources: &[&dyn Source],
    first: impl FnOnce() -> A + Send,
    second: impl FnOnce() -> B,
) -> (A, B) {
    if sources.len() == 1 { side_by_side(first, second) } else { (first(), second()) }
}

/// Each process's wall time. Only one that has scopes on several threads is read again for it.
fn wall_times(job: &Job, sources: &[&dyn Source]) -> Result<Vec<WallTime>, SourceError> {
    let families = |process: usize| families_of(&job.processes[process].scopes);
    let known = |(process, joined)| WallTime::from_totals(joined, &families(process));
    let mut walls: Vec<_> = job.processes.iter().enumerate().map(known).collect();
    let timers = job.timelines(sources, |process| {
        let is_needed = walls[process].is_none();
        is_needed.then(|| WallTimer::new(&job.processes[process], families(process)))
    })?;
    for (process, timer) in timers {
        walls[process] = Some(timer.finish());
    }
    Ok(walls.into_iter().flatten().collect())
}
