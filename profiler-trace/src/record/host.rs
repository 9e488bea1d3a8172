//! What happens on host threads.

use super::{BackendId, Declaration, OriginId, ScopeId, SiteId, StackId, StringId, ThreadId};

/// One step in a thread's sequence.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum HostEvent<'a> {
    /// Makes a scope the thread's current one. It need not be a child of the previous one: time
    /// counts for the current scope and its ancestors, whatever else is open beneath it.
    Begin(ScopeId, Entry),
    /// Closes the innermost open range.
    End,
    /// Says that the innermost open range is this step.
    Step(u64),
    /// An instant, named by the scope's last site.
    Mark(ScopeId),
    /// An argument of the range or mark that began last. A range's payload has the key `payload`.
    Arg(StringId, Value<'a>),
    /// Work that a scope declares. It usually follows the `Begin` of the range that declares it.
    Work(Declaration),
    /// A value of the counter that has this site's name.
    Counter(SiteId, f64),
    /// Starts a span: an interval that may end on another thread and makes no scope current.
    SpanStart {
        /// Unique in the process. The matching end may come earlier in the stream, or never.
        id: u64,
        /// Whose interval it is.
        scope: ScopeId,
        /// What the interval means.
        kind: SpanKind,
    },
    /// Ends the span with this ID. Its start may have preceded the capture.
    SpanEnd(u64),
    /// A call into a back end's API began. Calls on one thread never nest.
    Call(Call),
    /// The open call's operations may also carry this correlation ID.
    CallAlias(u64),
    /// The stack from which the open call was made.
    CallStack(StackId),
    /// The open call returned. Ignore it if there is none.
    CallEnd(Outcome),
}

coded_enum! {
    /// How a thread came to be in a scope.
    Entry {
        /// The scope was called. Only this counts in `calls`.
        #[default]
        Call = 0,
        /// The scope was handed over, or a future was polled again.
        Resume = 1,
        /// The scope was open before the capture, or before a gap in it.
        AlreadyOpen = 2,
    }
}

coded_enum! {
    /// What a span's interval means. Either way it is time alive, and not host time.
    SpanKind {
        /// A movable start/end range. Its start counts in `calls`.
        #[default]
        Movable = 0,
        /// A future, from its first poll until it finishes or is dropped. Its polls are ranges.
        Future = 1,
    }
}

/// The value of an argument.
#[derive(Debug, Clone, Copy, PartialEq)]
#[allow(missing_docs, reason = "the variants are their types")]
pub enum Value<'a> {
    Int(i64),
    Uint(u64),
    Float(f64),
    Bool(bool),
    Text(&'a str),
}

/// A call into a back end's API: a launch, or something else worth seeing on the timeline.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub struct Call {
    /// With `correlation`, the key that operations are joined by.
    pub backend: BackendId,
    /// The ID that the call's operations carry.
    pub correlation: u64,
    /// The function's name.
    pub api: StringId,
    /// What the call does.
    pub kind: CallKind,
    /// The thread's current scope.
    pub scope: ScopeId,
    /// In an import, the innermost framework operator around the call: see [`Operator::scope`].
    pub operator: Option<ScopeId>,
    /// The op of a program that the thread was running. It stands for operations that name none.
    pub origin: Option<OriginId>,
}

coded_enum! {
    /// What a [`Call`] does. Operations join a call of any kind.
    CallKind {
        /// None of the others.
        #[default]
        Other = 0,
        /// Launches a kernel.
        Kernel = 1,
        /// Enqueues a copy.
        Copy = 2,
        /// Enqueues a memset.
        Memset = 3,
        /// Runs a program or a graph, which has any number of operations, even none.
        Program = 4,
        /// Blocks until a device, stream or event is done.
        Sync = 5,
        /// Copies, and blocks until the copy is done.
        BlockingCopy = 6,
        /// Allocates or frees memory.
        Memory = 7,
        /// Records an event, or makes a stream wait for one.
        Event = 8,
    }
}

impl CallKind {
    /// Whether a call of this kind is pending until an operation arrives for it.
    pub fn expects_op(self) -> bool {
        matches!(self, Self::Kernel | Self::Copy | Self::Memset | Self::BlockingCopy)
    }
}

coded_enum! {
    /// How a [`Call`] returned. Only `Done` can leave a launch pending.
    Outcome {
        /// It succeeded.
        #[default]
        Done = 0,
        /// It failed.
        Failed = 1,
        /// It was captured into a graph, and ran nothing.
        Captured = 2,
        /// It succeeded and gave the device nothing to do, like a copy of no bytes.
        NoWork = 3,
    }
}

/// One run of a framework's operator (`aten::addmm`). It never changes scopes or attribution.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub struct Operator {
    /// Where it ran.
    pub thread: ThreadId,
    /// Its path, in which user scopes and operators are interleaved as they nested. If the path
    /// ends in a user's site, this is a run of that scope inside an operator.
    pub scope: ScopeId,
    /// When it began.
    pub start_ns: i64,
    /// How long it ran.
    pub duration_ns: u64,
    /// Its arguments, such as `Input Dims`, for [`unpack_arguments`].
    /// `.kscope` doesn't store them.
    pub arguments: Option<StringId>,
}

/// An interval in which a thread ran the backward operator of one forward operator. The intervals
/// of a thread don't overlap. Only importers make them, and `.kscope` doesn't store them.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub struct BackwardRun {
    /// Where it ran.
    pub thread: ThreadId,
    /// When it began.
    pub start_ns: i64,
    /// When it ended.
    pub end_ns: i64,
    /// The path of the forward operator: see [`Operator::scope`].
    pub forward: ScopeId,
    /// Its stack, which a [`FrameRun`](super::FrameRun) has too, or the root.
    pub forward_stack: StackId,
}

/// Appends an argument to `packed`, a list in one string that many events can share. Each key and
/// each value in it is followed by a NUL character, which neither contains.
pub fn push_argument(packed: &mut String, key: &str, value: &str) {
    for text in [key, value] {
        packed.extend(text.split('\0'));
        packed.push('\0');
    }
}

/// The keys and values in a list that [`push_argument`] made.
pub fn unpack_arguments(packed: &str) -> impl Iterator<Item = (&str, &str)> {
    let mut texts = packed.split_terminator('\0');
    std::iter::from_fn(move || texts.next().zip(texts.next()))
}
