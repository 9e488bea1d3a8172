//! Values that change over time: named counters, the bytes in use in each memory, and the payloads
//! of marks.

use kernscope_trace::{DeviceId, Memory, MemoryAction};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Argument, ArgumentValue, Mark};
use crate::join::{CounterId, Joined, ScopeNode};

/// What a counter measures.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Counter {
    /// The bytes in use in a device's memory, or with `None` in the host's.
    Memory(Option<DeviceId>),
    /// The payloads of the marks with this path, on all threads.
    Payload(ScopeNode),
    /// The values that `counter!` recorded, or that a back end sampled.
    Named(CounterId),
}

impl Counter {
    /// The device that it belongs to. `None` is the host.
    pub fn device(self) -> Option<DeviceId> {
        match self {
            Self::Memory(device) => device,
            Self::Payload(_) => None,
            Self::Named(id) => id.device,
        }
    }
}

/// A counter's value from some time until its next level.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct CounterLevel {
    /// Which counter.
    pub counter: Counter,
    /// When it took this value.
    pub time_ns: i64,
    /// The value, which is finite.
    pub value: f64,
}

/// A memory record, and its effect.
#[derive(Debug, Clone, Copy)]
pub struct MemoryChange<'a> {
    /// The allocation, free or failure.
    pub record: &'a Memory,
    /// The scope that asked, folded to the filter's depth.
    pub scope: ScopeNode,
    /// The scope that had allocated the block that this releases, and the block's size. Allocating
    /// at an address that is still live releases the earlier block, whose free was not recorded.
    pub released: Option<(ScopeNode, u64)>,
    /// The bytes in use in that memory afterwards. A figure from the source overrides our count.
    pub in_use: u64,
}

impl Joined {
    /// The levels of every memory and then of every named counter, whatever the filter. Those of one
    /// counter are in time order.
    pub fn counter_levels(&self) -> impl Iterator<Item = CounterLevel> {
        let named = (0..).zip(&self.counters.all).flat_map(|(index, (name, values))| {
            let counter = Counter::Named(CounterId { device: name.device, index });
            values.iter().map(move |&(time_ns, value)| CounterLevel { counter, time_ns, value })
        });
        self.memory_levels().chain(named)
    }

    /// A counter's name. That of a mark's payloads is the mark's own, without its scopes.
    pub fn counter_name(&self, counter: Counter) -> &str {
        match counter {
            Counter::Memory(_) => "memory in use",
            Counter::Payload(node) => self.scopes.name(node),
            Counter::Named(id) => &self.counters.all[id.index as usize].0.name,
        }
    }

    /// A counter's unit, such as `bytes` or `MHz`. It is empty if the counter has none.
    pub fn counter_unit(&self, counter: Counter) -> &str {
        match counter {
            Counter::Memory(_) => "bytes",
            Counter::Payload(_) => "",
            Counter::Named(id) => &self.counters.all[id.index as usize].0.unit,
        }
    }

    /// Every memory record in time order, whatever the filter.
    pub fn memory_changes(&self) -> impl Iterator<Item = MemoryChange<'_>> {
        let mut live_blocks = FxHashMap::default();
        let mut totals = FxHashMap::<_, u64>::default();
        self.memory.iter().map(move |record| {
            let scope = self.selection.fold(self.scope(record.scope));
            let block = (record.device, record.address);
            let (added, released) = match record.action {
                MemoryAction::Allocate => {
                    (record.bytes, live_blocks.insert(block, (scope, record.bytes)))
                }
                MemoryAction::Free => (0, live_blocks.remove(&block)),
                MemoryAction::Failed | MemoryAction::Unknown => (0, None),
            };
            let total = totals.entry(record.device).or_default();
            let freed = released.map_or(0, |(_, bytes)| bytes);
            *total = record.in_use.unwrap_or(total.saturating_add(added).saturating_sub(freed));
            MemoryChange { record, scope, released, in_use: *total }
        })
    }

    /// The level that a mark sets, if its payload is a finite number. Marks aren't kept, so these
    /// levels come from a [`Visitor`](super::Visitor) that takes arguments.
    pub fn payload_level(&self, mark: &Mark, arguments: &[Argument]) -> Option<CounterLevel> {
        let payload = arguments.iter().find(|argument| self.string(argument.key) == "payload")?;
        let value = match payload.value {
            ArgumentValue::Int(value) => value as f64,
            ArgumentValue::Uint(value) => value as f64,
            ArgumentValue::Float(value) if value.is_finite() => value,
            _ => return None,
        };
        Some(CounterLevel { counter: Counter::Payload(mark.scope), time_ns: mark.time_ns, value })
    }

    /// The levels of every memory in time order, whatever the filter.
    pub fn memory_levels(&self) -> impl Iterator<Item = CounterLevel> {
        let changes = self.memory_changes().map(|change| CounterLevel {
            counter: Counter::Memory(change.record.device),
            time_ns: change.record.time_ns,
            value: change.in_use as f64,
        });
        self.initial_levels().chain(changes)
    }

    /// What was in use when the trace began, in each memory whose first record implies it.
    fn initial_levels(&self) -> impl Iterator<Item = CounterLevel> {
        let mut seen = FxHashSet::default();
        let firsts = self.memory.iter().filter(move |record| seen.insert(record.device));
        firsts.filter(|first| first.time_ns > self.start_ns).filter_map(|first| {
            let value = match first.action {
                MemoryAction::Allocate => first.in_use?.saturating_sub(first.bytes),
                MemoryAction::Free => first.in_use?.saturating_add(first.bytes),
                MemoryAction::Failed | MemoryAction::Unknown => first.in_use?,
            };
            let counter = Counter::Memory(first.device);
            (value > 0).then_some(CounterLevel {
                counter,
                time_ns: self.start_ns,
                value: value as f64,
            })
        })
    }
}
