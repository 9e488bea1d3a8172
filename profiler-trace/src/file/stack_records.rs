//! The layout of the records of [stacks](crate::Frame), samples and timed frames.

use super::wire::{Cursor, Put, put_framed};
use crate::*;

const FRAME: u64 = 19;
const STACK: u64 = 20;
const BINARY: u64 = 21;
const ADDRESS: u64 = 22;
const SAMPLE: u64 = 23;
const FRAME_RUN: u64 = 24;

pub(super) fn put_frame(out: &mut Vec<u8>, id: FrameId, frame: &Frame) {
    put_framed(out, FRAME, |o| {
        o.uint(id.0).text(&frame.function).text(&frame.module).text(&frame.file);
        o.uint(frame.line).uint(frame.kind as u8);
    });
}

pub(super) fn put_stack(out: &mut Vec<u8>, id: StackId, parent: StackId, frame: FrameId) {
    put_framed(out, STACK, |o| _ = o.uint(id.0).uint(parent.0).uint(frame.0));
}

pub(super) fn put_binary(out: &mut Vec<u8>, id: BinaryId, binary: &Binary) {
    put_framed(out, BINARY, |o| _ = o.uint(id.0).text(&binary.path).text(&binary.build_id));
}

pub(super) fn put_address(out: &mut Vec<u8>, id: FrameId, address: &Address) {
    put_framed(out, ADDRESS, |o| {
        o.uint(id.0).uint(address.binary.0).uint(address.address);
        o.uint(address.frames.len() as u64);
        for frame in &address.frames {
            o.uint(frame.0);
        }
    });
}

pub(super) fn put_sample(out: &mut Vec<u8>, sample: &Sample) {
    put_framed(out, SAMPLE, |o| {
        o.uint(sample.thread.0).uint(sample.scope.0).uint(sample.stack.0);
        o.int(sample.time_ns).uint(sample.cpu_ns).uint(sample.creator.is_some());
        if let Some((scope, stack)) = sample.creator {
            o.uint(scope.0).uint(stack.0);
        }
    });
}

pub(super) fn put_frame_run(out: &mut Vec<u8>, run: &FrameRun) {
    put_framed(out, FRAME_RUN, |o| {
        o.uint(run.thread.0).uint(run.scope.0).uint(run.stack.0);
        o.int(run.start_ns).uint(run.duration_ns);
    });
}

/// Reads a record's fields. The inner `None` is a record of another kind.
pub(super) fn record(kind: u64, i: &mut Cursor<'_>) -> Option<Option<Record>> {
    Some(Some(match kind {
        FRAME => Record::Frame(
            FrameId(i.id()?),
            Box::new(Frame {
                function: i.text()?,
                module: i.text()?,
                file: i.text()?,
                line: i.u32()?,
                kind: FrameKind::from_code(i.uint()?),
            }),
        ),
        STACK => Record::Stack {
            id: StackId(i.id()?),
            parent: StackId(i.id()?),
            frame: FrameId(i.id()?),
        },
        BINARY => Record::Binary(
            BinaryId(i.id()?),
            Box::new(Binary { path: i.text()?, build_id: i.text()? }),
        ),
        ADDRESS => Record::Address(
            FrameId(i.id()?),
            Address {
                binary: BinaryId(i.id()?),
                address: i.uint()?,
                frames: i.list(|i| i.id().map(FrameId))?,
            },
        ),
        SAMPLE => Record::Sample(Sample {
            thread: ThreadId(i.id()?),
            scope: ScopeId(i.id()?),
            stack: StackId(i.id()?),
            time_ns: i.int()?,
            cpu_ns: i.uint()?,
            creator: i.optional(|i| Some((ScopeId(i.id()?), StackId(i.id()?))))?,
        }),
        FRAME_RUN => Record::FrameRun(FrameRun {
            thread: ThreadId(i.id()?),
            scope: ScopeId(i.id()?),
            stack: StackId(i.id()?),
            start_ns: i.int()?,
            duration_ns: i.uint()?,
        }),
        _ => return Some(None),
    }))
}
