//! JSON for the page.

use std::io::{self, Write};

use kernscope_model::text::escape_json_controls;
use serde::Serialize;
use serde_json::ser::{CompactFormatter, Formatter, Serializer};

pub(crate) fn to_json(value: &impl Serialize) -> Vec<u8> {
    let mut json = Vec::new();
    let written = value.serialize(&mut Serializer::with_formatter(&mut json, ShortNumbers));
    written.expect("every map here has strings for keys");
    escape_json_controls(String::from_utf8(json).expect("JSON is UTF-8")).into_bytes()
}

/// Writes what the compact formatter does. Most of a window's time goes into writing its numbers,
/// and most of those are short. A write of a fixed length is inlined, and saves a call of `memcpy`.
struct ShortNumbers;

impl Formatter for ShortNumbers {
    #[inline]
    fn write_u64<W: Write + ?Sized>(&mut self, writer: &mut W, value: u64) -> io::Result<()> {
        let digit = |place: u64| b'0' + (value / place % 10) as u8;
        match value {
            0..10 => writer.write_all(&[digit(1)]),
            10..100 => writer.write_all(&[digit(10), digit(1)]),
            100..1000 => writer.write_all(&[digit(100), digit(10), digit(1)]),
            _ => CompactFormatter.write_u64(writer, value),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_of_any_length_are_written_as_usual() {
        let numbers: Vec<u64> = (0..1100).chain([u64::MAX]).collect();
        assert_eq!(to_json(&numbers), serde_json::to_vec(&numbers).unwrap());
    }
}
