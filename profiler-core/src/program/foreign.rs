//! What the runtime crates need for programs that another library compiles and runs.
//!
//! Such a library says which op it is launching in NVTX ranges. The CUPTI back end hears them, and
//! the runtime's crate knows what their titles mean. Neither depends on the other, so they meet here.

use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use kernscope_trace::{Op, OriginId, Record};

use super::{OpId, Program};
use crate::backend::queue;

/// Is told of a thread's ranges, on that thread. It may hear only one end of a range.
pub trait Listener: Sync {
    /// A range began in the domain with this handle.
    fn push(&self, domain: usize, title: &str);
    /// The domain's innermost range ended.
    fn pop(&self, domain: usize);
}

static LISTENER: OnceLock<&'static dyn Listener> = OnceLock::new();
static CUPTI_RUNNING: AtomicBool = AtomicBool::new(false);

/// Sets the process's one listener, unless it has one.
pub fn listen(listener: &'static dyn Listener) {
    LISTENER.get_or_init(|| listener);
}

/// Whom to tell of ranges, if anyone.
pub fn listener() -> Option<&'static dyn Listener> {
    LISTENER.get().copied()
}

/// Says whether CUPTI is timing every CUDA kernel.
pub fn set_cupti_running(running: bool) {
    CUPTI_RUNNING.store(running, Relaxed);
}

/// Whether CUPTI is timing every CUDA kernel, so that a runtime's own times would count them twice.
pub fn cupti_running() -> bool {
    CUPTI_RUNNING.load(Relaxed)
}

/// What an operation that ran `op` of `program` carries.
pub fn origin(program: &Program, op: OpId) -> Option<OriginId> {
    program.origin(op)
}

/// Records an untimed operation whose time is within that of another. `measure` is not told,
/// because its total lacks nothing.
pub fn list_untimed(op: Op) {
    queue::push(Record::Op(Op { time: None, ..op }));
}
