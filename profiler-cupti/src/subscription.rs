//! Attaches to CUPTI and detaches from it.

#![allow(unsafe_code, reason = "it passes on the user's promise that finalising is safe")]

use std::sync::Mutex;

use kernscope_core::backend::Port;

use crate::callback::{self, Watchlist};
use crate::sys::constants::*;
use crate::sys::{Cupti, Subscription};
use crate::{Error, Libraries, activity, buffers, discover, graph, lock};

/// The API versions of CUPTI 12.6 and 13.0.
const SAFE_TO_FINALIZE: u32 = 24;
const SAFE_TO_DISABLE_KERNELS: u32 = 130_000;

/// Never `KERNEL`, which serialises kernels, or `GRAPH_TRACE`, which hides a graph's nodes.
const OPERATION_KINDS: [u32; 4] = [
    CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
    CUPTI_ACTIVITY_KIND_MEMCPY,
    CUPTI_ACTIVITY_KIND_MEMCPY2,
    CUPTI_ACTIVITY_KIND_MEMSET,
];
const WAIT_KINDS: [u32; 2] = [CUPTI_ACTIVITY_KIND_CUDA_EVENT, CUPTI_ACTIVITY_KIND_SYNCHRONIZATION];

/// No callback takes this lock.
static SUBSCRIPTION: Mutex<Option<Subscription>> = Mutex::new(None);

fn switch(cupti: &Cupti, mut ids: impl Iterator<Item = (u32, u32)>, on: bool) -> Result<(), Error> {
    let subscription = lock(&SUBSCRIPTION);
    let Some(subscription) = subscription.as_ref() else { return Ok(()) };
    // A CUPTI may name a callback that its driver lacks. It's an error only if it takes none.
    let first = ids.next().map_or(Ok(()), |id| cupti.set_callback(subscription, id, on));
    ids.map(|id| cupti.set_callback(subscription, id, on)).fold(first, Result::or)
}

/// Subscribes, if we haven't, to the callbacks that keep track of graphs, streams and contexts.
pub fn subscribe(port: Port) -> Result<&'static Libraries, Error> {
    // Nsight may begin its capture later, and must still find CUPTI free.
    if let tool @ Some(_) = discover::attached_nsight() {
        return Err(Error::Busy { tool });
    }
    let libraries = Libraries::load()?;
    let cupti = &libraries.cupti;
    let mut subscription = lock(&SUBSCRIPTION);
    if subscription.is_none() {
        *subscription =
            Some(cupti.subscribe(callback::on_callback).map_err(|error| match error {
                Error::Cupti { code: CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED, .. } => {
                    Error::Busy { tool: discover::attached_tool() }
                }
                other => other,
            })?);
        drop(subscription);
        let enabled = switch(cupti, Watchlist::get(cupti, port).metadata(), true);
        enabled.inspect_err(|_| unsubscribe(cupti))?;
    }
    Ok(libraries)
}

/// Switches on everything else. We are subscribed.
pub fn start_tracing(libraries: &'static Libraries, port: Port) -> Result<(), Error> {
    let cupti = &libraries.cupti;
    cupti.lend_buffers(activity::buffer_requested, activity::buffer_completed)?;
    // An unfinished kernel from before would hold back the buffer that our records go into.
    if !buffers::Mark::now().drained() {
        let _ = cupti.flush(true);
    }
    cupti.take_dropped();
    activity::open(libraries, port);
    OPERATION_KINDS.iter().try_for_each(|&kind| cupti.set_activity(kind, true))?;
    for kind in WAIT_KINDS {
        let _ = cupti.set_activity(kind, true);
    }
    switch(cupti, Watchlist::get(cupti, port).recording(), true)?;
    callback::set_recording(true);
    Ok(())
}

/// Undoes [`start_tracing`] as far as is safe, but still takes the records on their way.
pub fn stop_tracing(cupti: &'static Cupti, port: Port) {
    callback::set_recording(false);
    let _ = switch(cupti, Watchlist::get(cupti, port).recording(), false);
    let kernels_too = cupti.version().is_ok_and(|version| version >= SAFE_TO_DISABLE_KERNELS);
    for kind in OPERATION_KINDS.into_iter().chain(WAIT_KINDS) {
        if kernels_too || kind != CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL {
            let _ = cupti.set_activity(kind, false);
        }
    }
}

pub fn unsubscribe(cupti: &Cupti) {
    if let Some(subscription) = lock(&SUBSCRIPTION).take() {
        cupti.unsubscribe(subscription);
    }
    graph::forget_all();
}

/// Unsubscribes, and tears CUPTI down if this version survives that. The device is idle.
pub fn finalize(cupti: &Cupti) {
    let capturing = graph::any_capture();
    unsubscribe(cupti);
    if !capturing && cupti.version().is_ok_and(|version| version >= SAFE_TO_FINALIZE) {
        // SAFETY: by choosing `Detach::Finalize` the user has said that no thread is in CUDA.
        unsafe { cupti.finalize() };
        buffers::write_off();
    }
}
