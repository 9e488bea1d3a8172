//! Finds the parts of a function or an `impl` block.

use proc_macro::{Delimiter, Group, Ident, Span, TokenStream, TokenTree};

use crate::tokens::{group_of, is_punct, is_word, outside_angles, stream, unwrapped};

/// The words that may come before `fn` or `impl`.
const QUALIFIERS: [&str; 7] = ["pub", "default", "const", "async", "unsafe", "safe", "extern"];

/// The tokens of an item, out of the group that `macro_rules!` may have wrapped it in.
pub fn tokens_of(item: TokenStream) -> Vec<TokenTree> {
    let tokens: Vec<_> = item.into_iter().collect();
    match &tokens[..] {
        [TokenTree::Group(group)] if group.delimiter() == Delimiter::None => {
            tokens_of(group.stream())
        }
        _ => tokens,
    }
}

/// Where the word is that says what kind of item this is.
pub fn keyword(tokens: &[TokenTree]) -> Option<usize> {
    let is_qualifier = |token: &TokenTree| QUALIFIERS.iter().any(|word| is_word(token, word));
    tokens.iter().position(|token| matches!(token, TokenTree::Ident(_)) && !is_qualifier(token))
}

pub struct Function<'a> {
    /// Everything but the body.
    pub signature: &'a [TokenTree],
    pub name: Ident,
    pub is_async: bool,
    pub const_word: Option<Span>,
    pub return_type: &'a [TokenTree],
    pub body: Option<Group>,
}

impl<'a> Function<'a> {
    pub fn parse(tokens: &'a [TokenTree]) -> Option<Self> {
        let at = keyword(tokens).filter(|&at| is_word(&tokens[at], "fn"))?;
        let TokenTree::Ident(name) = unwrapped(tokens.get(at + 1)?) else { return None };
        let (last, signature) = tokens.split_last()?;
        let qualifier = |word| tokens[..at].iter().find(|token| is_word(token, word));
        let find = |from, test: &dyn Fn(&TokenTree) -> bool| {
            outside_angles(signature, from).find(|&at| test(&signature[at]))
        };
        let parameters = find(at, &|token| group_of(token, Delimiter::Parenthesis).is_some())?;
        let end = find(parameters, &|token| is_word(token, "where")).unwrap_or(signature.len());
        Some(Self {
            signature,
            name,
            is_async: qualifier("async").is_some(),
            const_word: qualifier("const").map(TokenTree::span),
            // After the parameters and the two characters of `->`.
            return_type: signature.get(parameters + 3..end).unwrap_or_default(),
            body: group_of(last, Delimiter::Brace),
        })
    }
}

pub struct ImplBlock<'a> {
    /// Everything but the braces.
    pub header: &'a [TokenTree],
    pub type_name: String,
    pub body: Group,
}

impl<'a> ImplBlock<'a> {
    pub fn parse(tokens: &'a [TokenTree]) -> Option<Self> {
        let at = keyword(tokens).filter(|&at| is_word(&tokens[at], "impl"))?;
        let (last, header) = tokens.split_last()?;
        let outside = outside_angles(header, at + 1).map(|at| header[at].clone());
        let types: Vec<_> = outside.take_while(|token| !is_word(token, "where")).collect();
        let self_type = types.rsplit(|token| is_word(token, "for")).next()?;
        Some(Self {
            header,
            type_name: type_name(self_type),
            body: group_of(last, Delimiter::Brace)?,
        })
    }

    /// The block's contents, cut so that each function is a piece by itself.
    pub fn pieces(&self) -> Vec<Vec<TokenTree>> {
        let tokens: Vec<_> = self.body.stream().into_iter().collect();
        let (attributes, mut rest) = tokens.split_at(inner_attributes(&tokens));
        let mut pieces = vec![attributes.to_vec()];
        while !rest.is_empty() {
            let (piece, after) = rest.split_at(piece_length(rest));
            pieces.push(tokens_of(stream(piece)));
            rest = after;
        }
        pieces
    }
}

fn piece_length(tokens: &[TokenTree]) -> usize {
    let is_block = |at: &usize| group_of(&tokens[*at], Delimiter::Brace).is_some();
    let is_whole_item = |token| {
        group_of(token, Delimiter::None)
            .is_some_and(|group| keyword(&tokens_of(group.stream())).is_some())
    };
    let end = if is_whole_item(&tokens[0]) {
        Some(0)
    } else if keyword(tokens).is_some_and(|at| is_word(&tokens[at], "fn")) {
        // A brace inside angle brackets is a constant, and not the body.
        outside_angles(tokens, 0).find(is_block)
    } else {
        (0..tokens.len()).find(|at| is_block(at) || is_punct(&tokens[*at], ';'))
    };
    end.map_or(tokens.len(), |end| end + 1)
}

/// The last name in a type that has had its generics removed: `Layer` for `&mut nn::Layer`.
fn type_name(tokens: &[TokenTree]) -> String {
    let first_bound = tokens.split(|token| is_punct(token, '+')).next().unwrap_or_default();
    match first_bound.last().map(unwrapped) {
        Some(TokenTree::Group(group)) if group.delimiter() == Delimiter::None => {
            let inner: Vec<_> = group.stream().into_iter().collect();
            type_name(&outside_angles(&inner, 0).map(|at| inner[at].clone()).collect::<Vec<_>>())
        }
        last => last.map(|token| plain_name(&token)).unwrap_or_default(),
    }
}

/// A name without the `r#` of a raw identifier.
pub fn plain_name(name: &impl ToString) -> String {
    name.to_string().trim_start_matches("r#").into()
}

/// How many tokens at the start of a block are `#![...]` attributes, which must stay first.
pub fn inner_attributes(tokens: &[TokenTree]) -> usize {
    3 * tokens
        .chunks_exact(3)
        .take_while(|three| is_punct(&three[0], '#') && is_punct(&three[1], '!'))
        .count()
}

/// Whether the first of these statements declares something.
pub fn begins_with_item(statements: &[TokenTree]) -> bool {
    let words = ["const", "enum", "fn", "impl", "mod", "static", "struct", "trait", "type", "use"];
    let first = statements.iter().find(|token| matches!(token, TokenTree::Ident(_)));
    first.is_some_and(|first| words.iter().any(|word| is_word(first, word)))
}

/// Removes a method's own `#[annotate]`, and returns its arguments.
pub fn take_annotation(tokens: &mut Vec<TokenTree>) -> Option<TokenStream> {
    let (at, arguments) =
        tokens[..keyword(tokens)?].iter().enumerate().find_map(|(at, token)| {
            let attribute = tokens_of(group_of(token, Delimiter::Bracket)?.stream());
            let arguments = group_of(attribute.last()?, Delimiter::Parenthesis);
            let name = attribute.iter().rev().nth(usize::from(arguments.is_some()))?;
            is_word(name, "annotate")
                .then(|| (at, arguments.map(|group| group.stream()).unwrap_or_default()))
        })?;
    tokens.drain(at.checked_sub(1)?..=at);
    Some(arguments)
}
