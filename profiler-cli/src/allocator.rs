//! Tunes the C library's allocator.

/// Runs `work` with every large allocation going back to the system as soon as it is freed.
///
/// glibc keeps freed blocks of up to 32 MiB for reuse. Growing tables then leave their old copies in
/// the heap, which adds a quarter to the peak of `view`, and stays for as long as it serves.
pub fn returning_large_blocks<T>(work: impl FnOnce() -> T) -> T {
    keep_blocks_below(256 << 10);
    let result = work();
    // From here on, the same few buffers are needed again and again.
    keep_blocks_below(16 << 20);
    result
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[allow(unsafe_code, reason = "the settings have no safe interface")]
fn keep_blocks_below(bytes: i32) {
    // SAFETY: each call only changes a setting, under the allocator's own lock.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, bytes);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 2 * bytes);
    }
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
fn keep_blocks_below(_: i32) {}
