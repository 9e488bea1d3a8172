//! Turns a back end's reports into events for the threads' queues and for the subscribers.
//!
//! Every method of a [`Port`](super::Port) is built on these functions. In a copy of the SDK that
//! doesn't serve the process, each one forwards to the copy that does: see [`crate::runtime`].

use std::cell::Cell;
use std::error::Error;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use kernscope_trace::file::{decode_record, encode_record};
use kernscope_trace::{
    BackendId, Call, CallKind, CounterSample, Device, DeviceId, Memory, Outcome, Record,
};

use super::catalog;
use super::operation::Operation;
use super::pending::LaunchKey;
use super::subscribers::{self, Event};
use crate::mode::{self, Mode};
use crate::runtime::{self, Slice, Text};
use crate::table::name::{self, Name};
use crate::table::origin;
use crate::{clock, injection, stacks, thread};

thread_local! {
    /// The thread's open call, if its beginning was published to the subscribers.
    static PUBLISHED_CALL: Cell<Option<LaunchKey>> = const { Cell::new(None) };
}

runtime::section! {
    PortCalls = 11 {
        fn is_listening() -> bool { is_listening() }
        fn is_recording() -> bool { is_recording() }
        fn subscriber_count() -> usize { subscriber_count() }
        fn new_correlation() -> u64 { new_correlation() }
        fn add_device(record: Slice<'_, u8>) -> u32 {
            let Some(Record::Device(_, device)) = decode_record(record.get()) else { return 0 };
            add_device(*device).0
        }
        fn begin_call(backend: u32, kind: u8, api: Name, correlation: u64) {
            begin_call(BackendId(backend), CallKind::from_code(kind.into()), api, correlation);
        }
        fn alias_call(correlation: u64) { alias_call(correlation) }
        fn end_call(outcome: u8) { end_call(Outcome::from_code(outcome.into())) }
        fn set_held(backend: u32, correlation: u64, held: bool) {
            set_held((BackendId(backend), correlation), held);
        }
        fn report_operation(
            backend: u32,
            record: Slice<'_, u8>,
            stream_name: Option<Name>,
            timed_elsewhere: bool,
        ) {
            if let Some(Record::Op(op)) = decode_record(record.get()) {
                report_operation(BackendId(backend), &Operation { op, stream_name, timed_elsewhere });
            }
        }
        fn report(backend: u32, record: Slice<'_, u8>) {
            if let Some(record) = decode_record(record.get()) {
                report(BackendId(backend), record);
            }
        }
        fn note(text: Text<'_>) { note(text.get()) }
        fn fail(backend: u32, error: Text<'_>) { fail(BackendId(backend), error.get().into()) }
    }
}

/// Whether this copy of the SDK takes calls itself. A copy that forwards never does, so the launch
/// path looks for another copy only when this is false.
#[inline(always)]
fn is_listening_here() -> bool {
    Mode::get().recording() || mode::measuring()
}

/// [`is_listening_here`], for a launch that is about to happen. On standby, a recording starts first.
#[inline(always)]
fn listens_to_launch() -> bool {
    if is_listening_here() {
        return true;
    }
    if !Mode::get().standby() {
        return false;
    }
    injection::wake();
    is_listening_here()
}

#[inline(always)]
pub(super) fn is_listening() -> bool {
    listens_to_launch()
        || runtime::foreign::<PortCalls>().is_some_and(|runtime| (runtime.is_listening)())
}

pub(super) fn is_recording() -> bool {
    if let Some(runtime) = runtime::foreign::<PortCalls>() {
        return (runtime.is_recording)();
    }
    subscribers::has_recorder()
}

pub(super) fn subscriber_count() -> usize {
    if let Some(runtime) = runtime::foreign::<PortCalls>() {
        return (runtime.subscriber_count)();
    }
    subscribers::count()
}

pub(super) fn new_correlation() -> u64 {
    static LAST: AtomicU64 = AtomicU64::new(0);
    if let Some(runtime) = runtime::foreign::<PortCalls>() {
        return (runtime.new_correlation)();
    }
    LAST.fetch_add(1, Relaxed) + 1
}

pub(super) fn add_device(device: Device) -> DeviceId {
    if let Some(runtime) = runtime::foreign::<PortCalls>() {
        let record = encode_record(&Record::Device(DeviceId(0), Box::new(device)));
        return DeviceId((runtime.add_device)(Slice::new(&record)));
    }
    catalog::add_device(device)
}

#[inline(always)]
pub(super) fn begin_call(backend: BackendId, kind: CallKind, api: Name, correlation: u64) {
    if !listens_to_launch() {
        if let Some(runtime) = runtime::foreign::<PortCalls>() {
            (runtime.begin_call)(backend.0, kind as u8, api, correlation);
        }
        return;
    }
    match stacks::unwinder() {
        None => thread::call::begin(&describe_call(backend, kind, api, correlation)),
        Some(unwinder) => begin_call_with_stack(*unwinder, backend, kind, api, correlation),
    }
    if mode::measuring() {
        publish_call(backend, kind, api, correlation);
    }
}

#[inline(always)]
fn describe_call(backend: BackendId, kind: CallKind, api: Name, correlation: u64) -> Call {
    let (api, scope, origin) = (name::id(api), thread::current(), origin::running_here());
    Call { backend, correlation, api, kind, scope, origin, ..Call::default() }
}

/// The stack is taken first, so that the walk isn't part of the call's duration.
#[cold]
fn begin_call_with_stack(
    unwinder: stacks::Unwinder,
    backend: BackendId,
    kind: CallKind,
    api: Name,
    correlation: u64,
) {
    let is_launch = kind.expects_op() || kind == CallKind::Program;
    let stack = (is_launch && Mode::get().recording()).then(|| unwinder());
    thread::call::begin(&describe_call(backend, kind, api, correlation));
    if let Some(stack) = stack {
        thread::call::stack(stack);
    }
}

/// It describes the call again, so that the recording path can keep its own in registers.
#[cold]
fn publish_call(backend: BackendId, kind: CallKind, api: Name, correlation: u64) {
    PUBLISHED_CALL.set(Some((backend, correlation)));
    subscribers::publish(Event::CallBegan(&describe_call(backend, kind, api, correlation)));
}

#[inline]
pub(super) fn alias_call(correlation: u64) {
    if let Some(runtime) = runtime::foreign::<PortCalls>() {
        return (runtime.alias_call)(correlation);
    }
    thread::call::alias(correlation);
    if mode::measuring()
        && let Some(key) = PUBLISHED_CALL.get()
    {
        subscribers::publish(Event::CallAliased(key, correlation));
    }
}

#[inline(always)]
pub(super) fn end_call(outcome: Outcome) {
    if !is_listening_here() {
        if let Some(runtime) = runtime::foreign::<PortCalls>() {
            (runtime.end_call)(outcome as u8);
        }
        return;
    }
    thread::call::end(outcome);
    if mode::measuring()
        && let Some(key) = PUBLISHED_CALL.take()
    {
        subscribers::publish(Event::CallEnded(key, outcome));
    }
}

pub(super) fn set_held(key: LaunchKey, held: bool) {
    if let Some(runtime) = runtime::foreign::<PortCalls>() {
        return (runtime.set_held)(key.0.0, key.1, held);
    }
    subscribers::publish(if held { Event::Held(key) } else { Event::Released(key) });
}

pub(super) fn report_operation(backend: BackendId, operation: &Operation) {
    if let Some(runtime) = runtime::foreign::<PortCalls>() {
        let Operation { op, stream_name, timed_elsewhere } = *operation;
        let record = encode_record(&Record::Op(op));
        return (runtime.report_operation)(
            backend.0,
            Slice::new(&record),
            stream_name,
            timed_elsewhere,
        );
    }
    subscribers::publish(Event::Operation(backend, operation));
}

/// Reports a sync point, a loss, a counter's sample or a memory record. The last two get the present
/// time, and a memory record also gets the calling thread and its scope.
pub(super) fn report(backend: BackendId, record: Record) {
    if let Some(runtime) = runtime::foreign::<PortCalls>() {
        return (runtime.report)(backend.0, Slice::new(&encode_record(&record)));
    }
    match record {
        Record::Sync(point) => subscribers::publish(Event::Sync(&point)),
        Record::Loss { cause, count } => {
            subscribers::publish(Event::Loss { backend, cause: &cause, count });
        }
        Record::Counter(sample) if Mode::get().recording() => {
            let sample = CounterSample { time_ns: clock::now_ns(), ..sample };
            subscribers::publish(Event::Counter(&sample));
        }
        Record::Memory(memory) if Mode::get().recording() => {
            let memory = Memory { time_ns: clock::now_ns(), scope: thread::current(), ..memory };
            subscribers::publish(Event::Memory(&memory, thread::identity()));
        }
        _ => {}
    }
}

/// Puts a sentence above the report of the running session. A repeated one appears once.
pub fn note(text: &str) {
    if let Some(runtime) = runtime::foreign::<PortCalls>() {
        return (runtime.note)(Text::new(text));
    }
    subscribers::publish(Event::Note(text));
}

/// Counts `count` records that the running session has lost, and that belong to no back end.
pub fn lost(cause: &str, count: u64) {
    report(BackendId(u8::MAX.into()), Record::Loss { cause: cause.into(), count });
}

pub(super) fn fail(backend: BackendId, error: Box<dyn Error + Send + Sync>) {
    if let Some(runtime) = runtime::foreign::<PortCalls>() {
        return (runtime.fail)(backend.0, Text::new(&error.to_string()));
    }
    note_failure(backend, &*error);
    catalog::set_failed(backend, error.into());
}

pub(super) fn note_failure(backend: BackendId, error: &dyn Error) {
    let source = catalog::source(backend);
    note(&format!("The {source} back end failed, so some of its work may be missing: {error}"));
}
