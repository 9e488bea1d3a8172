//! The events of any Chrome trace: slices become host scopes, and async events become spans.

use kernscope_trace::{Producer, StringId, ThreadId};
use rustc_hash::FxHashMap;

use super::event::{self, RawEvent, Slice};
use super::importer::Importer;
use super::json::Value;
use crate::import::error::Result;
use crate::import::limits;
use crate::import::model::{Event, EventKind, Location, LocationId, OPEN, SpanPathId};

/// The async events that have begun and not ended, by process and ID, outermost first.
#[derive(Default)]
pub struct AsyncSpans(FxHashMap<(u64, u64), Vec<OpenSpan>>);

struct OpenSpan {
    name: StringId,
    path: SpanPathId,
    thread: ThreadId,
    /// Its index among the thread's events.
    index: usize,
}

impl Importer {
    pub fn generic_scope(&mut self, slice: &Slice<'_>) -> Result<()> {
        let event = slice.event;
        let name = event.name.text();
        match (event.category.raw(), event.pid.raw()) {
            (b"Node" | b"Session", _) if self.is_onnx_range(&name) => {
                return self.onnx_range(slice);
            }
            (b"scope" | b"metric", _) if super::proton::is_scope(event) => {
                return self.proton_scope(slice);
            }
            // VizTracer's "function entry and exit".
            (b"fee" | b"FEE", _) => {
                self.metadata.producer = Producer::VizTracer;
                if let Some((function, file, line)) = split_python_location(&name) {
                    let location = self.location(event.category, file, line)?;
                    return self.push_scope(slice, function, location);
                }
            }
            // PyTorch's profiler before Kineto. Its device times are of operators, and they nest.
            (_, b"CPU functions" | b"CPU Functions") => self.metadata.producer = Producer::PyTorch,
            (_, b"CUDA functions" | b"CUDA Functions") => {
                self.trace.skip("CUDA functions", 1);
                return Ok(());
            }
            _ => {}
        }
        let location = self.location_of(event)?;
        self.push_scope(slice, &name, location)
    }

    pub fn push_scope(
        &mut self,
        slice: &Slice<'_>,
        name: &str,
        location: LocationId,
    ) -> Result<()> {
        let arguments = self.arguments(slice.event.args, |_, _| true)?;
        self.push(slice, name, EventKind::Scope { location, arguments })
    }

    /// The event's category, and its file and line if `tracing-chrome` wrote it.
    pub fn location_of(&mut self, event: &RawEvent<'_>) -> Result<LocationId> {
        if !event.file.raw().is_empty() {
            self.metadata.producer = Producer::TracingChrome;
        }
        self.location(event.category, &event.file.text(), event.line.int().unwrap_or(0))
    }

    fn location(&mut self, category: Value<'_>, file: &str, line: u32) -> Result<LocationId> {
        let names = &mut self.trace.names;
        let (category, file) = (names.intern(&category.text())?, names.intern(file)?);
        self.trace.location(Location { category, file, line, ..Location::default() })
    }

    /// Async events that share an ID nest, whichever threads they are on.
    pub fn begin_span(&mut self, event: &RawEvent<'_>, order: u32) -> Result<()> {
        let Some(start_ns) = event.ts.micros_as_ns() else {
            self.trace.damaged += 1;
            return Ok(());
        };
        let (location, thread) = (self.location_of(event)?, self.thread(event)?);
        let name = self.trace.names.intern(&event.name.text())?;
        let open = self.spans.0.entry(span_key(event)).or_default();
        let parent = open.last().map(|span| span.path);
        let parent = parent.filter(|&path| self.trace.span_depth(path) < limits::RANGE_DEPTH);
        let path = self.trace.span_path(parent.unwrap_or(SpanPathId::ROOT), name, location)?;
        let index = self.trace.threads[thread.index()].events.len();
        open.push(OpenSpan { name, path, thread, index });
        let kind = EventKind::Span(path);
        self.trace.push_ordered(thread, Event { start_ns, end_ns: OPEN, name, order, kind });
        Ok(())
    }

    /// Ends the innermost span of the event's name, or else the innermost. An end without a
    /// beginning is that of a span that began before the recording.
    pub fn end_span(&mut self, event: &RawEvent<'_>) {
        let key = span_key(event);
        let Some(open) = self.spans.0.get_mut(&key) else { return };
        let name = self.trace.names.find(&event.name.text());
        let mut inner_first = open.iter().rev().take(limits::RANGE_DEPTH);
        let depth = inner_first.position(|span| Some(span.name) == name).unwrap_or(0);
        let span = open.remove(open.len() - 1 - depth);
        if open.is_empty() {
            self.spans.0.remove(&key);
        }
        let begun = &mut self.trace.threads[span.thread.index()].events[span.index];
        begun.end_ns = event.ts.micros_as_ns().map_or(OPEN, |end_ns| end_ns.max(begun.start_ns));
    }
}

fn span_key(event: &RawEvent<'_>) -> (u64, u64) {
    // `id2` is `{"local": ID}` or `{"global": ID}`.
    match event.id.fields(["local", "global"]) {
        [Value::Absent, Value::Absent] => (event::id(event.pid), event::id(event.id)),
        [Value::Absent, global] => (u64::MAX, event::id(global)),
        [local, _] => (event::id(event.pid), event::id(local)),
    }
}

/// Splits `train (/home/me/model.py:12)` into the function, the file and the line.
fn split_python_location(name: &str) -> Option<(&str, &str, u32)> {
    let (function, location) = name.strip_suffix(')')?.split_once(" (")?;
    let (file, line) = location.rsplit_once(':')?;
    Some((function, file, line.parse().ok()?))
}
