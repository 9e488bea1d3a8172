//! Protobuf's wire format, borrowed.
//!
//! Decoding into [`xplane`](crate::xplane)'s messages would take many times the file's size, and
//! would give nothing for a file that is cut off or has one name that is not UTF-8.

use std::borrow::Cow;

use crate::import::names::lossy_text;

pub const VARINT: u64 = 0;
pub const FIXED_64: u64 = 1;
pub const DELIMITED: u64 = 2;
pub const FIXED_32: u64 = 5;

#[derive(Clone, Copy)]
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
pub fn fields(mut bytes: &[u8]) -> impl Iterator<Item = (u64, Field<'_>)> {
    std::iter::from_fn(move || {
        if bytes.is_empty() {
            return None;
        }
        Some(field(&mut bytes).unwrap_or_else(|| {
            bytes = &[];
            (0, Field::Malformed)
        }))
    })
}

#[inline]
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

#[inline]
pub fn varint(bytes: &mut &[u8]) -> Option<u64> {
    if let [byte @ ..0x80, rest @ ..] = *bytes {
        *bytes = rest;
        return Some((*byte).into());
    }
    prost::encoding::decode_varint(bytes).ok()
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
