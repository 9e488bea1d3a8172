//! Deciding which of the ranges that carry a step number make up one step.
//!
//! Ranges of one series with one number are one step, unless the number has been reused. It counts
//! as reused in two cases:
//!
//! - The series is nested in another, and the ranges lie in different steps of that one: batch 0
//!   of epoch 0 is not batch 0 of epoch 1.
//! - The series is a loop that has restarted its numbers: see [`is_restarting_loop`].

use std::cmp::Reverse;

use kernscope_trace::Entry;
use rustc_hash::{FxHashMap, FxHashSet};

use super::index::{Place, StepRange};
use super::{Step, StepIndex};
use crate::join::{ScopeNode, ScopeTree, elapsed};
use crate::timeline::Range;

/// The steps that `ranges` mark, by start, and their index.
///
/// If the trace is `imported`, no range is a later poll: a range that only marks a step is recorded
/// as resumed because it has no scope of its own.
#[inline]
pub(in crate::join) fn group_into_steps(
    mut ranges: Vec<Range>,
    tree: &ScopeTree,
    imported: bool,
) -> (Vec<Step>, StepIndex) {
    for range in &mut ranges {
        if imported && range.entry == Entry::Resume {
            range.entry = Entry::Call;
        }
        // A step that never ended holds the last instant of the trace too.
        range.end_ns = range.end_ns.saturating_add(range.unfinished.into());
    }
    // A parent's node precedes its children's, so an outer series is grouped before an inner one.
    ranges.sort_unstable_by_key(|range| (range.scope, range.start_ns, range.depth, range.thread));
    let each_series = || ranges.chunk_by(|a, b| a.scope == b.scope);
    let series: FxHashSet<_> = each_series().map(|ranges| ranges[0].scope).collect();
    let outer_series = |scope: ScopeNode| {
        tree.ancestors(scope).map(|node| tree.parent(node)).find(|node| series.contains(node))
    };
    let with_inner_series: FxHashSet<_> = series.iter().copied().filter_map(outer_series).collect();

    let (mut steps, mut members) = (Vec::new(), Vec::with_capacity(ranges.len()));
    let mut outer_indexes = FxHashMap::default();
    for ranges in each_series() {
        let (scope, first_step, first_member) = (ranges[0].scope, steps.len(), members.len());
        let outer = outer_series(scope).and_then(|outer| outer_indexes.get(&outer));
        add_series(ranges, outer, &mut steps, &mut members);
        if with_inner_series.contains(&scope) {
            let own = members[first_member..].to_vec();
            outer_indexes.insert(scope, StepIndex::new(&steps, first_step..steps.len(), own));
        }
    }
    drop((ranges, outer_indexes));

    sort_by_start(&mut steps, &mut members);
    set_periods(&mut steps);
    let index = StepIndex::new(&steps, 0..steps.len(), members);
    (steps, index)
}

/// Groups the ranges of one series, which are sorted by start. `outer` indexes the series that it is
/// nested in.
#[inline]
fn add_series(
    ranges: &[Range],
    outer: Option<&StepIndex>,
    steps: &mut Vec<Step>,
    members: &mut Vec<StepRange>,
) {
    let Some(outer) = outer else { return add_steps(ranges.iter(), steps, members) };
    let mut place = Place::default();
    let outer_step = |range: &Range| {
        place = outer.place(range.thread, range.start_ns, place);
        outer.innermost(place).map(|step| step as u32)
    };
    let mut by_outer_step: Vec<_> = ranges.iter().map(outer_step).zip(0_u32..).collect();
    by_outer_step.sort_unstable();
    for group in by_outer_step.chunk_by(|a, b| a.0 == b.0) {
        add_steps(group.iter().map(|&(_, index)| &ranges[index as usize]), steps, members);
    }
}

/// Groups ranges of one series that lie in one step of the series around it, if there is one.
#[inline]
fn add_steps<'a>(
    ranges: impl Iterator<Item = &'a Range> + Clone,
    steps: &mut Vec<Step>,
    members: &mut Vec<StepRange>,
) {
    // Where the numbers never go back, as in most programs, only the last one need be known.
    let is_monotonic = ranges.clone().map(number).is_sorted();
    let call_numbers = || ranges.clone().filter(|range| range.entry == Entry::Call).map(number);
    let restarts = !is_monotonic && is_restarting_loop(&call_numbers().collect::<Vec<_>>());
    let (mut by_number, mut last_call) = (FxHashMap::default(), None);
    for range in ranges {
        if is_monotonic && !by_number.contains_key(&number(range)) {
            by_number.clear();
        }
        if range.entry == Entry::Call {
            if restarts && last_call != range.step {
                by_number.remove(&number(range));
            }
            last_call = range.step;
        }
        let step = *by_number.entry(number(range)).or_insert(steps.len());
        if step == steps.len() {
            steps.push(begun_by(range));
        }
        extend(&mut steps[step], range);
        members.push(StepRange::new(range, step));
    }
}

fn number(range: &Range) -> u64 {
    range.step.unwrap_or_default()
}

fn begun_by(range: &Range) -> Step {
    Step {
        scope: range.scope,
        number: number(range),
        thread: range.thread,
        start_ns: range.start_ns,
        end_ns: range.start_ns,
        host_ns: 0,
        period_ns: None,
        whole: range.entry == Entry::Call,
    }
}

fn extend(step: &mut Step, range: &Range) {
    step.end_ns = step.end_ns.max(range.end_ns);
    step.host_ns = step.host_ns.saturating_add(elapsed(range.start_ns, range.end_ns));
    step.whole &= !range.unfinished && range.entry != Entry::AlreadyOpen;
}

/// Whether the numbers of a series' calls come from a loop, in which a number that comes again is
/// a new step, and not from futures that are polled in turn, in which it is the same step.
///
/// The trace doesn't say which, because each poll of a `tracing` span is recorded as a call. Two
/// things give futures away:
///
/// - A loop goes back only to its beginning (`0 1 2 0 1 2`), and polls go anywhere (`0 1 2 1`).
/// - A span is entered once more when its future is dropped. So even futures that are polled
///   strictly in turn end with a number that repeats more often than it did at first (`0 1 0 0`).
#[inline]
fn is_restarting_loop(numbers: &[u64]) -> bool {
    let mut first_repeats = FxHashMap::default();
    let (mut previous, mut round_start) = (None, numbers.first().copied().unwrap_or_default());
    for run in numbers.chunk_by(|a, b| a == b) {
        let number = run[0];
        if previous.is_some_and(|previous| number < previous) {
            if number > round_start {
                return false;
            }
            round_start = number;
        }
        if run.len() > *first_repeats.entry(number).or_insert(run.len()) {
            return false;
        }
        previous = Some(number);
    }
    true
}

/// Sorts `steps` by start, the longer first, and renumbers the ranges that refer to them.
#[inline]
fn sort_by_start(steps: &mut Vec<Step>, members: &mut [StepRange]) {
    let key = |step: &Step| (step.start_ns, Reverse(step.end_ns));
    if steps.is_sorted_by_key(key) {
        return;
    }
    let mut order: Vec<_> = (0..steps.len() as u32).collect();
    order.sort_unstable_by_key(|&index| (key(&steps[index as usize]), index));
    let mut position = vec![0; steps.len()];
    for (new, &old) in (0..).zip(&order) {
        position[old as usize] = new;
    }
    for member in members {
        member.step = position[member.step as usize];
    }
    *steps = order.into_iter().map(|index| steps[index as usize]).collect();
}

/// Gives each of `steps`, which are sorted by start, the time until the next of its series.
#[inline]
fn set_periods(steps: &mut [Step]) {
    let mut next_start = FxHashMap::default();
    for step in steps.iter_mut().rev() {
        let next_ns = next_start.insert(step.scope, step.start_ns);
        step.period_ns = next_ns.map(|next_ns| elapsed(step.start_ns, next_ns));
    }
}
