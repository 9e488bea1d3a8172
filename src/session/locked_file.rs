//! The descriptor of a trace's file or folder, with the lock that keeps other sessions out.
//!
//! The program doesn't know of this descriptor. It may close it, as a daemon closes all of its own,
//! and then get the same number for another file. So the descriptor is checked before each write, and
//! before it is closed.

use std::fs::{File, Metadata, TryLockError};
use std::io::{self, ErrorKind};
use std::ops::Deref;
use std::path::{self, Path, PathBuf};

use kernscope_core::{CloseOnFork, raise_descriptor};

/// A file or a folder that no other session may record to meanwhile.
pub(super) struct LockedFile {
    /// `None` only just before this is dropped.
    file: Option<CloseOnFork<File>>,
    path: PathBuf,
    id: FileId,
}

/// The device and the inode.
type FileId = (u64, u64);

#[cfg(unix)]
fn file_id(metadata: Metadata) -> FileId {
    use std::os::unix::fs::MetadataExt;
    (metadata.dev(), metadata.ino())
}

#[cfg(not(unix))]
fn file_id(_: Metadata) -> FileId {
    (0, 0)
}

impl LockedFile {
    /// `file` was opened from `path`. Fails with [`ErrorKind::ResourceBusy`] while another session
    /// has it.
    pub fn new(file: File, path: &Path) -> io::Result<Self> {
        let file = CloseOnFork::new(raise_descriptor(file));
        // Elsewhere a lock would keep readers out too. A file system may have no locks.
        if cfg!(unix) && matches!(file.try_lock(), Err(TryLockError::WouldBlock)) {
            let message = "another session is writing it. Give each process a file of its own.";
            return Err(io::Error::new(ErrorKind::ResourceBusy, message));
        }
        Ok(Self { id: file_id(file.metadata()?), path: path::absolute(path)?, file: Some(file) })
    }

    /// False if its path has come to name another file, or none.
    pub fn is_at_its_path(&self) -> bool {
        // On an overlay file system, a path and a descriptor of one file can differ in their device.
        self.path.metadata().is_ok_and(|named| file_id(named).1 == self.id.1)
    }

    /// Opens the file again for appending, if the program has closed or replaced its descriptor.
    pub fn reopen_if_closed(&mut self) -> io::Result<()> {
        if self.has_its_descriptor() {
            return Ok(());
        }
        if !self.is_at_its_path() {
            return Err(io::Error::other(
                "the program closed its descriptor, and it has been moved",
            ));
        }
        let reopened = Self::new(File::options().append(true).open(&self.path)?, &self.path)?;
        // The new descriptor may have the old one's number, so the old one must not be checked again.
        self.abandon_descriptor();
        *self = reopened;
        Ok(())
    }

    fn has_its_descriptor(&self) -> bool {
        const EBADF: i32 = 9;
        let Some(file) = &self.file else { return false };
        match file.metadata() {
            // On other systems, some file systems renumber an inode at its first write.
            Ok(found) => !cfg!(target_os = "linux") || file_id(found) == self.id,
            Err(error) => error.raw_os_error() != Some(EBADF),
        }
    }

    fn abandon_descriptor(&mut self) {
        if let Some(file) = self.file.take() {
            file.abandon();
        }
    }
}

impl Deref for LockedFile {
    type Target = File;

    fn deref(&self) -> &File {
        self.file.as_ref().expect("a file with no descriptor is dropped at once")
    }
}

impl Drop for LockedFile {
    fn drop(&mut self) {
        if self.has_its_descriptor() {
            // Closing is not enough, since a child that is being spawned shares the lock until its `exec`.
            _ = self.unlock();
        } else {
            self.abandon_descriptor();
        }
    }
}
