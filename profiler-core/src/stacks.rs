//! Where an unwinder and a sampler join the runtime.
//!
//! The SDK has neither. `kernscope run` injects them, and they register here as two functions: one
//! that each recorded launch calls for its stack, and one that the recorder calls for samples.

use kernscope_trace::{Binary, BinaryId, ScopeId, StackId};

use crate::backend::subscribers::{self, Event};
use crate::memory::StaticRef;
use crate::runtime::{self, Maybe, Slice, Text};
use crate::table::stack;
pub use crate::table::stack::NativeFrame;
use crate::thread;

/// Returns the calling thread's stack, from [`intern`].
pub type Unwinder = extern "C" fn() -> StackId;

/// Fills in the next sample that is waiting, or returns false if there is none.
pub type Sampler = extern "C" fn(&mut ThreadSample) -> bool;

/// A CPU sample, and the thread that it is of.
#[derive(Debug, Default, Clone, Copy)]
#[repr(C)]
pub struct ThreadSample {
    /// What [`thread_serial`] returned on the thread.
    pub serial: u64,
    /// The operating system's ID of the thread.
    pub os_id: u64,
    /// The thread's name, padded with zeros.
    pub name: [u8; 16],
    /// When it was taken, by [`now_ns`](crate::clock::now_ns).
    pub time_ns: i64,
    /// The CPU time that it stands for.
    pub cpu_ns: u64,
    /// The thread's scope.
    pub scope: ScopeId,
    /// The thread's stack.
    pub stack: StackId,
    /// The scope of the thread that started it.
    pub creator_scope: ScopeId,
    /// The stack of that thread, or the root if it isn't known.
    pub creator_stack: StackId,
}

static UNWINDER: StaticRef<Unwinder> = StaticRef::none();
static SAMPLER: StaticRef<Sampler> = StaticRef::none();

runtime::section! {
    StackCalls = 21 {
        fn set_unwinder(unwinder: &'static Unwinder) { set_unwinder(unwinder) }
        fn set_sampler(sampler: &'static Sampler) { set_sampler(sampler) }
        fn intern_binary(path: Text<'_>, build_id: Text<'_>) -> Maybe<BinaryId> {
            intern_binary(path.get(), build_id.get()).into()
        }
        fn intern(frames: Slice<'_, NativeFrame>) -> StackId { intern(frames.get()) }
        fn thread_serial() -> u64 { thread_serial() }
        fn scope_of_thread(os_id: u64) -> ScopeId { scope_of_thread(os_id) }
    }
}

/// Has each recorded launch take a stack from now on.
pub fn set_unwinder(unwinder: &'static Unwinder) {
    match runtime::foreign::<StackCalls>() {
        Some(runtime) => (runtime.set_unwinder)(unwinder),
        None => UNWINDER.set(unwinder),
    }
}

/// Has every recording take samples from now on. Only one thread at a time calls `sampler`.
pub fn set_sampler(sampler: &'static Sampler) {
    match runtime::foreign::<StackCalls>() {
        Some(runtime) => (runtime.set_sampler)(sampler),
        None => SAMPLER.set(sampler),
    }
}

/// The ID of a binary. `None` if the calling thread is inside one of the runtime's tables.
pub fn intern_binary(path: &str, build_id: &str) -> Option<BinaryId> {
    if let Some(runtime) = runtime::foreign::<StackCalls>() {
        return (runtime.intern_binary)(Text::new(path), Text::new(build_id)).get();
    }
    stack::intern_binary(Binary { path: path.into(), build_id: build_id.into() })
}

/// The ID of a stack, given outermost first. It takes a lock.
pub fn intern(frames: &[NativeFrame]) -> StackId {
    if let Some(runtime) = runtime::foreign::<StackCalls>() {
        return (runtime.intern)(Slice::new(frames));
    }
    let (id, is_whole) = stack::intern(frames);
    if !is_whole {
        subscribers::publish(Event::Note(
            "The table of stacks is full, so new stacks count for their known callers.",
        ));
    }
    id
}

/// The number that identifies the calling thread in a trace.
pub fn thread_serial() -> u64 {
    match runtime::foreign::<StackCalls>() {
        Some(runtime) => (runtime.thread_serial)(),
        None => thread::identity().serial,
    }
}

/// The current scope of any thread. A signal handler may call this, once [`set_sampler`] has
/// returned: it takes no lock, and uses no thread-local storage.
pub fn scope_of_thread(os_id: u64) -> ScopeId {
    match runtime::foreign::<StackCalls>() {
        Some(runtime) => (runtime.scope_of_thread)(os_id),
        None => thread::all().find_map(|state| state.scope_if_of(os_id)).unwrap_or_default(),
    }
}

#[inline(always)]
pub(crate) fn unwinder() -> Option<&'static Unwinder> {
    UNWINDER.get()
}

/// The next sample for the recorder, if there is a sampler and it has one.
pub(crate) fn next_sample() -> Option<ThreadSample> {
    let mut sample = ThreadSample::default();
    SAMPLER.get()?(&mut sample).then_some(sample)
}
