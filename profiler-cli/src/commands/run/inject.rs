//! The variables that load the injected library into a program, and that give it its options.

use std::process::Command;

use crate::inputs::Switch;

/// What the injected library does. Flatten this into the command's arguments.
#[derive(clap::Args)]
pub struct InjectArgs {
    /// Load kernscope into every process with LD_PRELOAD. Turn it off for a program that can't load
    /// it, such as one with an older C library
    #[arg(long, value_name = "on|off", default_value = "on", hide_possible_values = true)]
    preload: Switch,
}

#[cfg(target_os = "linux")]
impl InjectArgs {
    /// Sets the variables. The result must live for as long as the program does.
    pub fn apply(&self, command: &mut Command) -> Option<super::library::Library> {
        use crate::output::say;

        let library = super::library::Library::unpack()
            .inspect_err(|error| {
                say(&format!(
                    "can't unpack the library to inject: {error}. Only a program that calls \
                     kernscope::init() will be recorded."
                ));
            })
            .ok()?;
        command.env(kernscope_core::injection::LIBRARY_VARIABLE, &library.path);
        if self.preload == Switch::On {
            append(command, "LD_PRELOAD", library.path.as_ref());
            // AddressSanitizer otherwise refuses to run after any preloaded library.
            append(command, "ASAN_OPTIONS", "verify_asan_link_order=0".as_ref());
        }
        Some(library)
    }
}

#[cfg(not(target_os = "linux"))]
impl InjectArgs {
    /// There is no library for this system, so only a program that calls `init()` is recorded.
    pub fn apply(&self, _: &mut Command) -> Option<()> {
        _ = self.preload;
        None
    }
}

/// Adds `entry` to the colon-separated list in `variable`.
#[cfg(target_os = "linux")]
fn append(command: &mut Command, variable: &str, entry: &std::ffi::OsStr) {
    let mut list = std::env::var_os(variable).unwrap_or_default();
    if !list.is_empty() {
        list.push(":");
    }
    list.push(entry);
    command.env(variable, list);
}
