//! Views of one operation and of one call.

use super::rows::{CallDescription, CallRow, Group, NO_LAUNCH, OpRow, join_duration};
use super::{Joined, OperatorNode, ScopeNode, Step};
use kernscope_trace::{
    BackendId, CallKind, DeviceId, OpKind, OriginId, Outcome, StackId, StringId, ThreadId,
};

/// How an operation came by its scope. Each is in exactly one class.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Class {
    /// It is the launching thread's current scope.
    Launch,
    /// It is the launch scope plus the scope in which the program's op was built.
    Program,
    /// The launching thread had none, and it is that of the only thread that had one.
    Inferred,
    /// It has none: the launch was outside every scope.
    NoScope,
    /// It has none: no launch was recorded.
    NoLaunch,
}

impl Class {
    /// Every class, in the order of their numbers.
    pub const ALL: [Self; 5] =
        [Self::Launch, Self::Program, Self::Inferred, Self::NoScope, Self::NoLaunch];

    /// The name that reports and exports use.
    pub fn name(self) -> &'static str {
        match self {
            Self::Launch => "launch",
            Self::Program => "program",
            Self::Inferred => "inferred",
            Self::NoScope => "no_scope",
            Self::NoLaunch => "no_launch",
        }
    }
}

/// A kernel, copy, memset or envelope, with what the join found out about it.
#[derive(Clone, Copy)]
pub struct JoinedOp<'a> {
    process: &'a Joined,
    row: OpRow,
    group: &'a Group,
}

impl<'a> JoinedOp<'a> {
    #[inline(always)]
    pub(super) fn new(process: &'a Joined, row: OpRow) -> Self {
        Self { process, row, group: &process.groups[row.shared as usize] }
    }

    #[cfg(feature = "read")]
    pub(super) fn process(self) -> &'a Joined {
        self.process
    }

    /// A small number shared by the process's operations that differ only in their times and
    /// launches. Whatever depends on neither can be worked out once for a group.
    #[inline]
    pub fn group(self) -> usize {
        self.row.shared as usize
    }

    /// Where it ran.
    #[inline]
    pub fn device(self) -> DeviceId {
        self.group.description.device
    }

    /// The back end's number for its stream.
    #[inline]
    pub fn stream(self) -> u64 {
        self.group.description.stream
    }

    /// Its name as the device reported it.
    pub fn name(self) -> &'a str {
        self.process.string(self.name_id())
    }

    /// The ID of its name.
    #[inline]
    pub fn name_id(self) -> StringId {
        self.group.description.name
    }

    /// What it did. An [`OpKind::Envelope`] belongs in no sum or count.
    #[inline]
    pub fn kind(self) -> OpKind {
        self.group.description.kind
    }

    /// The op of a program that it ran.
    #[inline]
    pub fn origin(self) -> Option<OriginId> {
        self.group.description.origin
    }

    /// The correlation ID that it carried.
    #[inline]
    pub fn correlation(self) -> Option<u64> {
        self.group.description.correlated.then_some(self.row.correlation)
    }

    /// The scope that it is charged to, or the root.
    #[inline]
    pub fn scope(self) -> ScopeNode {
        self.group.scope
    }

    /// How it came by its scope.
    #[inline]
    pub fn class(self) -> Class {
        self.group.class
    }

    /// How long it ran, exactly as the device reported it. `None` if it is untimed.
    #[inline]
    pub fn duration_ns(self) -> Option<u64> {
        let description = &self.group.description;
        description.timed.then(|| join_duration(description.duration_high, self.row.duration_low))
    }

    /// When it began on the device's own clock.
    #[inline]
    pub fn device_start_ns(self) -> Option<i64> {
        self.group.description.timed.then_some(self.row.start_ns)
    }

    /// When it began on the process's clock.
    #[inline]
    pub fn start_ns(self) -> Option<i64> {
        Some(self.device_start_ns()?.saturating_add(self.group.description.shift_ns))
    }

    /// When it ended on the process's clock.
    #[inline]
    pub fn end_ns(self) -> Option<i64> {
        Some(self.start_ns()?.saturating_add_unsigned(self.duration_ns()?))
    }

    /// The call that launched it.
    #[inline(always)]
    pub fn launch(self) -> Option<Launch> {
        (self.row.launch != NO_LAUNCH).then(|| self.process.call_at(self.row.launch as usize))
    }

    /// The steps that it belongs to, one at most in each series: see [`Joined::steps_of`].
    #[inline]
    pub fn steps(self) -> impl Iterator<Item = usize> + use<'a> {
        self.launch().into_iter().flat_map(|launch| self.process.steps_of(&launch))
    }

    /// The one step to show beside it: see [`Joined::step_of`].
    #[inline]
    pub fn step(self) -> Option<&'a Step> {
        Some(&self.process.steps[self.process.step_of(&self.launch()?)?])
    }
}

/// A call into a back end's API: a launch, or a call such as a wait that launches nothing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Launch {
    /// Unique among the process's calls, and below their number.
    pub index: usize,
    /// The calling thread.
    pub thread: ThreadId,
    /// Whose API it is.
    pub backend: BackendId,
    /// Its own ID. Its operations may carry an alias instead.
    pub correlation: u64,
    /// The function's name.
    pub api: StringId,
    /// What it does.
    pub kind: CallKind,
    /// The thread's current scope, or the inferred one.
    pub scope: ScopeNode,
    /// Whether `scope` is another thread's.
    pub inferred: bool,
    /// The innermost framework operator around it, in [`Joined::operators`].
    pub operator: Option<OperatorNode>,
    /// The stack that it was made from, or the empty one.
    pub stack: StackId,
    /// When it began.
    pub start_ns: i64,
    /// How long it took, or 0 if it never returned.
    pub duration_ns: u64,
    /// How it returned, if it did.
    pub outcome: Option<Outcome>,
    /// Whether any operation joined it.
    pub has_ops: bool,
}

impl Launch {
    #[inline(always)]
    pub(super) fn new(index: usize, row: &CallRow, description: &CallDescription) -> Self {
        Self {
            index,
            thread: description.thread,
            backend: description.backend,
            correlation: row.correlation,
            api: description.api,
            kind: description.kind,
            scope: description.scope,
            inferred: description.inferred,
            operator: description.operator,
            stack: description.stack,
            start_ns: row.start_ns,
            duration_ns: join_duration(description.duration_high, row.duration_low),
            outcome: description.outcome,
            has_ops: row.shared & CallRow::HAS_OPS != 0,
        }
    }

    /// When it returned.
    #[inline]
    pub fn end_ns(&self) -> i64 {
        self.start_ns.saturating_add_unsigned(self.duration_ns)
    }

    /// Whether it blocks until a device has done something.
    #[inline]
    pub fn blocks(&self) -> bool {
        matches!(self.kind, CallKind::Sync | CallKind::BlockingCopy)
    }

    /// Whether it should have led to an operation, and none has arrived.
    #[inline]
    pub fn is_pending(&self) -> bool {
        !self.has_ops && self.kind.expects_op() && self.outcome.unwrap_or_default() == Outcome::Done
    }
}
