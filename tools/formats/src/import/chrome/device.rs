//! Kineto's kernels, copies, memsets and waits.

use kernscope_trace::{DeviceId, Direction, HostMemory, Op, OpKind, Shape, SyncKind, SyncPoint};

use super::args::Args;
use super::event::{self, Category, Slice};
use super::importer::Importer;
use super::json::Value;
use crate::import::error::Result;

/// The fields that all device events have.
struct DeviceEvent {
    device: DeviceId,
    stream: Option<u64>,
    correlation: Option<u64>,
    untimed: bool,
}

impl Importer {
    fn device_event(&mut self, slice: &Slice<'_>) -> Result<DeviceEvent> {
        // The last three are written by our own exporter.
        let keys = ["device", "stream", "correlation", "source", "process", "untimed"];
        let [device, stream, correlation, source, process, untimed] = slice.event.args.fields(keys);
        let ordinal = device.int().or_else(|| slice.event.pid.int()).unwrap_or(0);
        let backend = self.backend(source)?;
        let device = match process {
            Value::Absent => {
                self.processes.device(slice.event, backend, ordinal, &mut self.trace)?
            }
            process => self.trace.device(event::id(process), backend, ordinal)?,
        };
        // Old files call the thread `stream 7`.
        let tid = slice.event.tid.raw();
        let track = Value::Bare(tid.strip_prefix(b"stream").unwrap_or(tid));
        Ok(DeviceEvent {
            device,
            stream: known(if stream.raw().is_empty() { track } else { stream }),
            correlation: correlation.int(),
            untimed: untimed.raw() == b"true",
        })
    }

    pub fn op(&mut self, category: Category, slice: &Slice<'_>) -> Result<()> {
        let DeviceEvent { device, stream, correlation, untimed } = self.device_event(slice)?;
        let (name, args) = (slice.event.name.text(), slice.event.args);
        let kind = match category {
            Category::Copy => copy(&name, args),
            Category::Memset => {
                OpKind::Memset { bytes: args.fields(["bytes"])[0].int().unwrap_or(0) }
            }
            _ => OpKind::Kernel(shape(args)),
        };
        let time = slice.device_time().filter(|_| !untimed);
        let name = self.trace.names.intern(&name)?;
        let stream = stream.unwrap_or(0);
        self.trace.push_op(Op { device, stream, correlation, name, kind, time, origin: None });
        Ok(())
    }

    pub fn sync(&mut self, category: Category, slice: &Slice<'_>) -> Result<()> {
        let DeviceEvent { device, stream, correlation, .. } = self.device_event(slice)?;
        let Some(correlation) = correlation else { return Ok(()) };
        let [recorded, awaited, on_stream, on_record] = slice.event.args.fields([
            "event_id",
            "wait_on_cuda_event_id",
            "wait_on_stream",
            "wait_on_cuda_event_record_corr_id",
        ]);
        let kind = match slice.event.name.raw() {
            _ if category == Category::EventRecord => SyncKind::EventRecord,
            b"Stream Wait Event" => SyncKind::StreamWaitEvent,
            b"Event Sync" => SyncKind::EventSync,
            b"Stream Sync" => SyncKind::StreamSync,
            b"Context Sync" => SyncKind::DeviceSync,
            _ => SyncKind::Unknown,
        };
        self.trace.push_sync(SyncPoint {
            device,
            stream,
            correlation,
            kind,
            event: known(awaited).or(known(recorded)),
            waits_for: known(on_stream).zip(known(on_record)),
            time: slice.device_time(),
        });
        Ok(())
    }
}

/// An ID, unless it is -1, which Kineto prints signed or unsigned.
fn known(value: Value<'_>) -> Option<u64> {
    value.int().filter(|&id| id != u64::from(u32::MAX))
}

fn shape(args: Args<'_>) -> Shape {
    let [grid, block, registers, shared] =
        args.fields(["grid", "block", "registers per thread", "shared memory"]);
    let dimensions = |value: Value<'_>| {
        let mut sizes = [0; 3];
        let mut axes = sizes.iter_mut();
        value.for_each_element(|size| {
            if let Some(axis) = axes.next() {
                *axis = size.int().unwrap_or(0);
            }
        });
        sizes
    };
    Shape {
        grid: dimensions(grid),
        block: dimensions(block),
        registers: registers.int().unwrap_or(0),
        shared_bytes: shared.int().unwrap_or(0),
    }
}

/// A copy is described by its name: `Memcpy HtoD (Pageable -> Device)`. `A` is a CUDA array.
/// Our own exporter keeps whatever name a copy had, and describes it in arguments.
fn copy(name: &str, args: Args<'_>) -> OpKind {
    let keys = ["bytes", "inDevice", "fromDevice", "toDevice", "direction", "host_memory"];
    let [bytes, own, from, to, direction, memory] = args.fields(keys);
    let direction = match (name.split(' ').nth(1), direction.raw()) {
        (Some("HtoD" | "HtoA"), _) | (_, b"host_to_device") => Direction::HostToDevice,
        (Some("DtoH" | "AtoH"), _) | (_, b"device_to_host") => Direction::DeviceToHost,
        (Some("DtoD" | "AtoA" | "AtoD" | "DtoA"), _) | (_, b"device_to_device") => {
            Direction::DeviceToDevice
        }
        (Some("HtoH"), _) | (_, b"host_to_host") => Direction::HostToHost,
        (Some("PtoP"), _) | (_, b"peer") => Direction::Peer,
        _ => Direction::Unknown,
    };
    let host_memory = if name.contains("Pageable") || memory.raw() == b"pageable" {
        HostMemory::Pageable
    } else if name.contains("Pinned") || memory.raw() == b"pinned" {
        HostMemory::Pinned
    } else if memory.raw() == b"unified" {
        HostMemory::Unified
    } else {
        HostMemory::Unknown
    };
    let peer = [to, from].into_iter().filter_map(Value::int).find(|&end| Some(end) != own.int());
    OpKind::Copy { bytes: bytes.int().unwrap_or(0), direction, host_memory, peer }
}
