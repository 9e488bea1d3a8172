//! Waits for the processes that outlive the program, since they may have more to record.
//!
//! A daemon has left our session, and may never end, as a build server doesn't. So it is waited for
//! only while it is writing a trace.

use std::path::Path;
use std::time::{Duration, Instant};
use std::{fs, thread};

use rustix::process::WaitOptions;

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
pub fn reap() -> bool {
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
    // Our own IDs come from /proc too, so that they are of the same namespace as the others. In a
    // container, the session's is 0 if its leader is outside.
    let Some(us) = Process::read(Path::new("/proc/self")) else { return Vec::new() };
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries
        .filter_map(|entry| Process::read(&entry.path()))
        .filter(|process| process.parent == us.id && process.session == us.session)
        .map(|process| format!("{} ({})", process.name, process.id))
        .collect()
}

#[derive(Debug, PartialEq)]
struct Process {
    id: u32,
    name: String,
    parent: u32,
    session: u32,
}

impl Process {
    fn read(folder: &Path) -> Option<Self> {
        Self::parse(&String::from_utf8_lossy(&fs::read(folder.join("stat")).ok()?))
    }

    /// The line is "PID (NAME) STATE PARENT GROUP SESSION ...", and a name may hold anything.
    fn parse(stat: &str) -> Option<Self> {
        let (id_and_name, rest) = stat.rsplit_once(") ")?;
        let (id, name) = id_and_name.split_once(" (")?;
        let field = |index| rest.split(' ').nth(index)?.parse().ok();
        Some(Self {
            id: id.parse().ok()?,
            name: name.into(),
            parent: field(1)?,
            session: field(3)?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_whose_session_began_outside_its_container_is_read() {
        let expected = Process { id: 7, name: "a) (b".into(), parent: 2, session: 0 };
        assert_eq!(Process::parse("7 (a) (b) S 2 0 0 0 -1 4194304"), Some(expected));
    }
}
