//! The files of a rotated session. The recorder decides where each part ends.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use kernscope_core::recorder::Output;
use kernscope_core::trace::file::{self, Chunk, part_path};
use kernscope_core::warn;

use super::locked_file::LockedFile;
use super::output::{RegularFile, Removed};

/// How a session is rotated.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Rotation {
    pub part_bytes: u64,
    /// How many parts are kept, with the one that is being written.
    pub keep: usize,
}

/// Writes each part to a file of its own, and deletes the oldest.
pub(super) struct PartFolder {
    folder: PathBuf,
    _lock: Option<LockedFile>,
    keep: usize,
    /// The part that is being written, and its file.
    number: u64,
    file: RegularFile,
    /// The finished parts, oldest first, each with its count of records.
    finished: VecDeque<(PathBuf, u64)>,
    removed: Arc<Removed>,
}

impl PartFolder {
    /// Creates the part `number`. Parts that are there already count towards the limit.
    pub fn new(
        folder: &Path,
        lock: Option<LockedFile>,
        number: u64,
        rotation: Rotation,
        removed: Arc<Removed>,
    ) -> io::Result<Self> {
        // The program may change its working directory.
        let folder = std::path::absolute(folder)?;
        let finished = file::parts_in(&folder)?.into_iter().map(|path| (path, 0)).collect();
        let file = create_part(&folder, number, &removed)?;
        Ok(Self { folder, _lock: lock, keep: rotation.keep, number, file, finished, removed })
    }

    fn delete_old_parts(&mut self) {
        if self.keep == usize::MAX {
            self.finished.clear();
        }
        while self.finished.len() >= self.keep
            && let Some((path, records)) = self.finished.pop_front()
        {
            // A part that someone has moved elsewhere is not lost.
            if fs::remove_file(path).is_ok() {
                self.removed.rotated_out.fetch_add(records, Relaxed);
            }
        }
    }

    /// A deleted part costs only its own records, since the next part gets a new file.
    fn close_part(&mut self) {
        let (path, records) = (part_path(&self.folder, self.number), self.file.records);
        if self.file.is_deleted() {
            self.removed.deleted.fetch_add(records, Relaxed);
            let path = path.display();
            warn(format_args!(
                "{path} was deleted during the recording. {records} records are lost."
            ));
        } else {
            self.finished.push_back((path, records));
        }
    }

    fn begin_part(&mut self, number: u64, first_chunk: &Chunk) -> io::Result<()> {
        self.close_part();
        self.delete_old_parts();
        (self.number, self.file) = (number, create_part(&self.folder, number, &self.removed)?);
        let written = self.file.begin().and_then(|()| self.file.write(first_chunk));
        // Without its first chunk, the file would read as another process.
        written.inspect_err(|_| _ = fs::remove_file(part_path(&self.folder, number)))
    }
}

fn create_part(folder: &Path, number: u64, removed: &Arc<Removed>) -> io::Result<RegularFile> {
    fs::create_dir_all(folder)?;
    let path = part_path(folder, number);
    let file = LockedFile::new(File::create_new(&path)?, &path)?;
    Ok(RegularFile::new(file, removed.clone()))
}

impl Output for PartFolder {
    fn begin(&mut self) -> io::Result<()> {
        self.delete_old_parts();
        self.file.begin()
    }

    fn chunk(&mut self, chunk: Chunk) -> io::Result<()> {
        match chunk.begins_part {
            Some(number) if number != self.number => self.begin_part(number, &chunk),
            _ => self.file.write(&chunk),
        }
    }

    fn finish(&mut self) -> io::Result<()> {
        self.close_part();
        Ok(())
    }
}
