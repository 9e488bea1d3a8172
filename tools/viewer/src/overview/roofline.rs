//! The work whose FLOPs and bytes are both known, and the peaks to plot it under.

use kernscope_analysis::{PeakRow, Rates, Report, ScopeRow};
use rustc_hash::FxHashMap;
use serde::Serialize;

/// The plot keeps this many points, the longest.
const MAX_POINTS: usize = 300;

#[derive(Serialize)]
pub(super) struct Roofline<'a> {
    points: Vec<Point<'a>>,
    peaks: &'a [PeakRow],
}

/// A scope that declares its work, or the calls of an operator that have one shape.
#[derive(Serialize)]
struct Point<'a> {
    name: String,
    /// The search that finds its events.
    query: String,
    /// What the page derives its colour from, if it has none.
    family: &'a str,
    color: Option<u32>,
    rates: &'a Rates,
}

pub(super) fn of(report: &Report) -> Roofline<'_> {
    let mut below = FxHashMap::<_, u128>::default();
    for row in &report.scopes {
        let flops = below.entry(row.path.parent().node_index()).or_default();
        *flops = flops.saturating_add(row.flops.unwrap_or(0));
    }
    // A scope that only adds up its children would plot the same work twice.
    let has_own_work = |row: &&ScopeRow| row.flops != below.get(&row.path.node_index()).copied();
    let scopes = report.scopes.iter().filter(has_own_work).filter_map(|row| {
        let (rates, name) = (row.rates.as_ref()?, row.path.names().join("/"));
        let color = row.path.site().and_then(|site| site.color);
        Some(Point { query: name.clone(), name, family: row.path.last()?, color, rates })
    });
    let shapes = report.work.iter().flat_map(|row| &row.shapes).filter_map(|row| {
        let (name, query) = (format!("{} {}", row.operator, row.shape), row.operator.clone());
        Some(Point { name, query, family: &row.operator, color: None, rates: row.rates.as_ref()? })
    });

    let has_both = |point: &Point<'_>| {
        [point.rates.flops_per_s, point.rates.bytes_per_s].iter().all(|&rate| rate > Some(0.0))
    };
    let mut points: Vec<_> = scopes.chain(shapes).filter(has_both).collect();
    points.sort_by_key(|point| std::cmp::Reverse(point.rates.time_ns));
    points.truncate(MAX_POINTS);
    Roofline { points, peaks: &report.peaks }
}
