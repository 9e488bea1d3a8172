//! The table of source functions.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::format::{count, percent, plural, source, time};
use super::page::{DIM, Page};
use super::table::{Fit, Table};
use super::{TimeBasis, hint_line};
use crate::stats::{ratio, sum};
use crate::{FunctionRow, Report};

const ROWS: usize = 20;
/// Deeper rows are indented no further, and say how deep they are.
const DEEPEST_INDENT: usize = 14;
/// In choosing rows, a share of the host's time counts for this much of a share of device time.
const HOST_WEIGHT: f64 = 0.4;
/// A library's function that only repeats the figures of a library or a module above it counts for this much.
const REPEAT_WEIGHT: f64 = 0.02;
/// A function that a library calls counts for this much, since the user can do less about it.
const INTERNAL_WEIGHT: f64 = 0.5;
/// Shares are of busy time if thunks that run at once make up more than this share of the sum.
const OVERLAP_SHARE: f64 = 0.02;

/// What the shares in the table are of.
struct Wholes {
    device: TimeBasis,
    /// How long any thunk ran, if XLA's CPU thunks overlap so much that their sums mislead.
    busy_ns: Option<u64>,
    host_ns: u64,
    sampled_ns: u64,
}

impl Wholes {
    fn new(report: &Report, device: TimeBasis) -> Self {
        let overlaps = |row: &FunctionRow| {
            row.busy_ns.is_some_and(|busy_ns| {
                ratio(row.device_ns.saturating_sub(busy_ns), device.total_ns) > OVERLAP_SHARE
            })
        };
        let shows_busy = !device.mixed && report.functions.iter().any(overlaps);
        Self {
            device,
            busy_ns: shows_busy.then(|| sum(report.devices.iter().map(|device| device.busy_ns))),
            host_ns: report.wall_ns,
            sampled_ns: report.sampled.as_ref().map_or(0, |sampled| sampled.total_ns),
        }
    }

    /// About the share of the job that a row stands for.
    fn weight(&self, row: &FunctionRow) -> f64 {
        let device = ratio(self.device.main_ns(row.device_ns, row.cpu_ns), self.device.total_ns);
        // A thread that runs none of the user's code is nearly always a library's idle helper.
        let is_helper = row.library && row.path.len() == 1;
        let host = ratio(row.host_ns.filter(|_| !is_helper).unwrap_or(0), self.host_ns)
            .max(ratio(row.sampled_ns.unwrap_or(0), self.sampled_ns));
        device.max(host * if self.device.total_ns > 0 { HOST_WEIGHT } else { 1.0 })
    }

    fn cells(&self, row: &FunctionRow, depth: usize) -> Vec<String> {
        let shown = |amount: u64, format: &dyn Fn(u64) -> String| match amount {
            0 => String::new(),
            _ => format(amount),
        };
        let estimate = |time_ns| format!("~{}", time(time_ns));
        let device_ns = self.device.main_ns(row.device_ns, row.cpu_ns);
        let sampled_ns = row.sampled_ns.unwrap_or(0);
        let only_host = self.device.total_ns == 0 && self.sampled_ns == 0;
        let busy = row.busy_ns.zip(self.busy_ns);
        let (share_ns, whole_ns) = match only_host {
            true => (row.host_ns.unwrap_or(0).min(self.host_ns), self.host_ns),
            false => busy.unwrap_or((device_ns, self.device.total_ns)),
        };
        vec![
            indented_name(row, depth),
            shown(row.calls.unwrap_or(0), &count),
            shown(row.host_ns.unwrap_or(0), &time),
            shown(row.device_ops, &count),
            shown(device_ns, &time),
            shown(busy.map_or(0, |(busy_ns, _)| busy_ns), &time),
            shown(share_ns, &|time_ns| percent(time_ns, whole_ns)),
            shown(self.device.separate_cpu_ns(row.cpu_ns), &time),
            shown(if only_host { row.backward_host_ns } else { row.backward_ns }, &time),
            shown(sampled_ns, &estimate),
            shown(row.sampled_self_ns.unwrap_or(0), &estimate),
            shown(sampled_ns, &|time_ns| percent(time_ns, self.sampled_ns)),
            source(&row.file, row.line),
        ]
    }
}

pub(super) fn write(page: &mut Page, report: &Report, basis: TimeBasis) {
    let rows = &report.functions;
    if rows.is_empty() {
        return page.paragraph(
            DIM,
            if report.is_from_framework() {
                "The trace names no functions. PyTorch records them with with_stack=True, and JAX in its HLO."
            } else {
            "The trace names no functions. `kernscope run` takes a stack at each launch, and with \
             --sample it also samples the CPU."},
        );
    }
    let wholes = Wholes::new(report, basis);
    let chosen = choose(rows, &wholes, page.limit(ROWS));
    let mut table: Vec<_> =
        chosen.iter().map(|&(index, depth)| wholes.cells(&rows[index], depth)).collect();
    if let Some(rest) = outside_every_function(report, &wholes) {
        let mut cells = wholes.cells(&rest, 0);
        cells[0] = "(in no named function)".into();
        table.push(cells);
    }
    let figures = [
        "calls",
        "host",
        "ops",
        "device",
        "busy",
        "share",
        "on CPU",
        "backward",
        "sampled",
        "self",
        "of samples",
    ];
    let figures = figures.map(|name| (name, Fit::Figure));
    let columns = [&[("Function", Fit::Ends)], &figures[..], &[("source", Fit::Ends)]].concat();
    page.table(&Table { columns: &columns, spare: &["self", "calls", "ops", "source"] }, &table);

    let mut hints = Vec::new();
    if chosen.len() < rows.len() {
        hints
            .push(format!("{} (--all)", plural((rows.len() - chosen.len()) as u64, "smaller row")));
    }
    if !report.all_frames {
        hints.push("library frames (--all-frames)".into());
    }
    if !report.operators.is_empty() {
        hints.push("operators (--operators)".into());
    }
    if !hints.is_empty() {
        page.paragraph(DIM, &hint_line(&hints));
    }
}

/// The device time and the samples that have no stack, or only frames that are folded. Its busy
/// time is the time in which no function's thunk ran beside it, so that the shares add up.
fn outside_every_function(report: &Report, wholes: &Wholes) -> Option<FunctionRow> {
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
        busy_ns: wholes.busy_ns.map(|busy_ns| rest(busy_ns, |row| row.busy_ns.unwrap_or(0))),
        sampled_ns: Some(rest(sampled_ns, |row| row.sampled_ns.unwrap_or(0))),
        ..FunctionRow::default()
    };
    (row.device_ops > 0 || row.sampled_ns > Some(0)).then_some(row)
}

/// Whether the row is a layer of a PyTorch model.
fn is_module(row: &FunctionRow) -> bool {
    row.path.site().is_some_and(|site| site.module == "nn.Module")
}

fn indented_name(row: &FunctionRow, depth: usize) -> String {
    let mut name = "  ".repeat(depth.min(DEEPEST_INDENT));
    if depth > DEEPEST_INDENT {
        name += &format!("({}) ", depth + 1);
    }
    name + row.path.last().unwrap_or_default()
}

/// The index and the depth of the heaviest `limit` rows that make a tree, depth first, heavier
/// siblings first. A module stands for its `forward`, unless there is room for every row.
fn choose(rows: &[FunctionRow], wholes: &Wholes, limit: usize) -> Vec<(usize, usize)> {
    // The last entry of `children` is the root's.
    let root = rows.len();
    let mut children = vec![Vec::new(); root + 1];
    let mut weights = Vec::with_capacity(root);
    let mut open = Vec::new();
    for (index, row) in rows.iter().enumerate() {
        open.truncate(row.path.len().saturating_sub(1));
        let parent = open.last().copied().unwrap_or(root);
        let weight = wholes.weight(row);
        let repeats = |above: &FunctionRow| {
            (above.library || is_module(above)) && wholes.weight(above) * 0.9 < weight
        };
        let is_repeat = row.library && rows.get(parent).is_some_and(repeats);
        // Weights are not negative, so their bits order as they do.
        let is_internal = row.library && rows.get(parent).is_some_and(|above| above.library);
        let factor = match (is_repeat, is_internal) {
            (true, _) => REPEAT_WEIGHT,
            (false, true) => INTERNAL_WEIGHT,
            (false, false) => 1.0,
        };
        weights.push((weight * factor).to_bits());
        if limit < rows.len()
            && row.path.last() == Some("forward")
            && rows.get(parent).is_some_and(is_module)
        {
            open.push(parent);
        } else {
            children[parent].push(index);
            open.push(index);
        }
    }

    let entry = |&index: &usize| (weights[index], Reverse(index));
    let mut chosen = vec![false; root];
    let mut frontier: BinaryHeap<_> = children[root].iter().map(entry).collect();
    for _ in 0..limit {
        let Some((_, Reverse(index))) = frontier.pop() else { break };
        chosen[index] = true;
        frontier.extend(children[index].iter().map(entry));
    }
    let (mut listed, mut waiting) = (Vec::new(), vec![(root, 0)]);
    while let Some((index, level)) = waiting.pop() {
        if index != root {
            listed.push((index, level - 1));
        }
        children[index].sort_by_key(entry);
        waiting.extend(
            children[index].iter().filter(|&&child| chosen[child]).map(|&child| (child, level + 1)),
        );
    }
    listed
}
