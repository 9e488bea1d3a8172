//! Where a session's chunks go: a file, a folder of parts, or a pipe or device.

use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use kernscope_core::recorder::{Output, PartPlan};
use kernscope_core::trace::file::{self, Chunk, Part};
use kernscope_core::{CloseOnFork, clock, open_pipe, raise_descriptor, warn};

use super::claim::{self, History};
use super::locked_file::LockedFile;
use super::rotation::{PartFolder, Rotation};

/// Records that were written, and whose files are gone.
#[derive(Default)]
pub(super) struct Removed {
    /// Someone deleted the file while it was being written.
    pub deleted: AtomicU64,
    /// Rotation deleted the part.
    pub rotated_out: AtomicU64,
}

/// A session's output. It reports a failure as it happens, since a service may never stop.
pub(super) struct SessionOutput {
    path: PathBuf,
    parts: Option<PartPlan>,
    target: Box<dyn Output>,
}

impl SessionOutput {
    /// Opens `path` without waiting for anything. `history` is given for a session of `init`, whose
    /// trace is always stored as a part, so that a later `init` can resume it.
    pub fn open(
        path: &Path,
        rotation: Option<Rotation>,
        history: Option<History>,
        removed: Arc<Removed>,
    ) -> io::Result<Self> {
        let has_parts = rotation.is_some() || history.is_some();
        let history = history.unwrap_or_default();
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        let is_special = path.metadata().is_ok_and(|found| !found.is_file() && !found.is_dir());
        let (target, first): (Box<dyn Output>, _) = match rotation {
            Some(_) if is_special => {
                let message = "a pipe or a device can't be rotated. Name a folder.";
                return Err(io::Error::new(ErrorKind::InvalidInput, message));
            }
            Some(rotation) => {
                let (lock, resumed) = claim::folder(path, &history)?;
                let first = resumed.unwrap_or_else(new_recording);
                (Box::new(PartFolder::new(path, lock, first.number, rotation, removed)?), first)
            }
            None if is_special => (Box::new(Pipe::open(path)?), new_recording()),
            None => {
                let (file, resumed) = claim::file(path, &history)?;
                (Box::new(RegularFile::new(file, removed)), resumed.unwrap_or_else(new_recording))
            }
        };
        let max_bytes = rotation.map(|rotation| rotation.part_bytes);
        let parts = has_parts.then_some(PartPlan { first, max_bytes });
        Ok(Self { path: path.into(), parts, target })
    }

    fn report(&self, error: &io::Error) {
        if error.kind() != ErrorKind::WouldBlock {
            warn(format_args!("stopped writing {}: {error}.", self.path.display()));
        }
    }
}

fn new_recording() -> Part {
    Part::first(RandomState::new().hash_one((std::process::id(), clock::now_ns())))
}

impl Output for SessionOutput {
    fn parts(&self) -> Option<PartPlan> {
        self.parts
    }

    fn begin(&mut self) -> io::Result<()> {
        self.target.begin().inspect_err(|error| self.report(error))
    }

    fn chunk(&mut self, chunk: Chunk) -> io::Result<()> {
        self.target.chunk(chunk).inspect_err(|error| self.report(error))
    }

    fn finish(&mut self) -> io::Result<()> {
        self.target.finish()
    }
}

/// A file on disk. Once it has been deleted, it fails with [`ErrorKind::NotFound`].
pub(super) struct RegularFile {
    file: LockedFile,
    /// False for a file that never had a name, such as a `memfd` reached through `/proc`.
    was_linked: bool,
    /// The records that this session has written to it.
    pub records: u64,
    removed: Arc<Removed>,
}

impl RegularFile {
    pub fn new(file: LockedFile, removed: Arc<Removed>) -> Self {
        Self { was_linked: is_linked(&file), file, records: 0, removed }
    }

    /// Whether it has lost its last name. Writes to such a file succeed, and nobody can read them.
    pub fn is_deleted(&self) -> bool {
        self.was_linked && !is_linked(&self.file)
    }

    pub fn write(&mut self, chunk: &Chunk) -> io::Result<()> {
        self.file.reopen_if_closed()?;
        (&*self.file).write_all(&chunk.bytes)?;
        self.records += u64::from(chunk.records);
        Ok(())
    }

    fn check_not_deleted(&self) -> io::Result<()> {
        if self.is_deleted() {
            self.removed.deleted.fetch_add(self.records, Relaxed);
            return Err(io::Error::new(ErrorKind::NotFound, "it was deleted during the recording"));
        }
        Ok(())
    }
}

#[cfg(unix)]
fn is_linked(file: &File) -> bool {
    use std::os::unix::fs::MetadataExt;
    !file.metadata().is_ok_and(|metadata| metadata.nlink() == 0)
}

#[cfg(not(unix))]
fn is_linked(_: &File) -> bool {
    true
}

impl Output for RegularFile {
    fn begin(&mut self) -> io::Result<()> {
        self.file.reopen_if_closed()?;
        let is_resumed = self.file.metadata()?.len() > 0;
        if is_resumed { Ok(()) } else { (&*self.file).write_all(&file::header()) }
    }

    fn chunk(&mut self, chunk: Chunk) -> io::Result<()> {
        self.check_not_deleted()?;
        self.write(&chunk)
    }

    fn finish(&mut self) -> io::Result<()> {
        self.check_not_deleted()
    }
}

/// A pipe or a device. A named pipe can be opened only once it has a reader.
struct Pipe {
    path: PathBuf,
    file: Option<CloseOnFork<File>>,
}

impl Pipe {
    fn open(path: &Path) -> io::Result<Self> {
        let mut pipe = Self { path: std::path::absolute(path)?, file: None };
        match pipe.file() {
            Err(error) if error.kind() != ErrorKind::WouldBlock => Err(error),
            _ => Ok(pipe),
        }
    }

    fn file(&mut self) -> io::Result<&mut File> {
        let file = match self.file.take() {
            Some(file) => file,
            None => CloseOnFork::new(raise_descriptor(open_pipe(&self.path)?)),
        };
        Ok(self.file.insert(file))
    }
}

impl Output for Pipe {
    fn begin(&mut self) -> io::Result<()> {
        self.file()?.write_all(&file::header())
    }

    fn chunk(&mut self, chunk: Chunk) -> io::Result<()> {
        self.file()?.write_all(&chunk.bytes)
    }
}
