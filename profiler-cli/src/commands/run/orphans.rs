//! Waits for the processes that outlive the program, since they may have more to record.
//!
//! A daemon has left our session, and may never end, as a build server doesn't. So it is waited for
//! only while it is writing a trace.

use std::time::{Duration, Instant};
use std::{fs, process, thread};

use rustix::process::{WaitOptions, getsid};

use crate::output::say;

const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// How long we wait before we say so.
const QUIET_TIME: Duration = Duration::from_secs(1);
/// How long the processes get to finish their traces after Ctrl-C, which they have had too.
const INTERRUPTED_TIMEOUT: Duration = Duration::from_secs(2);

/// Makes us the parent of each descendant whose own parent ends.
pub fn adopt() {
    #[cfg(target_os = "linux")]
    let _ = rustix::process::set_child_subreaper(Some(rustix::process::getpid()));
}

pub fn wait(is_recording: impl Fn() -> bool, mut is_interrupted: impl FnMut() -> bool) {
    let (began, mut interrupted_at, mut has_said) = (Instant::now(), None, false);
    while reap() {
        if interrupted_at.is_none() && is_interrupted() {
            interrupted_at = Some(Instant::now());
        }
        let running = if interrupted_at.is_some() { Vec::new() } else { in_our_session() };
        let is_overdue = interrupted_at.is_some_and(|at| at.elapsed() > INTERRUPTED_TIMEOUT);
        if is_overdue || (running.is_empty() && !is_recording()) {
            return;
        }
        if !has_said && interrupted_at.is_none() && began.elapsed() > QUIET_TIME {
            let which = if running.is_empty() { "a daemon".into() } else { running.join(", ") };
            say(&format!("waiting for {which}, which the program started. Ctrl-C reports now."));
            has_said = true;
        }
        thread::sleep(POLL_INTERVAL);
    }
}

/// Reaps the children that have ended, and returns whether any is left.
fn reap() -> bool {
    loop {
        match rustix::process::wait(WaitOptions::NOHANG) {
            Ok(Some(_)) => {}
            Ok(None) => return true,
            Err(_) => return false,
        }
    }
}

/// The name and ID of each of our children that is no daemon.
fn in_our_session() -> Vec<String> {
    let us = process::id().to_string();
    let session = getsid(None).map_or(0, |id| id.as_raw_pid()).to_string();
    let describe = |entry: fs::DirEntry| {
        // The line is "PID (NAME) STATE PARENT GROUP SESSION ...", and a name may hold anything.
        let stat = fs::read(entry.path().join("stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        let (pid_and_name, rest) = stat.rsplit_once(") ")?;
        let (pid, name) = pid_and_name.split_once(" (")?;
        let fields: Vec<_> = rest.split(' ').take(4).collect();
        (*fields.get(1)? == us && *fields.get(3)? == session).then(|| format!("{name} ({pid})"))
    };
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(describe).collect()
}
