//! The rates of the scopes that declare work.

use std::collections::BTreeMap;

use kernscope_model::join::{RateTime, ScopeNode, ScopeWork};
use kernscope_trace::{DataType, DeviceId};

use super::rates::{data_type_in_name, peaks_of};
use super::{Rates, Roof, UnderRoof};
use crate::families::families_of;
use crate::job_summary::{Group, JobSummary, ProcessSummary};
use crate::stats::{add, sum};
use crate::text::format::{plural, tail};
use crate::{Report, ScopeRow};

/// What the declarations come to, beside the scopes' rows.
#[derive(Default)]
pub(super) struct Declared {
    /// The device time in scopes that declare FLOPs or bytes, or under those.
    pub modelled_ns: u64,
    pub under_roof: Vec<UnderRoof>,
}

/// Adds each process's work to `rows`, which are by node of the job's tree.
pub(crate) fn add_amounts(summary: &JobSummary<'_>, rows: &mut [ScopeRow]) {
    for process in &summary.processes {
        let scopes = process.job_nodes.iter().zip(&process.scope_work);
        for (node, scope) in scopes.filter(|(_, scope)| !scope.total.is_none()) {
            let row = &mut rows[node.index()];
            row.work.add(scope);
            [row.flops, row.bytes, row.items] = row.work.total.amounts;
        }
    }
}

fn rates_of(work: &ScopeWork) -> Option<Rates> {
    let (time, time_ns) = work.time()?;
    Rates::new(work.total.amounts, time, time_ns)
}

/// The rates of several scopes together.
pub(crate) fn rates_of_all(rows: &[&ScopeRow]) -> Option<Rates> {
    let mut work = ScopeWork::default();
    for row in rows {
        work.add(&row.work);
    }
    let roofs = rows.iter().filter_map(|row| row.rates).map(|rates| (rates.roof, rates.time_ns));
    Some(Rates { roof: Roof::of_all(roofs), ..rates_of(&work)? })
}

/// Whether the scope itself declares something that a device has a peak for.
fn has_model(work: &ScopeWork) -> bool {
    work.own.amounts[..2] != [None; 2]
}

/// Gives the report's scopes their rates.
pub(super) fn add_to(report: &mut Report, summary: &JobSummary<'_>) -> Declared {
    let mut declared = Declared::default();
    // By node of the job's tree: its roof in each process, with its time there.
    let mut roofs = BTreeMap::<_, Vec<_>>::new();
    for (index, process) in summary.processes.iter().enumerate() {
        if process.scope_work.is_empty() {
            continue;
        }
        let rates = rates_with_roofs(summary, process);
        for (node, rates) in process.job_nodes.iter().zip(&rates) {
            if let Some(rates) = rates {
                roofs.entry(node.index()).or_default().push((rates.roof, rates.time_ns));
            }
        }
        let owners = innermost_with_model(process);
        let modelled = process.groups().filter(|group| owners[group.op.scope().index()].is_some());
        add(&mut declared.modelled_ns, sum(modelled.map(|group| group.tally.sum_ns)));
        declared.under_roof.extend(under_roof(index, process, &rates, &owners));
    }
    for row in &mut report.scopes {
        let roofs = roofs.remove(&row.path.node_index()).unwrap_or_default();
        row.rates = rates_of(&row.work)
            .map(|rates| Rates { roof: Roof::of_all(roofs.into_iter()), ..rates });
    }
    declared
}

/// By node of one process. A scope has the peaks of the device that ran its longest kernels.
fn rates_with_roofs(summary: &JobSummary<'_>, process: &ProcessSummary<'_>) -> Vec<Option<Rates>> {
    let (joined, tree) = (process.joined, &process.joined.scopes);
    let weight = |group: &&Group<'_>| (!group.on_cpu, group.is_kernel(), group.tally.sum_ns);
    let mut longest = vec![None; process.scope_work.len()];
    for group in process.groups() {
        let own = &mut longest[group.op.scope().index()];
        *own = own.iter().copied().chain([group]).max_by_key(weight);
    }
    for node in tree.nodes().skip(1).rev() {
        let (own, parent) = (longest[node.index()], tree.parent(node).index());
        longest[parent] = longest[parent].into_iter().chain(own).max_by_key(weight);
    }

    let mut peaks = BTreeMap::<Option<DeviceId>, _>::new();
    let with_roof = |(work, longest): (&ScopeWork, Option<&Group<'_>>)| {
        let rates = rates_of(work)?;
        let device = longest.map(|group| group.op.device());
        let peaks = peaks.entry(device).or_insert_with(|| peaks_of(summary, joined, device));
        let data_type = work.total.data_type().map(|declared| match (declared, longest) {
            (DataType::Unknown, Some(group)) => data_type_in_name(group.op.name()),
            _ => declared,
        });
        Some(Rates {
            roof: data_type.and_then(|data_type| rates.roof_under(peaks, data_type)),
            ..rates
        })
    };
    process.scope_work.iter().zip(longest).map(with_roof).collect()
}

/// By node: the innermost scope at or above it that declares FLOPs or bytes. A scope at the filter's
/// depth stands for those that are folded into it.
fn innermost_with_model(process: &ProcessSummary<'_>) -> Vec<Option<ScopeNode>> {
    let (tree, mut owners) = (&process.joined.scopes, vec![None]);
    let mut has_folded = vec![false; process.scope_work.len()];
    for node in tree.nodes().filter(|&node| process.joined.selection.fold(node) != node) {
        has_folded[process.joined.selection.fold(node).index()] = true;
    }
    for node in tree.nodes().skip(1) {
        let work = &process.scope_work[node.index()];
        let stands_in = has_folded[node.index()] && work.total.amounts[..2] != [None; 2];
        let above = owners[tree.parent(node).index()];
        owners.push(if has_model(work) || stands_in { Some(node) } else { above });
    }
    owners
}

/// A scope, its roof and its device time.
type TimedRoof = (ScopeNode, Option<Roof>, u64);

/// The innermost scopes that have a roof over device time, with numbered siblings taken together.
fn under_roof(
    index: usize,
    process: &ProcessSummary<'_>,
    rates: &[Option<Rates>],
    owners: &[Option<ScopeNode>],
) -> Vec<UnderRoof> {
    let tree = &process.joined.scopes;
    let families = families_of(tree);
    let mut is_innermost: Vec<_> =
        tree.nodes().map(|node| owners[node.index()] == Some(node)).collect();
    for node in tree.nodes().filter(|&node| owners[node.index()] == Some(node)) {
        if let Some(outer) = owners[tree.parent(node).index()] {
            is_innermost[outer.index()] = false;
        }
    }
    let mut by_family = BTreeMap::<_, (Vec<_>, Vec<_>)>::new();
    for node in tree.nodes().filter(|node| is_innermost[node.index()]) {
        if let Some((RateTime::Device(_), time_ns)) = process.scope_work[node.index()].time() {
            let roof = rates[node.index()].and_then(|rates| rates.roof);
            by_family.entry(families[node.index()]).or_default().0.push((node, roof, time_ns));
        }
    }
    for group in process.groups() {
        let family = owners[group.op.scope().index()].map(|owner| families[owner.index()]);
        if let Some((_, groups)) = family.and_then(|family| by_family.get_mut(&family)) {
            groups.push(group.op.group());
        }
    }

    let describe = |(scopes, groups): (Vec<TimedRoof>, Vec<usize>)| {
        let roof = Roof::of_all(scopes.iter().map(|&(_, roof, time_ns)| (roof, time_ns)))?;
        let &(scope, ..) = scopes.iter().rev().max_by_key(|&&(.., time_ns)| time_ns)?;
        let mut subject = format!("The work in `{}`", tail(&tree.path(scope), 60));
        if scopes.len() > 1 {
            subject += &format!(" and {} like it", plural(scopes.len() as u64 - 1, "scope"));
        }
        let time_ns = sum(scopes.iter().map(|&(.., time_ns)| time_ns));
        Some(UnderRoof {
            process: index,
            scope,
            subject,
            detail: String::new(),
            time_ns,
            roof,
            groups,
        })
    };
    by_family.into_values().filter_map(describe).collect()
}
