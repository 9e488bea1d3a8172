//! Mirrors annotations to NVTX, for Nsight and other tools.
//!
//! A thread's pushed NVTX ranges are always the path of its current scope. So entering a
//! handed-over scope reopens its ranges, and leaves those that the work is no part of.

#[cfg(not(feature = "nvtx-sdk"))]
mod client;
#[cfg(feature = "nvtx-sdk")]
#[path = "sdk.rs"]
mod client;
mod event;
mod registry;

use std::sync::Once;

use kernscope_trace::{ScopeId, SiteId};

use self::event::{Event, Handle};
use crate::table::scope;
use crate::value::Number;
use crate::{ENABLED, mode, os};

/// Looks for a tool, once. Every thread calls this before its first annotation.
pub(crate) fn initialize() {
    static LOOKED: Once = Once::new();
    if ENABLED && !os::is_forked_child() {
        LOOKED.call_once(|| {
            if client::connect() {
                mode::enable_nvtx();
            }
        });
    }
}

/// Pops and pushes ranges to get from one scope to another. The innermost gets the payload.
pub(crate) fn switch(from: ScopeId, to: ScopeId, payload: Option<Number>) {
    let shared = scope::common_ancestor(from, to);
    let mut leaving = from;
    while leaving != shared {
        if let Some(site) = registry::existing(scope::site(leaving)) {
            client::pop(site.domain);
        }
        leaving = scope::parent(leaving);
    }
    for entering in scope::descent(shared, to) {
        if let Some(site) = registry::get(scope::site(entering)) {
            client::push(site.domain, &Event::new(site, payload.filter(|_| entering == to)));
        }
    }
}

pub(crate) fn mark(site: SiteId, payload: Option<Number>) {
    if let Some(site) = registry::get(site) {
        client::mark(site.domain, &Event::new(site, payload));
    }
}

/// A start/end range that is open.
#[derive(Debug)]
pub(crate) struct Started(Option<(Handle, u64)>);

pub(crate) fn start(site: SiteId, payload: Option<Number>) -> Started {
    let start = |site: &registry::Registered| {
        (site.domain, client::start(site.domain, &Event::new(site, payload)))
    };
    Started(registry::get(site).map(start))
}

pub(crate) fn end(started: Started) {
    if let Some((domain, id)) = started.0 {
        client::end(domain, id);
    }
}
