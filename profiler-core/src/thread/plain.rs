//! Ranges with no arguments and with the general path inlined, for the NVTX tool.
//!
//! The tool's ranges are nearly always recorded, so they gain nothing from the fast path. And it is a
//! shared library, in which each function that looks the thread's state up pays for a call.

use kernscope_trace::SiteId;

use super::opening::{Opening, Ticket};
use super::{owner, range};

/// Opens a range of `site` under the current scope.
#[inline(always)]
pub fn open(site: SiteId) -> Ticket {
    // The lookup always misses in a copy of the SDK that forwards.
    match owner::state().position().cursor().child(site) {
        Some(child) => range::open(Opening { scope: child.scope(), ..Opening::default() }),
        None => range::open_child(site, None, None),
    }
}

/// Closes the range of `ticket`, if it is open on the calling thread.
#[inline(always)]
pub fn close(ticket: Ticket) {
    range::close_inline(ticket);
}
