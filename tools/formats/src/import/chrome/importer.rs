//! Sorts the events of a Chrome trace into a [`Trace`].
//!
//! A file doesn't say what wrote it, and its top-level keys may follow its events. So each event
//! is classified by itself, and the producer is settled at the end.

use std::mem;

use kernscope_trace::{BackendId, OriginId, Producer, StringId, ThreadId, push_argument};
use rustc_hash::FxHashMap;

use super::args::Args;
use super::begin_end::BeginEndMatcher;
use super::event::{Category, RawEvent, Slice};
use super::generic::AsyncSpans;
use super::json::Value;
use super::metadata::Metadata;
use super::onnx::OnnxRanges;
use super::processes::Processes;
use super::{kineto, memory};
use crate::import::error::Result;
use crate::import::model::{Event, EventKind, GPU, OPEN, Trace};
use crate::import::names::EMPTY;

#[derive(Default)]
pub struct Importer {
    pub trace: Trace,
    pub metadata: Metadata,
    pub processes: Processes,
    pub spans: AsyncSpans,
    pub onnx: OnnxRanges,
    /// How many events have been read.
    pub events: u64,
    /// The origin that stands for each of Proton's call stacks.
    pub proton_origins: FxHashMap<Vec<StringId>, OriginId>,
    begin_end: BeginEndMatcher,
    /// A buffer for one event's arguments.
    packed: String,
}

impl Importer {
    pub fn new() -> Self {
        Self { trace: Trace::new(Producer::Other), ..Self::default() }
    }

    pub fn event(&mut self, event: &RawEvent<'_>) -> Result<()> {
        self.events += 1;
        let order = self.events as u32;
        match event.phase.raw() {
            b"X" => {
                let start_ns = event.ts.micros_as_ns();
                let end_ns =
                    start_ns.and_then(|start| start.checked_add(event.dur.micros_as_ns()?));
                self.slice(&Slice { event, start_ns, end_ns, order })?;
            }
            b"B" => self.begin_end.begin(event, order),
            b"E" => match self.begin_end.end(event) {
                Some(ended) => ended.with_slice(|slice| self.slice(slice))?,
                None => self.trace.damaged += 1,
            },
            b"b" | b"S" => self.begin_span(event, order)?,
            b"e" | b"F" => self.end_span(event),
            b"i" | b"I" | b"n" | b"R" => match event.name.raw() {
                b"[memory]" => self.memory(event, false)?,
                b"[OutOfMemory]" => self.memory(event, true)?,
                name if kineto::is_profiler_instant(name) => {}
                _ => self.trace.skip("instants", 1),
            },
            b"M" => self.metadata.event(event, &mut self.trace),
            b"s" | b"f" if kineto::is_backward_flow(event) => self.backward_flow(event)?,
            // Other flows are arrows between events that are linked by their IDs as well.
            b"s" | b"t" | b"f" => {}
            b"C" => self.trace.skip("counters", 1),
            b"P" => self.trace.skip("samples", 1),
            // A writer may end the list with `{}`, so that every event can end with a comma.
            b"" => self.trace.damaged += u64::from(!event.name.raw().is_empty()),
            _ => self.trace.skip(&format!("phase {}", event.phase.text()), 1),
        }
        Ok(())
    }

    fn slice(&mut self, slice: &Slice<'_>) -> Result<()> {
        let category = Category::of(slice.event.category);
        if self.is_kinetos(category, slice.event) {
            self.metadata.is_kineto = true;
            return self.kineto_slice(category, slice);
        }
        if category != Category::Kernel {
            return self.generic_scope(slice);
        }
        match slice.event.args.fields(["call_stack", "block_x"]) {
            [call_stack @ Value::Nested(_), _] => self.proton_kernel(slice, call_stack),
            [_, Value::Text(_) | Value::Bare(_)] => self.onnx_kernel(slice),
            _ if slice.event.phase.raw() == b"X" => self.op(category, slice),
            // `tracing-chrome` writes `B` and `E` events, with a module's name as their category.
            _ => self.generic_scope(slice),
        }
    }

    /// Any producer may use a category such as `runtime`, so most need more evidence.
    fn is_kinetos(&self, category: Category, event: &RawEvent<'_>) -> bool {
        let has_kinetos_id = || {
            let ids = event.args.fields(["correlation", "External id", "external id"]);
            ids.iter().any(|id| !id.raw().is_empty())
        };
        self.metadata.is_kineto
            || event.file.raw().is_empty()
                && category != Category::Other
                && (Category::is_only_kinetos(event.category) || has_kinetos_id())
    }

    /// Adds a host event, or counts it as damaged if it has no usable time. A `B` may stay open,
    /// but an `X` must have a duration, except for a call, which is still a launch without one.
    pub fn push(&mut self, slice: &Slice<'_>, name: &str, kind: EventKind) -> Result<()> {
        let end_ns = match (slice.event.phase.raw(), kind) {
            (b"X", EventKind::Call { .. }) => slice.end_ns.or(slice.start_ns),
            (b"X", _) => slice.end_ns,
            _ => slice.end_ns.or(Some(OPEN)),
        };
        let Some((start_ns, end_ns)) = slice.start_ns.zip(end_ns) else {
            self.trace.damaged += 1;
            return Ok(());
        };
        let (name, thread) = (self.trace.names.intern(name)?, self.thread(slice.event)?);
        self.trace.push_ordered(thread, Event { start_ns, end_ns, name, order: slice.order, kind });
        Ok(())
    }

    pub fn thread(&mut self, event: &RawEvent<'_>) -> Result<ThreadId> {
        self.processes.thread(event, &mut self.trace)
    }

    /// Interns the members of `args` that `is_wanted` accepts.
    pub fn arguments(
        &mut self,
        args: Args<'_>,
        mut is_wanted: impl FnMut(&[u8], Value<'_>) -> bool,
    ) -> Result<StringId> {
        self.packed.clear();
        args.members(|key, value| {
            if is_wanted(key, value) {
                push_argument(&mut self.packed, &Value::Text(key).text(), &value.on_one_line());
            }
        });
        if self.packed.is_empty() { Ok(EMPTY) } else { self.trace.arguments(&self.packed) }
    }

    /// The back end that an event of `kernscope export` names.
    pub fn backend(&mut self, source: Value<'_>) -> Result<BackendId> {
        if source.raw().is_empty() { Ok(GPU) } else { self.trace.backend(&source.text()) }
    }

    pub fn finish(mut self) -> Result<Trace> {
        for open_event in mem::take(&mut self.begin_end).into_open() {
            open_event.with_slice(|slice| self.slice(slice))?;
        }
        let Self { mut trace, metadata, processes, .. } = self;
        if metadata.is_kineto || metadata.producer == Producer::Proton {
            kineto::skip_generic_scopes(&mut trace, &[]);
            kineto::skip_unidentified_threads(&mut trace);
        } else if metadata.producer == Producer::OnnxRuntime {
            kineto::skip_generic_scopes(&mut trace, &["Session", "Node", "Api"]);
        }
        processes.finish(&mut trace)?;
        metadata.apply(&mut trace);
        kineto::forget_zeroed_times(&mut trace);
        memory::pair_by_size(&mut trace.memory);
        Ok(trace)
    }
}
