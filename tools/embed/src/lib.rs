//! Embeds a dependency's shared library in the crate that is being compiled.
//!
//! This crate is internal to kernscope and may change in any release.
//!
//! `cargo install` copies only executables, so the command has to carry the library that it injects.
//! Cargo builds a dependency of type `["rlib", "cdylib"]` in both forms, side by side, and names the
//! first in an `--extern` argument of the compiler. The macro finds the second from that. A nested
//! `cargo build` in a build script would compile the SDK a second time, and could not see the outer
//! build's `[patch]`, lock file or `--offline`.

#![forbid(unsafe_code)]

use std::hash::{DefaultHasher, Hasher};
use std::path::{Path, PathBuf};
use std::{env, fs};

use proc_macro::TokenStream;

/// `cdylib!(name)` is an `Option<(&[u8], u64)>`: the shared library of the dependency `name`, and a
/// hash of it. It is `None` under `cargo check`, and on a target that has no shared libraries.
#[proc_macro]
pub fn cdylib(name: TokenStream) -> TokenStream {
    let library = find(&name.to_string()).and_then(|path| Some((fs::read(&path).ok()?, path)));
    let code = match library {
        Some((bytes, path)) => {
            let mut hasher = DefaultHasher::new();
            hasher.write(&bytes);
            format!("Some((include_bytes!({path:?}).as_slice(), {}_u64))", hasher.finish())
        }
        None => "None".into(),
    };
    code.parse().expect("the code is an expression")
}

fn find(name: &str) -> Option<PathBuf> {
    let prefix = format!("{name}=");
    let arguments = compiler_arguments();
    let externs = arguments.iter().filter_map(|argument| argument.strip_prefix(&prefix));
    let rlib = externs.map(Path::new).find(|path| path.extension() == Some("rlib".as_ref()))?;
    std::path::absolute(rlib.with_extension("so")).ok()
}

/// Cargo moves a long command line into a file, with an argument on each line.
fn compiler_arguments() -> Vec<String> {
    let mut arguments = Vec::new();
    for argument in env::args_os().map(|argument| argument.to_string_lossy().into_owned()) {
        match argument.strip_prefix('@').and_then(|path| fs::read_to_string(path).ok()) {
            Some(file) => arguments.extend(file.lines().map(String::from)),
            None => arguments.push(argument),
        }
    }
    arguments
}
