//! Puts a function's body in a range.

use proc_macro2::{Delimiter, Group, TokenStream, TokenTree};
use quote::ToTokens;
use syn::{ReturnType, Signature};

use crate::annotation::{never_run, range};
use crate::item::Body;
use crate::{OFF, hygienic};

/// Makes `body` run under `annotation`. `work` is the closure that gives its declared work.
pub fn annotate(
    body: &mut Body,
    signature: &Signature,
    facade: &TokenStream,
    annotation: &TokenStream,
    work: Option<&TokenStream>,
) {
    let declare = work.map(|work| hygienic!(#facade::__private::declare_here(#work);));
    let polled_in_scope = |statements: &TokenStream| hygienic!(#annotation.future(async move { #declare #statements }).await);
    let statements = &body.statements;
    if begins_with_item(statements) {
        // The user's items are about to follow a statement of ours.
        body.attributes.push(syn::parse_quote!(#![allow(clippy::items_after_statements)]));
    }
    body.statements = if OFF {
        let checked = never_run(annotation);
        let checked_work = work.map(never_run);
        hygienic!(#checked #checked_work #statements)
    } else if signature.asyncness.is_some() {
        let hint = return_type_hint(&signature.output);
        polled_in_scope(&hygienic!(#hint #statements))
    } else if let Some(statements) = annotate_returned_future(statements, &polled_in_scope) {
        statements
    } else {
        let range = range(annotation, work);
        hygienic!(let _range = #range; #statements)
    };
}

/// Lets `return` and `?` in an `async` block convert to the function's type, as they did before.
fn return_type_hint(output: &ReturnType) -> Option<TokenStream> {
    fn is_nameable(tokens: TokenStream) -> bool {
        tokens.into_iter().all(|token| match token {
            TokenTree::Group(group) => is_nameable(group.stream()),
            TokenTree::Punct(punct) => punct.as_char() != '!',
            other => !is_word(&other, "impl"),
        })
    }
    let ReturnType::Type(_, returned) = output else { return None };
    is_nameable(returned.to_token_stream()).then(|| {
        hygienic!(
            if let ::core::option::Option::Some(never) = ::core::option::Option::None::<#returned> {
                return never;
            }
        )
    })
}

/// Where a body ends in `async move { ... }` or in `Box::pin` of one, as `async_trait` leaves it,
/// the work is in that future.
fn annotate_returned_future(
    statements: &TokenStream,
    polled_in_scope: &dyn Fn(&TokenStream) -> TokenStream,
) -> Option<TokenStream> {
    let tokens: Vec<_> = statements.clone().into_iter().collect();
    let (last, before) = tokens.split_last()?;
    let last = group_in(last)?;
    let contents = match (before, last.delimiter()) {
        ([.., a, b], Delimiter::Brace) if is_word(a, "async") && is_word(b, "move") => {
            polled_in_scope(&last.stream())
        }
        ([.., a, _, _, b], Delimiter::Parenthesis) if is_word(a, "Box") && is_word(b, "pin") => {
            annotate_returned_future(&last.stream(), polled_in_scope)?
        }
        _ => return None,
    };
    let mut refilled = Group::new(last.delimiter(), contents);
    refilled.set_span(last.span());
    Some(hygienic!(#(#before)* #refilled))
}

/// The group that `token` is, out of the invisible ones that `macro_rules!` wraps fragments in.
fn group_in(token: &TokenTree) -> Option<Group> {
    let TokenTree::Group(group) = token else { return None };
    match &Vec::from_iter(group.stream())[..] {
        [only] if group.delimiter() == Delimiter::None => group_in(only),
        _ => Some(group.clone()),
    }
}

/// Whether the first of these statements declares something.
fn begins_with_item(statements: &TokenStream) -> bool {
    let words = ["const", "enum", "fn", "impl", "mod", "static", "struct", "trait", "type", "use"];
    let first = statements.clone().into_iter().find(|token| matches!(token, TokenTree::Ident(_)));
    first.is_some_and(|first| words.iter().any(|word| is_word(&first, word)))
}

fn is_word(token: &TokenTree, word: &str) -> bool {
    matches!(token, TokenTree::Ident(ident) if ident == word)
}
