//! The process-wide settings of the back end.

use std::sync::atomic::Ordering::Relaxed;

use kernscope_core::setting;

/// What happens to CUPTI when the last session or `measure` call ends.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Detach {
    /// Gives up the subscription, so that another profiler can take it. Before CUPTI 13.0 Update 1,
    /// turning tracing off can deadlock. So if the device is busy, tracing stays on there and its
    /// records are discarded, until a later session or `measure` call ends with the device idle.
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
/// `KERNSCOPE_CUDA`, `KERNSCOPE_CUDA_DETACH` and `KERNSCOPE_CUDA_SYNC_RECORDS` override them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[must_use = "options do nothing until `apply` is called"]
pub struct Options {
    pub(crate) enabled: bool,
    pub(crate) detach: Detach,
    pub(crate) synchronization_records: bool,
}

/// The applied options are one word that every copy of the SDK in the process shares. Copies of
/// other releases read it too, so a bit never changes its meaning, and 0 is the defaults.
const SETTING: &str = "cuda";
const DISABLED: u64 = 1;
const DETACH_NEVER: u64 = 1 << 1;
const DETACH_FINALIZE: u64 = 1 << 2;
const NO_SYNCHRONIZATION_RECORDS: u64 = 1 << 3;

const SWITCH: [(&str, bool); 6] =
    [("on", true), ("off", false), ("1", true), ("0", false), ("true", true), ("false", false)];
const POLICIES: [(&str, Detach); 3] = [
    ("unsubscribe", Detach::Unsubscribe),
    ("never", Detach::Never),
    ("finalize", Detach::Finalize),
];

/// The choice that the variable `name` makes. A value that names none is added to `errors`.
fn choice<T: Copy>(name: &str, choices: &[(&str, T)], errors: &mut Vec<String>) -> Option<T> {
    let value = std::env::var_os(name).filter(|value| !value.is_empty())?;
    let value = value.to_string_lossy();
    let found = choices.iter().find(|choice| choice.0.eq_ignore_ascii_case(value.trim()));
    if found.is_none() {
        let known = choices.iter().map(|choice| choice.0).collect::<Vec<_>>().join(", ");
        errors.push(format!("{name}={value:?} is ignored. Use one of: {known}."));
    }
    found.map(|choice| choice.1)
}

/// Whether `KERNSCOPE_NVML` turns NVML's samples on or off.
pub(crate) fn nvml_variable(errors: &mut Vec<String>) -> Option<bool> {
    choice("KERNSCOPE_NVML", &SWITCH, errors)
}

impl Options {
    /// The defaults: enabled, with [`Detach::Unsubscribe`] and synchronisation records.
    pub const fn new() -> Self {
        Self { enabled: true, detach: Detach::Unsubscribe, synchronization_records: true }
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

    /// Sets whether a session records which stream and event each event record and each wait
    /// concerns. Defaults to `true`.
    ///
    /// The critical path needs these records to follow work from one stream to another. Turn them
    /// off if they slow your streams down. They are always off while only `measure` is running.
    pub const fn synchronization_records(self, enabled: bool) -> Self {
        Self { synchronization_records: enabled, ..self }
    }

    /// Makes these the process's settings.
    pub fn apply(self) {
        let bits = [
            (DISABLED, !self.enabled),
            (DETACH_NEVER, self.detach == Detach::Never),
            (DETACH_FINALIZE, self.detach == Detach::Finalize),
            (NO_SYNCHRONIZATION_RECORDS, !self.synchronization_records),
        ];
        let word = bits.into_iter().filter(|(_, is_set)| *is_set).map(|(bit, _)| bit).sum();
        setting(SETTING).store(word, Relaxed);
    }

    fn applied() -> Self {
        let word = setting(SETTING).load(Relaxed);
        let detach = match word & (DETACH_NEVER | DETACH_FINALIZE) {
            DETACH_NEVER => Detach::Never,
            DETACH_FINALIZE => Detach::Finalize,
            _ => Detach::Unsubscribe,
        };
        let synchronization_records = word & NO_SYNCHRONIZATION_RECORDS == 0;
        Self { enabled: word & DISABLED == 0, detach, synchronization_records }
    }

    /// The settings in force, and what is wrong with the variables.
    pub(crate) fn current() -> (Self, Vec<String>) {
        let applied = Self::applied();
        let mut errors = Vec::new();
        let enabled = choice("KERNSCOPE_CUDA", &SWITCH, &mut errors);
        let detach = choice("KERNSCOPE_CUDA_DETACH", &POLICIES, &mut errors);
        let synchronization = choice("KERNSCOPE_CUDA_SYNC_RECORDS", &SWITCH, &mut errors);
        // The sampler reads this one itself.
        nvml_variable(&mut errors);
        let options = Self {
            enabled: enabled.unwrap_or(applied.enabled),
            detach: detach.unwrap_or(applied.detach),
            synchronization_records: synchronization.unwrap_or(applied.synchronization_records),
        };
        (options, errors)
    }
}

impl Default for Options {
    fn default() -> Self {
        Self::new()
    }
}

/// What is wrong with the variables that set the options, a sentence each.
pub fn invalid_settings() -> Vec<String> {
    Options::current().1
}
