//! When operations that have no time may have been running.

use kernscope_trace::{CallKind, OpKind};

use super::graph::ProcessGraph;
use crate::intervals::{overlaps, union};
use crate::join::Launch;

/// From each launch whose operation is missing or untimed until something shows that it has ended:
/// the start of the next timed operation that the thread launches, or the return of its next wait.
/// The times between an import's captures are unknown too.
pub(super) fn intervals(graph: &ProcessGraph<'_>) -> Vec<(i64, i64)> {
    let joined = graph.joined;
    if joined.process.truncated_file.is_some() {
        // Such a file is not in time order, so anything may be missing anywhere.
        return union(vec![(joined.start_ns, joined.end_ns)]);
    }
    let ops = joined.device_ids().flat_map(|device| {
        // Untimed operations come last.
        joined.unfiltered_ops(device).rev().take_while(|op| op.duration_ns().is_none())
    });
    let ops = ops.filter(|op| op.kind() != OpKind::Envelope);
    let mut untimed: Vec<_> = ops.filter_map(|op| Some(op.launch()?.index)).collect();
    untimed.sort_unstable();
    let is_unseen = |call: &Launch| call.is_pending() || untimed.binary_search(&call.index).is_ok();

    let mut intervals = joined.process.unrecorded.clone();
    // Pairs of a launch and the interval that its first operation ends.
    let mut ended_by_op = Vec::new();
    for thread in &graph.threads {
        let mut open = None;
        for call in thread.calls.iter().map(|&call| graph.call(call)) {
            if is_unseen(&call) {
                open = open.or(Some(call.start_ns));
            } else if let Some(start_ns) =
                open.take_if(|_| call.has_ops || call.kind == CallKind::Sync)
            {
                if call.has_ops {
                    ended_by_op.push((call.index, intervals.len()));
                }
                intervals.push((start_ns, if call.has_ops { i64::MAX } else { call.end_ns() }));
            }
        }
        intervals.extend(open.map(|start_ns| (start_ns, joined.end_ns)));
    }
    if !ended_by_op.is_empty() {
        ended_by_op.sort_unstable();
        for (_, op) in graph.ops() {
            let Some(launch) = op.op.launch() else { continue };
            if let Ok(found) = ended_by_op.binary_search_by_key(&launch.index, |pair| pair.0) {
                let end_ns = &mut intervals[ended_by_op[found].1].1;
                *end_ns = op.start_ns.min(*end_ns);
            }
        }
        // A launch that led only to an envelope shows nothing, and ends the interval itself.
        for (launch, interval) in ended_by_op {
            if intervals[interval].1 == i64::MAX {
                intervals[interval].1 = joined.call_at(launch).end_ns();
            }
        }
    }
    union(intervals)
}

impl ProcessGraph<'_> {
    /// How much of an interval an operation that is missing or untimed may have been running for.
    #[inline]
    pub fn unknown_ns(&self, start_ns: i64, end_ns: i64) -> u64 {
        if self.unknown.is_empty() || end_ns <= start_ns {
            return 0;
        }
        overlaps(&self.unknown, start_ns, end_ns).map(|(start, end)| end.abs_diff(start)).sum()
    }
}
