//! Work that one thread does for another.
//!
//! A task is a handed-over scope or an outermost range. Its owner is the thread that called that
//! scope, or else the main thread. Nothing records that a thread blocks, so waits are inferred from
//! the owner's quiet intervals, in which it neither calls a back end nor begins or ends a range:
//!
//! - In the scope that it handed over, in an ancestor of that, or outside every scope, the owner
//!   waited for the tasks that end in the interval, if they fill half of it or the last ends with it.
//! - In another scope, such as one named `join`, it waited only if both are so, and the last task's
//!   thread doesn't simply carry on with more of the same.
//! - A handed-over task that it didn't wait for had to be done when it next returned to that scope.
//!
//! The same pass finds the [`silent_waits`] for devices.

use kernscope_trace::ThreadId;
use rustc_hash::FxHashMap;

use super::graph::{Point, ProcessGraph, WaitKind};
use super::silent_waits::{self, Drain, wakes_promptly};
use super::turns::{IDLE_NS, joins};
use crate::join::{ScopeNode, Task, elapsed};
use crate::timeline::Visitor;

/// A wait that is yet to be added to a graph.
pub(super) struct Link {
    thread: ThreadId,
    interval: (i64, i64),
    kind: WaitKind,
    causes: Vec<Point>,
}

#[derive(Clone, Copy)]
struct Owned {
    worker: ThreadId,
    task: Task,
    /// When the worker began its next task.
    next_ns: i64,
}

#[derive(Default)]
struct Owner {
    /// The tasks that have not ended yet, the first to end last.
    tasks: Vec<Owned>,
    /// By worker: the scope and the end of its last handed-over task that was not waited for.
    unjoined: FxHashMap<ThreadId, (ScopeNode, i64)>,
    /// The drains that have not happened yet, the first to happen last.
    drains: Vec<Drain>,
    /// How far the thread has been followed.
    seen_ns: i64,
}

impl Owner {
    /// Whether anything is to be settled by `time_ns`.
    #[inline]
    fn is_due(&self, time_ns: i64) -> bool {
        !self.unjoined.is_empty()
            || self.tasks.last().is_some_and(|owned| owned.task.end_ns <= time_ns)
            || self.drains.last().is_some_and(|drain| drain.earliest_ns() <= time_ns)
    }
}

/// Follows the owners' scopes, to find when they waited.
pub(super) struct Handoffs<'g> {
    graph: &'g ProcessGraph<'g>,
    /// By thread.
    owners: Vec<Owner>,
    links: Vec<Link>,
}

impl<'g> Handoffs<'g> {
    /// `None` if no thread has anything to wait for.
    pub fn new(graph: &'g ProcessGraph<'g>) -> Option<Self> {
        let (joined, log) = (graph.joined, &graph.joined.thread_log);
        let owner = || Owner { seen_ns: joined.start_ns, ..Owner::default() };
        let mut owners: Vec<_> = std::iter::repeat_with(owner).take(graph.threads.len()).collect();
        let mut links = Vec::new();
        for worker in (0..graph.threads.len() as u32).map(ThreadId) {
            // A thread that takes turns has its edges already, and so do a stream's kernels.
            if graph.helpers.contains(&worker) || graph.threads[worker.index()].runs_stream {
                continue;
            }
            let mut tasks = log.tasks(worker).to_vec();
            tasks.sort_unstable_by_key(|task| task.start_ns);
            for (index, &task) in tasks.iter().enumerate() {
                let caller = task.handed.and_then(|scope| log.caller(scope));
                let owner = caller.filter(|&c| c != worker || task.nested).unwrap_or(graph.main);
                if owner == worker {
                    continue;
                }
                let next_ns = tasks.get(index + 1).map_or(i64::MAX, |next| next.start_ns);
                owners[owner.index()].tasks.push(Owned { worker, task, next_ns });
                links.extend(fork(graph, owner, worker, &task));
            }
        }
        for (thread, drain) in silent_waits::candidates(graph) {
            owners[thread.index()].drains.push(drain);
        }
        for owner in &mut owners {
            owner.drains.sort_unstable_by_key(|drain| std::cmp::Reverse(drain.end_ns));
            owner.tasks.sort_unstable_by_key(|owned| std::cmp::Reverse(owned.task.end_ns));
        }
        owners.iter().any(|owner| owner.is_due(i64::MAX)).then_some(Self { graph, owners, links })
    }

    pub fn finish(mut self) -> Vec<Link> {
        for thread in 0..self.owners.len() {
            let (start_ns, end_ns) = (self.owners[thread].seen_ns, self.graph.joined.end_ns);
            self.stretch(ThreadId(thread as u32), ScopeNode::ROOT, start_ns, end_ns);
        }
        self.links
    }

    /// Takes an interval in which no range began or ended on `thread`.
    fn stretch(&mut self, thread: ThreadId, scope: ScopeNode, start_ns: i64, end_ns: i64) {
        self.join_tasks(thread, scope, start_ns, end_ns);
        let drains = &mut self.owners[thread.index()].drains;
        while let Some(drain) = drains.pop_if(|drain| drain.earliest_ns() <= end_ns) {
            let (after_ns, before_ns) = self.graph.between_calls(thread, drain.earliest_ns());
            let quiet = (after_ns.max(start_ns), before_ns.min(end_ns));
            if silent_waits::waited(quiet, drain) {
                let (interval, causes) =
                    ((quiet.0, drain.end_ns.min(quiet.1)), vec![Point::Op(drain.op)]);
                self.links.push(Link { thread, interval, kind: WaitKind::Silent, causes });
            }
        }
    }

    fn join_tasks(&mut self, thread: ThreadId, scope: ScopeNode, start_ns: i64, end_ns: i64) {
        let (graph, owner) = (self.graph, &mut self.owners[thread.index()]);
        let encloses = |inner| graph.joined.scopes.common_ancestor(scope, inner) == scope;
        let mut link = |interval, causes| {
            self.links.push(Link { thread, interval, kind: WaitKind::Join, causes });
        };
        let done = owner.unjoined.extract_if(|_, (handed, _)| encloses(*handed));
        let done: Vec<_> = done.map(|(worker, (_, end_ns))| Point::Host(worker, end_ns)).collect();
        if !done.is_empty() {
            link((start_ns, start_ns), done);
        }

        while let Some(first) = owner.tasks.last().filter(|first| first.task.end_ns <= end_ns) {
            let first_end_ns = first.task.end_ns;
            let (after_ns, before_ns) = graph.between_calls(thread, first_end_ns);
            let quiet = (after_ns.max(start_ns), before_ns.min(end_ns));
            // A task that ends during a call is taken alone, and was not waited for.
            let until_ns = if quiet.0 < first_end_ns { quiet.1 } else { first_end_ns };
            let kept = owner.tasks.partition_point(|owned| owned.task.end_ns > until_ns);
            let ended = owner.tasks.split_off(kept);
            let work =
                ended.iter().map(|o| (o.worker, o.task.start_ns.max(quiet.0), o.task.end_ns));
            let waits = joins(work.collect());
            let is_free = encloses(ended[0].task.handed.unwrap_or(ScopeNode::ROOT));
            if quiet.0 < first_end_ns && waited(quiet, &ended[0], &waits, is_free) {
                waits.into_iter().for_each(|(interval, causes)| link(interval, causes));
                continue;
            }
            for Owned { worker, task, .. } in ended.into_iter().rev() {
                owner.unjoined.extend(task.handed.map(|handed| (worker, (handed, task.end_ns))));
            }
        }
    }
}

/// Whether a thread spent a quiet interval in `waits`. `last` is the last of their tasks to end, and
/// `is_free` says that the thread had no scope of its own to work in.
fn waited(
    quiet: (i64, i64),
    last: &Owned,
    waits: &[((i64, i64), Vec<Point>)],
    is_free: bool,
) -> bool {
    let covered_ns: u64 = waits.iter().map(|((start, end), _)| elapsed(*start, *end)).sum();
    let fills_half = covered_ns >= elapsed(quiet.0, quiet.1) / 2;
    let ends_together = wakes_promptly(covered_ns, elapsed(last.task.end_ns, quiet.1));
    if is_free {
        return fills_half || ends_together;
    }
    fills_half && ends_together && (last.next_ns >= quiet.1 || last.task.start_ns <= quiet.0)
}

/// The worker's wait to be given a task, if it was idle before that.
fn fork(graph: &ProcessGraph<'_>, owner: ThreadId, worker: ThreadId, task: &Task) -> Option<Link> {
    let idle_since_ns = task.idle_since_ns.max(graph.between_calls(worker, task.start_ns).0);
    (elapsed(idle_since_ns, task.start_ns) >= IDLE_NS).then(|| Link {
        thread: worker,
        interval: (idle_since_ns.max(graph.joined.start_ns), task.start_ns),
        kind: WaitKind::Fork,
        causes: vec![Point::Host(owner, task.start_ns)],
    })
}

impl Visitor for Handoffs<'_> {
    const ONLY_RANGES: bool = true;

    #[inline]
    fn current(&mut self, thread: ThreadId, scope: ScopeNode, start_ns: i64, end_ns: i64) {
        let Some(owner) = self.owners.get_mut(thread.index()) else { return };
        let seen_ns = std::mem::replace(&mut owner.seen_ns, end_ns);
        if !owner.is_due(end_ns) {
            return;
        }
        if seen_ns < start_ns {
            self.stretch(thread, ScopeNode::ROOT, seen_ns, start_ns);
        }
        self.stretch(thread, scope, start_ns, end_ns);
    }
}

/// Adds what [`Handoffs`] found to its graph.
pub(super) fn add(graph: &mut ProcessGraph<'_>, links: Vec<Link>) {
    for Link { thread, interval, kind, causes } in links {
        graph.add_wait(thread, interval, kind, causes);
    }
}
