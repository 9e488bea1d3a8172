//! Merging the scope tree's numbered siblings, and choosing the rows that fit the screen.

use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;

use crate::automatic::is_loop_structure;
use crate::families::{families, family_name, outliers};
use crate::stats::add;
use crate::{Report, ScopeRow};

/// A row whose device time only repeats its parent's counts for this much.
const REPEAT_WEIGHT: f64 = 0.08;
/// An outermost scope of this weight is listed before the lighter ones.
const LEADING_WEIGHT: f64 = 0.3;
/// An outlier keeps its row if its excess is one part in this many of the wall or device time.
const OUTLIER_DIVISOR: u64 = 50;

/// How the name of each of PyTorch's backward operators begins.
const BACKWARD_PREFIX: &str = "autograd::engine::evaluate_function: ";

/// One row of the tree: a scope, or the scopes that differ only in their numbers.
#[derive(Default)]
pub(super) struct Line {
    pub name: String,
    pub depth: usize,
    pub row: ScopeRow,
    /// Whether it stands for several numbered scopes.
    pub is_family: bool,
    children: Vec<usize>,
    /// About the share of the job that it stands for.
    weight: f64,
}

/// The position of each row's parent. Rows are in depth-first order.
fn parents(rows: &[ScopeRow]) -> Vec<Option<usize>> {
    let mut open = Vec::new();
    let parent = |(index, row): (usize, &ScopeRow)| {
        open.truncate(row.path.len().saturating_sub(1));
        let parent = open.last().copied();
        open.push(index);
        parent
    };
    rows.iter().enumerate().map(parent).collect()
}

/// By row: whether it can be merged with its siblings, because no outlier is in it or under it.
pub(super) fn mergeable(rows: &[ScopeRow], report: &Report) -> Vec<bool> {
    let parents = parents(rows);
    let sites = rows.iter().filter_map(|row| row.path.site());
    let families = families(parents.iter().copied().zip(sites));
    let host: Vec<_> = rows.iter().map(|row| row.host_ns).collect();
    let device: Vec<_> = rows.iter().map(|row| row.device_ns).collect();
    let mut mergeable = vec![true; rows.len()];
    for (times_ns, total_ns) in [(host, report.wall_ns), (device, report.totals.all.sum_ns)] {
        for outlier in outliers(&families, &times_ns, total_ns / OUTLIER_DIVISOR) {
            for index in std::iter::successors(Some(outlier.index), |&index| parents[index]) {
                mergeable[index] = false;
            }
        }
    }
    mergeable
}

/// The tree under a root at index 0. `mergeable` is by row, and may be empty to merge none. With
/// `tidy`, JAX's loop structure is folded away and PyTorch's backward operators get a common parent.
pub(super) fn lines(rows: &[ScopeRow], mergeable: &[bool], tidy: bool) -> Vec<Line> {
    let mut tree = LineTree { lines: vec![Line::default()], by_name: FxHashMap::default() };
    // The line of each row on the path to the current one.
    let mut open = vec![0];
    for (position, row) in rows.iter().enumerate() {
        open.truncate(row.path.len());
        let mut parent = open.last().copied().unwrap_or(0);
        let mut name = row.path.last().unwrap_or_default();
        if tidy && is_loop_structure(&row.path) {
            let ScopeRow { device_self_ops, device_self_ns, cpu_self_ns, host_self_ns, .. } = *row;
            let own = ScopeRow {
                device_self_ops,
                device_self_ns,
                cpu_self_ns,
                host_self_ns,
                ..ScopeRow::default()
            };
            merge(&mut tree.lines[parent].row, &own);
            open.push(parent);
            continue;
        }
        if let Some(operator) = name.strip_prefix(BACKWARD_PREFIX).filter(|_| tidy) {
            let ScopeRow { host_ns, device_ops, untimed_ops, device_ns, cpu_ns, .. } = *row;
            let whole = ScopeRow {
                host_ns,
                device_ops,
                untimed_ops,
                device_ns,
                cpu_ns,
                ..ScopeRow::default()
            };
            parent = tree.add(parent, "(backward pass)", None, &whole);
            name = operator;
        }
        let site = row.path.site().filter(|_| mergeable.get(position) == Some(&true));
        open.push(tree.add(parent, name, site.and_then(family_name), row));
    }
    tree.lines
}

struct LineTree {
    lines: Vec<Line>,
    by_name: FxHashMap<(usize, String), usize>,
}

impl LineTree {
    /// Adds `row` to the line under `parent` that has its family's name, or else its own.
    fn add(&mut self, parent: usize, name: &str, family: Option<String>, row: &ScopeRow) -> usize {
        let (lines, key) = (&mut self.lines, family.unwrap_or_else(|| name.to_owned()));
        let index = *self.by_name.entry((parent, key.clone())).or_insert_with(|| {
            let row = ScopeRow { file: row.file.clone(), line: row.line, ..ScopeRow::default() };
            let (index, depth) =
                (lines.len(), if parent == 0 { 0 } else { lines[parent].depth + 1 });
            lines.push(Line { name: name.to_owned(), depth, row, ..Line::default() });
            lines[parent].children.push(index);
            index
        });
        let line = &mut lines[index];
        if line.name != name {
            (line.name, line.is_family) = (key, true);
        }
        merge(&mut line.row, row);
        index
    }
}

fn merge(total: &mut ScopeRow, row: &ScopeRow) {
    for (total, amount) in [
        (&mut total.calls, row.calls),
        (&mut total.open, row.open),
        (&mut total.host_ns, row.host_ns),
        (&mut total.host_self_ns, row.host_self_ns),
        (&mut total.alive_ns, row.alive_ns),
        (&mut total.critical_ns, row.critical_ns),
        (&mut total.device_ops, row.device_ops),
        (&mut total.untimed_ops, row.untimed_ops),
        (&mut total.device_ns, row.device_ns),
        (&mut total.cpu_ns, row.cpu_ns),
        (&mut total.device_self_ops, row.device_self_ops),
        (&mut total.device_self_ns, row.device_self_ns),
        (&mut total.cpu_self_ns, row.cpu_self_ns),
        (&mut total.backward_ns, row.backward_ns),
        (&mut total.backward_host_ns, row.backward_host_ns),
    ] {
        add(total, amount);
    }
    total.call_times.merge(&row.call_times);
    if let Some(wall_ns) = row.wall_ns {
        // Siblings that run at once, as workers do, take no more wall time than their family.
        total.family_wall_ns = total.family_wall_ns.max(row.family_wall_ns);
        let added_ns = total.wall_ns.unwrap_or(0).saturating_add(wall_ns);
        total.wall_ns = Some(added_ns.min(total.family_wall_ns));
    }
}

/// Gives each line its weight, and lists the outermost scopes that weigh much before the others.
pub(super) fn weigh(lines: &mut [Line], weight: impl Fn(&ScopeRow) -> f64) {
    // Whether all of a line's device time belongs to one scope, itself or one beneath it.
    let mut undivided = vec![false; lines.len()];
    for index in (1..lines.len()).rev() {
        let device_ns = lines[index].row.device_ns;
        let holds_all =
            |&child: &usize| undivided[child] && lines[child].row.device_ns == device_ns;
        let repeat = lines[index].children.iter().copied().find(holds_all);
        undivided[index] =
            device_ns > 0 && (repeat.is_some() || lines[index].row.device_self_ns == device_ns);
        lines[index].weight = weight(&lines[index].row);
        if let Some(child) = repeat {
            lines[child].weight *= REPEAT_WEIGHT;
        }
    }
    let mut outermost = std::mem::take(&mut lines[0].children);
    outermost.sort_by_key(|&line| lines[line].weight < LEADING_WEIGHT);
    lines[0].children = outermost;
}

/// The heaviest `limit` lines that make a tree, depth first.
pub(super) fn choose(lines: &[Line], limit: usize) -> Vec<&Line> {
    let mut chosen = vec![false; lines.len()];
    // Weights are not negative, so their bits order as they do.
    let entry = |&line: &usize| (lines[line].weight.to_bits(), std::cmp::Reverse(line));
    let mut frontier: BinaryHeap<_> = lines[0].children.iter().map(entry).collect();
    for _ in 0..limit {
        let Some((_, line)) = frontier.pop() else { break };
        chosen[line.0] = true;
        frontier.extend(lines[line.0].children.iter().map(entry));
    }
    let (mut listed, mut waiting) = (Vec::new(), vec![0]);
    while let Some(line) = waiting.pop() {
        listed.extend((line != 0).then_some(&lines[line]));
        waiting.extend(lines[line].children.iter().rev().filter(|&&child| chosen[child]));
    }
    listed
}
