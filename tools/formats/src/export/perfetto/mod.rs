//! Perfetto's own format: a stream of track events.

mod packets;
mod proto;

use std::io::{self, Write};

use kernscope_model::join::Job;
use kernscope_model::timeline::{Counter, CounterLevel};
use kernscope_trace::{DeviceId, Source};
use rustc_hash::FxHashMap;

use self::packets::Packets;
use self::proto::{
    CounterDescriptor, ProcessDescriptor, ThreadDescriptor, TrackDescriptor, TrackEvent,
};
use super::process::ProcessView;
use super::timeline::{self, Slice, SliceKind, SliceWriter, Track, TrackGroup};
use super::{Result, missing_data_notes};

/// Writes the job as one trace.
pub fn write(job: &Job, sources: &[&dyn Source], output: &mut dyn Write) -> Result {
    let packets = Packets::new(output)?;
    timeline::write(
        job,
        sources,
        &mut Perfetto { packets, last_uuid: 0, uuids: FxHashMap::default() },
    )
}

/// A track of the current process.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum TrackKey {
    Process,
    Device(DeviceId),
    Counter(Counter),
    Slices(Track),
}

struct Perfetto<'a> {
    packets: Packets<'a>,
    last_uuid: u64,
    uuids: FxHashMap<TrackKey, u64>,
}

impl Perfetto<'_> {
    /// Describes a track when it is first used.
    fn uuid(&mut self, view: &ProcessView<'_>, key: TrackKey) -> io::Result<u64> {
        if let Some(&uuid) = self.uuids.get(&key) {
            return Ok(uuid);
        }
        let under = |device: Option<DeviceId>| device.map_or(TrackKey::Process, TrackKey::Device);
        let parent_uuid = match key {
            TrackKey::Process => 0,
            TrackKey::Device(_) => self.uuid(view, TrackKey::Process)?,
            TrackKey::Counter(counter) => self.uuid(view, under(counter.device()))?,
            TrackKey::Slices(track) => {
                self.uuid(view, under(track.group.stream().map(|(device, _)| device)))?
            }
        };
        self.last_uuid += 1;
        // The processes and threads of several machines may share IDs, so each takes its track's.
        let uuid = self.last_uuid;
        let mut track = TrackDescriptor { uuid, parent_uuid, ..TrackDescriptor::default() };
        match key {
            TrackKey::Process => {
                let (process_name, process_labels) =
                    (view.process_title(), missing_data_notes(view.job, view.joined));
                track.process = Some(ProcessDescriptor { pid: uuid, process_name, process_labels });
            }
            TrackKey::Device(device) => {
                (track.name, track.child_ordering) =
                    (view.device_title(device), proto::ORDER_BY_NAME);
            }
            TrackKey::Counter(counter) => {
                track.name = view.counter_title(counter).into();
                track.counter = Some(match view.joined.counter_unit(counter) {
                    "bytes" => CounterDescriptor {
                        unit: Some(proto::UNIT_BYTES),
                        unit_name: String::new(),
                    },
                    name => CounterDescriptor { unit: None, unit_name: name.into() },
                });
            }
            TrackKey::Slices(Track { group: group @ TrackGroup::Thread(_), .. }) => {
                track.thread = Some(ThreadDescriptor {
                    pid: parent_uuid,
                    tid: uuid,
                    thread_name: group.title(view),
                });
            }
            // The tracks of a group share its name, by which Perfetto shows them as one.
            TrackKey::Slices(Track { group, .. }) => track.name = group.title(view),
        }
        self.packets.track(track)?;
        self.uuids.insert(key, uuid);
        Ok(uuid)
    }

    fn event(
        &mut self,
        view: &ProcessView<'_>,
        slice: &Slice<'_>,
        kind: i32,
    ) -> io::Result<TrackEvent> {
        let track_uuid = self.uuid(view, TrackKey::Slices(slice.track))?;
        let mut event = TrackEvent { kind, track_uuid, ..TrackEvent::default() };
        if kind != proto::SLICE_END {
            event.category_iid = Some(self.packets.categories.id(slice.category()));
            event.name_iid = Some(self.packets.names.id(slice.name(view)));
            // Events with one ID make a chain, so a launch has an ID for each of its operations.
            match slice.kind {
                SliceKind::Call(launch) => {
                    event.flow_ids.extend(view.arrows(&launch).map(|arrow| view.flow_id(arrow)))
                }
                SliceKind::Op(_, arrow) => {
                    event.terminating_flow_id = arrow.map(|arrow| view.flow_id(arrow))
                }
                _ => {}
            }
        }
        // Only at its end is all known about a range.
        if kind != proto::SLICE_BEGIN {
            slice.details(view, &mut |key, detail| {
                event.debug_annotations.push(self.packets.annotation(key, detail))
            });
        }
        Ok(event)
    }
}

fn is_instant(slice: &Slice<'_>) -> bool {
    matches!(slice.kind, SliceKind::Mark(_)) || matches!(slice.track.group, TrackGroup::Untimed(..))
}

impl SliceWriter for Perfetto<'_> {
    fn open(&mut self, view: &ProcessView<'_>) -> Result {
        self.uuids.clear();
        self.uuid(view, TrackKey::Process)?;
        Ok(())
    }

    fn begin(&mut self, view: &ProcessView<'_>, slice: &Slice<'_>) -> Result {
        if is_instant(slice) {
            return Ok(());
        }
        let event = self.event(view, slice, proto::SLICE_BEGIN)?;
        Ok(self.packets.event(view.since_start_ns(slice.start_ns), event)?)
    }

    fn end(&mut self, view: &ProcessView<'_>, slice: &Slice<'_>) -> Result {
        let event = self.event(
            view,
            slice,
            if is_instant(slice) { proto::INSTANT } else { proto::SLICE_END },
        )?;
        Ok(self.packets.event(view.since_start_ns(slice.end_ns), event)?)
    }

    fn level(&mut self, view: &ProcessView<'_>, level: CounterLevel) -> Result {
        let track_uuid = self.uuid(view, TrackKey::Counter(level.counter))?;
        let mut event = TrackEvent { kind: proto::COUNTER, track_uuid, ..TrackEvent::default() };
        match level.counter {
            Counter::Memory(_) => event.counter_value = Some(level.value as i64),
            Counter::Payload(_) | Counter::Named(_) => {
                event.double_counter_value = Some(level.value)
            }
        }
        Ok(self.packets.event(view.since_start_ns(level.time_ns), event)?)
    }

    fn close(&mut self, _: &ProcessView<'_>) -> Result {
        Ok(())
    }
}
