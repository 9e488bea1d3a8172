//! What a sampled thread has: its timer, its walker and its ring.
//!
//! Slots are never freed. A thread takes one as it starts and gives it up as it exits, and each
//! sample names its thread, so the next owner can use a ring that hasn't been read yet.
//!
//! The timer's signal carries the slot's address. So the handler needs no thread-local storage,
//! whose first use after a `dlopen` may allocate.

use std::cell::UnsafeCell;
use std::ffi::c_void;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Mutex, OnceLock};
use std::{io, mem, ptr};

use kernscope_core::fork::{Generation, PerProcess};
use kernscope_core::stacks::{self, ThreadSample};
use kernscope_core::trace::ScopeId;
use kernscope_core::{clock, lock};

use super::pairing::Taken;
use super::ring::Ring;
use super::waiter::{Creator, Liveness};
use super::{signal, starter};
use crate::arch::Start;
use crate::modules::{self, Modules};
use crate::walk::{StackBounds, Walker};

/// The kernel checks CPU timers at its own tick, so a thread gets at most 100 to 1,000 signals a
/// second. Each sample stands for the CPU time since the one before.
const PERIOD_NS: i64 = 1_000_000;
/// The handler walks a stack only if this much of it is free.
const HANDLER_STACK_BYTES: u64 = 64 << 10;
/// The words of a message before its two stacks. See [`SampledThread::header`].
const HEADER_WORDS: usize = 10;

pub struct Slot {
    process: Generation,
    is_taken: AtomicBool,
    pub liveness: Liveness,
    ring: Ring,
    lost: AtomicU64,
    /// The owner uses this while `liveness` says that it is dead, and its handler at other times.
    owner: UnsafeCell<Owner>,
}

// SAFETY: only the thread that has taken the slot touches `owner`, and the rest is atomic.
unsafe impl Sync for Slot {}

struct Owner {
    walker: Walker,
    waiter_walker: Walker,
    thread: SampledThread,
}

#[derive(Default)]
struct SampledThread {
    serial: u64,
    os_id: u64,
    /// All zero until the first sample, since a thread is named after it has started.
    name: [u8; 16],
    timer: i32,
    bounds: StackBounds,
    creator: Option<Creator>,
    /// The thread's CPU time at its last sample.
    cpu_ns: u64,
}

static SLOTS: PerProcess<Mutex<Vec<&'static Slot>>> = PerProcess::new();
/// The name that the main thread began with.
static PROGRAM_NAME: OnceLock<[u8; 16]> = OnceLock::new();

/// The key under which a thread keeps its slot, and gives it up as it exits.
///
/// A `thread_local!` with a destructor would take the loader's lock. That deadlocks if a library's
/// constructor starts a thread and waits for it.
fn key() -> Option<libc::pthread_key_t> {
    unsafe extern "C" fn release(slot: *mut c_void) {
        // SAFETY: only slots are stored under the key.
        let slot = unsafe { &*slot.cast::<Slot>() };
        if !slot.process.is_inherited() {
            slot.end_thread();
        }
    }
    static KEY: OnceLock<Option<libc::pthread_key_t>> = OnceLock::new();
    *KEY.get_or_init(|| {
        let mut key = 0;
        // SAFETY: the call writes only to `key`.
        (unsafe { libc::pthread_key_create(&mut key, Some(release)) } == 0).then_some(key)
    })
}

pub fn all() -> Vec<&'static Slot> {
    lock(SLOTS.get()).clone()
}

/// The calling thread's slot, if it is sampled.
pub fn of_this_thread() -> Option<&'static Slot> {
    // SAFETY: the key's value is null or a slot, and slots are never freed.
    let slot = unsafe { libc::pthread_getspecific(key()?).cast::<Slot>().as_ref() }?;
    (!slot.process.is_inherited()).then_some(slot)
}

/// Call this on the main thread, before any thread is sampled.
pub fn note_program_name() {
    PROGRAM_NAME.get_or_init(thread_name);
}

/// Begins to sample the calling thread.
pub fn begin_thread(creator: Option<Creator>) -> io::Result<()> {
    let key = key()
        .ok_or_else(|| io::Error::other("the process has no key left for thread-specific data"))?;
    let slot = take_slot();
    // SAFETY: it only returns the calling thread's ID.
    let os_id = unsafe { libc::syscall(libc::SYS_gettid) };
    let timer =
        create_timer(slot, os_id as i32).inspect_err(|_| slot.is_taken.store(false, Release))?;
    let (serial, bounds) = (stacks::thread_serial(), StackBounds::of_this_thread());
    let (os_id, cpu_ns) = (os_id as u64, thread_cpu_ns());
    // SAFETY: this thread has taken the slot, and its timer isn't running yet.
    let owner = unsafe { &mut *slot.owner.get() };
    owner.thread = SampledThread { serial, os_id, name: [0; 16], timer, bounds, creator, cpu_ns };
    slot.liveness.begin(serial);
    // SAFETY: the key is valid, and its destructor expects a slot.
    unsafe { libc::pthread_setspecific(key, ptr::from_ref(slot).cast()) };
    signal::unblock();
    set_timer(timer, PERIOD_NS);
    Ok(())
}

fn take_slot() -> &'static Slot {
    let mut slots = lock(SLOTS.get());
    let free = slots.iter().copied().find(|slot| !slot.is_taken.swap(true, Acquire));
    free.unwrap_or_else(|| {
        let (walker, waiter_walker) = (Walker::new(1), Walker::new(1));
        let slot: &Slot = Box::leak(Box::new(Slot {
            process: Generation::current(),
            is_taken: AtomicBool::new(true),
            liveness: Liveness::default(),
            ring: Ring::new(),
            lost: AtomicU64::new(0),
            owner: UnsafeCell::new(Owner { walker, waiter_walker, thread: Default::default() }),
        }));
        slots.push(slot);
        slot
    })
}

impl Slot {
    /// Takes a sample of the code that a signal interrupted.
    ///
    /// # Safety
    ///
    /// Only the handler of this slot's timer may call it, with its signal blocked.
    pub unsafe fn sample(&self, interrupted: Start) {
        if !self.liveness.is_alive() {
            return;
        }
        // SAFETY: the handler runs on the owner's thread, and never interrupts itself.
        let Owner { walker, waiter_walker, thread } = unsafe { &mut *self.owner.get() };
        if thread.is_ours() {
            return set_timer(thread.timer, 0);
        }
        let here = Start::here().sp;
        let has_room =
            thread.bounds.0.contains(&here) && here - thread.bounds.0.start >= HANDLER_STACK_BYTES;
        modules::with(|modules| {
            if !has_room {
                return self.push(thread, &[interrupted.pc], None);
            }
            // SAFETY: this is the calling thread's own stack.
            let stack = unsafe { walker.walk(modules, interrupted, &thread.bounds) };
            let creator = thread.creator.as_ref();
            let waiter =
                creator.and_then(|creator| creator.stack_if_waiting(modules, waiter_walker));
            self.push(thread, stack, waiter);
        });
        starter::count_sample();
    }

    /// A message is the header, the thread's stack and then the waiter's.
    fn push(&self, thread: &mut SampledThread, stack: &[u64], waiter: Option<(ScopeId, &[u64])>) {
        let (waiter_scope, waiter_stack) = waiter.unwrap_or_default();
        let header = thread.header(waiter_scope, stack.len());
        if !self.ring.push(&[&header, stack, waiter_stack]) {
            self.lost.fetch_add(1, Relaxed);
        }
    }

    /// Appends the samples that are waiting. Only one thread at a time may call this.
    pub fn read_samples(&self, modules: &Modules, samples: &mut Vec<Taken>) {
        self.ring.drain(|message| {
            let Some((header, stacks)) = message.split_first_chunk::<HEADER_WORDS>() else {
                return;
            };
            let [
                serial,
                os_id,
                name_low,
                name_high,
                time_ns,
                cpu_ns,
                scope,
                waiter_scope,
                creator,
                frames,
            ] = *header;
            let (stack, waiter_stack) = stacks.split_at(frames as usize);
            let sample = ThreadSample {
                serial,
                os_id,
                name: (u128::from(name_high) << 64 | u128::from(name_low)).to_le_bytes(),
                time_ns: time_ns as i64,
                cpu_ns,
                scope: ScopeId(scope as u32),
                stack: modules.intern(stack),
                creator_scope: ScopeId(waiter_scope as u32),
                creator_stack: modules.intern(waiter_stack),
            };
            samples.push(Taken { sample, creator });
        });
    }

    /// The samples that found the ring full since the last call.
    pub fn take_lost(&self) -> u64 {
        self.lost.swap(0, Relaxed)
    }

    fn end_thread(&self) {
        self.liveness.end();
        std::sync::atomic::compiler_fence(SeqCst);
        // SAFETY: this is the owner's thread, whose handler now does nothing.
        let thread = unsafe { &mut (*self.owner.get()).thread };
        // SAFETY: the timer is this thread's own.
        unsafe { libc::syscall(libc::SYS_timer_delete, thread.timer) };
        // The time since the last sample has no stack. It is counted, so that the total is right
        // even for threads that live for less than a tick.
        if !thread.is_ours() {
            self.push(thread, &[], None);
        }
        self.is_taken.store(false, Release);
    }
}

impl SampledThread {
    /// Whether it is one of kernscope's threads, which no trace shows.
    fn is_ours(&mut self) -> bool {
        if self.name == [0; 16] {
            self.name = thread_name();
        }
        // The program's name may begin as ours do, and its threads inherit it.
        self.name.starts_with(b"kernscope-")
            && self.os_id != u64::from(std::process::id())
            && PROGRAM_NAME.get() != Some(&self.name)
    }

    /// Describes a sample that is taken now, and whose own stack has `frames` addresses.
    fn header(&mut self, waiter_scope: ScopeId, frames: usize) -> [u64; HEADER_WORDS] {
        let previous_ns = mem::replace(&mut self.cpu_ns, thread_cpu_ns());
        let name = u128::from_le_bytes(self.name);
        [
            self.serial,
            self.os_id,
            name as u64,
            (name >> 64) as u64,
            clock::now_ns() as u64,
            self.cpu_ns.saturating_sub(previous_ns),
            stacks::scope_of_thread(self.os_id).0.into(),
            waiter_scope.0.into(),
            self.creator.as_ref().map_or(0, Creator::serial),
            frames as u64,
        ]
    }
}

fn thread_name() -> [u8; 16] {
    let mut name = [0; 16];
    // SAFETY: the kernel writes at most 16 bytes.
    unsafe { libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr()) };
    name
}

fn thread_cpu_ns() -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the call writes only to `time`.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// Timers are made by system calls, since the C library's wrappers need `librt` before glibc 2.34.
fn create_timer(slot: &'static Slot, os_id: i32) -> io::Result<i32> {
    // SAFETY: zero is valid for every field.
    let mut event: libc::sigevent = unsafe { mem::zeroed() };
    event.sigev_notify = libc::SIGEV_THREAD_ID;
    event.sigev_notify_thread_id = os_id;
    event.sigev_signo = signal::SIGNAL;
    event.sigev_value.sival_ptr = signal::tag(slot);
    let mut timer = 0_i32;
    // SAFETY: the kernel reads the event, and writes an `int`.
    let result = unsafe {
        libc::syscall(libc::SYS_timer_create, libc::CLOCK_THREAD_CPUTIME_ID, &event, &mut timer)
    };
    if result == 0 { Ok(timer) } else { Err(io::Error::last_os_error()) }
}

/// A period of 0 stops the timer.
fn set_timer(timer: i32, period_ns: i64) {
    let period = libc::timespec { tv_sec: 0, tv_nsec: period_ns };
    let setting = libc::itimerspec { it_interval: period, it_value: period };
    // SAFETY: the kernel only reads the setting.
    unsafe { libc::syscall(libc::SYS_timer_settime, timer, 0, &setting, ptr::null::<u8>()) };
}
