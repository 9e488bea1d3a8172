//! The rates of work on both sides of a diff.
//!
//! They are over each whole run, and are never judged: a gate goes by times.

use std::collections::BTreeMap;

use serde::Serialize;

use super::Run;
use crate::stats::median_by;
use crate::{Rates, Report, ScopePath};

/// Whose work it is.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Worker {
    /// A scope that declares work, or adds up its children's.
    Scope {
        /// Its names.
        path: ScopePath,
    },
    /// A framework's operators of one kind.
    Operators {
        /// `matmul`, `attention` or `convolution`.
        name: &'static str,
    },
}

/// The rates of one run.
pub(super) type RunRates = BTreeMap<Worker, Rates>;

/// One rate on both sides. With several runs, each figure is its side's median.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct RateChange {
    /// Whose rate it is.
    #[serde(flatten)]
    pub worker: Worker,
    /// `flops`, `bytes` or `items`.
    pub unit: &'static str,
    /// The time that it is over: `device`, `host` or `alive`. Rates over different times are
    /// different rows.
    pub time: &'static str,
    /// `None` if it appeared.
    pub base_per_s: Option<f64>,
    /// `None` if it vanished.
    pub new_per_s: Option<f64>,
}

pub(super) fn of_report(report: &Report) -> RunRates {
    let scopes = report.scopes.iter().filter_map(|row| Some((row.rates?, &row.path)));
    let scopes = scopes.map(|(rates, path)| (Worker::Scope { path: path.clone() }, rates));
    let kinds = report
        .work
        .iter()
        .filter_map(|row| Some((Worker::Operators { name: row.kind }, row.rates?)));
    scopes.chain(kinds).collect()
}

/// Every rate that either side has, those over the most time first.
pub(super) fn compare(base: &[Run], new: &[Run]) -> Vec<RateChange> {
    let mut all = BTreeMap::<_, (u64, [Vec<f64>; 2])>::new();
    for (side, runs) in [base, new].into_iter().enumerate() {
        for (worker, rates) in runs.iter().flat_map(|run| &run.rates) {
            let each = [rates.flops_per_s, rates.bytes_per_s, rates.items_per_s];
            for (unit, rate) in each.into_iter().enumerate() {
                let Some(rate) = rate else { continue };
                let (time_ns, sides) = all.entry((worker, unit, rates.time)).or_default();
                *time_ns = rates.time_ns.max(*time_ns);
                sides[side].push(rate);
            }
        }
    }
    let mut all: Vec<_> = all.into_iter().collect();
    all.sort_by_key(|(_, (time_ns, _))| std::cmp::Reverse(*time_ns));
    let changes = all.into_iter().map(|((worker, unit, time), (_, sides))| {
        let [base_per_s, new_per_s] =
            sides.map(|mut rates| median_by(&mut rates, f64::total_cmp, f64::midpoint));
        let unit = ["flops", "bytes", "items"][unit];
        RateChange { worker: worker.clone(), unit, time, base_per_s, new_per_s }
    });
    changes.collect()
}
