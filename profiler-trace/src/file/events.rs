//! The layout of a run: consecutive events of one thread.
//!
//! ```text
//! run     thread, time, [scope, step?] of each open range, then events to the end
//! event   (nanoseconds since the previous event) << 2 | tag
//!         tag 0: end     tag 1: call, scope     tag 2: resume, scope
//!         tag 3: kind, length, fields
//! ```

use std::ops::RangeInclusive;

use super::wire::{Cursor, Put, put_framed};
use super::work;
use crate::{
    BackendId, Call, CallKind, Declaration, Entry, HostEvent, OriginId, Outcome, ScopeId, SiteId,
    SpanKind, StackId, StringId, Value,
};

pub(super) const TAG_END: u64 = 0;
pub(super) const TAG_CALL: u64 = 1;
pub(super) const TAG_RESUME: u64 = 2;
pub(super) const TAG_FRAMED: u64 = 3;

/// The kinds of the framed events that make up a call into a back end.
pub(super) const CALL_KINDS: RangeInclusive<u64> = 8..=11;

/// An open range. Each run repeats its thread's, so that it can be read without the one before.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct OpenRange {
    pub scope: ScopeId,
    pub step: Option<u64>,
}

pub(super) fn put_open_ranges(out: &mut Vec<u8>, open: &[OpenRange]) {
    out.uint(open.len() as u64);
    for range in open {
        out.uint(range.scope.0).optional(range.step);
    }
}

/// Reads them into `open`, which the runs share so that they needn't allocate.
#[inline]
pub(super) fn open_ranges(i: &mut Cursor<'_>, open: &mut Vec<OpenRange>) -> Option<()> {
    open.clear();
    for _ in 0..i.uint()? {
        open.push(OpenRange { scope: ScopeId(i.id()?), step: i.optional(Cursor::uint)? });
    }
    Some(())
}

/// Appends what follows [`TAG_FRAMED`].
pub(super) fn put_framed_event(out: &mut Vec<u8>, event: HostEvent<'_>) {
    macro_rules! framed {
        ($kind:literal, |$o:ident| $fields:expr) => {
            put_framed(out, $kind, |$o| _ = $fields)
        };
    }
    match event {
        HostEvent::Begin(scope, entry) => framed!(1, |o| o.uint(scope.0).uint(entry as u8)),
        HostEvent::End => framed!(2, |o| o),
        HostEvent::Step(step) => framed!(3, |o| o.uint(step)),
        HostEvent::Mark(scope) => framed!(4, |o| o.uint(scope.0)),
        HostEvent::Arg(key, value) => framed!(5, |o| put_value(o.uint(key.0), value)),
        HostEvent::SpanStart { id, scope, kind } => {
            framed!(6, |o| o.uint(id).uint(scope.0).uint(kind as u8));
        }
        HostEvent::SpanEnd(id) => framed!(7, |o| o.uint(id)),
        HostEvent::Call(call) => framed!(8, |o| o
            .uint(call.backend.0)
            .uint(call.correlation)
            .uint(call.api.0)
            .uint(call.kind as u8)
            .uint(call.scope.0)
            .optional(call.operator.map(|scope| scope.0))
            .optional(call.origin.map(|origin| origin.0))),
        HostEvent::Work(Declaration { work, scope, withdrawn }) => {
            framed!(15, |o| work::put(o.uint(scope.0).uint(withdrawn), work));
        }
        HostEvent::Counter(site, value) => framed!(16, |o| work::put_number(o.uint(site.0), value)),
        HostEvent::CallAlias(correlation) => framed!(9, |o| o.uint(correlation)),
        HostEvent::CallEnd(outcome) => framed!(10, |o| o.uint(outcome as u8)),
        HostEvent::CallStack(stack) => framed!(11, |o| o.uint(stack.0)),
    }
}

fn put_value<'a>(out: &'a mut Vec<u8>, value: Value<'_>) -> &'a mut Vec<u8> {
    match value {
        Value::Int(value) => out.uint(0_u8).int(value),
        Value::Uint(value) => out.uint(1_u8).uint(value),
        Value::Float(value) => out.uint(2_u8).uint(value.to_bits()),
        Value::Bool(value) => out.uint(3_u8).uint(value),
        Value::Text(value) => out.uint(4_u8).text(value),
    }
}

/// Reads the fields of a framed event. The inner `None` is an event from a later version.
#[inline]
pub(super) fn framed_event<'a>(kind: u64, mut i: Cursor<'a>) -> Option<Option<HostEvent<'a>>> {
    Some(Some(match kind {
        1 => HostEvent::Begin(ScopeId(i.id()?), Entry::from_code(i.uint()?)),
        2 => HostEvent::End,
        3 => HostEvent::Step(i.uint()?),
        4 => HostEvent::Mark(ScopeId(i.id()?)),
        5 => HostEvent::Arg(
            StringId(i.id()?),
            match i.uint()? {
                0 => Value::Int(i.int()?),
                1 => Value::Uint(i.uint()?),
                2 => Value::Float(f64::from_bits(i.uint()?)),
                3 => Value::Bool(i.flag()?),
                4 => Value::Text(i.str()?),
                _ => return Some(None),
            },
        ),
        6 => HostEvent::SpanStart {
            id: i.uint()?,
            scope: ScopeId(i.id()?),
            kind: SpanKind::from_code(i.uint()?),
        },
        7 => HostEvent::SpanEnd(i.uint()?),
        8 => HostEvent::Call(Call {
            backend: BackendId(i.id()?),
            correlation: i.uint()?,
            api: StringId(i.id()?),
            kind: CallKind::from_code(i.uint()?),
            scope: ScopeId(i.id()?),
            operator: i.optional(Cursor::id)?.map(ScopeId),
            origin: i.optional(Cursor::id)?.map(OriginId),
        }),
        9 => HostEvent::CallAlias(i.uint()?),
        10 => HostEvent::CallEnd(Outcome::from_code(i.uint()?)),
        11 => HostEvent::CallStack(StackId(i.id()?)),
        15 => HostEvent::Work(Declaration {
            scope: ScopeId(i.id()?),
            withdrawn: i.flag()?,
            work: work::read(&mut i)?,
        }),
        16 => HostEvent::Counter(SiteId(i.id()?), work::number(&mut i)?),
        _ => return Some(None),
    }))
}
