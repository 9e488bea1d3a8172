//! The stacks that a process has defined, and the samples and timed calls that refer to them.

use kernscope_trace::{
    Address, Binary, BinaryId, Frame, FrameId, FrameRun, Record, Sample, StackId,
};

use crate::table::IdMap;

/// What a [`FrameId`] stands for.
#[derive(Debug)]
pub(super) enum FrameDefinition {
    Source(Box<Frame>),
    Native(Address),
}

#[derive(Debug, Default)]
pub(super) struct Stacks {
    pub frames: IdMap<FrameDefinition>,
    /// Each stack's parent and last frame.
    pub entries: IdMap<(StackId, FrameId)>,
    binaries: IdMap<Box<Binary>>,
    pub samples: Vec<Sample>,
    pub runs: Vec<FrameRun>,
}

#[cfg_attr(not(feature = "read"), allow(dead_code, reason = "only a job has functions"))]
impl Stacks {
    /// Takes the definition of a frame, a stack or a binary.
    #[inline]
    pub fn define(&mut self, record: Record) {
        match record {
            Record::Frame(id, frame) => self.frames.insert(id.0, FrameDefinition::Source(frame)),
            Record::Address(id, address) => {
                self.frames.insert(id.0, FrameDefinition::Native(address));
            }
            Record::Binary(id, binary) => self.binaries.insert(id.0, binary),
            Record::Stack { id, parent, frame } => {
                // Defining each stack once, under a known parent, rules out cycles.
                let known = |id: StackId| id == StackId::ROOT || self.entries.get(id.0).is_some();
                if known(parent) && !known(id) {
                    self.entries.insert(id.0, (parent, frame));
                }
            }
            _ => {}
        }
    }

    pub fn parent(&self, stack: StackId) -> StackId {
        self.entries.get(stack.0).map_or(StackId::ROOT, |entry| entry.0)
    }

    /// The binary's file name, without its folder.
    pub fn binary_name(&self, id: BinaryId) -> &str {
        let path = self.binaries.get(id.0).map_or("", |binary| &binary.path);
        path.rsplit('/').next().unwrap_or(path)
    }
}
