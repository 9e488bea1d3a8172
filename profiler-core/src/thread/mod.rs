//! Each thread's stack of open ranges, which is tracked whether or not anything records.
//!
//! A range opens and closes by one of two paths. The general path (`range`) locks the thread's
//! stack, writes a frame, tells NVTX and appends an event. Every kind of range can take it. The fast
//! path (`fast`) serves a plain guard while the mode is idle, and only moves the thread's position.
//!
//! # The protocol between threads, the gate and the mode
//!
//! The recorder's gate publishes an *epoch* in the mode when it opens, and clears it when it closes.
//! Threads are never stopped or signalled. With respect to one epoch, a thread is in one of two
//! states:
//!
//! ```text
//!             first event after it sees the epoch
//!   quiet ───────────────────────────────────────► attached
//!   The recorder learns its stack                  Its queue has an ATTACH event with its whole
//!   from snapshots.                                stack, and then every begin and end.
//! ```
//!
//! These invariants hold. Debug builds assert 1 to 4, and the loom tests check the outcome, 5.
//!
//! 1. At most one gate is open, and only that gate clears the epoch. An epoch is never reused, so a
//!    thread that has seen one end never appends to it again.
//! 2. Only the owner changes a stack or appends to its queue, and only while its position is locked.
//!    The fast path is the one exception: it is a single store to an unlocked position.
//! 3. A thread appends events only while it is attached, and a begin only if there is room left for
//!    the end of every open range.
//! 4. A thread's state is released only when its stack is empty.
//! 5. A recording shows a range as open at its end only if the range had not finished closing when
//!    the gate closed.
//!
//! A thread reads the mode and then changes its stack, with no fence between. So a change that
//! started just before the gate opened can land at any time afterwards, and the thread stays quiet.
//! That is why one snapshot at the opening is not enough. The recorder takes a snapshot of each
//! quiet thread on every pass, and the gate takes a last one before it clears the epoch. Any change
//! in a quiet thread's stack overlapped the opening, so the recorder dates it there.
//!
//! # Signal handlers
//!
//! A handler's ranges are balanced, so it leaves the stack as it found it. If it interrupts the
//! general path, it finds the position locked: its annotations do nothing, and a recording counts
//! them as lost. If it interrupts the fast path, the interrupted store may turn frames that the
//! handler wrote back into implied ones, which describe the same stack.
//!
//! One triple race remains. If the gate opens and a handler attaches the thread, both between the
//! fast path's check of the mode and its store, that recording misses one begin or end of the
//! thread. Its scope stays right. Closing the gap would put a second check on the fast path.

pub(crate) mod amounts;
pub(crate) mod call;
mod events;
pub(crate) mod fast;
mod frame;
pub(crate) mod instant;
pub mod keyed;
mod opening;
mod owner;
pub mod plain;
mod position;
mod range;
mod stack;
mod state;
pub(crate) mod suspended;
pub(crate) mod token;

pub(crate) use instant::InstantCalls;
pub(crate) use keyed::KeyedCalls;
pub(crate) use opening::Opening;
pub use opening::Ticket;
pub(crate) use owner::{all, identity, watch_for_fork};
pub(crate) use range::RangeCalls;
pub use range::{argument, current, mute_this_thread, observed, recording};
pub(crate) use range::{child_or_count, close, open_any, open_child};
pub(crate) use state::{Identity, OpenRange, Snapshot};
pub(crate) use suspended::SuspendCalls;
pub(crate) use token::TokenCalls;
