//! A borrowing scanner for JSON as profilers write it.
//!
//! Kineto prints its JSON by hand, and real files hold what a strict parser refuses: `inf` and
//! `nan`, a key with no value, a trailing comma, raw control characters, a Windows path with lone
//! backslashes, and bytes that are not UTF-8. This scanner accepts all of those.

use std::borrow::Cow;

use super::number;
use super::token::{bare_value_len, string_len};
use crate::import::limits;
use crate::import::names::lossy_text;

/// Why a scan did not finish.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ScanError {
    /// The bytes ran out.
    NeedMore,
    Syntax,
    TooDeep,
}

pub type Scan<T> = Result<T, ScanError>;

/// A value that has been delimited and not yet interpreted.
#[derive(Debug, Default, Clone, Copy)]
pub enum Value<'a> {
    #[default]
    Absent,
    /// What is between a string's quotes.
    Text(&'a [u8]),
    /// A number or a literal.
    Bare(&'a [u8]),
    /// An array or an object, with its brackets.
    Nested(&'a [u8]),
}

pub struct Cursor<'a> {
    bytes: &'a [u8],
    at: usize,
    depth: usize,
}

impl<'a> Cursor<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, at: 0, depth: 0 }
    }

    pub fn position(&self) -> usize {
        self.at
    }

    /// The bytes that have been scanned.
    pub fn scanned(&self) -> &'a [u8] {
        &self.bytes[..self.at]
    }

    /// The next byte that is not white space.
    #[inline(always)]
    fn peek(&mut self) -> Scan<u8> {
        let mut at = self.at;
        loop {
            let byte = *self.bytes.get(at).ok_or(ScanError::NeedMore)?;
            if byte > b' ' {
                self.at = at;
                return Ok(byte);
            }
            at += 1;
        }
    }

    #[inline(always)]
    pub fn expect(&mut self, byte: u8) -> Scan<()> {
        if self.peek()? != byte {
            return Err(ScanError::Syntax);
        }
        self.at += 1;
        Ok(())
    }

    #[inline(always)]
    fn string(&mut self) -> Scan<&'a [u8]> {
        self.expect(b'"')?;
        let rest = &self.bytes[self.at..];
        let len = string_len(rest).ok_or(ScanError::NeedMore)?;
        self.at += len + 1;
        Ok(&rest[..len])
    }

    /// A string that may hold unescaped quotes. It ends where `"pid"` follows, as in Kineto's names.
    fn string_before_pid(&mut self) -> Scan<&'a [u8]> {
        const MAX_BYTES: usize = 16 << 10;
        self.expect(b'"')?;
        let rest = &self.bytes[self.at..self.bytes.len().min(self.at + MAX_BYTES)];
        let Some(pid) = memchr::memmem::find(rest, b"\"pid\"") else {
            return Err(if rest.len() < MAX_BYTES {
                ScanError::NeedMore
            } else {
                ScanError::Syntax
            });
        };
        let before = rest[..pid].trim_ascii_end().strip_suffix(b",").ok_or(ScanError::Syntax)?;
        let text = before.trim_ascii_end().strip_suffix(b"\"").ok_or(ScanError::Syntax)?;
        // With one of these in it, the text has run on into other members or into the next event.
        if [&b"\"ph\""[..], b"\"ts\""].iter().any(|key| memchr::memmem::find(text, key).is_some()) {
            return Err(ScanError::Syntax);
        }
        self.at += text.len() + 1;
        Ok(text)
    }

    /// A member's key, and the colon after it.
    #[inline(always)]
    pub fn key(&mut self) -> Scan<&'a [u8]> {
        let key = self.string()?;
        self.expect(b':')?;
        Ok(key)
    }

    #[inline(always)]
    pub fn value(&mut self) -> Scan<Value<'a>> {
        match self.peek()? {
            b'"' => self.string().map(Value::Text),
            open @ (b'{' | b'[') => self.nested(open),
            _ => {
                let rest = &self.bytes[self.at..];
                let len = bare_value_len(rest).ok_or(ScanError::NeedMore)?;
                self.at += len;
                Ok(if &rest[..len] == b"null" { Value::Absent } else { Value::Bare(&rest[..len]) })
            }
        }
    }

    #[inline(never)]
    fn nested(&mut self, open: u8) -> Scan<Value<'a>> {
        let start = self.at;
        if open == b'{' {
            self.members(&mut |_, _| {})?;
        } else {
            self.elements(&mut |_| {})?;
        }
        Ok(Value::Nested(&self.bytes[start..self.at]))
    }

    pub fn members(&mut self, take: &mut impl FnMut(&[u8], Value<'a>)) -> Scan<()> {
        self.list(b'{', b'}', |cursor| {
            let key = cursor.key()?;
            take(key, cursor.value()?);
            Ok(())
        })
    }

    /// Like [`members`](Self::members), for an event whose `name` may hold unescaped quotes.
    pub fn members_with_raw_name(&mut self, take: &mut impl FnMut(&[u8], Value<'a>)) -> Scan<()> {
        self.list(b'{', b'}', |cursor| {
            let key = cursor.key()?;
            let is_name = key == b"name";
            take(
                key,
                if is_name { Value::Text(cursor.string_before_pid()?) } else { cursor.value()? },
            );
            Ok(())
        })
    }

    fn elements(&mut self, take: &mut impl FnMut(Value<'a>)) -> Scan<()> {
        self.list(b'[', b']', |cursor| cursor.value().map(&mut *take))
    }

    #[inline(always)]
    fn list(
        &mut self,
        open: u8,
        close: u8,
        mut item: impl FnMut(&mut Self) -> Scan<()>,
    ) -> Scan<()> {
        self.expect(open)?;
        self.depth += 1;
        if self.depth > limits::JSON_DEPTH {
            return Err(ScanError::TooDeep);
        }
        while self.peek()? != close {
            item(self)?;
            if self.peek()? != close {
                self.expect(b',')?;
            }
        }
        self.at += 1;
        self.depth -= 1;
        Ok(())
    }
}

impl<'a> Value<'a> {
    /// A string's or a number's characters, as written.
    pub fn raw(self) -> &'a [u8] {
        match self {
            Self::Text(bytes) | Self::Bare(bytes) => bytes,
            Self::Absent | Self::Nested(_) => &[],
        }
    }

    pub fn text(self) -> Cow<'a, str> {
        let raw = self.raw();
        if memchr::memchr(b'\\', raw).is_some() {
            return Cow::Owned(unescape(&String::from_utf8_lossy(raw)));
        }
        lossy_text(raw)
    }

    /// A string's text, or any other value as JSON without its line breaks and indentation.
    pub fn on_one_line(self) -> Cow<'a, str> {
        let Self::Nested(bytes) = self else { return self.text() };
        let json = lossy_text(bytes);
        if json.contains('\n') {
            json.lines().map(str::trim).collect::<String>().into()
        } else {
            json
        }
    }

    /// A whole number in range, quoted or not.
    pub fn int<T: TryFrom<i128>>(self) -> Option<T> {
        number::scaled(self.raw(), 0)?.try_into().ok()
    }

    /// Microseconds, quoted or not, as exact nanoseconds.
    pub fn micros_as_ns(self) -> Option<i64> {
        number::scaled(self.raw(), 3)?.try_into().ok()
    }

    /// Visits the members of an object. Anything else has none.
    pub fn members(self, mut take: impl FnMut(&[u8], Value<'a>)) {
        if let Self::Nested(bytes @ [b'{', ..]) = self {
            // It scanned without error when it was delimited.
            let _ = Cursor::new(bytes).members(&mut take);
        }
    }

    /// The members of an object that have these keys.
    pub fn fields<const N: usize>(self, keys: [&str; N]) -> [Value<'a>; N] {
        let mut values = [Value::Absent; N];
        self.members(|key, value| {
            if let Some(index) = keys.iter().position(|wanted| wanted.as_bytes() == key) {
                values[index] = value;
            }
        });
        values
    }

    /// The elements of an array. Anything else has none.
    pub fn elements(self) -> Vec<Value<'a>> {
        let mut elements = Vec::new();
        if let Self::Nested(bytes @ [b'[', ..]) = self {
            // It scanned without error when it was delimited.
            let _ = Cursor::new(bytes).elements(&mut |value| elements.push(value));
        }
        elements
    }
}

/// A backslash that begins no escape stays as it is.
fn unescape(mut rest: &str) -> String {
    let mut text = String::with_capacity(rest.len());
    while let Some(at) = rest.find('\\') {
        text.push_str(&rest[..at]);
        rest = &rest[at..];
        let (c, len) = match rest.as_bytes().get(1) {
            Some(&byte @ (b'"' | b'\\' | b'/')) => (byte.into(), 2),
            Some(b'b') => ('\u{8}', 2),
            Some(b'f') => ('\u{c}', 2),
            Some(b'n') => ('\n', 2),
            Some(b'r') => ('\r', 2),
            Some(b't') => ('\t', 2),
            _ => unicode_escape(rest).unwrap_or(('\\', 1)),
        };
        text.push(c);
        rest = &rest[len..];
    }
    text + rest
}

/// The character that `text` begins with as `\uXXXX` or a pair of those, and its length there.
fn unicode_escape(text: &str) -> Option<(char, usize)> {
    let unit = |at: usize| u16::from_str_radix(text.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
    let decoded = char::decode_utf16([unit(0)?].into_iter().chain(unit(6))).next()?;
    let c = decoded.unwrap_or(char::REPLACEMENT_CHARACTER);
    Some((c, 6 * c.len_utf16()))
}
