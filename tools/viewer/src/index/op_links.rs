//! What leads back from each operation: its ID, its launch and its step.

use kernscope_model::join::{Joined, JoinedOp};
use kernscope_model::packed::{PackedTable, from_signed, to_signed};

use super::RowEncoding;
use super::calls::CallGroups;
use crate::row::Event;

const HAS_CORRELATION: u64 = 1;
const HAS_STEP: u64 = 2;
const HAS_LAUNCH: u64 = 4;

/// The links of one device's operations. An entry has the flags above, the correlation ID, the step's
/// number, the launch's group, how long before the operation the launch began, and the queue delay.
#[derive(Default)]
pub(crate) struct OpLinks(PackedTable<6>);

#[derive(Clone, Copy)]
pub(crate) struct OpLink {
    /// Its launch's ID, or else its own. Only an alias makes the two differ.
    pub correlation: Option<u64>,
    /// The number of its step.
    pub step: Option<u64>,
    pub launch: Option<OpLaunch>,
}

/// The call that launched an operation. A filter may hide that call from its row.
#[derive(Clone, Copy)]
pub(crate) struct OpLaunch {
    /// In [`Process::call_groups`](super::Process::call_groups).
    pub group: usize,
    pub start: u64,
    pub queue_delay: i64,
}

impl OpLinks {
    /// The links of a device's timed operations. An operation's event has its index among those as
    /// its value.
    pub(super) fn new<'a>(
        joined: &Joined,
        ops: impl Iterator<Item = JoinedOp<'a>>,
        encoding: RowEncoding,
        calls: &mut CallGroups,
    ) -> Self {
        let mut links = Self::default();
        ops.for_each(|op| links.add(joined, op, encoding, calls));
        links
    }

    #[inline(always)]
    fn add(
        &mut self,
        joined: &Joined,
        op: JoinedOp<'_>,
        encoding: RowEncoding,
        calls: &mut CallGroups,
    ) {
        let launch = op.launch();
        let correlation = launch.map(|call| call.correlation).or(op.correlation());
        let step = op.step().map(|step| step.number);
        let flags = correlation.map_or(0, |_| HAS_CORRELATION)
            | step.map_or(0, |_| HAS_STEP)
            | launch.map_or(0, |_| HAS_LAUNCH);
        let start = encoding.time(op.start_ns().unwrap_or_default());
        let lead = launch.map_or(0, |call| start.wrapping_sub(encoding.time(call.start_ns)));
        self.0.push([
            flags,
            correlation.unwrap_or(0),
            step.unwrap_or(0),
            launch.map_or(0, |call| calls.number(joined, &call) as u64),
            from_signed(lead.cast_signed()),
            from_signed(op.queue_delay_ns().unwrap_or(0)),
        ]);
    }

    /// The links of the operation that `event` is.
    #[inline]
    pub fn get(&self, event: Event) -> OpLink {
        let [flags, correlation, step, group, lead, queue_delay] = self.0.get(event.value as usize);
        let launch = OpLaunch {
            group: group as usize,
            start: event.start.wrapping_sub(to_signed(lead).cast_unsigned()),
            queue_delay: to_signed(queue_delay),
        };
        OpLink {
            correlation: (flags & HAS_CORRELATION != 0).then_some(correlation),
            step: (flags & HAS_STEP != 0).then_some(step),
            launch: (flags & HAS_LAUNCH != 0).then_some(launch),
        }
    }
}
