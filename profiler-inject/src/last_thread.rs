//! Ends a process whose main thread has called `pthread_exit`, once its other threads have ended too.
//!
//! The C library calls `exit` when the last thread ends. Our threads never end by themselves and block
//! every signal, so they would keep the process alive until it got `SIGKILL`.

#![allow(unsafe_code, reason = "only the C library reports the exit of the main thread")]

use std::ffi::{OsString, c_void};
use std::path::Path;
use std::sync::OnceLock;
use std::time::Duration;
use std::{fs, process, ptr, thread};

use crate::entry::guarded;

const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// The key's destructor runs when a thread that has set it exits. `exit` doesn't run it.
static KEY: OnceLock<libc::pthread_key_t> = OnceLock::new();

/// Watches the calling thread, and the main thread of each forked child.
pub fn watch() {
    let mut key = 0;
    // SAFETY: the first call only writes the key, and both hooks are safe to call at any time.
    unsafe {
        if libc::pthread_key_create(&mut key, Some(on_thread_exit)) == 0 && KEY.set(key).is_ok() {
            libc::pthread_atfork(None, None, Some(set_key));
        }
    }
    set_key();
}

extern "C" fn set_key() {
    if let Some(&key) = KEY.get() {
        // SAFETY: the key is valid, and its destructor doesn't read the value.
        unsafe { libc::pthread_setspecific(key, ptr::dangling()) };
    }
}

extern "C" fn on_thread_exit(_: *mut c_void) {
    // SAFETY: it only returns the calling thread's ID.
    if unsafe { libc::gettid() } as u32 == process::id() {
        guarded(|| _ = kernscope_core::spawn("kernscope-last", exit_when_alone));
    }
}

fn exit_when_alone() {
    while Path::new("/proc/self/task").exists() {
        // A listing can miss a thread that starts while another ends, so two must agree.
        if let Some(threads) = threads_if_all_ours()
            && threads_if_all_ours() == Some(threads)
        {
            process::exit(0);
        }
        thread::sleep(POLL_INTERVAL);
    }
}

/// The IDs of the process's threads, unless one of the program's may still be running.
fn threads_if_all_ours() -> Option<Vec<OsString>> {
    // The program's name may begin as those of our threads do, and its threads inherit it.
    let program = fs::read("/proc/self/comm").ok()?;
    let is_ours = |name: Vec<u8>| name.starts_with(b"kernscope-") && name != program;
    // The line is "ID (NAME) STATE ...". The main thread stays listed after its exit, in state Z.
    let has_ended = |stat: Vec<u8>| {
        stat.rsplit(|&byte| byte == b')').next().is_some_and(|rest| rest.starts_with(b" Z"))
    };
    let mut ids = Vec::new();
    for thread in fs::read_dir("/proc/self/task").ok()? {
        let thread = thread.ok()?;
        let read = |file| fs::read(thread.path().join(file));
        if !read("comm").is_ok_and(is_ours) && !read("stat").is_ok_and(has_ended) {
            return None;
        }
        ids.push(thread.file_name());
    }
    Some(ids)
}
