//! The Chrome traces of Triton's profiler, Proton.
//!
//! A kernel's `tid` is its stream. Its `call_stack` is `ROOT`, its scopes and its own name. No
//! launch is recorded, so the scopes are attached to the kernel, as those of a program's op are.

use kernscope_trace::{Op, OpKind, OriginId, Producer};

use super::event::{self, RawEvent, Slice};
use super::importer::Importer;
use super::json::Value;
use crate::import::error::Result;
use crate::import::limits;
use crate::import::model::{EventKind, Origin, OriginPart};
use crate::import::names::next_id;

/// The file doesn't say whether CUPTI or roctracer timed the kernels.
const SOURCE: &str = "proton";

pub fn is_scope(event: &RawEvent<'_>) -> bool {
    matches!(event.args.fields(["call_stack"]), [Value::Nested(_)])
}

impl Importer {
    pub fn proton_kernel(&mut self, slice: &Slice<'_>, call_stack: Value<'_>) -> Result<()> {
        self.metadata.producer = Producer::Proton;
        let backend = self.trace.backend(SOURCE)?;
        let tid = slice.event.tid;
        let op = Op {
            device: self.trace.device(event::id(slice.event.pid), backend, 0)?,
            stream: event::split_number(&tid.text()).map_or_else(|| event::id(tid), |(_, id)| id),
            correlation: None,
            name: self.trace.names.intern(&slice.event.name.text())?,
            kind: OpKind::default(),
            time: slice.device_time(),
            origin: Some(self.proton_origin(call_stack)?),
        };
        self.trace.push_op(op);
        Ok(())
    }

    fn proton_origin(&mut self, call_stack: Value<'_>) -> Result<OriginId> {
        let mut frames = call_stack.elements();
        frames.pop();
        let root = usize::from(frames.first().is_some_and(|frame| frame.raw() == b"ROOT"));
        let scopes = frames[root..].iter().take(limits::RANGE_DEPTH);
        let path: Vec<_> =
            scopes.map(|scope| self.trace.names.intern(&scope.text())).collect::<Result<_>>()?;
        if let Some(&id) = self.proton_origins.get(&path) {
            return Ok(id);
        }
        let id = OriginId(next_id(self.trace.origins.len(), "call stacks")?);
        self.proton_origins.insert(path.clone(), id);
        let parts = vec![OriginPart { path, ..OriginPart::default() }];
        self.trace.origins.push(Origin { parts, ..Origin::default() });
        Ok(id)
    }

    /// Newer versions record scopes on host threads, and also project them onto graphs' streams.
    pub fn proton_scope(&mut self, slice: &Slice<'_>) -> Result<()> {
        self.metadata.producer = Producer::Proton;
        let [call_stack, thread] = slice.event.args.fields(["call_stack", "thread_id"]);
        match (call_stack.elements().last(), thread) {
            (None, _) | (_, Value::Absent) => Ok(()),
            // The event's own name may have its metrics in it.
            (Some(name), _) => self.push(slice, &name.text(), EventKind::SCOPE),
        }
    }
}
