//! The bandwidth of collectives.
//!
//! Algorithm bandwidth is the whole buffer over the time. Bus bandwidth scales that to what each link
//! carries, as NCCL's own tests do, so that it can be compared with the hardware's.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Serialize;

use super::formulas::{Collective, Model};
use super::rates::serialize_amount;
use super::runs::ProcessRuns;
use crate::stats::{add, sum};

/// The collectives of one kind over groups of one size.
#[derive(Debug, Default, Clone, PartialEq, Serialize)]
pub struct CollectiveRow {
    /// `all_reduce`, `all_gather`, `reduce_scatter`, `all_to_all`, `broadcast`, and so on.
    pub name: &'static str,
    /// How many ranks take part in each.
    pub group_size: u64,
    /// How many ran on a device. One that several of the job's ranks recorded counts once.
    pub calls: u64,
    /// Their whole buffers.
    #[serde(serialize_with = "serialize_amount")]
    pub bytes: u128,
    /// For each, the shortest time that any rank's kernel took, added.
    pub device_ns: u64,
    /// Whether some were timed on fewer ranks than took part. A rank's time includes its wait for the
    /// others, so the bandwidths are then lower bounds.
    pub includes_waiting: bool,
    /// `bytes` over `device_ns`.
    pub algorithm_bytes_per_s: f64,
    /// That, scaled to what each link carries.
    pub bus_bytes_per_s: f64,
}

fn bus_factor(name: &str, group_size: u64) -> f64 {
    let others = (group_size - 1) as f64 / group_size as f64;
    match name {
        "all_reduce" => 2.0 * others,
        "all_gather" | "reduce_scatter" | "all_to_all" | "gather" | "scatter" => others,
        _ => 1.0,
    }
}

/// The longest first.
pub(super) fn rows(all: &[ProcessRuns<'_>]) -> Vec<CollectiveRow> {
    // For each group, kind and size: every rank's times, in the order of its calls.
    let mut alike = BTreeMap::<&Collective, BTreeMap<usize, Vec<u64>>>::new();
    for ProcessRuns { process, models, runs } in all {
        let mut timed: Vec<_> = runs.iter().filter(|run| run.device_ns > 0).collect();
        timed.sort_by_key(|run| run.start_ns);
        for run in timed {
            if let (_, Model::Collective(collective)) = &models[run.model] {
                alike
                    .entry(collective)
                    .or_default()
                    .entry(*process)
                    .or_default()
                    .push(run.device_ns);
            }
        }
    }

    let mut rows = BTreeMap::new();
    for (&Collective { name, group_size, bytes, .. }, ranks) in alike {
        let (times, compared) = if matches!(name, "send" | "recv") {
            // Each rank's sends are its own.
            (ranks.into_values().flatten().collect(), 0)
        } else {
            shortest(ranks.into_values().collect())
        };
        let new = || CollectiveRow { name, group_size, ..CollectiveRow::default() };
        let row = rows.entry((name, group_size)).or_insert_with(new);
        row.calls += times.len() as u64;
        row.bytes = row.bytes.saturating_add(bytes.saturating_mul(times.len() as u128));
        add(&mut row.device_ns, sum(times));
        row.includes_waiting |= (compared as u64) < group_size;
    }
    let mut rows: Vec<_> = rows.into_values().collect();
    for row in &mut rows {
        row.algorithm_bytes_per_s = row.bytes as f64 * 1e9 / row.device_ns as f64;
        row.bus_bytes_per_s = row.algorithm_bytes_per_s * bus_factor(row.name, row.group_size);
    }
    rows.sort_by_key(|row| Reverse(row.device_ns));
    rows
}

/// The shortest time of each call on any rank, and how many ranks were compared. The ranks of a group
/// make its collectives in one order, so calls are paired by position. A rank that recorded fewer
/// than another can't be lined up with it, and is left out.
fn shortest(mut ranks: Vec<Vec<u64>>) -> (Vec<u64>, usize) {
    let calls = ranks.iter().map(Vec::len).max().unwrap_or(0);
    ranks.retain(|times| times.len() == calls);
    let times = (0..calls).filter_map(|call| ranks.iter().map(|times| times[call]).min());
    (times.collect(), ranks.len())
}
