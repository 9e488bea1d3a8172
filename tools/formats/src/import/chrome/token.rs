//! Finds where a JSON string or number ends.
//!
//! Most of a large import's time goes here. Tokens are so short that a call of `memchr` would cost
//! more than the search, so their first bytes are searched in place, eight at a time.

const ONES: u64 = u64::from_le_bytes([1; 8]);
const TOP_BITS: u64 = ONES << 7;

/// Sets the top bit of the first byte of `word` that is below `limit`, and no lower bit.
#[inline(always)]
fn bytes_below(word: u64, limit: u8) -> u64 {
    word.wrapping_sub(ONES * u64::from(limit)) & !word & TOP_BITS
}

/// Sets the top bit of the first byte of `word` that equals `byte`, and no lower bit.
#[inline(always)]
fn bytes_equal(word: u64, byte: u8) -> u64 {
    bytes_below(word ^ (ONES * u64::from(byte)), 1)
}

/// The index of the first byte that `mark` sets a bit in, if it is among the first 32.
#[inline(always)]
fn find_early(bytes: &[u8], mark: impl Fn(u64) -> u64) -> Option<usize> {
    let words = bytes.first_chunk::<32>()?.as_chunks::<8>().0;
    for (index, &word) in words.iter().enumerate() {
        let marks = mark(u64::from_le_bytes(word));
        if marks != 0 {
            return Some(8 * index + marks.trailing_zeros() as usize / 8);
        }
    }
    None
}

/// The index of the closing quote of a string whose opening quote precedes `bytes`.
#[inline(always)]
pub fn string_len(bytes: &[u8]) -> Option<usize> {
    match find_early(bytes, |word| bytes_equal(word, b'"') | bytes_equal(word, b'\\')) {
        Some(len) if bytes[len] == b'"' => Some(len),
        _ => any_string_len(bytes),
    }
}

#[inline(never)]
fn any_string_len(bytes: &[u8]) -> Option<usize> {
    let mut len = 0;
    loop {
        len += memchr::memchr2(b'"', b'\\', bytes.get(len..)?)?;
        if bytes[len] == b'"' {
            return Some(len);
        }
        len += 2;
    }
}

#[inline(always)]
fn ends_bare_value(byte: u8) -> bool {
    matches!(byte, 0..=b' ' | b',' | b'}' | b']' | b'"' | b'{')
}

/// The length of the number or literal that `bytes` begins with, if something follows it.
#[inline(always)]
pub fn bare_value_len(bytes: &[u8]) -> Option<usize> {
    // This skips the ASCII characters from `-` to `?`, which include the point and the digits.
    let is_not_numeric = |word: u64| bytes_below(word, b'-') | (word & (ONES * 0xc0));
    let numeric = find_early(bytes, is_not_numeric).unwrap_or(0);
    Some(numeric + bytes[numeric..].iter().position(|&byte| ends_bare_value(byte))?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_byte_at_each_place_ends_a_token_just_as_in_a_plain_search() {
        for place in 0..40 {
            for byte in 0..=u8::MAX {
                let mut bytes = [b'7'; 48];
                (bytes[place], bytes[46]) = (byte, b'"');
                let string = if byte == b'"' { place } else { 46 };
                let bare = if ends_bare_value(byte) { place } else { 46 };
                assert_eq!(
                    (string_len(&bytes), bare_value_len(&bytes)),
                    (Some(string), Some(bare))
                );
            }
        }
    }

    #[test]
    fn an_escaped_quote_ends_no_string_and_a_token_without_an_end_has_no_length() {
        let padded = format!(r#"a\"b\\"{:40}"#, "");
        assert_eq!(string_len(padded.as_bytes()), Some(6));
        assert_eq!([string_len(b"abc\\"), bare_value_len(&[b'1'; 40])], [None; 2]);
    }
}
