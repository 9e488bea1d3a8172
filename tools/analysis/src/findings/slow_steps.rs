//! The `slow-step` rule.

use kernscope_model::join::ScopeNode;

use super::blame::{IntervalQuery, ThreadInterval};
use super::{MIN_COST_NS, ProcessFinding, Rule, dominant_scope, place};
use crate::job_summary::ProcessSummary;
use crate::stats::{add, length, median_of, ratio, sum};
use crate::text::format::{count, time};
use crate::{Report, SetApart, StepRow};

/// A slow step takes twice the usual time, and either this share of all steps' time or this long.
const SLOW_SHARE: f64 = 0.02;
const SLOW_NS: u64 = 100_000_000;

/// One process's slow steps in the series that loses the most to them.
pub(super) struct SlowSteps<'a> {
    series: &'a [StepRow],
    worst: &'a StepRow,
    count: u64,
    usual_ns: u64,
    cost_ns: u64,
}

impl<'a> SlowSteps<'a> {
    pub fn of(process: usize, report: &'a Report) -> Option<Self> {
        let own = report.steps.iter().map(|series| series.of_process(process));
        own.filter_map(Self::among).max_by_key(|slow| slow.cost_ns)
    }

    fn among(series: &'a [StepRow]) -> Option<Self> {
        let usual_ns =
            median_of(series.iter().filter(|r| r.set_apart.is_none()).map(|r| r.time_ns));
        let slow = || {
            let outliers = series.iter().filter(|row| row.set_apart == Some(SetApart::Slow));
            outliers.filter(move |row| {
                row.time_ns >= usual_ns.saturating_mul(2).max(usual_ns.saturating_add(MIN_COST_NS))
            })
        };
        let worst = slow().max_by_key(|row| row.time_ns)?;
        let cost_ns = sum(slow().map(|row| row.time_ns - usual_ns));
        let matters = worst.time_ns - usual_ns >= SLOW_NS
            || ratio(cost_ns, sum(series.iter().map(|row| row.time_ns))) >= SLOW_SHARE;
        matters.then(|| Self { series, worst, count: slow().count() as u64, usual_ns, cost_ns })
    }

    pub fn interval(&self) -> ThreadInterval {
        let step = &self.worst.step;
        ThreadInterval { start_ns: step.start_ns, end_ns: step.end_ns, thread: step.thread }
    }

    /// By scope, how much more the worst step has than the mean of the others.
    fn growth(&self, in_worst: &[u64], in_all: impl Iterator<Item = u64>) -> Vec<u64> {
        let others = (self.series.len() as u64 - 1).max(1);
        let grown = |(&own, all): (&u64, u64)| own.saturating_sub(all.saturating_sub(own) / others);
        in_worst.iter().zip(in_all).map(grown).collect()
    }

    pub fn evidence(
        &self,
        member: &ProcessSummary<'_>,
        answer: &IntervalQuery<'_>,
    ) -> ProcessFinding {
        let (joined, worst) = (member.joined, self.worst);
        let (mut in_worst, mut in_all) = (member.by_scope(), member.by_scope());
        for (op, _) in member.ops() {
            let Some(step) = op.steps().find(|&step| joined.steps[step].scope == worst.step.scope)
            else {
                continue;
            };
            let time_ns = op.duration_ns().unwrap_or(0);
            add(&mut in_all[op.scope().index()], time_ns);
            if step == worst.index as usize {
                add(&mut in_worst[op.scope().index()], time_ns);
            }
        }
        let device = self.growth(&in_worst, in_all.into_iter());
        let host = self.growth(&answer.by_scope(), joined.host.iter().map(|host| host.self_ns));
        // A host that waits for a slow device grows as much as the device, and isn't the cause.
        let on_device = sum(device.iter().copied()) >= (worst.time_ns - self.usual_ns) / 2;
        let (scope, grown_ns) =
            dominant_scope(&joined.scopes, if on_device { &device } else { &host });
        let others = match self.count - 1 {
            0 => String::new(),
            1 => " One more step was slow.".into(),
            more => format!(" {} more steps were slow.", count(more)),
        };
        // A future's thread runs other things between its polls, so their scopes say nothing of it.
        let waiting_ns =
            length(worst.step.start_ns, worst.step.end_ns).saturating_sub(worst.host_ns);
        let is_polled = waiting_ns > 0 && !on_device;
        let (scope, cause) = if is_polled {
            let (running, waiting) = (time(worst.host_ns), time(waiting_ns));
            (
                ScopeNode::ROOT,
                format!(": it ran for {running}, and waited {waiting} between its polls"),
            )
        } else {
            let side = if on_device { "device" } else { "host" };
            let place = place(&member.path(scope));
            (scope, format!(", with {} more {side} time {place}", time(grown_ns)))
        };
        let (slow, usual) = (time(worst.time_ns), time(self.usual_ns));
        let message =
            format!("Step {} took {slow} against the usual {usual}{cause}.{others}", worst.number);
        ProcessFinding {
            rule: Rule::SlowStep,
            cost_ns: self.cost_ns,
            scope: if scope == ScopeNode::ROOT { worst.step.scope } else { scope },
            window: (worst.step.start_ns, worst.finish_ns),
            message,
            remedy: match is_polled {
                true => {
                    "Look at the p99 and time alive of its scopes, for what it runs or waits for."
                }
                false => {
                    "Look at that step alone (--step) for what it adds: a new shape, a checkpoint, I/O."
                }
            },
        }
    }
}
