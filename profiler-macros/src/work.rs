//! Writes the closure that gives an annotation's declared work.
//!
//! It is a closure so that `?` and `return` in an amount can't leave the user's function, which would
//! then behave differently while it is profiled.

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::{ToTokens, quote_spanned};
use syn::spanned::Spanned;
use syn::{Expr, Lit};

use crate::annotation::borrowed;
use crate::arguments::{Arguments, string};
use crate::hygienic;

/// The closure, if `arguments` declare any work.
pub fn closure(facade: &TokenStream, arguments: &Arguments) -> Option<TokenStream> {
    if arguments.amounts.iter().all(Option::is_none) {
        return None;
    }
    let private = hygienic!(#facade::__private);
    let amounts = arguments.amounts.iter().map(|value| match value {
        Some(value) => amount(&private, value),
        None => hygienic!(::core::option::Option::None),
    });
    let data_type = match &arguments.data_type {
        None => hygienic!(#private::DataType::Unknown),
        Some(name) if string(name).is_some() => {
            hygienic!(const { #private::data_type_of_literal(#name) })
        }
        Some(name) => {
            let name = borrowed(name);
            hygienic!(#private::DataType::named(::core::convert::AsRef::<str>::as_ref(#name)))
        }
    };
    Some(hygienic!(|| #private::Work::new([#(#amounts),*], #data_type)))
}

fn amount(private: &TokenStream, value: &Expr) -> TokenStream {
    let span = Span::mixed_site().located_at(value.span());
    if is_untyped_constant(value.to_token_stream()) {
        // Left to inference it would be an `i32`, which `2 * 1024 * 1024 * 1024` overflows.
        return quote_spanned!(span=> ::core::option::Option::Some::<::core::primitive::u64>(#value));
    }
    let value = borrowed(value);
    quote_spanned!(span=> ::core::option::Option::Some(#private::Amount::amount(#value)))
}

/// Whether `tokens` are only integer literals without suffixes, and arithmetic.
fn is_untyped_constant(tokens: TokenStream) -> bool {
    tokens.into_iter().all(|token| match token {
        TokenTree::Group(group) => is_untyped_constant(group.stream()),
        TokenTree::Punct(punct) => "+-*/%<>".contains(punct.as_char()),
        TokenTree::Literal(literal) => {
            matches!(Lit::new(literal), Lit::Int(number) if number.suffix().is_empty())
        }
        TokenTree::Ident(_) => false,
    })
}
