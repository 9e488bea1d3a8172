//! The thread that starts a process's recording, once the process has a few samples.
//!
//! A signal handler can't start a recording, so this thread waits for the handler. Both use one futex:
//!
//! ```text
//! IDLE ─ spawn ─► 0 ─ samples ─► SAMPLES_TO_RECORD ─ the thread ─► STARTING ─► IDLE
//!                 └─────────────────────┴─ cancel ─► IDLE
//! ```

use std::sync::OnceLock;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicI32, AtomicU32};
use std::time::{Duration, Instant};
use std::{io, process, ptr, thread};

use super::signal;

/// A process is recorded from this many samples on, so that a shell or a wrapper leaves no file.
const SAMPLES_TO_RECORD: u32 = 3;
/// The thread is starting the recording.
const STARTING: u32 = SAMPLES_TO_RECORD + 1;
/// No thread is waiting for samples.
const IDLE: u32 = STARTING + 1;
/// The caller may hold a lock that the thread needs, so a wait for the thread is bounded.
const TIMEOUT: Duration = Duration::from_secs(5);

/// What starts the process's recording.
pub static START_RECORDING: OnceLock<fn()> = OnceLock::new();
static STATE: AtomicU32 = AtomicU32::new(IDLE);
/// The system's ID of the last thread that was spawned, or 0 until that has begun.
static THREAD_ID: AtomicI32 = AtomicI32::new(0);

pub fn spawn() -> io::Result<()> {
    THREAD_ID.store(0, SeqCst);
    STATE.store(0, SeqCst);
    let spawned = kernscope_core::spawn("kernscope-start", || {
        // SAFETY: it only returns the calling thread's ID.
        THREAD_ID.store(unsafe { libc::syscall(libc::SYS_gettid) } as i32, SeqCst);
        while let count @ ..SAMPLES_TO_RECORD = STATE.load(SeqCst) {
            futex(libc::FUTEX_WAIT, count);
        }
        if STATE.compare_exchange(SAMPLES_TO_RECORD, STARTING, SeqCst, SeqCst).is_ok() {
            if let Some(start_recording) = START_RECORDING.get() {
                start_recording();
            }
            STATE.store(IDLE, SeqCst);
        }
    });
    spawned.map(drop).inspect_err(|_| STATE.store(IDLE, SeqCst))
}

/// Is called by the signal handler for each sample.
pub fn count_sample() {
    let add = |count| (count < SAMPLES_TO_RECORD).then(|| count + 1);
    if STATE.try_update(SeqCst, SeqCst, add) == Ok(SAMPLES_TO_RECORD - 1) {
        wake();
    }
}

/// Keeps samples from starting a recording, and waits for a start that is in progress. A process
/// that ended during one would leave half a file. Returns whether a start was still to come.
///
/// It is safe in a signal handler, and does nothing in a child of `vfork`.
pub fn cancel_start() -> bool {
    if !signal::is_claimed_by_this_process() {
        return false;
    }
    let cancel = |state| (state <= SAMPLES_TO_RECORD).then_some(IDLE);
    let was_waiting = STATE.try_update(SeqCst, SeqCst, cancel).is_ok();
    if was_waiting {
        wake();
    }
    wait_while(|| STATE.load(SeqCst) == STARTING);
    was_waiting
}

/// Has the next samples start a recording, in a process that has carried on after [`cancel_start`].
pub fn allow_start() {
    if signal::is_claimed_by_this_process() && STATE.load(SeqCst) == IDLE {
        _ = spawn();
    }
}

/// Runs `call` while the thread doesn't exist. A process that is being recorded has others of ours.
pub fn without_thread<R>(call: impl FnOnce() -> R) -> R {
    if !cancel_start() {
        return call();
    }
    // `pthread_join` would return while the kernel still counts the thread.
    wait_while(|| match THREAD_ID.load(SeqCst) {
        0 => true,
        // SAFETY: signal 0 only asks whether the thread exists.
        id => unsafe { libc::syscall(libc::SYS_tgkill, process::id(), id, 0) == 0 },
    });
    let result = call();
    // SAFETY: it is this thread's `errno`, which the caller is about to read.
    unsafe {
        let error = *libc::__errno_location();
        allow_start();
        *libc::__errno_location() = error;
    }
    result
}

fn wait_while(condition: impl Fn() -> bool) {
    let began = Instant::now();
    while condition() && began.elapsed() < TIMEOUT {
        thread::sleep(Duration::from_micros(100));
    }
}

/// A cancelled thread may still be there beside the next one, so this wakes all.
fn wake() {
    futex(libc::FUTEX_WAKE, i32::MAX as u32);
}

fn futex(operation: i32, value: u32) {
    let (operation, no_timeout) =
        (operation | libc::FUTEX_PRIVATE_FLAG, ptr::null::<libc::timespec>());
    // SAFETY: the word is a static, and waiting or waking doesn't change it.
    unsafe { libc::syscall(libc::SYS_futex, STATE.as_ptr(), operation, value, no_timeout) };
}
