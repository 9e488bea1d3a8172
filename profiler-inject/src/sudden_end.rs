//! Finishes the trace of a process that ends without running its exit hooks.
//!
//! Python's `multiprocessing` ends a forked worker with `_exit`, and a pool ends its workers with
//! `SIGTERM`. `exec` runs no hooks either. Each would cost the trace its end and its last events.
//! `_exit` and `exec` are replaced by preloading, so they aren't noticed under `--preload off`.
//!
//! All of these may happen in a signal handler. So the ending thread only wakes a thread that waits
//! for the purpose, and then waits for that one, up to a deadline.

#![allow(unsafe_code, reason = "it handles a signal, and replaces functions of the C library")]

use std::cell::UnsafeCell;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32};
use std::time::{Duration, Instant};
use std::{mem, process, ptr, thread};

use crate::session;

/// The ending thread may hold a lock that finishing needs, and the process must still end.
const TIMEOUT: Duration = Duration::from_secs(5);

/// The ID of the process that has a trace to finish. A child of `vfork` shares this memory, and must
/// leave its parent's trace alone.
static RECORDING: AtomicU32 = AtomicU32::new(0);
static IS_REQUESTED: AtomicBool = AtomicBool::new(false);
static REQUEST: Semaphore = Semaphore::new();

struct Semaphore(UnsafeCell<libc::sem_t>);

// SAFETY: a semaphore is made for use by several threads.
unsafe impl Sync for Semaphore {}

impl Semaphore {
    const fn new() -> Self {
        // SAFETY: it is plain data, and `watch` initialises it before any use.
        Self(UnsafeCell::new(unsafe { mem::zeroed() }))
    }
}

/// Arranges for this process's trace to be finished at a sudden end, unless that has been done.
pub fn watch() {
    if RECORDING.load(Acquire) == process::id() {
        return;
    }
    IS_REQUESTED.store(false, Release);
    // SAFETY: no thread of this process uses the semaphore now.
    unsafe { libc::sem_init(REQUEST.0.get(), 0, 0) };
    let finisher = kernscope_core::spawn("kernscope-end", || {
        // SAFETY: the semaphore is initialised. The wait fails only if it is interrupted.
        while unsafe { libc::sem_wait(REQUEST.0.get()) } != 0 {}
        kernscope_core::finish_now();
        RECORDING.store(0, Release);
    });
    if finisher.is_ok() {
        RECORDING.store(process::id(), Release);
    }
}

/// Handles `SIGTERM` if the program doesn't. It still ends the process.
pub fn handle_termination() {
    if disposition() == libc::SIG_DFL && process::id() != 1 {
        set_disposition(on_termination as *const () as usize);
    }
}

/// Undoes [`handle_termination`], unless the program has installed a handler since.
pub fn leave_termination() {
    if disposition() == on_termination as *const () as usize {
        set_disposition(libc::SIG_DFL);
    }
}

/// Returns whether it finished a trace, or kept one from starting. It is safe in a signal handler.
fn finish() -> bool {
    let was_to_start = kernscope_stacks::cancel_start();
    let is_recording = || RECORDING.load(Acquire) == process::id();
    if !is_recording() {
        return was_to_start;
    }
    if !IS_REQUESTED.swap(true, AcqRel) {
        // SAFETY: `watch` has initialised the semaphore.
        unsafe { libc::sem_post(REQUEST.0.get()) };
    }
    let began = Instant::now();
    while is_recording() && began.elapsed() < TIMEOUT {
        thread::sleep(Duration::from_millis(1));
    }
    true
}

fn disposition() -> libc::sighandler_t {
    // SAFETY: zero is valid for the struct, and the call only fills it.
    unsafe {
        let mut current: libc::sigaction = mem::zeroed();
        libc::sigaction(libc::SIGTERM, ptr::null(), &mut current);
        current.sa_sigaction
    }
}

fn set_disposition(handler: libc::sighandler_t) {
    // SAFETY: zero is valid for the struct, and the handler is the default or ours.
    unsafe {
        let action = libc::sigaction { sa_sigaction: handler, ..mem::zeroed() };
        libc::sigaction(libc::SIGTERM, &action, ptr::null_mut());
    }
}

extern "C" fn on_termination(signal: c_int) {
    // A handler that the program installed later may call the one before it, and means to carry on.
    if disposition() != on_termination as *const () as usize {
        return;
    }
    // The kernel never ends the first process of a container for this signal, so that one carries on.
    if process::id() == 1 {
        return;
    }
    finish();
    set_disposition(libc::SIG_DFL);
    // SAFETY: it only sends the signal again, which is delivered when this handler returns.
    unsafe { libc::raise(signal) };
}

/// The function that one of ours replaces.
struct Next {
    name: &'static CStr,
    address: AtomicPtr<c_void>,
}

impl Next {
    fn get(&self) -> *mut c_void {
        if self.address.load(Relaxed).is_null() {
            // SAFETY: the name ends in a zero.
            self.address
                .store(unsafe { libc::dlsym(libc::RTLD_NEXT, self.name.as_ptr()) }, Relaxed);
        }
        self.address.load(Relaxed)
    }
}

/// Defines functions that finish the trace, and then call the C library's.
macro_rules! replace {
    ($($next:ident = $symbol:literal: fn $name:ident($($argument:ident: $type:ty),*);)+) => {
        $(
            static $next: Next = Next { name: $symbol, address: AtomicPtr::new(ptr::null_mut()) };

            #[cfg_attr(not(test), unsafe(no_mangle))]
            #[allow(non_snake_case)]
            #[cfg_attr(test, allow(dead_code))]
            unsafe extern "C" fn $name($($argument: $type),*) -> c_int {
                type Function = unsafe extern "C" fn($($type),*) -> c_int;
                let has_finished = finish();
                // SAFETY: the C library has this function, with these parameters.
                let result = unsafe { mem::transmute::<*mut c_void, Function>($next.get())($($argument),*) };
                if has_finished {
                    carry_on();
                }
                result
            }
        )+

        /// Looks the C library's functions up now, since that isn't safe in a signal handler or in
        /// the child of a fork.
        pub fn find_replaced_functions() {
            $($next.get();)+
        }
    };
}

type Strings = *const *const c_char;

replace! {
    EXIT = c"_exit": fn _exit(status: c_int);
    C_EXIT = c"_Exit": fn _Exit(status: c_int);
    QUICK_EXIT = c"quick_exit": fn quick_exit(status: c_int);
    EXECV = c"execv": fn execv(path: *const c_char, arguments: Strings);
    EXECVP = c"execvp": fn execvp(file: *const c_char, arguments: Strings);
    EXECVE = c"execve": fn execve(path: *const c_char, arguments: Strings, environment: Strings);
    EXECVPE = c"execvpe": fn execvpe(file: *const c_char, arguments: Strings, environment: Strings);
    FEXECVE = c"fexecve": fn fexecve(file: c_int, arguments: Strings, environment: Strings);
}

/// Lets the process record again after an `exec` that failed.
fn carry_on() {
    // SAFETY: it is this thread's `errno`, which the caller of `exec` is about to read.
    unsafe {
        let error = *libc::__errno_location();
        crate::entry::guarded(session::forget_finished);
        crate::entry::guarded(kernscope_stacks::allow_start);
        *libc::__errno_location() = error;
    }
}
