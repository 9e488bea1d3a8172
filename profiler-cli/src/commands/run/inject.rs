//! The variables that load the injected library into a program, and that give it its options.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::Command;
use std::{env, io, iter};

use kernscope_core::injection::LIBRARY_VARIABLE;

use super::library::Library;
use crate::inputs::Switch;
use crate::output::say;

/// What the injected library does. Flatten this into the command's arguments.
#[derive(clap::Args)]
pub struct InjectArgs {
    /// Load kernscope into every process with LD_PRELOAD. Turn it off for a program that can't load
    /// it, such as one with an older C library
    #[arg(long, value_name = "on|off", default_value = "on", hide_possible_values = true)]
    preload: Switch,
    /// Turn on PyTorch's own NVTX ranges, one for each operator. --pytorch=shapes adds the shapes of
    /// their inputs
    #[arg(long, value_name = "shapes", num_args = 0..=1, require_equals = true)]
    #[arg(default_missing_value = "operators", hide_possible_values = true)]
    pytorch: Option<PyTorchRanges>,
}

#[derive(clap::ValueEnum, Clone, Copy, PartialEq, Eq)]
enum PyTorchRanges {
    Operators,
    Shapes,
}

impl InjectArgs {
    /// Sets the variables. The result must live for as long as the program does.
    pub fn apply(&self, command: &mut Command, output_folder: &Path) -> Option<Library> {
        let library = Library::unpack(output_folder)
            .inspect_err(|error| {
                say(&format!(
                    "can't unpack the library to inject: {error}. Only a program that calls \
                     kernscope::init() will be recorded."
                ));
            })
            .ok()?;
        command.env(LIBRARY_VARIABLE, &library.path);
        claim_hook(command, "NVTX_INJECTION64_PATH", &library.path, "NVTX ranges");
        claim_hook(command, "CUDA_INJECTION64_PATH", &library.path, "CUDA work");
        append(command, "OPENCL_LAYERS", library.path.as_ref());
        if self.preload == Switch::On {
            append(command, "LD_PRELOAD", library.path.as_ref());
            // AddressSanitizer otherwise refuses to run after any preloaded library.
            append(command, "ASAN_OPTIONS", "verify_asan_link_order=0".as_ref());
        }
        if let Some(ranges) = self.pytorch
            && let Err(error) = hook_pytorch(command, &library, ranges)
        {
            say(&format!("PyTorch's NVTX ranges stay off: {error}"));
        }
        Some(library)
    }
}

/// Names our library in a variable that takes one tool, unless another profiler is there already.
fn claim_hook(command: &mut Command, variable: &str, library: &Path, what: &str) {
    match env::var_os(variable).filter(|tool| !tool.is_empty() && !is_outer_library(tool)) {
        None => _ = command.env(variable, library),
        Some(tool) => say(&format!(
            "{variable} names another profiler, {}, and only one can be attached. So {what} will go \
             to that one. Run without it, or unset the variable.",
            tool.display()
        )),
    }
}

/// Has Python run our `sitecustomize` as it starts.
fn hook_pytorch(command: &mut Command, library: &Library, ranges: PyTorchRanges) -> io::Result<()> {
    let ours = library.add_python_module("sitecustomize.py", include_str!("sitecustomize.py"))?;
    set_list(command, "PYTHONPATH", iter::once(ours.into()).chain(entries("PYTHONPATH")));
    command.env("KERNSCOPE_PYTORCH", if ranges == PyTorchRanges::Shapes { "shapes" } else { "on" });
    Ok(())
}

/// Whether `path` is the library of a `kernscope run` that we are running under.
fn is_outer_library(path: &OsStr) -> bool {
    env::var_os(LIBRARY_VARIABLE).is_some_and(|outer| outer == path)
}

/// The entries of the colon-separated list in `variable`, but for an outer run's library.
fn entries(variable: &str) -> Vec<OsString> {
    let list = env::var_os(variable).filter(|list| !list.is_empty());
    let entries = list.iter().flat_map(env::split_paths).map(Into::into);
    entries.filter(|entry: &OsString| !is_outer_library(entry)).collect()
}

fn set_list(command: &mut Command, variable: &str, list: impl Iterator<Item = OsString>) {
    command.env(variable, list.collect::<Vec<_>>().join(":".as_ref()));
}

fn append(command: &mut Command, variable: &str, entry: &OsStr) {
    set_list(command, variable, entries(variable).into_iter().chain([entry.to_owned()]));
}
