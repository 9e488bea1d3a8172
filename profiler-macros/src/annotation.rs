//! Writes the expression for one call site's `Annotation`.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote_spanned};
use syn::Expr;
use syn::spanned::Spanned;

use crate::arguments::{Arguments, Color};
use crate::{OFF, hygienic};

/// An expression for the `Annotation`, whose source line is that of `place`.
pub fn expression(
    facade: &TokenStream,
    arguments: &Arguments,
    default_name: TokenStream,
    place: Span,
) -> TokenStream {
    let name = arguments.literal_name().map_or(default_name, ToTokens::to_token_stream);
    let color = match &arguments.color {
        None => hygienic!(::core::option::Option::None),
        Some(Color::Rgb(rgb)) => hygienic!(::core::option::Option::Some(#rgb)),
        Some(Color::Named(name)) => {
            hygienic!(::core::option::Option::Some(#facade::__private::colors::#name))
        }
    };
    let [domain, category] = [&arguments.domain, &arguments.category]
        .map(|value| value.as_ref().map_or_else(|| hygienic!(""), ToTokens::to_token_stream));
    let source = quote_spanned!(place=> file: ::core::file!(), line: ::core::line!());
    let description = hygienic!(#facade::__private::Description {
        name: #name,
        color: #color,
        domain: #domain,
        category: #category,
        module: ::core::module_path!(),
        #source
    });
    let mut code = if OFF {
        hygienic!(#facade::__private::Annotation::unused(const { #description }))
    } else {
        hygienic!(#facade::__private::Annotation::at({
            static __KERNSCOPE_SITE: #facade::__private::CallSite =
                #facade::__private::CallSite::new(#description);
            &__KERNSCOPE_SITE
        }))
    };
    let values = [
        ("name", arguments.run_time_name()),
        ("index", arguments.index.as_ref()),
        ("payload", arguments.payload.as_ref()),
    ];
    for (method, value) in values {
        if let Some(value) = value.map(borrowed) {
            let method = Ident::new(method, Span::mixed_site());
            code.extend(hygienic!(.#method(#value)));
        }
    }
    code
}

/// An expression that opens the range of `annotation`, with the `work` closure if it has one.
pub fn range(annotation: &TokenStream, work: Option<&TokenStream>) -> TokenStream {
    match work {
        Some(work) => hygienic!(#annotation.range_with_work(#work)),
        None => hygienic!(#annotation.range()),
    }
}

/// `&(value)`, such that a type error points at the value.
pub fn borrowed(value: &Expr) -> TokenStream {
    quote_spanned!(Span::mixed_site().located_at(value.span())=> &(#value))
}

/// A statement that has `code` type-checked, and neither run nor kept.
pub fn never_run(code: &TokenStream) -> TokenStream {
    hygienic!(if false { let _ = #code; })
}
