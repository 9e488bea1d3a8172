//! The order of each stream, and waits between streams that left no record.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use kernscope_trace::{DeviceId, OpKind};
use rustc_hash::FxHashMap;

use super::graph::{LONGEST_LATENCY_NS, OpRef, ProcessGraph, Stream, StreamEdge, TimedOp};
use crate::join::elapsed;

/// An operation that starts this soon after its known causes needs no other.
const PROMPT_NS: u64 = 10_000;
/// An operation that was released by another starts within this time of that one's end, or within a
/// tenth of its whole delay.
const RELEASE_NS: u64 = 50_000;

/// The index in [`ProcessGraph::streams`] for a device and the back end's number of a stream.
pub(super) type StreamNumbers = FxHashMap<(DeviceId, u64), u32>;

/// The index of a stream, which is added if it is new.
pub(super) fn index_of(
    streams: &mut Vec<Stream>,
    numbers: &mut StreamNumbers,
    (device, number): (DeviceId, u64),
) -> u32 {
    *numbers.entry((device, number)).or_insert_with(|| {
        streams.push(Stream { device, ..Stream::default() });
        streams.len() as u32 - 1
    })
}

/// Sorts the operations into their streams. It also returns the stream of each group that has one.
pub(super) fn collect(graph: &mut ProcessGraph<'_>) -> (StreamNumbers, Vec<Option<u32>>) {
    let (joined, mut numbers) = (graph.joined, StreamNumbers::default());
    let mut by_group = vec![None; joined.group_count()];
    for device in joined.device_ids() {
        for (index, op) in joined.unfiltered_ops(device).enumerate() {
            if TimedOp::new(op).is_some() {
                let stream = *by_group[op.group()].get_or_insert_with(|| {
                    index_of(&mut graph.streams, &mut numbers, (device, op.stream()))
                });
                graph.streams[stream as usize].ops.push(index as u32);
            }
        }
    }
    graph.streams.iter_mut().for_each(|stream| stream.ops.shrink_to_fit());
    (numbers, by_group)
}

/// Adds an edge wherever an operation starts late, just as one on another stream of its device ends.
///
/// PyTorch records stream waits only on request, and OpenCL's wait lists are not recorded at all.
/// Only the waits that held an operation up can be found in this way. A kernel also waits for room on
/// a device that another fills, and then starts near that one's end.
pub(super) fn infer_edges(graph: &mut ProcessGraph<'_>, stream_of_group: &[Option<u32>]) {
    let mut by_device = FxHashMap::<DeviceId, Vec<u32>>::default();
    for (index, stream) in graph.streams.iter().enumerate().filter(|(_, s)| !s.ops.is_empty()) {
        by_device.entry(stream.device).or_default().push(index as u32);
    }
    for (&device, streams) in by_device.iter().filter(|(_, streams)| streams.len() > 1) {
        for (at, source) in releases(graph, device, stream_of_group) {
            let edge = StreamEdge { position: at.position, source, call: None };
            graph.streams[at.stream as usize].edges.push(edge);
        }
        for &stream in streams {
            graph.streams[stream as usize].edges.sort_by_key(|edge| edge.position);
        }
    }
}

/// Pairs of an operation and the one that released it, among the streams of one device.
fn releases(
    graph: &ProcessGraph<'_>,
    device: DeviceId,
    stream_of_group: &[Option<u32>],
) -> Vec<(OpRef, OpRef)> {
    let mut positions = vec![0; graph.streams.len()];
    let ops = graph.joined.unfiltered_ops(device).filter_map(TimedOp::new);
    let mut running = BinaryHeap::<Reverse<(i64, OpRef)>>::new();
    let (mut last_ended, mut found) = (None, Vec::new());
    for op in ops {
        let Some(stream) = stream_of_group[op.op.group()] else { continue };
        let at = OpRef { stream, position: positions[stream as usize] };
        positions[stream as usize] += 1;
        while let Some(&Reverse((end_ns, ended))) = running.peek()
            && end_ns <= op.start_ns
        {
            last_ended = Some(ended);
            running.pop();
        }
        let next_to_end = running.peek().map(|&Reverse((_, other))| other);
        found.extend(releaser(graph, (at, op), last_ended, next_to_end).map(|source| (at, source)));
        running.push(Reverse((op.end_ns, at)));
    }
    found
}

/// Which of the device's last operation to end and its next to end held up the one at `at`.
fn releaser(
    graph: &ProcessGraph<'_>,
    (at, op): (OpRef, TimedOp<'_>),
    last_ended: Option<OpRef>,
    next_to_end: Option<OpRef>,
) -> Option<OpRef> {
    // On a busy stream, the operation ahead settles it, and the launch need not be looked up.
    let ahead = at.position.checked_sub(1).map(|position| graph.op(OpRef { position, ..at }));
    if ahead.is_some_and(|ahead| elapsed(ahead.end_ns, op.start_ns) <= PROMPT_NS) {
        return None;
    }
    let ready_ns = graph.causes_of_op(at, &op).map(|cause| graph.time_of(cause)).max();
    let delay_ns = elapsed(ready_ns.unwrap_or(graph.joined.start_ns), op.start_ns);
    if delay_ns <= PROMPT_NS {
        return None;
    }
    let released = |&other: &OpRef| {
        let since_ns = elapsed(graph.op(other).end_ns, op.start_ns);
        other.stream != at.stream
            && since_ns < delay_ns
            && since_ns <= RELEASE_NS.max(delay_ns / 10)
    };
    let is_kernel = |op: &TimedOp<'_>| matches!(op.op.kind(), OpKind::Kernel(_));
    let crowded_out = |&other: &OpRef| {
        let running = graph.op(other);
        let ran_ns = elapsed(running.start_ns, op.start_ns);
        other.stream != at.stream
            && delay_ns > LONGEST_LATENCY_NS
            && is_kernel(&op)
            && is_kernel(&running)
            && ran_ns >= delay_ns / 2
            && ran_ns >= elapsed(op.start_ns, running.end_ns)
    };
    last_ended.filter(released).or(next_to_end.filter(crowded_out))
}
