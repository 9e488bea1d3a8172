//! The Python stack of one thread, during a sweep.

use kernscope_trace::{StackId, StringId};
use rustc_hash::FxHashMap;

use super::sink::ProcessSink;
use crate::import::error::Result;
use crate::import::limits;
use crate::import::model::{Event, EventKind};
use crate::import::names::Names;
use crate::import::python::{MODULE_PREFIX, PythonFrame};

/// How far past a module's call its `forward` is looked for. Hooks come between them.
const FORWARD_WITHIN_EVENTS: usize = 256;

#[derive(Default)]
pub struct PythonStack {
    /// The end and the stack of each open call, outermost first.
    open: Vec<(i64, StackId)>,
    /// By the caller's stack and the event's name.
    known: FxHashMap<(StackId, StringId), StackId>,
}

impl PythonStack {
    /// The stack at `time_ns`, which is no earlier than any time so far. `None` if no call is open.
    pub fn at(&mut self, time_ns: i64) -> Option<StackId> {
        while self.open.pop_if(|&mut (end_ns, _)| end_ns <= time_ns).is_some() {}
        Some(self.open.last()?.1)
    }

    /// Opens `call`, which the events in `later` follow. Returns its stack and its end, unless it is
    /// nested too deeply.
    pub fn push(
        &mut self,
        caller: StackId,
        call: &Event,
        later: &[Event],
        sink: &mut ProcessSink<'_>,
    ) -> Result<Option<(StackId, i64)>> {
        if self.open.len() >= limits::RANGE_DEPTH {
            return Ok(None);
        }
        let stack = match self.known.get(&(caller, call.name)) {
            Some(&stack) => stack,
            None => {
                let stack = sink.stack(caller, frame(&sink.trace.names, call, later))?;
                self.known.insert((caller, call.name), stack);
                stack
            }
        };
        // Rounding can let a call outlast its caller.
        let end_ns = call.known_end_ns().min(self.open.last().map_or(i64::MAX, |open| open.0));
        self.open.push((end_ns, stack));
        Ok(Some((stack, end_ns)))
    }
}

/// A module's frame has no source of its own, and takes that of its `forward`.
fn frame<'a>(names: &'a Names, call: &Event, later: &[Event]) -> PythonFrame<'a> {
    let is_module = |name: &str| name.starts_with(MODULE_PREFIX);
    let own = PythonFrame::of_kineto(names.get(call.name));
    if !is_module(names.get(call.name)) {
        return own;
    }
    let inside =
        later.iter().take(FORWARD_WITHIN_EVENTS).take_while(|event| event.start_ns < call.end_ns);
    let forward = inside
        .filter(|event| matches!(event.kind, EventKind::PythonCall))
        .map(|event| names.get(event.name))
        .take_while(|name| !is_module(name))
        .find(|name| name.ends_with(": forward"))
        .map(PythonFrame::of_kineto);
    forward.map_or(own, |forward| PythonFrame { file: forward.file, line: forward.line, ..own })
}
