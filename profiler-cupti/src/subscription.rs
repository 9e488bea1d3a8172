//! Attaches to CUPTI and detaches from it.

#![allow(unsafe_code, reason = "it passes on the user's promise that finalising is safe")]

use std::sync::Mutex;

use kernscope_core::backend::Port;

use crate::buffers::Checkpoint;
use crate::callback::{self, CallbackTable};
use crate::graph::launches;
use crate::sys::constants::*;
use crate::sys::{Cupti, Subscription};
use crate::{
    Error, Libraries, activity, buffers, counts, discover, early_start, failure, flush, graph, lock,
};

/// The activity kinds of device operations, in the order in which they are enabled.
///
/// Kernels come last and are disabled first, because tracing kernels without copies and memsets
/// leaks device memory under graphs. `KERNEL` would serialise kernels, and `GRAPH_TRACE` would
/// replace the records of a graph's nodes, so neither is ever enabled.
const OPERATION_KINDS: [u32; 4] = [
    CUPTI_ACTIVITY_KIND_MEMCPY,
    CUPTI_ACTIVITY_KIND_MEMCPY2,
    CUPTI_ACTIVITY_KIND_MEMSET,
    CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
];
const SYNCHRONIZATION_KINDS: [u32; 2] =
    [CUPTI_ACTIVITY_KIND_CUDA_EVENT, CUPTI_ACTIVITY_KIND_SYNCHRONIZATION];

const LEFT_ON: &str = "The device was busy when recording stopped, and disabling kernel tracing \
    then can deadlock before CUPTI 13.0 Update 1. It stays on, and slows launches down, until a \
    recording or a `measure` call ends with the device idle.";

/// What we have switched on in CUPTI.
struct Attachment {
    subscription: Option<Subscription>,
    /// While the operation kinds are enabled: the position of the buffer pool at the last start.
    tracing_since: Option<Checkpoint>,
    synchronization_records: bool,
}

impl Attachment {
    const DETACHED: Self =
        Self { subscription: None, tracing_since: None, synchronization_records: false };

    /// Enables or disables callbacks. CUPTI can name a callback that its driver lacks, so this fails
    /// only if it accepts none of them.
    fn set_callbacks(
        &self,
        cupti: &Cupti,
        ids: impl Iterator<Item = (u32, u32)>,
        enabled: bool,
    ) -> Result<(), Error> {
        let Some(subscription) = &self.subscription else { return Ok(()) };
        let results = ids.map(|id| cupti.set_callback(subscription, id, enabled));
        results.reduce(Result::or).unwrap_or(Ok(()))
    }

    fn set_synchronization_records(&mut self, cupti: &Cupti, enabled: bool) {
        if self.subscription.is_some() && self.synchronization_records != enabled {
            self.synchronization_records = enabled;
            for kind in SYNCHRONIZATION_KINDS {
                // A trace is still useful without them.
                let _ = cupti.set_activity(kind, enabled);
            }
        }
    }
}

/// No callback takes this lock, so it may be held around calls to CUPTI.
static ATTACHMENT: Mutex<Attachment> = Mutex::new(Attachment::DETACHED);

/// Locks the attachment, and first resets it if a fatal error has finalised CUPTI.
fn attachment() -> std::sync::MutexGuard<'static, Attachment> {
    let mut attachment = lock(&ATTACHMENT);
    if failure::is_finalized() {
        *attachment = Attachment::DETACHED;
        buffers::abandon_all();
        graph::forget_all();
    }
    attachment
}

/// Subscribes, if we haven't yet, to the callbacks that keep track of graphs, streams and contexts.
pub fn subscribe(port: Port) -> Result<&'static Libraries, Error> {
    // Nsight may begin its capture later, and must still find CUPTI free.
    if let tool @ Some(_) = discover::attached_nsight() {
        return Err(Error::Busy { tool });
    }
    let libraries = Libraries::load()?;
    let cupti = &libraries.cupti;
    let mut attachment = attachment();
    if attachment.subscription.is_some() {
        return Ok(libraries);
    }
    failure::set_finalized(false);
    let subscription = cupti.subscribe(callback::on_callback).map_err(|error| match error {
        Error::Cupti { code: CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED, .. } => {
            Error::Busy { tool: discover::attached_tool() }
        }
        other => other,
    })?;
    attachment.subscription = Some(subscription);
    let enabled = attachment.set_callbacks(cupti, CallbackTable::get(cupti, port).always(), true);
    drop(attachment);
    enabled.inspect_err(|_| unsubscribe(cupti))?;
    Ok(libraries)
}

/// Enables the records of device operations, and the callbacks for launches. Call [`subscribe`]
/// first.
pub fn start_tracing(libraries: &'static Libraries, port: Port) -> Result<(), Error> {
    let cupti = &libraries.cupti;
    let mut attachment = attachment();
    cupti.register_buffer_callbacks(activity::buffer_requested, activity::buffer_completed)?;
    // An unfinished kernel from before would hold back the buffer that our records go into.
    if !Checkpoint::now().all_returned() {
        let _ = cupti.flush(true);
    }
    // CUPTI 13.2 crashes here if there is no device, which is not known yet inside `cuInit`.
    if !early_start::is_inside_cu_init() {
        cupti.take_dropped();
    }
    let was_left_on = attachment.tracing_since.replace(Checkpoint::now()).is_some();
    launches::reset(libraries.version.has_reliable_graph_ids(), was_left_on);
    activity::open(libraries, port);
    OPERATION_KINDS.iter().try_for_each(|&kind| cupti.set_activity(kind, true))?;
    attachment.set_callbacks(cupti, CallbackTable::get(cupti, port).while_tracing(), true)?;
    callback::set_tracing(true);
    Ok(())
}

/// Enables or disables the records of events and of waits.
pub fn set_synchronization_records(cupti: &Cupti, enabled: bool) {
    attachment().set_synchronization_records(cupti, enabled);
}

/// Undoes [`start_tracing`] as far as is safe, but still takes the records that are on their way.
/// Returns whether the device was idle, which means that CUPTI had no unfinished record.
pub fn stop_tracing(libraries: &'static Libraries, port: Port) -> bool {
    let cupti = &libraries.cupti;
    callback::set_tracing(false);
    let mut attachment = attachment();
    let _ = attachment.set_callbacks(cupti, CallbackTable::get(cupti, port).while_tracing(), false);
    attachment.set_synchronization_records(cupti, false);
    let Some(start) = attachment.tracing_since else { return false };

    flush::flush(cupti, port, false);
    let buffers = Checkpoint::now();
    let has_all_records = counts::KERNELS.are_equal() && launches::enqueued().is_empty();
    // Where the deadlock is possible, we also want every buffer of this recording back.
    let can_always_disable = libraries.version.can_always_disable_kernels();
    let is_idle = buffers.all_returned()
        || (has_all_records && (can_always_disable || buffers.all_returned_since(start)));
    if is_idle || can_always_disable {
        attachment.tracing_since = None;
        for kind in OPERATION_KINDS.into_iter().rev() {
            let _ = cupti.set_activity(kind, false);
        }
    } else {
        port.note(LEFT_ON);
    }
    is_idle
}

pub fn unsubscribe(cupti: &Cupti) {
    if let Some(subscription) = attachment().subscription.take() {
        cupti.unsubscribe(subscription);
    }
    graph::forget_all();
}

/// Unsubscribes, and tears CUPTI down if this version survives that. The device must be idle.
pub fn finalize(libraries: &Libraries) {
    let is_capturing = graph::any_capture();
    unsubscribe(&libraries.cupti);
    if !is_capturing && libraries.version.can_finalize() {
        // SAFETY: by choosing `Detach::Finalize` the user has said that no thread is in CUDA.
        unsafe { libraries.cupti.finalize() };
        buffers::abandon_all();
    }
}
