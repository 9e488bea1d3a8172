//! Calls the tool in `CUDA_INJECTION64_PATH` at the start of the first `cuInit`, as the driver does.

use std::cell::Cell;
use std::ffi::{CString, c_char, c_int, c_void};
use std::os::unix::ffi::OsStringExt;
use std::sync::Once;

use crate::breach;

const RTLD_NOW: c_int = 2;

unsafe extern "C" {
    fn dlopen(path: *const c_char, flags: c_int) -> *mut c_void;
    fn dlsym(library: *mut c_void, name: *const c_char) -> Option<extern "C" fn() -> c_int>;
}

thread_local!(static IS_RUNNING: Cell<bool> = const { Cell::new(false) });

/// Whether the calling thread is inside the tool's hook.
pub fn is_running() -> bool {
    IS_RUNNING.get()
}

/// Other threads wait here until the hook has returned.
pub fn run_once() {
    static DONE: Once = Once::new();
    if is_running() {
        breach("called cuInit inside its own hook");
    }
    DONE.call_once(|| {
        let Some(path) = std::env::var_os("CUDA_INJECTION64_PATH") else { return };
        let path = CString::new(path.into_vec()).expect("a variable has no zero");
        // SAFETY: both names end in a zero, and a tool's entry point has this type.
        let hook = unsafe {
            let library = dlopen(path.as_ptr(), RTLD_NOW);
            if library.is_null() { None } else { dlsym(library, c"InitializeInjection".as_ptr()) }
        };
        IS_RUNNING.set(true);
        _ = hook.map(|hook| hook());
        IS_RUNNING.set(false);
    });
}
