//! The planes of the host: annotations, steps, launches and allocations.

use std::cmp::Reverse;

use kernscope_trace::{CallKind, Memory, MemoryAction, Outcome, ThreadId};

use super::events::{self, Event};
use super::framework::NameKind;
use super::plane::{Line, Plane};
use super::stats::Key;
use super::{Importer, details, framework, thunks};
use crate::import::api;
use crate::import::error::Result;
use crate::import::model::{self, EventKind, GPU};
use crate::op_name;

impl Importer {
    pub(super) fn host(&mut self, plane: &Plane<'_>) -> Result<()> {
        for line in &plane.lines {
            let thread = self.trace.thread(0, line.id)?;
            self.trace.threads[thread.index()].info.name = line.name.clone();
            let first = self.trace.threads[thread.index()].events.len();
            line.reserve(&mut self.trace.threads[thread.index()].events);
            let is_runtime = framework::is_runtime_thread(&line.name);
            events::try_for_each(plane, line, |event| {
                self.host_event(event, line, thread, is_runtime)
            })?;
            if self.is_export || !is_runtime {
                mark_nested_as_operators(&mut self.trace.threads[thread.index()].events[first..]);
            }
        }
        Ok(())
    }

    fn host_event(
        &mut self,
        event: &Event<'_>,
        line: &Line<'_>,
        thread: ThreadId,
        is_runtime_thread: bool,
    ) -> Result<()> {
        let is_export = self.is_export;
        if is_export && super::is_display_only(event) {
            return Ok(());
        }
        if !is_export {
            self.thunks.observe(event, thread);
            if thunks::is_thunk(event) {
                return self.thunk(event, line, thread);
            }
        }
        let Some(start_ns) = event.start_ns else { return Ok(()) };
        let kind = if let Some(correlation) = event.stats.int(Key::CorrelationId) {
            let source = event.stats.text(Key::Source).filter(|_| is_export);
            let backend = source.map_or(Ok(GPU), |source| self.trace.backend(&source))?;
            // TensorFlow names a launch after its kernel, and not after the call.
            let kind = match api::kind(&event.metadata.name) {
                CallKind::Other => details::call_kind(event),
                kind => kind,
            };
            EventKind::Call { backend, correlation, kind, outcome: Outcome::Done }
        } else if event.stats.has(Key::AllocatorName) {
            return self.memory(event, start_ns, thread);
        } else if let Some(step) = self.step(event) {
            EventKind::Step(step)
        } else if is_export {
            EventKind::SCOPE
        } else {
            match event.metadata.name_kind {
                NameKind::PythonFrame => {
                    self.trace.skip("Python frames", 1);
                    return Ok(());
                }
                NameKind::Marker => return Ok(()),
                NameKind::Other
                    if !is_runtime_thread && !framework::has_runtime_stat(&event.stats) =>
                {
                    EventKind::SCOPE
                }
                NameKind::Framework | NameKind::Other => EventKind::OPERATOR,
            }
        };
        let (metadata, names) = (event.metadata, &mut self.trace.names);
        let name = match kind {
            _ if is_export => names.intern(&op_name::unescape(&metadata.name))?,
            EventKind::Operator { .. } if !metadata.display_name.is_empty() => {
                metadata.display_name_id(names)?
            }
            _ => metadata.name_id(names)?,
        };
        self.trace.push(thread, (start_ns, event.end_ns), name, kind);
        Ok(())
    }

    /// A step is a root event. One without a number takes the next.
    fn step(&mut self, event: &Event<'_>) -> Option<u64> {
        let number = event.stats.int(Key::StepNum);
        let is_step = event.stats.int(Key::RootLevel).map_or(number.is_some(), |level| level == 1);
        let step = is_step.then(|| number.unwrap_or(self.next_step))?;
        self.next_step = step.wrapping_add(1);
        Some(step)
    }

    fn memory(&mut self, event: &Event<'_>, time_ns: i64, thread: ThreadId) -> Result<()> {
        let action = match &*event.metadata.name {
            "MemoryAllocation" => MemoryAction::Allocate,
            "MemoryDeallocation" => MemoryAction::Free,
            _ => return Ok(()),
        };
        let stats = &event.stats;
        // GPU 3's main allocator is `GPU_3_bfc`, and it may have a `GPU_collectivememory_3_bfc`.
        let allocator = stats.bytes(Key::AllocatorName).unwrap_or_default();
        let words = allocator.strip_prefix(b"GPU_").unwrap_or_default().split(|&byte| byte == b'_');
        let gpu = words
            .enumerate()
            .find_map(|(index, word)| Some((str::from_utf8(word).ok()?.parse().ok()?, index == 0)));
        let memory = Memory {
            time_ns,
            device: gpu.map(|(ordinal, _)| self.trace.device(0, GPU, ordinal)).transpose()?,
            action,
            address: stats.int(Key::Address).unwrap_or(0),
            bytes: stats.int(Key::AllocationBytes).unwrap_or(0),
            // The figure is one allocator's, and only a main one holds nearly all.
            in_use: stats
                .int(Key::BytesAllocated)
                .filter(|_| gpu.is_some_and(|(_, is_main)| is_main)),
            ..Memory::default()
        };
        self.trace.push_memory(thread, memory);
        Ok(())
    }
}

/// Whatever runs inside one of the framework's events is the framework's too.
fn mark_nested_as_operators(events: &mut [model::Event]) {
    events.sort_by_key(|event| (event.start_ns, Reverse(event.end_ns)));
    let mut framework_until_ns = i64::MIN;
    for event in events {
        match event.kind {
            EventKind::Operator { .. } => framework_until_ns = framework_until_ns.max(event.end_ns),
            EventKind::Scope { .. } if event.start_ns < framework_until_ns => {
                event.kind = EventKind::OPERATOR;
            }
            _ => {}
        }
    }
}
