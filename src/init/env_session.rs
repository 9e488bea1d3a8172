//! The session that `KERNSCOPE_OUT` asks for. `init` starts one, and so does the library that
//! `kernscope run` injects.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use kernscope_core::trace::file::{self, Part};
use kernscope_core::{process, warn};

use super::variables::{self, text, variable};
use crate::session::History;
use crate::{Session, StartError};

/// How many other names are tried when the file that `KERNSCOPE_OUT` names is taken.
const MAX_OTHER_NAMES: u32 = 1000;

/// A session that the environment has configured.
#[derive(Debug)]
pub struct EnvSession {
    session: Session,
    /// The path that the variable named.
    wanted: PathBuf,
}

/// A recording that has stopped, and that a later one can add to.
#[derive(Debug)]
pub struct Finished {
    /// The path that the variable named.
    wanted: PathBuf,
    /// The path that was used, which differs if that one was taken.
    used: PathBuf,
    next_part: Part,
}

/// The path that `KERNSCOPE_OUT` names for this process.
pub(crate) fn wanted_path() -> Option<PathBuf> {
    variable("KERNSCOPE_OUT").map(|pattern| process::expand_path(pattern.as_ref()))
}

impl EnvSession {
    /// Starts recording if the variable is set, and adds to `earlier` if it still names that. A
    /// failure is a line on standard error.
    pub fn start(earlier: Option<Finished>) -> Option<Self> {
        let wanted = wanted_path()?;
        let earlier = earlier.filter(|earlier| earlier.wanted == wanted);
        Some(Self { session: record_to(&wanted, earlier).map_err(warn).ok()?, wanted })
    }

    /// Stops recording. A failure is a line on standard error.
    pub fn stop(self) -> Option<Finished> {
        let Self { session, wanted } = self;
        let recording = session.stop().map_err(warn).ok()?;
        Some(Finished { wanted, used: recording.path().into(), next_part: recording.next_part? })
    }
}

impl Finished {
    /// Deletes the trace's file, or its parts.
    #[inline]
    pub fn delete(self) {
        let files = file::parts_in(&self.used).unwrap_or_else(|_| vec![self.used]);
        // A symbolic link stays, and leads to the next trace.
        for path in files.iter().filter_map(|path| path.canonicalize().ok()) {
            if path.is_file() {
                _ = fs::remove_file(path);
            }
        }
    }
}

/// Records to `wanted`, or beside it if it is taken: every child of the program, and every rank of
/// a launcher, inherits the variable.
fn record_to(wanted: &Path, earlier: Option<Finished>) -> Result<Session, StartError> {
    let builder = variables::session_builder();
    let history = History {
        next_part: earlier.as_ref().map(|earlier| earlier.next_part),
        run_start_ns: text(process::RUN_START_VARIABLE).and_then(|time| time.parse().ok()),
    };
    let start = |path: &Path| builder.clone().start_with(path, Some(history));
    let is_taken = |started: &Result<Session, StartError>| matches!(started, Err(StartError::Create { source, .. }) if source.kind() == ErrorKind::ResourceBusy);
    let started = start(earlier.as_ref().map_or(wanted, |earlier| &earlier.used));
    if !is_taken(&started) {
        return started;
    }
    let pid = std::process::id();
    for attempt in 1..=MAX_OTHER_NAMES {
        // A process keeps its ID through `exec`, and the system reuses IDs.
        let tag = if attempt == 1 { pid.to_string() } else { format!("{pid}-{attempt}") };
        let own = process::tagged_path(wanted, &tag);
        let started = start(&own);
        if is_taken(&started) {
            continue;
        }
        // `kernscope run` finds the file by itself.
        if history.run_start_ns.is_none() {
            let (taken, own) = (wanted.display(), own.display());
            warn(format_args!("another process is recording to {taken}, so this one uses {own}."));
        }
        return started;
    }
    started
}
