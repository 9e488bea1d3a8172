//! Making names fit to show.

use std::borrow::Cow;

/// Whether a terminal or an editor would act on this character, and not just draw it.
fn is_active(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `text` with control characters written as Rust escapes, so that it stays text in a terminal.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_active) {
        return text.into();
    }
    let mut escaped = String::new();
    for c in text.chars() {
        if is_active(c) { escaped.extend(c.escape_default()) } else { escaped.push(c) }
    }
    escaped.into()
}

/// The C++ name that `name` stands for, or `name` if it isn't mangled.
pub fn demangle(name: &str) -> Cow<'_, str> {
    // The demangler would also read a bare `f` as the type `float`.
    let symbol = name.starts_with("_Z").then(|| cpp_demangle::Symbol::new(name).ok()).flatten();
    symbol.and_then(|symbol| symbol.demangle().ok()).map_or(name.into(), Cow::Owned)
}

/// A kernel's name without what seldom tells kernels apart: mangling, return type, parameters,
/// namespaces, lambdas and constant template arguments. A name that isn't C++ is kept whole.
pub fn short_name(name: &str) -> String {
    let demangled = demangle(name);
    let has_parameters = demangled.split_once('(').is_some_and(|(before, _)| {
        !before.ends_with(' ') && (before.contains("::") || before.starts_with("nccl"))
    });
    if !(demangled != name || name.starts_with("void ") || has_parameters) {
        return name.to_owned();
    }
    let bare = without_groups(demangled.strip_prefix("void ").unwrap_or(&demangled));
    let bare = bare.replace("::operator const", "").replace("::operator", "");

    let mut short = String::new();
    for piece in bare.split_inclusive(['<', '>', ',']) {
        let word = piece.trim_end_matches(['<', '>', ',']);
        let name = word.rsplit("::").map(str::trim).find(|name| !name.is_empty()).unwrap_or("");
        let is_constant = matches!(name, "true" | "false")
            || name.starts_with(|c: char| c.is_ascii_digit() || c == '-');
        short += if is_constant { "" } else { name };
        match &piece[word.len()..] {
            "," if short.ends_with(['<', ' ']) => {}
            "," => short += ", ",
            ">" => {
                short.truncate(short.trim_end_matches([',', ' ']).len());
                short = short.strip_suffix('<').map_or_else(|| format!("{short}>"), str::to_owned);
            }
            other => short += other,
        }
    }
    if short.is_empty() { demangled.into_owned() } else { short }
}

/// `text` less whatever is in round, curly or square brackets.
fn without_groups(text: &str) -> String {
    let mut depth = 0_usize;
    let outside = |&c: &char| {
        depth += usize::from(matches!(c, '(' | '{' | '['));
        let kept = depth == 0;
        depth = depth.saturating_sub(usize::from(matches!(c, ')' | '}' | ']')));
        kept
    };
    text.chars().filter(outside).collect()
}

/// Whether a kernel of this name moves data between ranks.
pub(crate) fn is_communication(name: &str) -> bool {
    const LIBRARIES: [&str; 5] = ["nccl", "rccl", "msccl", "nvshmem", "crossdevicereduce"];
    const COLLECTIVES: [&str; 5] =
        ["allreduce", "allgather", "alltoall", "reducescatter", "collectivepermute"];
    // Template arguments name types, which say nothing of what the kernel does.
    let demangled = demangle(name);
    let function = demangled.split('<').next().unwrap_or_default();
    function.split([' ', ':', '(', ')']).any(|word| {
        let letters = word.replace(['_', '-'], "").to_ascii_lowercase();
        LIBRARIES.iter().chain(&COLLECTIVES).any(|prefix| letters.starts_with(prefix))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_name_keeps_the_function_and_its_functor() {
        for (name, short) in [
            ("_Z6vecAddPKfS0_Pfi", "vecAdd"),
            ("void a::b::map<4, a::Add<float>, true>(int, a::Add<float>)", "map<Add<float>>"),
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

    #[test]
    fn collectives_are_told_from_reductions() {
        for name in ["ncclDevKernel_Generic(ncclDevComm*)", "all-reduce.3", "all_gather"] {
            assert!(is_communication(name), "{name}");
        }
        for name in ["small_reduce", "reduce_kernel", "void copy<ncclHalf>(int)"] {
            assert!(!is_communication(name), "{name}");
        }
    }
}
