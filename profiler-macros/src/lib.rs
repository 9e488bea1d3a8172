//! `#[annotate]`, and the parser behind `range!` and its siblings.
//!
//! This crate is internal to kernscope and may change in any release. Use the `kernscope` crate.
//!
//! It works on tokens, without `syn`. It only has to find where a function's body begins, so a body
//! is never parsed: one that is half written passes through to the compiler and the editor as it
//! is, and the SDK builds in a fraction of the time.

#![forbid(unsafe_code)]

mod arguments;
mod crate_path;
mod expand;
mod item;
mod tokens;

use proc_macro::TokenStream;

// Documented where the facade exports it.
#[allow(missing_docs)]
#[proc_macro_attribute]
pub fn annotate(arguments: TokenStream, item: TokenStream) -> TokenStream {
    expand::attribute(arguments, item.clone()).unwrap_or_else(|error| {
        // The item is kept, so that one mistake gives one error.
        tokens::fill("#0; #1", &[error.into_tokens(), item])
    })
}

/// Takes `kind [path to kernscope] arguments`.
#[doc(hidden)]
#[proc_macro]
pub fn annotation(input: TokenStream) -> TokenStream {
    expand::call(input).unwrap_or_else(tokens::Error::into_tokens)
}
