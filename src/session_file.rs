//! A session's file, which no other process may record into meanwhile.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::Path;

pub(crate) struct SessionFile(File);

impl SessionFile {
    /// Makes or empties the file. It fails with [`io::ErrorKind::ResourceBusy`], and leaves the file
    /// alone, while another session has it.
    pub fn create(path: &Path) -> io::Result<Self> {
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        let file = File::options().write(true).create(true).truncate(false).open(path)?;
        if file.metadata()?.is_file() {
            // Elsewhere a lock would keep readers out too. A file system may have no locks.
            if cfg!(unix) && matches!(file.try_lock(), Err(TryLockError::WouldBlock)) {
                let message = "another session is writing it. Give each process a file of its own.";
                return Err(io::Error::new(io::ErrorKind::ResourceBusy, message));
            }
            file.set_len(0)?;
        }
        Ok(Self(file))
    }
}

impl Write for SessionFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

impl Drop for SessionFile {
    /// Closing is not enough, since a forked child shares the lock.
    fn drop(&mut self) {
        _ = self.0.unlock();
    }
}
