//! The layout of events in a thread's queue.
//!
//! ```text
//! bit   63 ............. 24 | 23 ......... 4 | 3 .. 0
//!       low 40 bits of ticks | scope, or other | kind
//! ```
//!
//! A range is two such words. Other kinds are followed by the words that their comments list.

use kernscope_trace::{BackendId, Call, CallKind, OriginId, ScopeId, StringId};

pub(crate) const END: u64 = 0;
pub(crate) const BEGIN_CALL: u64 = 1;
pub(crate) const BEGIN_RESUME: u64 = 2;
/// In place of ticks, the high bits of those that follow.
pub(crate) const HIGH_TICKS: u64 = 3;
/// A thread's first event in a recording, with its number of open ranges. Then the epoch, the four
/// words of its identity, and two words for each of those ranges.
pub(crate) const ATTACH: u64 = 4;
/// Then the number.
pub(crate) const STEP: u64 = 5;
pub(crate) const MARK: u64 = 6;
/// With the key, and the type in place of ticks. Then the value, or a length and text.
pub(crate) const ARG: u64 = 7;
/// Then the span's ID and kind.
pub(crate) const SPAN_START: u64 = 8;
/// Then the span's ID.
pub(crate) const SPAN_END: u64 = 9;
/// Then the two words of [`pack_call`].
pub(crate) const CALL: u64 = 10;
/// Then the correlation ID.
pub(crate) const CALL_ALIAS: u64 = 11;
/// With the outcome.
pub(crate) const CALL_END: u64 = 12;
/// With the stack.
pub(crate) const CALL_STACK: u64 = 13;
/// With the scope, and perhaps [`WITHDRAWN`]. Then the four words of the work. It has 0 for ticks if
/// it takes the time of the event before it.
pub(crate) const WORK: u64 = 14;
/// With the site. Then the value's bits.
pub(crate) const COUNTER: u64 = 15;

/// Marks the scope of a [`WORK`] event that takes work back. It is above every scope's ID.
pub(crate) const WITHDRAWN: u32 = 1 << 19;

pub(crate) const ARG_INT: u64 = 0;
pub(crate) const ARG_UINT: u64 = 1;
pub(crate) const ARG_FLOAT: u64 = 2;
pub(crate) const ARG_BOOL: u64 = 3;
pub(crate) const ARG_TEXT: u64 = 4;
/// Text arguments are cut to this length.
pub(crate) const MAX_TEXT_BYTES: usize = 256;

pub(crate) const LOW_TICK_BITS: u32 = 40;

#[inline(always)]
pub(crate) fn pack(kind: u64, small: u32, ticks: u64) -> u64 {
    ticks << (64 - LOW_TICK_BITS) | u64::from(small) << 4 | kind
}

/// The kind, the small field and the low ticks.
#[inline(always)]
pub(crate) fn unpack(word: u64) -> (u64, u32, u64) {
    (word & 15, word as u32 >> 4 & 0xF_FFFF, word >> (64 - LOW_TICK_BITS))
}

/// The correlation ID, and `(origin + 1) << 40 | api << 16 | back end << 8 | kind`.
#[inline(always)]
pub(crate) fn pack_call(call: &Call) -> [u64; 2] {
    let origin = call.origin.map_or(0, |origin| u64::from(origin.0) + 1);
    let (api, backend) = (u64::from(call.api.0), u64::from(call.backend.0));
    [call.correlation, origin << 40 | api << 16 | backend << 8 | call.kind as u64]
}

pub(crate) fn unpack_call(scope: ScopeId, [correlation, fields]: [u64; 2]) -> Call {
    Call {
        backend: BackendId((fields >> 8) as u8 as u32),
        correlation,
        api: StringId((fields >> 16) as u32 & 0xFF_FFFF),
        kind: CallKind::from_code(fields & 0xFF),
        scope,
        operator: None,
        origin: ((fields >> 40) as u32).checked_sub(1).map(OriginId),
    }
}
