//! A file to records, skipping what is damaged and saying so.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::PathBuf;
use std::{error, fmt};

use super::chunk::{self, CHUNK_HEADER_BYTES, ChunkHeader, FILE_HEADER_BYTES, MARKER, VERSION};
use super::decode::Decoder;
use super::join_parts::PartJoiner;
use super::part::parts_in;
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

/// A `.kscope` file on disk, or the folder of a rotated session's parts.
#[derive(Debug, Clone)]
pub struct TraceFile(pub PathBuf);

impl Source for TraceFile {
    fn read(&self, sink: &mut dyn Sink) -> Result<(), SourceError> {
        let parts = parts_in(&self.0).ok().filter(|parts| !parts.is_empty());
        let mut reader = Reader::new(sink);
        for path in parts.unwrap_or_else(|| vec![self.0.clone()]) {
            File::open(&path)
                .map_err(ReadError::Io)
                .and_then(|mut file| reader.read(&mut file))
                .map_err(|error| format!("{}: {error}", path.display()))?;
        }
        reader.finish();
        Ok(())
    }
}

/// Pushes every record that `input` holds into `sink`. High IDs of threads, back ends and devices
/// are renumbered, so that tables of them stay small.
pub fn read(mut input: impl Read, sink: &mut dyn Sink) -> Result<(), ReadError> {
    let mut reader = Reader::new(sink);
    reader.read(&mut input)?;
    reader.finish();
    Ok(())
}

/// [`read`], with every ID as it is stored: for rewriting some chunks of a file, and not the others.
pub fn read_as_stored(mut input: impl Read, sink: &mut dyn Sink) -> Result<(), ReadError> {
    let mut reader = Reader::with_ids(Renumber::above(MAX_ID), sink);
    reader.read(&mut input)?;
    reader.finish();
    Ok(())
}

/// Reads files one after another. Parts of one recording, given in order, become one process.
pub struct Reader<'a>(Decoder<'a>);

impl<'a> Reader<'a> {
    /// A reader that renumbers IDs as [`read`] does.
    pub fn new(sink: &'a mut dyn Sink) -> Self {
        Self::with_ids(Renumber::above(KEPT), sink)
    }

    fn with_ids(ids: Renumber, sink: &'a mut dyn Sink) -> Self {
        let skips_device_work = !sink.wants_device_work();
        Self(Decoder {
            sink: Repair::new(sink),
            ids,
            parts: PartJoiner::default(),
            skips_device_work,
        })
    }

    /// Pushes the records of one file into the sink.
    pub fn read(&mut self, input: &mut dyn Read) -> Result<(), ReadError> {
        let mut start = Vec::new();
        input.take((FILE_HEADER_BYTES + MARKER.len()) as u64).read_to_end(&mut start)?;
        if !chunk::is_kscope(&start) {
            return Err(ReadError::NotKscope);
        }
        let (header, rest) = start.split_at(start.len().min(FILE_HEADER_BYTES));
        let mut damage = Damage::default();
        if header.len() == FILE_HEADER_BYTES {
            // A version means nothing unless the header's checksum holds.
            damage.header = !chunk::has_valid_checksum(header);
            let version = chunk::u32_at(header, 8);
            if version > VERSION && !damage.header {
                return Err(ReadError::Newer(version));
            }
        }

        let decoder = &mut self.0;
        let mut input = BufReader::new(rest.chain(input));
        let mut payload = Vec::new();
        while let Some(header) = next_header(&mut input, &mut damage, decoder)? {
            payload.clear();
            input.by_ref().take(header.length as u64).read_to_end(&mut payload)?;
            let intact =
                payload.len() == header.length && crc32fast::hash(&payload) == header.checksum;
            if intact && decoder.payload(&payload).is_some() {
                decoder.parts.account(header.records.into());
            } else {
                damage.add(CHUNK_HEADER_BYTES + payload.len(), header.records.max(1), decoder);
            }
        }
        decoder.sink.need_process();
        damage.report(&mut decoder.sink);
        Ok(())
    }

    /// Call this after the last file. It passes on the end of the last part.
    pub fn finish(mut self) {
        self.0.parts.finish_process(&mut self.0.sink);
    }
}

/// Reads up to the next chunk header that passes its checksum, or to the end.
fn next_header(
    input: &mut impl BufRead,
    damage: &mut Damage,
    decoder: &mut Decoder<'_>,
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
        // Files that were joined with `cat` have a file header between two chunks.
        if window.starts_with(&chunk::header()) {
            window.drain(..FILE_HEADER_BYTES);
            continue;
        }
        let next = window[1..].iter().position(|&byte| byte == MARKER[0]);
        skipped += window.drain(..next.map_or(window.len(), |at| at + 1)).len();
    };
    if skipped > 0 {
        damage.add(skipped, 1, decoder);
        damage.uncounted = true;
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
    fn add(&mut self, bytes: usize, records: u32, decoder: &mut Decoder<'_>) {
        self.bytes += bytes as u64;
        self.records += u64::from(records);
        decoder.parts.account(records.into());
        decoder.sink.gap();
    }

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
