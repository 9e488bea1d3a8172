//! The flags for stacks and samples, and the step that gives their addresses names.

use std::path::PathBuf;
use std::process::Command;

use kernscope_symbols::Resolver;

use crate::inputs::Switch;
use crate::output;

/// Flatten this into the command's arguments.
#[derive(clap::Args)]
pub struct StackArgs {
    /// Also sample the CPU, to see which functions the host's time is in
    #[arg(long)]
    pub sample: bool,
    /// Take a stack at each launch, to see which function each kernel is from
    #[arg(long, value_name = "on|off", default_value = "on", hide_possible_values = true)]
    stacks: Switch,
}

impl StackArgs {
    /// Sets the variables that the injected library reads.
    pub fn apply(&self, command: &mut Command) {
        let word = |is_on| if is_on { "on" } else { "off" };
        command.env("KERNSCOPE_STACKS", word(self.stacks == Switch::On));
        command.env("KERNSCOPE_SAMPLE", word(self.sample));
    }
}

/// Stores the functions of each trace's addresses in that trace. A failure leaves the rest of the
/// trace as good as it was, so it is only a warning.
pub fn resolve(traces: &[PathBuf]) {
    let mut resolver = Resolver::default();
    for trace in traces {
        if let Err(error) = resolver.resolve(trace) {
            output::say(&format!("can't add the functions' names to {}: {error}", trace.display()));
        }
    }
}
