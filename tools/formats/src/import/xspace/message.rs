//! A protobuf message that may be too long to hold in memory.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};

use super::wire::{self, Field, Header};

/// How much is read at a time. It fits in a core's own cache.
const CHUNK_BYTES: usize = 128 << 10;

#[derive(Clone, Copy)]
pub enum Message<'a> {
    InMemory(&'a [u8]),
    /// Reading it moves the file's position, so only one thread may read at a time.
    InFile {
        file: &'a File,
        start: u64,
        len: usize,
    },
}

impl<'a> Message<'a> {
    pub fn len(&self) -> usize {
        match *self {
            Self::InMemory(bytes) => bytes.len(),
            Self::InFile { len, .. } => len,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Removes the first `count` bytes, or all if there are fewer, and returns them.
    pub fn split_off(&mut self, count: usize) -> Self {
        let count = count.min(self.len());
        let (first, rest) = match *self {
            Self::InMemory(bytes) => {
                (Self::InMemory(&bytes[..count]), Self::InMemory(&bytes[count..]))
            }
            Self::InFile { file, start, len } => (
                Self::InFile { file, start, len: count },
                Self::InFile { file, start: start + count as u64, len: len - count },
            ),
        };
        *self = rest;
        first
    }

    /// Its first `count` bytes, or all if there are fewer.
    pub fn peek<'b>(&self, count: usize, buffer: &'b mut Vec<u8>) -> io::Result<&'b [u8]>
    where
        'a: 'b,
    {
        let count = count.min(self.len());
        match *self {
            Self::InMemory(bytes) => Ok(&bytes[..count]),
            Self::InFile { mut file, start, .. } => {
                buffer.resize(count, 0);
                file.seek(SeekFrom::Start(start))?;
                file.read_exact(buffer)?;
                Ok(buffer)
            }
        }
    }

    /// Removes about a chunk of whole fields from the front, and visits them as [`wire::fields`]
    /// of the whole message would give them.
    #[inline]
    pub fn take_fields(
        &mut self,
        buffer: &mut Vec<u8>,
        mut visit: impl FnMut(u64, Field<'_>),
    ) -> io::Result<()> {
        let mut wanted = CHUNK_BYTES;
        loop {
            let chunk = self.peek(wanted, buffer)?;
            let is_last = chunk.len() == self.len();
            let mut fields = wire::fields(chunk);
            let mut taken = 0;
            while let Some((number, field)) = fields.next() {
                if !is_last && matches!(field, Field::Cut(_) | Field::Malformed) {
                    break;
                }
                visit(number, field);
                taken = chunk.len() - fields.rest().len();
            }
            if taken > 0 || is_last {
                self.split_off(taken);
                return Ok(());
            }
            wanted = wanted.saturating_mul(2);
        }
    }

    /// Separates the submessages with this field `number`, which are not read, from the other fields.
    pub fn outline(mut self, number: u64) -> io::Result<Outline<'a>> {
        let mut outline = Outline { submessages: Vec::new(), others: Vec::new() };
        let (mut buffer, mut long_field) = (Vec::new(), Vec::new());
        let mut chunk: &[u8] = &[];
        while !self.is_empty() {
            if chunk.len() < Header::MAX_BYTES.min(self.len()) {
                chunk = self.peek(CHUNK_BYTES, &mut buffer)?;
            }
            let header = Header::of(chunk);
            // Whatever follows a malformed header goes with it.
            let len = header.map_or(usize::MAX, |header| header.field_len());
            let mut field = self.split_off(len);
            if let Some(header) = header.filter(|header| header.number == number) {
                field.split_off(header.len);
                outline.submessages.push(field);
            } else if let Some(bytes) = chunk.get(..len) {
                outline.others.extend_from_slice(bytes);
            } else {
                while !field.is_empty() {
                    let part = field.split_off(CHUNK_BYTES).peek(CHUNK_BYTES, &mut long_field)?;
                    outline.others.extend_from_slice(part);
                }
            }
            chunk = chunk.get(len..).unwrap_or_default();
        }
        Ok(outline)
    }
}

/// The result of [`Message::outline`].
pub struct Outline<'a> {
    /// The last may be cut off.
    pub submessages: Vec<Message<'a>>,
    /// The other fields, still encoded.
    pub others: Vec<u8>,
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use prost::encoding::bytes::encode;

    use super::*;

    /// Fields 3 and 4 in turn. They end at many places in a chunk, and two are longer than one.
    fn sample() -> Vec<u8> {
        let mut bytes = Vec::new();
        for index in 0..3000 {
            let len = if index / 2 == 700 { 3 * CHUNK_BYTES } else { index % 300 };
            encode(3 + index as u32 % 2, &vec![index as u8; len], &mut bytes);
        }
        bytes
    }

    /// Checks whole, cut and malformed messages, both in memory and in a file.
    fn check_each(check: impl Fn(Message<'_>, &[u8])) {
        let whole = sample();
        let malformed = [&whole[..], &[7], &whole].concat();
        let cuts = [0, CHUNK_BYTES, CHUNK_BYTES + 1, 3 * CHUNK_BYTES, whole.len() - 1, whole.len()];
        for bytes in cuts.map(|len| &whole[..len]).into_iter().chain([&malformed[..]]) {
            let mut file = tempfile::tempfile().unwrap();
            file.write_all(&[b"before", bytes, b"after"].concat()).unwrap();
            check(Message::InFile { file: &file, start: 6, len: bytes.len() }, bytes);
            check(Message::InMemory(bytes), bytes);
        }
    }

    #[test]
    fn fields_that_are_taken_by_chunks_are_those_of_the_whole_message() {
        check_each(|mut message, bytes| {
            let mut expected = wire::fields(bytes);
            while !message.is_empty() {
                let visit = |number, field: Field<'_>| {
                    assert!(expected.next() == Some((number, field)));
                };
                message.take_fields(&mut Vec::new(), visit).unwrap();
            }
            assert!(expected.next().is_none());
        });
    }

    #[test]
    fn an_outline_loses_no_field_of_either_kind() {
        check_each(|message, bytes| {
            let outline = message.outline(3).unwrap();
            let (apart, others): (Vec<_>, Vec<_>) = wire::fields(bytes).partition(|f| f.0 == 3);
            assert!(wire::fields(&outline.others).eq(others));
            assert_eq!(outline.submessages.len(), apart.len());
            for (found, (_, field)) in outline.submessages.iter().zip(apart) {
                let mut buffer = Vec::new();
                let found = found.peek(usize::MAX, &mut buffer).unwrap();
                assert!([Field::Bytes(found), Field::Cut(found)].contains(&field));
            }
        });
    }
}
