//! Chrome's JSON trace format, laid out as PyTorch's Kineto does, so that it also imports again.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::io::{self, Write};

use kernscope_model::join::Job;
use kernscope_model::text::escape_json_controls;
use kernscope_model::timeline::{Counter, CounterLevel};
use kernscope_trace::{DeviceId, Source};
use serde::ser::{Error as _, SerializeMap};
use serde::{Serialize, Serializer};
use serde_json::json;
use serde_json::value::RawValue;

use super::process::ProcessView;
use super::timeline::{self, Slice, SliceKind, SliceWriter, Track, TrackGroup};
use super::{Result, missing_data_notes};

/// Writes the job as one JSON object, with an event on each line.
pub fn write(job: &Job, sources: &[&dyn Source], output: &mut dyn Write) -> Result {
    write!(
        output,
        r#"{{"schemaVersion":1,"exporter":"kernscope","displayTimeUnit":"ns","baseTimeNanoseconds":{},"traceEvents":["#,
        job.start_ns
    )?;
    let mut chrome = Chrome {
        events: Events { output, is_first: true },
        last_id: 0,
        process: Process::default(),
    };
    timeline::write(job, sources, &mut chrome)?;
    Ok(chrome.events.output.write_all(b"\n]}\n")?)
}

struct Chrome<'a> {
    events: Events<'a>,
    /// Processes and threads are numbered afresh: those of several machines may share IDs.
    last_id: u64,
    process: Process,
}

#[derive(Default)]
struct Process {
    pid: u64,
    /// Each device is shown as a process.
    devices: BTreeMap<DeviceId, u64>,
    tracks: BTreeMap<Track, TrackState>,
}

struct TrackState {
    pid: u64,
    tid: u64,
    /// Of slices with the same times, readers take the first for the outermost, and that one ends
    /// last. So the latest such slices wait here, encoded, to be written in reverse.
    waiting: Vec<String>,
    waiting_ns: (i64, i64),
}

struct Events<'a> {
    output: &'a mut dyn Write,
    is_first: bool,
}

fn encode(event: &impl Serialize) -> io::Result<String> {
    Ok(escape_json_controls(serde_json::to_string(event)?))
}

impl Events<'_> {
    fn encoded(&mut self, event: &str) -> io::Result<()> {
        self.output.write_all(if std::mem::take(&mut self.is_first) { b"\n" } else { b",\n" })?;
        self.output.write_all(event.as_bytes())
    }

    fn push(&mut self, event: &impl Serialize) -> io::Result<()> {
        self.encoded(&encode(event)?)
    }

    fn metadata(
        &mut self,
        name: &str,
        pid: u64,
        tid: u64,
        args: serde_json::Value,
    ) -> io::Result<()> {
        self.push(&json!({"ph": "M", "name": name, "pid": pid, "tid": tid, "args": args}))
    }

    fn release(&mut self, track: &mut TrackState) -> io::Result<()> {
        track.waiting.drain(..).rev().try_for_each(|event| self.encoded(&event))
    }
}

impl Chrome<'_> {
    fn new_process(&mut self, args: serde_json::Value) -> io::Result<u64> {
        self.last_id += 1;
        let pid = self.last_id;
        self.events.metadata("process_name", pid, 0, args)?;
        self.events.metadata("process_sort_index", pid, 0, json!({"sort_index": pid}))?;
        Ok(pid)
    }

    fn pid(&mut self, view: &ProcessView<'_>, device: Option<DeviceId>) -> io::Result<u64> {
        let Some(device) = device else { return Ok(self.process.pid) };
        if !self.process.devices.contains_key(&device) {
            let name = format!("{} {}", view.label(), view.device_title(device));
            let pid = self.new_process(json!({"name": name}))?;
            self.process.devices.insert(device, pid);
        }
        Ok(self.process.devices[&device])
    }
}

impl SliceWriter for Chrome<'_> {
    fn open(&mut self, view: &ProcessView<'_>) -> Result {
        let pid =
            self.new_process(json!({"name": view.process_title(), "rank": view.joined.rank}))?;
        self.process = Process { pid, ..Process::default() };
        let notes = missing_data_notes(view.job, view.joined);
        if !notes.is_empty() {
            self.events.metadata("process_labels", pid, 0, json!({"labels": notes.join(" ")}))?;
        }
        Ok(())
    }

    fn end(&mut self, view: &ProcessView<'_>, slice: &Slice<'_>) -> Result {
        let pid = self.pid(view, slice.track.group.stream().map(|(device, _)| device))?;
        let track = match self.process.tracks.entry(slice.track) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                self.last_id += 1;
                new.insert(TrackState {
                    pid,
                    tid: self.last_id,
                    waiting: Vec::new(),
                    waiting_ns: (0, 0),
                })
            }
        };
        let arrows = |launch| view.arrows(&launch);
        // One ID stands for all arrows of a launch.
        let (flow, flow_out) = match slice.kind {
            SliceKind::Call(launch) => {
                (Some(arrows(launch)).filter(|arrows| !arrows.is_empty()), true)
            }
            SliceKind::Op(op, _) => (op.launch().map(arrows), false),
            _ => (None, false),
        };
        let event = Event {
            ph: "X",
            cat: slice.category(),
            name: slice.name(view),
            pid,
            tid: track.tid,
            ts: Micros(view.since_start_ns(slice.start_ns)),
            dur: Micros(slice.duration_ns()),
            flow_in: flow.is_some() && !flow_out,
            flow_out: flow.is_some() && flow_out,
            bind_id: flow.map(|arrows| format!("{:#x}", view.flow_id(arrows.start))),
            args: Args { view, slice, process: self.process.pid },
        };
        let times = (slice.start_ns, slice.end_ns);
        if slice.duration_ns() == 0 || matches!(slice.track.group, TrackGroup::Stream(..)) {
            return Ok(self.events.push(&event)?);
        }
        if std::mem::replace(&mut track.waiting_ns, times) != times {
            self.events.release(track)?;
        }
        track.waiting.push(encode(&event)?);
        Ok(())
    }

    fn close(&mut self, view: &ProcessView<'_>) -> Result {
        let mut tracks: Vec<_> = std::mem::take(&mut self.process.tracks).into_iter().collect();
        tracks.sort_by_key(|(track, _)| track.group.order());
        for (order, (track, mut state)) in tracks.into_iter().enumerate() {
            self.events.release(&mut state)?;
            let mut name = track.group.title(view);
            if track.index > 0 {
                name += &format!(", lane {}", track.index + 1);
            }
            self.events.metadata("thread_name", state.pid, state.tid, json!({"name": name}))?;
            self.events.metadata(
                "thread_sort_index",
                state.pid,
                state.tid,
                json!({"sort_index": order}),
            )?;
        }
        Ok(())
    }

    fn level(&mut self, view: &ProcessView<'_>, level: CounterLevel) -> Result {
        let args = match level.counter {
            Counter::Memory(_) => json!({"bytes": level.value as u64}),
            counter => match view.joined.counter_unit(counter) {
                "" => json!({"value": level.value}),
                unit => json!({unit: level.value}),
            },
        };
        let (name, pid) =
            (view.counter_title(level.counter), self.pid(view, level.counter.device())?);
        let ts = Micros(view.since_start_ns(level.time_ns));
        Ok(self
            .events
            .push(&json!({"ph": "C", "name": name, "pid": pid, "ts": ts, "args": args}))?)
    }
}

#[derive(Serialize)]
struct Event<'a, 'job> {
    ph: &'static str,
    cat: &'static str,
    name: &'a str,
    pid: u64,
    tid: u64,
    ts: Micros,
    dur: Micros,
    #[serde(skip_serializing_if = "Option::is_none")]
    bind_id: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    flow_out: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    flow_in: bool,
    args: Args<'a, 'job>,
}

/// Nanoseconds, written as microseconds with no digit lost.
struct Micros(u64);

impl Serialize for Micros {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        // Any 15 digits survive an `f64`, which is the faster to print.
        if self.0 < 10_u64.pow(15) {
            return serializer.serialize_f64(self.0 as f64 / 1000.0);
        }
        let digits = format!("{}.{:03}", self.0 / 1000, self.0 % 1000);
        RawValue::from_string(digits).map_err(S::Error::custom)?.serialize(serializer)
    }
}

struct Args<'a, 'job> {
    view: &'a ProcessView<'job>,
    slice: &'a Slice<'a>,
    /// The `pid` of the host, by which an import keeps several processes' devices apart.
    process: u64,
}

impl Serialize for Args<'_, '_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        if let SliceKind::Op(..) = self.slice.kind {
            map.serialize_entry("process", &self.process)?;
        }
        let mut result = Ok(());
        self.slice.details(self.view, &mut |key, detail| {
            if result.is_ok() {
                result = map.serialize_entry(key, &detail);
            }
        });
        result.and_then(|()| map.end())
    }
}
