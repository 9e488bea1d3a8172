//! Turning names from a trace, which may hold anything, into text that is safe to show.

use std::borrow::Cow;
use std::fmt::{self, Write};

/// A name may grow by this factor when it is demangled. Real ones stay well below it, but mangled
/// names have back-references, with which a few hundred bytes can stand for terabytes.
const MAX_DEMANGLED_GROWTH: usize = 64;
const MAX_DEMANGLED_BYTES: usize = 1 << 20;

/// The C++ name that `name` stands for. A name that isn't mangled, or whose demangled form would
/// be unreasonably long, is returned as it is.
pub fn demangle(name: &str) -> Cow<'_, str> {
    // The demangler would also read a bare `f` as the type `float`.
    if !name.starts_with("_Z") {
        return name.into();
    }
    let Ok(symbol) = cpp_demangle::Symbol::new(name) else { return name.into() };
    let limit = name.len().saturating_mul(MAX_DEMANGLED_GROWTH).min(MAX_DEMANGLED_BYTES);
    let mut output = BoundedString { text: String::new(), limit };
    match symbol.structured_demangle(&mut output, &Default::default()) {
        Ok(()) => output.text.into(),
        Err(fmt::Error) => name.into(),
    }
}

/// `text` less whatever is in round, curly or square brackets.
pub fn without_groups(text: &str) -> String {
    let mut depth = 0_usize;
    let outside = |&c: &char| {
        depth += usize::from(matches!(c, '(' | '{' | '['));
        let kept = depth == 0;
        depth = depth.saturating_sub(usize::from(matches!(c, ')' | '}' | ']')));
        kept
    };
    text.chars().filter(outside).collect()
}

/// A string that fails a write instead of growing past `limit` bytes.
struct BoundedString {
    text: String,
    limit: usize,
}

impl Write for BoundedString {
    fn write_str(&mut self, part: &str) -> fmt::Result {
        if self.text.len() + part.len() > self.limit {
            return Err(fmt::Error);
        }
        self.text.write_str(part)
    }
}

/// Whether a terminal or an editor would act on this character instead of drawing it: the C0 and
/// C1 controls, the line and paragraph separators, and the bidirectional controls.
fn is_control(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}')
        || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `text` with control characters written as Rust escapes, so that it stays text in a terminal.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_control) {
        return text.into();
    }
    let mut escaped = String::new();
    for c in text.chars() {
        if is_control(c) { escaped.extend(c.escape_default()) } else { escaped.push(c) }
    }
    escaped.into()
}

/// The same JSON value, with `\u` escapes for the control characters that JSON allows unescaped.
pub fn escape_json_controls(json: String) -> String {
    // The serializer has escaped the C0 controls in strings, and those that remain are white space.
    // The others can occur only inside strings.
    let needs_escape = |c: char| c > '~' && is_control(c);
    let is_plain_ascii = json.is_ascii() && !json.as_bytes().contains(&0x7f);
    if is_plain_ascii || !json.contains(needs_escape) {
        return json;
    }
    let mut escaped = String::with_capacity(json.len());
    for c in json.chars() {
        if needs_escape(c) {
            escaped += &format!("\\u{:04x}", u32::from(c));
        } else {
            escaped.push(c);
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `f(A<int, int>, A<A<int, int>, A<int, int> >, ...)`, in which each parameter doubles.
    fn doubling(times: u32) -> String {
        let parameter = |index| {
            let id = char::from_digit(index, 36).unwrap().to_ascii_uppercase();
            format!("S_IS{id}_S{id}_E")
        };
        format!("_Z1f1AIiiE{}", (0..times).map(parameter).collect::<String>())
    }

    #[test]
    fn a_name_that_explodes_when_demangled_stays_mangled() {
        assert_eq!(demangle(&doubling(1)), "f(A<int, int>, A<A<int, int>, A<int, int> >)");
        assert_eq!(demangle(&doubling(36)), doubling(36));
    }

    #[test]
    fn json_keeps_its_layout_and_its_letters_and_loses_its_raw_controls() {
        let json = "[\n \"é注\u{7f}\u{9b}\u{200f}\u{202e}\u{2066}\"\n]";
        let escaped = "[\n \"é注\\u007f\\u009b\\u200f\\u202e\\u2066\"\n]";
        assert_eq!(escape_json_controls(json.into()), escaped);
    }
}
