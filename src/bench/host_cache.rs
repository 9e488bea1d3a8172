//! Empties the host's caches, for a benchmark's cold runs.

use std::fs;
use std::hint::black_box;

const LINE_BYTES: usize = 64;
/// For systems that don't list their caches as Linux does.
const ASSUMED_CACHE_BYTES: usize = 64 << 20;

/// A buffer of twice the size of the largest cache.
pub(super) struct HostCacheFlusher(Vec<u8>);

impl HostCacheFlusher {
    pub fn new() -> Self {
        Self(vec![0; 2 * largest_cache_bytes().unwrap_or(ASSUMED_CACHE_BYTES)])
    }

    /// Reads and writes each line. A memset of this size would bypass the caches.
    pub fn flush(&mut self) {
        for byte in self.0.iter_mut().step_by(LINE_BYTES) {
            *byte = byte.wrapping_add(1);
        }
        black_box(&mut self.0);
    }
}

fn largest_cache_bytes() -> Option<usize> {
    let size = |index| {
        let path = format!("/sys/devices/system/cpu/cpu0/cache/index{index}/size");
        let kibibytes: usize =
            fs::read_to_string(path).ok()?.trim().strip_suffix('K')?.parse().ok()?;
        Some(kibibytes << 10)
    };
    (0..).map_while(size).max()
}
