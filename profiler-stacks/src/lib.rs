//! The unwinder and the CPU sampler that `kernscope run` injects.
//!
//! This crate is internal to kernscope and may change in any release.
//!
//! It walks stacks with the tables that binaries carry for exceptions, so it needs no frame pointers.
//! It records only addresses. The command resolves their symbols after the program has ended.
//!
//! | Module | Job |
//! |---|---|
//! | `arch` | The processor's registers |
//! | `module` | One loaded binary: its addresses, identity and unwind tables |
//! | `modules` | The list of them, which follows `dlopen` and which a signal handler can read |
//! | `walk` | Walks one stack |
//! | `launch` | Takes the stack of each launch |
//! | `sampler` | Takes CPU samples |

cfg_select! {
    all(
        target_os = "linux",
        target_env = "gnu",
        any(target_arch = "x86_64", target_arch = "aarch64")
    ) => {
        mod arch;
        mod launch;
        mod module;
        mod modules;
        mod sampler;
        mod walk;

        pub use launch::{current_stack, take_stacks};
        pub use sampler::{allow_start, cancel_start, start_sampling};
    }
    _ => {
        /// Does nothing, since this system has no unwinder.
        pub fn take_stacks() {}

        /// Returns false, since nothing is sampled.
        pub fn cancel_start() -> bool {
            false
        }

        /// Does nothing, since nothing is sampled.
        pub fn allow_start() {}

        /// Fails, since this system has no unwinder.
        pub fn start_sampling(_start_recording: fn()) -> std::io::Result<()> {
            Err(std::io::Error::other("that needs Linux with glibc, on x86-64 or AArch64"))
        }
    }
}
