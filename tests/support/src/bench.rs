//! What the benchmarks share: taking turns, medians, a process's usage, and verdicts.

use std::io::read_to_string;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use wait4::Wait4;

/// The `kernscope` command to measure: the file that `KERNSCOPE_BENCH_COMMAND` names, or else a
/// release build of this checkout.
pub fn release_command() -> PathBuf {
    let built = || crate::build(&["--release", "-p", "kernscope-cli"], "kernscope");
    std::env::var_os("KERNSCOPE_BENCH_COMMAND").map_or_else(built, PathBuf::from)
}

/// The index of the case for each turn of `rounds` rounds, in an order that rotates each round.
pub fn turns(cases: usize, rounds: usize) -> impl Iterator<Item = usize> {
    (0..rounds * cases).map(move |turn| (turn + turn / cases) % cases)
}

/// The middle value, or the later of the middle two. There must be one.
pub fn median<T: PartialOrd>(values: impl IntoIterator<Item = T>) -> T {
    let mut values: Vec<_> = values.into_iter().collect();
    values.sort_by(|a, b| a.partial_cmp(b).expect("figures are numbers"));
    values.swap_remove(values.len() / 2)
}

/// Prints a figure beside the most that it may be.
pub fn verdict(name: &str, value: f64, target: f64) {
    let verdict = if value <= target { "met" } else { "MISSED" };
    println!("{name:<44} {value:>8.2}    at most {target:<5} {verdict}");
}

/// What a whole process used, as the operating system counts it.
pub struct Usage {
    /// User plus system time.
    pub cpu_seconds: f64,
    /// The most that was resident.
    pub peak_bytes: f64,
    /// Its standard output.
    pub output: String,
}

/// Runs `command`, which must succeed.
pub fn usage(command: &mut Command) -> Usage {
    let mut child = command.stdout(Stdio::piped()).spawn().expect("the program starts");
    let output = read_to_string(child.stdout.take().expect("it is piped")).expect("it is text");
    let ended = child.wait4().expect("the program ends");
    assert!(ended.status.success(), "{command:?}: {}", ended.status);
    let cpu_seconds = (ended.rusage.utime + ended.rusage.stime).as_secs_f64();
    Usage { cpu_seconds, peak_bytes: ended.rusage.maxrss as f64, output }
}
