//! Counts this process's allocations. The fakes have an allocator of their own.

#![allow(unsafe_code, reason = "an allocator is an unsafe trait")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::AtomicIsize;
use std::sync::atomic::Ordering::Relaxed;

struct Counting;

#[global_allocator]
static HEAP: Counting = Counting;
static LIVE_BYTES: AtomicIsize = AtomicIsize::new(0);

thread_local!(static ALLOCATIONS: Cell<u64> = const { Cell::new(0) });

// SAFETY: it forwards to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LIVE_BYTES.fetch_add(layout.size() as isize, Relaxed);
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        LIVE_BYTES.fetch_sub(layout.size() as isize, Relaxed);
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(pointer, layout) }
    }
}

/// How many bytes more are in use after `rounds` calls of `round` than after `warm_up` calls.
pub fn growth(warm_up: usize, rounds: usize, mut round: impl FnMut()) -> isize {
    (0..warm_up).for_each(|_| round());
    let before = LIVE_BYTES.load(Relaxed);
    (0..rounds).for_each(|_| round());
    LIVE_BYTES.load(Relaxed) - before
}

/// How often `work` allocates on this thread.
pub fn allocations(work: impl FnOnce()) -> u64 {
    let before = ALLOCATIONS.get();
    work();
    ALLOCATIONS.get() - before
}
