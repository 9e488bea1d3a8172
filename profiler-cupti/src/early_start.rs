//! Starting from inside `cuInit`, where the driver calls the library that `kernscope run` injects.
//!
//! CUPTI can be enabled there, but the driver answers no question about devices, and may be about to
//! find that it has none. Some versions of CUPTI crash if they are used after that. So a thread waits
//! for `cuInit` to return and then declares the devices, and all later use of CUPTI waits for it.

use std::cell::Cell;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use kernscope_core::backend::{BackendError, Port, is_running};

use crate::{Error, Libraries, backend, devices, lock};

/// How long a caller waits for `cuInit` to return. A machine with many GPUs takes seconds.
const TIMEOUT: Duration = Duration::from_secs(10);

enum Progress {
    /// The driver is initialised, or the back end didn't start early.
    Ready,
    Initializing,
    Failed(Error),
}

static PROGRESS: Mutex<Progress> = Mutex::new(Progress::Ready);
static WAS_USED: AtomicBool = AtomicBool::new(false);
static DEFERRED_ERROR: Mutex<Option<Error>> = Mutex::new(None);
static CHANGED: Condvar = Condvar::new();

thread_local! {
    static IS_INSIDE_CU_INIT: Cell<bool> = const { Cell::new(false) };
}

/// Whether the calling thread is in the driver's hook, and so must not ask about devices.
pub fn is_inside_cu_init() -> bool {
    IS_INSIDE_CU_INIT.get()
}

/// Whether the driver has called the hook, in this process or in one that it was forked from.
pub fn was_used() -> bool {
    WAS_USED.load(Relaxed)
}

/// Runs `register`, which may start the back end, from inside `cuInit`.
pub fn inside_cu_init(register: impl FnOnce() -> Option<Port>) {
    WAS_USED.store(true, Relaxed);
    *lock(&PROGRESS) = Progress::Initializing;
    IS_INSIDE_CU_INIT.set(true);
    let port = register();
    IS_INSIDE_CU_INIT.set(false);
    match Libraries::get().zip(port) {
        Some((libraries, port)) => declare_devices_later(libraries, port),
        None => finish(Progress::Ready),
    }
}

/// Fails with `error`, unless CUPTI gave it inside `cuInit`. CUPTI then fails in the same way if there
/// is no device, so the error is kept until that is known.
pub fn fail_or_defer(error: Error) -> Result<(), BackendError> {
    if !is_inside_cu_init() || !matches!(error, Error::Cupti { .. }) {
        return Err(error.into());
    }
    *lock(&DEFERRED_ERROR) = Some(error);
    Ok(())
}

fn finish(progress: Progress) {
    *lock(&PROGRESS) = progress;
    CHANGED.notify_all();
}

fn declare_devices_later(libraries: &'static Libraries, port: Port) {
    let started = kernscope_core::spawn("kernscope-cuda", move || {
        // This call of `cuInit` waits for the program's.
        let found = libraries.driver.initialize();
        finish(match (found, lock(&DEFERRED_ERROR).take()) {
            (Ok(_), None) => {
                devices::declare(libraries, port);
                backend::note_unsupported(&libraries.find_unsupported_devices(), port);
                // The driver has registered its exit hooks by now, and ours must run before them.
                kernscope_core::finish_before_exit_hooks();
                Progress::Ready
            }
            (Ok(_), Some(error)) => {
                port.fail(error.clone().into());
                Progress::Failed(error)
            }
            (Err(error), _) => {
                if is_running("cupti") {
                    port.note(&error.to_string());
                }
                Progress::Failed(error)
            }
        });
    });
    if started.is_err() {
        finish(Progress::Ready);
    }
}

/// Waits until the devices are declared. It fails if the driver has none.
pub fn wait_for_devices() -> Result<(), Error> {
    if !was_used() || is_inside_cu_init() {
        return Ok(());
    }
    let is_initializing = |progress: &mut Progress| matches!(progress, Progress::Initializing);
    let waited = CHANGED.wait_timeout_while(lock(&PROGRESS), TIMEOUT, is_initializing);
    match &*waited.unwrap_or_else(PoisonError::into_inner).0 {
        Progress::Ready => Ok(()),
        Progress::Initializing => Err(Error::NoDevice),
        Progress::Failed(error) => Err(error.clone()),
    }
}
