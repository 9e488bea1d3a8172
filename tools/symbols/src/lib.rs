//! Resolves the addresses in a trace to functions, files and lines, and stores those in the trace.
//!
//! This crate is internal to kernscope and may change in any release.
//!
//! A process records its stacks as addresses in binaries. After it has ended, [`Resolver::resolve`]
//! reads those binaries and appends a chunk that defines each address again, with its frames. From
//! then on the trace needs none of them.
//!
//! | Module | Job |
//! |---|---|
//! | `name` | Turns a symbol into the short name that a report shows |
//! | `ownership` | Decides whether a frame is the user's, a library's or the system's |
//! | `binary` | Reads one binary's symbols and debug information |

mod binary;
mod name;
mod ownership;

use std::collections::BTreeMap;
use std::error::Error;
use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;

use kernscope_trace::file::{self, Encoder};
use kernscope_trace::{
    Address, Binary, BinaryId, Frame, FrameId, HostEvent, IdSet, MAX_ID, Record, Sink, ThreadId,
};
use rustc_hash::FxHashMap;

use self::binary::Symbols;

/// The first ID of a resolved frame. A process numbers its addresses below this.
const FIRST_FRAME: u32 = 1 << 21;

/// Resolves traces, and reads each binary only once. The parts of one recording must go through one
/// resolver, so that their frames get the same IDs.
#[derive(Default)]
pub struct Resolver {
    binaries: FxHashMap<Binary, Symbols>,
    frames: FxHashMap<Frame, FrameId>,
}

impl Resolver {
    /// Appends the frames of every unresolved address to the trace at `path`, with a note for each
    /// of the user's binaries that lacks symbols. A trace with no such address is left as it is.
    pub fn resolve(&mut self, path: &Path) -> Result<(), Box<dyn Error + Send + Sync>> {
        let mut found = Unresolved::default();
        file::read(File::open(path)?, &mut found)?;
        if found.addresses.is_empty() {
            return Ok(());
        }
        let mut encoder = Encoder::default();
        self.encode(&found, &mut encoder);
        encoder.flush();

        let mut output = File::options().read(true).append(true).open(path)?;
        // A crash may have cut the last chunk short, and a reader would take ours for its rest.
        let missing_bytes = file::missing_bytes(&mut output)?;
        let mut bytes = Vec::new();
        std::io::repeat(0).take(missing_bytes).read_to_end(&mut bytes)?;
        while let Some(chunk) = encoder.pop() {
            bytes.extend(chunk.bytes);
        }
        Ok(output.write_all(&bytes)?)
    }

    fn encode(&mut self, found: &Unresolved, out: &mut Encoder) {
        let mut written = IdSet::default();
        for (&id, address) in &found.addresses {
            let Some(binary) = found.binaries.get(&address.binary) else { continue };
            let symbols =
                self.binaries.entry(binary.clone()).or_insert_with(|| Symbols::open(binary));
            let mut frames = Vec::new();
            for frame in symbols.frames_at(address.address) {
                let next = FrameId((FIRST_FRAME + self.frames.len() as u32).min(MAX_ID - 2));
                let frame_id = *self.frames.entry(frame.clone()).or_insert(next);
                if written.insert(frame_id.0) {
                    out.record(Record::Frame(frame_id, Box::new(frame)));
                }
                frames.push(frame_id);
            }
            out.record(Record::Address(id, Address { frames, ..*address }));
        }
        for binary in found.binaries.values() {
            if let Some(hint) = self.binaries.get(binary).and_then(Symbols::hint) {
                out.record(Record::Note(hint));
            }
        }
    }
}

/// The addresses of a file's last process that have no frames. What is appended belongs to it.
#[derive(Default)]
struct Unresolved {
    binaries: BTreeMap<BinaryId, Binary>,
    addresses: BTreeMap<FrameId, Address>,
}

impl Sink for Unresolved {
    fn record(&mut self, record: Record) {
        match record {
            Record::Process(_) => *self = Self::default(),
            Record::Binary(id, binary) => _ = self.binaries.insert(id, *binary),
            Record::Address(id, address) if address.frames.is_empty() => {
                self.addresses.insert(id, address);
            }
            Record::Address(id, _) => _ = self.addresses.remove(&id),
            _ => {}
        }
    }

    fn host(&mut self, _: ThreadId, _: i64, _: HostEvent<'_>) {}
}
