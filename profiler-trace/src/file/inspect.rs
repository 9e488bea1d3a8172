//! What a file's first and last chunks tell, without reading what lies between them.

use std::io::{self, Read, Seek, SeekFrom};

use super::chunk::{CHUNK_HEADER_BYTES, ChunkHeader, FILE_HEADER_BYTES};
use super::part::Part;
use super::records;
use super::wire::Cursor;
use crate::Process;

/// This much of a file's end holds its last chunks, which have about 64 KiB each.
const TAIL_BYTES: u64 = 512 << 10;

/// How a file begins.
#[derive(Debug, Clone)]
pub struct Beginning {
    /// Its first process.
    pub process: Process,
    /// Which part that is, if the recording is stored in parts.
    pub part: Option<Part>,
}

/// Reads a file's first chunk. `None` means that it is missing, damaged or not a trace's.
pub fn beginning(mut input: impl Read) -> Option<Beginning> {
    let mut bytes = vec![0; FILE_HEADER_BYTES + CHUNK_HEADER_BYTES];
    input.read_exact(&mut bytes).ok()?;
    let header = ChunkHeader::parse(bytes.last_chunk()?)?;
    input.take(header.length as u64).read_to_end(&mut bytes).ok()?;
    let mut payload = Cursor(intact_payload(&bytes[FILE_HEADER_BYTES..])?);
    let mut part = None;
    loop {
        match payload.framed()? {
            (records::PART, mut fields) => part = records::part(&mut fields),
            (records::PROCESS, mut fields) => {
                return Some(Beginning { process: records::process(&mut fields)?, part });
            }
            _ => {}
        }
    }
}

/// Whether a file's last process has a clean end, after which no further part was due.
pub fn is_finished(mut input: impl Read + Seek) -> io::Result<bool> {
    let length = input.seek(SeekFrom::End(0))?;
    input.seek(SeekFrom::Start(length.saturating_sub(TAIL_BYTES)))?;
    let mut tail = Vec::new();
    input.take(TAIL_BYTES).read_to_end(&mut tail)?;
    let (mut at, mut finished) = (0, false);
    while at < tail.len() {
        let Some(payload) = intact_payload(&tail[at..]) else {
            at += 1;
            continue;
        };
        at += CHUNK_HEADER_BYTES + payload.len();
        let mut payload = Cursor(payload);
        while let Some((kind, mut fields)) = payload.framed() {
            match kind {
                records::PROCESS => finished = false,
                records::END => finished = fields.int().is_some() && !records::continued(fields),
                _ => {}
            }
        }
    }
    Ok(finished)
}

/// How many bytes the last chunk lacks, if a crash has cut it short.
#[inline]
pub fn missing_bytes(mut input: impl Read + Seek) -> io::Result<u64> {
    let length = input.seek(SeekFrom::End(0))?;
    let mut at = FILE_HEADER_BYTES as u64;
    while at + CHUNK_HEADER_BYTES as u64 <= length {
        let mut bytes = [0; CHUNK_HEADER_BYTES];
        input.seek(SeekFrom::Start(at))?;
        input.read_exact(&mut bytes)?;
        let Some(header) = ChunkHeader::parse(&bytes) else { break };
        at += (CHUNK_HEADER_BYTES + header.length) as u64;
    }
    Ok(at.saturating_sub(length))
}

/// The payload of the chunk that `bytes` begin with, if both of its checksums hold.
fn intact_payload(bytes: &[u8]) -> Option<&[u8]> {
    let (header, rest) = bytes.split_first_chunk()?;
    let header = ChunkHeader::parse(header)?;
    rest.get(..header.length).filter(|payload| crc32fast::hash(payload) == header.checksum)
}
