//! The loops and calls around an instruction.
//!
//! Every `scan`, `fori_loop` and `while_loop` is called `while` in an `op_name`, so two loops in one
//! scope have the same path. Such loops get labels that tell them apart.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Module, Position, proto, text};

/// The most levels of computations that are followed. A damaged module may have a cycle.
const MAX_NESTING: usize = 64;

/// A loop whose `op_name` another loop of the module has too.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct LabelledLoop {
    /// Its `op_name`, which ends in `while`.
    pub op_name: String,
    /// The function that built it, or its number if that is no different either.
    pub label: String,
}

impl Module {
    /// The labelled loops that `instruction` runs in.
    pub fn loops_around(&self, instruction: &str) -> impl Iterator<Item = &LabelledLoop> {
        self.callers(instruction).filter_map(|caller| self.loops.get(&caller))
    }

    /// The stack frame of the innermost loop or call around `instruction` that has one. What the
    /// compiler adds to a loop, such as a copy, has no frame of its own.
    pub fn frame_around(&self, instruction: &str) -> Option<i32> {
        let metadata = self.callers(instruction).filter_map(|at| self.at(at).metadata.as_ref());
        metadata.map(|metadata| metadata.stack_frame_id).find(|&id| id != 0)
    }

    fn callers(&self, instruction: &str) -> impl Iterator<Item = Position> {
        let caller =
            |&(outer, _): &Position| self.caller_by_id.get(&self.computations[outer].id).copied();
        std::iter::successors(self.instruction_by_name.get(instruction).and_then(caller), caller)
            .take(MAX_NESTING)
    }

    pub(super) fn label_loops(&self) -> FxHashMap<Position, LabelledLoop> {
        let mut by_name = FxHashMap::<&[u8], Vec<(Position, &proto::OpMetadata)>>::default();
        for (outer, computation) in self.computations.iter().enumerate() {
            for (inner, instruction) in computation.instructions.iter().enumerate() {
                if let (Some(metadata), "while") = (&instruction.metadata, &*instruction.opcode) {
                    by_name.entry(&metadata.op_name).or_default().push(((outer, inner), metadata));
                }
            }
        }
        by_name.into_values().flat_map(|alike| self.label_alike(&alike)).collect()
    }

    /// Labels loops that have one `op_name`. Those that one line of source built are the same loop.
    fn label_alike(
        &self,
        loops: &[(Position, &proto::OpMetadata)],
    ) -> Vec<(Position, LabelledLoop)> {
        let mut places: Vec<_> =
            loops.iter().map(|(_, metadata)| self.position(metadata)).collect();
        places.sort_unstable();
        places.dedup();
        if places.len() < 2 {
            return Vec::new();
        }
        let function = |metadata: &proto::OpMetadata| {
            let name = self.frames.chain(metadata.stack_frame_id).next()?.name;
            name.rsplit('.').next().map(str::to_owned)
        };
        let functions: FxHashSet<_> =
            loops.iter().filter_map(|(_, metadata)| function(metadata)).collect();
        let labelled = |&(at, metadata): &(Position, &proto::OpMetadata)| {
            let number = || places.partition_point(|&place| place < self.position(metadata)) + 1;
            let label = function(metadata).filter(|_| functions.len() == places.len());
            let label = label.unwrap_or_else(|| number().to_string());
            (at, LabelledLoop { op_name: text(&metadata.op_name), label })
        };
        loops.iter().map(labelled).collect()
    }
}
