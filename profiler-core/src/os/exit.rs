//! Finishes what is still running when the process exits.
//!
//! `process::exit` runs no destructors, and a guard that is leaked or kept in a static is never
//! dropped. Both end in the C library's `exit`, which calls our hook while our threads still run.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};
use std::{fmt, mem, thread};

use super::signals::{spawn, warn};
use crate::fork::{Generation, PerProcess};
use crate::lock::lock;

/// Everything that may need finishing, oldest first.
static REGISTERED: PerProcess<Mutex<Vec<Weak<dyn Finish>>>> = PerProcess::new();

/// Owns a value, which is finished at exit unless it has been taken or dropped by then.
///
/// In a forked child the value is the parent's, as are its threads and any locks that they held.
/// There it is out of reach, and is never dropped.
pub struct AtExit<T>(Arc<Slot<T>>);

struct Slot<T> {
    /// Locked for as long as the value is in use, so that an exit waits for a stop in progress.
    value: Mutex<Option<T>>,
    finish: fn(T),
    timeout: Duration,
    made_in: Generation,
}

trait Finish: Send + Sync {
    fn finish(&self);
    fn timeout(&self) -> Duration;
}

impl<T: Send> Finish for Slot<T> {
    fn finish(&self) {
        let mut value = lock(&self.value);
        if let Some(value) = value.take() {
            (self.finish)(value);
        }
    }

    fn timeout(&self) -> Duration {
        self.timeout
    }
}

impl<T: Send + 'static> AtExit<T> {
    /// At exit, `finish` gets `value` on a thread of its own, and has `timeout` to return.
    pub fn new(value: T, finish: fn(T), timeout: Duration) -> Self {
        static HOOKED: AtomicBool = AtomicBool::new(false);
        let made_in = Generation::current();
        let slot = Arc::new(Slot { value: Mutex::new(Some(value)), finish, timeout, made_in });
        let mut registered = lock(REGISTERED.get());
        registered.retain(|slot| slot.strong_count() > 0);
        registered.push(Arc::<Slot<T>>::downgrade(&slot));
        if !HOOKED.swap(true, Relaxed) {
            atexit(finish_all);
        }
        Self(slot)
    }
}

impl<T> AtExit<T> {
    /// Lends the value to `work`, which may take it. It is `None` once it has been taken or
    /// finished, and in a forked child.
    pub fn with<R>(&self, work: impl FnOnce(&mut Option<T>) -> R) -> R {
        if self.is_inherited() { work(&mut None) } else { work(&mut lock(&self.0.value)) }
    }

    fn is_inherited(&self) -> bool {
        self.0.made_in.is_inherited()
    }
}

impl<T> Drop for AtExit<T> {
    fn drop(&mut self) {
        if self.is_inherited() {
            mem::forget(self.0.clone());
        } else {
            *lock(&self.0.value) = None;
        }
    }
}

impl<T: fmt::Debug> fmt::Debug for AtExit<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.value.fmt(f)
    }
}

/// Has an exit finish everything before it runs the hooks that have been registered so far, such as
/// those that shut a device's runtime down.
pub fn finish_before_exit_hooks() {
    atexit(finish_all);
}

/// Finishes everything as an exit does, for a process that is about to end without running hooks.
pub fn finish_now() {
    finish_all();
}

// SAFETY: this is the C standard's signature. Any function pointer of that type may be passed.
unsafe extern "C" {
    safe fn atexit(hook: extern "C" fn()) -> std::ffi::c_int;
}

/// The work is done on another thread for two reasons. The exiting thread's thread-locals have been
/// destroyed, and it may hold a lock that the work needs, in which case the exit must still go on.
extern "C" fn finish_all() {
    let Some(registered) = REGISTERED.existing() else { return };
    let registered = mem::take(&mut *lock(registered));
    for slot in registered.iter().rev().filter_map(Weak::upgrade) {
        let (began, timeout) = (Instant::now(), slot.timeout());
        let finishing = spawn("kernscope-exit", move || slot.finish());
        let is_running = || finishing.as_ref().is_ok_and(|thread| !thread.is_finished());
        while is_running() && began.elapsed() < timeout {
            thread::sleep(Duration::from_millis(1));
        }
        if finishing.is_err() || is_running() {
            warn("the program exits before its trace is finished, so the trace's end is missing.");
        }
    }
}
