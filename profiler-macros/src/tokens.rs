//! Small tools for reading and making tokens.

use proc_macro::{Delimiter, Group, Literal, Span, TokenStream, TokenTree};

/// A mistake, and the token to point at.
pub struct Error(pub Span, pub String);

pub type Result<T> = std::result::Result<T, Error>;

pub fn fail<T>(span: Span, message: impl Into<String>) -> Result<T> {
    Err(Error(span, message.into()))
}

impl Error {
    pub fn into_tokens(self) -> TokenStream {
        let mut message = Literal::string(&self.1);
        message.set_span(self.0);
        fill_at(self.0, "::core::compile_error!(#0)", &[one(message)])
    }
}

pub fn one(token: impl Into<TokenTree>) -> TokenStream {
    token.into().into()
}

pub fn stream(tokens: &[TokenTree]) -> TokenStream {
    tokens.iter().cloned().collect()
}

/// `template`, with `#0`, `#1` and so on replaced by `parts`. Its variables are hidden from them.
pub fn fill(template: &str, parts: &[TokenStream]) -> TokenStream {
    fill_at(Span::mixed_site(), template, parts)
}

/// [`fill`], where errors in the template's own tokens point at `span`.
pub fn fill_at(span: Span, template: &str, parts: &[TokenStream]) -> TokenStream {
    substitute(template.parse().expect("templates are valid tokens"), span, parts)
}

fn substitute(template: TokenStream, span: Span, parts: &[TokenStream]) -> TokenStream {
    let mut out = TokenStream::new();
    let mut tokens = template.into_iter().peekable();
    while let Some(mut token) = tokens.next() {
        let number = tokens.peek().and_then(|next| next.to_string().parse::<usize>().ok());
        if let Some(number) = number.filter(|_| is_punct(&token, '#')) {
            tokens.next();
            out.extend([parts[number].clone()]);
            continue;
        }
        if let TokenTree::Group(group) = &token {
            token = Group::new(group.delimiter(), substitute(group.stream(), span, parts)).into();
        }
        token.set_span(span);
        out.extend([token]);
    }
    out
}

pub fn is_punct(token: &TokenTree, character: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == character)
}

pub fn is_word(token: &TokenTree, word: &str) -> bool {
    matches!(token, TokenTree::Ident(ident) if ident.to_string() == word)
}

/// `token`, out of the invisible groups that `macro_rules!` wraps its fragments in.
pub fn unwrapped(token: &TokenTree) -> TokenTree {
    if let TokenTree::Group(group) = token
        && group.delimiter() == Delimiter::None
        && let [inner] = &group.stream().into_iter().collect::<Vec<_>>()[..]
    {
        return unwrapped(inner);
    }
    token.clone()
}

pub fn group_of(token: &TokenTree, delimiter: Delimiter) -> Option<Group> {
    match unwrapped(token) {
        TokenTree::Group(group) if group.delimiter() == delimiter => Some(group),
        _ => None,
    }
}

/// `group` with other contents.
pub fn refill(group: &Group, contents: TokenStream) -> TokenTree {
    let mut refilled = Group::new(group.delimiter(), contents);
    refilled.set_span(group.span());
    refilled.into()
}

/// How `tokens[at]` changes the depth in angle brackets.
pub fn angle_step(tokens: &[TokenTree], at: usize) -> i32 {
    let is_arrow = at > 0 && is_punct(&tokens[at - 1], '-');
    i32::from(is_punct(&tokens[at], '<')) - i32::from(is_punct(&tokens[at], '>') && !is_arrow)
}

/// The positions, from `start` on, that are outside all angle brackets. For signatures and types.
pub fn outside_angles(tokens: &[TokenTree], start: usize) -> impl Iterator<Item = usize> {
    let mut depth = 0;
    (start..tokens.len()).filter(move |&at| {
        let before = depth;
        depth += angle_step(tokens, at);
        before <= 0 && depth <= 0
    })
}
