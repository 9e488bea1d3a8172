//! Converts the activity records in CUPTI's buffers to operations and sync events.

#![allow(unsafe_code, reason = "CUPTI calls the two buffer functions through the C interface")]

use std::collections::VecDeque;
use std::panic::catch_unwind;
use std::sync::Mutex;

use kernscope_core::backend::{Port, SyncEvent, now_ns};

use crate::clock::{self, Alignment, DeviceTime};
use crate::graph::launches::{self, NodeOp};
use crate::operation::DeviceWork;
use crate::sys::record::{Activity, Interval, Sync, Work, WorkKind};
use crate::sys::{Driver, Handle};
use crate::{
    Error, Libraries, buffers, correlation, counts, devices, early_start, failure, graph, lock,
};

const MAX_OWN_CALLS: usize = 4096;

const UNNAMED_GRAPH: &str = "Some CUDA graphs were built before kernscope subscribed to CUPTI, so \
    their kernels have the launch's scope alone. To keep their names, call kernscope::init() first, \
    with KERNSCOPE_CUDA_DETACH=never.";
const UNMATCHED_GRAPH: &str = "CUPTI gave the records of some graph launches wrong correlation \
    IDs, and they could not be matched to their launches by node. CUPTI 13.1 Update 1 fixes this.";

/// Where records go while tracing is on.
#[derive(Clone, Copy)]
struct Destination {
    port: Port,
    /// When tracing started, on the process's clock.
    start_ns: i64,
}

static DESTINATION: Mutex<Option<Destination>> = Mutex::new(None);
/// The correlation IDs of kernscope's own event records, queries and memsets, in ascending order.
static OWN_CALLS: Mutex<VecDeque<u64>> = Mutex::new(VecDeque::new());

/// Starts to pass records on to `port`.
pub fn open(libraries: &Libraries, port: Port) {
    if !early_start::is_inside_cu_init() {
        devices::declare(libraries, port);
    }
    lock(&OWN_CALLS).clear();
    correlation::reset_window();
    counts::reset();
    clock::realign(&libraries.cupti);
    *lock(&DESTINATION) = Some(Destination { port, start_ns: now_ns() });
}

/// Discards records from now on.
pub fn close() {
    *lock(&DESTINATION) = None;
}

/// Sets whether a call is kernscope's own, so that its record is dropped. Returns the old value.
pub fn set_own_call(correlation: u64, is_own: bool) -> bool {
    let mut calls = lock(&OWN_CALLS);
    let found = calls.binary_search(&correlation);
    match found {
        Ok(at) if !is_own => _ = calls.remove(at),
        Err(at) if is_own => calls.insert(at, correlation),
        _ => {}
    }
    if calls.len() > MAX_OWN_CALLS {
        calls.pop_front();
    }
    found.is_ok()
}

/// A record's time. A time on an unknown clock is a failure, and leaves the record untimed.
fn convert_time(interval: Option<Interval>, alignment: Option<Alignment>) -> Option<DeviceTime> {
    let time = alignment?.convert(interval?);
    if time.is_none() {
        failure::report(Error::UnknownClock);
    }
    time
}

impl Destination {
    /// Whether a record belongs to a call that a session or a `measure` call could have seen.
    fn wants(&self, correlation: u64, time: Option<DeviceTime>) -> bool {
        // A stopping session still takes records, and the program may still be launching.
        let too_late = correlation::is_after_window(correlation) && !self.port.is_listening();
        // The ID decides first, since the wall clock can be set back.
        let ended_before_start = |time: DeviceTime| {
            let start_ns = time.start_ns.wrapping_add(time.shift_ns);
            start_ns.saturating_add_unsigned(time.duration_ns) < self.start_ns
        };
        let too_early =
            correlation::is_before_window(correlation) && time.is_none_or(ended_before_start);
        !too_late && !too_early
    }

    /// Reports an operation that is not part of a graph.
    fn report_work(&self, work: &DeviceWork<'_>, correlation: u64) {
        if matches!(work.kind, WorkKind::Memset { .. }) && set_own_call(correlation, false) {
            return;
        }
        if self.wants(correlation, work.time) {
            self.port.report(work.operation(correlation));
        }
        match work.kind {
            WorkKind::Kernel { .. } => counts::KERNELS.add_records(1),
            _ => counts::TRANSFERS.add_records(1),
        }
    }

    /// Reports operations of graphs, each with the scope in which its node was built.
    fn report_node_ops(&self, ops: Vec<NodeOp>) {
        let mut any_unnamed = false;
        for NodeOp { op, node, correlation, .. } in ops {
            if self.wants(correlation, op.time) {
                let origin = graph::origin_of(node, correlation);
                any_unnamed |= origin.is_none();
                self.port.report(op.operation(correlation).origin(origin));
            }
        }
        if any_unnamed {
            self.port.note(UNNAMED_GRAPH);
        }
    }

    fn report_sync(&self, sync: Sync, time: Option<DeviceTime>) {
        let correlation = correlation::of_record(sync.correlation);
        if set_own_call(correlation, false) || !self.wants(correlation, time) {
            return;
        }
        let device = devices::id_of_context(self.port, sync.context);
        let mut event = SyncEvent::new(device, correlation, sync.kind);
        if let Some(stream) = sync.stream {
            event = event.stream(stream.into());
        }
        if let Some(id) = sync.event {
            event = event.event(id.into());
        }
        if let Some(time) = time {
            event = event.time(time.start_ns, time.end_ns(), time.shift_ns);
        }
        self.port.report_sync(event);
    }
}

/// Reports the operations of graphs that were held back because their correlation IDs were wrong.
/// Call it after a flush, when all the finished launches of a graph have their records.
pub fn report_deferred() {
    let Some(destination) = *lock(&DESTINATION) else { return };
    launches::match_deferred(|matched, unmatched| {
        destination.report_node_ops(matched);
        if unmatched > 0 {
            destination.port.note(UNMATCHED_GRAPH);
            destination.port.lost("cupti_graph_id", unmatched);
        }
    });
}

/// # Safety
///
/// CUPTI has filled `buffer` with records.
unsafe fn report_buffer(buffer: &[u8]) {
    let Some(destination) = *lock(&DESTINATION) else { return };
    let Some(libraries) = Libraries::get() else { return };
    let alignment = Alignment::current();
    let mut node_ops = Vec::new();
    let report = |activity: Activity<'_>| match activity {
        Activity::Work(work) => {
            let Work { node, graph, .. } = work;
            let correlation = correlation::of_record(work.correlation);
            let op =
                DeviceWork::new(destination.port, work, convert_time(work.interval, alignment));
            if node == 0 {
                destination.report_work(&op, correlation);
            } else {
                node_ops.push(NodeOp { op: op.into_static(), node, graph, correlation });
            }
        }
        Activity::Sync(sync) => {
            destination.report_sync(sync, convert_time(sync.interval, alignment));
        }
    };
    // SAFETY: the caller's promise, and CUPTI accepts only aligned buffers.
    if unsafe { libraries.cupti.read(buffer, report) }.is_err() {
        destination.port.lost("cupti_unreadable_buffer", 1);
    }
    launches::match_by_id(node_ops, |matched| destination.report_node_ops(matched));
}

/// CUPTI's callback for a new buffer.
///
/// # Safety
///
/// The pointers are CUPTI's, for this callback.
pub unsafe extern "C" fn buffer_requested(
    address: *mut *mut u8,
    size: *mut usize,
    max_records: *mut usize,
) {
    let lend = || {
        if Driver::is_inherited() {
            return Some(buffers::leak());
        }
        buffers::lend(Libraries::get().is_some_and(|loaded| loaded.version.can_decline_buffers()))
    };
    let lent = catch_unwind(lend).unwrap_or_else(|_| Some(buffers::leak()));
    // SAFETY: the caller's promise. A null buffer declines, and 0 records means as many as fit.
    unsafe {
        *address = lent.unwrap_or_default();
        *size = if lent.is_some() { buffers::BUFFER_BYTES } else { 0 };
        *max_records = 0;
    }
}

/// CUPTI's callback for a filled buffer. The buffer can be one that an earlier tool lent, and that
/// CUPTI went on filling with our records.
///
/// # Safety
///
/// CUPTI has finished with the buffer at `address`, and filled `valid_bytes` of it.
pub unsafe extern "C" fn buffer_completed(
    _context: Handle,
    _stream: u32,
    address: *mut u8,
    size: usize,
    valid_bytes: usize,
) {
    if address.is_null() || Driver::is_inherited() {
        return;
    }
    // SAFETY: the caller's promise. The slice is gone before the buffer is taken back.
    let _ = catch_unwind(|| unsafe {
        report_buffer(std::slice::from_raw_parts(address, valid_bytes.min(size)));
        buffers::take_back(address);
    });
}
