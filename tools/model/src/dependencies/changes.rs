//! What to suppose different in a replay.

use std::cell::Cell;

use kernscope_trace::ThreadId;
use rustc_hash::FxHashSet;

use super::graph::{Point, ProcessGraph, Thread};
use crate::intervals::{overlaps, union};
use crate::join::{JoinedOp, elapsed};
use crate::table::gallop;

/// The changes to one process. The default is none.
///
/// A scale is the new length over the old: 0.5 for twice as fast, and 0 for no time at all.
#[derive(Debug, Default)]
pub struct Changes {
    /// By [`JoinedOp::group`]. Empty if no operation changes.
    op_scales: Vec<f64>,
    pub(super) leaves_collectives: bool,
    /// By thread.
    threads: Vec<Savings>,
    every_thread: Savings,
    /// The threads and the starts of the blocking calls that no longer wait.
    dropped_waits: FxHashSet<(ThreadId, i64)>,
}

/// Host time that is saved in sorted, disjoint intervals.
#[derive(Debug, Default)]
struct Savings {
    cuts: Vec<Cut>,
    /// Sorted: the moments whose new times a replay needs. Cuts merge unless one lies between them,
    /// so that memory doesn't grow with the number of ranges.
    moments: Vec<i64>,
    /// The first moment after the start of the last cut.
    merge_until_ns: i64,
    /// Where the last searches for a start and for an end stopped. A replay asks nearly in order.
    cursors: [Cell<usize>; 2],
}

#[derive(Debug, Clone, Copy)]
struct Cut {
    start_ns: i64,
    end_ns: i64,
    /// Negative if the work is slower. [`Savings::finish`] adds the earlier cuts' to it.
    saved_ns: i64,
}

/// How much shorter `length_ns` becomes.
#[inline]
pub(super) fn saving(length_ns: u64, scale: f64) -> i64 {
    if scale == 1.0 { 0 } else { (length_ns as f64 * (1.0 - scale)).round() as i64 }
}

impl Savings {
    fn push(&mut self, start_ns: i64, end_ns: i64, scale: f64) {
        let saved_ns = saving(elapsed(start_ns, end_ns), scale);
        if let Some(last) = self.cuts.last_mut()
            && last.end_ns <= start_ns
            && end_ns <= self.merge_until_ns
        {
            (last.end_ns, last.saved_ns) = (end_ns, last.saved_ns.saturating_add(saved_ns));
        } else if start_ns < end_ns {
            self.cuts.push(Cut { start_ns, end_ns, saved_ns });
            let next = self.moments.partition_point(|&moment| moment <= start_ns);
            self.merge_until_ns = self.moments.get(next).copied().unwrap_or(i64::MIN);
        }
    }

    fn finish(&mut self) {
        self.moments = Vec::new();
        self.cuts.sort_unstable_by_key(|cut| cut.start_ns);
        let mut total_ns = 0_i64;
        for cut in &mut self.cuts {
            total_ns = total_ns.saturating_add(cut.saved_ns);
            cut.saved_ns = total_ns;
        }
    }

    /// All that is saved before `time_ns`.
    #[inline]
    fn before(&self, time_ns: i64, cursor: &Cell<usize>) -> i64 {
        let whole = gallop(&self.cuts, cursor.get(), |cut| cut.end_ns <= time_ns);
        cursor.set(whole);
        let earlier_ns = self.cuts[..whole].last().map_or(0, |cut| cut.saved_ns);
        let Some(cut) = self.cuts.get(whole).filter(|cut| cut.start_ns < time_ns) else {
            return earlier_ns;
        };
        let part = elapsed(cut.start_ns, time_ns) as f64 / elapsed(cut.start_ns, cut.end_ns) as f64;
        earlier_ns.saturating_add((cut.saved_ns.saturating_sub(earlier_ns) as f64 * part) as i64)
    }

    #[inline]
    fn between(&self, start_ns: i64, end_ns: i64) -> i64 {
        if self.cuts.is_empty() {
            return 0;
        }
        let [at_start, at_end] = &self.cursors;
        self.before(end_ns, at_end).saturating_sub(self.before(start_ns, at_start))
    }
}

impl Changes {
    /// Scales each operation by the entry for its [`JoinedOp::group`]. Of a collective, only the part
    /// after the last rank has joined is scaled.
    pub fn scale_ops(&mut self, by_group: Vec<f64>) {
        self.op_scales = by_group;
    }

    /// Makes communication kernels take no time, and wait for no other rank.
    pub fn hide_communication(&mut self, graph: &ProcessGraph<'_>) {
        let scale = |&communicates| if communicates { 0.0 } else { 1.0 };
        self.scale_ops(graph.communicates.iter().map(scale).collect());
        self.leaves_collectives = true;
    }

    /// Scales the work that a thread does in an interval, and that helpers do under its scope. Its
    /// waits have no length of their own to scale. A thread's intervals must not overlap.
    pub fn scale_thread(
        &mut self,
        graph: &ProcessGraph<'_>,
        thread: ThreadId,
        (start_ns, end_ns): (i64, i64),
        scale: f64,
    ) {
        if self.threads.is_empty() {
            let savings = |moments| Savings { moments, ..Savings::default() };
            self.threads = graph.moments().into_iter().map(savings).collect();
        }
        let Some(own) = self.threads.get_mut(thread.index()) else { return };
        own.push(start_ns, end_ns, scale);
        if thread == graph.main {
            for &helper in &graph.helpers {
                let borrowed = &graph.threads[helper.index()].borrowed;
                for (start_ns, end_ns) in overlaps(borrowed, start_ns, end_ns) {
                    self.threads[helper.index()].push(start_ns, end_ns, scale);
                }
            }
        }
    }

    /// Removes the work of every thread in these intervals.
    pub fn remove_host_work(&mut self, intervals: Vec<(i64, i64)>) {
        let cut = |(start_ns, end_ns)| Cut {
            start_ns,
            end_ns,
            saved_ns: saving(elapsed(start_ns, end_ns), 0.0),
        };
        self.every_thread.cuts = union(intervals).into_iter().map(cut).collect();
    }

    /// Makes the blocking call that a thread began at `start_ns` return at once.
    pub fn drop_wait(&mut self, thread: ThreadId, start_ns: i64) {
        self.dropped_waits.insert((thread, start_ns));
    }

    pub(super) fn finish(&mut self) {
        self.threads.iter_mut().chain([&mut self.every_thread]).for_each(Savings::finish);
    }

    #[inline]
    pub(super) fn op_scale(&self, op: JoinedOp<'_>) -> f64 {
        self.op_scales.get(op.group()).copied().unwrap_or(1.0)
    }

    /// The time that [`Self::scale_thread`] saves in an interval.
    #[inline]
    pub(super) fn saved_in_ranges_ns(&self, thread: ThreadId, start_ns: i64, end_ns: i64) -> i64 {
        self.threads.get(thread.index()).map_or(0, |own| own.between(start_ns, end_ns))
    }

    /// All the time that a thread saves in an interval of its own work.
    #[inline]
    pub(super) fn saved_ns(&self, thread: ThreadId, start_ns: i64, end_ns: i64) -> i64 {
        let own_ns = self.saved_in_ranges_ns(thread, start_ns, end_ns);
        own_ns.saturating_add(self.every_thread.between(start_ns, end_ns))
    }

    pub(super) fn drops_wait(&self, thread: ThreadId, start_ns: i64) -> bool {
        self.dropped_waits.contains(&(thread, start_ns))
    }
}

impl ProcessGraph<'_> {
    /// By thread: the value of [`Savings::moments`].
    fn moments(&self) -> Vec<Vec<i64>> {
        let own = |thread: &Thread| {
            let waits = thread.waits.iter().map(|wait| (wait.start_ns, wait.end_ns));
            let intervals = waits.chain(thread.borrowed.iter().copied());
            intervals.flat_map(<[i64; 2]>::from).chain([self.joined.end_ns]).collect()
        };
        let mut moments: Vec<Vec<i64>> = self.threads.iter().map(own).collect();
        let launches = self.ops().filter_map(|(at, op)| self.causes_of_op(at, &op).next());
        let steps = self.joined.steps.iter().flat_map(|step| {
            [step.start_ns, step.end_ns].map(|time_ns| Point::Host(step.thread, time_ns))
        });
        for point in launches.chain(steps).chain(self.causes.iter().copied()) {
            if let Point::Host(thread, time_ns) = point {
                moments[thread.index()].push(time_ns);
            }
        }
        for (index, stream) in (0..).zip(&self.streams) {
            if let Some(thread) = stream.thread {
                let ends = self.stream_ops(index).flat_map(|(_, op)| [op.start_ns, op.end_ns]);
                moments[thread.index()].extend(ends);
            }
        }
        moments.iter_mut().for_each(|moments| moments.sort_unstable());
        moments
    }
}
