//! Native stacks, interned as a tree of addresses. Only `kernscope run` fills it.

use std::collections::HashMap;

use kernscope_trace::{Binary, BinaryId, FrameId, StackId};
use rustc_hash::FxBuildHasher;

use crate::lock::TableLock;

/// A stack's ID has 20 bits in a thread's queue, and the root has the ID 0.
const MAX_STACKS: usize = (1 << 20) - 1;

/// An instruction of a binary.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[repr(C)]
pub struct NativeFrame {
    /// The binary that holds it.
    pub binary: BinaryId,
    /// Its address, less the binary's load bias.
    pub address: u64,
}

struct Table {
    binaries: Vec<Binary>,
    frames: Vec<NativeFrame>,
    frame_ids: HashMap<NativeFrame, u32, FxBuildHasher>,
    /// The parent and the last frame of each stack but the root.
    stacks: Vec<(StackId, FrameId)>,
    stack_ids: HashMap<(StackId, NativeFrame), u32, FxBuildHasher>,
}

static TABLE: TableLock<Table> = TableLock::new(Table {
    binaries: Vec::new(),
    frames: Vec::new(),
    frame_ids: HashMap::with_hasher(FxBuildHasher),
    stacks: Vec::new(),
    stack_ids: HashMap::with_hasher(FxBuildHasher),
});

impl Table {
    fn child(&mut self, parent: StackId, frame: NativeFrame) -> Option<StackId> {
        if let Some(&id) = self.stack_ids.get(&(parent, frame)) {
            return Some(StackId(id));
        }
        if self.stacks.len() == MAX_STACKS {
            return None;
        }
        let frame_id = *self.frame_ids.entry(frame).or_insert(self.frames.len() as u32);
        if frame_id as usize == self.frames.len() {
            self.frames.push(frame);
        }
        self.stacks.push((parent, FrameId(frame_id)));
        self.stack_ids.insert((parent, frame), self.stacks.len() as u32);
        Some(StackId(self.stacks.len() as u32))
    }
}

pub(crate) fn intern_binary(binary: Binary) -> Option<BinaryId> {
    TABLE.with(|table| {
        let known = table.binaries.iter().position(|known| *known == binary);
        BinaryId(known.unwrap_or_else(|| {
            table.binaries.push(binary);
            table.binaries.len() - 1
        }) as u32)
    })
}

/// The stack of `frames`, outermost first. If the table is full, the innermost are left out, and
/// the second value is false.
pub(crate) fn intern(frames: &[NativeFrame]) -> (StackId, bool) {
    let interned = TABLE.with(|table| {
        let mut stack = StackId::ROOT;
        for &frame in frames {
            match table.child(stack, frame) {
                Some(child) => stack = child,
                None => return (stack, false),
            }
        }
        (stack, true)
    });
    interned.unwrap_or((StackId::ROOT, true))
}

/// A stack's parent, its last frame and where that is. `None` for the root.
pub(crate) fn get(id: StackId) -> Option<(StackId, FrameId, NativeFrame)> {
    TABLE.with(|table| {
        let &(parent, frame) = table.stacks.get(id.index().checked_sub(1)?)?;
        Some((parent, frame, table.frames[frame.index()]))
    })?
}

pub(crate) fn binary(id: BinaryId) -> Binary {
    TABLE.with(|table| table.binaries.get(id.index()).cloned()).flatten().unwrap_or_default()
}
