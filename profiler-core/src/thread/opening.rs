//! What opens a range, and what closes it.

use kernscope_trace::ScopeId;

use super::frame::{self, Frame};
use crate::runtime::Maybe;
use crate::table::scope::MAX_SCOPES;
use crate::value::Number;

/// A range to open. The default is a plain call of the root.
#[derive(Debug, Default, Clone, Copy)]
#[repr(C)]
pub(crate) struct Opening {
    pub scope: ScopeId,
    /// Whether the scope is entered again, which is not a new call.
    pub resume: bool,
    /// The number of the step that the range is.
    pub step: Maybe<u64>,
    pub payload: Maybe<Number>,
    /// The token of the `measure` call that the scope was handed over from, or 0.
    pub token: u32,
    /// The [key](super::keyed) that will close it, or 0 if its ticket will.
    pub key: u64,
    /// Whether it has been closed already, and only waits for the ranges inside it.
    pub closed: bool,
}

/// Identifies an open range: the first frame of its scope above the frames that were below it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(C)]
pub struct Ticket {
    pub(super) scope: ScopeId,
    pub(super) below: u8,
}

impl Ticket {
    /// The ticket of a range that could not be opened. Closing it does nothing.
    pub const NONE: Self = Self { scope: ScopeId(MAX_SCOPES as u32), below: 0 };

    /// The range's scope, if it could be opened.
    #[inline(always)]
    pub fn scope(self) -> Option<ScopeId> {
        (self != Self::NONE).then_some(self.scope)
    }

    /// Whether `frame` may be this ticket's range.
    #[inline(always)]
    pub(super) fn matches(self, frame: Frame) -> bool {
        frame.scope() == self.scope && !frame.has(frame::CLOSED | frame::KEYED)
    }
}
