//! One process as an XSpace.
//!
//! XProf gives a kernel its step by following links: from a root event (`_r`) down to the launches
//! nested in it, from a producer (`_p`) to its consumers (`_c`) on other threads, and from a launch
//! to the kernels with its `correlation_id`. If no kernel is reached, it warns and shows no steps.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};

use kernscope_model::join::{JoinedOp, Launch, OperatorNode, Step};
use kernscope_trace::{BackendId, DeviceId, DeviceKind, OpKind, Value};
use prost::Message;
use rustc_hash::FxHashMap;

use super::ops;
use super::plane::Plane;
use crate::export::process::ProcessView;
use crate::export::timeline::{Detail, Slice, SliceKind, Track, TrackGroup};
use crate::export::{Error, Result, missing_data_notes};
use crate::op_name;
use crate::xplane::{StatValue, XSpace, XStat};

/// The link that leads from the step that stands for the whole capture.
const CAPTURE: u64 = 0;
/// XProf leaves an operation with no correlation ID out of its steps. No launch has this one.
const NO_CORRELATION: u64 = 1 << 62;
/// Planes of devices have the IDs from 0.
const HOST_PLANE: i64 = 1 << 32;
/// With no device, XProf drops a step that has no event in it, so each gets this one.
const HOST_WORK: &str = "(host)";

/// What a file is to the job that it holds.
#[derive(PartialEq)]
pub enum Role {
    /// All that is kept of it.
    Recording,
    /// A copy, which a search of a folder must not add to the original.
    Export,
}

pub struct Space {
    host: Plane,
    devices: BTreeMap<DeviceId, Plane>,
    /// The back ends that have operations, those of real devices first.
    backends: Vec<BackendId>,
    /// The event ID and the stats of each group of operations under each operator.
    described: FxHashMap<(usize, Option<OperatorNode>), (i64, Vec<XStat>)>,
    /// The correlation ID of the last launch that was made up.
    last_placeholder: Option<StatValue>,
    /// Whether the process's own steps will do.
    has_steps: bool,
    /// From the first start to the last end of the events so far.
    extent_ns: Option<(i64, i64)>,
    limit_bytes: usize,
    pub events: u64,
}

impl Space {
    pub fn new(view: &ProcessView<'_>, limit_bytes: usize) -> Self {
        let joined = view.joined;
        let mut host = Plane::new(HOST_PLANE, "/host:CPU".into());
        host.plane_stat("process_id", StatValue::Uint64(joined.process.pid));
        host.plane_stat("rank", StatValue::Uint64(joined.rank.into()));

        let mut used: Vec<_> =
            joined.device_ids().filter(|&id| joined.device_ops(id).len() > 0).collect();
        used.sort_by_key(|&id| joined.device_kind(id) == DeviceKind::Cpu);
        let (mut devices, mut backends, mut numbers) =
            (BTreeMap::new(), Vec::new(), BTreeSet::new());
        for id in used {
            // XProf knows only GPUs, so devices of several sources share one numbering.
            let own = i64::from(view.ordinal(id));
            let number = (own..).find(|&number| numbers.insert(number)).unwrap_or(own);
            devices.insert(id, device_plane(view, id, number));
            let backend = joined.devices[id.index()].backend;
            if !backends.contains(&backend) {
                backends.push(backend);
            }
        }

        let is_shown = |step: &Step| {
            step.start_ns < step.end_ns && joined.selection.overlaps(step.start_ns, step.end_ns)
        };
        let has_steps = if devices.is_empty() {
            joined.steps.iter().any(is_shown)
        } else {
            joined.ops().filter(takes_time).any(|op| op.step().is_some_and(is_shown))
        };
        let (described, last_placeholder, extent_ns) = Default::default();
        Self {
            host,
            devices,
            backends,
            described,
            last_placeholder,
            has_steps,
            extent_ns,
            limit_bytes,
            events: 0,
        }
    }

    pub fn add(&mut self, view: &ProcessView<'_>, slice: &Slice<'_>) -> Result {
        let time = picoseconds(view, slice.start_ns, slice.duration_ns())?;
        let (first, last) = self.extent_ns.unwrap_or((slice.start_ns, slice.end_ns));
        self.extent_ns = Some((first.min(slice.start_ns), last.max(slice.end_ns)));
        self.events += 1;
        match slice.kind {
            SliceKind::Op(op, _) => self.add_op(view, slice.track, op, time),
            _ => self.add_host(view, slice, time),
        }
        let size_bytes: usize =
            self.devices.values().chain([&self.host]).map(Plane::size_bytes).sum();
        if size_bytes > self.limit_bytes {
            return Err(Error::TooLarge { rank: view.joined.rank });
        }
        Ok(())
    }

    /// XProf has one series of IDs for all back ends, so the later ones' are moved apart.
    fn correlation(&self, backend: BackendId, id: u64) -> StatValue {
        let place = self.backends.iter().position(|&known| known == backend);
        let place = place.unwrap_or(self.backends.len() + backend.index()) as u64;
        StatValue::Uint64(id.wrapping_add(place << 48) & i64::MAX.cast_unsigned())
    }

    fn add_host(&mut self, view: &ProcessView<'_>, slice: &Slice<'_>, time: (i64, i64)) {
        let title = || slice.track.group.title(view);
        if self.has_steps && slice.step.is_some() && self.devices.is_empty() {
            self.host.placeholder(Some(slice.track), title, HOST_WORK, time);
        }
        match slice.kind {
            SliceKind::Call(launch) => self.link_launch(view, &launch),
            SliceKind::Range(..) => {}
            _ => self.host.skip_on_import(),
        }
        if let (Some(number), TrackGroup::Thread(thread)) = (slice.step, slice.track.group)
            && self.has_steps
        {
            let index = view.joined.step_marked(thread, slice.start_ns, number);
            mark_step(&mut self.host, number, index.unwrap_or(view.joined.steps.len()) as u64);
        }
        let host = &mut self.host;
        slice.details(view, &mut |key, detail| match detail {
            Detail::One(Value::Text(text)) | Detail::Imported(text) => host.text(key, text),
            Detail::One(Value::Int(value)) => host.stat(key, StatValue::Int64(value)),
            Detail::One(Value::Uint(value)) => host.stat(key, StatValue::Uint64(value)),
            Detail::One(Value::Float(value)) => host.stat(key, StatValue::Double(value)),
            Detail::One(Value::Bool(value)) => host.stat(key, StatValue::Int64(value.into())),
            Detail::Dimensions(_) => {}
        });
        let name = slice.name(view);
        let id = host.event_id(&op_name::escape(name), name);
        host.event(Some(slice.track), title, id, time);
    }

    fn link_launch(&mut self, view: &ProcessView<'_>, launch: &Launch) {
        self.host.stat("correlation_id", self.correlation(launch.backend, launch.correlation));
        if !self.has_steps {
            join_step(&mut self.host, CAPTURE);
        } else if let Some(index) = view.joined.step_of(launch)
            && view.joined.step_marked(
                launch.thread,
                launch.start_ns,
                view.joined.steps[index].number,
            ) != Some(index)
        {
            join_step(&mut self.host, index as u64);
        }
    }

    fn add_op(&mut self, view: &ProcessView<'_>, track: Track, op: JoinedOp<'_>, time: (i64, i64)) {
        let (launch, device) = (op.launch(), op.device());
        let correlation = launch.map(|launch| launch.correlation).or(op.correlation());
        let backend = view.joined.devices[device.index()].backend;
        let correlation = self.correlation(backend, correlation.unwrap_or(NO_CORRELATION));
        let is_work = op.kind() != OpKind::Envelope;
        if is_work && launch.is_none() && !self.has_steps {
            self.placeholder_launch(correlation.clone(), time.0);
        }
        let Some(plane) = self.devices.get_mut(&device) else { return };
        let alike = (op.group(), launch.and_then(|launch| launch.operator));
        let (id, stats) =
            self.described.entry(alike).or_insert_with(|| ops::describe(plane, view, op));
        plane.stats.extend_from_slice(stats);
        if is_work {
            plane.stat("correlation_id", correlation);
        }
        let id = *id;
        plane.event(Some(track), || stream_title(view, track, op), id, time);
    }

    /// Only a launch can bring an operation into the step that stands for the whole capture.
    fn placeholder_launch(&mut self, correlation: StatValue, time_ps: i64) {
        if self.last_placeholder.replace(correlation.clone()).as_ref() != Some(&correlation) {
            self.host.stat("correlation_id", correlation);
            join_step(&mut self.host, CAPTURE);
            self.host.placeholder(None, capture_title, "(launch not recorded)", (time_ps, 0));
        }
    }

    /// Adds the step that stands for the whole capture, if it is needed.
    pub fn close(&mut self, view: &ProcessView<'_>) -> Result {
        if !self.has_steps {
            let (start_ns, end_ns) =
                self.extent_ns.unwrap_or((view.joined.start_ns, view.joined.end_ns));
            let time = picoseconds(view, start_ns, end_ns.abs_diff(start_ns).max(1))?;
            if self.devices.is_empty() {
                self.host.placeholder(None, capture_title, HOST_WORK, time);
            } else if !view.joined.ops().any(|op| takes_time(&op)) {
                // XProf measures a step on the devices, and drops one that has no length there.
                let correlation = StatValue::Uint64(NO_CORRELATION);
                self.placeholder_launch(correlation.clone(), time.0);
                if let Some(plane) = self.devices.values_mut().next() {
                    plane.stat("correlation_id", correlation);
                    plane.placeholder(None, capture_title, "(no device time)", (time.0, 1000));
                }
            }
            mark_step(&mut self.host, 0, CAPTURE);
            self.host.placeholder(None, capture_title, "capture", time);
        }
        Ok(())
    }

    pub fn write(
        self,
        view: &ProcessView<'_>,
        host_name: String,
        role: Role,
        output: &mut dyn Write,
    ) -> io::Result<()> {
        // XProf counts in picoseconds, in which a time since the Unix epoch would overflow.
        let mut environment = Plane::new(HOST_PLANE + 1, "Task Environment".into());
        for (name, time_ns) in
            [("profile_start_time", view.job.start_ns), ("profile_stop_time", view.job.end_ns)]
        {
            environment.plane_stat(name, StatValue::Uint64(time_ns.cast_unsigned()));
        }
        if role == Role::Export {
            environment.plane_stat("exporter", StatValue::Str("kernscope".into()));
        }
        // The small plane comes first, so that a file's beginning tells its role.
        for plane in [environment, self.host].into_iter().chain(self.devices.into_values()) {
            plane.write(output)?;
        }
        let rest = XSpace {
            warnings: missing_data_notes(view.job, view.joined),
            hostnames: vec![host_name],
            ..XSpace::default()
        };
        output.write_all(&rest.encode_to_vec())
    }
}

fn capture_title() -> String {
    "Whole capture".into()
}

fn takes_time(op: &JoinedOp<'_>) -> bool {
    op.kind() != OpKind::Envelope && op.duration_ns() > Some(0)
}

fn device_plane(view: &ProcessView<'_>, id: DeviceId, number: i64) -> Plane {
    let (device, source) = (&view.joined.devices[id.index()], view.joined.source_of(id));
    let mut plane = Plane::new(number, format!("/device:GPU:{number}"));
    plane.plane_stat("source", StatValue::Str(source.into()));
    plane.plane_stat("gpu_device_name", StatValue::Str(device.name.clone()));
    let vendor = match source {
        "cupti" | "cuda-events" => Some("Nvidia"),
        "roctracer" => Some("AMD"),
        _ => None,
    };
    if let Some(vendor) = vendor {
        plane.plane_stat("device_vendor", StatValue::Str(vendor.into()));
    }
    if let Some(bytes) = device.memory_bytes {
        plane.plane_stat("memory_size", StatValue::Uint64(bytes));
    }
    plane
}

fn mark_step(plane: &mut Plane, number: u64, link: u64) {
    plane.stat("_r", StatValue::Int64(1));
    plane.stat("step_num", StatValue::Int64(number.cast_signed()));
    plane.stat("_pt", StatValue::Int64(0));
    plane.stat("_p", StatValue::Uint64(link));
}

/// Makes the next event a part of a step that it isn't nested in.
fn join_step(plane: &mut Plane, link: u64) {
    plane.stat("_ct", StatValue::Int64(0));
    plane.stat("_c", StatValue::Uint64(link));
}

fn stream_title(view: &ProcessView<'_>, track: Track, op: JoinedOp<'_>) -> String {
    let name = view.joined.streams.get(&(op.device(), op.stream())).map_or("Compute", |name| name);
    let remark = match track {
        Track { group: TrackGroup::Envelopes(..), .. } => " envelopes",
        Track { group: TrackGroup::Untimed(..), .. } => " untimed",
        Track { index: 1.., .. } => " overlapping",
        _ => "",
    };
    format!("Stream #{}({name}){remark}", op.stream())
}

/// An event's offset from the job's start, and its duration.
fn picoseconds(view: &ProcessView<'_>, start_ns: i64, duration_ns: u64) -> Result<(i64, i64)> {
    let offset_ns = view.since_start_ns(start_ns);
    if offset_ns.saturating_add(duration_ns) > i64::MAX.cast_unsigned() / 1000 {
        return Err(Error::TooLong { rank: view.joined.rank });
    }
    Ok((offset_ns.cast_signed() * 1000, duration_ns.cast_signed() * 1000))
}
