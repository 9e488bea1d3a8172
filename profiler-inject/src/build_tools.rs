//! Recognises cargo and what it runs in order to build, which `kernscope run` leaves out.

use std::env;

const PROGRAMS: [&str; 6] = ["cargo", "rustup", "rustc", "rustdoc", "clippy-driver", "sccache"];
/// Cargo gives all of these to a build script, and so to the programs that the script runs.
const BUILD_SCRIPT_VARIABLES: [&str; 3] = ["CARGO_CFG_TARGET_OS", "NUM_JOBS", "OPT_LEVEL"];
/// Cargo gives both to the compiler, and so to the linker. A doctest gets the first alone.
const COMPILER_VARIABLES: [&str; 2] = ["CARGO_CRATE_NAME", "CARGO_MAKEFLAGS"];

pub fn is_this_process() -> bool {
    let program = kernscope_core::process::executable();
    let name = program.file_name().unwrap_or_default().to_string_lossy();
    is_build_tool(&name, |variable| env::var_os(variable).is_some())
}

fn is_build_tool(program: &str, is_set: impl Fn(&str) -> bool) -> bool {
    PROGRAMS.contains(&program)
        || program.starts_with("cargo-")
        || BUILD_SCRIPT_VARIABLES.into_iter().all(&is_set)
        || COMPILER_VARIABLES.into_iter().all(&is_set)
}
