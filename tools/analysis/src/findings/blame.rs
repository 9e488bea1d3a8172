//! A second pass that finds what the host was doing at certain times.

use std::cell::Cell;

use kernscope_model::join::{Joined, OperatorNode, ScopeNode};
use kernscope_model::timeline::{OperatorRun, Visitor};
use kernscope_trace::{SiteKind, ThreadId};
use rustc_hash::FxHashMap;

use super::dominant_scope;
use crate::stats::{add, length, sum};

/// An interval, and the thread that is to explain it.
#[derive(Debug, Clone, Copy)]
pub(super) struct ThreadInterval {
    pub start_ns: i64,
    pub end_ns: i64,
    pub thread: ThreadId,
}

/// What the host did during some intervals.
pub(super) struct IntervalQuery<'a> {
    joined: &'a Joined,
    /// By start and by end.
    intervals: Vec<ThreadInterval>,
    /// The last result of [`Self::count_ended_by`], which is usually the next one too.
    last_ended: Cell<usize>,
    /// By node: time as the current scope of the thread asked about, and of any other.
    own_ns: Vec<u64>,
    others_ns: Vec<u64>,
    /// By scope and path: time in operators with their children, on the thread asked about.
    operators_ns: FxHashMap<(ScopeNode, OperatorNode), u64>,
}

impl<'a> IntervalQuery<'a> {
    pub fn new(joined: &'a Joined, intervals: Vec<ThreadInterval>) -> Self {
        let zeros = vec![0; joined.host.len()];
        let operators_ns = FxHashMap::default();
        Self {
            joined,
            intervals,
            last_ended: Cell::new(0),
            own_ns: zeros.clone(),
            others_ns: zeros,
            operators_ns,
        }
    }

    pub fn total_ns(&self) -> u64 {
        sum(self.intervals.iter().map(|interval| length(interval.start_ns, interval.end_ns)))
    }

    /// How many of the intervals end by `time_ns`.
    #[inline]
    fn count_ended_by(&self, time_ns: i64) -> usize {
        let has_ended = |interval: &ThreadInterval| interval.end_ns <= time_ns;
        let (before, after) = self.intervals.split_at(self.last_ended.get());
        if !before.last().is_none_or(has_ended) || after.first().is_some_and(has_ended) {
            self.last_ended.set(self.intervals.partition_point(has_ended));
        }
        self.last_ended.get()
    }

    /// For each of the intervals that `start_ns..end_ns` overlaps, its thread and the overlap.
    fn overlaps(&self, start_ns: i64, end_ns: i64) -> impl Iterator<Item = (ThreadId, u64)> {
        self.intervals[self.count_ended_by(start_ns)..]
            .iter()
            .take_while(move |interval| interval.start_ns < end_ns)
            .map(move |q| (q.thread, length(q.start_ns.max(start_ns), q.end_ns.min(end_ns))))
    }

    fn own_overlap(&self, thread: ThreadId, start_ns: i64, end_ns: i64) -> u64 {
        sum(self.overlaps(start_ns, end_ns).filter(|(asked, _)| *asked == thread).map(|o| o.1))
    }

    /// Counts a time in which `scope` was the thread's current one. Returns the start of the next
    /// interval, before which the thread's later scopes don't matter.
    fn add_current(
        &mut self,
        thread: ThreadId,
        scope: ScopeNode,
        start_ns: i64,
        end_ns: i64,
    ) -> i64 {
        let own_ns = self.own_overlap(thread, start_ns, end_ns);
        let all_ns = sum(self.overlaps(start_ns, end_ns).map(|overlap| overlap.1));
        let scope = self.joined.selection.fold(scope);
        if scope != ScopeNode::ROOT {
            add(&mut self.own_ns[scope.index()], own_ns);
            add(&mut self.others_ns[scope.index()], all_ns - own_ns);
        }
        let next = self.count_ended_by(end_ns);
        self.intervals.get(next).map_or(i64::MAX, |interval| interval.start_ns)
    }

    /// The intervals' time by scope. Where their own threads were outside every scope, as a worker
    /// is before it is given work, it is shared out among the scopes of the other threads.
    pub fn by_scope(&self) -> Vec<u64> {
        let mut by_scope = self.own_ns.clone();
        let unexplained_ns = self.total_ns().saturating_sub(sum(by_scope.iter().copied()));
        let others_ns = sum(self.others_ns.iter().copied());
        let scale = (unexplained_ns as f64 / self.total_ns().max(others_ns).max(1) as f64).min(1.0);
        for (total, &time_ns) in by_scope.iter_mut().zip(&self.others_ns) {
            add(total, (time_ns as f64 * scale) as u64);
        }
        by_scope[ScopeNode::ROOT.index()] =
            self.total_ns().saturating_sub(sum(by_scope.iter().copied()));
        by_scope
    }

    /// The scope most to blame, and the time that it explains.
    pub fn dominant_scope(&self) -> (ScopeNode, u64) {
        dominant_scope(&self.joined.scopes, &self.by_scope())
    }

    /// By scope and name: time in operators less their children.
    fn operator_self_times(&self) -> FxHashMap<(ScopeNode, &'a str), i128> {
        let tree = &self.joined.operators;
        let mut times: FxHashMap<_, i128> = FxHashMap::default();
        for (&(scope, operator), &time_ns) in &self.operators_ns {
            *times.entry((scope, tree.name(operator))).or_default() += i128::from(time_ns);
            let parent = tree.parent(operator);
            if tree.site(parent).kind == SiteKind::Operator {
                *times.entry((scope, tree.name(parent))).or_default() -= i128::from(time_ns);
            }
        }
        times
    }

    /// The API function or operator under `scope` that took the most of the intervals, and its time.
    pub fn activity(&self, scope: ScopeNode) -> Option<(&'a str, u64)> {
        let tree = &self.joined.scopes;
        let within = |node: ScopeNode| tree.common_ancestor(node, scope) == scope;
        let (mut calls, mut operators) = (FxHashMap::default(), FxHashMap::default());
        for call in self.joined.calls() {
            let time_ns = self.own_overlap(call.thread, call.start_ns, call.end_ns());
            if time_ns > 0 && within(call.scope) {
                add(calls.entry(self.joined.string(call.api)).or_default(), time_ns);
            }
        }
        for ((_, name), time_ns) in
            self.operator_self_times().into_iter().filter(|(key, _)| within(key.0))
        {
            add(operators.entry(name).or_default(), time_ns.try_into().unwrap_or(0));
        }
        // An operator's time holds that of its calls, and a call says more.
        let calls = calls.into_iter().map(|(name, ns): (_, u64)| (ns.saturating_mul(2), name, ns));
        let (_, name, time_ns) =
            calls.chain(operators.into_iter().map(|(name, ns)| (ns, name, ns))).max()?;
        Some((name, time_ns))
    }
}

/// Answers one process's queries from its timeline.
pub(crate) struct QueryVisitor<'a> {
    queries: Vec<IntervalQuery<'a>>,
    /// By thread: no query cares what the thread does before this time.
    skip_until_ns: Vec<i64>,
}

impl<'a> QueryVisitor<'a> {
    pub(super) fn new(joined: &'a Joined, queries: Vec<IntervalQuery<'a>>) -> Self {
        Self { queries, skip_until_ns: vec![i64::MIN; joined.threads.len()] }
    }

    pub fn has_queries(&self) -> bool {
        !self.queries.is_empty()
    }

    pub(super) fn finish(self) -> Vec<IntervalQuery<'a>> {
        self.queries
    }
}

impl Visitor for QueryVisitor<'_> {
    #[inline]
    fn current(&mut self, thread: ThreadId, scope: ScopeNode, start_ns: i64, end_ns: i64) {
        if let Some(skip_until_ns) = self.skip_until_ns.get_mut(thread.index())
            && end_ns > *skip_until_ns
        {
            let queries = self.queries.iter_mut();
            let next_starts =
                queries.map(|query| query.add_current(thread, scope, start_ns, end_ns));
            *skip_until_ns = next_starts.min().unwrap_or(i64::MAX);
        }
    }

    fn operator(&mut self, run: &OperatorRun) {
        for query in &mut self.queries {
            let time_ns = query.own_overlap(run.thread, run.start_ns, run.end_ns);
            if time_ns > 0 {
                add(query.operators_ns.entry((run.scope, run.operator)).or_default(), time_ns);
            }
        }
    }
}
