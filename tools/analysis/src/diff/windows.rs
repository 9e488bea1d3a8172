//! Dividing a process's time among the steady steps of each series, and the gaps between them.
//!
//! ```text
//! [ warm-up ]  [ step 1 ]····[ step 2 ]····[ step 3 ]  [ other series ]
//!               within   between  within  between  within
//! ```
//!
//! Consecutive steps are added up in batches. The spread between batches gives the standard error
//! (the method of batch means), in memory that doesn't depend on the number of steps.

use kernscope_model::join::{Joined, JoinedOp};

use crate::StepRow;
use crate::stats::length;

/// A series with no more steps than this has one step in each batch.
pub(super) const BATCHES: usize = 32;

/// A time for each batch.
pub(super) type ByBatch = [u64; BATCHES];

/// An interval of a process's time that counts for one batch.
#[derive(Debug, Clone, Copy)]
pub(super) struct Window {
    pub start_ns: i64,
    pub end_ns: i64,
    pub batch: usize,
}

/// Disjoint windows, in time order.
#[derive(Debug, Default)]
pub(super) struct Windows(pub Vec<Window>);

impl Windows {
    /// The windows that an interval touches, each with the part of the interval that it holds.
    pub fn split(&self, start_ns: i64, end_ns: i64) -> impl Iterator<Item = Window> {
        self.0[self.0.partition_point(|window| window.end_ns <= start_ns)..]
            .iter()
            .take_while(move |window| window.start_ns < end_ns)
            .map(move |window| Window {
                start_ns: window.start_ns.max(start_ns),
                end_ns: window.end_ns.min(end_ns),
                batch: window.batch,
            })
    }

    /// The batch of the window that holds an instant.
    pub fn batch_at(&self, time_ns: i64) -> Option<usize> {
        self.split(time_ns, time_ns.saturating_add(1)).next().map(|window| window.batch)
    }
}

/// The steady steps of one series in one process: those that are whole and after warm-up.
#[derive(Debug, Default)]
pub(super) struct SteadySteps {
    /// One for each step. Where steps overlap, each lasts until the next begins.
    pub within: Windows,
    /// The time of each step.
    pub times_ns: Vec<u64>,
    /// One for each step that the next follows, with no step of another series beginning between.
    pub between: Windows,
    /// The period of each of those steps.
    pub periods_ns: Vec<u64>,
    /// By index in [`Joined::steps`].
    pub batch_of_step: Vec<Option<usize>>,
}

impl SteadySteps {
    /// `rows` are the process's steps of the series, by start.
    pub fn new(joined: &Joined, rows: &[StepRow]) -> Self {
        let count = rows.iter().filter(|row| row.is_steady()).count();
        let mut steady = Self { batch_of_step: vec![None; joined.steps.len()], ..Self::default() };
        let mut open_until_ns = i64::MIN;
        for (position, row) in rows.iter().enumerate() {
            open_until_ns = open_until_ns.max(row.step.end_ns);
            if !row.is_steady() {
                continue;
            }
            let batch = steady.times_ns.len() * BATCHES / count.max(BATCHES);
            let next = rows.get(position + 1);
            let end_ns = next.map_or(open_until_ns, |next| next.step.start_ns.min(open_until_ns));
            steady.within.0.push(Window { start_ns: row.step.start_ns, end_ns, batch });
            steady.times_ns.push(row.time_ns);
            steady.batch_of_step[row.index as usize] = Some(batch);
            if let Some(next) = next.filter(|next| follows_directly(joined, row, next, end_ns)) {
                let gap = Window { start_ns: end_ns, end_ns: next.step.start_ns, batch };
                steady.between.0.push(gap);
                steady.periods_ns.push(length(effective_start_ns(row), effective_start_ns(next)));
            }
        }
        steady
    }

    /// Where an operation counts: in its step (0), or else in the gap in which it was launched (1),
    /// and in which batch.
    pub fn place_of(&self, op: JoinedOp<'_>) -> Option<(usize, usize)> {
        match op.steps().find_map(|step| self.batch_of_step[step]) {
            Some(batch) => Some((0, batch)),
            None => Some((1, self.between.batch_at(op.launch()?.start_ns)?)),
        }
    }

    /// The same for an instant on the host.
    pub fn place_at(&self, time_ns: i64) -> Option<(usize, usize)> {
        match self.within.batch_at(time_ns) {
            Some(batch) => Some((0, batch)),
            None => Some((1, self.between.batch_at(time_ns)?)),
        }
    }
}

/// Whether `next` is the step after `row`, and begins once `row` has ended at `end_ns`, before any
/// other series takes a turn.
fn follows_directly(joined: &Joined, row: &StepRow, next: &StepRow, end_ns: i64) -> bool {
    let later = &joined.steps[joined.steps.partition_point(|step| step.start_ns < end_ns)..];
    // An outer step that begins at the same instant sorts first.
    row.step.end_ns <= next.step.start_ns
        && row.period_ns == Some(length(row.step.start_ns, next.step.start_ns))
        && later.first().is_some_and(|step| step.scope == next.step.scope)
}

/// When a step began, or when the device finished the one before if that is later. Periods are
/// taken from this, so that a host that runs ahead of the device doesn't shorten them.
fn effective_start_ns(row: &StepRow) -> i64 {
    row.finish_ns.saturating_sub_unsigned(row.time_ns)
}
