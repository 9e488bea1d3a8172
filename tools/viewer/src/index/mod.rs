//! Sorting a job's events into rows.
//!
//! A process is a group of tracks: a device, a stream, a thread. A track has lanes, and a lane has
//! as many rows as its events need so as not to overlap.
//!
//! The index copies all that it needs into packed tables, so the job can be dropped once it is built.

mod arguments;
mod calls;
mod counters;
mod device;
mod host;
mod op_links;
mod path;
mod tracks;

use std::ops::Range;
use std::sync::OnceLock;

use kernscope_analysis::{Report, Sentences};
use kernscope_model::join::{Filter, Job, Joined};
use kernscope_model::packed::PackedTable;
use kernscope_model::parallel::side_by_side;
use kernscope_trace::{DeviceId, Source, SourceError, StringId, ThreadId};
use rustc_hash::FxHashMap;
use serde::Serialize;

use self::arguments::Arguments;
use self::counters::CounterScale;
pub(crate) use self::op_links::OpLink;
use self::op_links::OpLinks;
use self::path::PathBuilder;
pub(crate) use self::path::{SegmentGroup, SegmentOwner};
pub(crate) use self::tracks::thread_name;
use crate::describe::OpName;
use crate::distribution::{self, Distribution};
use crate::kind::{CallGroup, Kind, KindNumbering, OpGroup};
use crate::row::{Event, Row};

/// A job, indexed so that any window of it can be drawn at once.
pub struct Timeline {
    pub(crate) title: String,
    pub(crate) filter: Filter,
    /// Without its rows for single steps, which the page has no use for.
    pub(crate) report: Report,
    pub(crate) sentences: Sentences,
    /// By row of the report's `kernels`.
    pub(crate) distributions: Vec<Distribution>,
    pub(crate) processes: Vec<Process>,
    /// Process by process, in the order in which they are shown.
    pub(crate) lines: Vec<Line>,
}

/// A row, and whose it is.
pub(crate) struct Line {
    pub row: Row,
    pub process: usize,
    pub role: Role,
}

/// One process's part of the timeline.
pub(crate) struct Process {
    /// See [`Joined::names_only`]. It has no events.
    pub names: Joined,
    pub numbering: KindNumbering,
    pub tracks: Vec<Track>,
    /// By group. `None` if the group has no timed operation that the filter keeps.
    pub op_groups: Vec<Option<OpGroup>>,
    pub call_groups: Vec<CallGroup>,
    pub segment_groups: Vec<SegmentGroup>,
    /// Each step's scope and number.
    pub steps: PackedTable<2>,
    /// By device.
    pub op_links: Vec<OpLinks>,
    pub arguments: Arguments,
    /// Demangled when first shown.
    pub op_names: FxHashMap<StringId, OnceLock<OpName>>,
    /// The lines of each lane of a stream or a thread.
    pub lanes: FxHashMap<(TrackId, Role), Range<usize>>,
}

/// A stream or a thread of one process.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum TrackId {
    Stream(DeviceId, u64),
    Thread(ThreadId),
}

/// Turns one process's times and kinds into the numbers that rows hold.
#[derive(Debug, Clone, Copy)]
struct RowEncoding {
    /// The job's start on the process's clock.
    origin_ns: i64,
    numbering: KindNumbering,
}

impl RowEncoding {
    fn new(job: &Job, joined: &Joined) -> Self {
        let origin_ns = job.start_ns.saturating_sub(joined.offset_ns);
        Self { origin_ns, numbering: KindNumbering::new(joined) }
    }

    /// A time on the process's clock, from the job's start.
    #[inline]
    fn time(&self, time_ns: i64) -> u64 {
        time_ns.saturating_sub(self.origin_ns).max(0) as u64
    }

    /// An event as a row holds it, with no value.
    #[inline]
    fn event(&self, kind: Kind, start_ns: i64, end_ns: i64) -> Event {
        let (start, end) = (self.time(start_ns), self.time(end_ns));
        Event { start, end, kind: self.numbering.number(kind), value: 0 }
    }
}

/// A device, a stream, a thread, a memory or a counter.
#[derive(Debug, Serialize)]
pub(crate) struct Track {
    pub title: String,
    pub subtitle: String,
    pub lanes: Vec<Lane>,
}

/// The rows of one role in a track.
#[derive(Debug, Serialize)]
pub(crate) struct Lane {
    pub role: Role,
    pub lines: Range<usize>,
    /// The highest level of a memory or a counter.
    pub peak: u64,
    /// When it first reached that level.
    pub peak_time: u64,
    #[serde(flatten)]
    pub counter: Option<CounterScale>,
}

/// What a lane shows.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Role {
    Steps,
    Path,
    Utilisation,
    Memory,
    Counter,
    Projections,
    Envelopes,
    Kernels,
    Copies,
    Ranges,
    Spans,
    Marks,
    Operators,
    Calls,
}

impl Role {
    /// Whether its rows are drawn as curves. They have no kinds, and nothing to select.
    pub fn is_curve(self) -> bool {
        matches!(self, Self::Utilisation | Self::Memory | Self::Counter)
    }

    /// Whether its rows hold the trace's events, which are counted and searched.
    pub fn has_events(self) -> bool {
        !self.is_curve() && self != Self::Path
    }

    pub fn has_ops(self) -> bool {
        matches!(self, Self::Kernels | Self::Copies | Self::Envelopes)
    }
}

impl Timeline {
    /// Indexes `job`, for which it reads `sources` again. It keeps neither.
    pub fn new(job: &Job, sources: &[&dyn Source], title: &str) -> Result<Self, SourceError> {
        let each = || job.processes.iter().map(|joined| (joined, RowEncoding::new(job, joined)));
        let mut paths: Vec<_> = each().map(|(_, encoding)| PathBuilder::new(encoding)).collect();
        let read_report =
            || Report::with_segments(job, sources, &mut |process, part| paths[process].add(part));
        let read_threads = || {
            let host = host::read(job, sources)?;
            let calls = each().map(|(joined, encoding)| calls::index(joined, encoding));
            Ok::<_, SourceError>((host, calls.collect::<Vec<_>>()))
        };
        let (threads, report) = side_by_side(read_threads, read_report);
        let ((host, mut calls), mut report) = (threads?, report?);
        let sentences = report.sentences();
        // The report's rows for single steps are freed before the largest rows are built.
        for series in &mut report.steps {
            series.each = Vec::new();
        }

        let index_devices = || {
            let each = each().zip(&mut calls);
            each.map(|((joined, encoding), calls)| {
                device::index(joined, encoding, &mut calls.groups)
            })
            .collect::<Vec<_>>()
        };
        let index_the_rest = || {
            let paths: Vec<_> = paths.into_iter().map(PathBuilder::finish).collect();
            let steps =
                each().map(|(joined, encoding)| tracks::steps(joined, &job.filter, encoding));
            (paths, steps.collect::<Vec<_>>(), distribution::of_kernels(job, &report.kernels))
        };
        let ((paths, steps, distributions), devices) = side_by_side(index_the_rest, index_devices);

        let (mut processes, mut lines) = (Vec::new(), Vec::new());
        let parts = each().zip(host).zip(calls).zip(devices).zip(paths).zip(steps);
        for ((((((joined, encoding), host), calls), devices), path), steps) in parts {
            let rows = tracks::ProcessRows { joined, encoding, steps, path, host, calls, devices };
            processes.push(rows.assemble(processes.len(), &mut lines));
        }
        let (title, filter) = (title.to_owned(), job.filter.clone());
        Ok(Self { title, filter, report, sentences, distributions, processes, lines })
    }

    /// How many events there are to draw.
    pub(crate) fn event_count(&self) -> usize {
        self.lines.iter().filter(|line| line.role.has_events()).map(|line| line.row.len()).sum()
    }
}
