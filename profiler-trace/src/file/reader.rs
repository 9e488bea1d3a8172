//! A file to records, skipping what is damaged and saying so.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::PathBuf;
use std::{error, fmt};

use super::chunk::{self, CHUNK_HEADER_BYTES, ChunkHeader, FILE_HEADER_BYTES, MARKER, VERSION};
use super::decode;
use super::renumber::{KEPT, Renumber};
use super::repair::Repair;
use crate::{MAX_ID, Record, Sink, Source, SourceError, cause};

/// Why a file could not be read at all. Damage is no error: it is a [`Record::Loss`].
#[derive(Debug)]
pub enum ReadError {
    /// The input failed.
    Io(io::Error),
    /// The input is empty, or something else.
    NotKscope,
    /// A later kernscope wrote it, in this format version.
    Newer(u32),
}

impl fmt::Display for ReadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Io(error) => error.fmt(f),
            Self::NotKscope => f.write_str("not a .kscope file"),
            Self::Newer(version) => write!(
                f,
                "this trace has format version {version}, and this kernscope reads up to \
                 {VERSION}. Upgrade kernscope."
            ),
        }
    }
}

impl error::Error for ReadError {}

impl From<io::Error> for ReadError {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

/// A `.kscope` file on disk.
#[derive(Debug, Clone)]
pub struct TraceFile(pub PathBuf);

impl Source for TraceFile {
    fn read(&self, sink: &mut dyn Sink) -> Result<(), SourceError> {
        File::open(&self.0)
            .map_err(ReadError::Io)
            .and_then(|file| read(file, sink))
            .map_err(|error| format!("{}: {error}", self.0.display()).into())
    }
}

/// Pushes every record that `input` holds into `sink`. High IDs of threads, back ends and devices
/// are renumbered, so that tables of them stay small.
pub fn read(mut input: impl Read, sink: &mut dyn Sink) -> Result<(), ReadError> {
    read_from(&mut input, Renumber::above(KEPT), sink)
}

/// [`read`], with every ID as it is stored: for rewriting some chunks of a file, and not the others.
pub fn read_as_stored(mut input: impl Read, sink: &mut dyn Sink) -> Result<(), ReadError> {
    read_from(&mut input, Renumber::above(MAX_ID), sink)
}

fn read_from(
    input: &mut dyn Read,
    mut ids: Renumber,
    sink: &mut dyn Sink,
) -> Result<(), ReadError> {
    let mut start = Vec::new();
    input.take((FILE_HEADER_BYTES + MARKER.len()) as u64).read_to_end(&mut start)?;
    if !chunk::is_kscope(&start) {
        return Err(ReadError::NotKscope);
    }
    let (header, rest) = start.split_at(start.len().min(FILE_HEADER_BYTES));
    let mut damage = Damage::default();
    if header.len() == FILE_HEADER_BYTES {
        let version = chunk::word(header, 8);
        if version > VERSION {
            return Err(ReadError::Newer(version));
        }
        damage.header = !chunk::is_sealed(header);
    }

    let mut input = BufReader::new(rest.chain(input));
    let mut sink = Repair::new(sink);
    let mut payload = Vec::new();
    while let Some(header) = next_header(&mut input, &mut damage, &mut sink)? {
        payload.clear();
        input.by_ref().take(header.length as u64).read_to_end(&mut payload)?;
        let intact = payload.len() == header.length && crc32fast::hash(&payload) == header.checksum;
        if !intact || decode::payload(&payload, &mut ids, &mut sink).is_none() {
            damage.bytes += (CHUNK_HEADER_BYTES + payload.len()) as u64;
            damage.records += u64::from(header.records.max(1));
            sink.gap();
        }
    }
    sink.need_process();
    damage.report(&mut sink);
    Ok(())
}

/// Reads up to the next chunk header that passes its checksum, or to the end.
fn next_header(
    input: &mut impl BufRead,
    damage: &mut Damage,
    sink: &mut Repair<'_>,
) -> io::Result<Option<ChunkHeader>> {
    let mut window = Vec::with_capacity(CHUNK_HEADER_BYTES);
    let mut skipped = 0;
    let header = loop {
        input.take((CHUNK_HEADER_BYTES - window.len()) as u64).read_to_end(&mut window)?;
        let Ok(bytes) = window.as_slice().try_into() else {
            skipped += window.len();
            break None;
        };
        if let Some(header) = ChunkHeader::parse(bytes) {
            break Some(header);
        }
        let next = window[1..].iter().position(|&byte| byte == MARKER[0]);
        skipped += window.drain(..next.map_or(window.len(), |at| at + 1)).len();
    };
    if skipped > 0 {
        damage.bytes += skipped as u64;
        damage.records += 1;
        damage.uncounted = true;
        sink.gap();
    }
    Ok(header)
}

#[derive(Default)]
struct Damage {
    header: bool,
    bytes: u64,
    records: u64,
    /// Whether a chunk header, which has the count of its records, was among the damage.
    uncounted: bool,
}

impl Damage {
    fn report(&self, sink: &mut Repair<'_>) {
        if self.header {
            let note =
                format!("The file's header is damaged. It was read as format version {VERSION}.");
            sink.record(Record::Note(note));
        }
        if self.bytes > 0 {
            let Self { bytes, records, .. } = *self;
            let bound = if self.uncounted { "at least " } else { "" };
            sink.record(Record::Loss { cause: cause::DAMAGED.into(), count: records });
            sink.record(Record::Note(format!(
                "{bytes} bytes of the file are damaged or cut off. Records lost: {bound}{records}."
            )));
        }
    }
}
