//! Turns the buffers that CUPTI returns into the trace's records.

#![allow(unsafe_code, reason = "CUPTI calls the two buffer functions through the C interface")]

use std::collections::VecDeque;
use std::panic::catch_unwind;
use std::sync::{Mutex, Once};

use kernscope_core::backend::{Port, raw};
use kernscope_core::clock;
use kernscope_core::table::name;
use kernscope_core::trace::{Device, DeviceId, DeviceTime, Direction, Op, OpKind, SyncPoint};

use crate::map::{self, Map};
use crate::sys::record::{Activity, Interval, Sync, Work};
use crate::sys::{Cupti, Handle};
use crate::{Libraries, buffers, correlation, graph, lock};

/// The clocks are paired again when they have drifted this far apart.
const DRIFT_NS: u64 = 10_000;
const MOST_HIDDEN: usize = 4096;

const UNNAMED_GRAPH: &str = "Some CUDA graphs were built before kernscope subscribed to CUPTI, so \
    their kernels have the launch's scope alone. To keep their names, call kernscope::init() first, \
    with KERNSCOPE_CUDA_DETACH=never.";

/// The recording that records go to.
#[derive(Clone, Copy)]
struct Period {
    port: Port,
    /// On CUPTI's clock. Before CUDA 13 records keep coming between recordings.
    start_ns: u64,
    /// From CUPTI's clock to the process's.
    shift_ns: i64,
}

static PERIOD: Mutex<Option<Period>> = Mutex::new(None);
/// The correlation IDs of our own event records and queries, in order.
static HIDDEN: Mutex<VecDeque<u64>> = Mutex::new(VecDeque::new());
/// The ordinal of each context's device.
static CONTEXTS: Mutex<Map<u32, u32>> = Mutex::new(map::new());
static DEVICES: Mutex<Map<u32, DeviceId>> = Mutex::new(map::new());

/// The shift between the clocks, and the time that it took to read them.
fn pair_clocks(cupti: &Cupti) -> Option<(u64, i64)> {
    let sample = |_| {
        let (before, theirs, after) = (clock::now_ns(), cupti.now_ns().ok()?, clock::now_ns());
        Some((after.abs_diff(before), before.midpoint(after).wrapping_sub(theirs as i64)))
    };
    (0..3).filter_map(sample).min()
}

/// Starts to pass records on.
pub fn open(libraries: &Libraries, port: Port) {
    static DECLARED: Once = Once::new();
    DECLARED.call_once(|| {
        for ordinal in 0..libraries.devices {
            let id = raw::device(port, describe(libraries, ordinal));
            lock(&DEVICES).insert(ordinal, id);
        }
    });
    lock(&HIDDEN).clear();
    correlation::restart();
    let start_ns = libraries.cupti.now_ns().unwrap_or(0);
    let shift_ns = pair_clocks(&libraries.cupti).map_or(0, |pair| pair.1);
    *lock(&PERIOD) = Some(Period { port, start_ns, shift_ns });
}

/// Discards records from now on.
pub fn close() {
    *lock(&PERIOD) = None;
}

/// Follows a drift or a step of either clock.
pub fn realign(cupti: &Cupti) {
    if let Some((..DRIFT_NS, shift_ns)) = pair_clocks(cupti)
        && let Some(period) = lock(&PERIOD).as_mut()
        && period.shift_ns.abs_diff(shift_ns) > DRIFT_NS
    {
        period.shift_ns = shift_ns;
    }
}

/// Says whether to drop the record of a call, and returns whether that was so before.
pub fn set_hidden(correlation: u64, hidden: bool) -> bool {
    let mut all = lock(&HIDDEN);
    let found = all.binary_search(&correlation);
    match found {
        Ok(at) if !hidden => _ = all.remove(at),
        Err(at) if hidden => all.insert(at, correlation),
        _ => {}
    }
    if all.len() > MOST_HIDDEN {
        all.pop_front();
    }
    found.is_ok()
}

pub fn set_device_of(context: u32, ordinal: u32) {
    lock(&CONTEXTS).insert(context, ordinal);
}

fn describe(libraries: &Libraries, ordinal: u32) -> Device {
    let info = libraries.driver.device(ordinal);
    let dotted = |(major, minor)| format!("{major}.{minor}");
    let driver = libraries.driver.version().map(|v| (v as i32 / 1000, v as i32 % 1000 / 10));
    let properties = [
        ("compute_capability", info.compute_capability.map(dotted)),
        ("multiprocessors", info.multiprocessors.map(|count| count.to_string())),
        ("cuda_driver", driver.map(dotted)),
    ];
    let properties = properties.into_iter().filter_map(|(key, value)| Some((key.into(), value?)));
    Device {
        ordinal,
        name: info.name,
        memory_bytes: info.memory_bytes,
        properties: properties.collect(),
        ..Device::default()
    }
}

/// The trace's ID for the device `ordinal`, even if the driver didn't list it.
pub fn device(port: Port, ordinal: u32) -> DeviceId {
    let unlisted = || raw::device(port, Device { ordinal, ..Device::default() });
    *lock(&DEVICES).entry(ordinal).or_insert_with(unlisted)
}

fn label(kind: OpKind) -> &'static str {
    match kind {
        OpKind::Copy { direction: Direction::HostToDevice, .. } => "Memcpy HtoD",
        OpKind::Copy { direction: Direction::DeviceToHost, .. } => "Memcpy DtoH",
        OpKind::Copy { direction: Direction::DeviceToDevice, .. } => "Memcpy DtoD",
        OpKind::Copy { direction: Direction::HostToHost, .. } => "Memcpy HtoH",
        OpKind::Copy { direction: Direction::Peer, .. } => "Memcpy PtoP",
        OpKind::Copy { .. } => "Memcpy",
        OpKind::Memset { .. } => "Memset",
        OpKind::Kernel(_) | OpKind::Envelope => "(unnamed kernel)",
    }
}

impl Period {
    fn time(&self, Interval { start_ns, duration_ns }: Interval) -> DeviceTime {
        DeviceTime { start_ns: start_ns as i64, duration_ns, shift_ns: self.shift_ns }
    }

    fn wants(&self, correlation: u64, interval: Option<Interval>) -> bool {
        // A stopping session still takes records, and the program may still be launching.
        let too_late = correlation::follows_end(correlation) && !self.port.is_listening();
        // The ID decides first, since the wall clock can be set back.
        let too_early = !correlation::follows_start(correlation)
            && interval.is_none_or(|time| time.start_ns + time.duration_ns < self.start_ns);
        !too_late && !too_early
    }

    /// Returns whether it is a graph's node that has lost its name.
    fn report_work(&self, work: Work<'_>) -> bool {
        let correlation = correlation::of_record(work.correlation);
        if !self.wants(correlation, work.interval) {
            return false;
        }
        let text = work.name.map_or(label(work.kind).into(), |name| name.to_string_lossy());
        let op = Op {
            device: device(self.port, work.device),
            stream: work.stream.into(),
            correlation: Some(correlation),
            name: name::id(name::reserved(&text)),
            kind: work.kind,
            time: work.interval.map(|interval| self.time(interval)),
            origin: (work.node != 0).then(|| graph::origin_of(work.node, correlation)).flatten(),
        };
        raw::op(self.port, op, None);
        work.node != 0 && op.origin.is_none()
    }

    fn report_sync(&self, sync: Sync) {
        let correlation = correlation::of_record(sync.correlation);
        if set_hidden(correlation, false) || !self.wants(correlation, sync.interval) {
            return;
        }
        let ordinal = lock(&CONTEXTS).get(&sync.context).copied().unwrap_or(0);
        raw::sync(SyncPoint {
            device: device(self.port, ordinal),
            stream: sync.stream.map(u64::from),
            correlation,
            kind: sync.kind,
            event: sync.event.map(u64::from),
            waits_for: None,
            time: sync.interval.map(|interval| self.time(interval)),
        });
    }
}

/// # Safety
///
/// CUPTI has filled `buffer`.
unsafe fn report(buffer: &[u8]) {
    let Some((period, libraries)) = (*lock(&PERIOD)).zip(Libraries::get()) else { return };
    let mut unnamed = false;
    let take = |activity: Activity<'_>| match activity {
        Activity::Work(work) => unnamed |= period.report_work(work),
        Activity::Sync(sync) => period.report_sync(sync),
    };
    // SAFETY: the caller's promise, and our buffers are aligned.
    if unsafe { libraries.cupti.read(buffer, take) }.is_err() {
        period.port.lost("cupti_unreadable_buffer", 1);
    }
    if unnamed {
        raw::note(UNNAMED_GRAPH);
    }
}

/// # Safety
///
/// The pointers are CUPTI's, for this callback.
pub unsafe extern "C" fn buffer_requested(
    address: *mut *mut u8,
    size: *mut usize,
    most: *mut usize,
) {
    let lent = catch_unwind(|| (!kernscope_core::is_forked_child()).then(buffers::lend)?);
    // SAFETY: the caller's promise. A null buffer declines, and 0 records means as many as fit.
    unsafe {
        (*address, *size) = lent.ok().flatten().unwrap_or((std::ptr::null_mut(), 0));
        *most = 0;
    }
}

/// # Safety
///
/// CUPTI has finished with the buffer at `address`, and filled `valid_bytes` of it.
pub unsafe extern "C" fn buffer_completed(
    _: Handle,
    _: u32,
    address: *mut u8,
    _: usize,
    valid_bytes: usize,
) {
    if !kernscope_core::is_forked_child() {
        // SAFETY: the caller's promise.
        let _ = catch_unwind(|| unsafe { buffers::take_back(address, valid_bytes, |b| report(b)) });
    }
}
