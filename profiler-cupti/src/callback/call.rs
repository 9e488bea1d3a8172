//! Reports API calls.
//!
//! A runtime call such as `cudaLaunchKernel` makes a driver call inside it. The outer one is
//! reported. The inner one lends it its correlation ID, if that differs, and has the parameters
//! that we read.

use std::cell::Cell;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use kernscope_core::backend::raw;
use kernscope_core::trace::{CallKind, Outcome};

use super::params::ApiCall;
use super::{Watched, Watchlist};
use crate::api::{Role, Target};
use crate::graph::{self, Cloned};
use crate::sys::constants::CUPTI_CB_DOMAIN_DRIVER_API;
use crate::{activity, correlation, streams};

/// Tells one recording from the next, and is 0 between them. A call whose exit we missed, because
/// its callback was switched off, must not swallow the calls of a later recording.
static RECORDING: AtomicU32 = AtomicU32::new(0);

struct ThreadState {
    /// The recording in which the outermost call is open, or 0.
    open_in: Cell<u32>,
    /// That call's domain and callback ID, and its correlation ID.
    open: Cell<(u32, u32)>,
    /// What the driver made of the open call's work, if it has seen any.
    seen: Cell<Option<Outcome>>,
    /// Whether the open call is the driver's, or has made one.
    reached_driver: Cell<bool>,
    /// Whether the calls being made are kernscope's own.
    own: Cell<bool>,
    last_context: Cell<Option<u32>>,
}

thread_local! {
    static THREAD: ThreadState = const {
        ThreadState {
            open_in: Cell::new(0),
            open: Cell::new((0, 0)),
            seen: Cell::new(None),
            reached_driver: Cell::new(false),
            own: Cell::new(false),
            last_context: Cell::new(None),
        }
    };
}

pub fn set_recording(recording: bool) {
    static COUNT: AtomicU32 = AtomicU32::new(0);
    let number = if recording { COUNT.fetch_add(1, Relaxed) % u32::MAX + 1 } else { 0 };
    RECORDING.store(number, Release);
}

/// Keeps the CUDA calls that `work` makes out of the trace.
pub fn as_our_own<T>(work: impl FnOnce() -> T) -> T {
    let outer = THREAD.with(|thread| thread.own.replace(true));
    let value = work();
    THREAD.with(|thread| thread.own.set(outer));
    value
}

/// A node that appears during a call means that the call was captured, and ran nothing.
pub(super) fn node_appeared() {
    THREAD.with(|thread| thread.seen.set(Some(Outcome::Captured)));
}

#[inline(always)]
pub(super) fn at_boundary(list: &Watchlist, watched: &Watched, key: u32, call: ApiCall) {
    let recording = RECORDING.load(Acquire);
    // SAFETY: the state has no destructor, so it lasts as long as this thread. Doing the work
    // inside `with` would pass every argument through memory.
    let thread = unsafe { &*THREAD.with(std::ptr::from_ref) };
    if thread.own.get() {
        hide(call);
    } else if call.is_entry() {
        enter(thread, list, watched, key, call, recording);
    } else {
        exit(thread, list, watched, key, call, recording);
    }
}

#[cold]
fn hide(call: ApiCall) {
    let correlation = correlation::of_record(call.correlation());
    activity::set_hidden(correlation, call.is_entry() || call.succeeded());
}

#[inline(always)]
fn enter(
    thread: &ThreadState,
    list: &Watchlist,
    watched: &Watched,
    key: u32,
    call: ApiCall,
    recording: u32,
) {
    let id = call.correlation();
    let correlation = correlation::of_call(id);
    if let Some(kind) = watched.api.kind.filter(|_| recording != 0) {
        correlation::note(correlation, list.port.is_listening());
        if thread.open_in.replace(recording) != recording {
            thread.open.set((key, id));
            thread.seen.set(None);
            raw::begin_call(list.port, kind, watched.name, correlation);
        } else if thread.open.get().1 != id {
            raw::alias(correlation);
        }
        thread.reached_driver.set(key >> 16 == CUPTI_CB_DOMAIN_DRIVER_API);
        if matches!(kind, CallKind::Sync | CallKind::Event) {
            learn_context(thread, list, call);
        }
    }
    match watched.api.role {
        Role::BeginCapture { stream } => graph::begin_capture(call.stream(Target::Stream(stream))),
        Role::LaunchGraph { .. } if graph::any_capture() => graph::begin_batch(),
        Role::AddNode { .. } | Role::CopyGraph { .. } => graph::begin_batch(),
        _ => {}
    }
}

/// Records of waits name a context, and no device.
fn learn_context(thread: &ThreadState, list: &Watchlist, call: ApiCall) {
    let context = call.context_id();
    if thread.last_context.replace(Some(context)) != Some(context)
        && let Some(device) = call.device(list.cupti)
    {
        activity::set_device_of(context, device);
    }
}

#[inline(always)]
fn exit(
    thread: &ThreadState,
    list: &Watchlist,
    watched: &Watched,
    key: u32,
    call: ApiCall,
    recording: u32,
) {
    let succeeded = call.succeeded();
    match watched.api.role {
        Role::Opaque | Role::Query => {}
        Role::Enqueue { target, count } => {
            if succeeded && call.has_params() && thread.seen.get() != Some(Outcome::Captured) {
                if count.is_some_and(|count| call.param(count) == 0) {
                    thread.seen.set(thread.seen.get().or(Some(Outcome::NoWork)));
                } else {
                    streams::note(call.stream(target));
                    thread.seen.set(Some(Outcome::Done));
                }
            }
        }
        Role::LaunchGraph { stream } => {
            // The driver may add nodes of its own to a graph that it is really launching.
            let captured = graph::any_capture() && thread.seen.get() == Some(Outcome::Captured);
            graph::end_batch(if captured { Cloned::Embedded(None) } else { Cloned::Discarded });
            if !captured {
                thread.seen.set(None);
                if succeeded && recording != 0 && call.has_params() {
                    streams::note(call.stream(Target::Stream(stream)));
                    thread.seen.set(Some(Outcome::Done));
                }
            }
        }
        role => bookkeep(thread, list, role, call, recording != 0),
    }

    if thread.open_in.get() != 0 && thread.open.get() == (key, call.correlation()) {
        thread.open_in.set(0);
        raw::end_call(match thread.seen.get() {
            _ if !succeeded => Outcome::Failed,
            Some(outcome) => outcome,
            None => unseen(watched, !thread.reached_driver.get()),
        });
    }
}

/// The outcome of a call that succeeded without a driver call whose parameters we read.
fn unseen(watched: &Watched, bypassed_driver: bool) -> Outcome {
    use CallKind::{BlockingCopy, Copy, Kernel, Memset, Program};
    match watched.api.kind {
        // The runtime answers a request for no bytes by itself.
        Some(Copy | BlockingCopy | Memset) if bypassed_driver => return Outcome::NoWork,
        Some(Copy | BlockingCopy | Memset | Kernel | Program) => streams::note_unknown(),
        _ => {}
    }
    Outcome::Done
}

/// Follows memory and graphs, at the exit of a driver call.
#[inline(never)]
fn bookkeep(thread: &ThreadState, list: &Watchlist, role: Role, call: ApiCall, recording: bool) {
    let awaited = recording.then(|| correlation::of_record(call.correlation()));
    match (role, call.succeeded()) {
        (Role::BeginCapture { stream }, false) | (Role::EndCapture { stream }, _) => {
            graph::end_capture(call.stream(Target::Stream(stream)));
        }
        (Role::AddNode { .. } | Role::CopyGraph { .. }, false) => {
            graph::end_batch(Cloned::Discarded)
        }
        (Role::AddNode { graph }, true) => {
            graph::end_batch(Cloned::Embedded(Some(call.param(graph))))
        }
        (Role::CopyGraph { executable, out, graph }, true) => {
            let (source, copy) = (call.param(graph), call.stored(out));
            graph::end_batch(match executable {
                true => Cloned::Executable { source, executable: copy },
                false => Cloned::Graph { source, copy },
            });
        }
        (Role::UpdateExecutable { executable, graph }, true) => {
            graph::executable_updated(call.param(executable), call.param(graph), awaited);
        }
        (Role::DestroyExecutable { executable }, true) => {
            graph::executable_destroyed(call.param(executable), awaited);
        }
        _ if !recording || thread.seen.get() == Some(Outcome::Captured) => {}
        _ => {
            if let Some(change) = call.memory_change(role) {
                let device = || activity::device(list.port, call.device(list.cupti).unwrap_or(0));
                let (address, bytes) = (change.address as u64, change.bytes as u64);
                raw::memory((!change.host).then(device), change.action, address, bytes);
            }
        }
    }
}
