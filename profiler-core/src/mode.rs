//! The flags that tell an annotation whether it has anything to do besides tracking its scope.
//!
//! [`crate::thread`] describes how threads and the recorder's gate agree on them.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};

use crate::sync::{AtomicBool, AtomicU32};

/// False under feature `off`.
pub const ENABLED: bool = !cfg!(feature = "off");

static MODE: AtomicU32 = AtomicU32::new(0);
/// Kept out of [`MODE`], because `measure` needs nothing from a range and must not slow it.
static MEASURING: AtomicBool = AtomicBool::new(false);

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
        Self(MODE.load(Acquire))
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
    MODE.fetch_or(NVTX, AcqRel);
}

pub(crate) fn set_standby(standby: bool) {
    if standby {
        MODE.fetch_or(STANDBY, AcqRel);
    } else {
        MODE.fetch_and(!STANDBY, AcqRel);
    }
}

/// An epoch that none of the last billion recordings has had.
pub(crate) fn new_epoch() -> u32 {
    static COUNT: AtomicU32 = AtomicU32::new(0);
    COUNT.fetch_add(1, AcqRel) % (u32::MAX >> EPOCH_SHIFT) + 1
}

/// Turns recording on. Only the gate of the process's one recorder calls this, and only once.
pub(crate) fn begin_epoch(epoch: u32) {
    let before = Mode(MODE.fetch_or(epoch << EPOCH_SHIFT, AcqRel));
    debug_assert!(!before.recording(), "two gates are open");
}

/// Turns recording off. Only the gate that began `epoch` calls this.
pub(crate) fn end_epoch(epoch: u32) {
    let before = Mode(MODE.fetch_and(NVTX | STANDBY, AcqRel));
    debug_assert_eq!(before.epoch(), epoch, "a gate ended an epoch that was not its own");
}

/// Whether any `measure` call is in progress.
#[inline(always)]
pub(crate) fn measuring() -> bool {
    MEASURING.load(Acquire)
}

pub(crate) fn set_measuring(measuring: bool) {
    MEASURING.store(measuring, Release);
}

/// Turns everything off. A forked child has none of its parent's listeners.
pub(crate) fn clear() {
    MODE.store(0, Release);
    set_measuring(false);
}
