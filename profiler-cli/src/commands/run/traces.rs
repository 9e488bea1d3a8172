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
    /// What changes when the file is written, and stays when it is only renamed.
    version: (u64, Option<SystemTime>, u64),
}

impl Snapshot {
    pub fn of(output: &Path) -> Self {
        // A process that finds the file taken records beside it.
        let paths = [expand(output), expand(&tagged_path(output, "{pid}"))].concat();
        let files = paths.into_iter().flat_map(|path| parts_in(&path).unwrap_or(vec![path]));
        Self(files.filter_map(TraceFile::at).collect())
    }

    /// Whether a process is still writing one of the files that have changed since `earlier`.
    pub fn has_open_trace(self, earlier: &Self) -> bool {
        let is_locked = |path: &Path| {
            let locked = File::open(path).map(|file| file.try_lock_shared());
            matches!(locked, Ok(Err(TryLockError::WouldBlock)))
        };
        // A rotated recording locks its folder.
        self.written_since(earlier).iter().any(|path| path.ancestors().take(2).any(is_locked))
    }

    /// The files that have been written since `earlier`. An older run's unfinished trace has a new
    /// name by now, and is not among them.
    pub fn written_since(self, earlier: &Self) -> Vec<PathBuf> {
        let old: BTreeSet<_> = earlier.0.iter().map(|file| file.version).collect();
        let new = self.0.into_iter().filter(|file| !old.contains(&file.version));
        let mut paths: Vec<_> = new.map(|file| file.path).collect();
        paths.sort();
        paths.dedup();
        paths
    }
}

impl TraceFile {
    fn at(path: PathBuf) -> Option<Self> {
        let file = path.metadata().ok().filter(|file| file.is_file())?;
        #[cfg(unix)]
        let inode = std::os::unix::fs::MetadataExt::ino(&file);
        #[cfg(not(unix))]
        let inode = 0;
        Some(Self { path, version: (inode, file.modified().ok(), file.len()) })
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
