//! The back end, as sessions and `measure` see it.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use kernscope_core::backend::{self, Backend, BackendError, Port};
use kernscope_core::setting;

use crate::clock::{self, Alignment};
use crate::sys::Driver;
use crate::{
    Detach, Error, Libraries, Options, activity, discover, early_start, failure, flush, metrics,
    streams, subscription,
};

/// The setting that is 1 once the back end is registered.
const REGISTERED: &str = "cupti_registered";

struct CuptiBackend;

/// Makes the back end known to sessions and `measure`, once. It loads nothing.
pub fn register() {
    own_port();
}

/// [`register`], for the hook that the driver calls from inside `cuInit`. A running session starts the
/// back end at once.
pub fn register_inside_cu_init() {
    early_start::inside_cu_init(own_port);
}

/// Whether any copy of the SDK in the process has registered the back end.
pub fn is_registered() -> bool {
    setting(REGISTERED).load(Relaxed) != 0
}

/// The back end's port, or `None` if another copy of the SDK has registered it. CUPTI allows one
/// subscriber in a process, so only the first copy to ask uses it.
fn own_port() -> Option<Port> {
    static PORT: OnceLock<Option<Port>> = OnceLock::new();
    *PORT.get_or_init(|| {
        let is_first = setting(REGISTERED).swap(1, Relaxed) == 0;
        is_first.then(|| backend::register("cupti", CuptiBackend))
    })
}

/// The CUDA part of `kernscope::init()`. With [`Detach::Never`], it subscribes at once.
///
/// It also initialises CUPTI if that is the process's NVTX tool, because CUPTI 13.0.48 crashes when
/// a library such as XLA pushes a range before then.
pub fn init() {
    let Some(port) = own_port() else { return };
    if Driver::is_inherited() {
        return;
    }
    let (options, _) = Options::current();
    if options.enabled && (options.detach == Detach::Never || discover::is_nvtx_tool_cupti()) {
        // An error is ignored here, because a session will try again and report it.
        let _ = subscription::subscribe(port);
    }
}

/// Starts and stops tracing, to see whether it can be done. No session or `measure` call may be
/// running.
pub fn try_tracing() -> Result<(), BackendError> {
    let port = own_port().ok_or("another copy of kernscope in this process is using CUPTI")?;
    CuptiBackend.start(port)?;
    CuptiBackend.stop(port);
    Ok(())
}

fn detach(libraries: &Libraries, is_idle: bool) {
    activity::close();
    failure::clear();
    match Options::current().0.detach {
        Detach::Never => {}
        Detach::Finalize if is_idle => subscription::finalize(libraries),
        Detach::Finalize | Detach::Unsubscribe => subscription::unsubscribe(&libraries.cupti),
    }
}

/// Tells a session about whatever makes its records less than they seem.
fn note_limits(libraries: &Libraries, port: Port) {
    if let Some(rate) = Alignment::current().and_then(Alignment::ticks_per_ns) {
        port.note(&format!(
            "Another profiler, such as torch.profiler, has replaced CUPTI's clock with one that \
             ticks {rate:.3} times in a nanosecond. Device times were converted at that rate."
        ));
    }
    note_unsupported(&libraries.unsupported_devices, port);
}

pub(crate) fn note_unsupported(ordinals: &[u32], port: Port) {
    for ordinal in ordinals {
        port.note(&format!(
            "CUPTI 13 can't trace device {ordinal}, whose compute capability is below 7.5. Install \
             CUPTI 12 (pip install nvidia-cuda-cupti-cu12), or set KERNSCOPE_CUPTI_PATH to it."
        ));
    }
}

impl Backend for CuptiBackend {
    fn start(&self, port: Port) -> Result<(), BackendError> {
        let (options, invalid_settings) = Options::current();
        for message in invalid_settings {
            port.note(&message);
        }
        if !options.enabled {
            return Err(Error::Disabled.into());
        }
        if Driver::is_inherited() {
            // Once the parent has called `cuInit` itself, its child can have no CUDA work to miss.
            return Err(
                if early_start::was_used() { Error::NoDevice } else { Error::Forked }.into()
            );
        }
        failure::clear();
        let libraries = match subscription::subscribe(port) {
            Ok(libraries) => libraries,
            Err(error) => return early_start::fail_or_defer(error),
        };
        streams::clear();
        let started = subscription::start_tracing(libraries, port);
        // CUPTI's own message says more than the code that the failing call returned.
        if let Err(error) = failure::start_reporting(port).and(started) {
            failure::clear();
            subscription::stop_tracing(libraries, port);
            detach(libraries, false);
            return early_start::fail_or_defer(error);
        }
        self.subscribers_changed(port);
        Ok(())
    }

    /// Only a trace has a use for event and synchronisation records, and they may slow streams down.
    fn subscribers_changed(&self, port: Port) {
        if let Some(libraries) = Libraries::usable() {
            let wanted = port.is_recording() && Options::current().0.synchronization_records;
            subscription::set_synchronization_records(&libraries.cupti, wanted);
            note_limits(libraries, port);
            metrics::set_recording(port.is_recording());
        }
    }

    fn has_one_operation_per_launch(&self) -> bool {
        true
    }

    fn flush(&self, port: Port) {
        if let Some(libraries) = Libraries::usable() {
            clock::realign(&libraries.cupti);
            flush::flush(&libraries.cupti, port, false);
            metrics::sample(libraries, port);
        }
    }

    fn wait(&self, port: Port, deadline: Instant) -> bool {
        let Some(libraries) = Libraries::usable() else { return true };
        clock::realign(&libraries.cupti);
        flush::wait_for_launches(libraries, port, deadline)
    }

    fn stop(&self, port: Port) {
        let Some(libraries) = Libraries::usable() else { return };
        metrics::set_recording(false);
        let is_idle = subscription::stop_tracing(libraries, port);
        flush::finish(&libraries.cupti, port);
        detach(libraries, is_idle);
    }

    fn in_use(&self) -> bool {
        Options::current().0.enabled && Driver::load().is_ok_and(Driver::is_in_use)
    }
}
