//! Finds the name by which the crate being compiled knows kernscope.

use std::path::Path;

use proc_macro::{Span, TokenStream};

use crate::tokens::fill_at;

/// The path to the facade. An attribute has no `$crate`, but the compiler that runs us was told
/// `--extern NAME=.../libkernscope-HASH.rlib`, which is exact however the dependency was renamed.
pub fn facade() -> TokenStream {
    let arguments: Vec<_> =
        std::env::args_os().map(|argument| argument.to_string_lossy().into_owned()).collect();
    // Cargo moves a long command line into a file, with an argument on each line.
    let from_files: String = arguments
        .iter()
        .filter_map(|argument| std::fs::read_to_string(argument.strip_prefix('@')?).ok())
        .collect();
    let mut all = arguments.iter().map(String::as_str).chain(from_files.lines());
    let name = all.find_map(name_of_facade).unwrap_or("kernscope");
    fill_at(Span::call_site(), &format!("::{name}"), &[])
}

fn name_of_facade(argument: &str) -> Option<&str> {
    let (name, path) = argument.trim_start_matches("--extern=").split_once('=')?;
    let file = Path::new(path).file_name()?.to_str()?;
    let is_facade = file.starts_with("libkernscope-") || file.starts_with("libkernscope.");
    // Options such as `priv:` may come before the name.
    let name = name.rsplit(':').next()?;
    (is_facade && name.chars().all(|c| c.is_alphanumeric() || c == '_')).then_some(name)
}
