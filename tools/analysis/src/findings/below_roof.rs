//! The rule about work that runs far below its device's peak: `below-roof`.

use kernscope_model::dependencies::{Changes, Graph};

use super::{Finding, MIN_COST_NS, ProcessFinding, Rule, devices_of, longest, stake};
use crate::Report;
use crate::job_summary::JobSummary;
use crate::stats::ratio;
use crate::text::format::time;
use crate::text::work::{peak, share};
use crate::work::UnderRoof;

/// Tuned libraries reach half of a peak or more, so work above this is not worth a finding.
const LOW_SHARE: f64 = 0.4;
/// The share of a device's span that there must be to gain.
const GAIN_SHARE: f64 = 0.1;

fn gain_ns(work: &UnderRoof) -> u64 {
    (work.time_ns as f64 * (1.0 - work.roof.share)).round() as u64
}

/// For each process, the scope with the most time to gain.
pub(super) fn find(
    summary: &JobSummary<'_>,
    graph: &Graph<'_>,
    report: &Report,
    candidates: &[UnderRoof],
) -> Vec<Finding> {
    let mut chosen: Vec<Option<&UnderRoof>> = vec![None; summary.processes.len()];
    for work in candidates.iter().filter(|work| work.roof.share < LOW_SHARE) {
        let span_ns = devices_of(work.process, report).map(|device| device.span_ns).max();
        let is_large = gain_ns(work) >= MIN_COST_NS
            && ratio(gain_ns(work), span_ns.unwrap_or(0)) >= GAIN_SHARE;
        if is_large && chosen[work.process].is_none_or(|best| gain_ns(work) > gain_ns(best)) {
            chosen[work.process] = Some(work);
        }
    }
    let mut found = chosen.iter().flatten().filter_map(|work| describe(summary, work)).collect();
    stake::limit(summary, graph, &mut found, Rule::BelowRoof, |process| {
        let mut changes = Changes::default();
        if let Some(work) = chosen[process] {
            changes.scale_ops(scales(summary, work));
        }
        changes
    });
    found
}

/// By group of operations: how long each would take at the peak, as a share of its time.
fn scales(summary: &JobSummary<'_>, work: &UnderRoof) -> Vec<f64> {
    let mut scales = vec![1.0; summary.processes[work.process].joined.group_count()];
    for &group in &work.groups {
        scales[group] = work.roof.share;
    }
    scales
}

fn describe(summary: &JobSummary<'_>, work: &UnderRoof) -> Option<Finding> {
    let (process, roof, scales) =
        (&summary.processes[work.process], &work.roof, scales(summary, work));
    let finding = ProcessFinding {
        rule: Rule::BelowRoof,
        cost_ns: gain_ns(work),
        scope: work.scope,
        window: longest(process.joined.ops().filter(|op| scales[op.group()] < 1.0))?,
        message: format!(
            "{} takes {} at {} of the roof, and is bound by {} at {}.{} The estimated gain is at most {}.",
            work.subject,
            time(work.time_ns),
            share(roof.share),
            roof.bound,
            peak(roof),
            work.detail,
            time(gain_ns(work)),
        ),
        remedy: if roof.is_of_memory() {
            "Use larger batches, fuse it with its neighbours, or use a narrower type."
        } else {
            "Use larger or better aligned shapes, tensor cores, or a tuned library's kernel."
        },
    };
    Some(finding.into_finding(process))
}
