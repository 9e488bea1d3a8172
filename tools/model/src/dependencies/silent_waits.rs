//! Waits for a device that no call records, such as JAX's `block_until_ready` or a channel.
//!
//! They are inferred only for a thread that never makes a blocking call to that back end. It waited
//! if it was quiet from well before a stream ran dry until about then. The thread is the one
//! that launched the work, or the main thread if a runtime's own thread did that. The main thread
//! may also wait for a helper's work on a GPU.

use kernscope_trace::{CallKind, ThreadId};
use rustc_hash::FxHashSet;

use super::graph::{OpRef, ProcessGraph, SKEW_NS};
use crate::join::elapsed;

/// No shorter wait is inferred.
const SHORTEST_NS: u64 = 500_000;

/// An operation after which its stream had nothing to do.
#[derive(Clone, Copy)]
pub(super) struct Drain {
    pub end_ns: i64,
    pub op: OpRef,
    /// Whether it ends a program that was handed to a pool of CPU threads, as XLA's are.
    is_cpu_program: bool,
}

impl Drain {
    /// The earliest that it can have happened on the host's clock.
    pub fn earliest_ns(&self) -> i64 {
        self.end_ns.saturating_sub_unsigned(SKEW_NS)
    }
}

/// The drains that a thread may have waited for without a record, each with that thread.
pub(super) fn candidates(graph: &ProcessGraph<'_>) -> Vec<(ThreadId, Drain)> {
    let (mut found, mut most_ns) = (Vec::new(), 0_u64);
    for stream in 0..graph.streams.len() as u32 {
        let mut ops = graph.stream_ops(stream).peekable();
        let mut latest_launch = None;
        while let Some((at, op)) = ops.next() {
            // A GPU's operation with no launch, such as a copy in ONNX Runtime's trace, is taken to be
            // waited for by the thread that launched the one ahead of it.
            latest_launch =
                op.op.launch().or_else(|| latest_launch.filter(|_| !graph.runs_on_cpu(op.op)));
            let Some(launch) = latest_launch else { continue };
            if elapsed(launch.end_ns(), op.end_ns) < SHORTEST_NS {
                continue;
            }
            let is_cpu_program = launch.kind == CallKind::Program && graph.runs_on_cpu(op.op);
            let drain = Drain { end_ns: op.end_ns, op: at, is_cpu_program };
            if ops
                .peek()
                .and_then(|(_, next)| next.op.launch())
                .is_none_or(|next| next.start_ns >= drain.earliest_ns())
            {
                let thread = if graph.dispatches(&launch) { graph.main } else { launch.thread };
                most_ns = most_ns.saturating_add(elapsed(launch.end_ns(), op.end_ns));
                found.push((launch.backend, thread, drain));
                if !graph.runs_on_cpu(op.op) && graph.helps_main(&launch) {
                    found.push((launch.backend, graph.main, drain));
                }
            }
        }
    }
    // Telling takes another pass over the ranges, which a few late operations aren't worth.
    if most_ns <= elapsed(graph.joined.start_ns, graph.joined.end_ns) / 100 {
        return Vec::new();
    }
    let calls = (0..graph.joined.call_count()).map(|index| graph.joined.call_at(index));
    let blocking: FxHashSet<_> =
        calls.filter(|call| call.blocks()).map(|call| (call.backend, call.thread)).collect();
    found.retain(|&(backend, thread, _)| !blocking.contains(&(backend, thread)));
    found.into_iter().map(|(_, thread, drain)| (thread, drain)).collect()
}

/// Whether a thread that was quiet in this interval was waiting for `drain`.
pub(super) fn waited((start_ns, end_ns): (i64, i64), drain: Drain) -> bool {
    let waited_ns = elapsed(start_ns, drain.end_ns);
    let late_ns = elapsed(drain.end_ns, end_ns);
    // A pool's last work is not always recorded, so such a program need only fill half the interval.
    let fills_half = drain.is_cpu_program && late_ns <= waited_ns;
    waited_ns >= SHORTEST_NS && (fills_half || wakes_promptly(waited_ns, late_ns))
}

/// Whether a thread that went on `late_ns` after something ended can have been woken by that, after
/// a wait of `waited_ns`.
pub(super) fn wakes_promptly(waited_ns: u64, late_ns: u64) -> bool {
    const LATEST_NS: u64 = 10_000_000;
    late_ns <= LATEST_NS.min(waited_ns / 20)
}
