//! Replaces the C library's functions that start threads and processes, or that change signals or
//! namespaces.
//!
//! Each calls the real one, and does nothing else unless the process is sampled.

use std::ffi::{c_int, c_void};
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;
use std::{mem, ptr};

use libc::{pthread_attr_t, pthread_t, sighandler_t, sigset_t};

use super::signal::{self as shared, SIGNAL};
use super::waiter::Creator;
use super::{begin_process, is_sampling, slot, starter};

/// `pthread_exit` and `pthread_cancel` unwind through a thread's start routine.
type StartRoutine = unsafe extern "C-unwind" fn(*mut c_void) -> *mut c_void;

/// Declares a function for each of the C library's, in a module `real`.
macro_rules! real_functions {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty;)+) => {
        mod real {
            use super::*;

            $(pub unsafe fn $name($($argument: $type),*) -> $result {
                type Function = unsafe extern "C" fn($($type),*) -> $result;
                // SAFETY: this is the function's type in the C library.
                unsafe { mem::transmute::<*mut c_void, Function>(address::$name())($($argument),*) }
            })+
        }

        mod address {
            use super::*;

            $(pub fn $name() -> *mut c_void {
                static FOUND: AtomicPtr<c_void> = AtomicPtr::new(ptr::null_mut());
                find(&FOUND, concat!(stringify!($name), "\0"))
            })+
        }

        /// Looks them all up as the library loads, since `dlsym` isn't safe in a signal handler or
        /// after `vfork`. Only an earlier library's constructor finds one that is missing.
        extern "C" fn find_all() {
            $(address::$name();)+
        }
    };
}

real_functions! {
    fn fork() -> libc::pid_t;
    fn unshare(flags: c_int) -> c_int;
    fn setns(namespace: c_int, kind: c_int) -> c_int;
    fn pthread_create(
        thread: *mut pthread_t,
        attributes: *const pthread_attr_t,
        routine: StartRoutine,
        argument: *mut c_void
    ) -> c_int;
    fn pthread_sigmask(how: c_int, set: *const sigset_t, old: *mut sigset_t) -> c_int;
    fn sigprocmask(how: c_int, set: *const sigset_t, old: *mut sigset_t) -> c_int;
    fn sigaction(number: c_int, new: *const libc::sigaction, old: *mut libc::sigaction) -> c_int;
    fn signal(number: c_int, handler: sighandler_t) -> sighandler_t;
}

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = find_all;

fn find(found: &AtomicPtr<c_void>, name: &str) -> *mut c_void {
    if found.load(Relaxed).is_null() {
        // SAFETY: the name ends in NUL.
        found.store(unsafe { libc::dlsym(libc::RTLD_NEXT, name.as_ptr().cast()) }, Relaxed);
    }
    found.load(Relaxed)
}

/// A child has no timers. They are made here and not in a `pthread_atfork` handler, which could run
/// while another library's allocator is still locked.
#[unsafe(no_mangle)]
unsafe extern "C" fn fork() -> libc::pid_t {
    // SAFETY: the caller keeps the real function's rules.
    let child = unsafe { real::fork() };
    if child == 0 && is_sampling() {
        _ = begin_process();
    }
    child
}

/// The kernel refuses a user namespace to a process with several threads. Launchers of containers
/// rely on having one.
#[unsafe(no_mangle)]
unsafe extern "C" fn unshare(flags: c_int) -> c_int {
    // SAFETY: the caller keeps the real function's rules.
    starter::without_thread(|| unsafe { real::unshare(flags) })
}

/// Entering a user, mount or time namespace also needs a single thread.
#[unsafe(no_mangle)]
unsafe extern "C" fn setns(namespace: c_int, kind: c_int) -> c_int {
    // SAFETY: the caller keeps the real function's rules.
    starter::without_thread(|| unsafe { real::setns(namespace, kind) })
}

struct NewThread {
    routine: StartRoutine,
    argument: *mut c_void,
    creator: Option<Creator>,
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_create(
    thread: *mut pthread_t,
    attributes: *const pthread_attr_t,
    routine: StartRoutine,
    argument: *mut c_void,
) -> c_int {
    // SAFETY: the caller keeps the real function's rules. The box goes to the new thread, or is
    // freed here if there is none.
    unsafe {
        if !is_sampling() {
            return real::pthread_create(thread, attributes, routine, argument);
        }
        let new = Box::into_raw(Box::new(NewThread {
            routine,
            argument,
            creator: Creator::this_thread(),
        }));
        let result = real::pthread_create(thread, attributes, run_sampled, new.cast());
        if result != 0 {
            drop(Box::from_raw(new));
        }
        result
    }
}

/// Nothing here has a destructor while `routine` runs, so a forced unwind may pass through.
unsafe extern "C-unwind" fn run_sampled(new: *mut c_void) -> *mut c_void {
    fn begin(NewThread { routine, argument, creator }: NewThread) -> (StartRoutine, *mut c_void) {
        if let Err(error) = slot::begin_thread(creator) {
            kernscope_core::backend::note(&format!("Some threads could not be sampled: {error}."));
        }
        (routine, argument)
    }
    // SAFETY: `pthread_create` above passed this box, and the routine with its own argument.
    unsafe {
        let (routine, argument) = begin(*Box::from_raw(new.cast()));
        routine(argument)
    }
}

/// Changes a mask, but never blocks our signal. A blocked one would stay pending, and the program
/// would find it in `sigwait` or a `signalfd`.
unsafe fn change_mask(
    set: *const sigset_t,
    change: impl FnOnce(*const sigset_t) -> c_int,
) -> c_int {
    if set.is_null() || !is_sampling() {
        return change(set);
    }
    // SAFETY: the caller passed a valid set, and only the copy is changed.
    let allowed = unsafe {
        let mut copy = *set;
        libc::sigdelset(&mut copy, SIGNAL);
        copy
    };
    change(&allowed)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn pthread_sigmask(
    how: c_int,
    set: *const sigset_t,
    old: *mut sigset_t,
) -> c_int {
    // SAFETY: the caller keeps the real function's rules.
    unsafe { change_mask(set, |set| real::pthread_sigmask(how, set, old)) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigprocmask(how: c_int, set: *const sigset_t, old: *mut sigset_t) -> c_int {
    // SAFETY: the caller keeps the real function's rules.
    unsafe { change_mask(set, |set| real::sigprocmask(how, set, old)) }
}

fn is_shared(number: c_int) -> bool {
    number == SIGNAL && is_sampling() && shared::is_claimed_by_this_process()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn sigaction(
    number: c_int,
    new: *const libc::sigaction,
    old: *mut libc::sigaction,
) -> c_int {
    // SAFETY: the caller keeps the real function's rules, so each pointer is valid or null.
    unsafe {
        if is_shared(number) {
            shared::exchange(new.as_ref().copied(), old.as_mut())
        } else {
            real::sigaction(number, new, old)
        }
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn signal(number: c_int, handler: sighandler_t) -> sighandler_t {
    if !is_shared(number) {
        // SAFETY: the caller keeps the real function's rules.
        return unsafe { real::signal(number, handler) };
    }
    // SAFETY: zero is valid for every field.
    let mut old: libc::sigaction = unsafe { mem::zeroed() };
    let new = libc::sigaction { sa_sigaction: handler, sa_flags: libc::SA_RESTART, ..old };
    if shared::exchange(Some(new), Some(&mut old)) == 0 { old.sa_sigaction } else { libc::SIG_ERR }
}
