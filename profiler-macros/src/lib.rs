//! `#[annotate]`, and the parser behind `range!` and its siblings.
//!
//! This crate is internal to kernscope and may change in any release. Use the `kernscope` crate.
//!
//! Arguments and signatures are parsed with `syn`. A function's body is kept as tokens, so one that
//! is half written reaches the compiler and the editor as it is.

#![forbid(unsafe_code)]

mod annotation;
mod arguments;
mod body;
mod crate_path;
mod expand;
mod item;
mod method;
mod work;

use proc_macro::TokenStream;

/// Whether annotations compile to nothing.
const OFF: bool = cfg!(feature = "off");

// Documented where the facade exports it.
#[allow(missing_docs)]
#[proc_macro_attribute]
pub fn annotate(arguments: TokenStream, item: TokenStream) -> TokenStream {
    let item = proc_macro2::TokenStream::from(item);
    let expanded = expand::attribute(arguments.into(), item.clone()).unwrap_or_else(|error| {
        // The item is kept, so that one mistake gives one error.
        [error.into_compile_error(), item].into_iter().collect()
    });
    expanded.into()
}

/// Takes `kind [path to kernscope] arguments`.
#[doc(hidden)]
#[proc_macro]
pub fn annotation(input: TokenStream) -> TokenStream {
    expand::call(input.into()).unwrap_or_else(syn::Error::into_compile_error).into()
}

/// The error `message`, pointing at `span`.
fn fail<T>(span: proc_macro2::Span, message: impl std::fmt::Display) -> syn::Result<T> {
    Err(syn::Error::new(span, message))
}

/// `quote!`, where the template's variables are hidden from the user's code.
macro_rules! hygienic {
    ($($template:tt)*) => { quote::quote_spanned!(proc_macro2::Span::mixed_site()=> $($template)*) };
}
use hygienic;
