//! Turns a symbol into the short name that a report shows.
//!
//! The short name is what `#[annotate]` would give: `function`, or `Type::method`. Generic arguments
//! are dropped, and a closure has the name of the function around it.

/// Longer symbols aren't demangled, since a short one can stand for a very long name.
const MAX_SYMBOL_BYTES: usize = 4096;

#[derive(Debug, Default, Clone, PartialEq, Eq)]
pub struct Name {
    /// Empty for a closure whose function isn't known.
    pub function: String,
    /// The path of the function, or of its type.
    pub module: String,
    pub language: Language,
}

#[derive(Debug, Default, Clone, PartialEq, Eq)]
pub enum Language {
    /// The symbol isn't mangled, as in C and in Rust's line tables.
    #[default]
    Unknown,
    Cpp,
    /// With the crate that defines the function.
    Rust(String),
    /// A method of a trait, with the crates of its type and of the trait. Either may define it.
    RustMethod(String, String),
}

impl Name {
    pub fn of(symbol: &str) -> Self {
        if let Ok(demangled) = rustc_demangle::try_demangle(symbol)
            && is_rust(symbol)
        {
            return Self::of_rust(&format!("{demangled:#}"));
        }
        match demangle_cpp(symbol) {
            Some(demangled) => Self { language: Language::Cpp, ..Self::of_path(&demangled) },
            // A compiler adds a suffix such as `.cold` or `.isra.0` to a part of a function.
            None => Self::of_path(symbol.split(['.', '@']).next().unwrap_or(symbol)),
        }
    }

    fn of_rust(path: &str) -> Self {
        let first = split_path(path)[0];
        let language = match first.strip_prefix('<').and_then(|rest| rest.strip_suffix('>')) {
            None => Language::Rust(first.into()),
            Some(inner) => match split_outside_brackets(inner, " as ")[..] {
                [own, of_trait] => Language::RustMethod(crate_of(own), crate_of(of_trait)),
                _ => Language::Rust(crate_of(inner)),
            },
        };
        Self { language, ..Self::of_path(path) }
    }

    fn of_path(path: &str) -> Self {
        let mut parts = Vec::new();
        let mut has_type = false;
        for (index, part) in split_path(path).into_iter().enumerate() {
            match part.strip_prefix('<').and_then(|rest| rest.strip_suffix('>')) {
                Some(inner) if index == 0 || inner.starts_with("impl") => {
                    parts = split_path(self_type(inner)).into_iter().map(plain).collect();
                    parts.retain(|part| !part.is_empty());
                    has_type = true;
                }
                // Generic arguments, closures and shims name nothing of their own.
                Some(_) => {}
                None if part.starts_with('{') => {}
                None => parts.push(plain(part)),
            }
        }
        let owner = parts.len().checked_sub(2).map(|at| parts[at]);
        let is_method =
            has_type || owner.is_some_and(|owner| owner.starts_with(char::is_uppercase));
        let (module, function) =
            parts.split_at(parts.len().saturating_sub(1 + usize::from(is_method)));
        Self {
            function: function.join("::"),
            module: module.join("::"),
            language: Language::Unknown,
        }
    }
}

/// Rust's older mangling is also valid C++, and differs by its closing hash.
fn is_rust(symbol: &str) -> bool {
    let symbol = symbol.split(".llvm.").next().unwrap_or(symbol);
    symbol.starts_with("_R") || symbol.rsplit_once("17h").is_some_and(|(_, hash)| hash.len() >= 17)
}

fn demangle_cpp(symbol: &str) -> Option<String> {
    if !symbol.starts_with("_Z") || symbol.len() > MAX_SYMBOL_BYTES {
        return None;
    }
    let options = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
    let symbol = cpp_demangle::Symbol::new(symbol.split('.').next()?).ok()?;
    symbol.demangle_with_options(&options).ok()
}

/// The type in `Type`, `Type as Trait`, `impl Type` or `impl Trait for Type`, without its `&`.
fn self_type(inner: &str) -> &str {
    let own = split_outside_brackets(inner, " as ")[0];
    let own = split_outside_brackets(own, " for ").pop().unwrap_or(own);
    let prefixes = ["impl ", "&", "*const ", "*mut ", "mut ", "dyn "];
    prefixes.into_iter().fold(own, |own, prefix| own.trim_start_matches(prefix))
}

/// The crate of a type or a trait. Empty for a primitive type or a type parameter.
fn crate_of(path: &str) -> String {
    match split_path(self_type(path))[..] {
        [first, _, ..] => first.into(),
        _ => String::new(),
    }
}

/// A name without its generic arguments. C++'s `operator<` keeps its symbol.
fn plain(part: &str) -> &str {
    if part.starts_with("operator") { part } else { part.split('<').next().unwrap_or(part) }
}

fn split_path(path: &str) -> Vec<&str> {
    split_outside_brackets(path, "::")
}

/// Splits `text` at each `separator` that is in no brackets. There is at least one part.
fn split_outside_brackets<'a>(text: &'a str, separator: &str) -> Vec<&'a str> {
    let (mut parts, mut start, mut depth) = (Vec::new(), 0, 0_u32);
    for (at, character) in text.char_indices() {
        match character {
            '<' | '(' | '[' | '{' => depth += 1,
            '>' if text[..at].ends_with('-') => {}
            '>' | ')' | ']' | '}' => depth = depth.saturating_sub(1),
            _ if depth == 0 && at >= start && text[at..].starts_with(separator) => {
                parts.push(&text[start..at]);
                start = at + separator.len();
            }
            _ => {}
        }
    }
    parts.push(&text[start..]);
    parts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rust_function_is_named_as_an_annotation_would_name_it() {
        for (path, function, module) in [
            ("train::main", "main", "train"),
            ("train::model::attention::{{closure}}::{{closure}}", "attention", "train::model"),
            ("train::model::attention::<f32>::{closure#0}", "attention", "train::model"),
            ("train::model::Block<T>::forward", "Block::forward", "train::model"),
            ("<train::Block<alloc::vec::Vec<u8>>>::forward", "Block::forward", "train"),
            ("<&train::Block as candle_core::Module>::forward", "Block::forward", "train"),
            (
                "candle_core::backprop::<impl candle_core::tensor::Tensor>::backward",
                "Tensor::backward",
                "candle_core::tensor",
            ),
            ("core::ops::<impl core::ops::FnMut<A> for &F>::call_mut", "F::call_mut", ""),
            ("<fn() -> u8 as core::ops::FnOnce<()>>::call_once", "fn() -> u8::call_once", ""),
            ("core::ptr::drop_in_place<train::Block>", "drop_in_place", "core::ptr"),
        ] {
            let name = Name::of_rust(path);
            assert_eq!((&*name.function, &*name.module), (function, module), "{path}");
        }
    }

    #[test]
    fn each_mangling_gives_its_language() {
        let rust = |name: &str| Language::Rust(name.into());
        for (symbol, function, language) in [
            ("_ZN5train9attention17h0123456789abcdefE", "attention", rust("train")),
            ("_ZN5train9attention17h0123456789abcdefE.llvm.42", "attention", rust("train")),
            ("_RNvCs1234_5train9attention", "attention", rust("train")),
            ("_ZN2at6native4gemmEv", "gemm", Language::Cpp),
            ("_ZN5Model7forwardIfEEvT_", "Model::forward", Language::Cpp),
            ("solve.isra.0", "solve", Language::Unknown),
            ("forward<f32>", "forward", Language::Unknown),
            ("{closure#0}", "", Language::Unknown),
        ] {
            let name = Name::of(symbol);
            assert_eq!((&*name.function, name.language), (function, language), "{symbol}");
        }
        let method = Name::of_rust("<f32 as train::Scale>::scale").language;
        assert_eq!(method, Language::RustMethod(String::new(), "train".into()));
    }
}
