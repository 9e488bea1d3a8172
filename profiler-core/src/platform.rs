//! What recording reads from the operating system and the processor.

#![allow(unsafe_code)]

/// The calling thread's ID and name, as other profilers show them. `std::thread::current` is no
/// use here: it allocates, and panics late in a thread's life.
pub(crate) fn thread_identity() -> (u64, [u8; 16]) {
    #[cfg(target_os = "linux")]
    {
        let mut name = [0_u8; 16];
        // SAFETY: `PR_GET_NAME` writes at most 16 bytes, and `gettid` takes no argument.
        let id = unsafe {
            libc::prctl(libc::PR_GET_NAME, name.as_mut_ptr());
            libc::syscall(libc::SYS_gettid)
        };
        (id as u64, name)
    }
    #[cfg(not(target_os = "linux"))]
    (0, [0; 16])
}

pub(crate) fn host_name() -> String {
    #[cfg(unix)]
    {
        let mut name = [0_u8; 256];
        // SAFETY: the buffer has the length that we pass.
        unsafe { libc::gethostname(name.as_mut_ptr().cast(), name.len()) };
        text_before_nul(&name)
    }
    #[cfg(not(unix))]
    std::env::var("COMPUTERNAME").unwrap_or_default()
}

/// The path by which the program was started, which may be relative.
pub(crate) fn started_path() -> Option<std::path::PathBuf> {
    #[cfg(target_os = "linux")]
    {
        use std::ffi::{CStr, OsStr, c_char};
        use std::os::unix::ffi::OsStrExt;

        // SAFETY: this entry of the auxiliary vector is null, or a C string that is never freed.
        let path = unsafe {
            let path = libc::getauxval(libc::AT_EXECFN) as *const c_char;
            (!path.is_null()).then(|| CStr::from_ptr(path))?
        };
        Some(OsStr::from_bytes(path.to_bytes()).into())
    }
    #[cfg(not(target_os = "linux"))]
    None
}

pub(crate) fn text_before_nul(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
}

/// The processor's cycle counter, or 0 where we use none.
#[inline(always)]
pub(crate) fn cycles() -> u64 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has the instruction, and it touches no memory.
    return unsafe { std::arch::x86_64::_rdtsc() };
    #[cfg(not(target_arch = "x86_64"))]
    0
}

/// Hints that this thread is about to write to `place`.
#[inline(always)]
pub(crate) fn prefetch_for_write<T>(place: &T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch changes nothing that a program can see, and never faults.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) place, options(nostack, readonly, preserves_flags));
    }
    let _ = place;
}
