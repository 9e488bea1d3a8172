//! The program table of an optimised HLO module.

use std::collections::HashSet;

use kernscope_core::program::{Builder, OpId, Place, Program};
use kernscope_formats::hlo::{self, OpSite};
use kernscope_formats::op_name;

use crate::{Error, marker};

/// Opcodes that only name or order values, and run nothing.
const NO_WORK: [&str; 8] = [
    "add-dependency",
    "after-all",
    "bitcast",
    "constant",
    "get-tuple-element",
    "opt-barrier",
    "parameter",
    "tuple",
];

/// The table of a serialised `HloModuleProto`, `HloProto` or `HloModuleProtoWithConfig`.
///
/// It has an op for each instruction that does work, under the instruction's name. A fusion has the
/// places of everything that was fused into it.
///
/// # Errors
///
/// If `bytes` are none of those messages.
pub fn read_module(bytes: &[u8]) -> Result<Program, Error> {
    Module::read(bytes).map(|module| module.program)
}

pub(crate) struct Module {
    pub program: Program,
    /// XLA's number for the module, which its NVTX ranges call `program_id`.
    pub id: i64,
    /// The ops that every execution runs exactly once. A loop is one op.
    pub kernels: Vec<OpId>,
    pub has_markers: bool,
}

impl Module {
    pub fn read(bytes: &[u8]) -> Result<Self, Error> {
        let has_code = |module: &hlo::Module| module.instructions().next().is_some();
        let module = match hlo::Module::from_wrapped_proto(bytes).ok().filter(has_code) {
            Some(module) => module,
            None => hlo::Module::from_module_proto(bytes)
                .map_err(|error| Error::Module { reason: error.to_string() })?,
        };
        if !has_code(&module) {
            return Err(Error::Module { reason: "it has no instructions".into() });
        }
        let mut build = Builder::new(module.name());
        let (mut kernels, mut has_markers) = (Vec::new(), false);
        for instruction in module.instructions() {
            if instruction.custom_call_target == marker::TARGET {
                has_markers = true;
            } else if !NO_WORK.contains(&instruction.opcode) {
                let mut sites = module.sites(&instruction.name);
                // A place has no call chain, so sites that differ only in theirs are one.
                let mut seen = HashSet::new();
                sites.retain(|site| seen.insert(OpSite { frame: 0, ..site.clone() }));
                let places = sites.into_iter().flat_map(places);
                let op = build.op_at(instruction.name, places);
                kernels.extend(instruction.entry.then_some(op));
            }
        }
        Ok(Self { program: build.finish(), id: module.id(), kernels, has_markers })
    }

    /// Stands in where a plugin will not show its optimised program.
    pub fn opaque(name: String) -> Self {
        Self {
            program: Builder::new(name).finish(),
            id: -1,
            kernels: Vec::new(),
            has_markers: false,
        }
    }
}

fn places(site: OpSite) -> impl Iterator<Item = Place> {
    let names = op_name::parse(&site.op_name).into_iter();
    names.map(move |name| {
        Place::new(name.scopes, &site.file, site.line).with_tag(name.tag).with_work_of(&name.op)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_that_are_no_module_are_refused() {
        for bytes in [&b""[..], b"HloModule forward", b"\x0a\x01m"] {
            let message = read_module(bytes).unwrap_err().to_string();
            assert!(message.starts_with("cannot read the HLO module: "), "{message}");
        }
    }
}
