//! Whose traces a report is of.

use kernscope_model::join::Job;
use kernscope_model::roles;
use kernscope_model::timeline::WallTime;
use rustc_hash::FxHashSet;
use serde::Serialize;

use super::operator_gaps::OperatorGaps;
use crate::Causes;
use crate::Report;
use crate::job_summary::ProcessSummary;

/// One process of the job.
#[derive(Debug, Clone, Serialize)]
pub struct ProcessRow {
    /// Its rank. In a job that has no ranks of its own, its place in the job.
    pub rank: u32,
    /// Whether it is one of the job's ranks, and not a test binary, a worker or the like.
    pub is_rank: bool,
    /// What the text calls it.
    #[serde(skip)]
    pub(crate) label: String,
    /// The number of ranks in its job, if it knew.
    pub world_size: Option<u32>,
    /// The operating system's ID, or 0.
    pub pid: u64,
    /// The program's name. May be empty.
    pub name: String,
    /// The machine's name. May be empty.
    pub host: String,
    /// What made the trace.
    pub producer: String,
    /// Whether the trace ended cleanly.
    pub complete: bool,
    /// The name of its file, if that is cut off and not in time order.
    pub truncated_file: Option<String>,
    /// The first time in the trace.
    pub start_ns: u64,
    /// The last time in the trace.
    pub end_ns: u64,
    /// How much of the trace the filter's times and steps keep.
    pub wall_ns: u64,
    /// The part of that in which none of its threads had a scope open.
    pub unscoped_host_ns: u64,
    /// What was added to its clock to get the job's.
    pub clock_offset_ns: i64,
    /// How far off the offset may be, if it was measured.
    pub clock_error_ns: Option<u64>,
    /// Its sources of device times.
    pub backends: Vec<BackendRow>,
    /// The time between its captures, if it has several. It is no part of `wall_ns`.
    #[serde(skip)]
    pub(crate) unrecorded_ns: u64,
    /// By its own nodes: how long any thread was in that scope or under it.
    #[serde(skip)]
    pub(crate) wall_by_scope: Vec<u64>,
    /// Where it ran no operator, if it is a PyTorch program that computes on the CPU.
    #[serde(skip)]
    pub(crate) operator_gaps: Option<OperatorGaps>,
}

/// A source of device times.
#[derive(Debug, Clone, Serialize)]
pub struct BackendRow {
    /// `cupti`, `host` and so on.
    pub source: String,
    /// Why it recorded nothing, if it could not start.
    pub unavailable: Option<String>,
}

/// How the CUDA back end's messages begin when no program on the machine can use CUDA. Stored traces
/// hold only the message, so these must stay as long as those traces are read.
const NO_CUDA: [&str; 3] =
    ["There is no CUDA driver", "The CUDA driver sees no GPU", "libcuda is the toolkit's stub"];
const CUDA_TURNED_OFF: &str = "The CUDA back end is turned off";

impl BackendRow {
    /// Why it could not start, unless the program can't have had any work for it to time.
    pub(crate) fn relevant_failure(&self) -> Option<&str> {
        self.unavailable
            .as_deref()
            .filter(|why| !NO_CUDA.iter().any(|start| why.starts_with(start)))
    }

    /// Whether the user expects it to record, and the program may have run work that it missed.
    pub(crate) fn may_hide_work(&self) -> bool {
        self.relevant_failure().is_some_and(|why| !why.starts_with(CUDA_TURNED_OFF))
    }
}

impl ProcessRow {
    /// The parts of its critical path without the time between its captures, which nobody expects to
    /// be explained.
    pub(crate) fn recorded(&self, causes: Causes) -> Causes {
        Causes { unknown: causes.unknown.saturating_sub(self.unrecorded_ns), ..causes }
    }

    pub(crate) fn new(member: &ProcessSummary<'_>, wall: &WallTime, job: &Job) -> Self {
        let (joined, process) = (member.joined, &member.joined.process);
        let backends = joined.backends.iter().filter(|backend| !backend.source.is_empty());
        let is_rank = roles::is_rank(joined, &job.processes);
        Self {
            rank: joined.rank,
            is_rank,
            label: roles::label(joined, is_rank),
            world_size: process.world_size,
            pid: process.pid,
            name: process.name.clone(),
            host: process.host.clone(),
            producer: process.producer.clone(),
            complete: joined.complete,
            truncated_file: process.truncated_file.clone(),
            unrecorded_ns: joined.selection.overlap_ns(joined.start_ns, joined.end_ns)
                - wall.total_ns,
            wall_ns: wall.total_ns,
            unscoped_host_ns: wall.unscoped_ns,
            wall_by_scope: wall.by_scope.clone(),
            operator_gaps: None,
            start_ns: member.since_start(joined.start_ns),
            end_ns: member.since_start(joined.end_ns),
            clock_offset_ns: joined.offset_ns,
            clock_error_ns: joined.offset_error_ns,
            backends: backends
                .map(|b| BackendRow {
                    source: b.source.clone(),
                    unavailable: b.unavailable.clone(),
                })
                .collect(),
        }
    }
}

impl Report {
    /// Whether the text has to say which process a figure is of.
    pub(crate) fn names_processes(&self) -> bool {
        self.ranks.is_some()
            || self.processes.len() > 1 && self.processes.iter().any(|p| !p.is_rank)
    }

    /// What the text calls the process with this number. A rank's children have its number too.
    pub(crate) fn label_of_rank(&self, rank: u32) -> &str {
        let with_number = self.processes.iter().filter(|process| process.rank == rank);
        with_number.min_by_key(|process| !process.is_rank).map_or("", |process| &process.label)
    }
}

/// Every process's notes, each once.
pub(crate) fn notes(job: &Job) -> Vec<String> {
    const OFF: &str = "The program was built with feature `off`, so its annotations are missing.";
    let off = job.processes.iter().any(|joined| joined.process.annotations_off).then_some(OFF);
    let notes = job.processes.iter().flat_map(|joined| &joined.notes).map(String::as_str);
    let mut seen = FxHashSet::default();
    off.into_iter().chain(notes).filter(|note| seen.insert(*note)).map(str::to_owned).collect()
}
