//! The process-wide settings of the back end.

use std::sync::Mutex;

use crate::lock;

/// What happens to CUPTI when the last session or `measure` call ends.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Detach {
    /// Gives up the subscription, so that another profiler can take it. Before CUDA 13, kernel
    /// tracing stays on and its records are discarded, because turning it off can deadlock.
    #[default]
    Unsubscribe,
    /// Keeps the subscription, and goes on noting where graph nodes are built. `init()` subscribes
    /// at once, so that graphs built before a capture keep their names.
    Never,
    /// Also tears CUPTI down with `cuptiFinalize`, which removes all of its overhead.
    ///
    /// That can crash if another thread is in a CUDA call, so choose it only when none can be. It
    /// acts as `Unsubscribe` before CUDA 12.6, where it crashes with graphs, and when device work
    /// or a graph capture is unfinished.
    Finalize,
}

/// Settings of the CUDA back end, for the whole process.
///
/// They take effect the next time that CUPTI is attached or detached. The variables
/// `KERNSCOPE_CUDA` and `KERNSCOPE_CUDA_DETACH` override them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[must_use = "options do nothing until `apply` is called"]
pub struct Options {
    pub(crate) enabled: bool,
    pub(crate) detach: Detach,
}

static APPLIED: Mutex<Options> = Mutex::new(Options::new());

const SWITCH: [(&str, bool); 6] =
    [("on", true), ("off", false), ("1", true), ("0", false), ("true", true), ("false", false)];
const POLICIES: [(&str, Detach); 3] = [
    ("unsubscribe", Detach::Unsubscribe),
    ("never", Detach::Never),
    ("finalize", Detach::Finalize),
];

/// The choice that the variable `name` makes. A value that names none is added to `complaints`.
fn choice<T: Copy>(name: &str, choices: &[(&str, T)], complaints: &mut Vec<String>) -> Option<T> {
    let value = std::env::var_os(name).filter(|value| !value.is_empty())?;
    let value = value.to_string_lossy();
    let found = choices.iter().find(|choice| choice.0.eq_ignore_ascii_case(value.trim()));
    if found.is_none() {
        let known = choices.iter().map(|choice| choice.0).collect::<Vec<_>>().join(", ");
        complaints.push(format!("{name}={value:?} is ignored. Use one of: {known}."));
    }
    found.map(|choice| choice.1)
}

impl Options {
    /// The defaults: enabled, with [`Detach::Unsubscribe`].
    pub const fn new() -> Self {
        Self { enabled: true, detach: Detach::Unsubscribe }
    }

    /// With `false`, sessions and `measure` neither load the driver nor call `cuInit`, and see no
    /// CUDA work. Use it in a process that will fork before it uses CUDA.
    pub const fn enabled(self, enabled: bool) -> Self {
        Self { enabled, ..self }
    }

    /// Sets the detach policy.
    pub const fn detach(self, detach: Detach) -> Self {
        Self { detach, ..self }
    }

    /// Makes these the process's settings.
    pub fn apply(self) {
        if !kernscope_core::is_forked_child() {
            *lock(&APPLIED) = self;
        }
    }

    /// The settings in force, and what is wrong with the variables.
    pub(crate) fn current() -> (Self, Vec<String>) {
        let applied = *lock(&APPLIED);
        let mut complaints = Vec::new();
        let enabled = choice("KERNSCOPE_CUDA", &SWITCH, &mut complaints).unwrap_or(applied.enabled);
        let detach = choice("KERNSCOPE_CUDA_DETACH", &POLICIES, &mut complaints);
        (Self { enabled, detach: detach.unwrap_or(applied.detach) }, complaints)
    }
}

impl Default for Options {
    fn default() -> Self {
        Self::new()
    }
}

/// What is wrong with the variables that set the options, a sentence each.
pub fn complaints() -> Vec<String> {
    Options::current().1
}
