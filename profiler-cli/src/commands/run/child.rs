//! Running the program, and outliving it so as to report on what it recorded.

use std::io;
use std::process::{Command, ExitCode, ExitStatus};
use std::sync::Arc;

use signal_hook::consts::{SIGINT, SIGTERM};

/// Runs `command` to its end. Ctrl-C and `SIGTERM` end the program, and only after that end us.
pub fn run(command: &mut Command) -> io::Result<ExitStatus> {
    let status = supervise(command)?;
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register_conditional_default(signal, Arc::new(true.into()))?;
    }
    Ok(status)
}

#[cfg(unix)]
fn supervise(command: &mut Command) -> io::Result<ExitStatus> {
    use rustix::process::{Pid, Signal, kill_process};

    let mut signals =
        signal_hook::iterator::Signals::new([SIGINT, SIGTERM, signal_hook::consts::SIGCHLD])?;
    let mut child = command.spawn()?;
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        // A terminal sends Ctrl-C to the program itself, but a scheduler may stop us alone. The
        // child has not been reaped, so its ID is still its own.
        if signals.wait().any(|signal| signal == SIGTERM) {
            _ = kill_process(Pid::from_child(&child), Signal::TERM);
        }
    }
}

#[cfg(not(unix))]
fn supervise(command: &mut Command) -> io::Result<ExitStatus> {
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
