//! Wall time by scope: how long at least one thread was in it, however many were.

use kernscope_trace::ThreadId;

use super::arrival::RUN_LENGTH;
use super::{Argument, Range, Visitor};
use crate::join::{Joined, ScopeNode};
use crate::table::slot;

/// How one process's wall time divides, within the filter's times and steps.
#[derive(Debug, Default, Clone)]
pub struct WallTime {
    /// The length of the trace, less the time between its captures if it has several.
    pub total_ns: u64,
    /// The part of it in which no thread had a scope open.
    pub unscoped_ns: u64,
    /// By node: how long any thread was in that scope or under it.
    pub by_scope: Vec<u64>,
    /// By node: the same for all the nodes of its group together. See [`WallTimer::new`].
    pub by_group: Vec<u64>,
    /// For each probe, the unscoped time before it. See [`WallTimer::with_probes`].
    pub unscoped_before: Vec<u64>,
}

impl WallTime {
    /// The wall time as the join's totals give it, or `None` if it takes a [`WallTimer`]. The totals
    /// are enough when one thread has all the ranges, and the filter has dropped none of them.
    pub fn from_totals(joined: &Joined, groups: &[usize]) -> Option<Self> {
        if joined.arrivals.has_several_threads() || joined.selection.is_by_scope() {
            return None;
        }
        let mut by_scope: Vec<_> = joined.host.iter().map(|host| host.self_ns).collect();
        let mut by_group = Vec::<u64>::new();
        for node in joined.scopes.nodes().skip(1).rev() {
            let (time_ns, parent) = (by_scope[node.index()], joined.scopes.parent(node).index());
            by_scope[parent] = by_scope[parent].saturating_add(time_ns);
            let group = slot(&mut by_group, groups[node.index()]);
            *group = group.saturating_add(time_ns);
        }
        let by_group = groups.iter().map(|&group| by_group.get(group).copied().unwrap_or(0));
        Some(Self::new(joined, by_scope, by_group.collect()))
    }

    fn new(joined: &Joined, by_scope: Vec<u64>, by_group: Vec<u64>) -> Self {
        let total_ns = recorded_ns(joined, joined.end_ns);
        let unscoped_ns = total_ns.saturating_sub(by_scope[ScopeNode::ROOT.index()]);
        Self { total_ns, unscoped_ns, by_scope, by_group, unscoped_before: Vec::new() }
    }
}

/// How much time before `until_ns` was recorded, and is kept by the filter.
fn recorded_ns(joined: &Joined, until_ns: i64) -> u64 {
    let kept_ns =
        |start_ns, end_ns: i64| joined.selection.overlap_ns(start_ns, end_ns.min(until_ns));
    let pauses =
        joined.process.unrecorded.iter().map(|&(start_ns, end_ns)| kept_ns(start_ns, end_ns));
    pauses.fold(kept_ns(joined.start_ns, until_ns), u64::saturating_sub)
}

/// A thread's change of its current scope.
struct Switch {
    time_ns: i64,
    thread: ThreadId,
    scope: ScopeNode,
}

/// How long a scope, or a group of scopes, has had anything in it.
#[derive(Default, Clone, Copy)]
struct Occupancy {
    /// For a scope, the threads whose current scope it is plus its occupied children.
    occupants: u32,
    since_ns: i64,
    total_ns: u64,
}

impl Occupancy {
    /// Adds an occupant, and returns whether it is the first.
    #[inline]
    fn enter(&mut self, time_ns: i64) -> bool {
        self.occupants += 1;
        if self.occupants == 1 {
            self.since_ns = time_ns;
        }
        self.occupants == 1
    }

    /// Removes an occupant, and returns whether it was the last.
    #[inline]
    fn leave(&mut self, time_ns: i64, joined: &Joined) -> bool {
        self.occupants -= 1;
        if self.occupants == 0 {
            let stay_ns = joined.selection.overlap_ns(self.since_ns, time_ns);
            self.total_ns = self.total_ns.saturating_add(stay_ns);
        }
        self.occupants == 0
    }
}

/// Measures [`WallTime`] by merging a process's threads into time order. Its memory depends on how
/// far out of order the trace is, and not on the number of ranges.
pub struct WallTimer<'a> {
    joined: &'a Joined,
    groups: Vec<usize>,
    /// The switches that earlier ones may still precede.
    buffer: Vec<Switch>,
    /// Sorting waits until the buffer is this long, which keeps its total cost near linear.
    sort_at: usize,
    received: u64,
    watermarks: Vec<i64>,
    /// By thread.
    current: Vec<ScopeNode>,
    /// By node. The root is occupied while any scope is.
    by_scope: Vec<Occupancy>,
    by_group: Vec<Occupancy>,
    probes: Vec<i64>,
    unscoped_before: Vec<u64>,
}

impl<'a> WallTimer<'a> {
    /// A timer for one process. `groups` has a small number for each node of its scopes, and the
    /// nodes that share a number are also timed together.
    pub fn new(joined: &'a Joined, groups: Vec<usize>) -> Self {
        let group_count = groups.iter().max().map_or(0, |last| last + 1);
        Self {
            joined,
            buffer: Vec::new(),
            sort_at: 0,
            received: 0,
            watermarks: joined.arrivals.watermarks(),
            current: Vec::new(),
            by_scope: vec![Occupancy::default(); groups.len()],
            by_group: vec![Occupancy::default(); group_count],
            groups,
            probes: Vec::new(),
            unscoped_before: Vec::new(),
        }
    }

    /// Also finds how much unscoped time precedes each of these sorted instants.
    pub fn with_probes(self, probes: Vec<i64>) -> Self {
        Self { probes, ..self }
    }

    /// The result, once it has visited the whole process.
    pub fn finish(mut self) -> WallTime {
        self.apply_until(i64::MAX);
        self.read_probes_until(i64::MAX);
        let by_scope = self.by_scope.iter().map(|scope| scope.total_ns).collect();
        let by_group = self.groups.iter().map(|&group| self.by_group[group].total_ns).collect();
        let wall = WallTime::new(self.joined, by_scope, by_group);
        WallTime { unscoped_before: self.unscoped_before, ..wall }
    }

    #[inline]
    fn receive(&mut self, switch: Switch) {
        self.buffer.push(switch);
        self.received += 1;
        if self.received.is_multiple_of(RUN_LENGTH.into())
            && self.buffer.len() >= self.sort_at
            && let Some(&watermark) =
                self.watermarks.get((self.received / u64::from(RUN_LENGTH)) as usize)
        {
            self.apply_until(watermark);
            self.sort_at = 2 * self.buffer.len();
        }
    }

    /// Applies the buffered switches at or before `time_ns`, in time order.
    fn apply_until(&mut self, time_ns: i64) {
        let mut buffer = std::mem::take(&mut self.buffer);
        buffer.sort_by_key(|switch| switch.time_ns);
        for switch in buffer.drain(..buffer.partition_point(|switch| switch.time_ns <= time_ns)) {
            self.read_probes_until(switch.time_ns);
            let current = slot(&mut self.current, switch.thread.index());
            let previous = std::mem::replace(current, switch.scope);
            // Entering first keeps the common ancestors occupied, so neither walk goes past them.
            self.enter(switch.scope, switch.time_ns);
            self.leave(previous, switch.time_ns);
        }
        self.buffer = buffer;
    }

    #[inline]
    fn enter(&mut self, mut node: ScopeNode, time_ns: i64) {
        while node != ScopeNode::ROOT && self.by_scope[node.index()].enter(time_ns) {
            self.by_group[self.groups[node.index()]].enter(time_ns);
            node = self.joined.scopes.parent(node);
            if node == ScopeNode::ROOT {
                self.by_scope[node.index()].enter(time_ns);
            }
        }
    }

    #[inline]
    fn leave(&mut self, mut node: ScopeNode, time_ns: i64) {
        while node != ScopeNode::ROOT && self.by_scope[node.index()].leave(time_ns, self.joined) {
            self.by_group[self.groups[node.index()]].leave(time_ns, self.joined);
            node = self.joined.scopes.parent(node);
            if node == ScopeNode::ROOT {
                self.by_scope[node.index()].leave(time_ns, self.joined);
            }
        }
    }

    #[inline]
    fn read_probes_until(&mut self, time_ns: i64) {
        let (joined, root) = (self.joined, self.by_scope[ScopeNode::ROOT.index()]);
        while let Some(&probe_ns) = self.probes.get(self.unscoped_before.len())
            && probe_ns <= time_ns
        {
            let until_ns = if root.occupants > 0 { root.since_ns } else { probe_ns };
            let elapsed_ns = recorded_ns(joined, until_ns);
            self.unscoped_before.push(elapsed_ns.saturating_sub(root.total_ns));
        }
    }
}

impl Visitor for WallTimer<'_> {
    const ONLY_RANGES: bool = true;

    #[inline]
    fn begin(&mut self, range: &Range) {
        self.receive(Switch { time_ns: range.start_ns, thread: range.thread, scope: range.scope });
    }

    #[inline]
    fn range(&mut self, range: &Range, _: &[Argument]) {
        self.receive(Switch { time_ns: range.end_ns, thread: range.thread, scope: range.outer });
    }
}
