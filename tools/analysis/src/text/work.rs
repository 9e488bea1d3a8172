//! Work, its rates, and their share of the peak.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use kernscope_model::peaks::Rate;

use super::format::{count, head, percent, plural, time};
use super::join_first;
use super::page::{DIM, PLAIN, Page};
use super::table::{Fit, Table};
use crate::families::family_name;
use crate::stats::sum;
use crate::work::declared::rates_of_all;
use crate::{CollectiveRow, Rates, Report, Roof, ScopePath, ScopeRow, WorkRow};

const SCOPES: usize = 8;
/// Of each kind.
const SHAPES: usize = 8;

/// A share of a peak as a percentage, with a decimal where it is small.
pub(crate) fn share(share: f64) -> String {
    match share * 100.0 {
        ..0.05 => "<0.1%".into(),
        percent @ ..9.95 => format!("{percent:.1}%"),
        percent => format!("{percent:.0}%"),
    }
}

/// `989 TFLOP/s (bf16, from the table of devices)`.
pub(crate) fn peak(roof: &Roof) -> String {
    let source = match roof.peak_source {
        "driver" => "from the driver's attributes",
        "table" => "from the table of devices",
        _ => "from a flag",
    };
    match roof.data_type.filter(|_| !roof.is_of_memory()) {
        None => format!("{} ({source})", Rate::Bytes(roof.peak_per_s)),
        Some(name) => {
            let assumed = if roof.data_type_assumed { " assumed" } else { "" };
            format!("{} ({name}{assumed}, {source})", Rate::Flops(roof.peak_per_s))
        }
    }
}

/// The FLOP/s, bytes a second and items a second that are known.
pub(crate) fn each_rate(rates: &Rates) -> [Option<Rate>; 3] {
    [
        rates.flops_per_s.map(Rate::Flops),
        rates.bytes_per_s.map(Rate::Bytes),
        rates.items_per_s.map(Rate::Items),
    ]
}

/// One line of a table of work.
struct Line {
    name: String,
    calls: u64,
    rates: Option<Rates>,
}

impl Line {
    fn cells(&self) -> Vec<String> {
        let calls = if self.calls > 0 { count(self.calls) } else { String::new() };
        let mut cells = vec![self.name.clone(), calls];
        if let Some(rates) = &self.rates {
            cells.extend([time(rates.time_ns), rates.time.into()]);
            cells.extend(
                each_rate(rates).map(|rate| rate.map(|rate| rate.to_string()).unwrap_or_default()),
            );
            cells.extend(rates.roof.iter().flat_map(|roof| [share(roof.share), roof.bound.into()]));
        } else {
            cells.push("untimed".into());
        }
        cells.resize(9, String::new());
        cells
    }
}

/// The tables of work, and where their peaks come from. Shapes are shown only on request.
pub(super) fn tables(page: &mut Page, report: &Report) {
    let mut shown = Vec::new();
    let scopes = scope_lines(report, page.limit(SCOPES), page.options.rows.is_none());
    let shapes = if shows_shapes(page) {
        shape_lines(&report.work, page.limit(SHAPES))
    } else {
        Default::default()
    };
    for (title, fit, (lines, left_out), noun) in
        [("Work", Fit::ScopePath, scopes, "more scope"), ("Shape", Fit::Ends, shapes, "more shape")]
    {
        if lines.is_empty() {
            continue;
        }
        let columns = [
            (title, fit),
            ("calls", Fit::Figure),
            ("time", Fit::Figure),
            ("on", Fit::Figure),
            ("FLOPs", Fit::Figure),
            ("bytes", Fit::Figure),
            ("items", Fit::Figure),
            ("of peak", Fit::Figure),
            ("bound", Fit::Figure),
        ];
        let mut rows: Vec<_> = lines.iter().map(Line::cells).collect();
        if rows.iter().all(|row| matches!(row[3].as_str(), "device" | "")) {
            rows.iter_mut().for_each(|row| row[3].clear());
        }
        page.gap();
        page.table(
            &Table { columns: &columns, spare: &["calls", "bound", "time", "bytes", "items"] },
            &rows,
        );
        if left_out > 0 {
            page.paragraph(DIM, &format!("… and {} (--all)", plural(left_out as u64, noun)));
        }
        shown.extend(lines.iter().filter_map(|line| line.rates));
    }
    if !shown.is_empty() {
        let text = [coverage(report), peak_sentence(report, &shown)].join(" ");
        if !text.trim().is_empty() {
            page.paragraph(DIM, text.trim());
        }
    } else if page.options.work {
        page.gap();
        let advice = "Declare it with flops =, bytes = or items =, or record PyTorch with record_shapes=True.";
        page.paragraph(PLAIN, &format!("This trace has no work with a time. {advice}"));
    }
}

fn shows_shapes(page: &Page) -> bool {
    page.options.work || page.options.rows.is_some()
}

/// The longest of the scopes that declare work and of the outermost ones that add it up, in the
/// tree's order, and how many are left out. With `merges`, numbered siblings have one line.
fn scope_lines(report: &Report, limit: usize, merges: bool) -> (Vec<Line>, usize) {
    let is_listed = |row: &&ScopeRow| {
        let folds = report.depth.is_some_and(|depth| row.path.len() >= depth as usize);
        !row.work.own.is_none() || row.rates.is_some() && (row.path.len() == 1 || folds)
    };
    let mut by_name = BTreeMap::<_, (usize, Vec<_>)>::new();
    for (order, row) in report.scopes.iter().filter(is_listed).enumerate() {
        let name = if merges { family_path(&row.path) } else { row.path.to_string() };
        by_name.entry(name).or_insert((order, Vec::new())).1.push(row);
    }
    let line = |(name, (order, rows)): (String, (usize, Vec<&ScopeRow>))| {
        let name = if let [only] = rows[..] { only.path.to_string() } else { name };
        (
            order,
            Line { name, calls: sum(rows.iter().map(|row| row.calls)), rates: rates_of_all(&rows) },
        )
    };
    let mut lines: Vec<_> = by_name.into_iter().map(line).collect();
    let left_out = lines.len().saturating_sub(limit);
    lines.sort_by_key(|(_, line)| {
        Reverse(line.rates.map(|rates| (rates.time == "device", rates.time_ns)))
    });
    lines.truncate(limit);
    lines.sort_by_key(|&(order, _)| order);
    (lines.into_iter().map(|(_, line)| line).collect(), left_out)
}

/// The path with `*` for its numbers: `layer[*]/mlp`.
fn family_path(path: &ScopePath) -> String {
    let paths = std::iter::successors(Some(path.clone()), |path| Some(path.parent()));
    let name = |path: ScopePath| {
        path.site().map(|site| family_name(site).unwrap_or_else(|| site.to_string()))
    };
    let mut names: Vec<_> = paths.take(path.len()).filter_map(name).collect();
    names.reverse();
    names.join("/")
}

fn shape_lines(kinds: &[WorkRow], limit: usize) -> (Vec<Line>, usize) {
    let (mut lines, mut left_out) = (Vec::new(), 0);
    for kind in kinds {
        lines.push(Line { name: kind.kind.into(), calls: kind.calls, rates: kind.rates });
        left_out += kind.shapes.len().saturating_sub(limit);
        for row in kind.shapes.iter().take(limit) {
            let backward = if row.backward { "backward " } else { "" };
            let name = format!("  {backward}{} {}", row.shape, row.data_type.unwrap_or_default());
            lines.push(Line { name, calls: row.calls, rates: row.rates });
        }
    }
    (lines, left_out)
}

fn coverage(report: &Report) -> String {
    match report.modelled_device_ns {
        0 => String::new(),
        modelled_ns => format!(
            "{} of device time has a model.",
            percent(modelled_ns, report.totals.all.sum_ns)
        ),
    }
}

/// Names each peak that `shown` are compared with, and the devices that have none.
fn peak_sentence(report: &Report, shown: &[Rates]) -> String {
    let roofs = || shown.iter().filter_map(|rates| rates.roof);
    let mut peaks: Vec<_> = roofs().map(|roof| peak(&roof)).collect();
    peaks.sort_unstable();
    peaks.dedup();
    let mut sentences = Vec::new();
    if !peaks.is_empty() {
        sentences.push(format!("Theoretical peaks: {}.", join_first(peaks, 4)));
    }
    if roofs().any(|roof| roof.share > 1.0 && roof.is_of_memory()) {
        sentences.push("Data in a cache can pass 100%.".into());
    }
    let unknown = report.peaks.iter().filter(|row| row.peaks.is_empty());
    let unknown = join_first(unknown.map(|row| head(&row.device, 40)), 2);
    if !unknown.is_empty() {
        sentences
            .push(format!("The peaks of {unknown} are unknown (--peak-flops, --peak-bandwidth)."));
    }
    sentences.join(" ")
}

/// A sentence on the operators' work, unless its table is shown, and one on the collectives.
pub(super) fn sentences(page: &mut Page, report: &Report) {
    let kinds: Vec<_> = report.work.iter().filter_map(|row| Some((row.kind, row.rates?))).collect();
    if !kinds.is_empty() && !shows_shapes(page) {
        let describe = |(kind, rates): &(&str, Rates)| {
            let rate = Rate::Flops(rates.flops_per_s.unwrap_or_default());
            let remark = match rates.roof {
                Some(roof) => format!(
                    " ({} of the {}'s {} peak)",
                    share(roof.share),
                    roof.peak_source,
                    roof.bound
                ),
                None if rates.time == "host" => " (on the host)".into(),
                None => String::new(),
            };
            format!("{kind} {rate}{remark}")
        };
        let text = format!(
            "Work (--work): {}. {}",
            join_first(kinds.iter().map(describe), 3),
            coverage(report)
        );
        page.paragraph(PLAIN, &text);
    }
    if !report.collectives.is_empty() {
        let describe = |row: &CollectiveRow| {
            let [algorithm, bus] =
                [row.algorithm_bytes_per_s, row.bus_bytes_per_s].map(Rate::Bytes);
            let waits = if row.includes_waiting { ", waits included" } else { "" };
            format!("{} of {} ranks {algorithm} (bus {bus}{waits})", row.name, row.group_size)
        };
        let limit = if shows_shapes(page) { usize::MAX } else { 1 };
        page.paragraph(
            PLAIN,
            &format!(
                "Collectives: {}.",
                join_first(report.collectives.iter().map(describe), limit)
            ),
        );
    }
}
