//! Shortening kernels' names, and telling from a name what a kernel does.

pub(crate) use kernscope_model::roles::is_communication;
use kernscope_model::text::without_groups;

use crate::demangle;

/// Templates that libraries wrap a kernel's real work in.
const WRAPPERS: [&str; 20] = [
    "AUnaryFunctor",
    "Array",
    "BUnaryFunctor",
    "BinaryFunctor",
    "DSizes",
    "GpuDevice",
    "MakePointer",
    "OffsetCalculator",
    "ReduceOp",
    "TensorAssignOp",
    "TensorCwiseBinaryOp",
    "TensorCwiseUnaryOp",
    "TensorEvaluator",
    "TensorListMetadata",
    "TensorMap",
    "TrivialOffsetCalculator",
    "array",
    "func_wrapper_t",
    "gpu_kernel_impl",
    "gpu_kernel_impl_nocast",
];

/// A kernel's name without what seldom tells kernels apart: `function<Functor, float>`. The
/// mangling, return type, parameters, namespaces, constants and nesting go. A name that isn't C++
/// is kept whole.
pub fn short_name(name: &str) -> String {
    let demangled = demangle(name);
    let has_parameters = demangled.split_once('(').is_some_and(|(before, _)| {
        !before.ends_with(' ') && (before.contains("::") || before.starts_with("nccl"))
    });
    if !(demangled != name || name.starts_with("void ") || has_parameters) {
        return name.to_owned();
    }
    // Nsight writes an anonymous namespace as if it were a template's argument.
    let bare = without_groups(&demangled)
        .replace("<unnamed>::", "")
        .replace(" const", "")
        .replace("::operator", "");
    let mut words = without_return_type(bare.trim())
        .split(['<', '>', ','])
        .filter_map(|word| word.rsplit("::").map(str::trim).find(|name| !name.is_empty()));
    let Some(function) = words.next() else { return demangled.into_owned() };

    let mut arguments = Vec::new();
    for word in words.filter(|word| word.starts_with(|c: char| c.is_alphabetic() || c == '_')) {
        let is_uninformative =
            matches!(word, "true" | "false" | "Tensor") || WRAPPERS.contains(&word);
        if !is_uninformative && !word.ends_with('*') && !arguments.contains(&word) {
            arguments.push(word);
        }
    }
    arguments.sort_by_key(|word| is_number_type(word));
    match arguments[..] {
        [] => function.to_owned(),
        _ => format!("{function}<{}>", arguments.join(", ")),
    }
}

pub(crate) fn is_number_type(name: &str) -> bool {
    const TYPES: [&str; 13] = [
        "BFloat16",
        "Half",
        "__half",
        "__nv_bfloat16",
        "bool",
        "char",
        "double",
        "float",
        "half",
        "int",
        "long",
        "short",
        "unsigned",
    ];
    name.split(' ').any(|word| TYPES.contains(&word))
}

/// What follows the last space that is outside angle brackets.
fn without_return_type(text: &str) -> &str {
    let mut depth = 0_usize;
    let top_level_space = |c: char| {
        depth = (depth + usize::from(c == '>')).saturating_sub(usize::from(c == '<'));
        c == ' ' && depth == 0
    };
    text.rfind(top_level_space).map_or(text, |space| &text[space + 1..])
}

/// What a scope's name becomes without a part that differs from one build to the next, if it has one.
pub(crate) fn stable_name(name: &str) -> Option<String> {
    const COMPILED_GRAPH: &str = "## Call CompiledFxGraph ";
    name.starts_with(COMPILED_GRAPH).then(|| format!("{COMPILED_GRAPH}##"))
}

/// Whether this is PyTorch's range for a collective that runs on host threads.
pub(crate) fn is_host_collective(scope: &str) -> bool {
    ["gloo:", "mpi:"].iter().any(|start| scope.starts_with(start))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_name_keeps_the_function_and_its_functor() {
        for (name, short) in [
            ("_Z6vecAddPKfS0_Pfi", "vecAdd"),
            ("void a::b::map<4, a::Add<float>, true>(int, a::Add<float>)", "map<Add, float>"),
            ("std::enable_if<a<b>::on, void>::type v::norm<c10::Half, 8>(int)", "norm<Half>"),
            (
                "void each<gpu_kernel_impl<BinaryFunctor<float, float, Mul<float> > > >()",
                "each<Mul, float>",
            ),
            (
                "void ops::<unnamed>::apply_kernel<ops::<unnamed>::AddOp, float>(int)",
                "apply_kernel<AddOp, float>",
            ),
            ("void (anonymous namespace)::sum<128, 2>(float*)", "sum"),
            ("void k<a::relu(int)::{lambda()#2}::operator()() const::{lambda()#1}>()", "k<relu>"),
            ("ncclKernel_AllReduce(ncclDevComm*, unsigned long)", "ncclKernel_AllReduce"),
        ] {
            assert_eq!(short_name(name), short);
        }
    }

    #[test]
    fn a_name_that_is_not_cpp_is_kept_whole() {
        for name in ["f", "Memcpy HtoD (Pageable -> Device)", "gemm<f32, 8>", "Mlp::up", "_Z"] {
            assert_eq!(short_name(name), name);
        }
    }
}
