//! The one word that says whether an annotation has anything to do besides tracking its scope.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};

static MODE: AtomicU32 = AtomicU32::new(0);

const NVTX: u32 = 1;
const EPOCH_SHIFT: u32 = 1;

/// Bit 0 says that an NVTX tool listens. The rest is the running recorder's epoch, or 0.
#[derive(Clone, Copy)]
pub(crate) struct Mode(u32);

impl Mode {
    #[inline(always)]
    pub fn get() -> Self {
        Self(MODE.load(Acquire))
    }

    #[inline(always)]
    pub fn is_idle(self) -> bool {
        self.0 == 0
    }

    #[inline(always)]
    pub fn nvtx(self) -> bool {
        self.0 & NVTX != 0
    }

    /// Tells one recording from the next. 0 when nothing records.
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

/// An epoch that no recent recording has had.
pub(crate) fn new_epoch() -> u32 {
    static COUNT: AtomicU32 = AtomicU32::new(0);
    COUNT.fetch_add(1, AcqRel) % (u32::MAX >> EPOCH_SHIFT) + 1
}

/// Starts recording in `epoch`, or stops with 0.
pub(crate) fn set_epoch(epoch: u32) {
    MODE.update(AcqRel, Acquire, |mode| mode & NVTX | epoch << EPOCH_SHIFT);
}

/// Turns everything off, in a forked child.
#[cfg_attr(not(unix), allow(dead_code))]
pub(crate) fn clear() {
    MODE.store(0, Release);
}
