//! Records the numbers that a thread states: declared work, and counters' values.

use kernscope_trace::{Declaration, ScopeId, SiteId, Work};

use super::opening::{Opening, Ticket};
use super::stack::{self, Stack};
use super::{owner, range};
use crate::buffer::word;
use crate::mode::Mode;
use crate::nvtx;
use crate::runtime;
use crate::table::scope::MAX_DEPTH;
use crate::value::Number;

runtime::section! {
    CounterCalls = 18 {
        fn counter(site: SiteId, value: Number) { counter(site, value) }
    }
}

/// Records a value of the counter that `site` names. NVTX gets it as a mark's payload.
pub(crate) fn counter(site: SiteId, value: Number) {
    if let Some(runtime) = owner::foreign::<CounterCalls>() {
        return (runtime.counter)(site, value);
    }
    let Some(mut stack) = Stack::lock() else { return stack::count_interruption() };
    let mode = stack.mode();
    if mode.nvtx() {
        nvtx::mark(site, Some(value));
    }
    if let Some(events) = stack.events(mode) {
        events.admit(word::COUNTER, site.0, [value.to_f64().to_bits()]);
    }
}

/// Records the work of the range that the calling thread has just opened, without reading the clock
/// again. Returns the epoch of the recording that took it, or 0.
#[inline(always)]
pub(crate) fn work_of_new_range(scope: ScopeId, work: Work) -> u32 {
    let mode = Mode::get();
    let is_recorded = Stack::lock()
        .is_some_and(|stack| stack.events(mode).is_some_and(|events| events.work(scope, work)));
    if is_recorded { mode.epoch() } else { 0 }
}

/// Opens a plain range of `scope` and records its work, under one lock. The work comes as separate
/// arguments, which are passed in registers.
#[inline(never)]
pub(crate) fn open_with_work(
    scope: ScopeId,
    flops: u64,
    bytes: u64,
    items: u64,
    data_type: u64,
) -> Ticket {
    let opening = Opening { scope, ..Opening::default() };
    let Some(mut stack) = Stack::lock().filter(|stack| stack.depth() < MAX_DEPTH) else {
        // This counts the loss.
        return range::open_any(opening);
    };
    let below = stack.depth();
    stack.push_with(opening, [word::pack(word::WORK, scope.0, 0), flops, bytes, items, data_type]);
    Ticket { scope, below }
}

/// Records `declaration` at the present time. Returns the epoch of the recording that took it, or 0.
pub(crate) fn work(Declaration { work, scope, withdrawn }: Declaration) -> u32 {
    let Some(mut stack) = Stack::lock() else {
        stack::count_interruption();
        return 0;
    };
    let (mode, small) = (stack.mode(), scope.0 | if withdrawn { word::WITHDRAWN } else { 0 });
    let events = stack.events(mode);
    let is_recorded = events.is_some_and(|events| events.admit(word::WORK, small, work.to_words()));
    if is_recorded { mode.epoch() } else { 0 }
}
