//! Sets this process's wall clock off, by standing in for the C library's `clock_gettime`.

#![allow(unsafe_code)]

use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

/// How far ahead the wall clock is.
pub static AHEAD_SECONDS: AtomicI64 = AtomicI64::new(0);

/// # Safety
///
/// `time` must be valid for reads and writes.
#[unsafe(no_mangle)]
unsafe extern "C" fn clock_gettime(clock: libc::clockid_t, time: *mut libc::timespec) -> i32 {
    // SAFETY: the caller vouches for `time`, and the system call takes these two arguments.
    unsafe {
        let result = libc::syscall(libc::SYS_clock_gettime, clock, time);
        if result == 0 && clock == libc::CLOCK_REALTIME {
            (*time).tv_sec += AHEAD_SECONDS.load(Relaxed);
        }
        result as i32
    }
}

/// The clock that all processes of the machine share, and that nobody sets.
fn machine_ns() -> i64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is a live local.
    unsafe { clock_gettime(libc::CLOCK_MONOTONIC, &raw mut time) };
    time.tv_sec * 1_000_000_000 + time.tv_nsec
}

/// The least and the most by which the trace's clock can be ahead of the machine's.
pub fn lead_ns() -> [i64; 2] {
    let sample = |_| {
        let (before, ours, after) = (machine_ns(), kernscope::backend::now_ns(), machine_ns());
        [ours - after, ours - before]
    };
    (0..100).map(sample).min_by_key(|[least, most]| most - least).expect("there are samples")
}
