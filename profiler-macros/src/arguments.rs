//! Parses what is between an annotation's parentheses.

use proc_macro::{Ident, Literal, Spacing, Span, TokenStream, TokenTree};

use crate::tokens::{Result, angle_step, fail, is_punct, is_word, one, stream, unwrapped};

/// Which macro the arguments are for.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Attribute,
    Range,
    Step,
    Mark,
    Start,
}

/// One argument's tokens.
#[derive(Clone)]
pub struct Value {
    pub tokens: TokenStream,
    pub span: Span,
    /// The only token, if there is just one.
    single: Option<TokenTree>,
}

#[derive(Clone)]
pub enum Color {
    Named(Ident),
    /// A constant expression for `0xRRGGBB`.
    Rgb(TokenStream),
}

#[derive(Clone, Default)]
pub struct Arguments {
    pub name: Option<Value>,
    pub color: Option<Color>,
    pub domain: Option<Value>,
    pub category: Option<Value>,
    pub index: Option<Value>,
    pub payload: Option<Value>,
    pub step: Option<Value>,
    pub crate_path: Option<Value>,
    pub skip: Option<Span>,
}

impl Value {
    fn new(tokens: &[TokenTree]) -> Self {
        let single = if let [token] = tokens { Some(unwrapped(token)) } else { None };
        Self { tokens: stream(tokens), span: tokens[0].span(), single }
    }

    fn literal(&self) -> Option<String> {
        self.single
            .as_ref()
            .filter(|token| matches!(token, TokenTree::Literal(_)))
            .map(ToString::to_string)
    }

    /// What is between the quotes of a string literal, escapes unread.
    pub fn string(&self) -> Option<String> {
        let literal = self.literal()?;
        let quoted = literal.strip_prefix('r').map_or(&*literal, |raw| raw.trim_matches('#'));
        Some(quoted.strip_prefix('"')?.strip_suffix('"')?.into())
    }

    fn integer(&self) -> Option<u32> {
        let digits = self.literal()?.replace('_', "");
        let digits = digits.trim_end_matches("u32");
        digits
            .strip_prefix("0x")
            .map_or_else(|| digits.parse(), |hex| u32::from_str_radix(hex, 16))
            .ok()
    }

    fn color(self) -> Result<Color> {
        // NVTX writes colours with an alpha byte, which is always opaque here.
        let rgb = |value: u32| Ok(Color::Rgb(one(Literal::u32_suffixed(value & 0xFF_FFFF))));
        let is_name = |text: &str| !text.is_empty() && text.bytes().all(|b| b.is_ascii_lowercase());
        if let Some(text) = self.string().map(|text| text.to_ascii_lowercase()) {
            let hex = text.strip_prefix('#').or_else(|| text.strip_prefix("0x"));
            let hex = hex.filter(|hex| hex.len() == 6 && !hex.starts_with('+'));
            if let Some(value) = hex.and_then(|hex| u32::from_str_radix(hex, 16).ok()) {
                return rgb(value);
            } else if is_name(&text) {
                return Ok(Color::Named(Ident::new(&text, self.span)));
            }
        } else if let Some(value) = self.integer() {
            return rgb(value);
        } else if self.literal().is_none() {
            return Ok(match self.single {
                Some(TokenTree::Ident(ident)) if is_name(&ident.to_string()) => Color::Named(ident),
                _ => Color::Rgb(self.tokens),
            });
        }
        fail(
            self.span,
            "a colour is a name such as `green`, a number such as `0x76B900`, or \"#76B900\"",
        )
    }

    fn name(self) -> Result<Self> {
        match self.string() {
            Some(text) if text.is_empty() => fail(self.span, "a name can't be empty"),
            None if self.literal().is_some() => {
                fail(self.span, "a name is a string, such as \"attention\"")
            }
            _ => Ok(self),
        }
    }

    fn category(self) -> Self {
        let text = self.integer().map(|number| one(Literal::string(&number.to_string())));
        Self { tokens: text.unwrap_or(self.tokens), ..self }
    }
}

impl Arguments {
    pub fn parse(input: TokenStream, kind: Kind) -> Result<Self> {
        let tokens: Vec<_> = input.into_iter().collect();
        let positions: &[_] =
            if kind == Kind::Step { &["name", "step", "color"] } else { &["name", "color"] };
        let mut positions = positions.iter();
        let mut arguments = Self::default();
        for part in split_at_commas(&tokens)? {
            match part {
                [TokenTree::Ident(key), TokenTree::Punct(equals), value @ ..]
                    if is_assignment(equals, value) =>
                {
                    if value.is_empty() {
                        return fail(equals.span(), format!("`{key} =` needs a value"));
                    }
                    arguments.set(&key.to_string(), key.span(), Value::new(value), kind)?;
                    positions = [].iter();
                }
                [word] if kind == Kind::Attribute && is_word(word, "skip") => {
                    arguments.skip = Some(word.span())
                }
                _ => {
                    let value = Value::new(part);
                    let Some(&key) = positions.next() else {
                        return fail(
                            value.span,
                            "this argument needs a key, as in `color = green` or `index = i`",
                        );
                    };
                    if key == "name" && kind == Kind::Attribute && value.string().is_none() {
                        return fail(
                            value.span,
                            "the name comes first, as a string literal. For a colour alone write \
                             `color = ...`, and for a name made at run time `name = ...`",
                        );
                    }
                    arguments.set(key, value.span, value, kind)?;
                }
            }
        }
        Ok(arguments)
    }

    fn set(&mut self, key: &str, span: Span, value: Value, kind: Kind) -> Result<()> {
        let repeated = match key {
            "name" => self.name.replace(value.name()?).is_some(),
            "color" => self.color.replace(value.color()?).is_some(),
            "domain" => self.domain.replace(value).is_some(),
            "category" => self.category.replace(value.category()).is_some(),
            "index" => self.index.replace(value).is_some(),
            "payload" => self.payload.replace(value).is_some(),
            "step" if kind == Kind::Step => self.step.replace(value).is_some(),
            "crate" if kind == Kind::Attribute => self.crate_path.replace(value).is_some(),
            _ => {
                let known = "`name`, `color`, `domain`, `category`, `index` and `payload`";
                return fail(span, format!("unknown argument `{key}`: the arguments are {known}"));
            }
        };
        if repeated { fail(span, format!("`{key}` is given twice")) } else { Ok(()) }
    }

    /// Takes the look of an annotated `impl` block, where this method has none of its own.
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

/// Tells `key = value` from `a == b`.
fn is_assignment(punct: &proc_macro::Punct, rest: &[TokenTree]) -> bool {
    punct.as_char() == '='
        && (punct.spacing() == Spacing::Alone
            || !rest.first().is_some_and(|next| is_punct(next, '=')))
}

/// Commas inside a turbofish don't count. Any other `<` is a comparison.
fn split_at_commas(tokens: &[TokenTree]) -> Result<Vec<&[TokenTree]>> {
    let (mut parts, mut start, mut depth) = (Vec::new(), 0, 0);
    for (at, token) in tokens.iter().enumerate() {
        if depth > 0 || (at > 0 && is_punct(&tokens[at - 1], ':')) {
            depth = 0.max(depth + angle_step(tokens, at));
        } else if is_punct(token, ',') {
            if at == start {
                return fail(token.span(), "an argument is missing before this comma");
            }
            parts.push(&tokens[start..at]);
            start = at + 1;
        }
    }
    parts.extend((start < tokens.len()).then(|| &tokens[start..]));
    Ok(parts)
}
