//! The host events of PyTorch's profiler, Kineto.

use std::collections::BTreeMap;

use kernscope_trace::{Outcome, StringId};

use super::event::{self, Category, RawEvent, Slice};
use super::importer::Importer;
use crate::import::error::Result;
use crate::import::model::{EventKind, GPU, LocationId, Pass, Thread, Trace};
use crate::import::names::EMPTY;
use crate::import::{api, python};

const STEP: &str = "ProfilerStep";

/// Whether an argument identifies an event or describes its thread, and so says nothing of an
/// operator's work.
#[inline]
fn is_bookkeeping(key: &[u8]) -> bool {
    // `kernscope export` adds `scope`.
    matches!(
        key,
        b"scope"
            | b"External id"
            | b"Record function id"
            | b"Ev Idx"
            | b"Sequence number"
            | b"Fwd thread id"
            | b"Profiler Event Index"
            | b"Python id"
            | b"Python parent id"
            | b"Python module id"
            | b"Python thread"
            | b"Trace name"
            | b"Trace iteration"
            | b"Device"
    )
}

/// Whether an instant of this name only marks the start or the end of the recording.
pub fn is_profiler_instant(name: &[u8]) -> bool {
    name.starts_with(b"Iteration Start") || name == b"Record Window End"
}

/// Whether the event is one end of an arrow from a forward operator to its backward operator.
pub fn is_backward_flow(event: &RawEvent<'_>) -> bool {
    matches!(event.category.raw(), b"fwdbwd" | b"forward_backward")
}

impl Importer {
    pub fn kineto_slice(&mut self, category: Category, slice: &Slice<'_>) -> Result<()> {
        match category {
            Category::Kernel | Category::Copy | Category::Memset => self.op(category, slice),
            Category::Sync | Category::EventRecord => self.sync(category, slice),
            Category::Call => self.call(slice),
            Category::Annotation => self.annotation(slice),
            Category::Operator => self.operator(slice),
            Category::Python => self.python_call(slice),
            Category::Other => {
                skip(&mut self.trace, &slice.event.category.text(), 1);
                Ok(())
            }
        }
    }

    fn annotation(&mut self, slice: &Slice<'_>) -> Result<()> {
        let name = slice.event.name.text();
        if let Some(number) = step_number(&name) {
            return self.push(slice, STEP, EventKind::Step(number));
        }
        // `kernscope export` marks a step with an argument.
        let step = slice.event.args.fields(["step"])[0].int();
        self.push(slice, &name, step.map_or(EventKind::SCOPE, EventKind::Step))
    }

    fn operator(&mut self, slice: &Slice<'_>) -> Result<()> {
        let name = slice.event.name.text();
        if let Some(number) = step_number(&name) {
            return self.push(slice, STEP, EventKind::OperatorStep(number));
        }
        let (mut sequence, mut is_backward) = (None, false);
        let arguments = self.arguments(slice.event.args, |key, value| {
            match key {
                b"Sequence number" => sequence = value.int::<u64>(),
                b"Fwd thread id" => is_backward = value.int::<u64>().is_some_and(|id| id != 0),
                _ => {}
            }
            !is_bookkeeping(key)
        })?;
        let pass = if is_backward { Pass::Backward } else { Pass::Forward };
        let pass = sequence.map(|number| pass(number as u32));
        self.push(slice, &name, EventKind::Operator { arguments, pass })
    }

    /// A module's call is an operator too.
    fn python_call(&mut self, slice: &Slice<'_>) -> Result<()> {
        let name = slice.event.name.text();
        if name.starts_with(python::MODULE_PREFIX) && slice.device_time().is_some() {
            self.operator(slice)?;
        }
        self.push(slice, python::without_receiver(&name), EventKind::PythonCall)
    }

    pub fn backward_flow(&mut self, event: &RawEvent<'_>) -> Result<()> {
        if let Some(time_ns) = event.ts.micros_as_ns() {
            let (id, at_forward) = (event::id(event.id), event.phase.raw() == b"s");
            let thread = self.thread(event)?;
            self.trace.push(thread, (time_ns, time_ns), EMPTY, EventKind::Flow { id, at_forward });
        }
        Ok(())
    }

    fn call(&mut self, slice: &Slice<'_>) -> Result<()> {
        let name = slice.event.name.text();
        // ROCm's calls have CUDA's category. Other devices have their own, such as `xpu_runtime`.
        let source = match slice.event.category.raw().strip_suffix(b"_runtime") {
            _ if name.starts_with("hip") => Some(&b"roctracer"[..]),
            vendor => vendor.filter(|&vendor| vendor != b"cuda"),
        };
        let known = &mut self.trace.sources[GPU.index()];
        if let Some(source) = source.filter(|_| known == "cupti") {
            *known = String::from_utf8_lossy(source).into();
        }
        let [correlation, source] = slice.event.args.fields(["correlation", "source"]);
        let call = EventKind::Call {
            backend: self.backend(source)?,
            correlation: correlation.int().unwrap_or_else(|| self.trace.synthetic_correlation()),
            kind: api::kind(&name),
            outcome: Outcome::Done,
        };
        self.push(slice, &name, call)
    }
}

fn step_number(name: &str) -> Option<u64> {
    name.strip_prefix(STEP)?.strip_prefix('#')?.parse().ok()
}

/// Counts slices that are not read, unless they only repeat others: the span of the whole
/// recording, and annotations that are projected onto a device.
fn skip(trace: &mut Trace, category: &str, count: u64) {
    let is_projection = category.ends_with("_user_annotation") || category.ends_with("_ANNOTATION");
    if category.is_empty() {
        trace.skip("no category", count);
    } else if category != "Trace" && !is_projection {
        trace.skip(category, count);
    }
}

/// Removes the slices that were taken for plain scopes, in a file whose producer has no such thing
/// outside the `known` categories. They may be device operations. Only they have a location.
pub fn skip_generic_scopes(trace: &mut Trace, known: &[&str]) {
    let mut counts: BTreeMap<StringId, u64> = BTreeMap::new();
    for thread in &mut trace.threads {
        thread.events.retain(|event| match event.kind {
            EventKind::Scope { location, .. } if location != LocationId::NONE => {
                let category = trace.locations.get(location.0).category;
                let is_known = known.contains(&trace.names.get(category));
                if !is_known {
                    *counts.entry(category).or_default() += 1;
                }
                is_known
            }
            _ => true,
        });
    }
    for (category, count) in counts {
        let category = trace.names.get(category).to_owned();
        skip(trace, &category, count);
    }
}

/// Kineto gives process 0 and thread 0 to every Python thread that runs no operator, such as a
/// progress bar's. That is no rank, and the calls of several such threads can't be told apart.
pub fn skip_unidentified_threads(trace: &mut Trace) {
    let is_unidentified = |thread: &Thread| {
        (thread.process, thread.info.os_id) == (0, 0)
            && thread.events.iter().all(|event| matches!(event.kind, EventKind::PythonCall))
    };
    if trace.threads.iter().any(|thread| thread.process != 0)
        && let Some(thread) = trace.threads.iter_mut().find(|thread| is_unidentified(thread))
        && let count @ 1.. = std::mem::take(&mut thread.events).len()
    {
        trace.skip("Python frames of threads with no ID", count as u64);
    }
}

/// CUPTI gives a start and an end of 0 where it has no time. A start of 0 is taken for that if the
/// rest of the trace is more than a day later.
pub fn forget_zeroed_times(trace: &mut Trace) {
    const DAY_NS: i64 = 86_400_000_000_000;
    let events = trace.threads.iter().flat_map(|thread| &thread.events).map(|event| event.start_ns);
    let times = trace.devices.iter().flat_map(|device| &device.ops).filter_map(|op| op.time);
    if times.clone().all(|time| time.start_ns != 0) {
        return;
    }
    let first = events.chain(times.map(|time| time.start_ns)).filter(|&start| start != 0).min();
    if first.is_some_and(|first| first > DAY_NS) {
        for op in trace.devices.iter_mut().flat_map(|device| &mut device.ops) {
            op.time = op.time.filter(|time| time.start_ns != 0);
        }
    }
}
