//! The rules about wall time that nothing else explains: `unscoped-time`, `host-bound`,
//! `between-operators`, and `exposed-communication` where the collectives run on the host.

use kernscope_model::join::ScopeNode;

use super::{
    MIN_COST_NS, ProcessFinding, Rule, annotation_advice, devices_of, dominant_scope,
    location_sentence, place,
};
use crate::job_summary::ProcessSummary;
use crate::names::is_host_collective;
use crate::stats::{length, ratio, sum};
use crate::text::format::{head, percent, source, tail, time};
use crate::{Report, StepSeries};

/// The share of the wall time at which time outside every scope is a finding.
const UNSCOPED_SHARE: f64 = 0.20;
/// Starting and stopping a recording can take a few milliseconds, outside every scope.
const START_AND_STOP_NS: u64 = 10_000_000;
/// A run is bound by the host if its busiest accelerator works for less than this share of it.
const BUSY_SHARE: f64 = 0.25;

/// The share of the wall time at which collectives on the host are a finding.
const EXPOSED_SHARE: f64 = 0.10;
/// The share of the wall time at which the time between a CPU program's operators is a finding.
const BETWEEN_OPERATORS_SHARE: f64 = 0.25;

/// The gaps between the steps of an outermost series.
fn gaps(series: &StepSeries, index: usize) -> impl Iterator<Item = (i64, i64)> {
    let pairs = series.of_process(index).windows(2);
    pairs.map(|pair| (pair[0].finish_ns, pair[1].step.start_ns)).filter(|gap| gap.0 < gap.1)
}

pub(super) fn unscoped_time(
    index: usize,
    process: &ProcessSummary<'_>,
    report: &Report,
) -> Option<ProcessFinding> {
    let (joined, row) = (process.joined, &report.processes[index]);
    // With no scopes at all, `unattributed` or the operators say all there is to say.
    if report.by_scope || row.unscoped_host_ns == row.wall_ns {
        return None;
    }
    // Timed calls of functions name that time as well as scopes would.
    if joined.has_frame_runs() && report.leads_with_functions() {
        return None;
    }
    // So do operators, for a user who wrote no scopes. `between-operators` is about the rest.
    if row.operator_gaps.is_some() && !report.has_own_scopes() {
        return None;
    }
    // A thread has no scope open while its futures wait, or while it waits for the device.
    let awaited_ns = joined.host.iter().zip(&row.wall_by_scope);
    let awaited_ns = awaited_ns.map(|(host, &wall_ns)| host.alive_ns.saturating_sub(wall_ns)).max();
    let path = report.critical_paths.get(index)?;
    let cost_ns = (row.unscoped_host_ns.saturating_sub(awaited_ns.unwrap_or(0)))
        .min(path.unscoped_ns)
        .min(path.causes.host);

    let outermost = report.steps.iter().filter(|series| series.path.len() == 1);
    let between_ns = |series: &StepSeries| sum(gaps(series, index).map(|g| length(g.0, g.1)));
    // Scopes in the gaps, such as another series' steps, account for them instead.
    let series = outermost.max_by_key(|series| between_ns(series)).filter(|series| {
        let steps_ns = sum(series.of_process(index).iter().map(|row| row.host_ns));
        let other_scopes_ns = (row.wall_ns - row.unscoped_host_ns).saturating_sub(steps_ns);
        between_ns(series).saturating_sub(other_scopes_ns) > cost_ns / 2
    });
    let least_ns = if series.is_some() { MIN_COST_NS } else { START_AND_STOP_NS };
    if cost_ns < least_ns || ratio(cost_ns, row.wall_ns) < UNSCOPED_SHARE {
        return None;
    }

    let mut message = format!(
        "{} of the run ({}) is outside every scope.",
        percent(row.unscoped_host_ns, row.wall_ns),
        time(row.unscoped_host_ns),
    );
    let mut window = (joined.start_ns, joined.end_ns);
    let mut remedy = annotation_advice(&joined.process);
    if let Some(series) = series {
        let name = tail(&series.path.names(), 60);
        message += &format!(" Most of it lies between the steps of `{name}`.");
        window = gaps(series, index).max_by_key(|gap| length(gap.0, gap.1)).unwrap_or(window);
        remedy = "Put a scope around what the loop does between steps. It is often waiting for the \
                  next batch: load that ahead of time, on another thread.";
    }
    let (rule, scope) = (Rule::UnscopedTime, ScopeNode::ROOT);
    Some(ProcessFinding { rule, cost_ns, scope, window, message, remedy })
}

/// The rules about idle time look only between a device's first operation and its last. This one
/// is for a device that is hardly used, where none of them fires.
pub(super) fn host_bound(
    index: usize,
    process: &ProcessSummary<'_>,
    report: &Report,
) -> Option<ProcessFinding> {
    let accelerators = devices_of(index, report).filter(|device| device.total.cpu_ns == 0);
    let device = accelerators.max_by_key(|device| device.busy_ns)?;
    let path = report.critical_paths.get(index)?;
    let cost_ns = path.causes.host.saturating_add(path.causes.launch);
    if report.by_scope
        || device.busy_ns == 0
        || cost_ns < MIN_COST_NS
        || ratio(device.busy_ns, path.total_ns) >= BUSY_SHARE
        || ratio(cost_ns, path.total_ns) < 1.0 - BUSY_SHARE
    {
        return None;
    }
    let joined = process.joined;
    let heaviest = path.scopes.iter().max_by_key(|scope| scope.self_ns);
    let heaviest = heaviest.filter(|scope| scope.self_ns > path.unscoped_ns);
    let place = place(&heaviest.map(|scope| scope.path.clone()).unwrap_or_default());
    Some(ProcessFinding {
        rule: Rule::HostBound,
        cost_ns,
        scope: heaviest.and_then(|scope| joined.scopes.find(&scope.path)).unwrap_or_default(),
        window: (joined.start_ns, joined.end_ns),
        message: format!(
            "The device worked for {} of the run ({}). The host took {}, the largest part of \
             it {place}.",
            percent(device.busy_ns, path.total_ns),
            time(device.busy_ns),
            time(cost_ns),
        ),
        remedy: "Faster kernels won't help: shorten the host's work. If it is start-up, leave it \
                 out with --from.",
    })
}

/// What `idle-gap` is to a device, for a program that has none.
pub(super) fn between_operators(
    index: usize,
    process: &ProcessSummary<'_>,
    report: &Report,
) -> Option<ProcessFinding> {
    let (joined, row) = (process.joined, &report.processes[index]);
    let gaps = row.operator_gaps.as_ref()?;
    let cost_ns = gaps.total_ns;
    if cost_ns < START_AND_STOP_NS || ratio(cost_ns, row.wall_ns) < BETWEEN_OPERATORS_SHARE {
        return None;
    }
    let (scope, in_scope_ns) = dominant_scope(&joined.scopes, &gaps.by_scope);
    let (function, in_function_ns) = dominant_scope(&joined.functions, &gaps.by_function);
    let mut message = format!(
        "For {} of the run ({}), no operator ran.",
        percent(cost_ns, row.wall_ns),
        time(cost_ns)
    );
    let mut remedy = "That time is Python's, or a wait. Load batches ahead of time in a \
                      DataLoader's workers, and replace Python loops with tensor operations or \
                      torch.compile.";
    let functions = &joined.functions;
    if let Some(own) = functions.ancestors(function).find(|&node| !functions.is_library(node)) {
        let site = functions.site(own);
        let name = |node| head(functions.name(node), 40);
        let callee =
            if own == function { String::new() } else { format!("`{}` under ", name(function)) };
        message += &format!(
            " Of that, {} is in {callee}`{}` ({}).",
            percent(in_function_ns, cost_ns),
            name(own),
            source(&site.file, site.line),
        );
    } else if scope != ScopeNode::ROOT && joined.steps.iter().all(|step| step.scope != scope) {
        message += &location_sentence(process, scope, in_scope_ns, cost_ns);
    } else if !joined.has_frame_runs() {
        remedy = "That time is Python's, or a wait, often for the next batch. To see which function \
                  it is in, record with with_stack=True.";
    }
    let (rule, window) = (Rule::BetweenOperators, gaps.longest);
    Some(ProcessFinding { rule, cost_ns, scope, window, message, remedy })
}

pub(super) fn host_collectives(
    index: usize,
    process: &ProcessSummary<'_>,
    report: &Report,
) -> Option<ProcessFinding> {
    let (joined, row) = (process.joined, &report.processes[index]);
    let wall_ns = |node: &ScopeNode| row.wall_by_scope[node.index()];
    let outermost = joined.scopes.nodes().filter(|&node| joined.scopes.depth(node) == 1);
    let (collectives, others): (Vec<_>, Vec<_>) =
        outermost.partition(|&node| is_host_collective(joined.scopes.name(node)));
    let scope = collectives.into_iter().max_by_key(wall_ns)?;
    // Whatever else ran may have hidden as much of them.
    let device_ns = sum(devices_of(index, report).map(|device| device.busy_ns));
    let hidden_ns = sum(others.iter().map(wall_ns)).saturating_add(device_ns);
    let cost_ns = wall_ns(&ScopeNode::ROOT).saturating_sub(hidden_ns);
    if report.by_scope || cost_ns < MIN_COST_NS || ratio(cost_ns, row.wall_ns) < EXPOSED_SHARE {
        return None;
    }
    Some(ProcessFinding {
        rule: Rule::ExposedCommunication,
        cost_ns,
        scope,
        window: (joined.start_ns, joined.end_ns),
        message: format!(
            "For at least {} of the run, nothing ran but collectives on the host, mostly {}.",
            percent(cost_ns, row.wall_ns),
            place(&process.path(scope)),
        ),
        remedy: "Overlap them with compute, send less, or look for a rank that is late.",
    })
}
