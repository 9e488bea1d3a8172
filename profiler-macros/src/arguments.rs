//! Parses what is between an annotation's parentheses.

use proc_macro2::{Ident, Span, TokenStream};
use syn::ext::IdentExt;
use syn::parse::{ParseStream, Parser};
use syn::spanned::Spanned;
use syn::{Expr, Lit, LitStr, Result, Token, parse_quote};

use crate::fail;

/// Which macro the arguments are for.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Attribute,
    Range,
    Step,
    Mark,
    Start,
    Counter,
}

#[derive(Clone)]
pub enum Color {
    Named(Ident),
    /// A constant expression for `0xRRGGBB`.
    Rgb(Box<Expr>),
}

#[derive(Clone, Default)]
pub struct Arguments {
    pub name: Option<Expr>,
    pub color: Option<Color>,
    pub domain: Option<Expr>,
    pub category: Option<Expr>,
    pub index: Option<Expr>,
    pub payload: Option<Expr>,
    pub step: Option<Expr>,
    /// A counter's value.
    pub value: Option<Expr>,
    /// `flops`, `bytes` and `items`.
    pub amounts: [Option<Expr>; 3],
    pub data_type: Option<Expr>,
    pub crate_path: Option<Expr>,
    pub skip: Option<Span>,
}

impl Arguments {
    pub fn parse(input: TokenStream, kind: Kind) -> Result<Self> {
        (|input: ParseStream<'_>| Self::parse_list(input, kind)).parse2(input)
    }

    fn parse_list(input: ParseStream<'_>, kind: Kind) -> Result<Self> {
        let positional: &[_] = match kind {
            Kind::Step => &["name", "step", "color"],
            Kind::Counter => &["name", "value", "color"],
            _ => &["name", "color"],
        };
        let mut positional = positional.iter();
        let mut arguments = Self::default();
        while !input.is_empty() {
            if input.peek(Token![,]) {
                return Err(input.error("an argument is missing before this comma"));
            } else if input.peek(Ident::peek_any)
                && input.peek2(Token![=])
                && !input.peek2(Token![==])
            {
                let (key, equals) = (Ident::parse_any(input)?, input.parse::<Token![=]>()?);
                if input.is_empty() || input.peek(Token![,]) {
                    return fail(equals.span, format!("`{key} =` needs a value"));
                }
                arguments.set(&key.to_string(), key.span(), input.parse()?, kind)?;
                positional = [].iter();
            } else {
                let value = input.parse()?;
                if kind == Kind::Attribute && identifier(&value).is_some_and(|it| it == "skip") {
                    arguments.skip = Some(value.span());
                } else {
                    arguments.set_positional(positional.next().copied(), value, kind)?;
                }
            }
            if !input.is_empty() {
                input.parse::<Token![,]>()?;
            }
        }
        match (&arguments.data_type, &arguments.amounts[0]) {
            (Some(data_type), None) => {
                fail(data_type.span(), "`dtype` is the type of the FLOPs, so it needs `flops =`")
            }
            _ => Ok(arguments),
        }
    }

    fn set_positional(&mut self, key: Option<&str>, value: Expr, kind: Kind) -> Result<()> {
        match key {
            None => fail(
                value.span(),
                "this argument needs a key, as in `color = green` or `index = i`",
            ),
            Some("name") if kind == Kind::Attribute && string(&value).is_none() => fail(
                value.span(),
                "the name comes first, as a string literal. For a colour alone write \
                 `color = ...`, and for a name made at run time `name = ...`",
            ),
            Some(key) => self.set(key, value.span(), value, kind),
        }
    }

    fn set(&mut self, key: &str, span: Span, value: Expr, kind: Kind) -> Result<()> {
        let repeated = match key {
            "name" => self.name.replace(name(value)?).is_some(),
            "color" => self.color.replace(color(value)?).is_some(),
            "domain" => self.domain.replace(value).is_some(),
            "category" => self.category.replace(category(value)).is_some(),
            "index" => self.index.replace(value).is_some(),
            "payload" if kind == Kind::Counter => {
                return fail(span, "a counter has no payload: its value comes after its name");
            }
            "flops" | "bytes" | "items" | "dtype" if matches!(kind, Kind::Mark | Kind::Counter) => {
                return fail(span, format!("`{key}` goes on a range, since a rate needs a time"));
            }
            "flops" => self.amounts[0].replace(value).is_some(),
            "bytes" => self.amounts[1].replace(value).is_some(),
            "items" => self.amounts[2].replace(value).is_some(),
            "dtype" => self.data_type.replace(value).is_some(),
            "value" if kind == Kind::Counter => self.value.replace(value).is_some(),
            "payload" => self.payload.replace(value).is_some(),
            "step" if kind == Kind::Step => self.step.replace(value).is_some(),
            "crate" if kind == Kind::Attribute => self.crate_path.replace(value).is_some(),
            _ => {
                let known = "`name`, `color`, `domain`, `category`, `index`, `payload`, `flops`, \
                             `bytes`, `items` and `dtype`";
                return fail(span, format!("unknown argument `{key}`: the arguments are {known}"));
            }
        };
        if repeated { fail(span, format!("`{key}` is given twice")) } else { Ok(()) }
    }

    /// The name, if it is an expression to evaluate and not a string literal.
    pub fn run_time_name(&self) -> Option<&Expr> {
        self.name.as_ref().filter(|name| string(name).is_none())
    }

    /// The name, if it is a string literal.
    pub fn literal_name(&self) -> Option<&LitStr> {
        self.name.as_ref().and_then(string)
    }

    /// Fills in the colour, domain, category and crate path from the method's `impl` block.
    pub fn inherit(self, block: &Self) -> Self {
        let block = block.clone();
        Self {
            color: self.color.or(block.color),
            domain: self.domain.or(block.domain),
            category: self.category.or(block.category),
            crate_path: self.crate_path.or(block.crate_path),
            ..self
        }
    }
}

fn name(value: Expr) -> Result<Expr> {
    match literal(&value) {
        Some(Lit::Str(text)) if text.value().is_empty() => {
            fail(value.span(), "a name can't be empty")
        }
        Some(Lit::Str(_)) | None => Ok(value),
        Some(_) => fail(value.span(), "a name is a string, such as \"attention\""),
    }
}

fn color(value: Expr) -> Result<Color> {
    let rgb = |number: u32| {
        // NVTX writes colours with an alpha byte, which is always opaque here.
        let number = number & 0xFF_FFFF;
        Ok(Color::Rgb(parse_quote!(#number)))
    };
    let is_name = |text: &str| !text.is_empty() && text.bytes().all(|b| b.is_ascii_lowercase());
    if let Some(text) = string(&value).map(|text| text.value().to_ascii_lowercase()) {
        let hex = text.strip_prefix('#').or_else(|| text.strip_prefix("0x"));
        let hex = hex.filter(|hex| hex.len() == 6 && !hex.starts_with('+'));
        if let Some(number) = hex.and_then(|hex| u32::from_str_radix(hex, 16).ok()) {
            return rgb(number);
        } else if is_name(&text) {
            return Ok(Color::Named(Ident::new(&text, value.span())));
        }
    } else if let Some(number) = integer(&value) {
        return rgb(number);
    } else if let Some(name) = identifier(&value).filter(|name| is_name(&name.to_string())) {
        return Ok(Color::Named(name.clone()));
    } else if literal(&value).is_none() {
        return Ok(Color::Rgb(Box::new(value)));
    }
    fail(
        value.span(),
        "a colour is a name such as `green`, a number such as `0x76B900`, or \"#76B900\"",
    )
}

/// A numbered category is named by its digits.
fn category(value: Expr) -> Expr {
    let digits = integer(&value).map(|number| number.to_string());
    digits.map_or(value, |digits| parse_quote!(#digits))
}

/// `value`, out of the invisible groups that `macro_rules!` wraps its fragments in.
fn ungrouped(value: &Expr) -> &Expr {
    if let Expr::Group(group) = value { ungrouped(&group.expr) } else { value }
}

fn identifier(value: &Expr) -> Option<&Ident> {
    if let Expr::Path(path) = ungrouped(value) { path.path.get_ident() } else { None }
}

fn literal(value: &Expr) -> Option<&Lit> {
    if let Expr::Lit(literal) = ungrouped(value) { Some(&literal.lit) } else { None }
}

pub fn string(value: &Expr) -> Option<&LitStr> {
    if let Lit::Str(text) = literal(value)? { Some(text) } else { None }
}

fn integer(value: &Expr) -> Option<u32> {
    if let Lit::Int(number) = literal(value)? { number.base10_parse().ok() } else { None }
}
