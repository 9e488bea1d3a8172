//! The `throttled` rule, which needs NVML's samples.
//!
//! Only kernels that ran while the clock was held down count, so an idle GPU is never throttled.

use kernscope_model::join::Joined;
use kernscope_trace::gpu_metrics::{SM_CLOCK, THROTTLED_BELOW, THROTTLING, Throttling, rated_mhz};
use kernscope_trace::{DeviceId, OpKind};

use super::{MIN_COST_NS, ProcessFinding, Rule, devices_of, dominant_scope, location_sentence};
use crate::job_summary::ProcessSummary;
use crate::stats::{add, length, ratio, sum};
use crate::text::format::{percent, time};
use crate::{DeviceRow, Report};

/// The share of a device's busy time that must be throttled.
const THROTTLED_SHARE: f64 = 0.05;
/// How long a sample holds if no other follows it. They are normally 40 ms apart.
const MAX_SAMPLE_NS: i64 = 500_000_000;

/// The time from a sample that shows throttling to the next sample.
struct SlowPeriod {
    start_ns: i64,
    end_ns: i64,
    clock_mhz: f64,
    reasons: Throttling,
}

pub(super) fn find(
    index: usize,
    process: &ProcessSummary<'_>,
    report: &Report,
) -> Option<ProcessFinding> {
    let found = devices_of(index, report).filter_map(|device| find_on(process, device));
    found.max_by_key(|finding| finding.cost_ns)
}

/// The times and values of a device's counter, in time order.
fn samples(joined: &Joined, device: DeviceId, name: &str) -> Vec<(i64, f64)> {
    let levels = joined.counter_levels().filter(|level| {
        level.counter.device() == Some(device) && joined.counter_name(level.counter) == name
    });
    levels.map(|level| (level.time_ns, level.value)).collect()
}

/// In time order. A sample records the clock first, and then the reasons.
fn slow_periods(joined: &Joined, device: DeviceId, rated_mhz: f64) -> Vec<SlowPeriod> {
    let (clocks, masks) = (samples(joined, device, SM_CLOCK), samples(joined, device, THROTTLING));
    let period = |(at, &(start_ns, mask)): (usize, &(i64, f64))| {
        let &(_, clock_mhz) =
            clocks[..clocks.partition_point(|clock| clock.0 <= start_ns)].last()?;
        let reasons = Throttling::from_bits(mask as u64);
        let next_ns = masks.get(at + 1).map_or(i64::MAX, |next| next.0);
        let end_ns = next_ns.min(start_ns.saturating_add(MAX_SAMPLE_NS));
        let is_slow = reasons.holds_clock_below(clock_mhz, Some(rated_mhz), THROTTLED_BELOW);
        is_slow.then_some(SlowPeriod { start_ns, end_ns, clock_mhz: clock_mhz.max(0.0), reasons })
    };
    masks.iter().enumerate().filter_map(period).collect()
}

fn find_on(process: &ProcessSummary<'_>, device: &DeviceRow) -> Option<ProcessFinding> {
    let joined = process.joined;
    let rated_mhz = rated_mhz(&joined.devices[device.id.index()])?;
    let periods = slow_periods(joined, device.id, rated_mhz);
    if periods.is_empty() {
        return None;
    }
    let kernels = joined.device_ops(device.id).filter(|op| matches!(op.kind(), OpKind::Kernel(_)));
    let mut kernels: Vec<_> =
        kernels.filter_map(|op| Some((op.start_ns()?, op.end_ns()?, op.scope()))).collect();
    kernels.sort_unstable();

    let (mut lost_by_scope, mut slow_ns) = (process.by_scope(), 0);
    let (mut reasons, mut slowest) = (Throttling::default(), None::<&SlowPeriod>);
    // Kernels that overlap count once.
    let mut counted_to_ns = i64::MIN;
    for (start_ns, end_ns, scope) in kernels {
        let start_ns = start_ns.max(counted_to_ns);
        counted_to_ns = counted_to_ns.max(end_ns);
        let later = &periods[periods.partition_point(|period| period.end_ns <= start_ns)..];
        for period in later.iter().take_while(|period| period.start_ns < end_ns) {
            let overlap_ns = length(start_ns.max(period.start_ns), end_ns.min(period.end_ns));
            let lost_ns = overlap_ns as f64 * (1.0 - period.clock_mhz / rated_mhz);
            add(&mut slow_ns, overlap_ns);
            add(&mut lost_by_scope[scope.index()], lost_ns as u64);
            reasons = reasons.union(period.reasons);
            if slowest.is_none_or(|slowest| period.clock_mhz < slowest.clock_mhz) {
                slowest = Some(period);
            }
        }
    }
    let (slowest, cost_ns) = (slowest?, sum(lost_by_scope.iter().copied()));
    if cost_ns < MIN_COST_NS || ratio(slow_ns, device.busy_ns) < THROTTLED_SHARE {
        return None;
    }

    let (scope, part_ns) = dominant_scope(&joined.scopes, &lost_by_scope);
    let message = format!(
        "The GPU was throttled by {} for {} of its busy time. Its clock fell to {:.0} MHz, from a \
         rated {rated_mhz:.0} MHz, which may have cost its kernels up to {}.{}",
        reasons.describe(),
        percent(slow_ns, device.busy_ns),
        slowest.clock_mhz,
        time(cost_ns),
        location_sentence(process, scope, part_ns, cost_ns),
    );
    Some(ProcessFinding {
        rule: Rule::Throttled,
        cost_ns,
        scope,
        window: (slowest.start_ns, slowest.end_ns.min(joined.end_ns)),
        message,
        remedy: "Check the GPU's cooling and power limit, with nvidia-smi -q -d POWER,TEMPERATURE. \
                 Compare this run's times only with those of a run at the same clock.",
    })
}
