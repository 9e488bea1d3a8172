//! Tells the library that `kernscope run` injects what the program is doing.
//!
//! The library records a program that never calls `init`. It starts no recording until there is
//! something to record: until then the mode is on *standby*, which sends each annotation and launch
//! to the library. Outside `kernscope run`, everything here does nothing.

#![allow(unsafe_code, reason = "it calls the injected library")]

use std::mem::ManuallyDrop;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

use crate::fork::Generation;
use crate::lock::unless_reentered;
use crate::memory::StaticRef;
use crate::{mode, runtime};

/// `kernscope run` sets this to the library's path.
pub const LIBRARY_VARIABLE: &str = "KERNSCOPE_INJECT";

/// What the library is told. The codes cross between releases, so they never change.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub enum Event {
    /// The program has something to record.
    Activity = 0,
    /// The program needs the process's one recorder.
    Pause = 1,
    /// It has finished with it.
    Resume = 2,
    /// The program records to the run's file itself, from now on.
    TakeOver = 3,
}

impl Event {
    /// The event with this code, if this release knows it.
    pub fn from_code(code: u32) -> Option<Self> {
        let all = [Self::Activity, Self::Pause, Self::Resume, Self::TakeOver];
        all.into_iter().find(|&event| event as u32 == code)
    }
}

type Notify = extern "C" fn(u32);

static NOTIFY: StaticRef<Notify> = StaticRef::none();

runtime::section! {
    InjectionCalls = 16 {
        fn set_standby(standby: bool) { set_standby(standby) }
    }
}

/// The library's entry point. Threads may race to load it, and its constructor may come back here, so
/// this takes no lock.
fn library() -> Option<Notify> {
    static LOOKED: AtomicBool = AtomicBool::new(false);
    if mode::ENABLED && !LOOKED.load(Acquire) {
        if let Some(notify) = load() {
            NOTIFY.set(Box::leak(Box::new(notify)));
        }
        LOOKED.store(true, Release);
    }
    NOTIFY.get().copied()
}

fn load() -> Option<Notify> {
    let path = std::env::var_os(LIBRARY_VARIABLE).filter(|path| !path.is_empty())?;
    // A program that runs with more privileges than its caller must load nothing that the caller names.
    #[cfg(target_os = "linux")]
    // SAFETY: it only reads the process's auxiliary vector.
    if unsafe { libc::getauxval(libc::AT_SECURE) } != 0 {
        return None;
    }
    // SAFETY: whoever set the variable vouches that this is our library, whose entry point has this
    // type. It is never unloaded.
    unsafe {
        let library = ManuallyDrop::new(libloading::Library::new(path).ok()?);
        library.get::<Notify>(c"kernscope_inject_notify").ok().map(|symbol| *symbol)
    }
}

/// Tells the library of `event`, and returns when it has acted on it.
pub fn notify(event: Event) {
    if let Some(notify) = library() {
        notify(event as u32);
    }
}

/// Goes on standby if the process runs under `kernscope run`. Each thread of the copy that serves
/// calls this before its first annotation.
pub(crate) fn connect() {
    static CONNECTED: AtomicBool = AtomicBool::new(false);
    if !CONNECTED.load(Acquire) {
        if library().is_some() {
            mode::set_standby(true);
        }
        CONNECTED.store(true, Release);
    }
}

/// Lets the library start recording.
#[cold]
#[inline(never)]
pub(crate) fn wake() {
    // Under an annotated allocator the thread may be inside a table, which a recorder would need.
    if unless_reentered(|| ()).is_some() {
        notify(Event::Activity);
    }
}

/// Sets whether the next annotation or launch is to send [`Event::Activity`].
pub fn set_standby(standby: bool) {
    if let Some(runtime) = runtime::foreign::<InjectionCalls>() {
        return (runtime.set_standby)(standby);
    }
    // A forked child goes on standby only if this copy has found the library.
    library();
    mode::set_standby(standby);
}

/// Puts a forked child on standby, so that it gets a recording of its own.
pub(crate) fn reset_in_child() {
    mode::set_standby(NOTIFY.get().is_some());
}

/// Whether the process's runtime is of a release that knows nothing of the library. Such a copy
/// mirrors its ranges to any NVTX tool, so the library must not be one.
pub fn is_runtime_too_old() -> bool {
    runtime::forwards() && runtime::foreign::<InjectionCalls>().is_none()
}

/// Keeps the library from recording for as long as it lives.
#[derive(Debug)]
pub struct Pause(Generation);

impl Pause {
    /// Returns once the library has freed the recorder.
    pub fn begin() -> Self {
        notify(Event::Pause);
        Self(Generation::current())
    }
}

impl Drop for Pause {
    fn drop(&mut self) {
        if !self.0.is_inherited() {
            notify(Event::Resume);
        }
    }
}
