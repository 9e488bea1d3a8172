//! The primitive encodings: LEB128 numbers, zigzag for signed ones, length-prefixed UTF-8.

/// Appends primitives to a buffer. Each method returns the buffer, so fields chain in order.
pub(super) trait Put {
    fn uint(&mut self, value: impl Into<u64>) -> &mut Self;
    fn text(&mut self, value: &str) -> &mut Self;

    fn int(&mut self, value: i64) -> &mut Self {
        self.uint(((value << 1) ^ (value >> 63)) as u64)
    }

    /// 0, or 1 and the value.
    #[inline]
    fn optional(&mut self, value: Option<impl Into<u64>>) -> &mut Self {
        match value {
            Some(value) => self.uint(1_u8).uint(value),
            None => self.uint(0_u8),
        }
    }

    fn optional_text(&mut self, value: Option<&str>) -> &mut Self {
        match value {
            Some(value) => self.uint(1_u8).text(value),
            None => self.uint(0_u8),
        }
    }
}

/// Longer text is cut at a character boundary, so that no record outgrows a chunk.
const MAX_TEXT_BYTES: usize = 1 << 20;

impl Put for Vec<u8> {
    #[inline(always)]
    fn uint(&mut self, value: impl Into<u64>) -> &mut Self {
        let mut value = value.into();
        while value >= 0x80 {
            self.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.push(value as u8);
        self
    }

    fn text(&mut self, value: &str) -> &mut Self {
        let value = &value[..value.floor_char_boundary(MAX_TEXT_BYTES)];
        self.uint(value.len() as u64).extend_from_slice(value.as_bytes());
        self
    }
}

/// Appends `kind`, then what `body` writes, preceded by its length.
#[inline]
pub(super) fn put_framed(out: &mut Vec<u8>, kind: u64, body: impl FnOnce(&mut Vec<u8>)) {
    // Most bodies are short, so one byte is reserved for the length.
    out.uint(kind).push(0);
    let start = out.len();
    body(out);
    let length = out.len() - start;
    if length < 0x80 {
        out[start - 1] = length as u8;
    } else {
        let mut prefix = Vec::new();
        prefix.uint(length as u64);
        out.splice(start - 1..start, prefix);
    }
}

/// Reads primitives. `None` means that the bytes are malformed.
pub(super) struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    #[inline(always)]
    pub fn uint(&mut self) -> Option<u64> {
        let mut value = 0;
        let mut shift = 0;
        while shift < 64 {
            let (&byte, rest) = self.0.split_first()?;
            self.0 = rest;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(value);
            }
            shift += 7;
        }
        None
    }

    #[inline(always)]
    pub fn u32(&mut self) -> Option<u32> {
        self.uint()?.try_into().ok()
    }

    #[inline(always)]
    pub fn id(&mut self) -> Option<u32> {
        self.u32().filter(|&id| id < crate::MAX_ID)
    }

    #[inline(always)]
    pub fn int(&mut self) -> Option<i64> {
        self.uint().map(|raw| (raw >> 1) as i64 ^ -((raw & 1) as i64))
    }

    #[inline(always)]
    pub fn flag(&mut self) -> Option<bool> {
        self.uint().map(|raw| raw != 0)
    }

    #[inline(always)]
    pub fn optional<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<Option<T>> {
        if self.flag()? { read(self).map(Some) } else { Some(None) }
    }

    pub fn list<T>(&mut self, mut read: impl FnMut(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        (0..self.uint()?).map(|_| read(self)).collect()
    }

    #[inline(always)]
    pub fn bytes(&mut self) -> Option<&'a [u8]> {
        let length = self.uint()?.try_into().ok()?;
        let (bytes, rest) = self.0.split_at_checked(length)?;
        self.0 = rest;
        Some(bytes)
    }

    pub fn str(&mut self) -> Option<&'a str> {
        str::from_utf8(self.bytes()?).ok()
    }

    pub fn text(&mut self) -> Option<String> {
        self.str().map(str::to_owned)
    }

    /// The kind and the body of what [`put_framed`] wrote.
    #[inline(always)]
    pub fn framed(&mut self) -> Option<(u64, Cursor<'a>)> {
        Some((self.uint()?, Cursor(self.bytes()?)))
    }
}
