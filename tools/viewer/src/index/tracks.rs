//! The order and the titles of one process's rows.

use std::ops::Range;
use std::sync::OnceLock;

use kernscope_model::join::{Filter, Joined};
use kernscope_model::timeline::Counter;
use kernscope_trace::{DeviceId, Thread, ThreadId};
use rustc_hash::FxHashMap;

use super::calls::CallRows;
use super::counters::{self, CounterCurve};
use super::device::Devices;
use super::host::{HostRows, ThreadRows};
use super::path::PathRow;
use super::{Lane, Line, Process, Role, RowEncoding, Track, TrackId};
use crate::kind::Kind;
use crate::row::{Row, RowPacker};

/// Series nest, and the steps of one series may overlap.
const MAX_STEP_ROWS: usize = 8;

/// One process's rows, as the passes over it gave them.
pub(super) struct ProcessRows<'a> {
    pub joined: &'a Joined,
    pub encoding: RowEncoding,
    pub steps: Vec<Row>,
    pub path: PathRow,
    pub host: HostRows,
    pub calls: CallRows,
    pub devices: Devices,
}

impl ProcessRows<'_> {
    /// Adds the rows to `lines`: the steps, the critical path, the program's counters, each device
    /// with its streams and its counters, and then the threads.
    pub fn assemble(self, process: usize, lines: &mut Vec<Line>) -> Process {
        let Self { joined, encoding, steps, path, host, mut calls, devices } = self;
        let HostRows { mut threads, mut projections, arguments, counters } = host;
        let (tracks, open_lanes, lanes) = Default::default();
        let mut out = Tracks { process, lines, tracks, open_lanes, lanes };
        out.lane(Role::Steps, steps);
        out.track(None, "Steps".into(), "");
        // A path of one piece, as on a lone thread with no device, shows nothing.
        out.lane(Role::Path, Some(path.row).filter(|row| row.len() > 1));
        out.track(None, "Critical path".into(), "");

        let mut counters = counters.into_curves(joined, encoding);
        for curve in counters.extract_if(.., |curve| curve.device.is_none()) {
            out.counter(curve);
        }

        let mut memories = counters::memory_curves(joined, encoding);
        for (device, rows) in joined.device_ids().zip(devices.rows) {
            out.lane(Role::Utilisation, [rows.busy]);
            out.lane(Role::Memory, memories.remove(&Counter::Memory(Some(device))));
            let name = &joined.devices[device.index()].name;
            let subtitle = if name == joined.source_of(device) { "" } else { name };
            out.track(None, device_title(joined, device), subtitle);

            for (id, stream) in rows.streams {
                out.lane(Role::Projections, projections.remove(&(device, id)).unwrap_or_default());
                out.lane(Role::Envelopes, stream.envelopes.rows);
                out.lane(Role::Kernels, stream.kernels.rows);
                out.lane(Role::Copies, stream.copies.rows);
                let name = joined.streams.get(&(device, id)).map_or("", String::as_str);
                out.track(Some(TrackId::Stream(device, id)), format!("Stream {id}"), name);
            }
            for curve in counters.extract_if(.., |curve| curve.device == Some(device)) {
                out.counter(curve);
            }
        }

        let count = threads.len().max(calls.rows.len());
        threads.resize_with(count, ThreadRows::default);
        calls.rows.resize_with(count, Row::default);
        for (id, (rows, calls)) in (0..).map(ThreadId).zip(threads.into_iter().zip(calls.rows)) {
            out.lane(Role::Spans, rows.spans);
            out.lane(Role::Ranges, rows.ranges);
            out.lane(Role::Marks, [rows.marks]);
            out.lane(Role::Operators, rows.operators);
            out.lane(Role::Calls, [calls]);
            out.track(Some(TrackId::Thread(id)), thread_title(joined, id), own_name(joined, id));
        }
        out.lane(Role::Memory, memories.remove(&Counter::Memory(None)));
        out.track(None, "Host".into(), "");

        let op_names = devices.groups.iter().flatten().map(|op| (op.name, OnceLock::new()));
        Process {
            names: joined.names_only(),
            numbering: encoding.numbering,
            tracks: out.tracks,
            op_names: op_names.collect(),
            op_groups: devices.groups,
            call_groups: calls.groups.into_list(),
            segment_groups: path.groups,
            steps: joined.steps.iter().map(|step| [step.scope.0.into(), step.number]).collect(),
            op_links: devices.links,
            arguments,
            lanes: out.lanes,
        }
    }
}

/// Collects lanes into tracks, and leaves out whatever is empty.
struct Tracks<'a> {
    process: usize,
    lines: &'a mut Vec<Line>,
    tracks: Vec<Track>,
    /// The lanes since the last track.
    open_lanes: Vec<Lane>,
    lanes: FxHashMap<(TrackId, Role), Range<usize>>,
}

impl Tracks<'_> {
    fn lane(&mut self, role: Role, rows: impl IntoIterator<Item = Row>) {
        let (first, process) = (self.lines.len(), self.process);
        let rows = rows.into_iter().filter(|row| !row.is_empty());
        self.lines.extend(rows.map(|row| Line { row, process, role }));
        let Some(Line { row, .. }) = self.lines.get(first) else { return };
        let highest = match role {
            // Of equal levels, `max_by_key` takes the last.
            Role::Memory | Role::Counter => row.iter().rev().max_by_key(|level| level.value),
            _ => None,
        };
        let (peak, peak_time) = highest.map_or((0, 0), |level| (level.value, level.start));
        let lines = first..self.lines.len();
        self.open_lanes.push(Lane { role, lines, peak, peak_time, counter: None });
    }

    /// Makes a track of the lanes since the last one.
    fn track(&mut self, id: Option<TrackId>, title: String, subtitle: &str) {
        let lanes = std::mem::take(&mut self.open_lanes);
        if let Some(id) = id {
            self.lanes.extend(lanes.iter().map(|lane| ((id, lane.role), lane.lines.clone())));
        }
        if !lanes.is_empty() {
            self.tracks.push(Track { title, subtitle: subtitle.to_owned(), lanes });
        }
    }

    fn counter(&mut self, CounterCurve { name, row, scale, .. }: CounterCurve) {
        self.lane(Role::Counter, [row]);
        if let Some(lane) = self.open_lanes.last_mut() {
            lane.counter = Some(scale);
        }
        self.track(None, name, "");
    }
}

/// The sealed rows of the steps that the filter keeps.
pub(super) fn steps(joined: &Joined, filter: &Filter, encoding: RowEncoding) -> Vec<Row> {
    // Steps are by start, with the longer first.
    let mut packer = RowPacker::new(MAX_STEP_ROWS);
    for (index, step) in joined.shown_steps(filter) {
        packer.push(encoding.event(Kind::Step(index), step.start_ns, step.end_ns));
    }
    packer.rows.iter_mut().for_each(Row::seal);
    packer.rows
}

fn device_title(joined: &Joined, device: DeviceId) -> String {
    format!("Device {} · {}", joined.devices[device.index()].ordinal, joined.source_of(device))
}

fn thread_title(joined: &Joined, thread: ThreadId) -> String {
    let os_id = joined.threads.get(thread.index()).map(|thread| thread.os_id).filter(|&id| id != 0);
    format!("Thread {}", os_id.unwrap_or(thread.0.into()))
}

/// A thread's name. PyTorch's `thread 639 (pt_autograd)` repeats the title, and becomes `pt_autograd`.
fn own_name(joined: &Joined, thread: ThreadId) -> &str {
    let Some(Thread { os_id, name }) = joined.threads.get(thread.index()) else { return "" };
    let inner = name.strip_prefix(&format!("thread {os_id} (")).and_then(|it| it.strip_suffix(')'));
    inner.unwrap_or(name)
}

/// A thread's name, or failing that its track's title.
pub(crate) fn thread_name(joined: &Joined, thread: ThreadId) -> String {
    let named = joined.threads.get(thread.index()).filter(|thread| !thread.name.is_empty());
    named.map_or_else(|| thread_title(joined, thread), |thread| thread.name.clone())
}
