//! The `.kscope` file: a header, then checksummed chunks of length-prefixed records.
//!
//! Each chunk decodes by itself, so any prefix of a file is readable, and damage costs only the
//! chunks that it touches. `docs/format.md` has the whole layout and the rules for extending it.

mod chunk;
#[cfg(feature = "read")]
mod decode;
mod encode;
mod events;
mod inspect;
#[cfg(feature = "read")]
mod join_parts;
mod part;
#[cfg(feature = "read")]
mod reader;
mod records;
#[cfg(feature = "read")]
mod renumber;
#[cfg(feature = "read")]
mod repair;
mod stack_records;
mod wire;
mod work;
#[cfg(feature = "read")]
mod writer;

pub use chunk::{Chunk, ChunkClass, VERSION, header, is_kscope};
pub use encode::Encoder;
pub use inspect::{Beginning, beginning, is_finished, missing_bytes};
pub use part::{Part, part_path, parts_in};
#[cfg(feature = "read")]
pub use reader::{ReadError, Reader, TraceFile, read, read_as_stored};
pub use records::{decode_record, encode_record};
#[cfg(feature = "read")]
pub use writer::Writer;
