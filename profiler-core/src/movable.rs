//! Intervals that may end on another thread.

use kernscope_trace::{ScopeId, SiteId, SpanKind, Work};

use crate::annotation::Annotation;
use crate::mode::ENABLED;
use crate::scope::Scope;
use crate::thread;
use crate::thread::instant::Span;
use crate::value::Number;
use crate::work;

/// A range that ends when this handle is dropped, on whichever thread has it.
///
/// It makes no scope current, so launches don't fall under it unless its
/// [`scope`](MovableRange::scope) is entered. A report shows it as time alive, not as host time.
#[derive(Debug)]
#[must_use = "the range ends when this handle is dropped"]
pub struct MovableRange {
    scope: ScopeId,
    span: Span,
}

/// What the macro gives under feature `off`.
pub const NO_MOVABLE_RANGE: MovableRange = MovableRange { scope: ScopeId::ROOT, span: Span::NONE };

impl Annotation {
    /// Starts a range that may end on any thread.
    pub fn start(self) -> MovableRange {
        MovableRange::start(thread::current(), self.site(), SpanKind::Movable, self.payload)
    }

    /// Starts such a range with declared work. It calls `work` only if something listens.
    pub fn start_with_work(self, work: impl FnOnce() -> Work) -> MovableRange {
        let range = self.start();
        // Where the table had no room, the range has its parent's scope.
        if work::is_wanted() && range.scope != thread::current() {
            work::declare(range.scope, &work());
        }
        range
    }
}

impl MovableRange {
    /// If the table has no room for the scope, the range has its parent's and is not recorded.
    pub(crate) fn start(
        parent: ScopeId,
        site: SiteId,
        kind: SpanKind,
        payload: Option<Number>,
    ) -> Self {
        match thread::child_or_count(parent, site) {
            Some(scope) => Self { scope, span: Span::start(scope, site, kind, payload) },
            None => Self { scope: parent, span: Span::NONE },
        }
    }

    /// The range's scope, for the threads that work on it to enter.
    pub fn scope(&self) -> Scope {
        Scope::from_id(self.scope)
    }

    /// Ends the range, as dropping it does.
    pub fn end(self) {}
}

impl Drop for MovableRange {
    #[inline]
    fn drop(&mut self) {
        if ENABLED {
            self.span.end();
        }
    }
}
