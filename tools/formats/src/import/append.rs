//! Copies the events of one [`Trace`] into another.

use kernscope_trace::{BackendId, DeviceId, DeviceTime, Memory, Op, OriginId, StringId, SyncPoint};

use super::error::Result;
use super::model::{Event, EventKind, GPU, Location, LocationId, SpanPathId, Trace};
use super::names::next_id;

/// Moves everything in `from` to the processes of `into` that have the same keys, and adds
/// `id_offset` to its correlation IDs. No range of `from` may be open.
pub(super) fn append(into: &mut Trace, from: Trace, id_offset: u64) -> Result<()> {
    Mapping::new(into, &from, id_offset)?.append(into, from)
}

/// What the IDs and times of one trace are in another. Each table is indexed by the old ID.
struct Mapping {
    names: Vec<StringId>,
    locations: Vec<LocationId>,
    span_paths: Vec<SpanPathId>,
    backends: Vec<BackendId>,
    devices: Vec<DeviceId>,
    first_origin: u32,
    first_memory: usize,
    id_offset: u64,
    shift_ns: i64,
}

impl Mapping {
    /// Defines in `into` everything that the events of `from` refer to.
    fn new(into: &mut Trace, from: &Trace, id_offset: u64) -> Result<Self> {
        let names: Vec<_> =
            from.names.iter().map(|name| into.names.intern(name)).collect::<Result<_>>()?;
        let mut locations = vec![LocationId::NONE];
        for &Location { domain, category, file, line } in from.locations.values() {
            let [domain, category, file] = [domain, category, file].map(|id| names[id.index()]);
            locations.push(into.location(Location { domain, category, file, line })?);
        }
        let mut span_paths = vec![SpanPathId::ROOT];
        for &(parent, name, location) in from.span_paths.values() {
            let (parent, location) =
                (span_paths[parent.0 as usize], locations[location.0 as usize]);
            span_paths.push(into.span_path(parent, names[name.index()], location)?);
        }
        let mut backends = vec![GPU];
        for source in &from.sources[1..] {
            backends.push(into.backend(source)?);
        }
        let mut devices = Vec::new();
        for device in &from.devices {
            let backend = backends[device.info.backend.index()];
            let id = into.device(device.process, backend, device.info.ordinal)?;
            let known = &mut into.devices[id.index()];
            if known.info.name.is_empty() {
                known.info = kernscope_trace::Device { backend, ..device.info.clone() };
            }
            known.streams.extend(device.streams.clone());
            devices.push(id);
        }
        next_id(into.origins.len() + from.origins.len(), "ops of programs")?;
        Ok(Self {
            names,
            locations,
            span_paths,
            backends,
            devices,
            first_origin: into.origins.len() as u32,
            first_memory: into.memory.len(),
            id_offset,
            shift_ns: from.epoch_ns.saturating_sub(into.epoch_ns),
        })
    }

    fn append(&self, into: &mut Trace, from: Trace) -> Result<()> {
        for mut origin in from.origins {
            for part in &mut origin.parts {
                let of_functions =
                    part.functions.iter_mut().flat_map(|(name, file, _)| [name, file]);
                for name in part.path.iter_mut().chain(of_functions) {
                    *name = self.names[name.index()];
                }
            }
            into.origins.push(origin);
        }
        into.memory.extend(from.memory.into_iter().map(|memory| Memory {
            time_ns: memory.time_ns.saturating_add(self.shift_ns),
            device: memory.device.map(|device| self.devices[device.index()]),
            ..memory
        }));
        for thread in from.threads {
            let id = into.thread(thread.process, thread.info.os_id)?;
            let known = &mut into.threads[id.index()];
            known.info = thread.info;
            known.events.extend(thread.events.iter().map(|event| self.event(event)));
        }
        for device in from.devices {
            for op in &device.ops {
                into.push_op(self.op(op));
            }
            for sync in &device.syncs {
                into.push_sync(self.sync(sync));
            }
        }
        into.damaged += from.damaged;
        into.incomplete |= from.incomplete;
        if into.common.truncated_file.is_none() {
            into.common.truncated_file = from.common.truncated_file;
        }
        for (kind, count) in from.skipped {
            into.skip(&kind, count);
        }
        for note in from.notes {
            into.note(note);
        }
        Ok(())
    }

    fn correlation(&self, id: u64) -> u64 {
        id.wrapping_add(self.id_offset)
    }

    fn time(&self, time: Option<DeviceTime>) -> Option<DeviceTime> {
        time.map(|time| DeviceTime {
            start_ns: time.start_ns.saturating_add(self.shift_ns),
            ..time
        })
    }

    fn event(&self, event: &Event) -> Event {
        let kind = match event.kind {
            EventKind::Scope { location, arguments } => EventKind::Scope {
                location: self.locations[location.0 as usize],
                arguments: self.names[arguments.index()],
            },
            EventKind::Operator { arguments, pass } => {
                EventKind::Operator { arguments: self.names[arguments.index()], pass }
            }
            EventKind::Flow { id, at_forward } => {
                EventKind::Flow { id: self.correlation(id), at_forward }
            }
            EventKind::Span(path) => EventKind::Span(self.span_paths[path.0 as usize]),
            EventKind::Call { backend, correlation, kind, outcome } => {
                let backend = self.backends[backend.index()];
                EventKind::Call {
                    backend,
                    correlation: self.correlation(correlation),
                    kind,
                    outcome,
                }
            }
            EventKind::Memory(index) => EventKind::Memory(self.first_memory + index),
            same @ (EventKind::Step(_) | EventKind::OperatorStep(_) | EventKind::PythonCall) => {
                same
            }
        };
        Event {
            start_ns: event.start_ns.saturating_add(self.shift_ns),
            end_ns: event.end_ns.saturating_add(self.shift_ns),
            name: self.names[event.name.index()],
            order: event.order,
            kind,
        }
    }

    fn op(&self, op: &Op) -> Op {
        Op {
            device: self.devices[op.device.index()],
            correlation: op.correlation.map(|id| self.correlation(id)),
            name: self.names[op.name.index()],
            time: self.time(op.time),
            origin: op.origin.map(|origin| OriginId(self.first_origin + origin.0)),
            ..*op
        }
    }

    fn sync(&self, sync: &SyncPoint) -> SyncPoint {
        SyncPoint {
            device: self.devices[sync.device.index()],
            correlation: self.correlation(sync.correlation),
            waits_for: sync.waits_for.map(|(stream, id)| (stream, self.correlation(id))),
            time: self.time(sync.time),
            ..*sync
        }
    }
}
