//! Finds the ranges of one thread that overlap without nesting.
//!
//! Two ranges *cross* if the second starts inside the first and ends after it. A few crossings are
//! accidents: a rounded clock, or a profiler step that ends inside an annotation. Many mean that
//! the thread interleaves tasks, as an asyncio server does. Nesting those would give meaningless
//! paths, and a number of them that grows with the square of the tasks in flight.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use kernscope_trace::StringId;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::import::model::{Event, EventKind, TaskNames};

/// Older profilers round starts and durations to microseconds, which can move an end this far.
pub const ROUNDING_NS: i64 = 1000;
/// How many ranges may outlast one around them by accident.
pub const MAX_CROSSINGS: usize = 8;
/// How often a thread may exceed [`MAX_CROSSINGS`] by accident.
const MAX_CROWDED_ENDS: usize = 16;

/// The interleaved tasks among a thread's sorted `events`.
pub fn tasks_of(events: &[Event]) -> TaskNames {
    use EventKind::{Operator, OperatorStep, Scope, Step};
    let is_scope = |event: &&Event| matches!(event.kind, Scope { .. } | Step(_) | OperatorStep(_));
    let is_operator = |event: &&Event| matches!(event.kind, Operator { .. } | OperatorStep(_));
    let both = events.iter().filter(|event| is_scope(event) || is_operator(event));
    TaskNames {
        among_scopes: task_names(events.iter().filter(is_scope)),
        among_operators: events.iter().find(is_operator).map(|_| task_names(both)),
    }
}

/// The names of the `ranges` that are interleaved tasks. The ranges are sorted by start, and then
/// longest first.
fn task_names<'a>(ranges: impl Iterator<Item = &'a Event> + Clone) -> FxHashSet<StringId> {
    let mut names = FxHashSet::default();
    if are_nested(ranges.clone()) {
        return names;
    }
    let ranges: Vec<Event> = ranges.copied().collect();
    // A function that calls itself nests, so a range that crosses one of its own name is a task.
    let mut previous_ends = FxHashMap::default();
    for range in &ranges {
        if let Some(end_ns) = previous_ends.insert(range.name, range.end_ns)
            && end_ns > range.start_ns.saturating_add(ROUNDING_NS)
            && end_ns < range.end_ns.saturating_sub(ROUNDING_NS)
        {
            names.insert(range.name);
        }
    }
    let crowded = Crossings::find(&ranges, MAX_CROSSINGS);
    if crowded.ends > MAX_CROWDED_ENDS {
        names.extend(crowded.involved.into_iter().map(|index| ranges[index].name));
    }
    names
}

fn are_nested<'a>(ranges: impl Iterator<Item = &'a Event>) -> bool {
    let mut open_ends: Vec<i64> = Vec::new();
    for range in ranges {
        while open_ends.pop_if(|end_ns| *end_ns <= range.start_ns).is_some() {}
        if open_ends.last().is_some_and(|&end_ns| end_ns < range.end_ns) {
            return false;
        }
        open_ends.push(range.end_ns);
    }
    true
}

/// The ranges that are outlasted by more than a given number of ranges that started inside them.
#[derive(Default)]
pub struct Crossings {
    /// How many such ranges there are.
    ends: usize,
    /// The indices of those ranges, and of the ones that outlast them.
    pub involved: FxHashSet<usize>,
}

impl Crossings {
    /// `ranges` are sorted by start, and then longest first. Takes O(n log n) time.
    pub fn find(ranges: &[Event], more_than: usize) -> Self {
        let mut by_end: Vec<usize> = (0..ranges.len()).collect();
        by_end.sort_unstable_by_key(|&index| (ranges[index].end_ns, Reverse(index)));
        let mut found = Self::default();
        // `uninvolved` is the part of `open` that is not yet in the result.
        let (mut open, mut uninvolved) = (BTreeSet::new(), BTreeSet::new());
        let mut started = 0;
        for ending in by_end {
            let end_ns = ranges[ending].end_ns;
            while ranges.get(started).is_some_and(|range| range.start_ns < end_ns) {
                if ranges[started].end_ns > ranges[started].start_ns {
                    open.insert(started);
                    uninvolved.insert(started);
                }
                started += 1;
            }
            uninvolved.remove(&ending);
            if open.remove(&ending) && open.range(ending..).nth(more_than).is_some() {
                found.ends += 1;
                found.involved.insert(ending);
                while let Some(&later) = uninvolved.range(ending..).next() {
                    uninvolved.remove(&later);
                    found.involved.insert(later);
                }
            }
        }
        found
    }
}
