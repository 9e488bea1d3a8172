//! The rules that need only the report's tables and the operations.

use kernscope_model::join::{Class, JoinedOp, ScopeNode};
use kernscope_trace::{CallKind, HostMemory, OpKind};

use super::{
    MIN_COST_NS, ProcessFinding, Rule, annotation_advice, devices_of, dominant_scope,
    location_sentence, longest, place,
};
use crate::job_summary::{ProcessSummary, Work};
use crate::stats::{add, length, ratio, sum};
use crate::text::format::{bytes, kernel, percent, plural, time};
use crate::{DeviceRow, Holder, Lag, MemoryRow, Report, ScopePath};

/// The shares of a device's span at which the rules fire.
const PAGEABLE_SHARE: f64 = 0.05;
const EXPOSED_SHARE: f64 = 0.10;
/// The share of a device's memory at which it is nearly full.
const FULL_SHARE: f64 = 0.90;
/// The shares of device time at which the lack of scopes, or of scopes and launches, is a finding.
const NO_SCOPE_SHARE: f64 = 0.20;
const UNATTRIBUTED_SHARE: f64 = 0.50;

fn whole_trace(member: &ProcessSummary<'_>) -> (i64, i64) {
    (member.joined.start_ns, member.joined.end_ns)
}

/// The process's node for a path, or the root.
fn node_at(member: &ProcessSummary<'_>, path: &ScopePath) -> ScopeNode {
    member.joined.scopes.find(path).unwrap_or_default()
}

pub(super) fn pageable_copy(
    process: usize,
    member: &ProcessSummary<'_>,
    report: &Report,
) -> Option<ProcessFinding> {
    let size = |op: JoinedOp<'_>| match op.kind() {
        OpKind::Copy { bytes, host_memory: HostMemory::Pageable, .. } => Some(bytes),
        _ => None,
    };
    let (mut by_scope, mut copies, mut moved) = (member.by_scope(), 0, 0);
    for group in member.groups() {
        let Some(size) = size(group.op) else { continue };
        copies += group.tally.ops;
        add(&mut moved, size.saturating_mul(group.tally.ops));
        add(&mut by_scope[group.op.scope().index()], group.tally.sum_ns);
    }
    let cost_ns = sum(by_scope.iter().copied());
    let span_ns = devices_of(process, report).map(|device| device.span_ns).max()?;
    if cost_ns < MIN_COST_NS || ratio(cost_ns, span_ns) < PAGEABLE_SHARE {
        return None;
    }
    let (scope, part_ns) = dominant_scope(&member.joined.scopes, &by_scope);
    let message = format!(
        "{} through pageable memory moved {} in {}, at {:.1} GB/s.{}",
        plural(copies, "transfer"),
        bytes(moved),
        time(cost_ns),
        ratio(moved, cost_ns),
        location_sentence(member, scope, part_ns, cost_ns),
    );
    Some(ProcessFinding {
        rule: Rule::PageableCopy,
        cost_ns,
        scope,
        window: longest(member.joined.ops().filter(|&op| size(op).is_some()))?,
        message,
        remedy: "Use pinned host buffers, so that copies run faster and can overlap kernels.",
    })
}

pub(super) fn exposed_communication(
    process: usize,
    member: &ProcessSummary<'_>,
    report: &Report,
) -> Option<ProcessFinding> {
    let exposed_ns = |device: &DeviceRow| device.communication_ns - device.hidden_communication_ns;
    let device = devices_of(process, report).max_by_key(|device| exposed_ns(device))?;
    let cost_ns = exposed_ns(device);
    if report.by_scope || cost_ns < MIN_COST_NS || ratio(cost_ns, device.span_ns) < EXPOSED_SHARE {
        return None;
    }
    let (scope, part_ns) = dominant_scope(&member.joined.scopes, &device.exposed_ns);
    let message = format!(
        "Compute hides {} of {} of communication. The rest is {} of the device's span.{}",
        match device.hidden_communication_ns {
            0 => "none".into(),
            hidden_ns => format!("only {}", percent(hidden_ns, device.communication_ns)),
        },
        time(device.communication_ns),
        percent(cost_ns, device.span_ns),
        location_sentence(member, scope, part_ns, cost_ns),
    );
    let ops = member.device_ops(device.id).filter(|(_, group)| group.work == Work::Communication);
    Some(ProcessFinding {
        rule: Rule::ExposedCommunication,
        cost_ns,
        scope,
        window: longest(ops.map(|(op, _)| op))?,
        message,
        remedy: "Overlap it with compute, send less, or look for a rank that is late.",
    })
}

pub(super) fn straggler(member: &ProcessSummary<'_>, report: &Report) -> Option<ProcessFinding> {
    let straggler = report.ranks.as_ref()?.straggler.as_ref()?;
    if straggler.rank != member.joined.rank {
        return None;
    }
    let (own, others) = (time(straggler.own_ns), time(straggler.others_ns));
    let sign = match straggler.by {
        Lag::Communication => format!("comes last to collectives: it spends {own} in them"),
        Lag::Step => format!("takes {own} a step"),
        Lag::Operation => format!("takes {own} a device operation"),
        Lag::Call => format!("takes {own} a call of its main scope"),
    };
    let message = format!(
        "Rank {} {sign}, and the other ranks {others}. It loses the most {}.",
        straggler.rank,
        place(&straggler.scope),
    );
    Some(ProcessFinding {
        rule: Rule::Straggler,
        cost_ns: straggler.wait_ns,
        scope: node_at(member, &straggler.scope),
        window: whole_trace(member),
        message,
        remedy: "Compare its data, host and device with another rank's (--rank).",
    })
}

pub(super) fn memory_pressure(
    process: usize,
    member: &ProcessSummary<'_>,
    report: &Report,
) -> Option<ProcessFinding> {
    let rows = || report.memory.iter().filter(|row| row.process == process);
    let largest = |holders: &[Holder]| match holders.first() {
        Some(holder) => {
            format!(" The most, {}, was allocated {}.", bytes(holder.bytes), place(&holder.path))
        }
        None => String::new(),
    };
    let is_full = |row: &&MemoryRow| {
        row.capacity_bytes.is_some_and(|capacity| ratio(row.peak_bytes, capacity) >= FULL_SHARE)
    };

    let joined = member.joined;
    let failed = rows().find_map(|row| Some((row, row.failures.first()?)));
    let (at_ns, path, cost_ns, message) = if let Some((row, failure)) = failed {
        let message = format!(
            "{} failed, the first for {} {} with {} in use.{}",
            plural(row.failed_allocations, "allocation"),
            bytes(failure.bytes),
            place(&failure.scope),
            bytes(failure.in_use_bytes),
            largest(&failure.holders),
        );
        // The whole run is at stake.
        (failure.at_ns, failure.scope.clone(), length(joined.start_ns, joined.end_ns), message)
    } else {
        let row = rows().find(is_full)?;
        let message = format!(
            "Memory peaked at {}, {} of the device's.{}",
            bytes(row.peak_bytes),
            percent(row.peak_bytes, row.capacity_bytes?),
            largest(&row.holders),
        );
        let calls = joined.calls().filter(|call| call.kind == CallKind::Memory);
        let path = row.holders.first().map(|holder| holder.path.clone()).unwrap_or_default();
        (row.peak_at_ns, path, sum(calls.map(|call| call.duration_ns)), message)
    };
    let at = joined
        .start_ns
        .saturating_add_unsigned(at_ns.saturating_sub(member.since_start(joined.start_ns)));
    let margin = (length(joined.start_ns, joined.end_ns) / 100) as i64;
    Some(ProcessFinding {
        rule: Rule::MemoryPressure,
        cost_ns,
        scope: node_at(member, &path),
        window: (at.saturating_sub(margin), at.saturating_add(margin)),
        message,
        remedy: "Free or reuse the largest holder's buffers sooner, or use a smaller batch.",
    })
}

/// The short name of the kernel that has the most time outside every scope.
pub(super) fn largest_unscoped_kernel(report: &Report) -> Option<&str> {
    let unscoped = report.kernels.iter().filter_map(|kernel| {
        let share = kernel.scopes.iter().find(|share| share.path.is_empty())?;
        Some((share.sum_ns, kernel.short_name.as_str()))
    });
    unscoped.max().map(|(_, name)| name)
}

pub(super) fn unattributed(
    member: &ProcessSummary<'_>,
    unscoped_kernel: Option<&str>,
    report: &Report,
) -> Option<ProcessFinding> {
    let on_cpu = member.groups().all(|group| group.on_cpu);
    // Where the report shows functions, an operation that has one needs no scope.
    let by_function = report.leads_with_functions();
    let class_of = |op: JoinedOp<'_>| {
        if by_function && op.function().index() != 0 { Class::Launch } else { op.class() }
    };
    let time_of = |wanted: &dyn Fn(Class) -> bool| {
        // Page migrations never have a launch, and have a rule of their own.
        let groups = member.groups().filter(|group| !group.op.kind().is_page_migration());
        let groups = groups.filter(|g| g.on_cpu == on_cpu && wanted(class_of(g.op)));
        sum(groups.map(|group| group.tally.sum_ns))
    };
    let total_ns = time_of(&|_| true);
    let no_scope_ns = time_of(&|class| class == Class::NoScope);
    let no_launch_ns = time_of(&|class| class == Class::NoLaunch);
    let cost_ns = no_scope_ns.saturating_add(no_launch_ns);
    if ratio(no_scope_ns, total_ns) < NO_SCOPE_SHARE
        && ratio(cost_ns, total_ns) < UNATTRIBUTED_SHARE
    {
        return None;
    }

    let (part_ns, cause, remedy) = if no_launch_ns > no_scope_ns {
        let remedy = "Start the capture before the work is launched, or capture for longer.";
        (no_launch_ns, "has no recorded launch", remedy)
    } else {
        (no_scope_ns, "was launched outside every scope", annotation_advice(&member.joined.process))
    };
    let most = unscoped_kernel.map_or(String::new(), |name| {
        format!(" The largest kernel without a scope is {}.", kernel(name, 60))
    });
    Some(ProcessFinding {
        rule: Rule::Unattributed,
        cost_ns,
        scope: ScopeNode::ROOT,
        window: longest(member.ops().map(|(op, _)| op).filter(|op| op.scope() == ScopeNode::ROOT))?,
        message: format!("{} of device time {cause}.{most}", percent(part_ns, total_ns)),
        remedy,
    })
}
