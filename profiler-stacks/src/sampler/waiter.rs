//! The stack of a thread that waits for the pool that it started.
//!
//! A library such as rayon runs a matrix product on its own threads while the caller sleeps. Those
//! threads' stacks hold none of the user's functions, and the caller gets no samples. So a worker's
//! sample also walks the stack of the thread that started the worker, if that thread is waiting on a
//! futex. The kernel gives a blocked thread's stack pointer in `/proc`, without waking it.

use std::ffi::CString;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicU64};

use kernscope_core::stacks;
use kernscope_core::trace::ScopeId;

use super::slot;
use crate::arch::Start;
use crate::modules::{self, Modules};
use crate::walk::{StackBounds, Walker};

/// How far above the stack pointer the innermost saved frame pointer is looked for.
const SEARCHED_BYTES: u64 = 1024;

/// Keeps a thread from exiting, which unmaps its stack, while another thread reads that stack.
///
/// A reader counts itself and then checks `serial`. The thread clears `serial` and then waits for
/// the count to be zero. So at least one of them sees the other.
#[derive(Default)]
pub struct Liveness {
    /// The thread's number, or 0 if there is none.
    serial: AtomicU64,
    readers: AtomicU32,
}

impl Liveness {
    pub fn begin(&self, serial: u64) {
        self.serial.store(serial, SeqCst);
    }

    pub fn is_alive(&self) -> bool {
        self.serial.load(SeqCst) != 0
    }

    pub fn end(&self) {
        self.serial.store(0, SeqCst);
        while self.readers.load(SeqCst) > 0 {
            std::thread::yield_now();
        }
    }

    fn while_alive<R>(&self, serial: u64, read: impl FnOnce() -> Option<R>) -> Option<R> {
        self.readers.fetch_add(1, SeqCst);
        let result = if self.serial.load(SeqCst) == serial { read() } else { None };
        self.readers.fetch_sub(1, SeqCst);
        result
    }
}

/// The thread that started another.
pub struct Creator {
    liveness: &'static Liveness,
    serial: u64,
    os_id: u64,
    bounds: StackBounds,
    /// The address at which a whole walk of its stack ends.
    outermost: u64,
    /// The file that tells which system call it is in.
    path: CString,
}

impl Creator {
    /// The calling thread, if it is sampled.
    pub fn this_thread() -> Option<Self> {
        let liveness = &slot::of_this_thread()?.liveness;
        let (start, bounds) = (Start::here(), StackBounds::of_this_thread());
        // SAFETY: it only returns the calling thread's ID.
        let os_id = unsafe { libc::syscall(libc::SYS_gettid) } as u64;
        modules::refresh();
        let mut walker = Walker::new(1);
        let outermost = modules::with(|modules| {
            // SAFETY: this is the calling thread's own stack.
            unsafe { walker.walk(modules, start, &bounds) }.last().copied()
        })??;
        let path = CString::new(format!("/proc/self/task/{os_id}/syscall")).ok()?;
        Some(Self { liveness, serial: stacks::thread_serial(), os_id, bounds, outermost, path })
    }

    /// The number that its samples carry.
    pub fn serial(&self) -> u64 {
        self.serial
    }

    /// Its scope and its stack, if it is waiting on a futex. A signal handler may call this.
    pub fn stack_if_waiting<'w>(
        &self,
        modules: &Modules,
        walker: &'w mut Walker,
    ) -> Option<(ScopeId, &'w [u64])> {
        self.liveness.while_alive(self.serial, || {
            let (sp, pc) = self.position_in_futex()?;
            let in_use = self.bounds.above(sp);
            // The kernel doesn't give the frame pointer, which the standard library's frames need.
            // It points just below a return address, and the right one leads to the stack's end.
            let is_below_code = |&address: &u64| {
                // SAFETY: the thread is alive, and `sp` was its stack pointer a moment ago.
                unsafe { in_use.read(address + 8) }.is_some_and(|word| modules.find(word).is_some())
            };
            let start = (sp..sp + SEARCHED_BYTES)
                .step_by(8)
                .filter(is_below_code)
                .filter_map(|guess| Start::in_system_call(pc, sp, guess))
                .find(|&start| {
                    // SAFETY: as above.
                    unsafe { walker.walk(modules, start, &self.bounds) }.last()
                        == Some(&self.outermost)
                })?;
            // SAFETY: as above.
            let stack = unsafe { walker.walk(modules, start, &self.bounds) };
            Some((stacks::scope_of_thread(self.os_id), stack))
        })
    }

    /// The stack pointer and the program counter. It makes bare system calls, because the C
    /// library's `open` and `read` would act on a pending `pthread_cancel`.
    fn position_in_futex(&self) -> Option<(u64, u64)> {
        let mut line = [0_u8; 192];
        let flags = libc::O_RDONLY | libc::O_CLOEXEC;
        // SAFETY: the path is a C string, the read stays within `line`, and the file is our own.
        let length = unsafe {
            let file = libc::syscall(libc::SYS_openat, libc::AT_FDCWD, self.path.as_ptr(), flags);
            if file < 0 {
                return None;
            }
            let length = libc::syscall(libc::SYS_read, file, line.as_mut_ptr(), line.len());
            libc::syscall(libc::SYS_close, file);
            length
        };
        parse_futex_line(str::from_utf8(line.get(..usize::try_from(length).ok()?)?).ok()?)
    }
}

/// The line is `running`, or the call's number, six arguments, the stack pointer and the counter.
fn parse_futex_line(line: &str) -> Option<(u64, u64)> {
    let mut fields = line.split_ascii_whitespace();
    if fields.next()?.parse() != Ok(libc::SYS_futex) {
        return None;
    }
    let mut last = || u64::from_str_radix(fields.next_back()?.strip_prefix("0x")?, 16).ok();
    let pc = last()?;
    Some((last()?, pc))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_thread_in_a_futex_call_has_a_position() {
        let line =
            |number| format!("{number} 0x1 0x89 0x0 0x0 0x0 0xffffffff 0x7ffe1000 0x7efe09cd\n");
        assert_eq!(parse_futex_line(&line(libc::SYS_futex)), Some((0x7ffe_1000, 0x7efe_09cd)));
        for other in [&line(libc::SYS_read), "running\n", "-1 0x7ffe1000 0x7efe09cd\n", ""] {
            assert_eq!(parse_futex_line(other), None, "{other}");
        }
    }
}
