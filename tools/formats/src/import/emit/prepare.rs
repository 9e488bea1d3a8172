//! Sorts a newly read trace, and works out what its file leaves unsaid.

use std::cmp::Reverse;
use std::mem;

use kernscope_model::parallel::side_by_side;
use kernscope_trace::{CallKind, Outcome};
use rustc_hash::FxHashMap;

use super::{autograd, overlap};
use crate::import::api;
use crate::import::model::{self, Event, EventKind, Thread, Trace};

/// Fewer events than this are not worth a second thread.
const PARALLEL_EVENTS: usize = 50_000;

pub(in crate::import) fn prepare(trace: &mut Trace) {
    let mut threads = mem::take(&mut trace.threads);
    let prepare_all = |share: Vec<&mut Thread>| {
        for thread in share {
            prepare_thread(thread, trace);
        }
    };
    let [(own, _), (other, other_events)] = two_shares(&mut threads);
    if other_events < PARALLEL_EVENTS {
        prepare_all(own);
        prepare_all(other);
    } else {
        side_by_side(|| prepare_all(other), || prepare_all(own));
    }
    trace.threads = threads;
    explain_launches_without_ops(trace);
}

/// Divides the threads so that both shares have about as many events, and gives those numbers.
fn two_shares(threads: &mut [Thread]) -> [(Vec<&mut Thread>, usize); 2] {
    let mut longest_first: Vec<_> = threads.iter_mut().collect();
    longest_first.sort_by_key(|thread| Reverse(thread.events.len()));
    let mut shares = [(Vec::new(), 0), (Vec::new(), 0)];
    for thread in longest_first {
        let (share, events) = &mut shares[usize::from(shares[1].1 < shares[0].1)];
        *events += thread.events.len();
        share.push(thread);
    }
    shares
}

fn prepare_thread(thread: &mut Thread, trace: &Trace) {
    // Events come in long sorted runs, which the stable sort merges in nearly linear time.
    thread.events.sort_by(|a, b| {
        a.start_ns.cmp(&b.start_ns).then_with(|| sweep_order(a).cmp(&sweep_order(b)))
    });
    thread.events.shrink_to_fit();
    thread.extent = model::extent([&*thread], []);
    thread.tasks = overlap::tasks_of(&thread.events);
    thread.is_autograd = autograd::is_autograd_thread(trace, thread);
}

/// Of ranges that start together the innermost comes last: the shortest, then the last in the
/// file. Calls that start at the same time follow them, in the order of their IDs.
fn sweep_order(event: &Event) -> (i64, u8, u64, Reverse<i64>, u32) {
    let (class, id) = match event.kind {
        EventKind::Call { correlation, .. } => (1, correlation),
        EventKind::Memory(_) | EventKind::Flow { .. } => (2, 0),
        _ => (0, 0),
    };
    (event.start_ns, class, id, Reverse(event.end_ns), event.order)
}

/// A launch that has no operation is pending, unless it had nothing to run:
///
/// - A launch into a stream that is being captured only adds a node to a graph. The files don't
///   say which stream a call used, so any capture that the process has open counts.
/// - A memset of no bytes has no operation, and the files don't give a call's size. Profilers lose
///   records by the buffer, so a memset was not lost if the launches around it have theirs.
fn explain_launches_without_ops(trace: &mut Trace) {
    let captures = open_captures(trace);
    let is_memset =
        |event: &Event| matches!(event.kind, EventKind::Call { kind: CallKind::Memset, .. });
    if captures.is_empty() && !trace.threads.iter().flat_map(|t| &t.events).any(is_memset) {
        return;
    }
    // IDs mostly ascend, so searches of a sorted list stay in the cache, as a hash table's don't.
    let mut with_ops: Vec<_> = trace
        .devices
        .iter()
        .flat_map(|device| device.ops.iter().map(|op| (device.process, op.correlation)))
        .collect();
    with_ops.sort();
    for thread in &mut trace.threads {
        let captures = captures.get(&thread.process).map_or(&[][..], Vec::as_slice);
        // The memsets since the last other launch, and whether that launch had its operation.
        let mut memsets: Vec<&mut Outcome> = Vec::new();
        let mut previous_ran = None;
        for event in &mut thread.events {
            let EventKind::Call { correlation, kind, outcome, .. } = &mut event.kind else {
                continue;
            };
            if !kind.expects_op() || *outcome != Outcome::Done {
                continue;
            }
            let ran = with_ops.binary_search(&(thread.process, Some(*correlation))).is_ok();
            let changes = captures.partition_point(|&(time_ns, _)| time_ns <= event.start_ns);
            if !ran && captures[..changes].last().is_some_and(|&(_, open)| open > 0) {
                *outcome = Outcome::Captured;
            } else if !ran && *kind == CallKind::Memset {
                memsets.push(outcome);
            } else {
                let were_empty = ran && previous_ran != Some(false) && !trace.incomplete;
                set_no_work(&mut memsets, were_empty);
                previous_ran = Some(ran);
            }
        }
        set_no_work(&mut memsets, previous_ran == Some(true) && !trace.incomplete);
    }
}

/// Empties `memsets`, and marks them if they `were_empty`.
fn set_no_work(memsets: &mut Vec<&mut Outcome>, were_empty: bool) {
    for outcome in memsets.drain(..).filter(|_| were_empty) {
        *outcome = Outcome::NoWork;
    }
}

/// For each process, the times at which a stream capture begins or ends, each with the number of
/// captures that are open after it.
fn open_captures(trace: &Trace) -> FxHashMap<u64, Vec<(i64, i32)>> {
    let mut changes: FxHashMap<u64, Vec<(i64, i32)>> = FxHashMap::default();
    if trace.names.iter().all(|name| api::capture_change(name) == 0) {
        return changes;
    }
    for thread in &trace.threads {
        for event in &thread.events {
            if let EventKind::Call { kind: CallKind::Other, .. } = event.kind
                && let change @ (1 | -1) = api::capture_change(trace.names.get(event.name))
            {
                changes.entry(thread.process).or_default().push((event.start_ns, change));
            }
        }
    }
    for changes in changes.values_mut() {
        changes.sort_unstable();
        let mut open = 0;
        for (_, change) in changes {
            open = (open + *change).max(0);
            *change = open;
        }
    }
    changes
}
