//! What the layer keeps for each live span.
//!
//! The registry's extensions cost an allocation for each span and a lock for each entry. So a span
//! takes a slot in a table, found from its ID, and uses an extension only if that slot is taken.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex, MutexGuard};

use kernscope_core::lock;
use kernscope_core::thread::keyed::Parent;
use kernscope_core::trace::{ScopeId, SiteId};
use tracing_core::Subscriber;
use tracing_core::span::Id;
use tracing_subscriber::layer::Context;
use tracing_subscriber::registry::LookupSpan;

use crate::fields::Fields;
use crate::numbers::Numbers;
use crate::work::SpanWork;

const SLOTS: usize = 4096;

/// Whatever hands a span to another thread also publishes its slot, so these need no ordering.
#[derive(Default)]
#[repr(align(64))]
pub struct Slot {
    /// The span's ID, or 0 in a free slot.
    owner: AtomicU64,
    site: AtomicU32,
    scope: AtomicU32,
    token: AtomicU32,
    has_fields: AtomicBool,
    has_work: AtomicBool,
    pub numbers: Numbers,
    fields: Mutex<Fields>,
    work: Mutex<SpanWork>,
}

impl Slot {
    #[inline]
    pub fn begin(&self, made_in: Parent, has_fields: bool) {
        self.scope.store(made_in.scope.0, Relaxed);
        self.token.store(made_in.token, Relaxed);
        self.has_fields.store(has_fields, Relaxed);
        self.has_work.store(false, Relaxed);
        self.numbers.clear();
    }

    /// Whether an entry needs no step, payload or work.
    #[inline]
    pub fn is_plain(&self) -> bool {
        self.numbers.is_empty() && !self.has_work.load(Relaxed)
    }

    pub fn set_work(&self, work: SpanWork) {
        *lock(&self.work) = work;
        self.has_work.store(true, Relaxed);
    }

    /// The span's work, if it has fields for any.
    pub fn work(&self) -> Option<MutexGuard<'_, SpanWork>> {
        self.has_work.load(Relaxed).then(|| lock(&self.work))
    }

    #[inline]
    pub fn made_in(&self) -> Parent {
        Parent { scope: ScopeId(self.scope.load(Relaxed)), token: self.token.load(Relaxed) }
    }

    #[inline]
    pub fn site(&self) -> SiteId {
        SiteId(self.site.load(Relaxed))
    }

    #[inline]
    pub fn set_site(&self, site: SiteId) {
        self.site.store(site.0, Relaxed);
    }

    /// The span's fields, if any names its scope or is an argument.
    #[inline]
    pub fn fields(&self) -> Option<MutexGuard<'_, Fields>> {
        self.has_fields.load(Relaxed).then(|| lock(&self.fields))
    }
}

pub struct Spans(Box<[Slot]>);

impl Default for Spans {
    fn default() -> Self {
        Self((0..SLOTS).map(|_| Slot::default()).collect())
    }
}

impl Spans {
    /// The registry's IDs have a small offset in their low bits, then a thread, then from bit 51 a
    /// generation. Ignoring the generation keeps a loop on one slot. If the registry changes this
    /// layout, spans collide more often, which costs only speed.
    #[inline]
    fn home(&self, id: &Id) -> &Slot {
        let id = id.into_u64();
        let thread = id >> 38 & 0x1FFF;
        &self.0[id.wrapping_add(thread * 1567) as usize % SLOTS]
    }

    /// Gives a new span a slot, which `fill` must overwrite.
    #[inline]
    pub fn insert<S>(&self, id: &Id, context: &Context<'_, S>, fill: impl FnOnce(&Slot))
    where
        S: Subscriber + for<'a> LookupSpan<'a>,
    {
        let home = self.home(id);
        if home.owner.compare_exchange(0, id.into_u64(), Acquire, Relaxed).is_ok() {
            fill(home);
        } else if let Some(span) = context.span(id) {
            let slot = Arc::new(Slot::default());
            fill(&slot);
            span.extensions_mut().replace(slot);
        }
    }

    /// Runs `work` on a span's slot. A span that is older than the layer has none.
    #[inline]
    pub fn with<S, R>(
        &self,
        id: &Id,
        context: &Context<'_, S>,
        work: impl FnOnce(&Slot) -> R,
    ) -> Option<R>
    where
        S: Subscriber + for<'a> LookupSpan<'a>,
    {
        let extension: Arc<Slot>;
        Some(work(match self.in_table(id) {
            Some(slot) => slot,
            None => {
                extension = context.span(id)?.extensions().get().cloned()?;
                &extension
            }
        }))
    }

    /// The span's slot, unless it is in an extension or the span has none.
    #[inline]
    pub fn in_table(&self, id: &Id) -> Option<&Slot> {
        Some(self.home(id)).filter(|home| home.owner.load(Relaxed) == id.into_u64())
    }

    /// Frees a closed span's slot. An extension goes with its span.
    #[inline]
    pub fn remove(&self, id: &Id) {
        if let Some(slot) = self.in_table(id) {
            slot.owner.store(0, Release);
        }
    }
}
