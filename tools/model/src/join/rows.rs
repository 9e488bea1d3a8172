//! How operations and calls are stored: a small row each, and a shared record of all that repeats.
//!
//! Rows are plain structs while they are collected, sorted and paired, and are packed after that.

use std::hash::Hash;

use rustc_hash::FxHashMap;

use super::{Class, OperatorNode, ScopeNode};
use crate::packed::{PackedTable, from_signed, to_signed};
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

/// One device's operations.
#[derive(Debug, Default)]
pub(super) struct OpTable(PackedTable<5>);

impl OpTable {
    pub const fn new() -> Self {
        Self(PackedTable::new())
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.0.len()
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> OpRow {
        let [shared, start, duration_low, launch, correlation] = self.0.get(index);
        OpRow {
            correlation,
            start_ns: to_signed(start),
            duration_low: duration_low as u32,
            shared: shared as u32,
            launch: launch as u32,
        }
    }

    #[inline]
    pub fn iter(&self) -> impl Iterator<Item = OpRow> {
        (0..self.len()).map(|index| self.get(index))
    }
}

impl FromIterator<OpRow> for OpTable {
    #[inline]
    fn from_iter<I: IntoIterator<Item = OpRow>>(rows: I) -> Self {
        let entry = |OpRow { correlation, start_ns, duration_low, shared, launch }| {
            [shared.into(), from_signed(start_ns), duration_low.into(), launch.into(), correlation]
        };
        Self(rows.into_iter().map(entry).collect())
    }
}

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

/// A process's calls.
#[derive(Debug, Default)]
pub(super) struct CallTable(PackedTable<4>);

impl CallTable {
    #[inline]
    pub fn new(rows: &[CallRow]) -> Self {
        let entry = |&CallRow { correlation, start_ns, duration_low, shared }| {
            // In the lowest bit, the flag widens the column by only that bit.
            [shared.rotate_left(1).into(), from_signed(start_ns), duration_low.into(), correlation]
        };
        Self(rows.iter().map(entry).collect())
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.0.len()
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> CallRow {
        let [shared, start, duration_low, correlation] = self.0.get(index);
        CallRow {
            correlation,
            start_ns: to_signed(start),
            duration_low: duration_low as u32,
            shared: (shared as u32).rotate_right(1),
        }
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

/// Splits a duration into its high and low halves. The high half is nearly always 0.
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
    /// By number, the one that came after it last time. Programs loop, so that usually saves hashing.
    successors: Vec<u32>,
    last: u32,
}

impl<T> Default for Interner<T> {
    fn default() -> Self {
        Self { values: Vec::new(), numbers: FxHashMap::default(), successors: Vec::new(), last: 0 }
    }
}

impl<T: Copy + Eq + Hash> Interner<T> {
    #[inline(always)]
    pub fn intern(&mut self, value: T) -> u32 {
        self.last = match self.successors.get(self.last as usize) {
            Some(&guess) if self.values[guess as usize] == value => guess,
            _ => self.look_up(value),
        };
        self.last
    }

    #[inline(never)]
    fn look_up(&mut self, value: T) -> u32 {
        let number = *self.numbers.entry(value).or_insert_with(|| {
            self.values.push(value);
            self.successors.push(0);
            self.values.len() as u32 - 1
        });
        self.successors[self.last as usize] = number;
        number
    }
}
