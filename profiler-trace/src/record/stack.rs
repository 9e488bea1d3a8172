//! Call stacks, and the time that is recorded with them.

use super::{BinaryId, FrameId, ScopeId, StackId, ThreadId};

/// A place in a source function.
#[derive(Debug, Default, Clone, PartialEq, Eq, Hash)]
pub struct Frame {
    /// The name to show: `attention`, or `Model::forward`.
    pub function: String,
    /// The module or namespace around the function. Empty if unknown.
    pub module: String,
    /// The source file. Empty if unknown.
    pub file: String,
    /// A line of the function, or 0.
    pub line: u32,
    /// Whose code it is.
    pub kind: FrameKind,
}

coded_enum! {
    /// Whose code a [`Frame`] is, which decides whether a report folds it.
    FrameKind {
        /// The user's. It is always shown.
        #[default]
        User = 0,
        /// A dependency's. It is shown only where a stack leaves the user's code for good.
        Library = 1,
        /// The language's, the operating system's or a driver's. It is folded.
        System = 2,
    }
}

/// An executable or a shared library that the process had loaded.
#[derive(Debug, Default, Clone, PartialEq, Eq, Hash)]
pub struct Binary {
    /// Its path, as the process saw it.
    pub path: String,
    /// Its GNU build ID in hexadecimal. Empty if it has none.
    pub build_id: String,
}

/// An instruction of a [`Binary`], as a frame.
///
/// The process records it with no `frames`. Whoever resolves its symbols defines it again.
#[derive(Debug, Default, Clone, PartialEq, Eq, Hash)]
pub struct Address {
    /// The binary that holds it.
    pub binary: BinaryId,
    /// Its address as the binary's own symbols give it. Of a caller, this lies within the call.
    pub address: u64,
    /// The function that holds it, and then those that are inlined there, outermost first.
    pub frames: Vec<FrameId>,
}

/// What a thread was running at one instant.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub struct Sample {
    /// The thread.
    pub thread: ThreadId,
    /// Its current scope.
    pub scope: ScopeId,
    /// Its stack.
    pub stack: StackId,
    /// When, on the process's clock.
    pub time_ns: i64,
    /// The CPU time that the sample stands for.
    pub cpu_ns: u64,
    /// The scope and the stack of the thread that started this one, if that thread was running or
    /// was waiting for another. This tells whose work a thread pool was doing.
    pub creator: Option<(ScopeId, StackId)>,
}

/// One call of a function, timed exactly, in an import.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub struct FrameRun {
    /// Where it ran.
    pub thread: ThreadId,
    /// The thread's scope when it began.
    pub scope: ScopeId,
    /// The stack whose last frame is the function.
    pub stack: StackId,
    /// When it began.
    pub start_ns: i64,
    /// How long it ran, with the functions that it called.
    pub duration_ns: u64,
}
