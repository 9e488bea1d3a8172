//! Which call of a scope a launch was made for.

use std::cell::{Cell, OnceCell};

use kernscope_trace::{Entry, ThreadId};
use rustc_hash::FxHashMap;

use super::{Argument, Range, Visitor};
use crate::join::{Joined, ScopeNode, elapsed};
use crate::packed::{PackedTable, from_signed, to_signed};
use crate::table::gallop_by_index;

/// A search for a call that is still open on another thread looks back over this many calls.
const SEARCHED_CALLS: usize = 16;

/// When each scope was called, which tells two calls in a row from one long call.
///
/// Pass it every range of a process, whatever the filter. It keeps a few bytes for each call of a
/// scope that has device operations under it, and nothing for other ranges.
#[derive(Debug)]
pub struct ScopeCalls {
    /// By node. `None` for a scope with no operations under it.
    scopes: Vec<Option<Box<CallsOfScope>>>,
}

#[derive(Debug, Default)]
struct CallsOfScope {
    by_thread: FxHashMap<ThreadId, CallsOnThread>,
    /// The calls of all threads by start. It is built only if several threads call the scope and
    /// it is also handed over.
    merged: OnceCell<Vec<ScopeCall>>,
}

#[derive(Debug, Default)]
struct CallsOnThread {
    /// Starts and lengths, in order.
    times: PackedTable<2>,
    /// Where the last search ended. Launches are looked up nearly in order.
    cursor: Cell<usize>,
}

/// One call of a scope.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct ScopeCall {
    pub thread: ThreadId,
    pub start_ns: i64,
    pub end_ns: i64,
}

impl ScopeCall {
    #[inline]
    fn new(thread: ThreadId, [start, length]: [u64; 2]) -> Self {
        let start_ns = to_signed(start);
        Self { thread, start_ns, end_ns: start_ns.saturating_add_unsigned(length) }
    }
}

impl ScopeCalls {
    /// An empty table for the process `joined`.
    pub fn new(joined: &Joined) -> Self {
        let mut scopes: Vec<_> = joined.scopes.nodes().map(|_| None).collect();
        for scope in joined.scopes_with_ops() {
            for node in joined.scopes.ancestors(scope) {
                if scopes[node.index()].is_some() {
                    break;
                }
                scopes[node.index()] = Some(Box::default());
            }
        }
        Self { scopes }
    }

    /// The call of `scope` that a launch at `time_ns` on `thread` was made for.
    ///
    /// It is the thread's own call if one was open. Otherwise the scope was handed over or inferred,
    /// and the trace doesn't say from which call. It is then taken to be the latest call that was
    /// open on any thread, or if none was, the latest that had begun.
    #[inline]
    pub(super) fn find(
        &self,
        scope: ScopeNode,
        thread: ThreadId,
        time_ns: i64,
    ) -> Option<ScopeCall> {
        let calls = self.scopes[scope.index()].as_ref()?;
        if calls.by_thread.len() == 1 {
            let (&only, calls) = calls.by_thread.iter().next()?;
            return calls.latest(only, time_ns);
        }
        let is_open = |call: &ScopeCall| time_ns <= call.end_ns;
        let own = calls.by_thread.get(&thread).and_then(|calls| calls.latest(thread, time_ns));
        own.filter(is_open).or_else(|| {
            let merged = calls.merged();
            let begun = &merged[..merged.partition_point(|call| call.start_ns <= time_ns)];
            begun.iter().rev().take(SEARCHED_CALLS).copied().find(is_open).or(begun.last().copied())
        })
    }
}

impl Visitor for ScopeCalls {
    #[inline]
    fn range(&mut self, range: &Range, _: &[Argument]) {
        if range.entry != Entry::Resume
            && let Some(calls) = &mut self.scopes[range.scope.index()]
        {
            let times = &mut calls.by_thread.entry(range.thread).or_default().times;
            // Ranges come by end, so a call that re-entered its own scope follows the inner calls.
            while times.last().is_some_and(|inner| to_signed(inner[0]) > range.start_ns) {
                times.pop();
            }
            times.push([from_signed(range.start_ns), elapsed(range.start_ns, range.end_ns)]);
        }
    }
}

impl CallsOfScope {
    fn merged(&self) -> &[ScopeCall] {
        self.merged.get_or_init(|| {
            let mut all = Vec::new();
            for (&thread, calls) in &self.by_thread {
                all.extend(calls.times.iter().map(|times| ScopeCall::new(thread, times)));
            }
            all.sort_unstable_by_key(|call| (call.start_ns, call.thread, call.end_ns));
            all
        })
    }
}

impl CallsOnThread {
    /// The last call to begin at or before `time_ns`.
    #[inline]
    fn latest(&self, thread: ThreadId, time_ns: i64) -> Option<ScopeCall> {
        let has_begun = |at| to_signed(self.times.get(at)[0]) <= time_ns;
        let begun = gallop_by_index(self.times.len(), self.cursor.get(), has_begun);
        self.cursor.set(begun);
        Some(ScopeCall::new(thread, self.times.get(begun.checked_sub(1)?)))
    }
}
