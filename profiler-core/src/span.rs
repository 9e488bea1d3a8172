//! Intervals that may end on another thread.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use kernscope_trace::{ScopeId, SpanKind};

use crate::annotation::Annotation;
use crate::buffer::word;
use crate::mode::Mode;
use crate::thread::{emit, lane, stack};
use crate::{ENABLED, Scope, nvtx};

/// A range that ends when this handle is dropped, on whichever thread has it.
///
/// It makes no scope current, so launches don't fall under it unless its
/// [`scope`](MovableRange::scope) is entered. A report shows it as time alive, not as host time.
#[derive(Debug)]
#[must_use = "the range ends when this handle is dropped"]
pub struct MovableRange {
    scope: ScopeId,
    /// The recording that has its start, and its ID there.
    recorded: Option<(u32, u64)>,
    nvtx: Option<nvtx::Started>,
}

/// What the macro gives under feature `off`.
pub const NO_MOVABLE_RANGE: MovableRange =
    MovableRange { scope: ScopeId::ROOT, recorded: None, nvtx: None };

impl MovableRange {
    pub(crate) fn start(annotation: Annotation, kind: SpanKind) -> Self {
        Self::start_under(stack::current(), annotation, kind)
    }

    pub(crate) fn start_under(parent: ScopeId, annotation: Annotation, kind: SpanKind) -> Self {
        static LAST_ID: AtomicU64 = AtomicU64::new(0);
        let mut range = Self { scope: parent, recorded: None, nvtx: None };
        let Some(scope) = stack::child_or_count(parent, annotation.site()) else { return range };
        range.scope = scope;
        lane::with(|lane| {
            let mode = Mode::get();
            // NVTX has a future's polls, and would show its life as a second call.
            if mode.nvtx() && kind == SpanKind::Movable {
                range.nvtx = Some(nvtx::start(annotation.site(), annotation.payload));
            }
            if mode.recording() {
                let id = LAST_ID.fetch_add(1, Relaxed);
                if emit::event(lane, mode.epoch(), word::SPAN_START, scope.0, [id, kind as u64]) {
                    range.recorded = Some((mode.epoch(), id));
                    if let Some(payload) = annotation.payload.filter(|_| kind == SpanKind::Movable)
                    {
                        emit::payload(lane, payload);
                    }
                }
            }
        });
        range
    }

    /// The range's scope, for the threads that work on it to enter.
    pub fn scope(&self) -> Scope {
        Scope::from_id(self.scope)
    }

    /// Ends the range, as dropping it does.
    pub fn end(self) {}

    fn finish(&mut self) {
        let mode = Mode::get();
        if let Some(started) = self.nvtx.take().filter(|_| mode.nvtx()) {
            nvtx::end(started);
        }
        if let Some((epoch, id)) = self.recorded.filter(|&(epoch, _)| epoch == mode.epoch()) {
            lane::with(|lane| emit::event(lane, epoch, word::SPAN_END, 0, [id]));
        }
    }
}

impl Drop for MovableRange {
    #[inline]
    fn drop(&mut self) {
        if ENABLED {
            self.finish();
        }
    }
}
