//! Benchmarks as a table, with notes under it.

use std::fmt;
use std::time::Duration;

use kernscope_model::peaks::{Bound, PeakSource, Rate};

use super::Benchmark;
use crate::Times;

const COLUMNS: usize = 11;
const HEADINGS: [&str; COLUMNS] = [
    "benchmark",
    "median",
    "99% interval",
    "samples",
    "dropped",
    "cache",
    "compute",
    "memory",
    "items",
    "of peak",
    "source",
];
/// Mangled names of kernels can be thousands of characters long.
const MAX_KERNEL_NAME: usize = 48;

type Row = [String; COLUMNS];

/// Prints several benchmarks as one table. A column that no row fills is left out.
///
/// ```
/// use kernscope::bench::{Bench, Table};
///
/// let bench = Bench::new().max_samples(20);
/// let benchmarks = [bench.run("short", || "a".repeat(10))?, bench.run("long", || "a".repeat(999))?];
/// println!("{}", Table::new(&benchmarks));
/// # Ok::<(), kernscope::bench::BenchError>(())
/// ```
#[derive(Debug, Clone)]
pub struct Table<'a>(Vec<&'a Benchmark>);

impl<'a> Table<'a> {
    /// A row for each benchmark. One that launches several kernels has a row for each name under it.
    pub fn new(benchmarks: impl IntoIterator<Item = &'a Benchmark>) -> Self {
        Self(benchmarks.into_iter().collect())
    }
}

impl fmt::Display for Table<'_> {
    #[inline]
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (mut rows, mut all_notes) = (Vec::new(), Vec::new());
        for benchmark in &self.0 {
            rows.push(row(benchmark));
            rows.extend(kernel_rows(benchmark));
            for note in notes(benchmark) {
                if !all_notes.contains(&note) {
                    all_notes.push(note);
                }
            }
        }
        let cut_short: Vec<_> =
            self.0.iter().filter(|it| !it.converged).map(|it| &*it.name).collect();
        if !cut_short.is_empty() {
            let names = cut_short.join(", ");
            all_notes
                .push(format!("Stopped at a limit, with more noise than was asked for: {names}."));
        }
        let mut lines = align(rows);
        lines.extend(all_notes.iter().map(|note| printable(note)));
        f.write_str(&lines.join("\n"))
    }
}

#[inline]
fn row(benchmark: &Benchmark) -> Row {
    let (median, rates) = (benchmark.times.median(), benchmark.rates());
    let from_median = |end: &Duration| {
        100.0 * (end.as_secs_f64() - median.as_secs_f64()) / median.as_secs_f64().max(1e-9)
    };
    let interval = benchmark.interval.as_ref().map_or("unknown".into(), |interval| {
        format!("-{:.1}% +{:.1}%", from_median(interval.start()).abs(), from_median(interval.end()))
    });
    let cell = |rate: Option<Rate>| rate.map_or(String::new(), |rate| rate.to_string());
    let was_monitored = benchmark.clock_mhz.is_some();
    [
        printable(&benchmark.name),
        time(median),
        interval,
        benchmark.times.all().len().to_string(),
        if was_monitored { benchmark.dropped.to_string() } else { String::new() },
        if benchmark.cold_cache { "cold" } else { "warm" }.into(),
        cell(rates.flops_per_second.map(Rate::Flops)),
        cell(rates.bytes_per_second.map(Rate::Bytes)),
        cell(rates.items_per_second.map(Rate::Items)),
        benchmark.roofline.as_ref().map_or(String::new(), |roofline| {
            format!("{:.1}% of {}", 100.0 * roofline.share, roofline.bound.name())
        }),
        printable(&benchmark.source),
    ]
}

/// For each name, the median over the runs of the time of all its launches.
#[inline]
fn kernel_rows(benchmark: &Benchmark) -> Vec<Row> {
    if benchmark.kernels.len() < 2 {
        return Vec::new();
    }
    let mut by_name: Vec<(&str, u64, Vec<Duration>)> = Vec::new();
    for kernel in &benchmark.kernels {
        let Some((_, launches, sums)) = by_name.iter_mut().find(|row| row.0 == kernel.name) else {
            by_name.push((&kernel.name, 1, kernel.times.all().to_vec()));
            continue;
        };
        *launches += 1;
        for (sum, time) in sums.iter_mut().zip(kernel.times.all()) {
            *sum = sum.saturating_add(*time);
        }
    }
    let row = |(name, launches, sums): (&str, u64, Vec<Duration>)| {
        let mut row = Row::default();
        row[0] = match name.char_indices().nth(MAX_KERNEL_NAME) {
            Some((end, _)) => format!("  {}...", printable(&name[..end])),
            None => format!("  {}", printable(name)),
        };
        if launches > 1 {
            row[0] += &format!(" x{launches}");
        }
        row[1] = time(Times::new(sums).median());
        row
    };
    by_name.into_iter().map(row).collect()
}

fn notes(benchmark: &Benchmark) -> Vec<String> {
    let Benchmark { name, source, device, .. } = benchmark;
    let mut notes = vec![if benchmark.kernels.is_empty() {
        format!("{source}: the closure's own time, since it launched no kernel.")
    } else {
        format!("{source}: the sum of the kernels' times on {device}.")
    }];
    if let Some(roofline) = &benchmark.roofline {
        let (what, peak) = match roofline.bound {
            Bound::Compute => (roofline.data_type.name(), Rate::Flops(roofline.peak.per_second)),
            Bound::Memory => ("memory", Rate::Bytes(roofline.peak.per_second)),
        };
        let origin = match roofline.peak.source {
            PeakSource::Driver => "from the driver's attributes",
            PeakSource::Table => "from the table of known devices",
            PeakSource::Given => "as given",
        };
        notes.push(format!("The peak for {what} is {peak}, {origin}."));
        if roofline.share > 1.0 {
            notes.push(
                "A share above 100% means that the data was in a cache, or that the declared work or \
                 its type is wrong."
                    .into(),
            );
        }
    }
    match benchmark.clock_mhz {
        Some((low, high)) if low == high => notes.push(format!("The GPU ran at {low} MHz.")),
        Some((low, high)) => notes.push(format!("{name} ran at {low} to {high} MHz.")),
        None => {}
    }
    if benchmark.dropped > 0 {
        let reasons = benchmark.dropped_for.describe();
        notes.push(format!("Samples were dropped while the GPU was throttled by {reasons}."));
    }
    notes.extend(benchmark.caveats.iter().cloned());
    notes
}

/// The heading's line and each row's. Names are at the left of their column, and the rest at the right.
fn align(mut rows: Vec<Row>) -> Vec<String> {
    let is_filled: [bool; COLUMNS] =
        std::array::from_fn(|at| at == 0 || rows.iter().any(|row| !row[at].is_empty()));
    rows.insert(0, HEADINGS.map(String::from));
    let mut lines = vec![String::new(); rows.len()];
    for at in (0..COLUMNS).filter(|&at| is_filled[at]) {
        let width = rows.iter().map(|row| row[at].chars().count()).max().unwrap_or(0);
        for (line, row) in lines.iter_mut().zip(&rows) {
            let padding = " ".repeat(width - row[at].chars().count());
            *line += &if at == 0 {
                row[at].clone() + &padding
            } else {
                format!("  {padding}{}", row[at])
            };
        }
    }
    lines.iter().map(|line| line.trim_end().into()).collect()
}

/// `text`, with control characters escaped so that a terminal doesn't act on them.
pub(super) fn printable(text: &str) -> String {
    let escape = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.into() };
    text.chars().map(escape).collect()
}

/// The power of 1,000 that brings `value` below 1,000, up to `max`.
pub(super) fn thousands(value: f64, max: usize) -> usize {
    (0..max).find(|&power| value < 1e3_f64.powi(power as i32 + 1)).unwrap_or(max)
}

/// To four significant digits.
fn time(duration: Duration) -> String {
    const UNITS: [&str; 4] = ["ns", "µs", "ms", "s"];
    let power = thousands(duration.as_nanos() as f64, UNITS.len() - 1);
    let value = duration.as_nanos() as f64 / 1e3_f64.powi(power as i32);
    let decimals = [10.0, 100.0, 1000.0].iter().filter(|&&limit| value < limit).count();
    format!("{value:.decimals$} {}", UNITS[power])
}
