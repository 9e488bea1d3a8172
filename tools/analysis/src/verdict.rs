//! Whether a report's conclusion can be trusted.

use kernscope_model::join::{Joined, Launch};
use kernscope_trace::cause;
use serde::Serialize;

use crate::job_summary::{JobSummary, ProcessSummary};
use crate::stats::{ratio, sum};
use crate::text::format::{count, percent, plural, time};
use crate::{ProcessRow, Report};

/// The shares at which what is missing could change any conclusion: of a process's records, of its
/// operations, and of its critical path or device time.
const LOST_SHARE: f64 = 0.01;
const UNSEEN_SHARE: f64 = 0.05;
const UNKNOWN_SHARE: f64 = 0.10;
/// A capture that stops while the device is behind leaves launches pending. Up to this share of the
/// operations, that is only the end of the capture, and no loss.
const BACKLOG_SHARE: f64 = 0.25;
/// With this share of its critical path unknown, a run can't be called healthy.
const UNEXPLAINED_SHARE: f64 = 0.05;

/// Losses that leave all the time in the trace accounted for.
const HARMLESS_LOSSES: [&str; 4] =
    [cause::ARGUMENT_DROPPED, cause::EARLIER_PARTS, cause::SCOPE_TABLE_FULL, cause::TOO_DEEP];
/// Losses whose count says nothing of how much time they hide.
const UNMEASURED_LOSSES: [&str; 2] = [cause::DAMAGED, cause::MISSING_PARTS];

/// Why a report of nothing but samples is inconclusive. A diff by function can still compare them.
pub(crate) const ONLY_SAMPLES: &str =
    "The trace has only samples, which show where the time is but can't say that it is wasted.";

/// What a report concludes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// The wall time is explained, and no rule fired.
    Healthy,
    /// Some rules fired.
    Findings,
    /// What is missing or unknown could change the conclusion.
    Inconclusive,
}

/// A reason not to trust a report.
pub(crate) struct Doubt {
    /// One sentence.
    pub reason: String,
    /// Whether it puts the findings in doubt too, and not only the lack of any.
    pub is_serious: bool,
}

impl Doubt {
    fn serious(reason: String) -> Self {
        Self { reason, is_serious: true }
    }

    fn minor(reason: String) -> Self {
        Self { reason, is_serious: false }
    }
}

/// The verdict of a report that has its findings, and the reasons if it is inconclusive.
pub(crate) fn judge(summary: &JobSummary<'_>, report: &Report) -> (Verdict, Vec<String>) {
    let mut doubts = missing_records(summary, report);
    if report.processes.iter().all(|process| process.truncated_file.is_none()) {
        doubts.extend(unknown_time(report));
    }
    if report.by_scope {
        doubts.push(Doubt::minor("Idle time is not judged under --scope.".into()));
    }
    doubts.retain(|doubt| doubt.is_serious || report.findings.is_empty());
    let verdict = match (doubts.is_empty(), report.findings.is_empty()) {
        (false, _) => Verdict::Inconclusive,
        (true, false) => Verdict::Findings,
        (true, true) => Verdict::Healthy,
    };
    (verdict, doubts.into_iter().map(|doubt| doubt.reason).collect())
}

/// The ways in which a job's records are missing or wrong.
pub(crate) fn missing_records(summary: &JobSummary<'_>, report: &Report) -> Vec<Doubt> {
    let mut doubts = Vec::new();
    for (index, process) in summary.processes.iter().enumerate() {
        let reasons = [
            cut_short(process.joined),
            lost_records(process),
            unseen_operations(process, report),
            overlong_records(index, report),
        ];
        let ProcessRow { rank, is_rank, label, .. } = &report.processes[index];
        doubts.extend(reasons.into_iter().flatten().map(|reason| match summary.processes.len() {
            1 => Doubt::serious(reason),
            _ if *is_rank => Doubt::serious(format!("Rank {rank}: {reason}")),
            _ => Doubt::serious(format!("{label}: {reason}")),
        }));
    }
    let is_empty = report.scopes.is_empty() && report.operators.is_empty();
    if is_empty && report.totals.all.ops == 0 && doubts.is_empty() {
        let reason = match report.sampled {
            Some(_) => ONLY_SAMPLES,
            None => "The trace has no scopes and no device operations.",
        };
        doubts.push(Doubt::serious(reason.into()));
    }
    let backends = report.processes.iter().flat_map(|process| &process.backends);
    if let Some(backend) = backends.into_iter().find(|backend| backend.may_hide_work()) {
        let reason = format!("Any work that {} would have timed is missing.", backend.source);
        doubts.push(Doubt::minor(reason));
    }
    doubts
}

fn cut_short(joined: &Joined) -> Option<String> {
    match &joined.process.truncated_file {
        Some(file) => Some(format!(
            "{file} is cut off. It is not in time order, so any part of the run may be missing."
        )),
        None => (!joined.complete).then(|| "The trace has no clean end.".into()),
    }
}

fn lost_records(process: &ProcessSummary<'_>) -> Option<String> {
    let joined = process.joined;
    let losses =
        || joined.losses.iter().filter(|(why, _)| !HARMLESS_LOSSES.contains(&why.as_str()));
    let lost = sum(losses().map(|(_, &count)| count));
    let ranges = sum(joined.host.iter().map(|host| host.calls));
    let ops = sum(process.groups().map(|group| group.tally.ops));
    let kept = sum([ranges, ops, joined.samples().count() as u64]);
    let matters = ratio(lost, lost.saturating_add(kept)) >= LOST_SHARE
        || losses().any(|(why, _)| UNMEASURED_LOSSES.contains(&why.as_str()));
    // A cut-off file's last record is always damaged, which says nothing more.
    (matters && joined.process.truncated_file.is_none())
        .then(|| format!("The trace lost {}.", plural(lost, "record")))
}

fn unseen_operations(process: &ProcessSummary<'_>, report: &Report) -> Option<String> {
    if report.totals.pending_launches == 0 && report.totals.untimed_ops == 0 {
        return None;
    }
    let pending = process.joined.calls().filter(Launch::is_pending).count() as u64;
    let untimed = process.groups().filter(|group| group.op.duration_ns().is_none());
    let unseen = pending + sum(untimed.map(|group| group.tally.ops));
    let all = pending + sum(process.groups().map(|group| group.tally.ops));
    let is_excused = ratio(unseen, all) < BACKLOG_SHARE;
    let missing = unseen - if is_excused { backlog(process.joined) } else { 0 };
    (ratio(missing, all) >= UNSEEN_SHARE).then(|| {
        format!("The profiler has no time for {} of {}.", count(unseen), plural(all, "operation"))
    })
}

/// How many launches were still waiting for a busy device when the trace ended.
fn backlog(joined: &Joined) -> u64 {
    let last_launch_ns = joined.calls().filter(|call| call.has_ops).map(|call| call.start_ns).max();
    let waiting = || joined.calls().filter(|c| c.is_pending() && Some(c.start_ns) > last_launch_ns);
    // A launch that an idle device never ran was lost, and not queued.
    let busy_until_ns = joined.ops().filter_map(|op| op.end_ns()).max();
    waiting().filter(|call| Some(call.start_ns) < busy_until_ns).count() as u64
}

fn overlong_records(process: usize, report: &Report) -> Option<String> {
    let mut devices = report.devices.iter().filter(|device| device.process == process);
    devices.find_map(|device| {
        let excess_ns = device.overlong.as_ref()?.excess_ns;
        (ratio(excess_ns, device.total.sum_ns) >= UNKNOWN_SHARE)
            .then(|| format!("Overlong records add {} to the device time.", time(excess_ns)))
    })
}

/// The rank with the largest share of its critical path unknown, if that is large.
fn unknown_time(report: &Report) -> Option<Doubt> {
    let known = report.critical_paths.iter().zip(&report.processes).map(|(path, process)| {
        let causes = process.recorded(path.causes);
        (causes.unknown, causes.total_ns(), path.rank)
    });
    let (unknown_ns, total_ns, rank) =
        known.max_by(|a, b| ratio(a.0, a.1).total_cmp(&ratio(b.0, b.1)))?;
    let whose = match report.processes.len() {
        1 => "the run".into(),
        _ => format!("{}'s run", report.label_of_rank(rank)),
    };
    let (share, size) = (percent(unknown_ns, total_ns), time(unknown_ns));
    (ratio(unknown_ns, total_ns) >= UNEXPLAINED_SHARE).then(|| Doubt {
        reason: format!("The cause of {share} of {whose} ({size}) wasn't recorded."),
        is_serious: ratio(unknown_ns, total_ns) >= UNKNOWN_SHARE,
    })
}
