//! Every device operation, once in the totals and once in a class.

use kernscope_model::join::{Class, Launch};
use serde::Serialize;

use crate::Tally;
use crate::job_summary::JobSummary;
use crate::stats::add;

/// All of a job's device operations.
#[derive(Debug, Default, Clone, Copy, Serialize)]
pub struct Totals {
    /// Kernels, copies and memsets.
    #[serde(flatten)]
    pub all: Tally,
    /// Kernels alone.
    pub kernels: u64,
    /// The kernels' durations, added.
    pub kernel_sum_ns: u64,
    /// Operations with no usable time.
    pub untimed_ops: u64,
    /// Launches whose operations never arrived.
    pub pending_launches: u64,
    /// The device time of the backward operators that are linked to their forward operators.
    pub backward_ns: u64,
    /// Their host time.
    pub backward_host_ns: u64,
}

/// Device operations by [`Class`].
#[derive(Debug, Default, Clone, Copy, Serialize)]
#[allow(missing_docs, reason = "the fields are the classes")]
pub struct Attribution {
    pub launch: Tally,
    pub program: Tally,
    pub inferred: Tally,
    pub no_scope: Tally,
    pub no_launch: Tally,
}

pub(crate) fn add_up(summary: &JobSummary<'_>) -> (Totals, Attribution) {
    let (mut totals, mut classes) = (Totals::default(), Attribution::default());
    for member in &summary.processes {
        for group in member.groups() {
            totals.all += group.tally;
            *match group.op.class() {
                Class::Launch => &mut classes.launch,
                Class::Program => &mut classes.program,
                Class::Inferred => &mut classes.inferred,
                Class::NoScope => &mut classes.no_scope,
                Class::NoLaunch => &mut classes.no_launch,
            } += group.tally;
            if group.is_kernel() {
                totals.kernels += group.tally.ops;
                add(&mut totals.kernel_sum_ns, group.tally.sum_ns);
            }
            if group.op.duration_ns().is_none() {
                totals.untimed_ops += group.tally.ops;
            }
        }
        for time in member.backward.values() {
            add(&mut totals.backward_ns, time.device_ns);
            add(&mut totals.backward_host_ns, time.host_ns);
        }
        totals.pending_launches += member.joined.calls().filter(Launch::is_pending).count() as u64;
    }
    (totals, classes)
}
