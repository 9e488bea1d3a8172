//! Adding up host time by scope, in memory that doesn't grow with the number of ranges.

use kernscope_trace::{Entry, SpanKind, ThreadId};

use super::filter::Windows;
use super::thread_log::ThreadLog;
use super::work::HostWork;
use super::{Histogram, ScopeNode, elapsed};
use crate::table::slot;
use crate::timeline::{Argument, Arrivals, Declared, Mark, Range, Span, Visitor};

/// What the host did in one scope, not counting its children.
#[derive(Debug, Default, Clone, PartialEq, Eq)]
pub struct HostTotals {
    /// How often it was called.
    pub calls: u64,
    /// How long it was a thread's current scope, added over threads. For a framework's operator,
    /// how long it ran, children included.
    pub self_ns: u64,
    /// How long its futures and movable ranges lasted, running or not.
    pub alive_ns: u64,
    /// How many marks have this path.
    pub marks: u64,
    /// How many of its ranges were open when the trace ended.
    pub open: u64,
    /// How long each call lasted, children included. Of a future, this is only the first poll.
    calls_ns: Histogram,
    /// How long each future was alive.
    futures_ns: Histogram,
}

impl HostTotals {
    /// How long each call lasted, children included. If the scope is a future's, its time alive.
    pub fn call_times(&self) -> &Histogram {
        if self.futures_ns.count() > 0 { &self.futures_ns } else { &self.calls_ns }
    }

    #[inline(always)]
    fn add_call(&mut self, start_ns: i64, end_ns: i64) {
        self.calls += 1;
        self.calls_ns.add(elapsed(start_ns, end_ns));
    }

    /// Counts one run of a framework's operator, as far as it lies in `windows`.
    pub(super) fn add_run(&mut self, windows: &Windows, start_ns: i64, end_ns: i64) {
        if windows.contains(start_ns) {
            self.add_call(start_ns, end_ns);
        }
        self.self_ns = self.self_ns.saturating_add(windows.overlap_ns(start_ns, end_ns));
    }
}

/// Adds up the host's timeline by scope, and collects the ranges that mark steps.
#[derive(Debug, Default)]
pub(super) struct HostTimer {
    windows: Windows,
    /// By scope. It may be shorter than the tree.
    pub totals: Vec<HostTotals>,
    pub work: HostWork,
    pub step_ranges: Vec<Range>,
    pub thread_log: ThreadLog,
    pub arrivals: Arrivals,
}

impl HostTimer {
    /// A timer that counts only what lies in `windows`.
    pub fn within(windows: Windows) -> Self {
        Self { windows, ..Self::default() }
    }
}

impl Visitor for HostTimer {
    #[inline(always)]
    fn begin(&mut self, range: &Range) {
        self.thread_log.begin(range);
        self.arrivals.note(range.thread, range.start_ns);
    }

    #[inline(always)]
    fn current(&mut self, _: ThreadId, scope: ScopeNode, start_ns: i64, end_ns: i64) {
        let total = &mut slot(&mut self.totals, scope.index()).self_ns;
        *total = total.saturating_add(self.windows.overlap_ns(start_ns, end_ns));
    }

    #[inline(always)]
    fn range(&mut self, range: &Range, _: &[Argument]) {
        let totals = slot(&mut self.totals, range.scope.index());
        if range.entry == Entry::Call && self.windows.contains(range.start_ns) {
            totals.add_call(range.start_ns, range.end_ns);
        }
        totals.open += u64::from(range.unfinished);
        self.thread_log.end(range);
        self.arrivals.note(range.thread, range.end_ns);
        if range.step.is_some() {
            self.step_ranges.push(*range);
        }
    }

    #[inline]
    fn span(&mut self, span: &Span) {
        let totals = slot(&mut self.totals, span.scope.index());
        if self.windows.contains(span.start_ns) {
            match span.kind {
                SpanKind::Movable => totals.add_call(span.start_ns, span.end_ns),
                // Its first poll has counted as its call.
                SpanKind::Future => totals.futures_ns.add(elapsed(span.start_ns, span.end_ns)),
            }
        }
        let alive_ns = self.windows.overlap_ns(span.start_ns, span.end_ns);
        totals.alive_ns = totals.alive_ns.saturating_add(alive_ns);
    }

    #[inline]
    fn work(&mut self, declared: &Declared) {
        if self.windows.contains(declared.time_ns) {
            self.work.add(declared);
        }
    }

    #[inline]
    fn mark(&mut self, mark: &Mark, _: &[Argument]) {
        let is_counted = self.windows.contains(mark.time_ns);
        slot(&mut self.totals, mark.scope.index()).marks += u64::from(is_counted);
    }
}
