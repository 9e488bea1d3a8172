//! The expansion of each macro, from its parsed input.

use proc_macro2::{Span, TokenStream, TokenTree};
use quote::ToTokens;
use syn::spanned::Spanned;
use syn::{ImplItem, Result};

use crate::arguments::{Arguments, Kind};
use crate::item::{Function, ImplBlock, Item, Member};
use crate::{OFF, annotation, body, crate_path, fail, hygienic, method, work};

/// Expands `range!` and its siblings.
pub fn call(input: TokenStream) -> Result<TokenStream> {
    let mut input = input.into_iter();
    let (Some(kind), Some(TokenTree::Group(facade))) = (input.next(), input.next()) else {
        return fail(Span::call_site(), "use this macro through kernscope's own");
    };
    let kind = match kind.to_string().as_str() {
        "step" => Kind::Step,
        "mark" => Kind::Mark,
        "start" => Kind::Start,
        "counter" => Kind::Counter,
        _ => Kind::Range,
    };
    let (facade, arguments) = (facade.stream(), Arguments::parse(input.collect(), kind)?);
    if arguments.name.is_none() {
        return fail(Span::call_site(), "a name is missing, as in `(\"attention\")`");
    }
    let site = annotation::expression(&facade, &arguments, hygienic!(""), Span::call_site());
    let no_range = hygienic!(#facade::__private::NO_RANGE);
    let work = work::closure(&facade, &arguments);
    let (code, value_when_off) = match (kind, arguments.step.as_ref().map(annotation::borrowed)) {
        (Kind::Step, None) => {
            return fail(Span::call_site(), "a step needs its number, as in `step!(\"train\", i)`");
        }
        (Kind::Step, Some(number)) => match work {
            Some(work) => (hygienic!(#site.step_with_work(#number, #work)), no_range),
            None => (hygienic!(#site.step(#number)), no_range),
        },
        (Kind::Counter, _) => {
            let Some(value) = arguments.value.as_ref().map(annotation::borrowed) else {
                let message = "a counter needs its value, as in `counter!(\"loss\", loss)`";
                return fail(Span::call_site(), message);
            };
            (hygienic!(#site.counter(#value)), TokenStream::new())
        }
        (Kind::Mark, _) => (hygienic!(#site.mark()), TokenStream::new()),
        (Kind::Start, _) => {
            let start = work.map_or(hygienic!(start()), |work| hygienic!(start_with_work(#work)));
            (hygienic!(#site.#start), hygienic!(#facade::__private::NO_MOVABLE_RANGE))
        }
        (Kind::Range | Kind::Attribute, _) => (annotation::range(&site, work.as_ref()), no_range),
    };
    if OFF {
        let checked = annotation::never_run(&code);
        return Ok(hygienic!({ #checked #value_when_off }));
    }
    Ok(code)
}

/// Expands `#[annotate]`.
pub fn attribute(arguments: TokenStream, item: TokenStream) -> Result<TokenStream> {
    let arguments = Arguments::parse(arguments, Kind::Attribute)?;
    if let Some(span) = arguments.skip {
        return fail(span, "`skip` is for a method of an annotated `impl` block");
    }
    match Item::parse(item)? {
        Item::Function(function) => {
            let name = function.name().into_token_stream();
            annotate_function(function, &arguments, name)
        }
        Item::Impl(block) => annotate_block(block, &arguments),
    }
}

fn annotate_block(block: ImplBlock, shared: &Arguments) -> Result<TokenStream> {
    let mut values = [&shared.index, &shared.payload].into_iter().chain(&shared.amounts).flatten();
    if let Some(value) = shared.run_time_name().or(values.next()) {
        return fail(
            value.span(),
            "a run-time value goes on a method, and not on its `impl` block",
        );
    }
    let prefix = shared.literal_name().map_or_else(|| block.type_name(), |name| name.value());
    let mut contents = TokenStream::new();
    for member in block.members {
        match member {
            Member::Function(method) => {
                for (method, own) in method::variants(*method)? {
                    contents.extend(annotate_method(method, own, shared, &prefix)?);
                }
            }
            Member::Other(tokens) => contents.extend(tokens),
        }
    }
    let mut block = block.header;
    block.items.push(ImplItem::Verbatim(contents));
    Ok(block.into_token_stream())
}

fn annotate_method(
    method: Function,
    own: Option<Arguments>,
    shared: &Arguments,
    prefix: &str,
) -> Result<TokenStream> {
    let is_skipped =
        own.as_ref().map_or(method.signature.constness.is_some(), |own| own.skip.is_some());
    if is_skipped {
        return Ok(method.into_token_stream());
    }
    let name = format!("{prefix}::{}", method.name()).into_token_stream();
    annotate_function(method, &own.unwrap_or_default().inherit(shared), name)
}

fn annotate_function(
    mut function: Function,
    arguments: &Arguments,
    default_name: TokenStream,
) -> Result<TokenStream> {
    let signature = &function.signature;
    if let Some(word) = signature.constness {
        return fail(
            word.span,
            "a `const fn` can't be annotated, since a range needs a running program",
        );
    }
    let Some(body) = &mut function.body else {
        return fail(
            signature.ident.span(),
            "a function with no body can't be annotated: annotate its implementations",
        );
    };
    let facade =
        arguments.crate_path.as_ref().map_or_else(crate_path::facade, ToTokens::to_token_stream);
    let site = annotation::expression(&facade, arguments, default_name, signature.ident.span());
    body::annotate(body, signature, &facade, &site, work::closure(&facade, arguments).as_ref());
    Ok(function.into_token_stream())
}
