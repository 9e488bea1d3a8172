//! Collects the launches of one closure and waits for their operations.
//!
//! Each call is a subscriber with its own copy of the records that concern it, so calls disturb
//! neither each other nor a session. A call has a token, which a [`Scope`](crate::Scope) taken inside
//! it carries to other threads. A launch belongs to the call if its thread holds that token.

mod call;
mod collected;
mod collector;
mod entry;
mod error;

pub use self::collected::Collected;
pub(crate) use self::entry::{MeasureCalls, MeasuredWorkCalls};
pub use self::entry::{OpenCall, collect, keep_running};
pub use self::error::{MeasureError, iterations_differ};
