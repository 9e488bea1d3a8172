//! The critical path: backward from an end, at each node to the cause that finished last.
//!
//! The walk has one cursor, which only moves back, and each move is one [`Segment`]. So the segments
//! tile the window exactly, whatever the times in the trace.

use kernscope_trace::{CallKind, DeviceKind, OpKind, ThreadId};

use super::graph::{
    Graph, LONGEST_LATENCY_NS, OpRef, Point, ProcessGraph, TimedOp, Wait, WaitKind,
};
use crate::intervals::overlaps;
use crate::join::{JoinedOp, elapsed};

/// The driver stages a byte of a pageable copy within this time.
const STAGING_NS_PER_BYTE: u64 = 2;

/// What a stretch of the critical path was spent on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    /// A kernel ran.
    Compute,
    /// A copy or a memset ran.
    Copy,
    /// A communication kernel ran, after every rank had joined it.
    Communication,
    /// A launch call ran, an operation was about to start, or a wait was about to return.
    Launch,
    /// A thread did anything else.
    Host,
    /// The cause wasn't recorded.
    Unknown,
}

/// Whose time a [`Segment`] is.
#[derive(Clone, Copy)]
pub enum Owner<'a> {
    /// The operation's, which ran then.
    Op(JoinedOp<'a>),
    /// The operation's, which was ready and had not started.
    Queued(JoinedOp<'a>),
    /// That of this thread's current scope.
    Thread(ThreadId),
    /// Nobody's.
    Nobody,
}

/// A stretch of a critical path. It is never empty.
#[derive(Clone, Copy)]
pub struct Segment<'a> {
    /// The process that it lies in, which is another rank's if a collective waited for that.
    pub process: usize,
    /// Where it begins, on the clock of the process whose path this is.
    pub start_ns: i64,
    /// Where it ends, on the same clock.
    pub end_ns: i64,
    /// Subtract this from its times to get them on the clock of `process`.
    pub shift_ns: i64,
    /// What it was spent on.
    pub cause: Cause,
    /// Whose it is.
    pub owner: Owner<'a>,
}

/// What a critical path leads up to.
#[derive(Debug, Clone, Copy)]
pub enum PathEnd {
    /// The end of the process's trace.
    Trace,
    /// This moment on a thread.
    Thread(ThreadId, i64),
    /// The end of an operation that ends at this time.
    Op(i64),
}

#[derive(Clone, Copy)]
enum Position {
    /// On a thread, after this many of its waits.
    Host(ThreadId, usize),
    OpEnd(OpRef),
    OpStart(OpRef),
}

impl<'a> Graph<'a> {
    /// Visits the segments of the path that leads to `end` in one process, the latest first. They
    /// cover `window` exactly, which must not end after `end`.
    pub fn walk(
        &self,
        process: usize,
        end: PathEnd,
        window: (i64, i64),
        visit: impl FnMut(Segment<'a>),
    ) {
        let graph = &self.processes[process];
        let point = match end {
            PathEnd::Trace => Some(Point::Host(graph.main, graph.joined.end_ns)),
            PathEnd::Thread(thread, time_ns) => Some(Point::Host(thread, time_ns)),
            PathEnd::Op(end_ns) => graph.op_ending_at(end_ns).map(Point::Op),
        };
        let (floor_ns, now_ns) = window;
        let mut walker = Walker { job: self, process, graph, shift_ns: 0, floor_ns, now_ns, visit };
        let mut position = point.map(|point| graph.position_of(point));
        // A path visits no node twice, unless impossible times have made a cycle.
        let mut moves_left = self.processes.iter().map(ProcessGraph::node_count).sum::<usize>();
        while let Some(current) = position
            && walker.now_ns > floor_ns
            && moves_left > 0
        {
            position = match current {
                Position::Host(thread, waits) => walker.along_thread(thread, waits),
                Position::OpEnd(at) => Some(walker.along_op(at)),
                Position::OpStart(at) => walker.before_op(at),
            };
            moves_left -= 1;
        }
        walker.shift_ns = 0;
        walker.step(i64::MIN, Cause::Unknown, Owner::Nobody);
    }
}

impl ProcessGraph<'_> {
    fn node_count(&self) -> usize {
        let ops = self.streams.iter().map(|stream| 2 * stream.ops.len());
        ops.chain(self.threads.iter().map(|thread| thread.waits.len() + 1)).sum()
    }

    fn op_ending_at(&self, end_ns: i64) -> Option<OpRef> {
        (0..self.streams.len() as u32).find_map(|stream| {
            let count = self.ops_begun(stream, end_ns);
            // Operations of one stream can overlap, so it need not be the last to have begun.
            let mut latest = (0..count).rev().take(64).map(|position| OpRef { stream, position });
            latest.find(|&at| self.op(at).end_ns == end_ns)
        })
    }

    fn position_of(&self, point: Point) -> Position {
        match point {
            Point::Op(at) => Position::OpEnd(at),
            Point::Host(thread, time_ns) => {
                let waits = &self.threads[thread.index()].waits;
                Position::Host(thread, waits.partition_point(|wait| wait.end_ns <= time_ns))
            }
        }
    }

    /// The cause that arrived last for something that happened at `time_ns`, and when it did. Of
    /// several that arrived together it is the last, so an operation wins over a launch.
    #[inline]
    fn last_cause(
        &self,
        causes: impl Iterator<Item = Point>,
        time_ns: i64,
    ) -> Option<(Point, i64)> {
        causes.map(|cause| (cause, self.time_of(cause).min(time_ns))).max_by_key(|cause| cause.1)
    }

    pub(super) fn runs_on_cpu(&self, op: JoinedOp<'_>) -> bool {
        self.joined.device_kind(op.device()) == DeviceKind::Cpu
    }

    /// What the time from `ready_ns` to the start of an operation was spent on.
    fn delay_cause(&self, op: &TimedOp<'_>, ready_ns: i64) -> Cause {
        let is_prompt = |since_ns, extra_ns: u64| {
            elapsed(since_ns, op.start_ns) <= LONGEST_LATENCY_NS.saturating_add(extra_ns)
        };
        let explained = match (op.op.launch(), op.op.kind()) {
            _ if is_prompt(ready_ns, 0) => true,
            (None, _) => false,
            _ if self.runs_on_cpu(op.op) => true,
            (Some(launch), OpKind::Copy { bytes, .. }) if op.blocks(&launch) => {
                let staged = is_prompt(ready_ns, bytes.saturating_mul(STAGING_NS_PER_BYTE));
                return if staged { Cause::Copy } else { Cause::Unknown };
            }
            // The launch call was still running, as one that loads a module does.
            (Some(launch), _) => is_prompt(launch.end_ns(), 0),
        };
        if explained { Cause::Launch } else { Cause::Unknown }
    }

    /// What the rest of a wait was spent on, after its last cause arrived at `ready_ns`.
    fn tail_cause(&self, wait: &Wait, ready_ns: i64) -> Cause {
        let is_on_cpu =
            |cause: &Point| matches!(*cause, Point::Op(at) if self.runs_on_cpu(self.op(at).op));
        match wait.kind {
            WaitKind::Fork | WaitKind::Join | WaitKind::Free | WaitKind::Silent => Cause::Host,
            WaitKind::OwnCopy => Cause::Copy,
            WaitKind::OwnKernel | WaitKind::QueueFull => Cause::Launch,
            _ if self.causes_of_wait(wait).iter().any(is_on_cpu) => Cause::Launch,
            _ if elapsed(ready_ns, wait.end_ns) <= LONGEST_LATENCY_NS => Cause::Launch,
            _ => Cause::Unknown,
        }
    }
}

/// Its methods take times on the clock of the process that it is in.
struct Walker<'g, 'a, V> {
    job: &'g Graph<'a>,
    process: usize,
    graph: &'g ProcessGraph<'a>,
    shift_ns: i64,
    /// These two are on the clock of the process that it began in.
    floor_ns: i64,
    now_ns: i64,
    visit: V,
}

impl<'a, V: FnMut(Segment<'a>)> Walker<'_, 'a, V> {
    #[inline]
    fn local_now(&self) -> i64 {
        self.now_ns.saturating_sub(self.shift_ns)
    }

    /// Moves the cursor back to `time_ns`, if it is later than that.
    #[inline]
    fn step(&mut self, time_ns: i64, cause: Cause, owner: Owner<'a>) {
        let start_ns = time_ns.saturating_add(self.shift_ns).max(self.floor_ns);
        if start_ns < self.now_ns {
            let (process, shift_ns, end_ns) = (self.process, self.shift_ns, self.now_ns);
            (self.visit)(Segment { process, start_ns, end_ns, shift_ns, cause, owner });
            self.now_ns = start_ns;
        }
    }

    /// The same over time in which no timed operation is on the path, and another may have been.
    #[inline]
    fn step_idle(&mut self, time_ns: i64, cause: Cause, owner: Owner<'a>) {
        let graph = self.graph;
        if !graph.unknown.is_empty() {
            for (start_ns, end_ns) in overlaps(&graph.unknown, time_ns, self.local_now()).rev() {
                self.step(end_ns, cause, owner);
                self.step(start_ns, Cause::Unknown, Owner::Nobody);
            }
        }
        self.step(time_ns, cause, owner);
    }

    /// The same over a thread's time.
    #[inline]
    fn step_on_thread(&mut self, thread: ThreadId, time_ns: i64, cause: Cause) {
        let graph = self.graph;
        let borrowed = &graph.threads[thread.index()].borrowed;
        if !borrowed.is_empty() {
            for (start_ns, end_ns) in overlaps(borrowed, time_ns, self.local_now()).rev() {
                self.step_idle(end_ns, cause, Owner::Thread(thread));
                self.step_idle(start_ns, cause, Owner::Thread(graph.main));
            }
        }
        self.step_idle(time_ns, cause, Owner::Thread(thread));
    }

    /// Goes back over a thread's own work, which holds its launch calls.
    fn over_host_work(&mut self, thread: ThreadId, since_ns: i64) {
        let graph = self.graph;
        let calls = &graph.threads[thread.index()].calls;
        for &call in calls[..graph.calls_before(thread, self.local_now())].iter().rev() {
            let call = graph.call(call);
            if call.end_ns() <= since_ns || self.now_ns <= self.floor_ns {
                break;
            }
            if call.kind.expects_op() || call.kind == CallKind::Program {
                self.step_on_thread(thread, call.end_ns(), Cause::Host);
                self.step_on_thread(thread, call.start_ns.max(since_ns), Cause::Launch);
            }
        }
        self.step_on_thread(thread, since_ns, Cause::Host);
    }

    fn along_thread(&mut self, thread: ThreadId, waits: usize) -> Option<Position> {
        let graph = self.graph;
        let Some(wait) = graph.threads[thread.index()].waits[..waits].last() else {
            self.over_host_work(thread, graph.joined.start_ns);
            return None;
        };
        self.over_host_work(thread, wait.end_ns);
        let last = graph.last_cause(graph.causes_of_wait(wait).iter().copied(), wait.end_ns);
        let last = last.filter(|&(_, arrived_ns)| arrived_ns >= wait.start_ns);
        let ready_ns = last.map_or(wait.start_ns, |(_, arrived_ns)| arrived_ns);
        self.step_on_thread(thread, ready_ns, graph.tail_cause(wait, ready_ns));
        Some(last.map_or(Position::Host(thread, waits - 1), |(cause, _)| graph.position_of(cause)))
    }

    fn along_op(&mut self, at: OpRef) -> Position {
        let TimedOp { op, start_ns, .. } = self.graph.op(at);
        let cause = match op.kind() {
            OpKind::Copy { .. } | OpKind::Memset { .. } => Cause::Copy,
            _ if self.graph.communicates(op) => Cause::Communication,
            _ => Cause::Compute,
        };
        let Some(collective) = self.graph.streams[at.stream as usize].collective_at(at.position)
        else {
            self.step(start_ns, cause, Owner::Op(op));
            return Position::OpStart(at);
        };
        let ((process, last), joined_ns) = self.job.last_member(collective, self.process);
        self.step(joined_ns, cause, Owner::Op(op));
        let graph = &self.job.processes[process];
        let apart_ns = graph.joined.offset_ns.saturating_sub(self.graph.joined.offset_ns);
        (self.process, self.graph) = (process, graph);
        self.shift_ns = self.shift_ns.saturating_add(apart_ns);
        Position::OpStart(last)
    }

    fn before_op(&mut self, at: OpRef) -> Option<Position> {
        let (graph, op) = (self.graph, self.graph.op(at));
        let (cause, ready_ns) = graph.last_cause(graph.causes_of_op(at, &op), op.start_ns)?;
        self.step_idle(ready_ns, graph.delay_cause(&op, ready_ns), Owner::Queued(op.op));
        Some(graph.position_of(cause))
    }
}
