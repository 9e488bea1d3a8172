//! The scopes that frameworks make by themselves, which the user didn't write.

use crate::ScopePath;

/// How PyTorch's own annotations begin.
const PYTORCH_PREFIXES: [&str; 18] = [
    "## Call CompiledFxGraph",
    "AOTDispatcher ",
    "CompiledFunction",
    "DataParallel.",
    "DistributedDataParallel.",
    "FSDP::",
    "FullyShardedDataParallel.",
    "Optimizer.",
    "Pregraph bytecode",
    "ProfilerStep",
    "Torch-Compiled Region",
    "TorchDynamo ",
    "enumerate(Data",
    "gloo:",
    "mpi:",
    "nccl:",
    "ucc:",
    "xccl:",
];

/// How the scopes begin that JAX names after a function that it transforms, or after control flow.
const JAX_PREFIXES: [&str; 7] =
    ["branch_", "jit(", "pjit(", "pmap(", "shard_map", "while[", "xla_pmap("];
const JAX_NAMES: [&str; 5] = ["checkpoint", "cond", "remat", "rematted_computation", "scan"];

/// Whether a framework made the last name of this path.
pub(crate) fn is_automatic(path: &ScopePath) -> bool {
    let name = path.last().unwrap_or_default();
    is_loop_structure(path)
        || PYTORCH_PREFIXES.iter().chain(&JAX_PREFIXES).any(|prefix| name.starts_with(prefix))
        || JAX_NAMES.contains(&name)
        || name.ends_with("(dynamo_timed)")
        // `einsum` names a scope after its subscripts.
        || name.contains("->") && !name.contains(' ')
        // Whatever lies in one of JAX's private functions is JAX's.
        || path.names().iter().any(|name| name.starts_with("jit(_"))
}

/// Whether the last name of this path is one of the levels that JAX puts between a loop's scope and
/// its work, as in `while/body/closed_call`.
pub(crate) fn is_loop_structure(path: &ScopePath) -> bool {
    let parent = path.parent();
    is_loop_level(parent.last().unwrap_or_default(), path.last().unwrap_or_default())
}

fn is_loop_level(parent: &str, name: &str) -> bool {
    match name {
        "while" | "closed_call" | "core_call" | "vmap()" => !parent.is_empty(),
        "body" | "cond" => parent == "while" || parent.starts_with("while["),
        _ => false,
    }
}

/// The names of a path, less those of [`is_loop_structure`].
pub(crate) fn without_loop_structure(path: &ScopePath) -> Vec<&str> {
    let names = path.names();
    let parents = std::iter::once(&"").chain(&names);
    parents
        .zip(&names)
        .filter(|(parent, name)| !is_loop_level(parent, name))
        .map(|(_, &name)| name)
        .collect()
}
