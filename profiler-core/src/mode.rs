//! The flags that tell an annotation whether it has anything to do besides tracking its scope.
//!
//! [`crate::thread`] describes how threads and the recorder's gate agree on them.

use std::sync::atomic::Ordering::{AcqRel, Acquire};

use crate::sync::{AtomicU32, AtomicU64};

/// False under feature `off`.
pub const ENABLED: bool = !cfg!(feature = "off");

/// The low half is the [`Mode`]. The high half has the listeners that need a range's declared work
/// and nothing else of it, so that they don't slow plain ranges. A range with work checks both
/// halves with one load.
static MODE: AtomicU64 = AtomicU64::new(0);

/// A `measure` call is in progress.
const MEASURING: u64 = 1 << 32;
/// A program or a graph is being built.
const BUILDING: u64 = 1 << 33;

const NVTX: u32 = 1;
const STANDBY: u32 = 2;
const EPOCH_SHIFT: u32 = 2;

/// Bit 0 says that an NVTX tool is attached, and bit 1 that the library of `kernscope run` waits for
/// something to record. The other bits are the epoch.
#[derive(Clone, Copy)]
pub(crate) struct Mode(u32);

impl Mode {
    #[inline(always)]
    pub fn get() -> Self {
        Self(MODE.load(Acquire) as u32)
    }

    /// Whether there is no recording, no NVTX tool and no standby.
    #[inline(always)]
    pub fn is_idle(self) -> bool {
        self.0 == 0
    }

    #[inline(always)]
    pub fn nvtx(self) -> bool {
        self.0 & NVTX != 0
    }

    /// Whether [`injection::wake`](crate::injection::wake) is due before the next event.
    #[inline(always)]
    pub fn standby(self) -> bool {
        self.0 & STANDBY != 0
    }

    /// The number that identifies the running recording, or 0 if there is none.
    #[inline(always)]
    pub fn epoch(self) -> u32 {
        self.0 >> EPOCH_SHIFT
    }

    #[inline(always)]
    pub fn recording(self) -> bool {
        self.epoch() != 0
    }
}

pub(crate) fn enable_nvtx() {
    MODE.fetch_or(NVTX.into(), AcqRel);
}

pub(crate) fn set_standby(standby: bool) {
    set_flag(STANDBY.into(), standby);
}

/// An epoch that none of the last billion recordings has had.
pub(crate) fn new_epoch() -> u32 {
    static COUNT: AtomicU32 = AtomicU32::new(0);
    COUNT.fetch_add(1, AcqRel) % (u32::MAX >> EPOCH_SHIFT) + 1
}

/// Turns recording on. Only the gate of the process's one recorder calls this, and only once.
pub(crate) fn begin_epoch(epoch: u32) {
    let before = Mode(MODE.fetch_or((epoch << EPOCH_SHIFT).into(), AcqRel) as u32);
    debug_assert!(!before.recording(), "two gates are open");
}

/// Turns recording off. Only the gate that began `epoch` calls this.
pub(crate) fn end_epoch(epoch: u32) {
    let before =
        Mode(MODE.fetch_and(u64::from(NVTX | STANDBY) | MEASURING | BUILDING, AcqRel) as u32);
    debug_assert_eq!(before.epoch(), epoch, "a gate ended an epoch that was not its own");
}

/// Whether any `measure` call is in progress.
#[inline(always)]
pub(crate) fn measuring() -> bool {
    MODE.load(Acquire) & MEASURING != 0
}

pub(crate) fn set_measuring(measuring: bool) {
    set_flag(MEASURING, measuring);
}

/// Whether any program or graph is being built.
#[inline(always)]
pub(crate) fn building() -> bool {
    MODE.load(Acquire) & BUILDING != 0
}

pub(crate) fn set_building(building: bool) {
    set_flag(BUILDING, building);
}

fn set_flag(flag: u64, set: bool) {
    if set {
        MODE.fetch_or(flag, AcqRel);
    } else {
        MODE.fetch_and(!flag, AcqRel);
    }
}

/// Whether the mode is idle, and nothing wants declared work either.
#[inline(always)]
pub(crate) fn has_no_listener() -> bool {
    MODE.load(Acquire) == 0
}

/// Whether a recording, a `measure` call or a build would take declared work.
#[inline(always)]
pub(crate) fn wants_work() -> bool {
    MODE.load(Acquire) & !u64::from(NVTX) != 0
}

/// Whether a recording runs, and neither a `measure` call nor a build wants declared work.
#[inline(always)]
pub(crate) fn only_a_recording_wants_work() -> bool {
    let mode = MODE.load(Acquire);
    Mode(mode as u32).recording() && mode & (MEASURING | BUILDING) == 0
}

/// Turns the listeners off, since a forked child has none of its parent's. It keeps the builds.
pub(crate) fn clear() {
    MODE.fetch_and(BUILDING, AcqRel);
}
