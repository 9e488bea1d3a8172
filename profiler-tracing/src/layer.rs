//! The layer and its options.

use std::fmt;

use kernscope_core::table::scope;
use kernscope_core::thread::keyed::{self, Parent};
use kernscope_core::trace::ScopeId;
use kernscope_core::{Annotation, ENABLED, step, thread};
use tracing_core::span::{Attributes, Id, Record};
use tracing_core::{Event, Subscriber};
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::registry::LookupSpan;

use crate::call_site::CallSites;
use crate::fields::{FieldOptions, Fields};
use crate::numbers::Numbers;
use crate::spans::{Slot, Spans};
use crate::work::SpanWork;

/// A `tracing_subscriber` layer that makes a scope of every span.
///
/// Each entry of a span is one call of its scope. That scope is under the thread's current one or,
/// if the thread has none, under the one that the span was made in.
///
/// | Field | Gives |
/// |---|---|
/// | `color` | the colour: a CSS name, `"#76B900"` or `0x76B900` |
/// | `category` | the NVTX category |
/// | `payload` | a number or a `bool` to store with each entry |
/// | `step` | the number of the step that the span is |
/// | `flops`, `bytes`, `items` | the work that the span stands for. It counts once, however often the span is entered |
/// | `dtype` | the type of the FLOPs, as a string such as `"bf16"` |
///
/// A `target:` other than the module's path is the NVTX domain.
///
/// The layer filters nothing, and does nothing under feature `off`.
#[derive(Default)]
#[must_use = "a layer does nothing until it is added to a subscriber"]
pub struct TracingLayer {
    options: FieldOptions,
    marks: bool,
    creation_scope: bool,
    work_per_entry: bool,
    call_sites: CallSites,
    spans: Spans,
}

impl TracingLayer {
    /// Adds a field that tells instances apart: with `"i"`, `info_span!("layer", i = 3)` is
    /// `layer[3]`. A span with several reads `layer[3,q]`, in the order of its fields.
    ///
    /// A call site may have 4,096 distinct indices. Later ones read `layer[*]`.
    pub fn with_index_field(mut self, field: impl Into<String>) -> Self {
        self.options.index.push(field.into());
        self
    }

    /// Names the field that makes a span a step, in place of `step`. With `""`, none does.
    pub fn with_step_field(mut self, field: impl Into<String>) -> Self {
        self.options.step = field.into();
        self
    }

    /// Records all other fields as arguments of each entry. They add no scopes, however many values
    /// they take. Off by default, since values cost time to format and may be private.
    pub fn with_arguments(mut self, keep: bool) -> Self {
        self.options.arguments = keep;
        self
    }

    /// Makes a mark of every event, with the event's name and its message as an argument. Off by
    /// default.
    pub fn with_marks(mut self, mark: bool) -> Self {
        self.marks = mark;
        self
    }

    /// Always nests a span under the scope that it was made in, or under its `parent:`, whatever
    /// is current when it is entered. Off by default.
    pub fn with_creation_scope(mut self, always: bool) -> Self {
        self.creation_scope = always;
        self
    }

    /// Takes the fields `flops`, `bytes` and `items` as declared work. On by default. Turn it off if
    /// the program uses those names for something else.
    pub fn with_work(mut self, declare: bool) -> Self {
        self.options.work = declare;
        self
    }

    /// Counts a span's work at each entry, for a span that is made once and entered for every call.
    /// Off by default, since a future enters its span at each poll.
    pub fn with_work_per_entry(mut self, each: bool) -> Self {
        self.work_per_entry = each;
        self
    }

    /// What a span that is entered now nests under.
    #[inline(always)]
    fn parent_of(&self, slot: &Slot) -> Parent {
        match keyed::current() {
            scope if scope == ScopeId::ROOT || self.creation_scope => slot.made_in(),
            scope => Parent { scope, token: 0 },
        }
    }

    /// Enters any span: one with a step, a payload, work or arguments, or with no slot in the table.
    #[inline(never)]
    fn enter_with_fields<S>(&self, id: &Id, context: &Context<'_, S>)
    where
        S: Subscriber + for<'a> LookupSpan<'a>,
    {
        let key = id.into_u64();
        let entered = self.spans.with(id, context, |slot| self.enter_slot(key, slot));
        // A layer that was loaded into a running program meets spans that were made before it.
        if entered.is_none()
            && let Some(metadata) = context.metadata(id)
        {
            let slot = Slot::default();
            slot.begin(Parent::current(), false);
            slot.set_site(self.call_sites.get(metadata, &self.options).plain);
            self.enter_slot(key, &slot);
        }
    }

    fn enter_slot(&self, key: u64, slot: &Slot) {
        let (step, payload) = (slot.numbers.step(), slot.numbers.payload());
        let ticket = keyed::open(key, self.parent_of(slot), slot.site(), step, payload);
        if let Some((mut work, scope)) = slot.work().zip(ticket.scope()) {
            work.enter(scope, self.work_per_entry);
        }
        if self.options.arguments
            && thread::recording()
            && let Some(fields) = slot.fields()
        {
            fields.arguments().for_each(|(key, value)| thread::argument(ticket, key, value));
        }
    }

    /// The parent that is inside the span `parent`, or outside every scope.
    fn inside<S>(&self, parent: Option<Id>, context: &Context<'_, S>) -> Parent
    where
        S: Subscriber + for<'a> LookupSpan<'a>,
    {
        let inside = |id: Id| {
            if let Some(scope) = keyed::scope_of(id.into_u64()) {
                return Some(Parent { scope, ..Parent::current() });
            }
            let (made_in, site) =
                self.spans.with(&id, context, |slot| (slot.made_in(), slot.site()))?;
            let scope = scope::child(made_in.scope, site).unwrap_or(made_in.scope);
            Some(Parent { scope, ..made_in })
        };
        parent.and_then(inside).unwrap_or_default()
    }
}

impl<S> Layer<S> for TracingLayer
where
    S: Subscriber + for<'a> LookupSpan<'a>,
{
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        if !ENABLED {
            return;
        }
        let call_site = self.call_sites.get(attributes.metadata(), &self.options);
        let made_in = if attributes.is_contextual() {
            Parent::current()
        } else {
            // This passes over the ancestors that the layer's own filter hides.
            let parent = context.span(id).and_then(|span| span.parent()).map(|span| span.id());
            self.inside(parent, &context)
        };
        self.spans.insert(id, &context, |slot| {
            slot.begin(made_in, call_site.has_fields);
            if call_site.has_numbers {
                attributes.record(&mut slot.numbers.visitor(&call_site.roles));
            }
            if let Some(fields) = call_site.work {
                let mut work = SpanWork::default();
                work.record(fields, false, |visitor| attributes.record(visitor));
                slot.set_work(work);
            }
            slot.set_site(slot.fields().map_or(call_site.plain, |mut fields| {
                fields.reset(call_site);
                attributes.record(&mut *fields);
                fields.site(call_site)
            }));
        });
    }

    fn on_record(&self, id: &Id, values: &Record<'_>, context: Context<'_, S>) {
        if !ENABLED {
            return;
        }
        let Some(metadata) = context.metadata(id) else { return };
        let call_site = self.call_sites.get(metadata, &self.options);
        self.spans.with(id, &context, |slot| {
            let step = slot.numbers.step();
            values.record(&mut slot.numbers.visitor(&call_site.roles));
            if let Some(number) = step.filter(|_| slot.numbers.step() != step) {
                step::closed(number);
            }
            if let Some((mut work, fields)) = slot.work().zip(call_site.work) {
                // Between entries that each count, a new value is for the next one.
                let replace = !self.work_per_entry || keyed::scope_of(id.into_u64()).is_some();
                work.record(fields, replace, |visitor| values.record(visitor));
            }
            if let Some(mut fields) = slot.fields() {
                values.record(&mut *fields);
                slot.set_site(fields.site(call_site));
            }
        });
    }

    fn on_enter(&self, id: &Id, context: Context<'_, S>) {
        if !ENABLED {
            return;
        }
        match self.spans.in_table(id) {
            // With constant arguments, this compiles to the few branches that a plain span needs.
            Some(slot) if slot.is_plain() && !self.options.arguments => {
                keyed::open(id.into_u64(), self.parent_of(slot), slot.site(), None, None);
            }
            _ => self.enter_with_fields(id, &context),
        }
    }

    fn on_exit(&self, id: &Id, _: Context<'_, S>) {
        if ENABLED {
            keyed::close(id.into_u64());
        }
    }

    fn on_close(&self, id: Id, context: Context<'_, S>) {
        if ENABLED {
            if let Some(Some(number)) = self.spans.with(&id, &context, |slot| slot.numbers.step()) {
                step::closed(number);
            }
            self.spans.remove(&id);
        }
    }

    fn on_event(&self, event: &Event<'_>, context: Context<'_, S>) {
        if !(ENABLED && self.marks && thread::observed()) {
            return;
        }
        let call_site = self.call_sites.get(event.metadata(), &self.options);
        let mut fields = Fields::default();
        fields.reset(call_site);
        event.record(&mut fields);
        let numbers = Numbers::default();
        event.record(&mut numbers.visitor(&call_site.roles));
        let parent = match event.parent() {
            _ if event.is_contextual() => keyed::current(),
            // As in `tracing`'s own layers, a parent that the filter hides is none.
            parent => self.inside(parent.cloned(), &context).scope,
        };
        let mark = Annotation::of(fields.site(call_site));
        let mark = numbers.payload().map_or(mark, |payload| mark.payload(&payload));
        mark.mark_under(parent, &fields.arguments().collect::<Vec<_>>());
    }
}

impl fmt::Debug for TracingLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TracingLayer")
            .field("fields", &self.options)
            .field("marks", &self.marks)
            .field("creation_scope", &self.creation_scope)
            .field("work_per_entry", &self.work_per_entry)
            .finish_non_exhaustive()
    }
}
