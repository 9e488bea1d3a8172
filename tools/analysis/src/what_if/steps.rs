//! Step times, as recorded and as predicted.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use kernscope_model::dependencies::Prediction;
use kernscope_model::join::{Job, ScopeNode, ScopePath};

use super::PredictedSteps;
use crate::critical_path::step_windows;
use crate::stats::{length, median, sum};

/// A step's start and finish.
type Extent = (i64, i64);

pub(super) fn predict(job: &Job, prediction: &mut Prediction<'_, '_>) -> Vec<PredictedSteps> {
    // By series: the time of each whole step of every rank, as recorded and as predicted.
    let mut times = BTreeMap::<ScopePath, [Vec<u64>; 2]>::new();
    for (process, joined) in job.processes.iter().enumerate() {
        let mut extents: Vec<[Extent; 2]> = Vec::new();
        for step in &joined.steps {
            let moved = |time_ns| prediction.thread_time_ns(process, step.thread, time_ns);
            extents
                .push([(step.start_ns, step.end_ns), (moved(step.start_ns), moved(step.end_ns))]);
        }
        prediction.visit_ops(process, |op, predicted_ns| {
            for step in op.steps() {
                let [base, predicted] = &mut extents[step];
                base.1 = base.1.max(op.end_ns().unwrap_or(i64::MIN));
                predicted.1 = predicted.1.max(predicted_ns);
            }
        });

        let mut series = BTreeMap::<ScopeNode, Vec<usize>>::new();
        for (index, step) in joined.steps.iter().enumerate() {
            series.entry(step.scope).or_default().push(index);
        }
        for (scope, steps) in series {
            let overlap =
                |pair: &[usize]| joined.steps[pair[1]].start_ns < joined.steps[pair[0]].end_ns;
            let windows = |side: usize| {
                let windows = steps.iter().map(|&step| extents[step][side]);
                // Steps that overlap, like a server's requests, each have their own length.
                if steps.windows(2).any(overlap) {
                    windows.collect()
                } else {
                    step_windows(windows)
                }
            };
            let sides = times.entry(joined.scopes.shared_path(scope)).or_default();
            for ((&step, base), predicted) in steps.iter().zip(windows(0)).zip(windows(1)) {
                if !joined.steps[step].whole {
                    continue;
                }
                let pause_ns = joined.unrecorded_ns(base.0, base.1);
                for (times, (opens_ns, closes_ns)) in sides.iter_mut().zip([base, predicted]) {
                    times.push(length(opens_ns, closes_ns).saturating_sub(pause_ns));
                }
            }
        }
    }

    let mut series: Vec<_> = times.into_iter().filter(|(_, [base, _])| !base.is_empty()).collect();
    series.sort_by_cached_key(|(_, [base, _])| Reverse(sum(base.iter().copied())));
    let medians = |(path, [mut base, mut predicted]): (_, [Vec<u64>; 2])| PredictedSteps {
        path,
        base_ns: median(&mut base),
        predicted_ns: median(&mut predicted),
    };
    series.into_iter().map(medians).collect()
}
