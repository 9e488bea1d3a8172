//! The `.kscope` file: a header, then checksummed chunks of length-prefixed records.
//!
//! Each chunk decodes by itself, so any prefix of a file is readable, and damage costs only the
//! chunks that it touches. `docs/format.md` has the whole layout and the rules for extending it.

mod chunk;
mod decode;
mod encode;
mod events;
mod reader;
mod records;
mod renumber;
mod repair;
mod wire;
mod writer;

pub use chunk::{Chunk, ChunkClass, VERSION, header, is_kscope};
pub use encode::Encoder;
pub use reader::{ReadError, TraceFile, read};
pub use writer::Writer;
