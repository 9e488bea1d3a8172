//! Steps, and which of them a launch belongs to.
//!
//! A step is a *series*, which is the scope that marks it, and a number. Series can nest (`epoch`
//! and `epoch/batch`) or follow each other (`train` and `eval`). A step can consist of several
//! ranges, one for each poll of a future, and the steps of one series can overlap.

mod grouping;
mod index;

use kernscope_trace::ThreadId;

pub(super) use self::grouping::group_into_steps;
use self::index::Place;
pub(super) use self::index::StepIndex;
use super::{Filter, Joined, Launch, ScopeNode};
use crate::packed::PackedTable;
use crate::table::slot;

/// One step of one series.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Step {
    /// The series: the scope that marks it.
    pub scope: ScopeNode,
    /// The user's number for it. A series repeats its numbers if a loop restarts them.
    pub number: u64,
    /// The thread of its first range.
    pub thread: ThreadId,
    /// When its first range began, on the process's clock.
    pub start_ns: i64,
    /// When its last range ended, or the end of the trace.
    pub end_ns: i64,
    /// How long its ranges were open, added up. For a future, this is the time polled.
    pub host_ns: u64,
    /// From its start to the start of the next step of its series. `None` for the last one.
    pub period_ns: Option<u64>,
    /// Whether the trace holds both its beginning and its end.
    pub whole: bool,
}

/// By call, the two positions of its [`Place`], which saves a search each time that its step is
/// asked for. It is empty if there are no steps.
#[derive(Debug, Default)]
pub(super) struct CallPlaces(PackedTable<2>);

impl Joined {
    /// Finds where each call lies among the steps.
    #[inline]
    pub(super) fn place_calls(&mut self) {
        if self.steps.is_empty() {
            return;
        }
        let mut by_thread = Vec::new();
        let place = |index| {
            let Launch { thread, start_ns, .. } = self.call_at(index);
            let place = slot(&mut by_thread, thread.index());
            *place = self.step_index.place(thread, start_ns, *place);
            [place.changes as u64, place.ranges as u64]
        };
        self.call_places = CallPlaces((0..self.call_count()).map(place).collect());
    }

    #[inline(always)]
    fn place_of(&self, call: &Launch) -> Place {
        let places = &self.call_places.0;
        let [changes, ranges] = if places.is_empty() { [0; 2] } else { places.get(call.index) };
        let (thread, time_ns) = (call.thread, call.start_ns);
        Place { thread, time_ns, ranges: ranges as usize, changes: changes as usize }
    }

    /// The steps that a call belongs to, one at most in each series, as indices into
    /// [`Self::steps`]. In each series it is the step that the calling thread was in, or else the
    /// latest to begin of those that were open in the process.
    #[inline]
    pub fn steps_of(&self, call: &Launch) -> impl Iterator<Item = usize> + use<'_> {
        self.step_index.in_each_series(&self.steps, self.place_of(call))
    }

    /// The steps that a timeline shows, with their indices: those that the job's `filter` chooses,
    /// and of which some part lies in its times.
    pub fn shown_steps(&self, filter: &Filter) -> impl Iterator<Item = (usize, &Step)> {
        self.steps.iter().enumerate().filter(move |&(index, step)| {
            filter.keeps_step(self, index) && self.selection.overlaps(step.start_ns, step.end_ns)
        })
    }

    /// The one step to show beside a call: the innermost that its thread was in, or else the latest
    /// to begin of those that were open in the process.
    #[inline]
    pub fn step_of(&self, call: &Launch) -> Option<usize> {
        self.step_index.innermost(self.place_of(call))
    }

    /// The step with this number that a range beginning at `start_ns` on `thread` is part of.
    pub fn step_marked(&self, thread: ThreadId, start_ns: i64, number: u64) -> Option<usize> {
        let place = self.step_index.place(thread, start_ns, Place::default());
        self.step_index.on_thread(place).find(|&index| self.steps[index].number == number)
    }
}
