//! CUPTI's functions. The fake `libcupti` forwards each `cuptiName` to `fake_cuptiName` here.

pub mod activity;
pub mod callback;
pub mod clock;
mod names;
pub mod record;

use std::ffi::c_char;

use self::activity::{Complete, Request};
use self::callback::{Callback, Subscriber, may_flush, subscriber};
use crate::breach;
use crate::config::CONFIG;
use crate::driver::current_context;
use crate::state::{Handle, state};

const INVALID_PARAMETER: u32 = 1;
const INVALID_CONTEXT: u32 = 3;
const API_NOT_IMPLEMENTED: u32 = 11;
const MAX_LIMIT_REACHED: u32 = 12;
const INVALID_KIND: u32 = 21;
const MULTIPLE_SUBSCRIBERS: u32 = 39;
const SUBSCRIBER: usize = 0x5b5c;

fn called(name: &'static str) {
    let mut state = state();
    match state.initialized_by {
        None if crate::injection::is_running() => state.count(name),
        None => breach("CUPTI was called before cuInit had found a device"),
        Some(pid) if pid != std::process::id() => breach("CUPTI was called in a forked child"),
        Some(_) => state.count(name),
    }
}

fn answer<T>(out: &mut T, value: Option<T>, error: u32) -> u32 {
    value.map(|value| *out = value).map_or(error, |()| 0)
}

#[unsafe(no_mangle)]
extern "C" fn fake_cuptiGetVersion(version: &mut u32) -> u32 {
    called("cuptiGetVersion");
    *version = match CONFIG.cupti_version {
        ..12040 => 18,
        12040..12060 => 22,
        12060..12090 => 26,
        12090..13000 => 28,
        cuda => cuda / 1000 * 10000 + cuda % 1000 / 10 * 100 + cuda % 10,
    };
    0
}

#[unsafe(no_mangle)]
extern "C" fn fake_cuptiGetTimestamp(time: &mut u64) -> u32 {
    *time = clock::timestamp();
    0
}

#[unsafe(no_mangle)]
extern "C" fn fake_cuptiSubscribe(handle: &mut usize, callback: Callback, user_data: usize) -> u32 {
    called("cuptiSubscribe");
    let mut subscriber = subscriber();
    if subscriber.is_some() {
        return MULTIPLE_SUBSCRIBERS;
    }
    if CONFIG.subscribe_error == 0 {
        *subscriber = Some(Subscriber { callback, user_data, enabled: Default::default() });
        *handle = SUBSCRIBER;
    }
    CONFIG.subscribe_error
}

#[unsafe(no_mangle)]
extern "C" fn fake_cuptiUnsubscribe(handle: usize) -> u32 {
    called("cuptiUnsubscribe");
    if handle != SUBSCRIBER || subscriber().take().is_none() {
        breach("unsubscribed without a subscription");
    }
    0
}

#[unsafe(no_mangle)]
extern "C" fn fake_cuptiEnableCallback(enable: u32, handle: usize, domain: u32, id: u32) -> u32 {
    let mut subscriber = subscriber();
    let Some(subscriber) = subscriber.as_mut().filter(|_| handle == SUBSCRIBER) else {
        breach("changed a callback without a subscription")
    };
    let exists = match domain {
        3 | 5 => true,
        6 => CONFIG.cupti_version >= 12020,
        _ => names::name(domain, id).is_some(),
    };
    if !exists {
        return INVALID_PARAMETER;
    }
    match enable {
        0 => subscriber.enabled.remove(&(domain, id)),
        _ => subscriber.enabled.insert((domain, id)),
    };
    0
}

#[unsafe(no_mangle)]
extern "C" fn fake_cuptiGetCallbackName(domain: u32, id: u32, name: &mut *const c_char) -> u32 {
    answer(name, names::name(domain, id).map(|name| name.as_ptr()), INVALID_PARAMETER)
}

#[unsafe(no_mangle)]
extern "C" fn fake_cuptiActivityRegisterCallbacks(request: Request, complete: Complete) -> u32 {
    called("cuptiActivityRegisterCallbacks");
    if subscriber().is_none() {
        breach("subscribe first: the subscription is the lock on activity");
    }
    state().activity.client = Some((request, complete));
    activity::start_worker();
    0
}

#[unsafe(no_mangle)]
extern "C" fn fake_cuptiActivityEnable(kind: u32) -> u32 {
    called("cuptiActivityEnable");
    match kind {
        _ if subscriber().is_none() => breach("subscribe first: it is the lock on activity"),
        3 => breach("KERNEL serialises kernels"),
        51 => breach("GRAPH_TRACE replaces the records of nodes"),
        _ => state().activity.enable(kind),
    };
    0
}

#[unsafe(no_mangle)]
extern "C" fn fake_cuptiActivityDisable(kind: u32) -> u32 {
    called("cuptiActivityDisable");
    state().activity.disable(kind);
    0
}

#[unsafe(no_mangle)]
extern "C" fn fake_cuptiActivityFlushAll(flags: u32) -> u32 {
    if !may_flush() {
        breach("flushed inside a buffer callback or a resource callback");
    }
    called(if flags & 1 == 0 { "cuptiActivityFlushAll" } else { "forced flush" });
    let error = state().activity.flush_error;
    if error == 0 {
        activity::flush(flags & 1 != 0);
    }
    error
}

#[unsafe(no_mangle)]
extern "C" fn fake_cuptiGetResultString(code: u32, text: &mut *const c_char) -> u32 {
    answer(text, (code == 999).then_some(c"CUPTI_ERROR_UNKNOWN".as_ptr()), INVALID_PARAMETER)
}

#[unsafe(no_mangle)]
extern "C" fn fake_cuptiActivityGetNextRecord(buffer: usize, len: usize, at: &mut usize) -> u32 {
    // SAFETY: it is called only for a position in the buffer at which a record begins.
    let kind = |record: usize| unsafe { *(record as *const u32) };
    let next = if *at == 0 { buffer } else { *at + record::size(kind(*at)) };
    if next >= buffer + len {
        return MAX_LIMIT_REACHED;
    }
    answer(at, Some(next).filter(|next| kind(*next) != 0), INVALID_KIND)
}

#[unsafe(no_mangle)]
extern "C" fn fake_cuptiActivityGetNumDroppedRecords(_: usize, _: u32, count: &mut usize) -> u32 {
    *count = std::mem::take(&mut state().activity.dropped);
    0
}

#[unsafe(no_mangle)]
extern "C" fn fake_cuptiGetGraphNodeId(node: Handle, id: &mut u64) -> u32 {
    answer(id, (node != 0).then(|| crate::driver::graph::node_id(node)), INVALID_PARAMETER)
}

#[unsafe(no_mangle)]
extern "C" fn fake_cuptiGetGraphExecId(executable: Handle, id: &mut u32) -> u32 {
    let exists = CONFIG.cupti_version >= 12030;
    answer(id, exists.then(|| crate::driver::graph::executable_id(executable)), API_NOT_IMPLEMENTED)
}

#[unsafe(no_mangle)]
extern "C" fn fake_cuptiGetDeviceId(context: Handle, device: &mut u32) -> u32 {
    let context = if context == 0 { current_context() } else { context };
    answer(device, state().contexts.get(&context).map(|context| context.device), INVALID_CONTEXT)
}

#[unsafe(no_mangle)]
extern "C" fn fake_cuptiFinalize() -> u32 {
    called("cuptiFinalize");
    let mut state = state();
    state.advance();
    if CONFIG.cupti_version < 12060 && !state.graphs.is_empty() {
        breach("cuptiFinalize crashes with graphs before CUDA 12.6");
    }
    if state.streams.values().any(|stream| !stream.queue.is_empty() || stream.capture.is_some()) {
        breach("cuptiFinalize synchronises, and work or a capture is unfinished");
    }
    drop(state);
    finalize();
    0
}

/// Forgets the subscriber, the enabled kinds and every buffer.
pub fn finalize() {
    state().activity = Default::default();
    *subscriber() = None;
}
