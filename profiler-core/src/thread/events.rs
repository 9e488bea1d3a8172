//! Appends a thread's events to its queue.
//!
//! An event that begins something is admitted only if its block has room left for the ends of
//! everything open. So ends are never lost, and a full buffer costs whole ranges.

use std::sync::atomic::Ordering::{Relaxed, Release};

use kernscope_trace::{ScopeId, StringId, Value, Work};

use super::frame;
use super::state::ThreadState;
use crate::buffer::loss::Loss;
use crate::buffer::word::{self, LOW_TICK_BITS, pack};
use crate::clock;
use crate::table::name;
use crate::value::Number;

/// The room that an admitted event leaves for its step number and its payload.
const SLACK_WORDS: usize = 4;
/// The words of an `ATTACH` event before its ranges: high ticks, head, epoch and identity.
const ATTACH_WORDS: usize = 7;

/// The writing end of a thread's queue. It comes from a locked stack, all of whose frames are written.
#[derive(Clone, Copy)]
pub(super) struct Events {
    pub state: &'static ThreadState,
    pub depth: u8,
    /// The running recording.
    pub epoch: u32,
}

impl Events {
    /// The words to keep free: two for the end of each open range, of one more range, and of an API
    /// call. An end is one word, but may need a `HIGH_TICKS` word before it.
    #[inline(always)]
    fn end_words(self) -> usize {
        2 * (usize::from(self.depth) + 2)
    }

    #[inline(always)]
    pub fn is_attached(self) -> bool {
        self.state.epoch.load(Relaxed) == self.epoch
    }

    /// Attaches the thread to the recording, unless it is attached. Fails if the buffer is full.
    #[inline(always)]
    pub fn attach(self) -> bool {
        self.is_attached() || append_attach(self.state, self.depth, self.epoch)
    }

    #[inline(always)]
    fn reserve(self, words: usize) -> bool {
        let words = words + self.end_words();
        self.state.queue.has_room(words) || self.state.queue.reserve(words)
    }

    /// Appends an event with the present time and the words `rest`, or counts it as lost.
    #[inline(always)]
    pub fn admit<const N: usize>(self, kind: u64, small: u32, rest: [u64; N]) -> bool {
        let admitted = self.attach() && self.reserve(2 + N + SLACK_WORDS);
        if admitted {
            self.append(kind, small, rest);
        } else {
            Loss::HostBufferFull.count();
        }
        admitted
    }

    /// Appends an event for which there is room, such as the end of one that was admitted.
    #[inline(always)]
    pub fn append<const N: usize>(self, kind: u64, small: u32, rest: [u64; N]) {
        debug_assert!(self.state.position().is_locked() && self.is_attached());
        // A launch makes enough other stores to stall behind a cache miss. A range doesn't.
        if N > 0 {
            self.state.queue.prefetch();
        }
        let ticks = clock::ticks();
        if ticks >> LOW_TICK_BITS != self.state.high_ticks.load(Relaxed) {
            append_high_ticks(self.state, ticks);
        }
        self.state.queue.push_event(pack(kind, small, ticks), rest);
    }

    /// Appends the number of the step that was just admitted.
    #[inline]
    pub fn step(self, number: u64) {
        self.state.queue.push([word::STEP, number]);
    }

    /// Appends the payload of the event that was just admitted.
    #[inline]
    pub fn payload(self, number: Number) {
        let (kind, bits) = match number {
            Number::Int(value) => (word::ARG_INT, value as u64),
            Number::Uint(value) => (word::ARG_UINT, value),
            Number::Float(value) => (word::ARG_FLOAT, value.to_bits()),
        };
        self.state.queue.push([pack(word::ARG, name::id(name::PAYLOAD).0, kind), bits]);
    }

    /// Appends the work of the range that was just admitted, or counts it as lost.
    #[inline(always)]
    pub fn work(self, scope: ScopeId, work: Work) -> bool {
        let admitted = self.attach() && self.reserve(5);
        if admitted {
            self.state.queue.prefetch();
            self.state.queue.push_event(pack(word::WORK, scope.0, 0), work.to_words());
        } else {
            Loss::Argument.count();
        }
        admitted
    }

    /// Appends an argument of the event that was just admitted, or counts it as lost.
    pub fn argument(self, key: StringId, value: Value<'_>) {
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
        if self.reserve(2 + text.len()) {
            self.state.queue.push([pack(word::ARG, key.0, kind), bits].into_iter().chain(text));
        } else {
            Loss::Argument.count();
        }
    }
}

/// Appends the thread's first event in `epoch`, which states its identity and its whole stack.
#[cold]
fn append_attach(state: &'static ThreadState, depth: u8, epoch: u32) -> bool {
    let end_words = Events { state, depth, epoch }.end_words();
    if !state.queue.reserve(ATTACH_WORDS + 2 * usize::from(depth) + end_words) {
        return false;
    }
    let ticks = clock::ticks();
    append_high_ticks(state, ticks);
    let head = [pack(word::ATTACH, depth.into(), ticks), epoch.into()];
    let ranges = (1..=depth).flat_map(|at| state.range(at).to_words());
    state.queue.push(head.into_iter().chain(state.identity().to_words()).chain(ranges));
    for at in 1..=depth {
        state.set_frame(at, state.frame(at).with(frame::LOST, false));
    }
    state.in_call.store(false, Relaxed);
    state.epoch.store(epoch, Release);
    true
}

#[cold]
fn append_high_ticks(state: &ThreadState, ticks: u64) {
    state.high_ticks.store(ticks >> LOW_TICK_BITS, Relaxed);
    state.queue.push([pack(word::HIGH_TICKS, 0, ticks >> LOW_TICK_BITS)]);
}
