//! Finds the traces that a run has written.

use std::collections::BTreeSet;
use std::fs::{File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use kernscope_core::process::tagged_path;
use kernscope_trace::file::parts_in;

const PLACEHOLDERS: [&str; 3] = ["{pid}", "{rank}", "{host}"];

pub fn has_placeholder(path: &Path) -> bool {
    path.to_str().is_some_and(|path| PLACEHOLDERS.iter().any(|name| path.contains(name)))
}

/// The files that an output pattern can lead to, at one moment.
pub struct Snapshot(Vec<TraceFile>);

struct TraceFile {
    path: PathBuf,
    /// What its writer locks: the file itself, or the folder of a rotated recording.
    lock: PathBuf,
    /// What changes when the file is written, and stays when it is only renamed.
    version: (u64, Option<SystemTime>, u64),
}

/// The files that have been written since a snapshot, in the order of their paths.
#[derive(Default)]
pub struct Written {
    pub closed: Vec<PathBuf>,
    /// Those that a process is still writing.
    pub open: Vec<PathBuf>,
}

impl Snapshot {
    pub fn of(output: &Path) -> Self {
        // A process that finds the file taken records beside it.
        let traces = [expand(output), expand(&tagged_path(output, "{pid}"))].concat();
        let mut files = Vec::new();
        for trace in BTreeSet::from_iter(traces) {
            let paths = parts_in(&trace).unwrap_or_else(|_| vec![trace.clone()]);
            files.extend(paths.into_iter().filter_map(|path| TraceFile::at(path, &trace)));
        }
        Self(files)
    }

    /// An older run's unfinished trace has a new name by now, and is not among the results.
    pub fn written_since(self, earlier: &Self) -> Written {
        let old: BTreeSet<_> = earlier.0.iter().map(|file| file.version).collect();
        let mut written = Written::default();
        for file in self.0.into_iter().filter(|file| !old.contains(&file.version)) {
            let list = if file.is_open() { &mut written.open } else { &mut written.closed };
            list.push(file.path);
        }
        written
    }
}

impl TraceFile {
    /// `trace` is `path`, or the folder of which it is a part.
    fn at(path: PathBuf, trace: &Path) -> Option<Self> {
        let file = path.metadata().ok().filter(|file| file.is_file())?;
        #[cfg(unix)]
        let inode = std::os::unix::fs::MetadataExt::ino(&file);
        #[cfg(not(unix))]
        let inode = 0;
        Some(Self { path, lock: trace.into(), version: (inode, file.modified().ok(), file.len()) })
    }

    fn is_open(&self) -> bool {
        let locked = File::open(&self.lock).map(|file| file.try_lock_shared());
        matches!(locked, Ok(Err(TryLockError::WouldBlock)))
    }
}

fn expand(pattern: &Path) -> Vec<PathBuf> {
    match pattern.to_str() {
        Some(text) if has_placeholder(pattern) => {
            let wildcard = |pattern: String, name| pattern.replace(name, "?*");
            let pattern = PLACEHOLDERS.into_iter().fold(glob::Pattern::escape(text), wildcard);
            glob::glob(&pattern).into_iter().flatten().flatten().collect()
        }
        _ => vec![pattern.to_owned()],
    }
}
