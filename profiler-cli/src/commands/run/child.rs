//! Running the program, and outliving it so as to report on what it recorded.

use std::ffi::c_int;
use std::io;
use std::process::{Command, ExitCode, ExitStatus};
use std::sync::Arc;

use signal_hook::consts::{SIGINT, SIGTERM};

/// How the program ended.
pub struct Ended {
    pub status: ExitStatus,
    /// Whether a process that it started is still running.
    pub has_left_processes: bool,
}

/// Runs `command` to its end, and then waits for the processes that it has left behind. Meanwhile
/// the [`caught_signals`] act on the program, and not on us.
///
/// `is_recording` says whether any process is still writing its trace.
pub fn run(command: &mut Command, is_recording: impl Fn() -> bool) -> io::Result<Ended> {
    let ended = supervise(command, is_recording)?;
    for signal in caught_signals() {
        signal_hook::flag::register_conditional_default(signal, Arc::new(true.into()))?;
    }
    Ok(ended)
}

/// The signals with which a user or a scheduler stops or notifies a program.
fn caught_signals() -> Vec<c_int> {
    let signals = [SIGINT, SIGTERM].into_iter();
    // `exec` resets a caught signal to its default, so catching an ignored one would undo `nohup`.
    #[cfg(unix)]
    let signals = signals.chain(
        [libc::SIGHUP, libc::SIGQUIT, libc::SIGUSR1, libc::SIGUSR2]
            .into_iter()
            .filter(|&signal| !is_ignored(signal)),
    );
    signals.collect()
}

#[cfg(unix)]
#[allow(unsafe_code, reason = "signal-hook can't read a disposition")]
fn is_ignored(signal: c_int) -> bool {
    // SAFETY: zero is valid for the struct, and the call only fills it.
    unsafe {
        let mut current: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut current);
        current.sa_sigaction == libc::SIG_IGN
    }
}

/// Whether a key such as Ctrl-C raised the signal. A terminal sends those to the program too, while
/// a scheduler or a container's runtime may signal us alone.
#[cfg(unix)]
fn is_from_keyboard(signal: &libc::siginfo_t) -> bool {
    // On Linux, a signal that a process has sent has no positive code.
    let is_from_process = cfg!(target_os = "linux") && signal.si_code <= 0;
    [SIGINT, libc::SIGQUIT].contains(&signal.si_signo) && !is_from_process
}

#[cfg(unix)]
fn supervise(command: &mut Command, is_recording: impl Fn() -> bool) -> io::Result<Ended> {
    use std::os::unix::process::ExitStatusExt;

    use libc::{SIGCHLD, SIGHUP, SIGQUIT, siginfo_t};
    use rustix::process::{Pid, Signal, WaitOptions, kill_process, wait};
    use signal_hook::iterator::SignalsInfo;
    use signal_hook::iterator::exfiltrator::WithRawSiginfo;

    use super::orphans;

    let asks_to_stop =
        |signal: siginfo_t| [SIGINT, SIGTERM, SIGHUP, SIGQUIT].contains(&signal.si_signo);
    let mut signals =
        SignalsInfo::<WithRawSiginfo>::new(caught_signals().into_iter().chain([SIGCHLD]))?;
    orphans::adopt();
    let child = Pid::from_child(&command.spawn()?);
    let mut is_interrupted = false;
    let status = loop {
        match wait(WaitOptions::NOHANG)? {
            Some((pid, status)) if pid == child => break ExitStatus::from_raw(status.as_raw()),
            Some(_orphan) => continue,
            None => {}
        }
        for signal in signals.wait().filter(|signal| signal.si_signo != SIGCHLD) {
            is_interrupted |= asks_to_stop(signal);
            if !is_from_keyboard(&signal)
                && let Some(signal) = Signal::from_named_raw(signal.si_signo)
            {
                // The child has not been reaped, so its ID is still its own.
                _ = kill_process(child, signal);
            }
        }
    };
    orphans::wait(is_recording, || is_interrupted || signals.pending().any(asks_to_stop));
    Ok(Ended { status, has_left_processes: orphans::reap() })
}

#[cfg(not(unix))]
fn supervise(command: &mut Command, _: impl Fn() -> bool) -> io::Result<Ended> {
    signal_hook::flag::register(SIGINT, Arc::default())?;
    Ok(Ended { status: command.status()?, has_left_processes: false })
}

/// The status as a shell would give it.
pub fn exit_code(status: ExitStatus) -> ExitCode {
    #[cfg(unix)]
    if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
        return ExitCode::from(128_u8.saturating_add(signal as u8));
    }
    ExitCode::from(status.code().and_then(|code| u8::try_from(code).ok()).unwrap_or(u8::MAX))
}
