//! Sets of times, as sorted lists of disjoint, half-open intervals.

/// The same times as sorted, disjoint intervals.
#[inline]
pub fn union(mut intervals: Vec<(i64, i64)>) -> Vec<(i64, i64)> {
    intervals.retain(|(start_ns, end_ns)| start_ns < end_ns);
    intervals.sort_unstable();
    intervals.dedup_by(|later, earlier| {
        let touches = later.0 <= earlier.1;
        if touches {
            earlier.1 = earlier.1.max(later.1);
        }
        touches
    });
    intervals
}

/// The parts of `start_ns..end_ns` that lie in sorted, disjoint `intervals`.
#[inline]
pub fn overlaps(
    intervals: &[(i64, i64)],
    start_ns: i64,
    end_ns: i64,
) -> impl DoubleEndedIterator<Item = (i64, i64)> {
    let from = &intervals[intervals.partition_point(|interval| interval.1 <= start_ns)..];
    let within = &from[..from.partition_point(|interval| interval.0 < end_ns)];
    within.iter().map(move |interval| (interval.0.max(start_ns), interval.1.min(end_ns)))
}
