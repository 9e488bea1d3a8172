//! A sliding view of a JSON stream that holds at least one whole value.

use std::io::Read;

use super::json::{Cursor, Scan, ScanError};
use crate::import::error::{Problem, Result};
use crate::import::limits;

const INITIAL_BYTES: usize = 256 << 10;

pub struct Window<R> {
    input: R,
    buffer: Vec<u8>,
    start: usize,
    end: usize,
    /// How many bytes of the stream precede the buffer.
    passed: u64,
}

impl<R: Read> Window<R> {
    pub fn new(input: R) -> Self {
        Self { input, buffer: vec![0; INITIAL_BYTES], start: 0, end: 0, passed: 0 }
    }

    pub fn position(&self) -> u64 {
        self.passed + self.start as u64
    }

    /// Reads until the buffer is full. False if the stream had no more.
    fn refill(&mut self) -> Result<bool> {
        self.buffer.copy_within(self.start..self.end, 0);
        self.passed += self.start as u64;
        self.end -= self.start;
        self.start = 0;
        if self.end == self.buffer.len() {
            if self.end >= limits::JSON_VALUE_BYTES {
                return Err(Problem::ValueTooLong);
            }
            self.buffer.resize(self.end * 2, 0);
        }
        let before = self.end;
        while self.end < self.buffer.len() {
            match self.input.read(&mut self.buffer[self.end..])? {
                0 => break,
                read => self.end += read,
            }
        }
        Ok(self.end > before)
    }

    /// Moves to the first byte that is `wanted`, and gives it. `None` at the end of the stream.
    #[inline]
    pub fn seek(&mut self, wanted: impl Fn(u8) -> bool) -> Result<Option<u8>> {
        loop {
            let rest = &self.buffer[self.start..self.end];
            if let Some(at) = rest.iter().position(|&byte| wanted(byte)) {
                self.start += at;
                return Ok(Some(rest[at]));
            }
            self.start = self.end;
            if !self.refill()? {
                return Ok(None);
            }
        }
    }

    /// Moves past white space and commas, and gives the next byte.
    #[inline]
    pub fn next_token(&mut self) -> Result<Option<u8>> {
        self.seek(|byte| byte > b' ' && byte != b',')
    }

    /// Takes the byte that a seek gave.
    pub fn skip_byte(&mut self) {
        self.start += 1;
    }

    /// Runs `scan` here without moving, again with more bytes whenever it runs out of them, and
    /// gives its result and length. So `scan` must change nothing until it knows that it succeeds.
    #[inline]
    pub fn look<T>(
        &mut self,
        mut scan: impl FnMut(&mut Cursor<'_>) -> Scan<T>,
    ) -> Result<Scan<(T, usize)>> {
        loop {
            let mut cursor = Cursor::new(&self.buffer[self.start..self.end]);
            match scan(&mut cursor) {
                Ok(found) => return Ok(Ok((found, cursor.position()))),
                Err(ScanError::TooDeep) => return Err(Problem::TooDeep),
                Err(ScanError::NeedMore) if self.refill()? => {}
                Err(stop) => return Ok(Err(stop)),
            }
        }
    }

    /// Like [`look`](Self::look), but moves past what was scanned.
    #[inline]
    pub fn take<T>(&mut self, scan: impl FnMut(&mut Cursor<'_>) -> Scan<T>) -> Result<Scan<T>> {
        Ok(self.look(scan)?.map(|(found, len)| {
            self.start += len;
            found
        }))
    }
}
