//! What the macros expand to.

use std::fmt;
use std::marker::PhantomData;

use kernscope_trace::{ScopeId, SiteId, Value, Work};

use crate::mode::{self, ENABLED};
use crate::table::name::Name;
use crate::table::site::{CallSite, Description, NO_SITE};
use crate::thread::fast::OpenGuard;
use crate::thread::{self, Ticket, amounts, instant};
use crate::value::{Index, Number, Payload, RunTimeName, StepNumber};
use crate::work;

/// An annotation with its run-time arguments, about to become a range, a mark or a future.
#[derive(Debug, Clone, Copy)]
#[must_use]
pub struct Annotation {
    source: Source,
    pub(crate) payload: Option<Number>,
}

#[derive(Clone, Copy)]
enum Source {
    /// It may not be registered yet. The fast path then finds no child, so it needs no check for that.
    CallSite(&'static CallSite),
    Site(SiteId),
}

impl Source {
    #[inline(always)]
    fn id_if_registered(self) -> SiteId {
        match self {
            Self::CallSite(site) => site.id_if_registered(),
            Self::Site(site) => site,
        }
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.id_if_registered().fmt(f)
    }
}

impl Annotation {
    /// Stands in under feature `off`, where arguments are checked in code that never runs.
    pub const fn unused(_: Description<'_>) -> Self {
        Self::of(NO_SITE)
    }

    /// The annotation of a macro's call site.
    #[inline(always)]
    pub fn at(site: &'static CallSite) -> Self {
        Self { source: Source::CallSite(site), payload: None }
    }

    /// The annotation of a site in the table.
    #[inline(always)]
    pub const fn of(site: SiteId) -> Self {
        Self { source: Source::Site(site), payload: None }
    }

    #[inline(always)]
    pub(crate) fn site(self) -> SiteId {
        match self.source {
            Source::CallSite(site) => site.id(),
            Source::Site(site) => site,
        }
    }

    /// Replaces the name.
    #[inline(always)]
    pub fn name(self, name: &(impl RunTimeName + ?Sized)) -> Self {
        Self { source: Source::Site(name.name_of(self.site())), ..self }
    }

    /// Adds an index.
    #[inline(always)]
    pub fn index(self, index: &(impl Index + ?Sized)) -> Self {
        Self { source: Source::Site(index.index_of(self.site())), ..self }
    }

    /// Sets the payload.
    #[inline(always)]
    pub fn payload(self, payload: &impl Payload) -> Self {
        Self { payload: Some(payload.number()), ..self }
    }

    /// Opens a range.
    #[inline(always)]
    pub fn range(self) -> Range {
        Range::new(if self.payload.is_some() && thread::observed() {
            OpenGuard::of(thread::open_child(self.site(), None, self.payload))
        } else {
            OpenGuard::open(self.source.id_if_registered(), || self.site())
        })
    }

    /// Opens a range that declares work. It calls `work` only if something listens.
    #[inline(always)]
    pub fn range_with_work(self, work: impl FnOnce() -> Work) -> Range {
        Range::new(OpenGuard::open_with_work(self.source.id_if_registered(), |scope| match scope {
            Some(scope) if self.payload.is_none() && mode::only_a_recording_wants_work() => {
                let [flops, bytes, items, data_type] = work().to_words();
                amounts::open_with_work(scope, flops, bytes, items, data_type)
            }
            _ => {
                let ticket = thread::open_child(self.site(), None, self.payload);
                // The caller makes the guard that closes it.
                std::mem::forget(Range::with_work(ticket, work));
                ticket
            }
        }))
    }

    /// Opens a step that declares work. The step may start a recording, so `work` comes after it.
    #[inline]
    pub fn step_with_work(self, number: &impl StepNumber, work: impl FnOnce() -> Work) -> Range {
        Range::with_work(thread::open_child(self.site(), Some(number.step()), self.payload), work)
    }

    /// Records a value of the counter with this annotation's name.
    #[inline]
    pub fn counter(self, value: &impl Payload) {
        if ENABLED && thread::observed() {
            amounts::counter(self.site(), value.number());
        }
    }

    /// Opens a range that is a step.
    pub fn step(self, number: &impl StepNumber) -> Range {
        let ticket = thread::open_child(self.site(), Some(number.step()), self.payload);
        Range::new(OpenGuard::of(ticket))
    }

    /// Marks an instant.
    pub fn mark(self) {
        self.mark_under(thread::current(), &[]);
    }

    /// Marks an instant under `parent`, with arguments.
    pub fn mark_under(self, parent: ScopeId, arguments: &[(Name, Value<'_>)]) {
        if ENABLED && thread::observed() {
            instant::mark(parent, self.site(), self.payload, arguments);
        }
    }
}

/// An open range, which closes when this guard is dropped.
///
/// It can't leave its thread. If it is dropped while ranges opened after it are still open, it
/// closes together with them, so they keep their paths.
#[derive(Debug)]
#[must_use = "the range closes when this guard is dropped: bind it, as in `let _range = ...`"]
pub struct Range {
    /// Empty under feature `off`.
    range: [OpenGuard; ENABLED as usize],
    not_send: PhantomData<*const ()>,
}

impl Range {
    #[inline(always)]
    const fn new(range: OpenGuard) -> Self {
        Self { range: [range; ENABLED as usize], not_send: PhantomData }
    }

    /// The guard comes first, so that the range closes if `work` panics.
    #[inline(always)]
    fn with_work(ticket: Ticket, work: impl FnOnce() -> Work) -> Self {
        let range = Self::new(OpenGuard::of(ticket));
        if let Some(scope) = ticket.scope()
            && work::is_wanted()
        {
            work::declare_for_new_range(scope, &work());
        }
        range
    }
}

/// What the macros give under feature `off`.
pub const NO_RANGE: Range = Range::new(OpenGuard::of(Ticket::NONE));

impl Drop for Range {
    #[inline(always)]
    fn drop(&mut self) {
        if ENABLED && let Some(range) = self.range.first() {
            range.close();
        }
    }
}
