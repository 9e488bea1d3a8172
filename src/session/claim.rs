//! Takes a path for a new recording, without destroying an earlier one that is still needed.
//!
//! | What is there | What happens |
//! |---|---|
//! | A trace that another session is writing | [`ErrorKind::ResourceBusy`] |
//! | A finished trace that this session resumes | The session appends to it |
//! | A trace of the same `kernscope run` | [`ErrorKind::ResourceBusy`] |
//! | An unfinished trace, as a crash or an `exec` leaves | It is renamed |
//! | Anything else | It is replaced |

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use kernscope_core::trace::file::{self, Part};
use kernscope_core::{process, warn};

use super::locked_file::LockedFile;

/// A crash loop must not fill the disk, so this many unfinished files of one name are kept.
const MAX_UNFINISHED_FILES: usize = 8;
/// The same for rotated recordings, each of which may have the size of all kept parts.
const MAX_UNFINISHED_FOLDERS: usize = 2;
/// How often a file is opened again after it has been renamed.
const MAX_ATTEMPTS: usize = 8;

/// What `init` knows of the traces that may be at a path already.
#[derive(Debug, Default, Clone, Copy)]
pub(crate) struct History {
    /// The part that follows what this process last recorded there.
    pub next_part: Option<Part>,
    /// When `kernscope run` started the program. Traces that began later are never replaced.
    pub run_start_ns: Option<i64>,
}

enum Earlier {
    Replace,
    Resume(Part),
    Keep,
}

impl History {
    /// What to do about the trace whose last file is `path`.
    fn decide(&self, path: &Path) -> io::Result<Earlier> {
        let Ok(mut trace) = File::open(path) else { return Ok(Earlier::Replace) };
        let Some(beginning) = file::beginning(&mut trace) else { return Ok(Earlier::Replace) };
        let is_finished = file::is_finished(&mut trace)?;
        if let (true, Some(stored), Some(next)) = (is_finished, beginning.part, self.next_part)
            && stored.recording == next.recording
        {
            return Ok(Earlier::Resume(next));
        }
        if self.run_start_ns.is_some_and(|run_ns| beginning.process.start_ns >= run_ns) {
            let message = "it holds the trace of another process of this run.";
            return Err(io::Error::new(ErrorKind::ResourceBusy, message));
        }
        Ok(if is_finished { Earlier::Replace } else { Earlier::Keep })
    }
}

/// Opens the regular file at `path` for appending. If the session resumes an earlier one, this also
/// returns the part to write. Otherwise the file is empty.
pub(super) fn file(path: &Path, history: &History) -> io::Result<(LockedFile, Option<Part>)> {
    for _ in 0..MAX_ATTEMPTS {
        let file = LockedFile::new(File::options().append(true).create(true).open(path)?, path)?;
        // Another process may have renamed the file between our opening and our locking it.
        if !file.is_at_its_path() {
            continue;
        }
        match history.decide(path)? {
            Earlier::Resume(part) => return Ok((file, Some(part))),
            Earlier::Keep => keep_file(path).map_err(cannot_keep)?,
            Earlier::Replace => {
                // Windows doesn't let a file be truncated through a handle that appends.
                File::options().write(true).open(path)?.set_len(0)?;
                return Ok((file, None));
            }
        }
    }
    Err(io::Error::new(ErrorKind::ResourceBusy, "other processes keep replacing it."))
}

/// Does the same for the folder of a rotated recording, which is locked where the system allows
/// that. Files in it that aren't parts are left alone.
pub(super) fn folder(
    path: &Path,
    history: &History,
) -> io::Result<(Option<LockedFile>, Option<Part>)> {
    if path.is_file() {
        let _lock = file(path, &History { next_part: None, ..*history })?;
        fs::remove_file(path)?;
    }
    fs::create_dir_all(path)?;
    let lock = if cfg!(unix) { Some(LockedFile::new(File::open(path)?, path)?) } else { None };
    let parts = file::parts_in(path)?;
    // A crash can leave the last part empty.
    let has_begun = |part: &&PathBuf| File::open(part).ok().and_then(file::beginning).is_some();
    match parts.iter().rfind(has_begun).map_or(Ok(Earlier::Replace), |last| history.decide(last))? {
        Earlier::Resume(part) => return Ok((lock, Some(part))),
        Earlier::Keep => keep_parts(path, &parts).map_err(cannot_keep)?,
        Earlier::Replace => parts.iter().try_for_each(fs::remove_file)?,
    }
    Ok((lock, None))
}

fn cannot_keep(error: io::Error) -> io::Error {
    let message = format!("it holds an unfinished trace, which can't be renamed ({error}).");
    io::Error::new(error.kind(), format!("{message} Move it, or choose another name."))
}

/// Renames `run.kscope` to `run.unfinished-1.kscope`, or to the next number.
fn keep_file(path: &Path) -> io::Result<()> {
    // A symbolic link stays, and leads to the new trace.
    let path = &path.canonicalize()?;
    let name = |number| process::tagged_path(path, &format!("unfinished-{number}"));
    let folder = path.parent().unwrap_or(path);
    keep(folder, name, MAX_UNFINISHED_FILES, |kept| fs::rename(path, kept))
}

/// Moves `parts` into the subfolder `unfinished-1`, or the next number. The folder itself may be a
/// mount point, so it can't be renamed.
fn keep_parts(folder: &Path, parts: &[PathBuf]) -> io::Result<()> {
    let name = |number| folder.join(format!("unfinished-{number}"));
    keep(folder, name, MAX_UNFINISHED_FOLDERS, |kept| {
        fs::create_dir(kept)?;
        let move_part =
            |part: &PathBuf| fs::rename(part, kept.join(part.file_name().unwrap_or_default()));
        parts.iter().try_for_each(move_part)
    })
}

/// Calls `move_to` with the next free `name` in `folder`. If there are then more than `limit`, it
/// deletes the second oldest: the first crash is often the cause of the others.
fn keep(
    folder: &Path,
    name: impl Fn(u64) -> PathBuf,
    limit: usize,
    move_to: impl FnOnce(&Path) -> io::Result<()>,
) -> io::Result<()> {
    let number = |entry: io::Result<fs::DirEntry>| {
        let path = entry.ok()?.path();
        let file_name = path.file_name().map(OsStr::to_string_lossy)?;
        let (_, rest) = file_name.rsplit_once("unfinished-")?;
        let number: u32 = rest.split('.').next()?.parse().ok()?;
        (name(number.into()) == path).then_some(u64::from(number))
    };
    let mut numbers: Vec<u64> = fs::read_dir(folder)?.filter_map(number).collect();
    numbers.sort_unstable();
    let kept = name(numbers.last().map_or(1, |last| last + 1));
    move_to(&kept)?;
    warn(format_args!(
        "an earlier run left an unfinished trace. It is kept as {}.",
        kept.display()
    ));
    if numbers.len() >= limit {
        let old = name(numbers[1]);
        if remove_trace(&old).is_ok() {
            warn(format_args!(
                "deleted {}: only {limit} unfinished traces are kept.",
                old.display()
            ));
        }
    }
    Ok(())
}

fn remove_trace(path: &Path) -> io::Result<()> {
    if !path.is_dir() {
        return fs::remove_file(path);
    }
    file::parts_in(path)?.iter().try_for_each(fs::remove_file)?;
    fs::remove_dir(path)
}
