//! What events of one process share, as one small number.

use kernscope_model::join::{
    Class, FunctionNode, Joined, JoinedOp, Launch, OperatorNode, ScopeNode,
};
use kernscope_trace::{CallKind, DeviceId, OpKind, OriginId, StringId, ThreadId};

/// What an event is, apart from its times.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    /// A scope on the host: a range, a span or a mark.
    Scope(ScopeNode),
    /// A scope over the device work that it launched.
    Projection(ScopeNode),
    /// A framework's operator.
    Operator(OperatorNode),
    /// By [`JoinedOp::group`].
    Op(usize),
    /// By index in [`Joined::steps`].
    Step(usize),
    /// By index in [`Process::call_groups`](crate::index::Process::call_groups).
    Call(usize),
    /// A part of the critical path, by index in
    /// [`Process::segment_groups`](crate::index::Process::segment_groups).
    Segment(usize),
}

/// What the operations of one group share.
#[derive(Debug, Clone, Copy)]
pub(crate) struct OpGroup {
    pub device: DeviceId,
    pub stream: u64,
    pub name: StringId,
    pub kind: OpKind,
    pub origin: Option<OriginId>,
    pub scope: ScopeNode,
    pub function: FunctionNode,
    pub class: Class,
}

impl OpGroup {
    pub fn of(op: JoinedOp<'_>) -> Self {
        Self {
            device: op.device(),
            stream: op.stream(),
            name: op.name_id(),
            kind: op.kind(),
            origin: op.origin(),
            scope: op.scope(),
            function: op.function(),
            class: op.class(),
        }
    }
}

/// What calls of one kind share.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct CallGroup {
    pub thread: ThreadId,
    pub api: StringId,
    pub kind: CallKind,
    pub scope: ScopeNode,
    pub operator: Option<OperatorNode>,
    pub function: FunctionNode,
}

impl CallGroup {
    #[inline]
    pub fn of(joined: &Joined, call: &Launch) -> Self {
        let &Launch { thread, api, kind, scope, operator, stack, .. } = call;
        Self { thread, api, kind, scope, operator, function: joined.function(stack) }
    }
}

/// The first number of [`Kind::Segment`]. Calls and segments are both numbered as they are met, so
/// each has half of the numbers.
const FIRST_SEGMENT: u32 = 1 << 31;

/// Numbers a process's kinds densely, so that rows can be built in parallel with no shared table.
/// Each field is the first number of a variant of [`Kind`].
#[derive(Debug, Clone, Copy)]
pub(crate) struct KindNumbering {
    projections: u32,
    operators: u32,
    ops: u32,
    steps: u32,
    calls: u32,
}

impl KindNumbering {
    pub fn new(joined: &Joined) -> Self {
        let projections = joined.scopes.nodes().len() as u32;
        let operators = 2 * projections;
        let ops = operators + joined.operators.nodes().len() as u32;
        let steps = ops + joined.group_count() as u32;
        Self { projections, operators, ops, steps, calls: steps + joined.steps.len() as u32 }
    }

    #[inline]
    pub fn number(&self, kind: Kind) -> u32 {
        match kind {
            Kind::Scope(node) => node.0,
            Kind::Projection(node) => self.projections + node.0,
            Kind::Operator(node) => self.operators + node.0,
            Kind::Op(group) => self.ops + group as u32,
            Kind::Step(index) => self.steps + index as u32,
            Kind::Call(index) => self.calls + index as u32,
            Kind::Segment(index) => FIRST_SEGMENT + index as u32,
        }
    }

    #[inline]
    pub fn kind(&self, number: u32) -> Kind {
        match number {
            n if n >= FIRST_SEGMENT => Kind::Segment((n - FIRST_SEGMENT) as usize),
            n if n >= self.calls => Kind::Call((n - self.calls) as usize),
            n if n >= self.steps => Kind::Step((n - self.steps) as usize),
            n if n >= self.ops => Kind::Op((n - self.ops) as usize),
            n if n >= self.operators => Kind::Operator(OperatorNode(n - self.operators)),
            n if n >= self.projections => Kind::Projection(ScopeNode(n - self.projections)),
            n => Kind::Scope(ScopeNode(n)),
        }
    }
}
