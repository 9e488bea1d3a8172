//! The rules that blame the host: `tiny-kernels`, `blocking-sync`, `idle-gap` and `slow-step`.

use kernscope_model::dependencies::{Changes, Graph};
use rustc_hash::FxHashMap;

use super::blame::{IntervalQuery, QueryVisitor, ThreadInterval};
use super::gaps::{Gap, IdleTime};
use super::slow_steps::SlowSteps;
use super::stake::Savings;
use super::{Finding, MIN_COST_NS, ProcessFinding, Rule, dominant_scope, location_sentence, stake};
use crate::Report;
use crate::job_summary::{JobSummary, ProcessSummary};
use crate::stats::{add, length, ratio, sum};
use crate::text::format::{count, head, percent, plural, time};

/// No rule about idle time fires for less than this share of the device's span.
const TINY_SHARE: f64 = 0.05;
const SYNC_SHARE: f64 = 0.05;
const IDLE_SHARE: f64 = 0.10;
/// Fewer tiny kernels or waits than this are no pattern.
const TINY_COUNT: u64 = 50;
const SYNC_COUNT: u64 = 3;

/// Runs these rules, around a pass over the host's timeline.
pub(crate) struct HostRules<'s, 'a> {
    summary: &'s JobSummary<'a>,
    graph: &'s Graph<'a>,
    /// By process.
    questions: Vec<OpenQuestions<'s>>,
    found: Vec<Finding>,
}

impl<'s, 'a> HostRules<'s, 'a> {
    /// Runs the rules as far as they can go without that pass.
    pub fn new(summary: &'s JobSummary<'a>, graph: &'s Graph<'a>, report: &'s Report) -> Self {
        let (mut found, mut questions, mut without_waits) = (Vec::new(), Vec::new(), Vec::new());
        for (process, member) in summary.processes.iter().enumerate() {
            let mut open = OpenQuestions { idle: None, slow: SlowSteps::of(process, report) };
            let changes = without_waits.push_mut(Changes::default());
            // A filter by scope leaves gaps where other scopes' work was.
            for device in report.devices.iter().filter(|d| d.process == process && !report.by_scope)
            {
                let mut idle = IdleTime::of(member, &graph.processes[process], device);
                let evidence = [tiny_kernels(member, &idle), blocking_sync(member, &idle, changes)];
                let launches_explain = evidence[0].is_some();
                found.extend(evidence.into_iter().flatten().map(|e| e.into_finding(member)));
                if launches_explain {
                    idle.drop_launch_costs();
                }
                let waited_ns = idle.waited.sum_ns;
                let worst_ns = open.idle.as_ref().map_or(MIN_COST_NS, |worst| worst.waited.sum_ns);
                if waited_ns >= worst_ns && ratio(waited_ns, idle.span_ns) >= IDLE_SHARE {
                    open.idle = Some(idle);
                }
            }
            questions.push(open);
        }
        stake::limit(summary, graph, &mut found, Rule::BlockingSync, |process| {
            std::mem::take(&mut without_waits[process])
        });
        Self { summary, graph, questions, found }
    }

    /// What is to visit the timeline of a process.
    pub fn visitor(&self, process: usize) -> QueryVisitor<'a> {
        let joined = self.summary.processes[process].joined;
        let intervals = self.questions[process].intervals();
        QueryVisitor::new(
            joined,
            intervals.map(|asked| IntervalQuery::new(joined, asked)).collect(),
        )
    }

    /// Takes that visitor back, after the pass.
    pub fn answer(&mut self, process: usize, visitor: QueryVisitor<'a>) {
        let (open, member) = (&self.questions[process], &self.summary.processes[process]);
        let mut answers = visitor.finish().into_iter();
        let idle = open.idle.as_ref().and_then(|idle| idle_gap(member, idle, &answers.next()?));
        let slow =
            open.slow.as_ref().and_then(|slow| Some(slow.evidence(member, &answers.next()?)));
        self.found.extend([idle, slow].into_iter().flatten().map(|e| e.into_finding(member)));
    }

    /// What would be saved without the idle gaps, if there are any and a replay can tell. It doesn't
    /// need the pass.
    pub fn replay_without_gaps(&self) -> Option<Savings> {
        let idle = || self.questions.iter().filter_map(|open| open.idle.as_ref());
        // A replay needs every gap.
        let is_possible = idle().all(|idle| idle.kept_ns() == idle.waited.sum_ns);
        (is_possible && idle().next().is_some()).then(|| {
            stake::savings(self.summary, self.graph, |process| {
                let mut changes = Changes::default();
                let gaps = self.questions[process].idle.iter().flat_map(|idle| &idle.gaps);
                changes.remove_host_work(gaps.map(|gap| (gap.start_ns, gap.end_ns)).collect());
                changes
            })
        })
    }

    pub fn finish(mut self, without_gaps: Option<Savings>) -> Vec<Finding> {
        if let Some(savings) = without_gaps {
            stake::limit_to(&savings, &mut self.found, Rule::IdleGap);
        }
        self.found
    }
}

/// What only the host's timeline can explain about one process.
struct OpenQuestions<'a> {
    idle: Option<IdleTime<'a>>,
    slow: Option<SlowSteps<'a>>,
}

impl OpenQuestions<'_> {
    fn intervals(&self) -> impl Iterator<Item = Vec<ThreadInterval>> {
        let of_gap =
            |&Gap { start_ns, end_ns, thread, .. }| ThreadInterval { start_ns, end_ns, thread };
        let idle = self.idle.as_ref().map(|idle| idle.gaps.iter().map(of_gap).collect());
        idle.into_iter().chain(self.slow.as_ref().map(|slow| vec![slow.interval()]))
    }
}

fn tiny_kernels(member: &ProcessSummary<'_>, idle: &IdleTime<'_>) -> Option<ProcessFinding> {
    let tiny = &idle.tiny;
    let cost_ns = sum(tiny.idle_ns.iter().copied());
    if tiny.count < TINY_COUNT || ratio(cost_ns, idle.span_ns) < TINY_SHARE {
        return None;
    }
    let (scope, part_ns) = dominant_scope(&member.joined.scopes, &tiny.idle_ns);
    let message = format!(
        "{} kernels ran for {} in all, less than their overhead. Their launch calls took {}, and the device idled {} for them.{}",
        count(tiny.count),
        time(tiny.work_ns),
        time(tiny.launch_ns),
        time(cost_ns),
        location_sentence(member, scope, part_ns, cost_ns),
    );
    let remedy = "Fuse or batch these kernels, or capture them once and replay them as a graph.";
    Some(ProcessFinding {
        rule: Rule::TinyKernels,
        cost_ns,
        scope,
        window: tiny.window?,
        message,
        remedy,
    })
}

/// A wait costs the idle time that follows it, up to the time that the host lost in it. Such
/// waits are dropped in `changes`.
fn blocking_sync(
    member: &ProcessSummary<'_>,
    idle: &IdleTime<'_>,
    changes: &mut Changes,
) -> Option<ProcessFinding> {
    let (joined, gaps) = (member.joined, &idle.gaps);
    let backend = joined.devices[idle.device.id.index()].backend;
    let mut by_scope = member.by_scope();
    let mut by_api = FxHashMap::<_, u64>::default();
    let (mut waits, mut blocked_ns, mut worst) = (0, 0, (0, (0, 0)));
    for call in joined.calls().filter(|call| call.backend == backend && call.blocks()) {
        // The gap in which the call returned, if the device ran dry during the call.
        let gap = gaps.get(gaps.partition_point(|gap| gap.end_ns < call.end_ns()));
        let Some(gap) = gap.filter(|gap| (call.start_ns..=call.end_ns()).contains(&gap.start_ns))
        else {
            continue;
        };
        let cost_ns = length(call.end_ns(), gap.end_ns).min(call.duration_ns);
        waits += 1;
        changes.drop_wait(call.thread, call.start_ns);
        add(&mut blocked_ns, call.duration_ns);
        add(&mut by_scope[call.scope.index()], cost_ns);
        add(by_api.entry(call.api).or_default(), cost_ns);
        worst = worst.max((cost_ns, (call.start_ns, gap.end_ns)));
    }
    let cost_ns = sum(by_scope.iter().copied());
    // If only some gaps were kept, the waits' part of those stands for their part of all.
    let share = ratio(cost_ns, idle.kept_ns()) * ratio(idle.waited.sum_ns, idle.span_ns);
    let at_least = if idle.kept_ns() < idle.waited.sum_ns { "at least " } else { "" };
    if waits < SYNC_COUNT || cost_ns < MIN_COST_NS || share < SYNC_SHARE {
        return None;
    }
    let (scope, part_ns) = dominant_scope(&joined.scopes, &by_scope);
    let (api, _) = by_api.into_iter().max_by_key(|&(api, cost_ns)| (cost_ns, api))?;
    let message = format!(
        "The host blocked {at_least}{} times ({}) for {}, until the device ran dry. That left it idle for {}.{}",
        count(waits),
        joined.string(api),
        time(blocked_ns),
        time(cost_ns),
        location_sentence(member, scope, part_ns, cost_ns),
    );
    let remedy = "Queue the next work before waiting, and read results back later or less often.";
    Some(ProcessFinding {
        rule: Rule::BlockingSync,
        cost_ns,
        scope,
        window: worst.1,
        message,
        remedy,
    })
}

fn idle_gap(
    member: &ProcessSummary<'_>,
    idle: &IdleTime<'_>,
    answer: &IntervalQuery<'_>,
) -> Option<ProcessFinding> {
    let longest = idle.gaps.iter().max_by_key(|gap| gap.length())?;
    let (cost_ns, (scope, part_ns)) = (idle.waited.sum_ns, answer.dominant_scope());
    let kept_ns = idle.kept_ns();
    let examined = if kept_ns < cost_ns {
        format!(" The longest add up to {}.", time(kept_ns))
    } else {
        String::new()
    };
    let activity = answer.activity(scope).filter(|(_, time_ns)| *time_ns >= part_ns / 4);
    let message = format!(
        "The device waited for the host for {} of its span, in {} of up to {}.{examined}{}{}",
        percent(cost_ns, idle.span_ns),
        plural(idle.waited.count, "gap"),
        time(longest.length()),
        location_sentence(member, scope, part_ns, kept_ns),
        activity.map_or(String::new(), |(name, time_ns)| {
            format!(" The host spent {} of it in {}.", percent(time_ns, kept_ns), head(name, 60))
        }),
    );
    let long_ns = sum(idle.gaps.iter().map(Gap::length).filter(|&length| length >= MIN_COST_NS));
    let remedy = if long_ns >= cost_ns / 2 {
        "Do that host work ahead of time or on another thread, so that it overlaps the device's."
    } else {
        "The host can't keep up: do less between launches, launch larger kernels, or use a graph."
    };
    let window = (longest.start_ns, longest.end_ns);
    Some(ProcessFinding { rule: Rule::IdleGap, cost_ns, scope, window, message, remedy })
}
