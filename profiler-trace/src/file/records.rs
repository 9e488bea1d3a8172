//! The layout of each [`Record`]: its kind, its length, and its fields in the order written here.

use super::part::Part;
use super::stack_records;
use super::wire::{Cursor, Put, put_framed};
use super::work;
use crate::*;

/// The kind of a run of host events, which [`super::events`] lays out.
pub(super) const RUN: u64 = 0;
pub(super) const PROCESS: u64 = 1;
pub(super) const OP: u64 = 10;
pub(super) const SYNC: u64 = 11;
pub(super) const END: u64 = 17;
/// The kind of a [`Part`], which only the file knows: no sink gets it.
pub(super) const PART: u64 = 18;

/// The previous values of the delta-encoded fields of device records. Each chunk starts at zero.
#[derive(Default)]
pub(super) struct Previous {
    correlation: u64,
    start_ns: i64,
    shift_ns: i64,
}

impl Previous {
    fn put_correlation(&mut self, out: &mut Vec<u8>, correlation: Option<u64>) {
        out.uint(correlation.is_some());
        if let Some(correlation) = correlation {
            out.int(correlation.wrapping_sub(self.correlation) as i64);
            self.correlation = correlation;
        }
    }

    #[inline(always)]
    fn correlation(&mut self, input: &mut Cursor<'_>) -> Option<Option<u64>> {
        input.optional(|i| {
            self.correlation = self.correlation.wrapping_add_signed(i.int()?);
            Some(self.correlation)
        })
    }

    fn put_time(&mut self, out: &mut Vec<u8>, time: Option<DeviceTime>) {
        out.uint(time.is_some());
        if let Some(DeviceTime { start_ns, duration_ns, shift_ns }) = time {
            out.int(start_ns.wrapping_sub(self.start_ns)).uint(duration_ns);
            out.int(shift_ns.wrapping_sub(self.shift_ns));
            (self.start_ns, self.shift_ns) = (start_ns, shift_ns);
        }
    }

    #[inline(always)]
    fn time(&mut self, input: &mut Cursor<'_>) -> Option<Option<DeviceTime>> {
        input.optional(|i| {
            self.start_ns = self.start_ns.wrapping_add(i.int()?);
            let duration_ns = i.uint()?;
            self.shift_ns = self.shift_ns.wrapping_add(i.int()?);
            Some(DeviceTime { start_ns: self.start_ns, duration_ns, shift_ns: self.shift_ns })
        })
    }
}

/// One record by itself, laid out as it is in a file.
pub fn encode_record(record: &Record) -> Vec<u8> {
    let mut out = Vec::new();
    put_record(&mut out, record, &mut Previous::default());
    out
}

/// Reads what [`encode_record`] wrote. `None` is a malformed record, or one from a later version.
pub fn decode_record(bytes: &[u8]) -> Option<Record> {
    let (kind, mut fields) = Cursor(bytes).framed()?;
    record(kind, &mut fields, &mut Previous::default())?
}

pub(super) fn put_record(out: &mut Vec<u8>, record: &Record, previous: &mut Previous) {
    match record {
        Record::Process(p) => put_framed(out, PROCESS, |o| {
            o.uint(p.pid).text(&p.name).text(&p.host);
            o.optional(p.rank).optional(p.local_rank).optional(p.world_size);
            o.int(p.start_ns).text(&p.producer).text(&p.clock);
            o.uint(p.imported).uint(p.annotations_off);
        }),
        Record::String(id, text) => put_framed(out, 2, |o| _ = o.uint(id.0).text(text)),
        Record::Site(id, s) => put_framed(out, 3, |o| {
            o.uint(id.0).text(&s.name).optional_text(s.index.as_deref()).optional(s.color);
            o.text(&s.domain).text(&s.category).text(&s.module).text(&s.file);
            o.uint(s.line).uint(s.kind as u8);
        }),
        Record::Scope { id, parent, site } => {
            put_framed(out, 4, |o| _ = o.uint(id.0).uint(parent.0).uint(site.0));
        }
        Record::Origin(id, origin) => put_framed(out, 5, |o| {
            o.uint(id.0).text(&origin.program).text(&origin.op).uint(origin.parts.len() as u64);
            for part in &origin.parts {
                o.uint(part.scope.0).text(&part.file).uint(part.line).text(&part.tag);
            }
            if !origin.work.is_empty()
                || origin.parts.iter().any(|part| part.stack != StackId::ROOT)
            {
                for part in &origin.parts {
                    o.uint(part.stack.0);
                }
            }
            work::put_built(o, &origin.work);
        }),
        Record::Thread(id, t) => {
            put_framed(out, 6, |o| _ = o.uint(id.0).uint(t.os_id).text(&t.name))
        }
        Record::Backend(id, b) => put_framed(out, 7, |o| {
            o.uint(id.0).text(&b.source).optional_text(b.unavailable.as_deref());
        }),
        Record::Device(id, d) => put_framed(out, 8, |o| {
            o.uint(id.0).uint(d.backend.0).uint(d.ordinal).text(&d.name).optional(d.memory_bytes);
            o.uint(d.properties.len() as u64);
            for (key, value) in &d.properties {
                o.text(key).text(value);
            }
        }),
        Record::Stream { device, stream, name } => {
            put_framed(out, 9, |o| _ = o.uint(device.0).uint(*stream).text(name));
        }
        Record::Op(op) => put_framed(out, OP, |o| {
            previous.put_correlation(o, op.correlation);
            previous.put_time(o, op.time);
            o.uint(op.device.0).uint(op.stream).uint(op.name.0);
            put_op_kind(o.optional(op.origin.map(|origin| origin.0)), op.kind);
        }),
        Record::Sync(s) => put_framed(out, SYNC, |o| {
            previous.put_correlation(o, Some(s.correlation));
            previous.put_time(o, s.time);
            o.uint(s.device.0).optional(s.stream).uint(s.kind as u8).optional(s.event);
            o.uint(s.waits_for.is_some());
            if let Some((stream, correlation)) = s.waits_for {
                o.uint(stream).uint(correlation);
            }
        }),
        Record::Memory(m) => put_framed(out, 12, |o| {
            o.int(m.time_ns).optional(m.thread.map(|thread| thread.0)).uint(m.scope.0);
            o.optional(m.device.map(|device| device.0)).uint(m.action as u8);
            o.uint(m.address).uint(m.bytes).optional(m.in_use);
        }),
        Record::Operator(op) => put_framed(out, 13, |o| {
            o.uint(op.thread.0).uint(op.scope.0).int(op.start_ns).uint(op.duration_ns);
        }),
        Record::Frame(id, frame) => stack_records::put_frame(out, *id, frame),
        Record::Address(id, address) => stack_records::put_address(out, *id, address),
        Record::Binary(id, binary) => stack_records::put_binary(out, *id, binary),
        Record::Stack { id, parent, frame } => stack_records::put_stack(out, *id, *parent, *frame),
        Record::Sample(sample) => stack_records::put_sample(out, sample),
        Record::FrameRun(run) => stack_records::put_frame_run(out, run),
        Record::Counter(sample) => put_framed(out, 25, |o| work::put_sample(o, sample)),
        // Imports are read from their own files, so the format has no place for these.
        Record::Backward(_) => {}
        Record::ClockOffset { offset_ns, error_ns } => {
            put_framed(out, 14, |o| _ = o.int(*offset_ns).uint(*error_ns));
        }
        Record::Loss { cause, count } => put_framed(out, 15, |o| _ = o.text(cause).uint(*count)),
        Record::Note(text) => put_framed(out, 16, |o| _ = o.text(text)),
        Record::End { time_ns } => put_framed(out, END, |o| _ = o.int(*time_ns)),
    }
}

pub(super) fn put_part(out: &mut Vec<u8>, part: Part) {
    put_framed(out, PART, |o| {
        _ = o.uint(part.recording).uint(part.number).uint(part.records_before)
    });
}

/// Appends the `End` record of a part that the next one continues.
pub(super) fn put_continued_end(out: &mut Vec<u8>, time_ns: i64) {
    put_framed(out, END, |o| _ = o.int(time_ns).uint(true));
}

fn put_op_kind(out: &mut Vec<u8>, kind: OpKind) {
    match kind {
        OpKind::Kernel(shape) => {
            out.uint(0_u8);
            for extent in shape.grid.into_iter().chain(shape.block) {
                out.uint(extent);
            }
            out.uint(shape.registers).uint(shape.shared_bytes)
        }
        OpKind::Copy { bytes, direction, host_memory, peer } => {
            out.uint(1_u8).uint(bytes).uint(direction as u8).uint(host_memory as u8).optional(peer)
        }
        OpKind::Memset { bytes } => out.uint(2_u8).uint(bytes),
        OpKind::Envelope => out.uint(3_u8),
    };
}

/// Reads a record's fields. The inner `None` is a record from a later version.
pub(super) fn record(
    kind: u64,
    i: &mut Cursor<'_>,
    previous: &mut Previous,
) -> Option<Option<Record>> {
    Some(Some(match kind {
        PROCESS => Record::Process(Box::new(process(i)?)),
        2 => Record::String(StringId(i.id()?), i.text()?),
        3 => Record::Site(
            SiteId(i.id()?),
            Box::new(Site {
                name: i.text()?,
                index: i.optional(Cursor::text)?,
                color: i.optional(Cursor::u32)?,
                domain: i.text()?,
                category: i.text()?,
                module: i.text()?,
                file: i.text()?,
                line: i.u32()?,
                kind: SiteKind::from_code(i.uint()?),
            }),
        ),
        4 => {
            Record::Scope { id: ScopeId(i.id()?), parent: ScopeId(i.id()?), site: SiteId(i.id()?) }
        }
        5 => Record::Origin(OriginId(i.id()?), Box::new(origin(i)?)),
        6 => Record::Thread(ThreadId(i.id()?), Thread { os_id: i.uint()?, name: i.text()? }),
        7 => Record::Backend(
            BackendId(i.id()?),
            Backend { source: i.text()?, unavailable: i.optional(Cursor::text)? },
        ),
        8 => Record::Device(
            DeviceId(i.id()?),
            Box::new(Device {
                backend: BackendId(i.id()?),
                ordinal: i.u32()?,
                name: i.text()?,
                memory_bytes: i.optional(Cursor::uint)?,
                properties: i.list(|i| Some((i.text()?, i.text()?)))?,
            }),
        ),
        9 => Record::Stream { device: DeviceId(i.id()?), stream: i.uint()?, name: i.text()? },
        OP => Record::Op(Op {
            correlation: previous.correlation(i)?,
            time: previous.time(i)?,
            device: DeviceId(i.id()?),
            stream: i.uint()?,
            name: StringId(i.id()?),
            origin: i.optional(Cursor::id)?.map(OriginId),
            kind: op_kind(i)?,
        }),
        SYNC => Record::Sync(SyncPoint {
            correlation: previous.correlation(i)??,
            time: previous.time(i)?,
            device: DeviceId(i.id()?),
            stream: i.optional(Cursor::uint)?,
            kind: SyncKind::from_code(i.uint()?),
            event: i.optional(Cursor::uint)?,
            waits_for: i.optional(|i| Some((i.uint()?, i.uint()?)))?,
        }),
        12 => Record::Memory(Memory {
            time_ns: i.int()?,
            thread: i.optional(Cursor::id)?.map(ThreadId),
            scope: ScopeId(i.id()?),
            device: i.optional(Cursor::id)?.map(DeviceId),
            action: MemoryAction::from_code(i.uint()?),
            address: i.uint()?,
            bytes: i.uint()?,
            in_use: i.optional(Cursor::uint)?,
        }),
        13 => Record::Operator(Operator {
            thread: ThreadId(i.id()?),
            scope: ScopeId(i.id()?),
            start_ns: i.int()?,
            duration_ns: i.uint()?,
            arguments: None,
        }),
        14 => Record::ClockOffset { offset_ns: i.int()?, error_ns: i.uint()? },
        15 => Record::Loss { cause: i.text()?, count: i.uint()? },
        16 => Record::Note(i.text()?),
        25 => Record::Counter(work::sample(i)?),
        END => Record::End { time_ns: i.int()? },
        19..=24 => return stack_records::record(kind, i),
        _ => return Some(None),
    }))
}

pub(super) fn process(i: &mut Cursor<'_>) -> Option<Process> {
    Some(Process {
        pid: i.uint()?,
        name: i.text()?,
        host: i.text()?,
        rank: i.optional(Cursor::u32)?,
        local_rank: i.optional(Cursor::u32)?,
        world_size: i.optional(Cursor::u32)?,
        start_ns: i.int()?,
        producer: i.text()?,
        clock: i.text()?,
        imported: i.flag()?,
        annotations_off: i.flag()?,
        ..Process::default()
    })
}

pub(super) fn part(i: &mut Cursor<'_>) -> Option<Part> {
    Some(Part { recording: i.uint()?, number: i.uint()?, records_before: i.uint()? })
}

/// Reads what follows the time in an `End` record: whether the next part continues the recording.
pub(super) fn continued(mut rest: Cursor<'_>) -> bool {
    rest.flag() == Some(true)
}

fn origin(i: &mut Cursor<'_>) -> Option<Origin> {
    let mut origin =
        Origin { program: i.text()?, op: i.text()?, parts: i.list(origin_part)?, work: Vec::new() };
    if !i.0.is_empty() {
        for part in &mut origin.parts {
            part.stack = StackId(i.id()?);
        }
    }
    origin.work = work::built(i)?;
    Some(origin)
}

fn origin_part(i: &mut Cursor<'_>) -> Option<OriginPart> {
    let (scope, file, line, tag) = (ScopeId(i.id()?), i.text()?, i.u32()?, i.text()?);
    Some(OriginPart { scope, file, line, tag, stack: StackId::ROOT })
}

#[inline(always)]
fn op_kind(i: &mut Cursor<'_>) -> Option<OpKind> {
    Some(match i.uint()? {
        0 => OpKind::Kernel(Shape {
            grid: [i.u32()?, i.u32()?, i.u32()?],
            block: [i.u32()?, i.u32()?, i.u32()?],
            registers: i.u32()?,
            shared_bytes: i.u32()?,
        }),
        1 => OpKind::Copy {
            bytes: i.uint()?,
            direction: Direction::from_code(i.uint()?),
            host_memory: HostMemory::from_code(i.uint()?),
            peer: i.optional(Cursor::u32)?,
        },
        2 => OpKind::Memset { bytes: i.uint()? },
        // A kind from a later version is shown, and in no sum.
        _ => OpKind::Envelope,
    })
}
