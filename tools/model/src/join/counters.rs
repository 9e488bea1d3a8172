//! Keeping the values of `counter!`, and those that back ends sample.

use kernscope_trace::{DeviceId, SiteId, StringId};
use rustc_hash::FxHashMap;

/// A counter with a name, in one process.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct CounterId {
    pub(crate) device: Option<DeviceId>,
    pub(crate) index: u32,
}

/// How records name a counter. Several keys may stand for one counter.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum CounterKey {
    Site(SiteId),
    Sampled { name: StringId, unit: StringId, device: Option<DeviceId> },
}

#[derive(Debug, Default, Clone, PartialEq, Eq, Hash)]
pub(crate) struct CounterName {
    pub name: String,
    pub unit: String,
    pub device: Option<DeviceId>,
}

/// The named counters of one process. It keeps 16 bytes for each value.
#[derive(Debug, Default)]
pub(crate) struct Counters {
    /// By [`CounterId::index`]: the name, and the times and values.
    pub all: Vec<(CounterName, Vec<(i64, f64)>)>,
    by_key: FxHashMap<CounterKey, usize>,
    by_name: FxHashMap<CounterName, usize>,
}

impl Counters {
    /// Adds a value, unless it is not finite. `name` is called once for each key.
    #[inline]
    pub(super) fn add(
        &mut self,
        key: CounterKey,
        name: impl FnOnce() -> CounterName,
        time_ns: i64,
        value: f64,
    ) {
        if !value.is_finite() {
            return;
        }
        let index = *self.by_key.entry(key).or_insert_with(|| {
            *self.by_name.entry(name()).or_insert_with_key(|name| {
                self.all.push((name.clone(), Vec::new()));
                self.all.len() - 1
            })
        });
        self.all[index].1.push((time_ns, value));
    }

    /// Puts each counter's values, which may come from several threads, in time order.
    #[inline]
    pub(super) fn sort(&mut self) {
        for (_, values) in &mut self.all {
            values.sort_by_key(|&(time_ns, _)| time_ns);
        }
    }
}
