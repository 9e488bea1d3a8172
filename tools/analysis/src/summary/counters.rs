//! Counters: the values of `counter!`, of marks that carry a number, of sampled metrics and of device
//! memory.

use std::collections::BTreeMap;

use kernscope_model::join::{Job, Joined};
use kernscope_model::timeline::{Argument, Counter, CounterLevel, Mark, Visitor};
use kernscope_trace::{Source, SourceError};
use serde::Serialize;

/// The values of the counters that have one name and one device, over all scopes and ranks.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct CounterRow {
    /// The name. That of a mark is its own, without its scopes.
    pub name: String,
    /// The unit, such as `bytes` or `MHz`. Empty if it has none.
    pub unit: String,
    /// The ordinal of the device that it describes. `None` is the host.
    pub device: Option<u32>,
    /// How many values there are.
    pub count: u64,
    /// The least.
    pub min: f64,
    /// The greatest.
    pub max: f64,
    /// The latest.
    pub last: f64,
    /// Whether it is the memory in use, for which the text has a sentence of its own.
    #[serde(skip)]
    pub(crate) is_memory: bool,
}

#[derive(Clone, Copy)]
struct Values {
    count: u64,
    min: f64,
    max: f64,
    last: f64,
    /// When the last was set, on the job's clock.
    last_ns: i64,
}

impl Values {
    fn merge(&mut self, other: Self) {
        self.count += other.count;
        (self.min, self.max) = (self.min.min(other.min), self.max.max(other.max));
        if other.last_ns >= self.last_ns {
            (self.last, self.last_ns) = (other.last, other.last_ns);
        }
    }
}

/// The least, greatest and latest level of each counter of one process, within the filter.
struct Levels<'a> {
    joined: &'a Joined,
    by_counter: BTreeMap<Counter, Values>,
}

impl<'a> Levels<'a> {
    fn new(joined: &'a Joined) -> Self {
        Self { joined, by_counter: BTreeMap::new() }
    }

    fn add(&mut self, CounterLevel { counter, time_ns, value }: CounterLevel) {
        if self.joined.selection.contains(time_ns) {
            let last_ns = time_ns.saturating_add(self.joined.offset_ns);
            let one = Values { count: 1, min: value, max: value, last: value, last_ns };
            self.by_counter.entry(counter).and_modify(|values| values.merge(one)).or_insert(one);
        }
    }
}

impl Visitor for Levels<'_> {
    const ARGUMENTS: bool = true;

    fn mark(&mut self, mark: &Mark, arguments: &[Argument]) {
        if let Some(level) = self.joined.payload_level(mark, arguments)
            && self.joined.selection.keeps_scope(mark.scope)
        {
            self.add(level);
        }
    }
}

/// The host's counters by name, and then each device's. Only the processes that have marks are read
/// again.
pub(crate) fn rows(job: &Job, sources: &[&dyn Source]) -> Result<Vec<CounterRow>, SourceError> {
    let of_marks = job.timelines(sources, |process| {
        let joined = &job.processes[process];
        joined.host.iter().any(|host| host.marks > 0).then(|| Levels::new(joined))
    })?;
    let kept = job.processes.iter().map(|joined| {
        let mut levels = Levels::new(joined);
        for level in joined.counter_levels().filter(|level| level.counter != Counter::Memory(None))
        {
            levels.add(level);
        }
        levels
    });
    let mut by_name = BTreeMap::<_, Values>::new();
    for Levels { joined, by_counter } in of_marks.into_iter().map(|(_, levels)| levels).chain(kept)
    {
        for (counter, values) in by_counter {
            let device = counter.device().and_then(|id| joined.devices.get(id.index()));
            let (name, unit) = (joined.counter_name(counter), joined.counter_unit(counter));
            let key = (
                device.map(|device| device.ordinal),
                name,
                unit,
                matches!(counter, Counter::Memory(_)),
            );
            by_name.entry(key).and_modify(|all| all.merge(values)).or_insert(values);
        }
    }
    let rows = by_name.into_iter().map(|((device, name, unit, is_memory), values)| {
        let Values { count, min, max, last, .. } = values;
        CounterRow {
            name: name.into(),
            unit: unit.into(),
            device,
            count,
            min,
            max,
            last,
            is_memory,
        }
    });
    Ok(rows.collect())
}
