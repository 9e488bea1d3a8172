//! The timers' signal, which the sampler shares with the program.
//!
//! Our handler stays installed. What the program asks for with `sigaction` is kept here, reported
//! back to it, and run for each signal that no timer of ours has sent.

use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicI32, AtomicU32, AtomicUsize};
use std::{io, mem, ptr};

use libc::{SA_RESETHAND, SA_SIGINFO, SIG_DFL, SIG_IGN, siginfo_t};

use super::slot::Slot;
use crate::arch::Start;

/// Few programs use this one, and a stray one is ignored by default. `SIGPROF` would end the
/// process, and belongs to the program's own profiler.
pub const SIGNAL: c_int = libc::SIGURG;

/// Marks the value of our timers' signals. No address in user space has these bits.
const TAG: usize = 0xC5 << 56;

/// The program's handler, and its flags.
static PROGRAM_HANDLER: AtomicUsize = AtomicUsize::new(SIG_DFL);
static PROGRAM_FLAGS: AtomicI32 = AtomicI32::new(0);
/// The process that those belong to. A child of `vfork` shares them, and must not change them.
static PROCESS: AtomicU32 = AtomicU32::new(0);

unsafe extern "C" {
    /// The C library's other name for `sigaction`, which we don't replace.
    fn __sigaction(signal: c_int, new: *const libc::sigaction, old: *mut libc::sigaction) -> c_int;
}

/// The value for the signals of a slot's timer.
pub fn tag(slot: &'static Slot) -> *mut c_void {
    ptr::from_ref(slot).cast_mut().map_addr(|address| address | TAG).cast()
}

pub fn claim_for_this_process() {
    PROCESS.store(std::process::id(), Relaxed);
}

pub fn is_claimed_by_this_process() -> bool {
    PROCESS.load(Relaxed) == std::process::id()
}

/// Installs our handler in front of whatever the program has.
pub fn install() -> io::Result<()> {
    // SAFETY: zero is valid for every field, and the call only writes to `old`.
    let old = unsafe {
        let mut old = mem::zeroed();
        __sigaction(SIGNAL, ptr::null(), &mut old);
        old
    };
    if exchange(Some(old), None) == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// Does what `sigaction` would seem to do for [`SIGNAL`].
pub fn exchange(new: Option<libc::sigaction>, old: Option<&mut libc::sigaction>) -> c_int {
    if let Some(old) = old {
        // SAFETY: the call only writes to `old`. The mask that it gives is the program's.
        unsafe { __sigaction(SIGNAL, ptr::null(), old) };
        (old.sa_sigaction, old.sa_flags) =
            (PROGRAM_HANDLER.load(SeqCst), PROGRAM_FLAGS.load(SeqCst));
    }
    let Some(mut action) = new else { return 0 };
    PROGRAM_HANDLER.store(SIG_IGN, SeqCst);
    PROGRAM_FLAGS.store(action.sa_flags, SeqCst);
    PROGRAM_HANDLER.store(action.sa_sigaction, SeqCst);
    let has_handler = ![SIG_DFL, SIG_IGN].contains(&action.sa_sigaction);
    let kept = if has_handler {
        action.sa_flags & (libc::SA_ONSTACK | libc::SA_RESTART)
    } else {
        libc::SA_RESTART
    };
    (action.sa_sigaction, action.sa_flags) = (handle as *const () as usize, kept | SA_SIGINFO);
    // SAFETY: `handle` has the type that `SA_SIGINFO` asks for.
    unsafe { __sigaction(SIGNAL, &action, ptr::null_mut()) }
}

/// Unblocks the signal in the calling thread, which may have inherited a mask that blocks it.
pub fn unblock() {
    let set = 1_u64 << (SIGNAL - 1);
    // SAFETY: the kernel reads the 8 bytes of the set.
    unsafe {
        libc::syscall(libc::SYS_rt_sigprocmask, libc::SIG_UNBLOCK, &set, ptr::null::<u64>(), 8)
    };
}

unsafe extern "C" fn handle(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: the kernel passes valid records. A timer's value with our tag came from `tag`, and the
    // signal is blocked while its handler runs.
    unsafe {
        let value = (*info).si_value().sival_ptr;
        if (*info).si_code != libc::SI_TIMER || value.addr() >> 56 != TAG >> 56 {
            return forward(signal, info, context);
        }
        let slot = &*value.map_addr(|address| address & !TAG).cast::<Slot>();
        let errno = *libc::__errno_location();
        slot.sample(Start::interrupted(&*context.cast()));
        *libc::__errno_location() = errno;
    }
}

/// Runs the program's own handler, if it has one.
unsafe fn forward(signal: c_int, info: *mut siginfo_t, context: *mut c_void) {
    type Plain = unsafe extern "C" fn(c_int);
    type WithInfo = unsafe extern "C" fn(c_int, *mut siginfo_t, *mut c_void);
    let (handler, flags) = (PROGRAM_HANDLER.load(SeqCst), PROGRAM_FLAGS.load(SeqCst));
    if [SIG_DFL, SIG_IGN].contains(&handler) {
        return;
    }
    if flags & SA_RESETHAND != 0 {
        PROGRAM_HANDLER.store(SIG_DFL, SeqCst);
    }
    // SAFETY: the program gave this handler with these flags.
    unsafe {
        if flags & SA_SIGINFO != 0 {
            mem::transmute::<usize, WithInfo>(handler)(signal, info, context);
        } else {
            mem::transmute::<usize, Plain>(handler)(signal);
        }
    }
}
