//! Turns on the stacks of launches, and the CPU sampler, as the command asks.

use kernscope_core::injection::LIBRARY_VARIABLE;
use kernscope_core::warn;

use crate::{build_tools, session};

fn is_set_to(variable: &str, value: &str) -> bool {
    std::env::var_os(variable).is_some_and(|set| set == value)
}

pub fn wants_samples() -> bool {
    is_set_to("KERNSCOPE_SAMPLE", "on") && !build_tools::is_this_process()
}

/// Otherwise the sampler would notice neither new threads nor what the program does with signals.
fn is_preloaded() -> bool {
    let [list, library] = ["LD_PRELOAD", LIBRARY_VARIABLE].map(|name| std::env::var(name).ok());
    list.zip(library).is_some_and(|(list, library)| list.contains(&library))
}

/// Has each launch take a stack, unless `KERNSCOPE_STACKS` is `off`.
pub fn take_unless_off() {
    if !is_set_to("KERNSCOPE_STACKS", "off") {
        kernscope_stacks::take_stacks();
    }
}

/// Starts the sampler if `KERNSCOPE_SAMPLE` is `on`. Its first samples start the recording.
pub fn sample_if_asked() {
    if !wants_samples() {
        return;
    }
    if !is_preloaded() {
        warn("can't sample the CPU, because kernscope's library isn't in LD_PRELOAD");
    } else if let Err(error) = kernscope_stacks::start_sampling(session::start) {
        warn(format_args!("can't sample the CPU: {error}"));
    }
}
