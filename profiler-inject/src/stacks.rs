//! Turns on the stacks of launches, and the CPU sampler, as the command asks.

use kernscope_core::warn;

use crate::{build_tools, session};

fn is_set_to(variable: &str, value: &str) -> bool {
    std::env::var_os(variable).is_some_and(|set| set == value)
}

fn wants_samples() -> bool {
    is_set_to("KERNSCOPE_SAMPLE", "on") && !build_tools::is_this_process()
}

/// Has each launch take a stack, unless `KERNSCOPE_STACKS` is `off`.
pub fn take_unless_off() {
    if !is_set_to("KERNSCOPE_STACKS", "off") {
        kernscope_stacks::take_stacks();
    }
}

/// Starts the sampler if `KERNSCOPE_SAMPLE` is `on`. Its first samples start the recording.
pub fn sample_if_asked() {
    if wants_samples()
        && let Err(error) = kernscope_stacks::start_sampling(session::start)
    {
        warn(format_args!("can't sample the CPU: {error}"));
    }
}
