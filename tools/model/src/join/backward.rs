//! The work of a backward pass, by the forward operator that caused it.

use kernscope_trace::{StackId, ThreadId};

use super::{Joined, JoinedOp, Launch, OperatorNode, ScopeNode};

/// Where the forward operator of a backward operator ran.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Forward {
    /// The user's scope around it.
    pub scope: ScopeNode,
    /// Its own path.
    pub operator: OperatorNode,
    /// Its stack, for [`Joined::function`].
    pub stack: StackId,
}

/// A [`kernscope_trace::BackwardRun`], with nodes in place of IDs.
#[derive(Debug, Clone, Copy)]
pub(super) struct BackwardRow {
    pub thread: ThreadId,
    pub start_ns: i64,
    pub end_ns: i64,
    pub forward: Forward,
}

impl Joined {
    /// The forward operator of the backward operator that made this call, if one did.
    pub fn forward_of(&self, launch: &Launch) -> Option<Forward> {
        let begun = self
            .backward
            .partition_point(|run| (run.thread, run.start_ns) <= (launch.thread, launch.start_ns));
        let run = self.backward[..begun].last()?;
        (run.thread == launch.thread && launch.start_ns < run.end_ns).then_some(run.forward)
    }

    /// The operations and envelopes of backward operators. A filter by scope applies to the forward
    /// operator, so that a chosen layer keeps its backward time.
    pub fn backward_ops(&self) -> impl Iterator<Item = (JoinedOp<'_>, Forward)> {
        let devices = self.device_ids().filter(|_| !self.backward.is_empty());
        devices.flat_map(|device| self.unfiltered_ops(device)).filter_map(|op| {
            let launch = op.launch().filter(|launch| self.selection.contains(launch.start_ns))?;
            Some((op, self.selected(self.forward_of(&launch)?)?))
        })
    }

    /// The host time of each backward operator, under the same filter.
    pub fn backward_host_times(&self) -> impl Iterator<Item = (u64, Forward)> {
        self.backward.iter().filter_map(|run| {
            Some((self.selection.overlap_ns(run.start_ns, run.end_ns), self.selected(run.forward)?))
        })
    }

    fn selected(&self, forward: Forward) -> Option<Forward> {
        let scope = self.selection.fold(forward.scope);
        self.selection.chooses(forward.scope).then_some(Forward { scope, ..forward })
    }
}
