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

/// A [`Value`], as a range of the bytes that it was scanned in. Those are never longer than
/// [`limits::JSON_VALUE_BYTES`], so an index fits in 32 bits.
#[derive(Default, Clone, Copy)]
pub struct Place {
    kind: Kind,
    start: u32,
    end: u32,
}

#[derive(Default, Clone, Copy)]
enum Kind {
    #[default]
    Absent,
    Text,
    Bare,
    Nested,
}

impl Place {
    #[inline(always)]
    fn new(kind: Kind, start: usize, end: usize) -> Self {
        Self { kind, start: start as u32, end: end as u32 }
    }

    #[inline(always)]
    pub fn bytes(self, scanned: &[u8]) -> &[u8] {
        &scanned[self.start as usize..self.end as usize]
    }

    #[inline(always)]
    pub fn value(self, scanned: &[u8]) -> Value<'_> {
        let bytes = self.bytes(scanned);
        match self.kind {
            Kind::Absent => Value::Absent,
            Kind::Text => Value::Text(bytes),
            Kind::Bare => Value::Bare(bytes),
            Kind::Nested => Value::Nested(bytes),
        }
    }
}

#[derive(Clone, Copy)]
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

    /// Moves past `text` if the next bytes are exactly that.
    #[inline(always)]
    pub fn skip<const N: usize>(&mut self, text: &[u8; N]) -> bool {
        let is_next = self.bytes.get(self.at..).and_then(<[u8]>::first_chunk) == Some(text);
        if is_next {
            self.at += N;
        }
        is_next
    }

    #[inline(always)]
    fn string(&mut self) -> Scan<Place> {
        self.expect(b'"')?;
        let start = self.at;
        let end = start + string_len(&self.bytes[start..]).ok_or(ScanError::NeedMore)?;
        self.at = end + 1;
        Ok(Place::new(Kind::Text, start, end))
    }

    /// A string that may hold unescaped quotes. It ends where `"pid"` follows, as in Kineto's names.
    pub fn string_before_pid(&mut self) -> Scan<Place> {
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
        let place = Place::new(Kind::Text, self.at, self.at + text.len());
        self.at += text.len() + 1;
        Ok(place)
    }

    /// A member's key, and the colon after it.
    #[inline(always)]
    pub fn key(&mut self) -> Scan<&'a [u8]> {
        Ok(self.key_place()?.bytes(self.bytes))
    }

    #[inline(always)]
    fn key_place(&mut self) -> Scan<Place> {
        let key = self.string()?;
        self.expect(b':')?;
        Ok(key)
    }

    #[inline]
    pub fn value(&mut self) -> Scan<Value<'a>> {
        Ok(self.place()?.value(self.bytes))
    }

    /// Scans a value.
    #[inline(always)]
    pub fn place(&mut self) -> Scan<Place> {
        let first = self.peek()?;
        let start = self.at;
        match first {
            b'"' => self.string(),
            b'{' | b'[' => {
                self.at = Self::end_of_nested(self.bytes, start, self.depth)?;
                Ok(Place::new(Kind::Nested, start, self.at))
            }
            _ => {
                self.at += bare_value_len(&self.bytes[start..]).ok_or(ScanError::NeedMore)?;
                let is_null = first == b'n' && &self.bytes[start..self.at] == b"null";
                Ok(Place::new(if is_null { Kind::Absent } else { Kind::Bare }, start, self.at))
            }
        }
    }

    /// Takes a cursor's fields one by one, so that its caller can keep them in registers.
    #[inline(never)]
    fn end_of_nested(bytes: &'a [u8], at: usize, depth: usize) -> Scan<usize> {
        let mut cursor = Self { bytes, at, depth };
        if bytes[at] == b'{' {
            cursor.members(|_, _| {})?;
        } else {
            cursor.elements(|_| {})?;
        }
        Ok(cursor.at)
    }

    /// Scans a value. If it is an object, `take` gets the key and the value of each member.
    #[inline(always)]
    pub fn value_with_members(&mut self, take: impl FnMut(Place, Place)) -> Scan<Place> {
        if self.peek()? != b'{' {
            return self.place();
        }
        let start = self.at;
        self.members(take)?;
        Ok(Place::new(Kind::Nested, start, self.at))
    }

    #[inline(always)]
    fn members(&mut self, mut take: impl FnMut(Place, Place)) -> Scan<()> {
        self.enter(b'{')?;
        while self.has_item(b'}')? {
            take(self.key_place()?, self.place()?);
            self.end_item(b'}')?;
        }
        Ok(())
    }

    #[inline(always)]
    fn elements(&mut self, mut take: impl FnMut(Place)) -> Scan<()> {
        self.enter(b'[')?;
        while self.has_item(b']')? {
            take(self.place()?);
            self.end_item(b']')?;
        }
        Ok(())
    }

    /// Moves into an object or an array.
    #[inline(always)]
    pub fn enter(&mut self, open: u8) -> Scan<()> {
        self.expect(open)?;
        self.depth += 1;
        if self.depth > limits::JSON_DEPTH { Err(ScanError::TooDeep) } else { Ok(()) }
    }

    /// Moves to the next item of an object or an array, or else out of it.
    #[inline(always)]
    pub fn has_item(&mut self, close: u8) -> Scan<bool> {
        let has_item = self.peek()? != close;
        if !has_item {
            self.at += 1;
            self.depth -= 1;
        }
        Ok(has_item)
    }

    /// Moves past the comma after an item. The last item needs none.
    #[inline(always)]
    pub fn end_item(&mut self, close: u8) -> Scan<()> {
        match self.peek()? {
            b',' => self.at += 1,
            other if other != close => return Err(ScanError::Syntax),
            _ => {}
        }
        Ok(())
    }
}

impl<'a> Value<'a> {
    /// A string's or a number's characters, as written.
    #[inline]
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
    #[inline]
    pub fn int<T: TryFrom<i128>>(self) -> Option<T> {
        number::scaled(self.raw(), 0)?.try_into().ok()
    }

    /// Microseconds, quoted or not, as exact nanoseconds.
    #[inline]
    pub fn micros_as_ns(self) -> Option<i64> {
        number::scaled(self.raw(), 3)?.try_into().ok()
    }

    /// Visits the members of an object. Anything else has none.
    pub fn members(self, mut take: impl FnMut(&[u8], Value<'a>)) {
        if let Self::Nested(bytes @ [b'{', ..]) = self {
            // It scanned without error when it was delimited.
            let _ =
                Cursor::new(bytes).members(|key, value| take(key.bytes(bytes), value.value(bytes)));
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

    /// Visits the elements of an array. Anything else has none.
    pub fn for_each_element(self, mut take: impl FnMut(Value<'a>)) {
        if let Self::Nested(bytes @ [b'[', ..]) = self {
            // It scanned without error when it was delimited.
            let _ = Cursor::new(bytes).elements(|element| take(element.value(bytes)));
        }
    }

    pub fn elements(self) -> Vec<Value<'a>> {
        let mut elements = Vec::new();
        self.for_each_element(|element| elements.push(element));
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
