//! Samples each thread's stack while the thread uses the CPU.
//!
//! Each thread has a timer on its own CPU clock, which sends it a signal. That needs no privilege,
//! unlike `perf_event_open`. A thread that sleeps or waits uses no CPU and gets no signal, so its
//! system calls aren't interrupted.
//!
//! ```text
//! timer ─► handler ─► the thread's ring ─► `next_sample`, on the recorder's thread ─► trace
//! ```
//!
//! | Module | Job |
//! |---|---|
//! | `ring` | The queue between a signal handler and the recorder |
//! | `slot` | What a sampled thread has: its timer, its walker and its ring |
//! | `waiter` | The stack of a thread that waits for the pool that it started |
//! | `pairing` | The stack of a thread that works beside that pool |
//! | `signal` | The handler, and the program's own handler of the same signal |
//! | `interpose` | The C library's functions that start threads and processes, or change signals |

#![allow(unsafe_code, reason = "it handles signals, and replaces functions of the C library")]

mod interpose;
mod pairing;
mod ring;
mod signal;
mod slot;
mod waiter;

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Mutex, OnceLock};
use std::{io, ptr};

use kernscope_core::fork::PerProcess;
use kernscope_core::stacks::{self, Sampler, ThreadSample};
use kernscope_core::trace::cause;
use kernscope_core::{backend, clock, lock};

use self::pairing::Pairing;
use crate::modules;

/// A process is recorded from this many samples on, so that a shell or a wrapper leaves no file.
const SAMPLES_TO_RECORD: u32 = 3;

static IS_SAMPLING: AtomicBool = AtomicBool::new(false);
/// What starts the process's recording.
static START_RECORDING: OnceLock<fn()> = OnceLock::new();
/// This process's samples, counted up to [`SAMPLES_TO_RECORD`]. It is a futex.
static FIRST_SAMPLES: AtomicU32 = AtomicU32::new(0);

/// Samples the calling thread, and the threads and forked children that start from now on. Once a
/// process has a few samples, a thread of ours calls `start_recording`.
///
/// Threads and children are noticed only if this library comes before the C library, as it does in
/// `LD_PRELOAD`.
pub fn start_sampling(start_recording: fn()) -> io::Result<()> {
    static SAMPLER: Sampler = next_sample;
    if START_RECORDING.set(start_recording).is_err() {
        return Ok(());
    }
    // The handler reads the clock, and must find it set up.
    clock::now_ns();
    stacks::set_sampler(&SAMPLER);
    modules::refresh();
    signal::install()?;
    IS_SAMPLING.store(true, Release);
    begin_process()
}

fn is_sampling() -> bool {
    IS_SAMPLING.load(Acquire)
}

/// Begins to sample a process, whose only thread is the calling one.
fn begin_process() -> io::Result<()> {
    FIRST_SAMPLES.store(0, Relaxed);
    signal::claim_for_this_process();
    kernscope_core::spawn("kernscope-start", || {
        while let count @ ..SAMPLES_TO_RECORD = FIRST_SAMPLES.load(Relaxed) {
            futex(libc::FUTEX_WAIT, count);
        }
        if let Some(start_recording) = START_RECORDING.get() {
            start_recording();
        }
    })?;
    slot::begin_thread(None)
}

/// Is called by the signal handler for each sample.
fn count_sample() {
    if FIRST_SAMPLES.load(Relaxed) < SAMPLES_TO_RECORD
        && FIRST_SAMPLES.fetch_add(1, Relaxed) + 1 == SAMPLES_TO_RECORD
    {
        futex(libc::FUTEX_WAKE, 1);
    }
}

fn futex(operation: i32, value: u32) {
    let (word, no_timeout) = (FIRST_SAMPLES.as_ptr(), ptr::null::<libc::timespec>());
    // SAFETY: the word is a static, and waiting or waking doesn't change it.
    unsafe {
        libc::syscall(
            libc::SYS_futex,
            word,
            operation | libc::FUTEX_PRIVATE_FLAG,
            value,
            no_timeout,
        );
    }
}

/// The recorder calls this until it returns false, and again on its next pass.
extern "C" fn next_sample(sample: &mut ThreadSample) -> bool {
    /// What is left of this pass, or `None` between passes.
    static PASS: PerProcess<Mutex<Option<std::vec::IntoIter<ThreadSample>>>> = PerProcess::new();
    let mut pass = lock(PASS.get());
    match pass.get_or_insert_with(|| collect().into_iter()).next() {
        Some(next) => *sample = next,
        None => *pass = None,
    }
    pass.is_some()
}

/// Empties every thread's ring.
fn collect() -> Vec<ThreadSample> {
    static PAIRING: PerProcess<Mutex<Pairing>> = PerProcess::new();
    modules::refresh();
    let mut samples = Vec::new();
    let mut lost = 0;
    for slot in slot::all() {
        modules::with(|modules| slot.read_samples(modules, &mut samples));
        lost += slot.take_lost();
    }
    if lost > 0 {
        backend::lost(cause::SAMPLE_BUFFER_FULL, lost);
    }
    lock(PAIRING.get()).pair(samples)
}
