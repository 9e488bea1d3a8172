//! Threads that take turns with the main thread, as PyTorch's does for the backward pass.
//!
//! Another tool's trace has no handed-over scopes. There, a helper is a thread that launches most of
//! its work outside every scope of its own, onto a stream that the main thread uses too. The main
//! thread is taken to wait while a helper launches kernels between two of its calls.
//!
//! Any other thread that has no ranges, and whose launches have inferred scopes, is a runtime's
//! dispatcher, such as XLA's. It is taken to launch when the main thread asks it to, or when the
//! program before has ended.

use std::collections::BTreeSet;

use kernscope_trace::{CallKind, Producer, ThreadId};

use super::graph::{OpRef, Point, ProcessGraph, WaitKind};
use crate::intervals::{overlaps, union};
use crate::join::{Joined, Launch, ScopeNode, elapsed};

/// A thread that pauses for less than this between two tasks was not waiting to be given the second.
pub(super) const IDLE_NS: u64 = 50_000;
/// XLA's pool begins a program within this time of the end of the one that it waited for.
const RELEASE_NS: u64 = 1_000_000;

impl ProcessGraph<'_> {
    /// Whether a runtime's own thread made this launch for the main thread.
    pub(super) fn dispatches(&self, launch: &Launch) -> bool {
        // Only a trace with scopes has inferred launches, but XLA's pool runs programs in any.
        let is_xla =
            launch.kind == CallKind::Program && self.joined.process.made_by() == Producer::Xla;
        (launch.inferred || is_xla && self.is_xla_worker(launch.thread))
            && launch.thread != self.main
            && !self.helpers.contains(&launch.thread)
            && self.joined.thread_log.extent(launch.thread).is_none()
    }

    /// Whether a thread of a framework's made this launch while it worked for the main thread.
    pub(super) fn helps_main(&self, launch: &Launch) -> bool {
        // The importer nests the ranges of PyTorch's backward thread under the main thread's, so a
        // compiled backward graph's launches have a scope, and their thread is no helper.
        let Joined { scopes, thread_log, .. } = self.joined;
        let is_nested = || {
            let mut callers = scopes.ancestors(launch.scope).map(|scope| thread_log.caller(scope));
            callers.any(|caller| caller == Some(self.main))
        };
        launch.thread != self.main
            && (self.helpers.contains(&launch.thread)
                || self.joined.process.imported && is_nested())
    }

    /// If XLA's pool began a program just as a thunk ended, that thunk. A program that the main
    /// thread dispatches ahead of time waits for the results of the one before it.
    fn op_that_released(&self, launch: &Launch) -> Option<OpRef> {
        let streams = (0..self.streams.len() as u32).filter(|_| self.is_xla_worker(launch.thread));
        let latest = streams.filter_map(|stream| {
            let position =
                self.ops_begun(stream, launch.start_ns.saturating_sub(1)).checked_sub(1)?;
            Some(OpRef { stream, position })
        });
        let ended = latest.filter(|&at| self.op(at).end_ns <= launch.start_ns);
        let last = ended.max_by_key(|&at| self.op(at).end_ns)?;
        (elapsed(self.op(last).end_ns, launch.start_ns) <= RELEASE_NS).then_some(last)
    }

    pub(super) fn is_xla_worker(&self, thread: ThreadId) -> bool {
        self.joined
            .threads
            .get(thread.index())
            .is_some_and(|thread| thread.name.starts_with("tf_XLA"))
    }
}

/// Adds the waits of helpers and dispatchers, and the main thread's for helpers.
pub(super) fn add(graph: &mut ProcessGraph<'_>) {
    add_turns(graph);
    if !graph.joined.process.imported {
        return;
    }
    for thread in (0..graph.threads.len() as u32).map(ThreadId) {
        let mut idle_since = graph.joined.start_ns;
        for position in 0..graph.threads[thread.index()].calls.len() {
            let call = graph.call(graph.threads[thread.index()].calls[position]);
            if call.has_ops
                && elapsed(idle_since, call.start_ns) >= IDLE_NS
                && graph.dispatches(&call)
            {
                let earlier = graph.op_that_released(&call).map(Point::Op);
                let cause = earlier.unwrap_or(Point::Host(graph.main, call.start_ns));
                graph.add_wait(thread, (idle_since, call.start_ns), WaitKind::Fork, [cause]);
            }
            idle_since = call.end_ns();
        }
    }
}

/// Adds the waits on both sides of each turn.
fn add_turns(graph: &mut ProcessGraph<'_>) {
    let launching = graph.threads.iter().filter(|thread| !thread.calls.is_empty());
    if !graph.joined.process.imported || launching.count() < 2 {
        return;
    }
    let (main, mut all) = (graph.main, Vec::new());
    graph.helpers = helpers(graph);
    for helper in graph.helpers.clone() {
        let turns = turns_of(graph, helper);
        for &(start_ns, end_ns) in &turns {
            let idle_since = graph.between_calls(helper, start_ns).0.max(graph.joined.start_ns);
            let cause = Point::Host(main, start_ns);
            graph.add_wait(helper, (idle_since.min(start_ns), start_ns), WaitKind::Fork, [cause]);
            all.push((helper, start_ns, end_ns));
        }
        graph.threads[helper.index()].borrowed = outside_own_ranges(graph, helper, &turns);
    }
    for (interval, causes) in joins(all) {
        graph.add_wait(main, interval, WaitKind::Join, causes);
    }
}

/// The waits of a thread for these intervals of other threads: one for each stretch that they cover.
pub(super) fn joins(mut work: Vec<(ThreadId, i64, i64)>) -> Vec<((i64, i64), Vec<Point>)> {
    work.sort_unstable_by_key(|&(_, start_ns, _)| start_ns);
    let mut joins: Vec<((i64, i64), Vec<Point>)> = Vec::new();
    for (thread, start_ns, end_ns) in work {
        let cause = Point::Host(thread, end_ns);
        match joins.last_mut() {
            Some((interval, causes)) if start_ns < interval.1 => {
                interval.1 = interval.1.max(end_ns);
                causes.push(cause);
            }
            _ => joins.push(((start_ns, end_ns), vec![cause])),
        }
    }
    joins
}

fn helpers(graph: &ProcessGraph<'_>) -> Vec<ThreadId> {
    #[derive(Default, Clone)]
    struct Launches {
        streams: BTreeSet<u32>,
        scoped: u64,
        unscoped: u64,
    }
    let mut threads = vec![Launches::default(); graph.threads.len()];
    for (at, op) in graph.ops() {
        let Some(launch) = op.op.launch() else { continue };
        let thread = &mut threads[launch.thread.index()];
        thread.streams.insert(at.stream);
        if launch.inferred || launch.scope == ScopeNode::ROOT {
            thread.unscoped += 1;
        } else {
            thread.scoped += 1;
        }
    }
    let helps = |&id: &ThreadId| {
        let (thread, main) = (&threads[id.index()], &threads[graph.main.index()]);
        id != graph.main
            && thread.unscoped > thread.scoped
            && !thread.streams.is_disjoint(&main.streams)
    };
    (0..threads.len() as u32).map(ThreadId).filter(helps).collect()
}

/// Each run of the helper's calls that launches a kernel and that no call of the main thread breaks.
fn turns_of(graph: &ProcessGraph<'_>, helper: ThreadId) -> Vec<(i64, i64)> {
    let (mut turns, mut rest) = (Vec::new(), &graph.threads[helper.index()].calls[..]);
    while let Some(&first) = rest.first() {
        let first = graph.call(first);
        let (free_from, free_until) = graph.between_calls(graph.main, first.start_ns);
        let count = rest.partition_point(|&call| graph.call(call).start_ns < free_until).max(1);
        let run;
        (run, rest) = rest.split_at(count);
        let launches =
            |&call: &u32| matches!(graph.call(call).kind, CallKind::Kernel | CallKind::Program);
        let end_ns = graph.call(run[count - 1]).end_ns().min(free_until);
        if free_from <= first.start_ns && first.start_ns < end_ns && run.iter().any(launches) {
            turns.push((first.start_ns, end_ns));
        }
    }
    turns
}

/// The parts of `turns` in which the helper has no range open.
fn outside_own_ranges(
    graph: &ProcessGraph<'_>,
    helper: ThreadId,
    turns: &[(i64, i64)],
) -> Vec<(i64, i64)> {
    let tasks = graph.joined.thread_log.tasks(helper);
    let ranges = union(tasks.iter().map(|task| (task.start_ns, task.end_ns)).collect());
    let mut outside = Vec::new();
    for &(mut from_ns, end_ns) in turns {
        for range in overlaps(&ranges, from_ns, end_ns) {
            outside.push((from_ns, range.0));
            from_ns = range.1;
        }
        outside.push((from_ns, end_ns));
    }
    union(outside)
}
