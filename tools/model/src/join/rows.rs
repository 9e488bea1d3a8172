//! How operations and calls are stored: a small row each, and a shared record of all that repeats.

use std::hash::Hash;

use rustc_hash::FxHashMap;

use super::{Class, OperatorNode, ScopeNode};
use kernscope_trace::{
    BackendId, CallKind, DeviceId, OpKind, OriginId, Outcome, StackId, StringId, ThreadId,
};

/// An operation. The high 32 bits of its duration are in its description.
#[derive(Debug, Clone, Copy)]
#[repr(C, packed(4))]
pub(super) struct OpRow {
    pub correlation: u64,
    /// On the device's clock, or `i64::MAX` if untimed.
    pub start_ns: i64,
    pub duration_low: u32,
    /// The index of an [`OpDescription`] while collecting, and of a [`Group`] once resolved.
    pub shared: u32,
    /// The index of its [`CallRow`], or [`NO_LAUNCH`].
    pub launch: u32,
}

pub(super) const NO_LAUNCH: u32 = u32::MAX;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct OpDescription {
    pub device: DeviceId,
    pub stream: u64,
    pub name: StringId,
    pub kind: OpKind,
    pub origin: Option<OriginId>,
    pub shift_ns: i64,
    pub duration_high: u32,
    pub timed: bool,
    pub correlated: bool,
}

/// Operations that are alike in everything but their times and correlation IDs.
#[derive(Debug, Clone, Copy)]
pub(super) struct Group {
    pub description: OpDescription,
    pub scope: ScopeNode,
    pub class: Class,
    /// Their launches' stack.
    #[cfg_attr(not(feature = "read"), allow(dead_code, reason = "only a job has functions"))]
    pub stack: StackId,
}

/// A call into a back end's API.
#[derive(Debug, Clone, Copy)]
pub(super) struct CallRow {
    pub correlation: u64,
    pub start_ns: i64,
    pub duration_low: u32,
    /// The index of a [`CallDescription`], with [`Self::HAS_OPS`] in the top bit.
    pub shared: u32,
}

impl CallRow {
    /// Set once an operation has joined the call.
    pub const HAS_OPS: u32 = 1 << 31;

    #[inline]
    pub fn description(&self) -> usize {
        (self.shared & !Self::HAS_OPS) as usize
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct CallDescription {
    pub thread: ThreadId,
    pub backend: BackendId,
    pub api: StringId,
    pub kind: CallKind,
    pub scope: ScopeNode,
    pub inferred: bool,
    pub operator: Option<OperatorNode>,
    pub origin: Option<OriginId>,
    pub stack: StackId,
    pub outcome: Option<Outcome>,
    pub duration_high: u32,
}

const _: () = assert!(size_of::<OpRow>() == 28 && size_of::<CallRow>() == 24);

/// Splits a duration into its high and low split_duration. The high half is nearly always 0.
#[inline]
pub(super) fn split_duration(duration_ns: u64) -> (u32, u32) {
    ((duration_ns >> 32) as u32, duration_ns as u32)
}

#[inline]
pub(super) fn join_duration(high: u32, low: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

/// Numbers distinct values in the order in which they come.
#[derive(Debug)]
pub(super) struct Interner<T> {
    pub values: Vec<T>,
    numbers: FxHashMap<T, u32>,
}

impl<T> Default for Interner<T> {
    fn default() -> Self {
        Self { values: Vec::new(), numbers: FxHashMap::default() }
    }
}

impl<T: Copy + Eq + Hash> Interner<T> {
    #[inline]
    pub fn intern(&mut self, value: T) -> u32 {
        *self.numbers.entry(value).or_insert_with(|| {
            self.values.push(value);
            self.values.len() as u32 - 1
        })
    }
}
