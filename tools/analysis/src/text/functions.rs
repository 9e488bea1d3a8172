//! The table of source functions.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::TimeBasis;
use super::format::{count, percent, plural, source, time};
use super::page::{DIM, Page};
use super::table::{Fit, Table};
use crate::stats::{ratio, sum};
use crate::{FunctionRow, Report, ScopePath};

const ROWS: usize = 20;
/// Deeper rows are indented no further, and say how deep they are.
const DEEPEST_INDENT: usize = 14;
/// In choosing rows, a share of the host's time counts for this much of a share of device time.
const HOST_WEIGHT: f64 = 0.4;
/// A library's function that only repeats its library caller's figures counts for this much.
const REPEAT_WEIGHT: f64 = 0.02;

impl Report {
    /// Whether the functions say more than the scopes: the trace names some of the user's
    /// functions, and has no scopes but steps.
    pub fn leads_with_functions(&self) -> bool {
        let is_step = |path: &ScopePath| self.steps.iter().any(|series| series.path == *path);
        self.functions.iter().any(|row| !row.library)
            && self.scopes.iter().all(|row| is_step(&row.path))
    }
}

/// What the shares in the table are of.
struct Wholes {
    device: TimeBasis,
    host_ns: u64,
    sampled_ns: u64,
}

impl Wholes {
    fn new(report: &Report, device: TimeBasis) -> Self {
        let outermost = report.functions.iter().filter(|row| row.path.len() == 1);
        Self {
            device,
            host_ns: sum(outermost.filter_map(|row| row.host_ns)),
            sampled_ns: report.sampled.as_ref().map_or(0, |sampled| sampled.total_ns),
        }
    }

    /// About the share of the job that a row stands for.
    fn weight(&self, row: &FunctionRow) -> f64 {
        let device = ratio(self.device.main_ns(row.device_ns, row.cpu_ns), self.device.total_ns);
        let host = ratio(row.host_ns.unwrap_or(0), self.host_ns)
            .max(ratio(row.sampled_ns.unwrap_or(0), self.sampled_ns));
        device.max(host * if self.device.total_ns > 0 { HOST_WEIGHT } else { 1.0 })
    }

    fn cells(&self, row: &FunctionRow) -> Vec<String> {
        let shown = |amount: u64, format: &dyn Fn(u64) -> String| match amount {
            0 => String::new(),
            _ => format(amount),
        };
        let estimate = |time_ns| format!("~{}", time(time_ns));
        let device_ns = self.device.main_ns(row.device_ns, row.cpu_ns);
        let sampled_ns = row.sampled_ns.unwrap_or(0);
        let only_host = self.device.total_ns == 0 && self.sampled_ns == 0;
        let (share_ns, whole_ns) = match only_host {
            true => (row.host_ns.unwrap_or(0), self.host_ns),
            false => (device_ns, self.device.total_ns),
        };
        vec![
            indented_name(row),
            shown(row.calls.unwrap_or(0), &count),
            shown(row.host_ns.unwrap_or(0), &time),
            shown(row.device_ops, &count),
            shown(device_ns, &time),
            shown(share_ns, &|time_ns| percent(time_ns, whole_ns)),
            shown(self.device.separate_cpu_ns(row.cpu_ns), &time),
            shown(sampled_ns, &estimate),
            shown(row.sampled_self_ns.unwrap_or(0), &estimate),
            shown(sampled_ns, &|time_ns| percent(time_ns, self.sampled_ns)),
            source(&row.file, row.line),
        ]
    }
}

pub(super) fn write(page: &mut Page, report: &Report, basis: TimeBasis) {
    page.gap();
    let rows = &report.functions;
    if rows.is_empty() {
        return page.paragraph(
            DIM,
            "The trace names no functions. `kernscope run` takes a stack at each launch, and with \
             --sample it also samples the CPU.",
        );
    }
    let wholes = Wholes::new(report, basis);
    let chosen = choose(rows, &wholes, page.limit(ROWS));
    let mut table: Vec<_> = chosen.iter().map(|&index| wholes.cells(&rows[index])).collect();
    if let Some(rest) = outside_every_function(report) {
        let mut cells = wholes.cells(&rest);
        cells[0] = "(in no named function)".into();
        table.push(cells);
    }
    let figures =
        ["calls", "host", "ops", "device", "share", "on CPU", "sampled", "self", "of samples"];
    let figures = figures.map(|name| (name, Fit::Figure));
    let columns = [&[("Function", Fit::Ends)], &figures[..], &[("source", Fit::Ends)]].concat();
    page.table(&Table { columns: &columns, spare: &["self", "calls", "ops", "source"] }, &table);

    let mut hints = Vec::new();
    if chosen.len() < rows.len() {
        hints
            .push(format!("{} (--all)", plural((rows.len() - chosen.len()) as u64, "smaller row")));
    }
    if !report.all_frames {
        hints.push("the frames of libraries (--all-frames)".into());
    }
    if !hints.is_empty() {
        page.paragraph(DIM, &format!("… and {}", hints.join(", and ")));
    }
}

/// The device time and the samples that have no stack, or only frames that are folded.
fn outside_every_function(report: &Report) -> Option<FunctionRow> {
    let all = report.totals.all;
    let rest = |whole: u64, part: fn(&FunctionRow) -> u64| {
        let outermost = report.functions.iter().filter(|row| row.path.len() == 1);
        whole.saturating_sub(sum(outermost.map(part)))
    };
    let sampled_ns = report.sampled.as_ref().map_or(0, |sampled| sampled.total_ns);
    let row = FunctionRow {
        device_ops: rest(all.ops, |row| row.device_ops),
        device_ns: rest(all.sum_ns, |row| row.device_ns),
        cpu_ns: rest(all.cpu_ns, |row| row.cpu_ns),
        sampled_ns: Some(rest(sampled_ns, |row| row.sampled_ns.unwrap_or(0))),
        ..FunctionRow::default()
    };
    (row.device_ops > 0 || row.sampled_ns > Some(0)).then_some(row)
}

fn indented_name(row: &FunctionRow) -> String {
    let depth = row.path.len().saturating_sub(1);
    let mut name = "  ".repeat(depth.min(DEEPEST_INDENT));
    if depth > DEEPEST_INDENT {
        name += &format!("({}) ", depth + 1);
    }
    name + row.path.last().unwrap_or_default()
}

/// The indices of the heaviest `limit` rows that make a tree, depth first, heavier siblings first.
fn choose(rows: &[FunctionRow], wholes: &Wholes, limit: usize) -> Vec<usize> {
    // The last entry of `children` is the root's.
    let root = rows.len();
    let mut children = vec![Vec::new(); root + 1];
    let mut weights = Vec::with_capacity(root);
    let mut open = Vec::new();
    for (index, row) in rows.iter().enumerate() {
        open.truncate(row.path.len().saturating_sub(1));
        let parent = open.last().copied().unwrap_or(root);
        let weight = wholes.weight(row);
        let repeats = |above: &FunctionRow| above.library && wholes.weight(above) * 0.9 < weight;
        let is_repeat = row.library && rows.get(parent).is_some_and(repeats);
        // Weights are not negative, so their bits order as they do.
        weights.push((weight * if is_repeat { REPEAT_WEIGHT } else { 1.0 }).to_bits());
        children[parent].push(index);
        open.push(index);
    }

    let entry = |&index: &usize| (weights[index], Reverse(index));
    let mut chosen = vec![false; root];
    let mut frontier: BinaryHeap<_> = children[root].iter().map(entry).collect();
    for _ in 0..limit {
        let Some((_, Reverse(index))) = frontier.pop() else { break };
        chosen[index] = true;
        frontier.extend(children[index].iter().map(entry));
    }
    let (mut listed, mut waiting) = (Vec::new(), vec![root]);
    while let Some(index) = waiting.pop() {
        if index != root {
            listed.push(index);
        }
        children[index].sort_by_key(entry);
        waiting.extend(children[index].iter().filter(|&&child| chosen[child]));
    }
    listed
}
