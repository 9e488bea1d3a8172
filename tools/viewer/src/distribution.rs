//! How the durations of each kernel's runs are distributed.

use kernscope_analysis::KernelRow;
use kernscope_model::join::Job;
use kernscope_trace::OpKind;
use rustc_hash::FxHashMap;
use serde::Serialize;

const BINS: usize = 24;

/// A histogram whose bins divide the span from the shortest run to the longest into equal ratios.
#[derive(Debug, Clone, Serialize)]
pub(crate) struct Distribution {
    min: u64,
    max: u64,
    bins: [u64; BINS],
}

/// One for each of `kernels`. A kernel with no timed run has empty bins.
pub(crate) fn of_kernels(job: &Job, kernels: &[KernelRow]) -> Vec<Distribution> {
    let rows: FxHashMap<_, _> = kernels.iter().map(|row| row.name.as_str()).zip(0..).collect();
    let mut all = vec![Distribution { min: u64::MAX, max: 0, bins: [0; BINS] }; kernels.len()];
    for_each_run(job, &rows, |row, duration_ns| {
        let own = &mut all[row];
        (own.min, own.max) = (own.min.min(duration_ns), own.max.max(duration_ns));
    });

    // Adding 1 gives a duration of 0 a logarithm.
    let log = |duration_ns: u64| (duration_ns as f64 + 1.0).ln();
    let scale_of = |own: &mut Distribution| {
        own.min = own.min.min(own.max);
        (log(own.min), BINS as f64 / (log(own.max) - log(own.min)))
    };
    let scales: Vec<_> = all.iter_mut().map(scale_of).collect();
    for_each_run(job, &rows, |row, duration_ns| {
        let (origin, scale) = scales[row];
        // If all runs are alike, the product is NaN, which becomes bin 0.
        let bin = ((log(duration_ns) - origin) * scale) as usize;
        all[row].bins[bin.min(BINS - 1)] += 1;
    });
    all
}

/// Passes `visit` the row and the duration of each timed kernel. `rows` is by name.
fn for_each_run(job: &Job, rows: &FxHashMap<&str, usize>, mut visit: impl FnMut(usize, u64)) {
    for joined in &job.processes {
        let mut by_group = vec![None; joined.group_count()];
        for op in joined.ops().filter(|op| matches!(op.kind(), OpKind::Kernel(_))) {
            let row = *by_group[op.group()].get_or_insert_with(|| rows.get(op.name()).copied());
            if let (Some(row), Some(duration_ns)) = (row, op.duration_ns()) {
                visit(row, duration_ns);
            }
        }
    }
}
