//! The pieces of the host's timeline, and the trait that receives them.

use kernscope_trace::{Call, Entry, SpanKind, StringId, ThreadId, Value, Work};

use crate::join::{OperatorNode, ScopeNode};

/// An interval in which a scope was open on one thread. The ranges of a thread nest.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Range {
    /// The thread.
    pub thread: ThreadId,
    /// The scope. It is the root if the thread entered the empty scope.
    pub scope: ScopeNode,
    /// The scope of the range around it, or the root. This differs from the scope's parent when
    /// the scope was handed over from elsewhere.
    pub outer: ScopeNode,
    /// How many ranges are open around it on its thread.
    pub depth: u32,
    /// Whether it is a call of the scope, or continues an earlier one.
    pub entry: Entry,
    /// When it began.
    pub start_ns: i64,
    /// When it ended, or the end of the trace.
    pub end_ns: i64,
    /// The number of the step that it marks.
    pub step: Option<u64>,
    /// Whether it was still open when the trace ended.
    pub unfinished: bool,
}

impl Range {
    /// Whether it only enters the scope that was current anyway, or the empty one. Timelines leave
    /// such a range out.
    #[inline]
    pub fn is_redundant(&self) -> bool {
        self.scope == ScopeNode::ROOT || self.scope == self.outer && self.entry != Entry::Call
    }
}

/// The life of a future or of a movable range. It may end on another thread, and need not nest.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Span {
    /// The thread on which it began.
    pub thread: ThreadId,
    /// The scope.
    pub scope: ScopeNode,
    /// Which of the two it is.
    pub kind: SpanKind,
    /// When it began.
    pub start_ns: i64,
    /// When it ended, or the end of the trace.
    pub end_ns: i64,
    /// Whether it was still alive when the trace ended.
    pub unfinished: bool,
}

/// A named instant.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Mark {
    /// The thread.
    pub thread: ThreadId,
    /// Its path, whose last name is its own.
    pub scope: ScopeNode,
    /// When.
    pub time_ns: i64,
}

/// Work that a thread declared for a scope, or took back.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Declared {
    /// The thread.
    pub thread: ThreadId,
    /// Whose work it is. It is usually, but not always, the thread's innermost scope.
    pub scope: ScopeNode,
    /// When.
    pub time_ns: i64,
    /// The amounts.
    pub work: Work,
    /// See [`Declaration::withdrawn`](kernscope_trace::Declaration::withdrawn).
    pub withdrawn: bool,
}

/// One run of a framework's operator, in an import.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct OperatorRun {
    /// The thread.
    pub thread: ThreadId,
    /// The operator's path.
    pub operator: OperatorNode,
    /// The user's scope around it.
    pub scope: ScopeNode,
    /// When it began.
    pub start_ns: i64,
    /// When it ended.
    pub end_ns: i64,
    /// Its arguments: see [`Operator::arguments`](kernscope_trace::Operator::arguments).
    pub arguments: Option<StringId>,
}

/// A user's argument of a range or a mark.
#[derive(Debug, Clone)]
pub struct Argument {
    /// Its name.
    pub key: StringId,
    /// Its value.
    pub value: ArgumentValue,
}

/// A [`Value`] that owns its text.
#[derive(Debug, Clone, PartialEq)]
#[allow(missing_docs, reason = "the variants are their types")]
pub enum ArgumentValue {
    Int(i64),
    Uint(u64),
    Float(f64),
    Bool(bool),
    Text(Box<str>),
}

impl From<Value<'_>> for ArgumentValue {
    fn from(value: Value<'_>) -> Self {
        match value {
            Value::Int(value) => Self::Int(value),
            Value::Uint(value) => Self::Uint(value),
            Value::Float(value) => Self::Float(value),
            Value::Bool(value) => Self::Bool(value),
            Value::Text(text) => Self::Text(text.into()),
        }
    }
}

impl ArgumentValue {
    /// The same value, borrowed.
    pub fn as_value(&self) -> Value<'_> {
        match *self {
            Self::Int(value) => Value::Int(value),
            Self::Uint(value) => Value::Uint(value),
            Self::Float(value) => Value::Float(value),
            Self::Bool(value) => Value::Bool(value),
            Self::Text(ref text) => Value::Text(text),
        }
    }
}

/// Receives one process's host timeline. Every method does nothing by default.
///
/// The calls for one thread come in time order, and threads interleave freely. Nothing is filtered:
/// ask [`Joined::selection`](crate::join::Joined::selection) what to keep.
#[allow(unused_variables, reason = "the defaults name their parameters for the documentation")]
pub trait Visitor {
    /// Whether ranges and marks come with their arguments. If not, those slices are empty.
    const ARGUMENTS: bool = false;
    /// Whether it is given [`call_begin`](Self::call_begin) and [`call_end`](Self::call_end).
    const CALLS: bool = false;
    /// Whether it needs nothing but ranges, steps and spans. A pass over an import is then much quicker.
    const ONLY_RANGES: bool = false;

    /// A range has begun. Its `end_ns` is its start for now, and its `step` is not yet known.
    #[inline]
    fn begin(&mut self, range: &Range) {}

    /// The innermost open range of `thread` turns out to mark the step with this number.
    #[inline]
    fn step(&mut self, thread: ThreadId, number: u64) {}

    /// A range has ended, so a range comes after those inside it. The ranges that the trace leaves
    /// open come at the end of the pass.
    #[inline]
    fn range(&mut self, range: &Range, arguments: &[Argument]) {}

    /// From `start_ns` until `end_ns`, the innermost scope of `thread` was `scope`, which is never
    /// the root. The intervals of one thread don't overlap.
    #[inline]
    fn current(&mut self, thread: ThreadId, scope: ScopeNode, start_ns: i64, end_ns: i64) {}

    /// Both ends of a span have been read. Spans come in no order. One that began before the trace
    /// has no name, and is left out.
    #[inline]
    fn span(&mut self, span: &Span) {}

    /// A mark was made.
    #[inline]
    fn mark(&mut self, mark: &Mark, arguments: &[Argument]) {}

    /// Work was declared. A range's own work comes between its `begin` and its `range`.
    #[inline]
    fn work(&mut self, declared: &Declared) {}

    /// A framework's operator ran. Importers give a thread's runs by start, parents first.
    #[inline]
    fn operator(&mut self, run: &OperatorRun) {}

    /// A user's scope ran inside an operator. It has come as a range too.
    #[inline]
    fn scope_in_operator(&mut self, run: &OperatorRun) {}

    /// A call into a back end began. This places it among the thread's ranges, and
    /// [`Joined::call`](crate::join::Joined::call) has what the join found out about it.
    #[inline]
    fn call_begin(&mut self, thread: ThreadId, time_ns: i64, call: &Call) {}

    /// The open call of `thread`, if it has one, returned.
    #[inline]
    fn call_end(&mut self, thread: ThreadId, time_ns: i64) {}
}
