//! Writes the code that annotations stand for.

use proc_macro::{Delimiter, Group, Literal, Span, TokenStream, TokenTree};

use crate::arguments::{Arguments, Color, Kind, Value};
use crate::crate_path;
use crate::item::{self, Function, ImplBlock};
use crate::tokens::{Result, fail, fill, fill_at, group_of, is_word, one, refill, stream};

const OFF: bool = cfg!(feature = "off");

/// Expands `range!` and its siblings.
pub fn call(input: TokenStream) -> Result<TokenStream> {
    let mut input = input.into_iter();
    let (Some(kind), Some(TokenTree::Group(facade))) = (input.next(), input.next()) else {
        return fail(Span::call_site(), "use this macro through kernscope's own");
    };
    let (kind, finish, none) = match kind.to_string().as_str() {
        "step" => (Kind::Step, "#0.step #1", "#0::__private::NO_RANGE"),
        "mark" => (Kind::Mark, "#0.mark()", ""),
        "start" => (Kind::Start, "#0.start()", "#0::__private::NO_MOVABLE_RANGE"),
        _ => (Kind::Range, "#0.range()", "#0::__private::NO_RANGE"),
    };
    let (facade, arguments) = (facade.stream(), Arguments::parse(input.collect(), kind)?);
    if arguments.name.is_none() {
        return fail(Span::call_site(), "a name is missing, as in `(\"attention\")`");
    }
    if kind == Kind::Step && arguments.step.is_none() {
        return fail(Span::call_site(), "a step needs its number, as in `step!(\"train\", i)`");
    }
    let number = arguments.step.as_ref().map(borrowed).unwrap_or_default();
    let code =
        fill(finish, &[annotation(&facade, &arguments, text(""), Span::call_site()), number]);
    Ok(if OFF { fill("{ #0 #1 }", &[never_run(code), fill(none, &[facade])]) } else { code })
}

/// Expands `#[annotate]`.
pub fn attribute(arguments: TokenStream, item: TokenStream) -> Result<TokenStream> {
    let arguments = Arguments::parse(arguments, Kind::Attribute)?;
    let tokens = item::tokens_of(item);
    if let Some(span) = arguments.skip {
        fail(span, "`skip` is for a method of an annotated `impl` block")
    } else if let Some(function) = Function::parse(&tokens) {
        annotate_function(&function, &arguments, text(&item::plain_name(&function.name)))
    } else if let Some(block) = ImplBlock::parse(&tokens) {
        annotate_block(&block, &arguments)
    } else {
        let span = item::keyword(&tokens).map_or_else(Span::call_site, |at| tokens[at].span());
        fail(span, "`#[annotate]` goes on a function or an `impl` block")
    }
}

fn annotate_block(block: &ImplBlock<'_>, shared: &Arguments) -> Result<TokenStream> {
    let run_time_name = shared.name.as_ref().filter(|name| name.string().is_none());
    if let Some(value) = run_time_name.or(shared.index.as_ref()).or(shared.payload.as_ref()) {
        return fail(value.span, "a run-time value goes on a method, and not on its `impl` block");
    }
    let prefix =
        shared.name.as_ref().map_or_else(|| text(&block.type_name), |name| name.tokens.clone());
    let mut contents = TokenStream::new();
    for mut piece in block.pieces() {
        let own = item::take_annotation(&mut piece)
            .map(|own| Arguments::parse(own, Kind::Attribute))
            .transpose()?;
        let wanted = |function: &Function<'_>| {
            own.as_ref().map_or(function.const_word.is_none(), |own| own.skip.is_none())
        };
        contents.extend(match Function::parse(&piece).filter(wanted) {
            Some(function) => {
                let method = text(&item::plain_name(&function.name));
                let name = fill("::core::concat!(#0, \"::\", #1)", &[prefix.clone(), method]);
                annotate_function(&function, &own.unwrap_or_default().inherit(shared), name)?
            }
            None => stream(&piece),
        });
    }
    Ok(fill("#0 #1", &[stream(block.header), one(refill(&block.body, contents))]))
}

fn annotate_function(
    function: &Function<'_>,
    arguments: &Arguments,
    name: TokenStream,
) -> Result<TokenStream> {
    if let Some(span) = function.const_word {
        return fail(
            span,
            "a `const fn` can't be annotated, since a range needs a running program",
        );
    }
    let Some(body) = &function.body else {
        return fail(
            function.name.span(),
            "a function with no body can't be annotated: annotate its implementations",
        );
    };
    let facade =
        arguments.crate_path.as_ref().map_or_else(crate_path::facade, |path| path.tokens.clone());
    let annotation = annotation(&facade, arguments, name, function.name.span());
    let tokens: Vec<_> = body.stream().into_iter().collect();
    let (attributes, statements) = tokens.split_at(item::inner_attributes(&tokens));
    // The user's items are about to follow a statement of ours.
    let allowed = if item::begins_with_item(statements) {
        fill("#![allow(clippy::items_after_statements)]", &[])
    } else {
        TokenStream::new()
    };
    let statements = if OFF {
        fill("#0 #1", &[never_run(annotation), stream(statements)])
    } else if function.is_async {
        polled_in_scope(
            annotation,
            fill("#0 #1", &[return_type_hint(function.return_type), stream(statements)]),
        )
    } else if let Some(statements) = annotate_returned_future(statements, &annotation) {
        statements
    } else {
        fill("let _range = #0.range(); #1", &[annotation, stream(statements)])
    };
    let body = refill(body, fill("#0 #1 #2", &[stream(attributes), allowed, statements]));
    Ok(fill("#0 #1", &[stream(function.signature), one(body)]))
}

fn polled_in_scope(annotation: TokenStream, statements: TokenStream) -> TokenStream {
    fill("#0.future(async move { #1 }).await", &[annotation, statements])
}

/// Lets `return` and `?` in an `async` block convert to the function's type, as they did before.
fn return_type_hint(return_type: &[TokenTree]) -> TokenStream {
    fn is_nameable(token: &TokenTree) -> bool {
        match token {
            TokenTree::Group(group) => group.stream().into_iter().all(|token| is_nameable(&token)),
            _ => !is_word(token, "impl") && token.to_string() != "!",
        }
    }
    if return_type.is_empty() || !return_type.iter().all(is_nameable) {
        return TokenStream::new();
    }
    let hint = "if let ::core::option::Option::Some(never) = ::core::option::Option::None::<#0> { return never; }";
    fill(hint, &[stream(return_type)])
}

/// Where a body ends in `async move { ... }` or in `Box::pin` of one, as `async_trait` leaves it,
/// the work is in that future.
fn annotate_returned_future(
    statements: &[TokenTree],
    annotation: &TokenStream,
) -> Option<TokenStream> {
    let (last, before) = statements.split_last()?;
    let last = match before {
        [.., first, second] if is_word(first, "async") && is_word(second, "move") => {
            let block = group_of(last, Delimiter::Brace)?;
            refill(&block, polled_in_scope(annotation.clone(), block.stream()))
        }
        [.., first, _, _, second] if is_word(first, "Box") && is_word(second, "pin") => {
            let call = group_of(last, Delimiter::Parenthesis)?;
            refill(
                &call,
                annotate_returned_future(
                    &call.stream().into_iter().collect::<Vec<_>>(),
                    annotation,
                )?,
            )
        }
        _ => return None,
    };
    Some(fill("#0 #1", &[stream(before), one(last)]))
}

/// An expression for the `Annotation`, whose source line is that of `place`.
fn annotation(
    facade: &TokenStream,
    arguments: &Arguments,
    default_name: TokenStream,
    place: Span,
) -> TokenStream {
    let (literal_name, run_time_name) = match &arguments.name {
        Some(name) if name.string().is_some() => (name.tokens.clone(), None),
        name => (default_name, name.as_ref()),
    };
    let color = match &arguments.color {
        None => fill("::core::option::Option::None", &[]),
        Some(Color::Rgb(rgb)) => {
            fill("::core::option::Option::Some(#0)", std::slice::from_ref(rgb))
        }
        Some(Color::Named(name)) => fill(
            "::core::option::Option::Some(#0::__private::colors::#1)",
            &[facade.clone(), one(name.clone())],
        ),
    };
    let or_empty = |value: &Option<Value>| {
        value.as_ref().map_or_else(|| text(""), |value| value.tokens.clone())
    };
    let description = fill(
        "#0::__private::Description { name: #1, color: #2, domain: #3, category: #4, module: ::core::module_path!(), #5 }",
        &[
            facade.clone(),
            literal_name,
            color,
            or_empty(&arguments.domain),
            or_empty(&arguments.category),
            fill_at(place, "file: ::core::file!(), line: ::core::line!()", &[]),
        ],
    );
    let start = if OFF {
        "#0::__private::Annotation::unused(const { #1 })"
    } else {
        "#0::__private::Annotation::at({
            static __KERNSCOPE_SITE: #0::__private::CallSite = #0::__private::CallSite::new(#1);
            &__KERNSCOPE_SITE
        })"
    };
    let values = [
        ("name", run_time_name),
        ("index", arguments.index.as_ref()),
        ("payload", arguments.payload.as_ref()),
    ];
    values.into_iter().fold(fill(start, &[facade.clone(), description]), |code, (method, value)| {
        match value {
            Some(value) => fill(&format!("#0.{method} #1"), &[code, borrowed(value)]),
            None => code,
        }
    })
}

/// `(&(value))`, such that a type error points at the value.
fn borrowed(value: &Value) -> TokenStream {
    let argument = fill_at(
        Span::mixed_site().located_at(value.span),
        "&(#0)",
        std::slice::from_ref(&value.tokens),
    );
    one(Group::new(Delimiter::Parenthesis, argument))
}

/// Has `code` checked, and neither run nor kept.
fn never_run(code: TokenStream) -> TokenStream {
    fill("if false { let _ = #0; }", &[code])
}

fn text(text: &str) -> TokenStream {
    one(Literal::string(text))
}
