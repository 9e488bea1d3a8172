//! Choosing part of a job.

use std::ops::RangeInclusive;
use std::time::Duration;

use super::{HostTotals, Joined, JoinedOp, ScopeNode, ScopeTree, elapsed};
use crate::intervals::union;

/// Which part of a job to keep. The default keeps all of it.
#[derive(Debug, Default, Clone, PartialEq, Eq)]
pub struct Filter {
    /// Keeps the scopes whose path ends in these names, joined by `/`, and what is under them.
    /// `layer` also matches `layer[3]`.
    pub scope: Option<String>,
    /// Keeps what starts this long after the job's start, or later.
    pub from: Option<Duration>,
    /// Keeps what starts before this long after the job's start.
    pub until: Option<Duration>,
    /// Keeps the steps with these numbers, in any series. Empty keeps everything, in a step or not.
    pub steps: Vec<RangeInclusive<u64>>,
    /// Keeps these ranks. Empty keeps all.
    pub ranks: Vec<RangeInclusive<u64>>,
    /// Folds deeper scopes and functions into their ancestor at this depth.
    pub depth: Option<u32>,
    /// Keeps the frames of libraries and of the system among the functions.
    pub all_frames: bool,
}

impl Filter {
    /// Whether this rank is kept.
    pub fn keeps_rank(&self, rank: u32) -> bool {
        is_listed(&self.ranks, rank.into())
    }

    /// Whether the step at `index` in a process is kept.
    pub fn keeps_step(&self, joined: &Joined, index: usize) -> bool {
        is_listed(&self.steps, joined.steps[index].number)
    }

    /// Whether it drops what is in no step.
    pub fn is_by_step(&self) -> bool {
        !self.steps.is_empty()
    }
}

fn is_listed(ranges: &[RangeInclusive<u64>], number: u64) -> bool {
    ranges.is_empty() || ranges.iter().any(|range| range.contains(&number))
}

/// A set of times.
#[derive(Debug, Default, Clone)]
pub(super) enum Windows {
    #[default]
    All,
    /// Sorted, disjoint and half-open.
    Only(Vec<(i64, i64)>),
}

impl Windows {
    #[inline(always)]
    pub fn contains(&self, time_ns: i64) -> bool {
        matches!(self, Self::All) || self.overlap_ns(time_ns, time_ns.saturating_add(1)) > 0
    }

    #[inline(always)]
    pub fn overlap_ns(&self, start_ns: i64, end_ns: i64) -> u64 {
        match self {
            Self::All => elapsed(start_ns, end_ns),
            Self::Only(windows) => overlap_ns(windows, start_ns, end_ns),
        }
    }
}

fn overlap_ns(windows: &[(i64, i64)], start_ns: i64, end_ns: i64) -> u64 {
    windows[windows.partition_point(|window| window.1 <= start_ns)..]
        .iter()
        .take_while(|window| window.0 < end_ns)
        .map(|window| elapsed(window.0.max(start_ns), window.1.min(end_ns)))
        .sum()
}

/// A [`Filter`] as it applies to one process. Times are on the process's clock.
#[derive(Debug, Default, Clone)]
pub struct Selection {
    /// By node: whether it is in a chosen scope. Empty if no scope is chosen.
    chosen: Vec<bool>,
    /// By node: what it is folded into. Empty if no depth is given.
    folded: Vec<ScopeNode>,
    /// The chosen steps, within the chosen times.
    pub(super) windows: Windows,
}

impl Selection {
    /// Whether ranges of this scope are kept: it is in a chosen scope, and not too deep.
    #[inline]
    pub fn keeps_scope(&self, node: ScopeNode) -> bool {
        self.chooses(node) && self.fold(node) == node
    }

    /// Whether this scope is a chosen one or under one, however deep.
    #[inline]
    pub fn chooses(&self, node: ScopeNode) -> bool {
        self.chosen.get(node.index()).is_none_or(|&chosen| chosen)
    }

    /// The node itself, or its ancestor at the filter's depth.
    #[inline]
    pub fn fold(&self, node: ScopeNode) -> ScopeNode {
        self.folded.get(node.index()).copied().unwrap_or(node)
    }

    /// Whether this instant on the host is in the chosen times and steps.
    #[inline(always)]
    pub fn contains(&self, time_ns: i64) -> bool {
        self.windows.contains(time_ns)
    }

    /// Whether any of this interval on the host is in the chosen times and steps.
    #[inline]
    pub fn overlaps(&self, start_ns: i64, end_ns: i64) -> bool {
        self.contains(start_ns) || self.windows.overlap_ns(start_ns, end_ns) > 0
    }

    /// How much of this interval on the host is in the chosen times and steps.
    #[inline(always)]
    pub fn overlap_ns(&self, start_ns: i64, end_ns: i64) -> u64 {
        self.windows.overlap_ns(start_ns, end_ns)
    }

    /// Whether the filter chooses scopes, so that the work it drops leaves gaps on a device.
    pub fn is_by_scope(&self) -> bool {
        !self.chosen.is_empty()
    }

    /// Whether the filter chooses times or steps.
    pub fn is_by_time(&self) -> bool {
        !matches!(self.windows, Windows::All)
    }

    /// Whether the filter chooses scopes, and this process has none of them.
    pub(super) fn misses_scope(&self) -> bool {
        self.is_by_scope() && !self.chosen.contains(&true)
    }
}

/// Whether the path of `node` ends in the names of `pattern`. Names may hold `/` themselves.
fn path_ends_with(tree: &ScopeTree, node: ScopeNode, mut pattern: &str) -> bool {
    for node in tree.ancestors(node) {
        let names = [tree.name(node), &tree.site(node).name];
        if names.contains(&pattern) {
            return true;
        }
        match names.iter().find_map(|name| pattern.strip_suffix(name)?.strip_suffix('/')) {
            Some(rest) => pattern = rest,
            None => break,
        }
    }
    false
}

impl ScopeTree {
    /// By node: whether it matches `pattern`, as [`Filter::scope`] does, or is under one that does.
    pub fn under(&self, pattern: &str) -> Vec<bool> {
        let mut chosen = vec![false];
        for node in self.nodes().skip(1) {
            chosen.push(chosen[self.parent(node).index()] || path_ends_with(self, node, pattern));
        }
        chosen
    }
}

/// By node: its ancestor at `depth`. A chosen scope is never folded into one that is not chosen.
fn fold(tree: &ScopeTree, depth: u32, selection: &Selection) -> Vec<ScopeNode> {
    let mut folded = vec![ScopeNode::ROOT];
    for node in tree.nodes().skip(1) {
        let parent = tree.parent(node);
        let stays = tree.depth(node) <= depth || !selection.chooses(parent);
        folded.push(if stays { node } else { folded[parent.index()] });
    }
    folded
}

impl Joined {
    /// Sets the selection and drops the operations outside it. `job_start_ns` is on the job's clock.
    #[inline]
    pub(super) fn select(&mut self, filter: &Filter, job_start_ns: i64) {
        let origin = job_start_ns.saturating_sub(self.offset_ns);
        let at =
            |time: Duration| origin.saturating_add(time.as_nanos().try_into().unwrap_or(i64::MAX));
        let (from, until) = (filter.from.map_or(i64::MIN, at), filter.until.map_or(i64::MAX, at));
        let by_time = filter.from.is_some() || filter.until.is_some();

        let kept_steps: Vec<_> =
            (0..self.steps.len()).map(|i| filter.keeps_step(self, i)).collect();
        if filter.is_by_step() {
            let ranges = self.step_index.ranges().filter(|&(step, ..)| kept_steps[step]);
            let clipped = ranges.map(|(_, start, end)| (start.max(from), end.min(until)));
            self.selection.windows = Windows::Only(union(clipped.collect()));
        } else if by_time {
            self.selection.windows = Windows::Only(union(vec![(from, until)]));
        }
        if let Some(pattern) = &filter.scope {
            self.selection.chosen = self.scopes.under(pattern);
        }
        if let Some(depth) = filter.depth {
            self.selection.folded = fold(&self.scopes, depth, &self.selection);
        }

        if self.selection.is_by_time() || self.selection.is_by_scope() {
            let is_kept = |op: JoinedOp<'_>| {
                let start = op.start_ns().or_else(|| Some(op.launch()?.start_ns));
                self.selection.chooses(op.scope())
                    && (!by_time || start.is_some_and(|start| (from..until).contains(&start)))
                    && (!filter.is_by_step() || op.steps().any(|step| kept_steps[step]))
            };
            let devices = (self.op_rows.iter())
                .map(|rows| rows.iter().filter(|&row| is_kept(JoinedOp::new(self, row))).collect())
                .collect();
            self.unfiltered_op_rows = Some(std::mem::replace(&mut self.op_rows, devices));
        }
        for scope in (self.groups.iter_mut().map(|group| &mut group.scope))
            .chain(self.call_descriptions.iter_mut().map(|call| &mut call.scope))
        {
            *scope = self.selection.fold(*scope);
        }
    }

    /// Drops the host totals of scopes that are not chosen, and folds those that are too deep.
    pub(super) fn select_host_totals(&mut self) {
        for node in self.scopes.nodes().filter(|&node| !self.selection.keeps_scope(node)) {
            let HostTotals { self_ns, .. } = std::mem::take(&mut self.host[node.index()]);
            if self.selection.chooses(node) {
                let total = &mut self.host[self.selection.fold(node).index()].self_ns;
                *total = total.saturating_add(self_ns);
            }
        }
    }
}
