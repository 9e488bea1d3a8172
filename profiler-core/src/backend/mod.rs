//! The seam between kernscope and a runtime.
//!
//! A back end reports two things through its [`Port`]: that launch N is happening on this thread
//! now, and later that operation N ran on some device from A to B. It never handles scopes.

mod port;
pub(crate) mod queue;
pub mod raw;
pub(crate) mod registry;

use std::error::Error;
use std::time::Instant;

pub use port::{Device, Operation, Port};
pub use registry::register;

/// Why a back end can't start. The message should name the cause and the remedy.
pub type BackendError = Box<dyn Error + Send + Sync>;

/// What kernscope asks of a back end. One that reports each operation by itself, as soon as it
/// finishes, needs none of these methods.
///
/// A *listener* is a session or a `measure` call. The methods may be called from any thread, and
/// must not start a listener or register a back end.
pub trait Backend: Send + Sync + 'static {
    /// The first listener has come. An error goes into the trace, and the next listener tries again.
    fn start(&self, port: Port) -> Result<(), BackendError> {
        let _ = port;
        Ok(())
    }

    /// Reports whatever has finished, without waiting for the device. It is called on a timer, and
    /// often while a listener waits for operations.
    fn flush(&self, port: Port) {
        let _ = port;
    }

    /// Waits until all that was launched so far is reported, and says whether that was in time.
    ///
    /// kernscope itself waits for one operation from each launch, so this is needed only where a
    /// launch can have more. It is called when a session stops, and while `measure` waits.
    fn wait(&self, port: Port, deadline: Instant) -> bool {
        let _ = (port, deadline);
        true
    }

    /// The last listener is leaving, and still takes reports. This must not wait for the device.
    fn stop(&self, port: Port) {
        let _ = port;
    }

    /// Whether the program is using this runtime although [`start`](Backend::start) failed. If so,
    /// `measure` fails with that error rather than give too small a number.
    fn in_use(&self) -> bool {
        false
    }
}
