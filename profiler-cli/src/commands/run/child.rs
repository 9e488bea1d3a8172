//! Running the program, and outliving it so as to report on what it recorded.

use std::io;
use std::process::{Command, ExitCode, ExitStatus};
use std::sync::Arc;

use signal_hook::consts::{SIGINT, SIGTERM};

/// Runs `command` to its end, and then waits for the processes that it has left behind. Ctrl-C and
/// `SIGTERM` end the program, and only after that end us.
///
/// `is_recording` says whether any process is still writing its trace.
pub fn run(command: &mut Command, is_recording: impl Fn() -> bool) -> io::Result<ExitStatus> {
    let status = supervise(command, is_recording)?;
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register_conditional_default(signal, Arc::new(true.into()))?;
    }
    Ok(status)
}

#[cfg(unix)]
fn supervise(command: &mut Command, is_recording: impl Fn() -> bool) -> io::Result<ExitStatus> {
    use std::os::unix::process::ExitStatusExt;

    use rustix::process::{Pid, Signal, WaitOptions, kill_process, wait};

    use super::orphans;

    let mut signals =
        signal_hook::iterator::Signals::new([SIGINT, SIGTERM, signal_hook::consts::SIGCHLD])?;
    orphans::adopt();
    let child = Pid::from_child(&command.spawn()?);
    let mut is_interrupted = false;
    let status = loop {
        match wait(WaitOptions::NOHANG)? {
            Some((pid, status)) if pid == child => break ExitStatus::from_raw(status.as_raw()),
            Some(_orphan) => continue,
            None => {}
        }
        for signal in signals.wait() {
            is_interrupted |= [SIGINT, SIGTERM].contains(&signal);
            // A terminal sends Ctrl-C to the program itself, but a scheduler may stop us alone. The
            // child has not been reaped, so its ID is still its own.
            if signal == SIGTERM {
                _ = kill_process(child, Signal::TERM);
            }
        }
    };
    orphans::wait(is_recording, || {
        is_interrupted || signals.pending().any(|signal| [SIGINT, SIGTERM].contains(&signal))
    });
    Ok(status)
}

#[cfg(not(unix))]
fn supervise(command: &mut Command, _: impl Fn() -> bool) -> io::Result<ExitStatus> {
    signal_hook::flag::register(SIGINT, Arc::default())?;
    command.status()
}

/// The status as a shell would give it.
pub fn exit_code(status: ExitStatus) -> ExitCode {
    #[cfg(unix)]
    if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
        return ExitCode::from(128_u8.saturating_add(signal as u8));
    }
    ExitCode::from(status.code().and_then(|code| u8::try_from(code).ok()).unwrap_or(u8::MAX))
}
