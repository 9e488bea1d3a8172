//! The tables and their rows. `docs/export.md` describes each column.

use std::collections::BTreeMap;

use kernscope_model::join::{JoinedOp, Launch, ScopeNode, Step};
use kernscope_model::text::escape_json_controls;
use kernscope_model::timeline::{CounterLevel, MemoryChange};
use kernscope_trace::{CallKind, DeviceId, Entry, MemoryAction, OpKind, Outcome};

use super::table::Type::{Bool, Float, Int, Text};
use super::table::{Schema, Table};
use crate::export::Result;
use crate::export::process::{ProcessView, direction_name, host_memory_name, kind_name};
use crate::export::timeline::{Detail, Slice, SliceKind, TrackGroup};

/// Declares a table and the function that adds a row, so that each column stands by its value.
macro_rules! table {
    (
        $schema:ident[$len:literal] = $name:literal, fn $push:ident($($argument:ident: $type:ty),*) {
            $(let $local:pat = $init:expr;)*
            => $($column:ident: $kind:ident = $value:expr,)+
        }
    ) => {
        pub static $schema: Schema<$len> =
            Schema { name: $name, columns: [$((stringify!($column), $kind)),+] };

        pub fn $push(table: &mut Table<$len>, $($argument: $type),*) -> Result {
            $(let $local = $init;)*
            table.push([$($value.into()),+])
        }
    };
}

table! {
    PROCESSES[9] = "processes", fn process(view: &ProcessView<'_>) {
        let (joined, process) = (view.joined, &view.joined.process);
        =>
        host: Text = known(&process.host),
        pid: Int = (process.pid != 0).then_some(process.pid),
        name: Text = known(&process.name),
        producer: Text = known(&process.producer),
        world_size: Int = process.world_size,
        start_ns: Int = view.job_ns(joined.start_ns),
        end_ns: Int = view.job_ns(joined.end_ns),
        clock_error_ns: Int = joined.offset_error_ns,
        complete: Bool = joined.complete,
    }
}

table! {
    LOSSES[2] = "losses", fn loss(cause: &str, records: u64) {
        =>
        cause: Text = cause,
        records: Int = records,
    }
}

table! {
    DEVICES[4] = "devices", fn device(view: &ProcessView<'_>, id: DeviceId) {
        let device = &view.joined.devices[id.index()];
        =>
        source: Text = view.joined.source_of(id),
        device: Int = device.ordinal,
        name: Text = known(&device.name),
        memory_bytes: Int = device.memory_bytes,
    }
}

table! {
    SCOPES[20] = "scopes", fn scope(view: &ProcessView<'_>, node: ScopeNode, totals: &Totals) {
        let (tree, host) = (&view.joined.scopes, &view.joined.host[node.index()]);
        let site = tree.site(node);
        let work = view.work(node).copied().unwrap_or_default();
        let (amounts, rates) = (work.total.amounts, work.rates());
        =>
        scope: Text = view.path(node),
        parent: Text = view.path(tree.parent(node)),
        name: Text = tree.name(node),
        depth: Int = tree.depth(node),
        file: Text = known(&site.file),
        line: Int = (site.line != 0).then_some(site.line),
        calls: Int = host.calls,
        host_ns: Int = totals.host_ns,
        host_self_ns: Int = host.self_ns,
        device_ops: Int = totals.device.0,
        device_ns: Int = totals.device.1,
        device_self_ops: Int = totals.device_self.0,
        device_self_ns: Int = totals.device_self.1,
        flops: Int = amounts[0],
        bytes: Int = amounts[1],
        items: Int = amounts[2],
        rate_time: Text = work.time().map(|(time, _)| time.name()),
        flops_per_s: Float = rates[0],
        bytes_per_s: Float = rates[1],
        items_per_s: Float = rates[2],
    }
}

table! {
    STEPS[8] = "steps", fn step(view: &ProcessView<'_>, step: &Step) {
        =>
        step: Int = step.number.cast_signed(),
        scope: Text = view.path(step.scope),
        thread: Int = step.thread.0,
        start_ns: Int = view.job_ns(step.start_ns),
        duration_ns: Int = step.end_ns.saturating_sub(step.start_ns),
        host_ns: Int = step.host_ns,
        period_ns: Int = step.period_ns,
        whole: Bool = step.whole,
    }
}

table! {
    THREADS[3] = "threads", fn thread(view: &ProcessView<'_>, index: usize) {
        let thread = &view.joined.threads[index];
        =>
        thread: Int = index as u64,
        os_id: Int = (thread.os_id != 0).then_some(thread.os_id.cast_signed()),
        name: Text = known(&thread.name),
    }
}

table! {
    OPS[22] = "ops", fn op(view: &ProcessView<'_>, op: JoinedOp<'_>) {
        let (joined, launch) = (view.joined, op.launch());
        let origin = op.origin().and_then(|id| joined.origin(id));
        let (shape, bytes, copy) = match op.kind() {
            OpKind::Kernel(shape) => (shape, None, None),
            OpKind::Copy { bytes, direction, host_memory, .. } => {
                (Default::default(), Some(bytes), Some((direction, host_memory)))
            }
            OpKind::Memset { bytes } => (Default::default(), Some(bytes), None),
            OpKind::Envelope => Default::default(),
        };
        let correlation = launch.map(|launch| launch.correlation).or(op.correlation());
        =>
        source: Text = joined.source_of(op.device()),
        device: Int = view.ordinal(op.device()),
        stream: Int = op.stream().cast_signed(),
        kind: Text = kind_name(op.kind()),
        name: Text = view.op_name(op),
        scope: Text = view.path(op.scope()),
        attribution: Text = op.class().name(),
        step: Int = op.step().map(|step| step.number.cast_signed()),
        start_ns: Int = op.start_ns().map(|start_ns| view.job_ns(start_ns)),
        duration_ns: Int = op.duration_ns(),
        correlation: Int = correlation.map(u64::cast_signed),
        launch_ns: Int = launch.map(|launch| view.job_ns(launch.start_ns)),
        operator: Text = launch.and_then(|launch| launch.operator).map(|node| joined.operators.name(node)),
        program: Text = origin.and_then(|origin| known(&origin.program)),
        program_op: Text = origin.and_then(|origin| known(&origin.op)),
        bytes: Int = bytes,
        direction: Text = copy.and_then(|(direction, _)| direction_name(direction)),
        host_memory: Text = copy.and_then(|(_, memory)| host_memory_name(memory)),
        blocks: Int = product(&shape.grid),
        block_threads: Int = product(&shape.block),
        registers: Int = product(&[shape.registers]),
        shared_bytes: Int = product(&[shape.shared_bytes]),
    }
}

table! {
    CALLS[11] = "calls", fn call(view: &ProcessView<'_>, call: &Launch, drawn_ns: u64) {
        let step = view.joined.step_of(call).map(|index| &view.joined.steps[index]);
        =>
        thread: Int = call.thread.0,
        source: Text = view.source(call),
        correlation: Int = call.correlation.cast_signed(),
        kind: Text = call_kind(call.kind),
        name: Text = view.joined.string(call.api),
        scope: Text = view.path(call.scope),
        step: Int = step.map(|step| step.number.cast_signed()),
        start_ns: Int = view.job_ns(call.start_ns),
        duration_ns: Int = call.duration_ns.max(drawn_ns),
        outcome: Text = call.outcome.map(outcome),
        pending: Bool = call.is_pending(),
    }
}

table! {
    RANGES[11] = "ranges", fn range(view: &ProcessView<'_>, slice: &Slice<'_>, kind: &str) {
        let thread = match slice.track.group {
            TrackGroup::Thread(thread) | TrackGroup::Operators(thread) | TrackGroup::Spans(thread) => Some(thread.0),
            _ => None,
        };
        let arguments = arguments(view, slice);
        let [flops, bytes, items] = slice.work.amounts();
        =>
        thread: Int = thread,
        kind: Text = kind,
        name: Text = slice.name(view),
        scope: Text = view.path(slice.scope()),
        start_ns: Int = view.job_ns(slice.start_ns),
        duration_ns: Int = slice.duration_ns(),
        unfinished: Bool = slice.unfinished,
        arguments: Text = arguments.as_deref(),
        flops: Int = flops,
        bytes: Int = bytes,
        items: Int = items,
    }
}

table! {
    MEMORY[8] = "memory", fn memory(view: &ProcessView<'_>, change: &MemoryChange<'_>) {
        let MemoryChange { record, scope, in_use, .. } = *change;
        =>
        source: Text = record.device.map(|device| view.joined.source_of(device)),
        device: Int = record.device.map(|device| view.ordinal(device)),
        time_ns: Int = view.job_ns(record.time_ns),
        action: Text = action(record.action),
        scope: Text = view.path(scope),
        address: Int = record.address.cast_signed(),
        bytes: Int = record.bytes,
        in_use_bytes: Int = in_use,
    }
}

table! {
    COUNTERS[6] = "counters", fn counter(view: &ProcessView<'_>, level: CounterLevel) {
        let CounterLevel { counter, time_ns, value } = level;
        =>
        name: Text = view.joined.counter_name(counter),
        unit: Text = known(view.joined.counter_unit(counter)),
        source: Text = counter.device().map(|device| view.joined.source_of(device)),
        device: Int = counter.device().map(|device| view.ordinal(device)),
        time_ns: Int = view.job_ns(time_ns),
        value: Float = value,
    }
}

/// The `kind` of a slice's row in `ranges`, if it has one.
pub fn range_kind(slice: &Slice<'_>) -> Option<&'static str> {
    match slice.kind {
        SliceKind::Range(_, Some(Entry::Call)) => Some("call"),
        SliceKind::Range(_, Some(Entry::Resume | Entry::AlreadyOpen)) => Some("resume"),
        SliceKind::Mark(_) => Some("mark"),
        SliceKind::Span(_) => Some("span"),
        SliceKind::Operator(..) => Some("operator"),
        _ => None,
    }
}

/// A scope's figures that the join doesn't keep. Those of devices are a count and a time.
#[derive(Default, Clone, Copy)]
pub struct Totals {
    host_ns: u64,
    device: (u64, u64),
    device_self: (u64, u64),
    /// Whether it is in the report.
    pub is_used: bool,
}

/// By node.
pub fn totals(view: &ProcessView<'_>) -> Vec<Totals> {
    let (joined, tree) = (view.joined, &view.joined.scopes);
    let add = |a: (u64, u64), b: (u64, u64)| (a.0 + b.0, a.1.saturating_add(b.1));
    let mut all = vec![Totals::default(); tree.nodes().len()];
    for op in joined.ops().filter(|op| op.kind() != OpKind::Envelope) {
        let own = &mut all[op.scope().index()].device_self;
        *own = add(*own, (1, op.duration_ns().unwrap_or(0)));
    }
    for node in tree.nodes().skip(1).rev() {
        let (host, own) = (&joined.host[node.index()], &mut all[node.index()]);
        own.host_ns = own.host_ns.saturating_add(host.self_ns);
        own.device = add(own.device, own.device_self);
        own.is_used |= [host.calls, host.self_ns, host.alive_ns, host.open, own.device.0] != [0; 5];
        own.is_used |= view.work(node).is_some();
        let (own, parent) = (*own, &mut all[tree.parent(node).index()]);
        parent.host_ns = parent.host_ns.saturating_add(own.host_ns);
        parent.device = add(parent.device, own.device);
        parent.is_used |= own.is_used;
    }
    all
}

fn known(text: &str) -> Option<&str> {
    (!text.is_empty()).then_some(text)
}

/// Zero means unknown.
fn product(sizes: &[u32]) -> Option<u64> {
    Some(sizes.iter().map(|&size| size.into()).fold(1, u64::saturating_mul)).filter(|&all| all != 0)
}

/// A JSON object.
fn arguments(view: &ProcessView<'_>, slice: &Slice<'_>) -> Option<String> {
    let all = slice.arguments.iter();
    let object: BTreeMap<_, _> =
        all.map(|one| (view.joined.string(one.key), Detail::One(one.value.as_value()))).collect();
    if object.is_empty() {
        return None;
    }
    serde_json::to_string(&object).ok().map(escape_json_controls)
}

fn call_kind(kind: CallKind) -> &'static str {
    match kind {
        CallKind::Other => "other",
        CallKind::Kernel => "kernel",
        CallKind::Copy => "copy",
        CallKind::Memset => "memset",
        CallKind::Program => "program",
        CallKind::Sync => "sync",
        CallKind::BlockingCopy => "blocking_copy",
        CallKind::Memory => "memory",
        CallKind::Event => "event",
    }
}

fn outcome(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Done => "done",
        Outcome::Failed => "failed",
        Outcome::Captured => "captured",
        Outcome::NoWork => "no_work",
    }
}

fn action(action: MemoryAction) -> Option<&'static str> {
    match action {
        MemoryAction::Unknown => None,
        MemoryAction::Allocate => Some("allocate"),
        MemoryAction::Free => Some("free"),
        MemoryAction::Failed => Some("failed"),
    }
}
