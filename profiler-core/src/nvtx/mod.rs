//! Mirrors annotations to NVTX, for Nsight and other tools.
//!
//! A thread's pushed NVTX ranges are always the path of its current scope. So entering a
//! handed-over scope reopens its ranges, and leaves those that the work is no part of.

#[cfg(not(feature = "nvtx-sdk"))]
mod client;
#[cfg(feature = "nvtx-sdk")]
#[path = "sdk.rs"]
mod client;
mod cupti;
mod event;
mod registry;

use std::sync::Once;

use kernscope_trace::{ScopeId, SiteId};

use self::event::Handle;
use crate::table::scope;
use crate::value::Number;
use crate::{fork, injection, mode};

/// Looks for a tool, once. Every thread calls this before its first annotation.
pub(crate) fn initialize() {
    static LOOKED: Once = Once::new();
    if mode::ENABLED && !fork::is_forked_child() {
        LOOKED.call_once(|| {
            if !is_tool_ours() && !cupti::would_crash() && client::connect() {
                mode::enable_nvtx();
            }
        });
    }
}

/// Whether the tool is the library of `kernscope run`, which shares our runtime and so has our ranges.
fn is_tool_ours() -> bool {
    let ours = std::env::var_os(injection::LIBRARY_VARIABLE);
    ours.is_some() && ours == std::env::var_os("NVTX_INJECTION64_PATH")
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
            client::push(site.domain, &site.event(payload.filter(|_| entering == to)));
        }
    }
}

pub(crate) fn mark(site: SiteId, payload: Option<Number>) {
    if let Some(site) = registry::get(site) {
        client::mark(site.domain, &site.event(payload));
    }
}

/// A start/end range, which is open if a tool took its start.
#[derive(Debug, Clone, Copy)]
#[repr(C)]
pub(crate) struct Started {
    is_open: bool,
    domain: Handle,
    id: u64,
}

impl Started {
    pub const NONE: Self = Self { is_open: false, domain: 0, id: 0 };
}

pub(crate) fn start(site: SiteId, payload: Option<Number>) -> Started {
    let Some(site) = registry::get(site) else { return Started::NONE };
    let id = client::start(site.domain, &site.event(payload));
    Started { is_open: true, domain: site.domain, id }
}

pub(crate) fn end(started: Started) {
    if started.is_open {
        client::end(started.domain, started.id);
    }
}
