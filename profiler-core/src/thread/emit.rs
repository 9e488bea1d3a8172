//! Appends a thread's events to its queue.
//!
//! An event that begins something is admitted only if its block has room left for the ends of
//! everything open. So ends are never lost, and a full buffer costs whole ranges.

use std::sync::atomic::Ordering::Relaxed;

use kernscope_trace::{StringId, Value};

use super::frame;
use super::lane::Lane;
use crate::buffer::loss::Loss;
use crate::buffer::word::{self, LOW_TICK_BITS, pack};
use crate::clock;
use crate::table::name;
use crate::value::Number;

/// Room that an admitted event leaves for its step number and its payload.
const SLACK_WORDS: usize = 4;

/// The words to keep free: two for the end of each open range, of one more, and of a call, since
/// each may bring new high ticks.
#[inline(always)]
fn end_words(lane: &Lane) -> usize {
    2 * (usize::from(lane.depth()) + 2)
}

/// Whether the lane's queue is part of the recording `epoch`, which it joins if it can.
#[inline(always)]
pub(crate) fn attached(lane: &Lane, epoch: u32) -> bool {
    lane.epoch.load(Relaxed) == epoch || attach(lane, epoch)
}

#[cold]
fn attach(lane: &Lane, epoch: u32) -> bool {
    let depth = lane.depth();
    if !lane.queue.reserve(7 + 2 * usize::from(depth) + end_words(lane)) {
        return false;
    }
    let ticks = clock::ticks();
    push_high_ticks(lane, ticks);
    let header = [pack(word::ATTACH, depth.into(), ticks), epoch.into()];
    let frames = lane.open_frames().flat_map(|(frame, value)| [frame.0.into(), value]);
    lane.queue.push(header.into_iter().chain(lane.identity()).chain(frames));
    (1..=depth).for_each(|at| lane.add_flags(at, frame::RECORDED));
    lane.in_call.store(false, Relaxed);
    lane.epoch.store(epoch, Relaxed);
    true
}

#[cold]
fn push_high_ticks(lane: &Lane, ticks: u64) {
    lane.high_ticks.store(ticks >> LOW_TICK_BITS, Relaxed);
    lane.queue.push([pack(word::HIGH_TICKS, 0, ticks >> LOW_TICK_BITS)]);
}

#[inline(always)]
fn reserve(lane: &Lane, words: usize) -> bool {
    let words = words + end_words(lane);
    lane.queue.has_room(words) || lane.queue.reserve(words)
}

/// Appends an event with the present time and `rest`, or counts it as lost.
#[inline(always)]
pub(crate) fn event<const N: usize>(
    lane: &Lane,
    epoch: u32,
    kind: u64,
    small: u32,
    rest: [u64; N],
) -> bool {
    let admitted = attached(lane, epoch) && reserve(lane, 2 + N + SLACK_WORDS);
    if admitted {
        timed(lane, kind, small, rest);
    } else {
        Loss::HostBufferFull.count();
    }
    admitted
}

/// Appends an event for which there is room, such as the end of one that was admitted.
#[inline(always)]
pub(crate) fn timed<const N: usize>(lane: &Lane, kind: u64, small: u32, rest: [u64; N]) {
    // A launch makes enough other stores to stall behind a miss. A range doesn't.
    if N > 0 {
        lane.queue.prefetch();
    }
    let ticks = clock::ticks();
    if ticks >> LOW_TICK_BITS != lane.high_ticks.load(Relaxed) {
        push_high_ticks(lane, ticks);
    }
    // Unlike a chain, this unrolls to plain stores.
    let head = pack(kind, small, ticks);
    lane.queue.push((0..N + 1).map(|at| if at == 0 { head } else { rest[at - 1] }));
}

/// Appends the number of the step that was just admitted.
pub(crate) fn step(lane: &Lane, number: u64) {
    lane.queue.push([word::STEP, number]);
}

/// Appends the payload of the event that was just admitted.
#[inline]
pub(crate) fn payload(lane: &Lane, number: Number) {
    let (kind, bits) = match number {
        Number::Int(value) => (word::ARG_INT, value as u64),
        Number::Uint(value) => (word::ARG_UINT, value),
        Number::Float(value) => (word::ARG_FLOAT, value.to_bits()),
    };
    lane.queue.push([pack(word::ARG, name::id(name::PAYLOAD).0, kind), bits]);
}

/// Appends an argument of the event that was just admitted.
pub(crate) fn argument(lane: &Lane, key: StringId, value: Value<'_>) {
    let (kind, bits, text) = match value {
        Value::Int(value) => (word::ARG_INT, value as u64, ""),
        Value::Uint(value) => (word::ARG_UINT, value, ""),
        Value::Float(value) => (word::ARG_FLOAT, value.to_bits(), ""),
        Value::Bool(value) => (word::ARG_BOOL, value.into(), ""),
        Value::Text(text) => {
            let text = &text[..text.floor_char_boundary(word::MAX_TEXT_BYTES)];
            (word::ARG_TEXT, text.len() as u64, text)
        }
    };
    let text = text.as_bytes().chunks(8).map(|bytes| {
        let mut word = [0; 8];
        word[..bytes.len()].copy_from_slice(bytes);
        u64::from_le_bytes(word)
    });
    if reserve(lane, 2 + text.len()) {
        lane.queue.push([pack(word::ARG, key.0, kind), bits].into_iter().chain(text));
    } else {
        Loss::Argument.count();
    }
}
