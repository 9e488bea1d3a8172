//! The work of matmuls, attention and convolutions, by kind and by shape.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use kernscope_model::join::{RateTime, ScopeNode};
use kernscope_model::peaks::Peaks;
use kernscope_trace::{DataType, DeviceId, DeviceKind};
use rustc_hash::FxHashMap;
use serde::Serialize;

use super::formulas::{Compute, Model};
use super::rates::{data_type_in_name, peaks_of, serialize_amount};
use super::runs::{ProcessRuns, Run};
use super::{Rates, Roof, UnderRoof};
use crate::families::families_of;
use crate::job_summary::JobSummary;
use crate::stats::{add, length, sum};
use crate::text::format::{head, percent, tail, time};

/// The operators of one kind whose shapes were recorded.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct WorkRow {
    /// `matmul`, `attention` or `convolution`.
    pub kind: &'static str,
    /// How often they ran, forward and backward.
    pub calls: u64,
    /// Their FLOPs.
    #[serde(serialize_with = "serialize_amount")]
    pub flops: u128,
    /// The least bytes that they had to read and write. `None` if the trace has no types.
    #[serde(serialize_with = "serialize_amount")]
    pub bytes: Option<u128>,
    /// For each call the union of its device operations, added.
    pub device_ns: u64,
    /// The rates of the calls that have device time. If none has, those of the calls that ran on the
    /// host.
    pub rates: Option<Rates>,
    /// The longest first.
    pub shapes: Vec<ShapeRow>,
}

/// The calls of one operator with one shape.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct ShapeRow {
    /// The operator's name.
    pub operator: String,
    /// The sizes of its inputs, and whatever else decides its work.
    pub shape: String,
    /// The type that it multiplied, which is `tf32` for floats if the kernel's name says so.
    pub data_type: Option<&'static str>,
    /// Whether it is a backward operator. A matmul's backward pass is made of ordinary matmuls.
    pub backward: bool,
    /// How often it ran.
    pub calls: u64,
    /// The FLOPs of all calls.
    #[serde(serialize_with = "serialize_amount")]
    pub flops: u128,
    /// The least bytes of all calls. `None` if the trace has no types.
    #[serde(serialize_with = "serialize_amount")]
    pub bytes: Option<u128>,
    /// As in [`WorkRow::device_ns`].
    pub device_ns: u64,
    /// As in [`WorkRow::rates`].
    pub rates: Option<Rates>,
}

/// Some calls, and the time that they took.
#[derive(Default, Clone)]
struct Calls {
    count: u64,
    flops: u128,
    bytes: u128,
    lacks_bytes: bool,
    time_ns: u64,
    /// Each call's roof and time.
    roofs: Vec<(Option<Roof>, u64)>,
}

impl Calls {
    fn add(&mut self, work: &Compute, time_ns: u64, roof: Option<Roof>) {
        self.count += 1;
        self.flops = self.flops.saturating_add(work.flops);
        self.bytes = self.bytes.saturating_add(work.bytes.unwrap_or(0));
        self.lacks_bytes |= work.bytes.is_none();
        add(&mut self.time_ns, time_ns);
        // A call with no FLOPs has no roof of its own, and mustn't hide that of the others.
        if work.flops > 0 && time_ns > 0 {
            self.roofs.push((roof, time_ns));
        }
    }

    fn bytes(&self) -> Option<u128> {
        (!self.lacks_bytes).then_some(self.bytes)
    }

    fn roof(&self) -> Option<Roof> {
        Roof::of_all(self.roofs.iter().copied())
    }

    fn rates(&self, time: RateTime) -> Option<Rates> {
        let rates = Rates::new([Some(self.flops), self.bytes(), None], time, self.time_ns)?;
        Some(Rates { roof: self.roof(), ..rates })
    }
}

/// The calls of one row, by which time they have.
#[derive(Default)]
struct Tally {
    all: Calls,
    on_device: Calls,
    on_host: Calls,
}

impl Tally {
    fn add(&mut self, work: &Compute, run: &Run<'_>, roof: Option<Roof>) {
        self.all.add(work, 0, None);
        match time_of(run) {
            Some((RateTime::Device(_), time_ns)) => self.on_device.add(work, time_ns, roof),
            Some((_, time_ns)) => self.on_host.add(work, time_ns, roof),
            None => {}
        }
    }

    fn rates(&self) -> Option<Rates> {
        self.on_device.rates(DEVICE).or_else(|| self.on_host.rates(RateTime::Host))
    }
}

const DEVICE: RateTime = RateTime::Device(DeviceKind::Accelerator);

/// `None` if the run launched something that has no time, as when a graph captures it.
fn time_of(run: &Run<'_>) -> Option<(RateTime, u64)> {
    let time = match run.longest {
        Some(_) => (DEVICE, run.device_ns),
        None if run.launched => return None,
        None => (RateTime::Host, length(run.start_ns, run.end_ns)),
    };
    (time.1 > 0).then_some(time)
}

/// The calls of one kind in one family of scopes.
#[derive(Default)]
struct InScope<'a> {
    scope: ScopeNode,
    calls: Calls,
    groups: BTreeSet<usize>,
    /// By operator and shape: the time, and how much of it is above the least possible.
    shapes: BTreeMap<(&'a str, &'a str), (u64, f64)>,
}

/// The rows by kind, the longest first, and the same work by scope.
pub(super) fn rows(
    summary: &JobSummary<'_>,
    all: &[ProcessRuns<'_>],
) -> (Vec<WorkRow>, Vec<UnderRoof>) {
    let mut kinds = BTreeMap::<_, (Tally, BTreeMap<_, Tally>)>::new();
    let mut under_roof = Vec::new();
    for ProcessRuns { process, models, runs } in all {
        let joined = summary.processes[*process].joined;
        let families = families_of(&joined.scopes);
        let mut in_scopes = BTreeMap::<_, InScope<'_>>::new();
        let mut peaks = FxHashMap::<Option<DeviceId>, Peaks>::default();
        let mut uses_tf32 = FxHashMap::default();
        for run in runs {
            let (operator, Model::Compute(work)) = &models[run.model] else { continue };
            let is_tf32 = run.longest.is_some_and(|op| {
                let by_name = || data_type_in_name(op.name()) == DataType::Tf32;
                work.data_type == DataType::F32
                    && *uses_tf32.entry(op.name_id()).or_insert_with(by_name)
            });
            let data_type = if is_tf32 { DataType::Tf32 } else { work.data_type };
            let device = run.longest.map(|op| op.device());
            let peaks = peaks.entry(device).or_insert_with(|| peaks_of(summary, joined, device));
            let roof = time_of(run).filter(|_| data_type != DataType::Unknown).and_then(
                |(time, time_ns)| {
                    Rates::new([Some(work.flops), work.bytes, None], time, time_ns)?
                        .roof_under(peaks, data_type)
                },
            );

            let (kind, shapes) = kinds.entry(work.kind).or_default();
            kind.add(work, run, roof);
            let key = (*operator, work.shape.as_str(), data_type, work.backward);
            shapes.entry(key).or_default().add(work, run, roof);
            if let Some((op, roof)) = run.longest.zip(roof) {
                let new = || InScope { scope: run.scope, ..InScope::default() };
                let in_scope =
                    in_scopes.entry((families[run.scope.index()], work.kind)).or_insert_with(new);
                in_scope.calls.add(work, run.device_ns, Some(roof));
                in_scope.groups.insert(op.group());
                let (time_ns, excess_ns) = in_scope.shapes.entry((key.0, key.1)).or_default();
                add(time_ns, run.device_ns);
                *excess_ns += run.device_ns as f64 * (1.0 - roof.share);
            }
        }
        let path = |scope| joined.scopes.path(scope);
        under_roof.extend(in_scopes.into_iter().filter_map(|((_, kind), in_scope)| {
            let InScope { scope, calls, groups, shapes } = in_scope;
            let place = match path(scope) {
                names if names.is_empty() => "outside every scope".into(),
                names => format!("in `{}`", tail(&names, 60)),
            };
            let ((operator, shape), (time_ns, excess_ns)) =
                shapes.into_iter().max_by(|a, b| a.1.1.total_cmp(&b.1.1))?;
            let share = percent(time_ns.saturating_sub(excess_ns as u64), time_ns);
            let shape = head(shape, 60);
            Some(UnderRoof {
                process: *process,
                scope,
                subject: format!("The {kind} work {place}"),
                detail: format!(
                    " Most is to gain in {operator} {shape}: {} at {share}.",
                    time(time_ns)
                ),
                time_ns: calls.time_ns,
                roof: calls.roof()?,
                groups: groups.into_iter().collect(),
            })
        }));
    }

    let time_of_row =
        |device_ns, rates: Option<Rates>| Reverse((device_ns, sum(rates.map(|r| r.time_ns))));
    let mut rows = Vec::new();
    for (kind, (tally, shapes)) in kinds {
        let shapes =
            shapes.into_iter().map(|((operator, shape, data_type, backward), tally)| ShapeRow {
                operator: operator.into(),
                shape: shape.into(),
                data_type: (data_type != DataType::Unknown).then(|| data_type.name()),
                backward,
                calls: tally.all.count,
                flops: tally.all.flops,
                bytes: tally.all.bytes(),
                device_ns: tally.on_device.time_ns,
                rates: tally.rates(),
            });
        let mut shapes: Vec<_> = shapes.collect();
        shapes.sort_by_key(|row| time_of_row(row.device_ns, row.rates));
        rows.push(WorkRow {
            kind,
            calls: tally.all.count,
            flops: tally.all.flops,
            bytes: tally.all.bytes(),
            device_ns: tally.on_device.time_ns,
            rates: tally.rates(),
            shapes,
        });
    }
    rows.sort_by_key(|row| time_of_row(row.device_ns, row.rates));
    (rows, under_roof)
}
