//! Where the instructions of a compiled XLA module were built.
//!
//! A fusion's own `op_name` is only that of its root, so [`Module::sites`] walks the computations
//! that it calls.

mod frames;
mod loops;
mod proto;

use std::borrow::Cow;

use prost::{DecodeError, Message};
use rustc_hash::{FxHashMap, FxHashSet};

use self::frames::Frames;
pub use self::frames::Function;
pub use self::loops::LabelledLoop;

/// The indices of a computation, and of an instruction within it.
type Position = (usize, usize);

/// A compiled module.
#[derive(Debug)]
pub struct Module {
    name: String,
    id: i64,
    entry_computation_id: i64,
    computations: Vec<proto::Computation>,
    frames: Frames,
    computation_by_id: FxHashMap<i64, usize>,
    instruction_by_name: FxHashMap<String, Position>,
    /// By the ID of a computation: an instruction that calls it.
    caller_by_id: FxHashMap<i64, Position>,
    loops: FxHashMap<Position, LabelledLoop>,
}

/// An instruction of a [`Module`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Instruction<'a> {
    /// Its name, which is unique in the module: `fusion.3`.
    pub name: Cow<'a, str>,
    /// What it does: `fusion`, `dot`, `while`.
    pub opcode: &'a str,
    /// The function that a `custom-call` calls. Empty for other opcodes.
    pub custom_call_target: &'a str,
    /// Whether it is in the entry computation, and so runs once whenever the module runs.
    pub entry: bool,
}

/// One place in which an instruction was built.
#[derive(Debug, Default, Clone, PartialEq, Eq, Hash)]
pub struct OpSite {
    /// For [`op_name::parse`](crate::op_name::parse).
    pub op_name: String,
    /// The source file. Empty if unknown.
    pub file: String,
    /// The source line, or 0.
    pub line: u32,
    /// For [`Module::call_chain`]. 0 if it has no stack frame.
    pub frame: i32,
}

impl Module {
    /// Decodes an `HloModuleProto`.
    pub fn from_module_proto(bytes: &[u8]) -> Result<Self, DecodeError> {
        proto::Module::decode(bytes).map(Self::new)
    }

    /// Decodes an `HloProto` or an `HloModuleProtoWithConfig`.
    pub fn from_wrapped_proto(bytes: &[u8]) -> Result<Self, DecodeError> {
        Ok(Self::new(proto::Wrapper::decode(bytes)?.module.unwrap_or_default()))
    }

    fn new(module: proto::Module) -> Self {
        let mut computation_by_id = FxHashMap::default();
        let mut instruction_by_name = FxHashMap::default();
        let mut caller_by_id = FxHashMap::default();
        for (outer, computation) in module.computations.iter().enumerate() {
            computation_by_id.insert(computation.id, outer);
            for (inner, instruction) in computation.instructions.iter().enumerate() {
                instruction_by_name.insert(text(&instruction.name), (outer, inner));
                caller_by_id.extend(
                    instruction.called_computation_ids.iter().map(|&id| (id, (outer, inner))),
                );
            }
        }
        let unlabelled = Self {
            name: text(&module.name),
            id: module.id,
            entry_computation_id: module.entry_computation_id,
            computations: module.computations,
            frames: Frames::new(module.stack_frame_index.unwrap_or_default()),
            computation_by_id,
            instruction_by_name,
            caller_by_id,
            loops: FxHashMap::default(),
        };
        Self { loops: unlabelled.label_loops(), ..unlabelled }
    }

    /// The module's name: `jit_train_step`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// What XLA's events and NVTX ranges call the `program_id`.
    pub fn id(&self) -> i64 {
        self.id
    }

    /// The instructions that are not inside a fusion.
    pub fn instructions(&self) -> impl Iterator<Item = Instruction<'_>> {
        let all = self.computations.iter().flat_map(|computation| &computation.instructions);
        let fused: FxHashSet<i64> = all
            .filter(|instruction| instruction.opcode == "fusion")
            .flat_map(|fusion| fusion.called_computation_ids.iter().copied())
            .collect();
        self.computations
            .iter()
            .filter(move |computation| !fused.contains(&computation.id))
            .flat_map(|computation| {
                computation.instructions.iter().map(|found| (computation.id, found))
            })
            .map(|(computation_id, found)| Instruction {
                name: String::from_utf8_lossy(&found.name),
                opcode: &found.opcode,
                custom_call_target: &found.custom_call_target,
                entry: computation_id == self.entry_computation_id,
            })
    }

    /// Where `instruction` and everything fused into it were built, its own site first, without
    /// repeats. Empty if there is no such instruction, or the compiler made it up.
    pub fn sites(&self, instruction: &str) -> Vec<OpSite> {
        let Some(&position) = self.instruction_by_name.get(instruction) else {
            return Vec::new();
        };
        let mut sites = Vec::new();
        let mut seen_sites = FxHashSet::default();
        let mut seen_computations = FxHashSet::default();
        let mut pending = vec![self.at(position)];
        while let Some(instruction) = pending.pop() {
            let site = instruction.metadata.as_ref().and_then(|metadata| self.site(metadata));
            // Other callees are a reduction's operator, or bodies that run as ops of their own.
            let contains_callees = match instruction.opcode.as_str() {
                "fusion" => true,
                "call" | "async-start" => site.is_none(),
                _ => false,
            };
            sites.extend(site.filter(|site| seen_sites.insert(site.clone())));
            if !contains_callees {
                continue;
            }
            let callees = instruction.called_computation_ids.iter();
            for &index in callees.filter_map(|id| self.computation_by_id.get(id)) {
                if seen_computations.insert(index) {
                    let inside = self.computations[index].instructions.iter().rev();
                    // These do no work, and keep the name of whatever first made their value.
                    pending.extend(
                        inside.filter(|found| !matches!(&*found.opcode, "parameter" | "constant")),
                    );
                }
            }
        }
        sites
    }

    fn site(&self, metadata: &proto::OpMetadata) -> Option<OpSite> {
        if metadata.op_name.is_empty() {
            return None;
        }
        let (file, line) = self.position(metadata);
        Some(OpSite {
            op_name: text(&metadata.op_name),
            file: text(file),
            line: u32::try_from(line).unwrap_or(0),
            frame: metadata.stack_frame_id,
        })
    }

    /// The function of the stack frame with this ID, and then its callers.
    pub fn call_chain(&self, frame: i32) -> impl Iterator<Item = Function<'_>> {
        self.frames.chain(frame)
    }

    fn position<'a>(&'a self, metadata: &'a proto::OpMetadata) -> (&'a [u8], i32) {
        let own = (metadata.source_file.as_slice(), metadata.source_line);
        if own.0.is_empty() {
            self.frames.position(metadata.stack_frame_id).unwrap_or(own)
        } else {
            own
        }
    }

    fn at(&self, (outer, inner): Position) -> &proto::Instruction {
        &self.computations[outer].instructions[inner]
    }
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn instruction(name: &str, opcode: &str, op_name: &str, calls: &[i64]) -> proto::Instruction {
        let metadata =
            proto::OpMetadata { op_name: op_name.into(), stack_frame_id: 1, ..Default::default() };
        proto::Instruction {
            name: name.into(),
            opcode: opcode.into(),
            metadata: Some(metadata),
            called_computation_ids: calls.to_vec(),
            ..Default::default()
        }
    }

    fn module(computations: Vec<Vec<proto::Instruction>>) -> Module {
        let computations = (1..).zip(computations);
        let module = proto::Module {
            name: "m".into(),
            id: 8,
            entry_computation_id: 3,
            computations: computations
                .map(|(id, instructions)| proto::Computation { instructions, id })
                .collect(),
            stack_frame_index: Some(proto::StackFrameIndex {
                file_names: vec!["model.py".into()],
                function_names: vec!["f".into()],
                file_locations: vec![proto::FileLocation {
                    file_name_id: 1,
                    function_name_id: 1,
                    line: 7,
                }],
                // This frame is its own caller, as it could be in a damaged file.
                stack_frames: vec![proto::StackFrame { file_location_id: 1, parent_frame_id: 1 }],
            }),
        };
        Module::from_module_proto(&module.encode_to_vec()).unwrap()
    }

    #[test]
    fn a_fusion_has_the_sites_of_the_work_inside_it() {
        let module = module(vec![
            vec![instruction("adder", "add", "reduce_sum", &[])],
            vec![
                instruction("p", "parameter", "x", &[]),
                instruction("t", "tanh", "a/tanh", &[]),
                instruction("r", "reduce", "b/reduce_sum", &[1]),
            ],
            vec![instruction("f", "fusion", "b/reduce_sum", &[2])],
        ]);
        let site = |op_name: &str| OpSite {
            op_name: op_name.into(),
            file: "model.py".into(),
            line: 7,
            frame: 1,
        };
        assert_eq!(module.sites("f"), [site("b/reduce_sum"), site("a/tanh")]);
        assert_eq!(
            module.instructions().map(|found| found.name).collect::<Vec<_>>(),
            ["adder", "f"]
        );
    }

    #[test]
    fn cycles_of_fusions_and_of_frames_come_to_an_end() {
        let module = module(vec![vec![instruction("f", "fusion", "a/add", &[1, 9])]]);
        assert_eq!(module.sites("f").len(), 1);
        assert_eq!(module.sites("missing"), []);
        assert_eq!((module.call_chain(1).count(), module.loops_around("f").count()), (256, 0));
    }
}
