//! Signals that are sent to the command while its program runs.

#![allow(unsafe_code, reason = "the tests send signals, and make a terminal")]

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::fd::FromRawFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::{io, ptr};

use kernscope_test_support::cli;
use libc::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, c_int};
use tempfile::TempDir;

/// A `kernscope run` of a program that waits to be killed.
struct Waiting {
    command: Child,
    _folder: TempDir,
}

impl Waiting {
    /// Runs `launcher cat`. `prepare` runs in the command's process before its `exec`.
    fn start(launcher: &str, prepare: impl Fn() + Send + Sync + 'static) -> Self {
        let (folder, mut run): (_, Command) = (tempfile::tempdir().unwrap(), cli());
        let script = format!("ulimit -c 0; exec {launcher} cat");
        run.current_dir(&folder).args(["run", "sh", "-c", &script]);
        // SAFETY: the closure makes only system calls.
        unsafe {
            run.pre_exec(move || {
                // The tests themselves may be run in the background, or under nohup.
                libc::signal(SIGHUP, libc::SIG_DFL);
                libc::signal(SIGQUIT, libc::SIG_DFL);
                prepare();
                Ok(())
            });
        }
        let mut command = run.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        // The echo shows that the program is running.
        writeln!(command.stdin.as_mut().unwrap()).unwrap();
        BufReader::new(command.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
        Self { command, _folder: folder }
    }

    fn send(&self, signal: c_int) {
        // SAFETY: it only sends a signal, to a child that has not been reaped.
        assert_eq!(unsafe { libc::kill(self.command.id() as i32, signal) }, 0);
    }

    /// The signal that ended the program, or `None` if one ended the command.
    fn ending_signal(mut self) -> Option<c_int> {
        // `wait` would close the program's input, and so end it.
        let _input = self.command.stdin.take();
        self.command.wait().unwrap().code().map(|status| status - 128)
    }
}

#[test]
fn a_signal_that_is_sent_to_the_command_alone_reaches_the_program() {
    for signal in [SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGTERM, SIGINT] {
        let run = Waiting::start("", || {});
        run.send(signal);
        assert_eq!(run.ending_signal(), Some(signal));
    }
}

#[test]
fn under_nohup_the_program_still_ignores_a_hang_up() {
    // SAFETY: it only changes a disposition.
    let run = Waiting::start("", || _ = unsafe { libc::signal(SIGHUP, libc::SIG_IGN) });
    run.send(SIGHUP);
    run.send(SIGTERM);
    assert_eq!(run.ending_signal(), Some(SIGTERM));
}

#[test]
#[ignore = "needs setsid"]
fn ctrl_c_is_not_passed_on_because_the_terminal_sends_it_to_the_program_too() {
    let (mut keyboard, mut terminal) = (0, 0);
    // SAFETY: the call writes two new descriptors, which the files then own.
    let [mut keyboard, _terminal] = unsafe {
        let made =
            libc::openpty(&mut keyboard, &mut terminal, ptr::null_mut(), ptr::null(), ptr::null());
        assert_eq!(made, 0, "{}", io::Error::last_os_error());
        [keyboard, terminal].map(|descriptor| File::from_raw_fd(descriptor))
    };
    // This program has left the terminal, so a SIGINT could only come from the command.
    // SAFETY: the calls only give the process a session with that terminal.
    let run = Waiting::start("setsid", move || unsafe {
        libc::setsid();
        libc::ioctl(terminal, libc::TIOCSCTTY, 0);
    });
    keyboard.write_all(b"\x03").unwrap();
    // The terminal echoes "^C" once it has sent the signal.
    keyboard.read_exact(&mut [0; 2]).unwrap();
    run.send(SIGTERM);
    assert_eq!(run.ending_signal(), Some(SIGTERM));
}
