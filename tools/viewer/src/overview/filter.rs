//! A filter, written as the command's flags.

use std::ops::RangeInclusive;
use std::time::Duration;

use kernscope_model::join::Filter;

/// The flags that give `filter`. Empty if it keeps everything.
pub(super) fn flags(filter: &Filter) -> String {
    let time = |time: Duration| format!("{time:?}");
    let flags = [
        ("--scope", filter.scope.clone()),
        ("--from", filter.from.map(time)),
        ("--until", filter.until.map(time)),
        ("--step", list(&filter.steps)),
        ("--rank", list(&filter.ranks)),
        ("--depth", filter.depth.map(|depth| depth.to_string())),
    ];
    let given = flags.into_iter().filter_map(|(flag, value)| Some(format!("{flag} {}", value?)));
    given.collect::<Vec<_>>().join(" ")
}

fn list(ranges: &[RangeInclusive<u64>]) -> Option<String> {
    let print = |range: &RangeInclusive<u64>| match (*range.start(), *range.end()) {
        (first, last) if first == last => first.to_string(),
        (first, u64::MAX) => format!("{first}-"),
        (first, last) => format!("{first}-{last}"),
    };
    (!ranges.is_empty()).then(|| ranges.iter().map(print).collect::<Vec<_>>().join(","))
}
