//! Finding the steps that were open at a given time, on one thread or in the whole process.

use std::collections::{BTreeMap, BTreeSet};
use std::ops;

use kernscope_trace::ThreadId;

use super::Step;
use crate::join::ScopeNode;
use crate::packed::{PackedTable, from_signed, to_signed};
use crate::table::gallop_by_index;
use crate::timeline::Range;

/// At one time, a launch is counted in at most this many series: those whose steps began last.
/// The bound keeps the index linear in the number of steps.
const MAX_OPEN_SERIES: usize = 32;

#[derive(Debug, Default)]
pub(in crate::join) struct StepIndex {
    threads: ThreadRanges,
    open: OpenSteps,
}

/// Where a moment of one thread lies in the two tables of a [`StepIndex`].
#[derive(Debug, Default, Clone, Copy)]
pub(super) struct Place {
    pub thread: ThreadId,
    pub time_ns: i64,
    /// How many of the [`ThreadRanges`] are of an earlier thread or had begun.
    pub ranges: usize,
    /// How many times the [`OpenSteps`] had changed.
    pub changes: usize,
}

impl StepIndex {
    /// Indexes the steps at `indices`, of which `ranges` are the parts.
    #[inline]
    pub(super) fn new(steps: &[Step], indices: ops::Range<usize>, ranges: Vec<StepRange>) -> Self {
        Self { threads: ThreadRanges::new(ranges), open: OpenSteps::new(steps, indices) }
    }

    /// The search is quick if `near` is a nearby place of the same thread.
    #[inline]
    pub(super) fn place(&self, thread: ThreadId, time_ns: i64, near: Place) -> Place {
        let (ranges, changes) = (&self.threads, &self.open.changes);
        let has_begun = |at| {
            let range = ranges.get(at);
            (range.thread, range.start_ns) <= (thread, time_ns)
        };
        let has_passed = |at| to_signed(changes.get(at)[0]) <= time_ns;
        Place {
            thread,
            time_ns,
            ranges: gallop_by_index(ranges.0.len(), near.ranges, has_begun),
            changes: gallop_by_index(changes.len(), near.changes, has_passed),
        }
    }

    /// The steps that the thread was in, innermost first.
    #[inline]
    pub(super) fn on_thread(&self, place: Place) -> impl Iterator<Item = usize> {
        let open = enclosing(|at| self.threads.get(at), place.ranges, place.thread, place.time_ns);
        open.map(|(_, range)| range.step as usize)
    }

    #[inline]
    pub(super) fn innermost(&self, place: Place) -> Option<usize> {
        self.on_thread(place).next().or_else(|| self.open.after(place.changes).next_back())
    }

    #[inline]
    pub(super) fn in_each_series<'a>(
        &'a self,
        steps: &'a [Step],
        place: Place,
    ) -> impl Iterator<Item = usize> {
        self.open.after(place.changes).map(move |latest| {
            if !self.open.has_overlaps {
                return latest;
            }
            let mut own = self.on_thread(place);
            own.find(|&own| steps[own].scope == steps[latest].scope).unwrap_or(latest)
        })
    }

    /// Each range that is part of a step: the step's index, and the range's start and end.
    #[inline]
    pub fn ranges(&self) -> impl Iterator<Item = (usize, i64, i64)> {
        let ranges = (0..self.threads.0.len()).map(|at| self.threads.get(at));
        ranges.map(|range| (range.step as usize, range.start_ns, range.end_ns))
    }
}

/// The ranges that mark steps, by thread and then by start.
#[derive(Debug, Default)]
struct ThreadRanges(PackedTable<5>);

/// A range that is part of a step.
#[derive(Debug, Clone, Copy)]
pub(super) struct StepRange {
    thread: ThreadId,
    /// It only orders the ranges, and is not packed.
    depth: u32,
    start_ns: i64,
    end_ns: i64,
    pub step: u32,
    /// The index of the innermost such range around it on its thread, or its own if there is none.
    parent: u32,
}

impl StepRange {
    pub fn new(range: &Range, step: usize) -> Self {
        let Range { thread, depth, start_ns, end_ns, .. } = *range;
        Self { thread, depth, start_ns, end_ns, step: step as u32, parent: 0 }
    }
}

impl ThreadRanges {
    #[inline]
    fn new(mut ranges: Vec<StepRange>) -> Self {
        ranges.sort_unstable_by_key(|range| {
            (range.thread, range.start_ns, range.depth, range.end_ns)
        });
        for at in 0..ranges.len() {
            let StepRange { thread, start_ns, .. } = ranges[at];
            let parent = enclosing(|at| ranges[at], at, thread, start_ns).next();
            ranges[at].parent = parent.map_or(at, |(parent, _)| parent) as u32;
        }
        let entry = |StepRange { thread, start_ns, end_ns, step, parent, .. }| {
            let length = end_ns.wrapping_sub(start_ns).cast_unsigned();
            [thread.0.into(), from_signed(start_ns), length, step.into(), parent.into()]
        };
        Self(ranges.into_iter().map(entry).collect())
    }

    #[inline(always)]
    fn get(&self, at: usize) -> StepRange {
        let [thread, start, length, step, parent] = self.0.get(at);
        StepRange {
            thread: ThreadId(thread as u32),
            depth: 0,
            start_ns: to_signed(start),
            end_ns: to_signed(start).wrapping_add_unsigned(length),
            step: step as u32,
            parent: parent as u32,
        }
    }
}

/// Of the last of the first `count` ranges and those around it, the ones still open on `thread` at
/// `time_ns`, with their indices. The innermost is first.
#[inline]
fn enclosing(
    range_at: impl Fn(usize) -> StepRange,
    count: usize,
    thread: ThreadId,
    time_ns: i64,
) -> impl Iterator<Item = (usize, StepRange)> {
    let mut next = count.checked_sub(1);
    let outward = std::iter::from_fn(move || {
        let (at, range) = (next?, range_at(next?));
        next = Some(range.parent as usize).filter(|&parent| parent != at);
        (range.thread == thread).then_some((at, range))
    });
    outward.filter(move |(_, range)| time_ns < range.end_ns)
}

/// For any time, the latest open step of each series. A step is open from the start of its first
/// range to the end of its last.
#[derive(Debug, Default)]
struct OpenSteps {
    /// Each time at which the answer changes, where the new one begins in `answers`, and its length.
    changes: PackedTable<3>,
    answers: PackedTable<1>,
    /// Whether two steps of one series were ever open together.
    has_overlaps: bool,
}

impl OpenSteps {
    #[inline]
    fn new(steps: &[Step], indices: ops::Range<usize>) -> Self {
        let lasting = indices.clone().filter(|&at| steps[at].start_ns < steps[at].end_ns);
        if steps[indices].windows(2).all(|pair| pair[0].end_ns <= pair[1].start_ns) {
            return Self::of_disjoint(steps, lasting);
        }
        let mut edges: Vec<_> =
            lasting.flat_map(|at| [(true, at as u32), (false, at as u32)]).collect();
        let time = |&(is_start, at): &(bool, u32)| {
            if is_start { steps[at as usize].start_ns } else { steps[at as usize].end_ns }
        };
        // At equal times, ends sort before starts.
        edges.sort_unstable_by_key(|edge| (time(edge), *edge));

        let mut index = Self::default();
        let mut by_series = BTreeMap::<ScopeNode, BTreeSet<(i64, u32)>>::new();
        let mut latest_of_each = BTreeSet::new();
        for simultaneous in edges.chunk_by(|a, b| time(a) == time(b)) {
            for &(is_start, at) in simultaneous {
                let step = &steps[at as usize];
                let open = by_series.entry(step.scope).or_default();
                if let Some(latest) = open.last() {
                    latest_of_each.remove(latest);
                }
                if is_start {
                    open.insert((step.start_ns, at));
                } else {
                    open.remove(&(step.start_ns, at));
                }
                index.has_overlaps |= open.len() > 1;
                latest_of_each.extend(open.last().copied());
            }
            let oldest_kept =
                latest_of_each.iter().nth_back(MAX_OPEN_SERIES - 1).or(latest_of_each.first());
            let kept = oldest_kept.into_iter().flat_map(|oldest| latest_of_each.range(oldest..));
            index.change(time(&simultaneous[0]), kept.map(|&(_, at)| at as usize));
        }
        index
    }

    /// The usual case, which needs no sorting: each step ends before the next begins.
    #[inline]
    fn of_disjoint(steps: &[Step], indices: impl Iterator<Item = usize>) -> Self {
        let mut index = Self::default();
        for at in indices {
            index.change(steps[at].start_ns, [at]);
            index.change(steps[at].end_ns, []);
        }
        index
    }

    #[inline]
    fn change(&mut self, time_ns: i64, open: impl IntoIterator<Item = usize>) {
        let first = self.answers.len();
        open.into_iter().for_each(|step| self.answers.push([step as u64]));
        self.changes.push([
            from_signed(time_ns),
            first as u64,
            (self.answers.len() - first) as u64,
        ]);
    }

    /// The open steps after `count` changes, in the order in which they began.
    #[inline]
    fn after(&self, count: usize) -> impl DoubleEndedIterator<Item = usize> {
        let [_, first, length] = count.checked_sub(1).map_or([0; 3], |at| self.changes.get(at));
        (first..first + length).map(|at| self.answers.get(at as usize)[0] as usize)
    }
}
