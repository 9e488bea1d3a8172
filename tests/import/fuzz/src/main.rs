//! Fuzzes every reader, the join and the report. The corpus decides which format gets the effort.

#![no_main]

use kernscope_import_tests::{survive, survive_as_chunk};
use libfuzzer_sys::fuzz_target;

/// The sizes of a `.kscope` file's header and of a chunk's.
const FILE_HEADER: usize = 16;
const CHUNK_HEADER: usize = 24;

fuzz_target!(|bytes: &[u8]| {
    survive(bytes);
    // Checksums would stop nearly every change to a `.kscope` file, so it is also framed afresh.
    if bytes.starts_with(b"\x89KSCOPE") {
        survive_as_chunk(bytes.get(FILE_HEADER + CHUNK_HEADER..).unwrap_or_default());
    }
});
