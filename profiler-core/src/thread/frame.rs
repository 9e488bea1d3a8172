//! One open range on a thread's stack.

use kernscope_trace::ScopeId;

use crate::table::scope::SCOPE_BITS;

/// A scope and flags. A frame with any flag closes by the slow path, at no cost to the fast one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Frame(pub u32);

/// Its begin is in the recording, so its end must be.
pub(crate) const RECORDED: u32 = 1 << 31;
/// Its guard was dropped out of order, and it closes with the range above it.
pub(crate) const DROPPED: u32 = 1 << 30;
/// Closing it has more to do: the frame below is [`DROPPED`], or the thread is exiting.
pub(crate) const TIDY: u32 = 1 << 29;
/// It is a step, and its value is the number.
pub(crate) const STEP: u32 = 1 << 28;
/// It is a handed-over scope, and its value names the `measure` call that it came from.
pub(crate) const MEASURED: u32 = 1 << 27;
/// It is closed by its [key](super::keyed), and by no ticket.
pub(crate) const KEYED: u32 = 1 << 26;

impl Frame {
    #[inline(always)]
    pub fn scope(self) -> ScopeId {
        ScopeId(self.0 % (1 << SCOPE_BITS))
    }

    #[inline(always)]
    pub fn has(self, flags: u32) -> bool {
        self.0 & flags != 0
    }
}
