//! Protobuf's wire format, borrowed.
//!
//! Decoding into [`xplane`](crate::xplane)'s messages would take many times the file's size, and
//! would give nothing for a file that is cut off or has one name that is not UTF-8.

use std::borrow::Cow;
use std::num::NonZero;

use crate::import::names::lossy_text;

const VARINT: u64 = 0;
const FIXED_64: u64 = 1;
const DELIMITED: u64 = 2;
const FIXED_32: u64 = 5;

const MAX_VARINT_BYTES: usize = 10;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Field<'a> {
    Varint(u64),
    Bytes(&'a [u8]),
    /// A float, which nothing here needs.
    Fixed,
    /// What there is of a delimited field that runs past the end. Nothing follows it.
    Cut(&'a [u8]),
    /// Bytes that are no field. Nothing follows them.
    Malformed,
}

/// The numbers and values of a message's fields.
#[inline]
pub fn fields(bytes: &[u8]) -> Fields<'_> {
    Fields(bytes)
}

pub struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    /// The bytes after the fields that it has given.
    pub fn rest(&self) -> &'a [u8] {
        self.0
    }
}

impl<'a> Iterator for Fields<'a> {
    type Item = (u64, Field<'a>);

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        if self.0.is_empty() {
            return None;
        }
        Some(field(&mut self.0).unwrap_or_else(|| {
            self.0 = &[];
            (0, Field::Malformed)
        }))
    }
}

#[inline(always)]
fn field<'a>(bytes: &mut &'a [u8]) -> Option<(u64, Field<'a>)> {
    let key = varint(bytes).filter(|key| key >> 3 != 0)?;
    let value = match key & 7 {
        VARINT => Field::Varint(varint(bytes)?),
        FIXED_64 => bytes.split_off(..8).map(|_| Field::Fixed)?,
        FIXED_32 => bytes.split_off(..4).map(|_| Field::Fixed)?,
        DELIMITED => {
            let len = usize::try_from(varint(bytes)?).ok()?;
            bytes.split_off(..len).map_or_else(|| Field::Cut(std::mem::take(bytes)), Field::Bytes)
        }
        _ => return None,
    };
    Some((key >> 3, value))
}

#[inline(always)]
pub fn varint(bytes: &mut &[u8]) -> Option<u64> {
    if let [byte @ ..0x80, rest @ ..] = *bytes {
        *bytes = rest;
        return Some((*byte).into());
    }
    if let Some((value, len)) = bytes.first_chunk().and_then(|&word| short_varint(word)) {
        *bytes = &bytes[len..];
        return Some(value);
    }
    let mut value = 0;
    for (index, &byte) in bytes.iter().take(MAX_VARINT_BYTES).enumerate() {
        value |= u64::from(byte & 0x7f) << (7 * index);
        if byte < 0x80 {
            *bytes = &bytes[index + 1..];
            // The last possible byte has room for one bit.
            return (index + 1 < MAX_VARINT_BYTES || byte < 2).then_some(value);
        }
    }
    None
}

/// The value and the length of a varint of at most eight bytes, such as a time, without a loop.
#[inline(always)]
fn short_varint(bytes: [u8; 8]) -> Option<(u64, usize)> {
    const MORE_BITS: u64 = 0x8080_8080_8080_8080;
    let word = u64::from_le_bytes(bytes);
    let last_bytes = NonZero::new(!word & MORE_BITS)?;
    let bits = last_bytes.trailing_zeros() + 1;
    let word = word & !MORE_BITS & u64::MAX >> (64 - bits);
    // Each line closes the gaps between pairs of groups: of 7 bits, then of 14, then of 28.
    let word = word & 0x007f_007f_007f_007f | (word & 0x7f00_7f00_7f00_7f00) >> 1;
    let word = word & 0x0000_3fff_0000_3fff | (word & 0x3fff_0000_3fff_0000) >> 2;
    let word = word & 0x0000_0000_0fff_ffff | (word & 0x0fff_ffff_0000_0000) >> 4;
    Some((word, bits as usize / 8))
}

/// What comes before a field's content.
#[derive(Clone, Copy)]
pub struct Header {
    /// The field's number if it is delimited, and otherwise 0.
    pub number: u64,
    /// The length of the header itself, which includes the value of an integer.
    pub len: usize,
    pub content_len: u64,
}

impl Header {
    /// A key and a length.
    pub const MAX_BYTES: usize = 2 * MAX_VARINT_BYTES;

    pub fn of(bytes: &[u8]) -> Option<Self> {
        let mut rest = bytes;
        let key = varint(&mut rest).filter(|key| key >> 3 != 0)?;
        let (number, content_len) = match key & 7 {
            DELIMITED => (key >> 3, varint(&mut rest)?),
            VARINT => varint(&mut rest).map(|_| (0, 0))?,
            FIXED_64 => (0, 8),
            FIXED_32 => (0, 4),
            _ => return None,
        };
        Some(Self { number, len: bytes.len() - rest.len(), content_len })
    }

    /// The length of the header and the content together.
    pub fn field_len(self) -> usize {
        usize::try_from(self.content_len).map_or(usize::MAX, |len| len.saturating_add(self.len))
    }
}

/// Each value of a repeated message or string field.
pub fn repeated(message: &[u8], number: u64) -> impl Iterator<Item = &[u8]> {
    fields(message).filter_map(move |field| match field {
        (found, Field::Bytes(bytes)) if found == number => Some(bytes),
        _ => None,
    })
}

/// A message or string field, or its default.
pub fn bytes(message: &[u8], number: u64) -> &[u8] {
    repeated(message, number).next().unwrap_or_default()
}

pub fn text(message: &[u8], number: u64) -> Cow<'_, str> {
    lossy_text(bytes(message, number))
}

/// An integer field, or its default.
pub fn int(message: &[u8], number: u64) -> u64 {
    let found = fields(message).find_map(|field| match field {
        (found, Field::Varint(value)) if found == number => Some(value),
        _ => None,
    });
    found.unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_varint_of_any_length_is_read_whatever_follows_it() {
        let values = (0..64).flat_map(|shift| [u64::MAX >> shift, 0xa5c3_96e1_7b2d_48f0 >> shift]);
        for value in values {
            for after in [&[][..], &[0; 9], &[0xff; 9]] {
                let mut encoded = Vec::new();
                prost::encoding::encode_varint(value, &mut encoded);
                encoded.extend(after);
                let mut rest = &encoded[..];
                assert_eq!((varint(&mut rest), rest), (Some(value), after));
            }
        }
    }
}
