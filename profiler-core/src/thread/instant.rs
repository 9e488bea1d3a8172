//! Events that leave the thread's stack as it is: marks, and the two ends of a span.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use kernscope_trace::{ScopeId, SiteId, SpanKind, Value};

use super::stack::{self, Stack};
use super::{owner, range};
use crate::buffer::word;
use crate::mode::Mode;
use crate::nvtx;
use crate::runtime::{self, Maybe, Slice};
use crate::table::name::{self, Name};
use crate::value::{CArgument, Number};

runtime::section! {
    InstantCalls = 7 {
        fn mark(
            parent: ScopeId,
            site: SiteId,
            payload: Maybe<Number>,
            arguments: Slice<'_, CArgument<'_>>,
        ) {
            let arguments: Vec<_> = arguments.get().iter().map(CArgument::get).collect();
            mark(parent, site, payload.get(), &arguments);
        }
        fn start(scope: ScopeId, site: SiteId, kind: u8, payload: Maybe<Number>) -> Span {
            Span::start(scope, site, SpanKind::from_code(kind.into()), payload.get())
        }
        fn end(span: Span) { span.end() }
    }
}

/// Marks an instant of `site` under `parent`.
pub(crate) fn mark(
    parent: ScopeId,
    site: SiteId,
    payload: Option<Number>,
    arguments: &[(Name, Value<'_>)],
) {
    if let Some(runtime) = owner::foreign::<InstantCalls>() {
        let arguments: Vec<_> =
            arguments.iter().map(|&(key, value)| CArgument::new(key, value)).collect();
        return (runtime.mark)(parent, site, payload.into(), Slice::new(&arguments));
    }
    let Some(mut stack) = Stack::lock() else { return stack::count_interruption() };
    let mode = stack.mode();
    if mode.nvtx() {
        nvtx::mark(site, payload);
    }
    if let Some(events) = stack.events(mode)
        && let Some(scope) = range::child_or_count(parent, site)
        && events.admit(word::MARK, scope.0, [])
    {
        if let Some(payload) = payload {
            events.payload(payload);
        }
        for &(key, value) in arguments {
            events.argument(name::id(key), value);
        }
    }
}

/// An interval that has started on one thread, and may end on another.
#[derive(Debug, Clone, Copy)]
#[repr(C)]
pub(crate) struct Span {
    /// The recording that has its start, or 0.
    epoch: u32,
    id: u64,
    nvtx: nvtx::Started,
}

impl Span {
    /// A span that nobody was told of.
    pub const NONE: Self = Self { epoch: 0, id: 0, nvtx: nvtx::Started::NONE };

    /// Starts a span of `scope`, whose last site is `site`.
    pub fn start(scope: ScopeId, site: SiteId, kind: SpanKind, payload: Option<Number>) -> Self {
        static LAST_ID: AtomicU64 = AtomicU64::new(0);
        if let Some(runtime) = owner::foreign::<InstantCalls>() {
            return (runtime.start)(scope, site, kind as u8, payload.into());
        }
        let mut span = Self::NONE;
        let Some(mut stack) = Stack::lock() else {
            stack::count_interruption();
            return span;
        };
        let mode = stack.mode();
        // NVTX has a future's polls, and would show its life as a second call.
        if mode.nvtx() && kind == SpanKind::Movable {
            span.nvtx = nvtx::start(site, payload);
        }
        if let Some(events) = stack.events(mode) {
            span.id = LAST_ID.fetch_add(1, Relaxed);
            if events.admit(word::SPAN_START, scope.0, [span.id, kind as u64]) {
                span.epoch = mode.epoch();
                if let Some(payload) = payload {
                    events.payload(payload);
                }
            }
        }
        span
    }

    pub fn end(self) {
        if let Some(runtime) = owner::foreign::<InstantCalls>() {
            return (runtime.end)(self);
        }
        let mode = Mode::get();
        if mode.nvtx() {
            nvtx::end(self.nvtx);
        }
        if mode.recording() && mode.epoch() == self.epoch {
            let Some(stack) = Stack::lock() else { return stack::count_interruption() };
            if let Some(events) = stack.events(mode) {
                events.admit(word::SPAN_END, 0, [self.id]);
            }
        }
    }
}
