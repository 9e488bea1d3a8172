//! The top-level fields of an XSpace.
//!
//! A plane's names come after its events, so a plane can't be read in one pass. A plain file is
//! read in place. Of a gzipped one, one plane is in memory at a time.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use super::message::Message;
use super::wire::Header;
use crate::import::content::Content;
use crate::import::progress::ProgressMeter;

pub struct Space<'a, 'b> {
    storage: Storage<'a, 'b>,
    buffer: Vec<u8>,
}

enum Storage<'a, 'b> {
    Plain { file: File, position: u64, len: u64, meter: &'a ProgressMeter },
    Packed(&'a mut Content<'b>),
}

impl<'a, 'b> Space<'a, 'b> {
    pub fn open(
        path: &Path,
        content: &'a mut Content<'b>,
        meter: &'a ProgressMeter,
    ) -> io::Result<Self> {
        let storage = if content.is_packed() {
            Storage::Packed(content)
        } else {
            let file = File::open(path)?;
            Storage::Plain { position: 0, len: file.metadata()?.len(), file, meter }
        };
        Ok(Self { storage, buffer: Vec::new() })
    }

    /// Enough of the next bytes to hold a field's header. It is empty at the end.
    pub fn head(&mut self) -> io::Result<&[u8]> {
        match &mut self.storage {
            Storage::Plain { file, position, len, .. } => {
                let len = (*len - *position).min(Header::MAX_BYTES as u64) as usize;
                Message::InFile { file, start: *position, len }.peek(len, &mut self.buffer)
            }
            Storage::Packed(content) => content.peek(Header::MAX_BYTES),
        }
    }

    /// Moves past `count` bytes, or fewer at the end, and returns how many.
    pub fn skip(&mut self, count: u64) -> io::Result<u64> {
        match &mut self.storage {
            Storage::Plain { position, len, meter, .. } => {
                let count = count.min(*len - *position);
                *position += count;
                meter.advance(count);
                Ok(count)
            }
            Storage::Packed(content) => io::copy(&mut content.take(count), &mut io::sink()),
        }
    }

    /// Takes `count` bytes, or fewer at the end.
    pub fn take(&mut self, count: u64) -> io::Result<Message<'_>> {
        let len = match &mut self.storage {
            Storage::Plain { .. } => self.skip(count)? as usize,
            Storage::Packed(content) => {
                self.buffer.clear();
                content.take(count).read_to_end(&mut self.buffer)?
            }
        };
        Ok(match &self.storage {
            Storage::Plain { file, position, .. } => {
                Message::InFile { file, start: position - len as u64, len }
            }
            Storage::Packed(_) => Message::InMemory(&self.buffer),
        })
    }
}
