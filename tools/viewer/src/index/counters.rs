//! Curves: each memory's levels, and each counter's values.

use std::collections::BTreeMap;

use kernscope_model::join::Joined;
use kernscope_model::timeline::{Counter, CounterLevel};
use kernscope_trace::DeviceId;
use serde::Serialize;

use super::RowEncoding;
use crate::row::{Event, Row};

/// A counter's levels run from 0 for its least value to this for its greatest. JavaScript holds
/// integers of this size exactly.
const TOP_LEVEL: f64 = (1_u64 << 52) as f64;

struct Curve {
    row: Row,
    /// Whether the row's last level is the counter's latest, so that the next one ends it. It is
    /// not if the filter has dropped a level since.
    is_current: bool,
}

/// A sealed row of levels for each memory.
pub(super) fn memory_curves(joined: &Joined, encoding: RowEncoding) -> BTreeMap<Counter, Row> {
    let mut curves = BTreeMap::new();
    for level in joined.memory_levels() {
        let empty = || Curve { row: Row::of_levels(), is_current: false };
        let (curve, time) =
            (curves.entry(level.counter).or_insert_with(empty), encoding.time(level.time_ns));
        if curve.is_current {
            curve.row.set_last_end(time);
        }
        curve.is_current = joined.selection.contains(level.time_ns);
        if curve.is_current {
            let (end, value) = (encoding.time(joined.end_ns), level.value as u64);
            curve.row.push(Event { start: time, end, kind: 0, value });
        }
    }
    curves.values_mut().for_each(|curve| curve.row.seal());
    curves.into_iter().map(|(counter, curve)| (counter, curve.row)).collect()
}

/// The values of a process's counters. Marks that have one name make one counter, as in the report.
#[derive(Default)]
pub(super) struct CounterValues {
    /// Times and values, by mark.
    payloads: BTreeMap<Counter, Vec<(u64, f64)>>,
}

/// One counter's sealed row of levels.
pub(super) struct CounterCurve {
    pub device: Option<DeviceId>,
    pub name: String,
    pub row: Row,
    pub scale: CounterScale,
}

/// What a counter's levels stand for.
#[derive(Debug, Serialize)]
pub(crate) struct CounterScale {
    /// The values of level 0 and of the highest level.
    range: (f64, f64),
    unit: String,
}

impl CounterValues {
    pub fn add_payload(&mut self, level: CounterLevel, encoding: RowEncoding) {
        let values = self.payloads.entry(level.counter).or_default();
        values.push((encoding.time(level.time_ns), level.value));
    }

    /// The curves of the marks' payloads and of the process's named counters, by device and name.
    pub fn into_curves(self, joined: &Joined, encoding: RowEncoding) -> Vec<CounterCurve> {
        let key = |counter: Counter| {
            (counter.device(), joined.counter_name(counter), joined.counter_unit(counter))
        };
        let mut all = BTreeMap::<_, Vec<_>>::new();
        for (counter, mut values) in self.payloads {
            all.entry(key(counter)).or_default().append(&mut values);
        }
        for CounterLevel { counter, time_ns, value } in joined.counter_levels() {
            if matches!(counter, Counter::Named(_)) && joined.selection.contains(time_ns) {
                all.entry(key(counter)).or_default().push((encoding.time(time_ns), value));
            }
        }
        let curve = |((device, name, unit), values): ((_, &str, &str), _)| {
            let (row, range) = levels(values, encoding.time(joined.end_ns));
            CounterCurve {
                device,
                name: name.into(),
                row,
                scale: CounterScale { range, unit: unit.into() },
            }
        };
        all.into_iter().map(curve).collect()
    }
}

/// A sealed row in which each value lasts until the next, and the last until `end`. Also returns the
/// least value and the greatest.
fn levels(mut values: Vec<(u64, f64)>, end: u64) -> (Row, (f64, f64)) {
    values.sort_by_key(|&(time, _)| time);
    let (least, greatest) = values
        .iter()
        .fold((f64::MAX, f64::MIN), |(a, b), &(_, value)| (a.min(value), b.max(value)));
    let mut row = Row::of_levels();
    for (start, value) in values {
        // Halving keeps the differences finite. If all values are equal, NaN becomes level 0.
        let share = (value / 2.0 - least / 2.0) / (greatest / 2.0 - least / 2.0);
        row.set_last_end(start);
        row.push(Event { start, end, kind: 0, value: (share * TOP_LEVEL) as u64 });
    }
    row.seal();
    (row, (least, greatest))
}
