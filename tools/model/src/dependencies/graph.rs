//! The nodes and edges, and how to read them.

use std::ops::Range;

use kernscope_trace::{CallKind, DeviceId, HostMemory, OpKind, ThreadId};

use crate::join::{Joined, JoinedOp, Launch};

/// A GPU starts an operation that is ready, and wakes a thread that waits for it, well within this
/// time. A longer delay has some other cause. On a CPU it is the scheduler's.
pub(super) const LONGEST_LATENCY_NS: u64 = 500_000;
/// A device's times are taken to be on the host's clock to within this.
pub(super) const SKEW_NS: u64 = 20_000;

/// The dependencies of a whole job, whatever its filter by scope, step or time.
pub struct Graph<'a> {
    /// In the order of [`Job::processes`](crate::join::Job::processes).
    pub processes: Vec<ProcessGraph<'a>>,
    pub(super) collectives: Vec<Collective>,
}

/// The dependencies within one process. Times are on its clock.
pub struct ProcessGraph<'a> {
    pub(super) joined: &'a Joined,
    pub(super) streams: Vec<Stream>,
    /// By [`ThreadId`]. Never empty.
    pub(super) threads: Vec<Thread>,
    /// The thread that is taken to start the others, and to wait for everything at the end.
    pub(super) main: ThreadId,
    /// The threads that take turns with it.
    pub(super) helpers: Vec<ThreadId>,
    /// The causes of all waits. Each wait has a range of them.
    pub(super) causes: Vec<Point>,
    /// Sorted, disjoint intervals in which an operation that has no time may have been running.
    pub(super) unknown: Vec<(i64, i64)>,
    /// By [`JoinedOp::group`]: whether it is a communication kernel. Empty if none is.
    pub(super) communicates: Vec<bool>,
}

/// An operation's place in a [`ProcessGraph`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct OpRef {
    pub stream: u32,
    pub position: u32,
}

/// Where an edge comes from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Point {
    /// The end of an operation.
    Op(OpRef),
    /// A moment on a thread.
    Host(ThreadId, i64),
}

/// The timed operations of one stream, and the edges that lead to them from other streams.
#[derive(Debug, Default)]
pub(super) struct Stream {
    pub device: DeviceId,
    /// The thread that runs its kernels, if they have ranges inside them.
    pub thread: Option<ThreadId>,
    /// Indices among the device's operations, by start.
    pub ops: Vec<u32>,
    /// By position.
    pub edges: Vec<StreamEdge>,
    /// Sorted pairs of a position and an index in [`Graph::collectives`].
    pub collectives: Vec<(u32, u32)>,
}

/// Says that the operation at `position`, if the stream has one, waits for `source`.
#[derive(Debug, Clone, Copy)]
pub(super) struct StreamEdge {
    pub position: u32,
    pub source: OpRef,
    /// The call that made the stream wait. `None` if the edge is inferred from times.
    pub call: Option<u32>,
}

#[derive(Debug, Default)]
pub(super) struct Thread {
    /// Whether it is some [`Stream::thread`].
    pub runs_stream: bool,
    /// The indices of its calls, by start.
    pub calls: Vec<u32>,
    /// Sorted and disjoint.
    pub waits: Vec<Wait>,
    /// Sorted, disjoint intervals in which it has no scope, and works under the main thread's.
    pub borrowed: Vec<(i64, i64)>,
}

/// An interval in which a thread did nothing but wait. It is empty if its causes had all finished.
#[derive(Debug, Clone)]
pub(super) struct Wait {
    pub start_ns: i64,
    pub end_ns: i64,
    pub kind: WaitKind,
    /// In [`ProcessGraph::causes`].
    pub causes: Range<u32>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum WaitKind {
    /// A call that waits for a stream or a device.
    Synchronize,
    /// A call that waits for an event.
    Event,
    /// A call that returns when its own copy is done.
    OwnCopy,
    /// A call that returns when its own kernels are done.
    OwnKernel,
    /// A launch that waits for room in a full queue.
    QueueFull,
    /// A call that frees memory, which waits for the device first.
    Free,
    /// A thread waits for a device outside any call.
    Silent,
    /// A thread waits to be given work.
    Fork,
    /// A thread waits for others, or for everything at the end of the trace.
    Join,
}

/// One run of a collective. None of its members can make progress until the last has started.
#[derive(Debug)]
pub(super) struct Collective {
    /// Processes and their operations, by start on the job's clock.
    pub members: Vec<(usize, OpRef)>,
}

/// An operation with its times.
#[derive(Clone, Copy)]
pub(super) struct TimedOp<'a> {
    pub op: JoinedOp<'a>,
    pub start_ns: i64,
    pub end_ns: i64,
}

impl<'a> TimedOp<'a> {
    /// `None` for an envelope or an untimed operation, neither of which is a node.
    #[inline]
    pub fn new(op: JoinedOp<'a>) -> Option<Self> {
        if matches!(op.kind(), OpKind::Envelope) {
            return None;
        }
        Some(Self { op, start_ns: op.start_ns()?, end_ns: op.end_ns()? })
    }

    /// Whether its launch call had to wait for it.
    #[inline]
    pub fn blocks(&self, launch: &Launch) -> bool {
        if self.start_ns >= launch.end_ns() {
            return false;
        }
        let within = launch.start_ns <= self.start_ns && self.end_ns <= launch.end_ns();
        match (launch.kind, self.op.kind()) {
            (CallKind::BlockingCopy, _) => true,
            // The driver stages pageable memory during the call, even if the copy is asynchronous.
            (_, OpKind::Copy { host_memory: HostMemory::Pageable, .. }) => true,
            (CallKind::Program, _) => within,
            // A brief operation can finish before its launch returns by chance.
            _ => within && self.end_ns.abs_diff(self.start_ns) >= launch.duration_ns / 2,
        }
    }

    /// The moment during its launch call from which the device could run it.
    #[inline]
    pub fn submitted_ns(&self, launch: &Launch) -> i64 {
        if self.blocks(launch) {
            return launch.start_ns;
        }
        self.start_ns.clamp(launch.start_ns, launch.end_ns())
    }
}

impl Stream {
    /// The edges from other streams to the operation at `position`.
    #[inline]
    pub fn edges_to(&self, position: u32) -> &[StreamEdge] {
        let from = &self.edges[self.edges.partition_point(|edge| edge.position < position)..];
        &from[..from.partition_point(|edge| edge.position == position)]
    }

    /// The collective that the operation at `position` is a member of.
    #[inline]
    pub fn collective_at(&self, position: u32) -> Option<usize> {
        let found = self.collectives.binary_search_by_key(&position, |entry| entry.0).ok()?;
        Some(self.collectives[found].1 as usize)
    }
}

impl<'a> ProcessGraph<'a> {
    #[inline(always)]
    pub(super) fn op(&self, at: OpRef) -> TimedOp<'a> {
        let stream = &self.streams[at.stream as usize];
        let op =
            self.joined.unfiltered_op(stream.device, stream.ops[at.position as usize] as usize);
        TimedOp { op, start_ns: op.start_ns().unwrap_or(0), end_ns: op.end_ns().unwrap_or(0) }
    }

    /// The operations of one stream, in order.
    pub(super) fn stream_ops(&self, stream: u32) -> impl Iterator<Item = (OpRef, TimedOp<'a>)> {
        let positions = 0..self.streams[stream as usize].ops.len() as u32;
        positions.map(move |position| OpRef { stream, position }).map(
            #[inline(always)]
            |at| (at, self.op(at)),
        )
    }

    /// How many operations of a stream had begun by `time_ns`.
    pub(super) fn ops_begun(&self, stream: u32, time_ns: i64) -> u32 {
        let Stream { device, ops, .. } = &self.streams[stream as usize];
        let start_ns = |index: u32| self.joined.unfiltered_op(*device, index as usize).start_ns();
        ops.partition_point(|&index| start_ns(index) <= Some(time_ns)) as u32
    }

    /// Every operation, stream by stream.
    pub(super) fn ops(&self) -> impl Iterator<Item = (OpRef, TimedOp<'a>)> {
        (0..self.streams.len() as u32).flat_map(|stream| self.stream_ops(stream))
    }

    #[inline(always)]
    pub(super) fn call(&self, index: u32) -> Launch {
        self.joined.call_at(index as usize)
    }

    /// How many of the thread's calls began before `time_ns`.
    pub(super) fn calls_before(&self, thread: ThreadId, time_ns: i64) -> usize {
        let calls = &self.threads[thread.index()].calls;
        calls.partition_point(|&call| self.call(call).start_ns < time_ns)
    }

    /// From the end of the thread's last call that began before `time_ns` to the start of its next.
    pub(super) fn between_calls(&self, thread: ThreadId, time_ns: i64) -> (i64, i64) {
        let (calls, next) =
            (&self.threads[thread.index()].calls, self.calls_before(thread, time_ns));
        (
            calls[..next].last().map_or(i64::MIN, |&call| self.call(call).end_ns()),
            calls.get(next).map_or(i64::MAX, |&call| self.call(call).start_ns),
        )
    }

    #[inline]
    pub(super) fn time_of(&self, point: Point) -> i64 {
        match point {
            Point::Op(at) => self.op(at).end_ns,
            Point::Host(_, time_ns) => time_ns,
        }
    }

    /// What an operation's start depends on: its launch, the operation ahead of it, and events.
    #[inline]
    pub(super) fn causes_of_op(&self, at: OpRef, op: &TimedOp<'_>) -> impl Iterator<Item = Point> {
        let launch = op.op.launch().map(|call| Point::Host(call.thread, op.submitted_ns(&call)));
        let ahead = at.position.checked_sub(1).map(|position| Point::Op(OpRef { position, ..at }));
        let events = self.streams[at.stream as usize].edges_to(at.position);
        launch.into_iter().chain(ahead).chain(events.iter().map(|edge| Point::Op(edge.source)))
    }

    pub(super) fn causes_of_wait(&self, wait: &Wait) -> &[Point] {
        &self.causes[wait.causes.start as usize..wait.causes.end as usize]
    }

    /// Adds a wait in any order. [`Self::sort_waits`] must follow.
    pub(super) fn add_wait(
        &mut self,
        thread: ThreadId,
        (start_ns, end_ns): (i64, i64),
        kind: WaitKind,
        causes: impl IntoIterator<Item = Point>,
    ) {
        let first = self.causes.len() as u32;
        self.causes.extend(causes);
        let causes = first..self.causes.len() as u32;
        self.threads[thread.index()].waits.push(Wait { start_ns, end_ns, kind, causes });
    }

    /// Sorts each thread's waits. Of two that overlap, the later keeps what the earlier leaves.
    pub(super) fn sort_waits(&mut self) {
        for thread in &mut self.threads {
            thread.waits.sort_by_key(|wait| (wait.start_ns, wait.end_ns));
            let mut free_from = i64::MIN;
            thread.waits.retain_mut(|wait| {
                wait.start_ns = wait.start_ns.max(free_from);
                free_from = free_from.max(wait.end_ns);
                wait.start_ns <= wait.end_ns
            });
        }
    }

    /// Whether a kernel moves data between ranks.
    #[inline]
    pub(super) fn communicates(&self, op: JoinedOp<'_>) -> bool {
        self.communicates.get(op.group()).is_some_and(|&communicates| communicates)
    }
}

impl Graph<'_> {
    /// When a member of a collective began, on the job's clock.
    pub(super) fn member_start_ns(&self, (process, at): (usize, OpRef)) -> i64 {
        let graph = &self.processes[process];
        graph.op(at).start_ns.saturating_add(graph.joined.offset_ns)
    }

    /// The last member to start, and when it did on the clock of `process`.
    pub(super) fn last_member(&self, collective: usize, process: usize) -> ((usize, OpRef), i64) {
        let members = &self.collectives[collective].members;
        let last = members[members.len() - 1];
        (last, self.member_start_ns(last).saturating_sub(self.processes[process].joined.offset_ns))
    }
}
