//! XLA's CPU thunks, which are events of host threads and become device operations.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};

use kernscope_trace::{CallKind, DeviceId, Op, OpKind, Outcome, ThreadId};
use rustc_hash::{FxHashMap, FxHashSet};

use super::events::Event;
use super::framework::NameKind;
use super::plane::Line;
use super::pool::{Moment, PoolTasks};
use super::stats::Key;
use super::{Importer, device, framework};
use crate::import::error::Result;
use crate::import::model::{Device, EventKind, Trace, device_time};

const SOURCE: &str = "xla-cpu";
/// The streams of thunks that continue in the thread pool are numbered from here, above any thread.
const FIRST_POOL_STREAM: u64 = kernscope_trace::MAX_ID as u64;

/// The first thunk of a program runs within this many pool tasks of the one that its caller scheduled.
const MAX_HOPS: usize = 8;

#[derive(Default)]
pub struct Thunks {
    /// The earliest event of each run of a program, by `run_id`.
    runs: BTreeMap<u64, Moment>,
    /// Each thunk's device and its index there, by the ID that its `end:` marker refers to.
    by_marker: BTreeMap<u64, (DeviceId, usize)>,
    markers: FxHashMap<u64, Moment>,
    starts: Vec<Moment>,
    pool: PoolTasks,
    devices: BTreeSet<DeviceId>,
}

/// On a GPU the host's event around a thunk's launch has an `hlo_op` too, but no `run_id`.
pub fn is_thunk(event: &Event<'_>) -> bool {
    event.stats.has(Key::HloOp)
        && event.stats.has(Key::RunId)
        && !event.stats.has(Key::CorrelationId)
}

impl Importer {
    pub(super) fn thunk(
        &mut self,
        event: &Event<'_>,
        line: &Line<'_>,
        thread: ThreadId,
    ) -> Result<()> {
        let backend = self.trace.backend(SOURCE)?;
        let ordinal =
            event.stats.int(Key::DeviceOrdinal).and_then(|n| n.try_into().ok()).unwrap_or(0);
        let device = self.trace.device(0, backend, ordinal)?;
        let stream = thread.0.into();
        let known = &mut self.trace.devices[device.index()];
        if self.thunks.devices.insert(device) {
            known.info.name = "CPU".into();
        }
        known.streams.entry(stream).or_insert_with(|| line.name.clone());
        let place = (device, known.ops.len());
        self.thunks
            .by_marker
            .extend(event.stats.int(Key::ProducerId).map(|marker| (marker, place)));
        self.thunks.starts.extend(event.start_ns.map(|time_ns| Moment { thread, time_ns }));
        let op = Op {
            device,
            stream,
            correlation: event.stats.int(Key::RunId),
            name: event.metadata.name_id(&mut self.trace.names)?,
            kind: OpKind::default(),
            time: device::time(event),
            origin: self.origins.of(event, &mut self.trace.names)?,
        };
        self.trace.push_op(op);
        Ok(())
    }
}

impl Thunks {
    /// Looks at every host event, thunk or not.
    #[inline]
    pub fn observe(&mut self, event: &Event<'_>, thread: ThreadId) {
        let Some(time_ns) = event.start_ns else { return };
        let moment = Moment { thread, time_ns };
        if let Some(run) = event.stats.int(Key::RunId) {
            let first = self.runs.entry(run).or_insert(moment);
            if time_ns < first.time_ns {
                *first = moment;
            }
        }
        if event.metadata.name_kind != NameKind::Marker {
            return;
        }
        self.pool.observe(event, moment);
        if event.metadata.name.starts_with("end: ") {
            self.markers.extend(event.stats.int(Key::ConsumerId).map(|marker| (marker, moment)));
        }
    }

    pub fn finish(mut self, trace: &mut Trace) -> Result<()> {
        if self.devices.is_empty() {
            return Ok(());
        }
        self.pool.sort();
        self.starts.sort_unstable();
        for device in &self.devices {
            mark_control_flow(&mut trace.devices[device.index()].ops);
        }
        for (device, continued) in self.extend_to_completion(trace) {
            move_to_pool_streams(&mut trace.devices[device.index()], continued);
        }
        self.add_launches(trace)
    }

    /// A thunk that hands its work to the thread pool returns early. This extends each such thunk
    /// to the end of that work, and returns their indices by device.
    fn extend_to_completion(&self, trace: &mut Trace) -> BTreeMap<DeviceId, Vec<usize>> {
        let mut continued: BTreeMap<DeviceId, Vec<usize>> = BTreeMap::new();
        for (marker, &(device, index)) in &self.by_marker {
            let op = &mut trace.devices[device.index()].ops[index];
            let Some((own, &marker)) = op.time.zip(self.markers.get(marker)) else { continue };
            let returned_ns = own.start_ns.saturating_add_unsigned(own.duration_ns);
            if marker.time_ns <= returned_ns {
                continue;
            }
            // A loop or a branch whose body ran on other threads.
            let name = trace.names.get(op.name);
            if matches!(name.split('.').next(), Some("while" | "conditional")) {
                op.kind = OpKind::Envelope;
            }
            let done_ns = match op.kind {
                OpKind::Envelope => marker.time_ns,
                _ => self.completion_ns(returned_ns, marker),
            };
            op.time = device_time(own.start_ns, done_ns);
            continued.entry(device).or_default().push(index);
        }
        continued
    }

    /// The pool task that finishes a thunk's work first runs the thunks that waited for it, and
    /// only then writes the `end:` marker. So the work ended when the first of those started.
    fn completion_ns(&self, returned_ns: i64, marker: Moment) -> i64 {
        let Some(task_start_ns) = self.pool.start_of_task_at(marker) else { return marker.time_ns };
        let from = Moment { time_ns: task_start_ns.max(returned_ns), ..marker };
        let next = self.starts.get(self.starts.partition_point(|start| *start < from));
        next.filter(|start| **start < marker).map_or(marker.time_ns, |start| start.time_ns)
    }

    /// A program runs on its caller's thread, or in a pool task that the caller scheduled, which
    /// may pass the first thunks on to other tasks. Its launch is the caller's scheduling of that
    /// task, or else the earliest event of the run.
    fn add_launches(&self, trace: &mut Trace) -> Result<()> {
        let (backend, name) =
            (trace.backend(SOURCE)?, trace.names.intern("ThunkExecutor::Execute")?);
        let mut runs: Vec<_> = self.runs.iter().collect();
        runs.sort_by_key(|(_, first)| first.time_ns);
        // A task may go on to run a later program, which waited for the first one's results.
        let mut used = FxHashSet::default();
        for (&correlation, &first) in runs {
            let is_users = |moment: &Moment| {
                !framework::is_runtime_thread(&trace.threads[moment.thread.index()].info.name)
            };
            let scheduler = |&moment: &Moment| self.pool.scheduling_of_task_at(moment);
            let scheduled =
                std::iter::successors(scheduler(&first), scheduler).take(MAX_HOPS).find(is_users);
            let launch = scheduled.filter(|&moment| used.insert(moment)).unwrap_or(first);
            let (kind, outcome) = (CallKind::Program, Outcome::Done);
            let call = EventKind::Call { backend, correlation, kind, outcome };
            trace.push(launch.thread, (launch.time_ns, launch.time_ns), name, call);
        }
        Ok(())
    }
}

/// A continued thunk overlaps whatever its thread does next, so it goes to the first pool stream
/// that is free. An envelope stays above the thunks that it contains.
fn move_to_pool_streams(device: &mut Device, mut continued: Vec<usize>) {
    continued.retain(|&index| device.ops[index].kind != OpKind::Envelope);
    continued.sort_by_key(|&index| device.ops[index].time.map(|time| time.start_ns));
    let (mut busy, mut free) = (BinaryHeap::new(), BTreeSet::new());
    for index in continued {
        let Some(time) = device.ops[index].time else { continue };
        while let Some(&Reverse((end_ns, number))) = busy.peek()
            && end_ns <= time.start_ns
        {
            busy.pop();
            free.insert(number);
        }
        let number = free.pop_first().unwrap_or(busy.len() as u64);
        busy.push(Reverse((time.start_ns.saturating_add_unsigned(time.duration_ns), number)));
        let stream = FIRST_POOL_STREAM + number;
        device.streams.entry(stream).or_insert_with(|| format!("thread pool {}", number + 1));
        device.ops[index].stream = stream;
    }
}

/// A `while`, `call` or `conditional` runs other thunks inside itself, so it is an envelope.
fn mark_control_flow(ops: &mut [Op]) {
    let mut spans: Vec<_> = (0..ops.len())
        .filter_map(|index| {
            let time = ops[index].time?;
            let end_ns = time.start_ns.saturating_add_unsigned(time.duration_ns);
            Some((ops[index].stream, time.start_ns, Reverse(end_ns), index))
        })
        .collect();
    spans.sort_unstable();
    for (&(stream, _, Reverse(end_ns), index), next) in spans.iter().zip(spans.iter().skip(1)) {
        // Rounding picoseconds may move an end by one.
        if next.0 == stream && next.1 < end_ns.saturating_sub(1) {
            ops[index].kind = OpKind::Envelope;
        }
    }
}
