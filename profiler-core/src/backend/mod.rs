//! The interface between kernscope and a runtime.
//!
//! A back end reports two things through its [`Port`]: that launch N is happening on this thread
//! now, and later that operation N ran on some device from A to B. It never handles scopes.
//!
//! Everything that is public here is also public as `kernscope::backend`, and kernscope's own back
//! ends use nothing else to report.
//!
//! | Module | Job |
//! |---|---|
//! | `kinds`, `operation`, `origin` | The values that a back end reports |
//! | `catalog` | The name and state of each back end, and its devices |
//! | `subscribers` | The sessions, captures and `measure` calls that receive the reports |
//! | `port`, `dispatch` | Turn a back end's reports into events for the subscribers |
//! | `hooks`, `adapter` | The [`Backend`] trait, and how it is called safely from any copy of the SDK |
//! | `registry` | When back ends start and stop |
//! | `pending`, `wait` | Which launches still lack their operations, and waiting for them |

mod adapter;
pub(crate) mod catalog;
pub(crate) mod dispatch;
mod hooks;
mod kinds;
mod operation;
mod origin;
pub(crate) mod pending;
mod port;
pub(crate) mod registry;
pub(crate) mod subscribers;
pub(crate) mod wait;

pub use dispatch::{lost, note};
pub use hooks::Backend;
pub use kinds::{CallKind, CopyDirection, HostMemory, MemoryAction, Outcome, SyncKind};
pub use operation::{Device, Operation, SyncEvent};
pub use origin::Origin;
pub use port::{BackendError, PendingLaunch, Port};
pub use registry::{is_running, pop_library_range, push_library_range, register};

pub use crate::clock::now_ns;
use crate::table::name::{self, Name};

/// Interns the name of an API function or a stream.
///
/// Unlike [`Name::new`], it uses the budget that is reserved for back ends, so it still works after
/// a program has made too many names of its own. It takes a lock, so keep the result.
pub fn name(text: &str) -> Name {
    name::reserved(text)
}
