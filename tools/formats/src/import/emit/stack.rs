//! The ranges that contain the current time of a sweep, outermost first.

use std::mem;

use kernscope_trace::{ScopeId, SiteKind};

use super::overlap::{MAX_CROSSINGS, ROUNDING_NS};
use super::sink::ProcessSink;
use crate::import::error::Result;
use crate::import::limits;
use crate::import::model::SiteKey;

/// How a range behaves when it doesn't nest with another.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// If it outlasts its parent, it continues under its grandparent.
    Plain,
    /// Its path never includes a range that crosses a step, so all steps stay in one series.
    Step,
    /// One of many interleaved ranges. It is the sibling of other tasks, and never their child.
    Task,
}

pub struct Range {
    end_ns: i64,
    /// `None` for a range that marks a step and names no scope.
    site: Option<SiteKey>,
    role: Role,
    /// Whether it began inside a step and ended after it.
    outlasted_a_step: bool,
    /// The ranges that it took off the stack, in the order of their starts. They resume after it.
    suspended: Vec<Range>,
}

impl Range {
    pub fn new(end_ns: i64, site: Option<SiteKey>, role: Role) -> Self {
        Self { end_ns, site, role, outlasted_a_step: false, suspended: Vec::new() }
    }

    /// Adds the suspended ranges that resume when this range ends at `time_ns`.
    fn resume_into(mut self, resumed: &mut Vec<Range>, time_ns: i64) {
        if self.role != Role::Task {
            resumed.extend(self.suspended.into_iter().filter(|range| range.end_ns > time_ns));
            return;
        }
        while let Some(latest) = self.suspended.pop() {
            if latest.end_ns > time_ns {
                resumed.push(Range { suspended: self.suspended, ..latest });
                break;
            }
        }
    }
}

struct Level {
    range: Range,
    scope: ScopeId,
    operator: Option<ScopeId>,
    /// The earliest end of this range and those around it.
    first_end_ns: i64,
}

#[derive(Default)]
pub struct Stack {
    levels: Vec<Level>,
}

impl Stack {
    pub fn is_full(&self) -> bool {
        self.levels.len() >= limits::RANGE_DEPTH
    }

    /// The path of the innermost range, if there is one.
    pub fn scope(&self) -> Option<ScopeId> {
        Some(self.levels.last()?.scope)
    }

    /// The path of the innermost operator.
    pub fn operator(&self) -> Option<ScopeId> {
        self.levels.last()?.operator
    }

    /// When the next range ends.
    pub fn first_end_ns(&self) -> Option<i64> {
        Some(self.levels.last()?.first_end_ns)
    }

    /// Takes off the ranges that must not be the parents of the new `range`, and returns how many.
    pub fn suspend_for(&mut self, range: &mut Range) -> usize {
        match range.role {
            Role::Plain => 0,
            Role::Task => {
                let Some(level) = self.levels.pop_if(|level| level.range.role == Role::Task) else {
                    return 0;
                };
                let mut task = level.range;
                range.suspended = mem::take(&mut task.suspended);
                range.suspended.push(task);
                1
            }
            Role::Step => self.suspend_for_step(range),
        }
    }

    fn suspend_for_step(&mut self, step: &mut Range) -> usize {
        let crosses = |level: &&Level| {
            level.range.outlasted_a_step
                || level.range.end_ns.saturating_add(ROUNDING_NS) < step.end_ns
        };
        let count = self.levels.iter().rev().take(MAX_CROSSINGS).take_while(crosses).count();
        for Level { mut range, .. } in self.levels.drain(self.levels.len() - count..) {
            if range.role == Role::Step {
                step.suspended.append(&mut range.suspended);
            }
            if range.end_ns > step.end_ns {
                step.suspended.push(range);
            }
        }
        count
    }

    /// Pushes `range` under `parent`, and returns its path.
    pub fn push(
        &mut self,
        range: Range,
        parent: ScopeId,
        sink: &mut ProcessSink<'_>,
    ) -> Result<ScopeId> {
        let scope = range.site.map_or(Ok(parent), |site| sink.scope(parent, site))?;
        self.push_path(range, scope);
        Ok(scope)
    }

    /// Pushes a range whose path is known.
    #[inline(always)]
    pub fn push_path(&mut self, range: Range, scope: ScopeId) {
        let is_operator = range.site.is_some_and(|site| site.kind == SiteKind::Operator);
        let operator = if is_operator { Some(scope) } else { self.operator() };
        let first_end_ns = self.first_end_ns().map_or(range.end_ns, |end| end.min(range.end_ns));
        self.levels.push(Level { range, scope, operator, first_end_ns });
    }

    /// Pops the innermost ranges that end by `time_ns` and have nothing to resume, and returns how
    /// many. Where ranges nest, this leaves nothing for [`close`](Self::close) to do.
    #[inline]
    pub fn pop_ended(&mut self, time_ns: i64) -> usize {
        let mut count = 0;
        while let Some(Level { range, .. }) = self.levels.last()
            && range.end_ns <= time_ns
            && range.suspended.is_empty()
        {
            self.levels.truncate(self.levels.len() - 1);
            count += 1;
        }
        count
    }

    /// Whether any range ends by `time_ns`.
    #[inline]
    pub fn has_end_by(&self, time_ns: i64) -> bool {
        self.first_end_ns().is_some_and(|end_ns| end_ns <= time_ns)
    }

    /// Pops until no range is left that ends by `time_ns`. Returns how many were popped, and the
    /// ranges that the caller must push again, outermost first.
    pub fn close(&mut self, time_ns: i64) -> (usize, Vec<Range>) {
        let count =
            self.levels.iter().rev().take_while(|level| level.first_end_ns <= time_ns).count();
        let mut resumed = Vec::new();
        let mut step_ended = false;
        for Level { mut range, .. } in self.levels.drain(self.levels.len() - count..) {
            if range.end_ns > time_ns {
                range.outlasted_a_step |= step_ended;
                resumed.push(range);
            } else {
                step_ended |= range.role == Role::Step;
                range.resume_into(&mut resumed, time_ns);
            }
        }
        (count, resumed)
    }
}
