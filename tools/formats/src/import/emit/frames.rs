//! Defines the frames and the stacks of one process.

use kernscope_trace::{Frame, FrameId, FrameKind, Record, Sink, StackId};
use rustc_hash::FxHashMap;

use crate::import::error::Result;
use crate::import::names::next_id;
use crate::import::python::PythonFrame;

/// Where a report puts the callees of a stack, once it has folded libraries' frames.
#[derive(Clone, Copy, Default)]
struct Parents {
    /// The innermost stack that ends in a frame of the user's.
    of_users: StackId,
    /// The innermost stack whose last frame is not the system's.
    of_libraries: StackId,
}

#[derive(Default)]
pub struct StackTable<'a> {
    /// By frame, and by whether its name has its place added.
    frames: FxHashMap<(PythonFrame<'a>, bool), FrameId>,
    stacks: FxHashMap<(StackId, PythonFrame<'a>), StackId>,
    parents: FxHashMap<StackId, Parents>,
    /// The first function of each name under each parent.
    namesakes: FxHashMap<(StackId, &'a str), PythonFrame<'a>>,
}

impl<'a> StackTable<'a> {
    /// The stack of a call of `frame` from `caller`.
    pub fn call(
        &mut self,
        caller: StackId,
        frame: PythonFrame<'a>,
        sink: &mut dyn Sink,
    ) -> Result<StackId> {
        if let Some(&id) = self.stacks.get(&(caller, frame)) {
            return Ok(id);
        }
        let id = StackId(next_id(self.stacks.len() + 1, "call stacks")?);
        let above = self.parents.get(&caller).copied().unwrap_or_default();
        let (parent, own) = match frame.kind {
            FrameKind::User => (above.of_users, Parents { of_users: id, of_libraries: id }),
            FrameKind::Library => (above.of_libraries, Parents { of_libraries: id, ..above }),
            FrameKind::System => (caller, above),
        };
        // A report merges siblings by name, but `env.step` and `agent.step` are both called `step`.
        let is_namesake = *self.namesakes.entry((parent, frame.function)).or_insert(frame) != frame;
        let frame_id = self.frame(frame, is_namesake, sink);
        sink.record(Record::Stack { id, parent: caller, frame: frame_id });
        self.stacks.insert((caller, frame), id);
        self.parents.insert(id, own);
        Ok(id)
    }

    fn frame(&mut self, frame: PythonFrame<'a>, with_place: bool, sink: &mut dyn Sink) -> FrameId {
        // There are no more frames than stacks.
        let id = FrameId(self.frames.len() as u32);
        *self.frames.entry((frame, with_place)).or_insert_with(|| {
            let PythonFrame { function, module, file, line, kind } = frame;
            let function = match file.rsplit(['/', '\\']).next().filter(|_| with_place) {
                None => function.to_owned(),
                Some("") => format!("{function} (built-in)"),
                Some(name) => format!("{function} ({name}:{line})"),
            };
            let frame = Frame { function, module: module.into(), file: file.into(), line, kind };
            sink.record(Record::Frame(id, Box::new(frame)));
            id
        })
    }
}
