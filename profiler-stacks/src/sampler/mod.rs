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
//! | `starter` | The thread that starts the recording after the first samples |
//! | `waiter` | The stack of a thread that waits for the pool that it started |
//! | `pairing` | The stack of a thread that works beside that pool |
//! | `signal` | The handler, and the program's own handler of the same signal |
//! | `interpose` | The C library's functions that start threads and processes, or change signals or namespaces |

#![allow(unsafe_code, reason = "it handles signals, and replaces functions of the C library")]

mod interpose;
mod pairing;
mod ring;
mod signal;
mod slot;
mod starter;
mod waiter;

use std::io;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

use kernscope_core::fork::PerProcess;
use kernscope_core::stacks::{self, Sampler, ThreadSample};
use kernscope_core::trace::cause;
use kernscope_core::{backend, clock, lock};

use self::pairing::Pairing;
pub use self::starter::{allow_start, cancel_start};
use crate::modules;

static IS_SAMPLING: AtomicBool = AtomicBool::new(false);

/// Samples the calling thread, and the threads and forked children that start from now on. Once a
/// process has a few samples, a thread of ours calls `start_recording`.
///
/// Threads and children are noticed only if this library comes before the C library, as it does in
/// `LD_PRELOAD`.
pub fn start_sampling(start_recording: fn()) -> io::Result<()> {
    static SAMPLER: Sampler = next_sample;
    if starter::START_RECORDING.set(start_recording).is_err() {
        return Ok(());
    }
    // The handler reads the clock, and must find it set up.
    clock::now_ns();
    stacks::set_sampler(&SAMPLER);
    modules::refresh();
    slot::note_program_name();
    signal::install()?;
    // SAFETY: the hook is safe to call at any time, and this library is never unloaded.
    unsafe { libc::atexit(cancel_start_at_exit) };
    IS_SAMPLING.store(true, Release);
    begin_process()
}

/// A recording that has only just started may have missed the exit hook that would finish it.
extern "C" fn cancel_start_at_exit() {
    cancel_start();
    kernscope_core::finish_now();
}

fn is_sampling() -> bool {
    IS_SAMPLING.load(Acquire)
}

/// Begins to sample a process, whose only thread is the calling one.
fn begin_process() -> io::Result<()> {
    signal::claim_for_this_process();
    starter::spawn()?;
    slot::begin_thread(None)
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
