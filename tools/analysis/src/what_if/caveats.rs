//! What a prediction can't know.

use kernscope_model::dependencies::{Cause, Graph, PathEnd};
use kernscope_model::join::Job;

use crate::stats::{add, length};
use crate::text::format::time;

/// The most unknown time that any rank's critical path has, apart from that between captures.
pub(super) fn unknown_ns(job: &Job, graph: &Graph<'_>) -> u64 {
    let of_rank = |process: usize| {
        let (joined, mut unknown_ns) = (&job.processes[process], 0);
        graph.walk(process, PathEnd::Trace, (joined.start_ns, joined.end_ns), |segment| {
            if segment.cause == Cause::Unknown {
                add(&mut unknown_ns, length(segment.start_ns, segment.end_ns));
            }
        });
        unknown_ns.saturating_sub(joined.unrecorded_ns(joined.start_ns, joined.end_ns))
    };
    (0..job.processes.len()).map(of_rank).max().unwrap_or(0)
}

/// The sentences that apply to this job.
pub(super) fn list(job: &Job, graph: &Graph<'_>, unknown_ns: u64) -> Vec<String> {
    let processes = || graph.processes.iter();
    let unknown = format!(
        "The cause of {} on the critical path wasn't recorded. That time keeps its length.",
        time(unknown_ns)
    );
    let caveats = [
        (
            true,
            "Everything else is taken to keep its recorded time. Work that shares cores, bandwidth or \
             a cache may not, and the recorded times include the profiler's overhead.",
        ),
        (unknown_ns > 0, &*unknown),
        (
            job.processes.iter().any(|joined| !joined.complete || !joined.losses.is_empty()),
            "The trace is incomplete, and what it lacks is not replayed.",
        ),
        (
            processes().any(|process| process.has_unrecorded_stream_waits()),
            "The trace doesn't say which streams wait for which. Only the waits that delayed an \
             operation are known, so the saving may be smaller.",
        ),
        (
            processes().any(|process| process.has_silent_waits()),
            "No call says when the host waits for the device, so that is inferred from times. If the \
             host works during those waits, the saving is smaller.",
        ),
        (
            processes().any(|process| process.has_several_threads()),
            "Waits between threads are inferred from when their ranges begin and end. Locks and \
             channels are not recorded.",
        ),
        (
            processes().any(|process| process.has_unmatched_communication()),
            "Some communication has no matching kernel on another rank here. It keeps its length, \
             which may be a wait for a rank that would be faster too.",
        ),
    ];
    caveats.into_iter().filter(|caveat| caveat.0).map(|caveat| caveat.1.to_owned()).collect()
}
