//! Tunes the C library's allocator.

/// Makes large allocations go back to the system as soon as they are freed.
///
/// glibc otherwise raises that threshold as far as 32 MiB. Growing tables then leave their old copies
/// in the heap, which adds a quarter to the peak of `view` and stays for as long as it serves.
#[allow(unsafe_code, reason = "the setting has no safe interface")]
pub fn return_large_blocks() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it only changes a setting, under the allocator's own lock.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 256 << 10);
    }
}
