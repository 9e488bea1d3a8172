//! Deciding which envelopes are measurements.
//!
//! An envelope is a coarse interval over work that is timed more finely, and is in no sum. If
//! nothing inside it is timed, as when Nsight Systems traces a CUDA graph as a whole, the envelope
//! is the only measurement of that work. It then counts as one kernel of unknown shape.

use kernscope_trace::{DeviceKind, OpKind};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::join::{Joined, JoinedOp};

impl Joined {
    /// Turns each timed envelope that has nothing timed inside it into a kernel. The operations
    /// inside an envelope are:
    ///
    /// - those with its back end and correlation ID;
    /// - those of another back end's accelerator that overlap it, such as CUPTI's kernels in an XLA
    ///   execution, because IDs mean nothing between back ends;
    /// - if it has no ID, those of its own device that overlap it.
    #[inline]
    pub(super) fn count_empty_envelopes(&mut self) {
        if self.groups.iter().all(|group| group.description.kind != OpKind::Envelope) {
            return;
        }
        let mut kernel_groups = FxHashMap::default();
        for empty in self.empty_envelopes().chunk_by(|a, b| a.0 == b.0) {
            let device = empty[0].0;
            let mut rows: Vec<_> = self.op_rows[device].iter().collect();
            for &(_, index) in empty {
                let envelope = rows[index].shared;
                rows[index].shared = *kernel_groups
                    .entry(envelope)
                    .or_insert_with(|| self.add_kernel_group(envelope));
            }
            self.op_rows[device] = rows.into_iter().collect();
        }
    }

    /// Adds a group of kernels that is otherwise like the group `envelope`.
    #[inline]
    fn add_kernel_group(&mut self, envelope: u32) -> u32 {
        let mut group = self.groups[envelope as usize];
        group.description.kind = OpKind::default();
        if let Some(work) = self.group_work.get(&(envelope as usize)).cloned() {
            self.group_work.insert(self.groups.len(), work);
        }
        self.groups.push(group);
        self.groups.len() as u32 - 1
    }

    /// The device and the row of each.
    #[inline]
    fn empty_envelopes(&self) -> Vec<(usize, usize)> {
        let backend = |op: JoinedOp<'_>| self.devices[op.device().index()].backend;
        let is_envelope = |op: &JoinedOp<'_>| op.kind() == OpKind::Envelope;
        let timed = || self.ops().filter(|op| op.duration_ns().is_some());
        let key = |op: JoinedOp<'_>| Some((backend(op), op.correlation()?));
        let mut without_work: FxHashSet<_> = timed().filter(is_envelope).filter_map(key).collect();
        for op in timed().filter(|op| !is_envelope(op)) {
            if let Some(key) = key(op) {
                without_work.remove(&key);
            }
        }

        let mut empty = Vec::new();
        for device in self.device_ids() {
            let mut candidates = (self.device_ops(device).enumerate())
                .filter(|(_, op)| is_envelope(op) && op.duration_ns().is_some())
                .filter(|(_, op)| key(*op).is_none_or(|key| without_work.contains(&key)))
                .peekable();
            let Some(&(_, first)) = candidates.peek() else { continue };
            let elsewhere = self.device_ids().filter(|&other| {
                self.devices[other.index()].backend != backend(first)
                    && self.device_kind(other) == DeviceKind::Accelerator
            });
            let elsewhere = BusyTimes::of(elsewhere.flat_map(|other| self.device_ops(other)));
            let mut own = None;
            for (index, envelope) in candidates {
                let holds_own_work = envelope.correlation().is_none()
                    && own
                        .get_or_insert_with(|| BusyTimes::of(self.device_ops(device)))
                        .overlap(envelope);
                if !holds_own_work && !elsewhere.overlap(envelope) {
                    empty.push((device.index(), index));
                }
            }
        }
        empty
    }
}

/// The starts of operations in order, each with the latest end of any up to it.
struct BusyTimes(Vec<(i64, i64)>);

impl BusyTimes {
    #[inline]
    fn of<'a>(ops: impl Iterator<Item = JoinedOp<'a>>) -> Self {
        let ops = ops.filter(|op| op.kind() != OpKind::Envelope);
        let mut times: Vec<_> = ops.filter_map(|op| op.start_ns().zip(op.end_ns())).collect();
        times.sort_unstable();
        let mut latest_ns = i64::MIN;
        for (_, end_ns) in &mut times {
            latest_ns = latest_ns.max(*end_ns);
            *end_ns = latest_ns;
        }
        Self(times)
    }

    #[inline]
    fn overlap(&self, envelope: JoinedOp<'_>) -> bool {
        let started = self.0.partition_point(|&(start_ns, _)| Some(start_ns) < envelope.end_ns());
        self.0[..started].last().is_some_and(|&(_, end_ns)| Some(end_ns) > envelope.start_ns())
    }
}
