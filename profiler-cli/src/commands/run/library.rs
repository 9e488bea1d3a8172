//! Puts the library that the command carries in a file, where programs can load it.
//!
//! The file is kept in the user's cache folder and not deleted after the run, because a cluster's
//! nodes usually share that folder, and because a daemon that the program starts may outlive us.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{env, fs};

use rustix::fs::StatVfsMountFlags;
use tempfile::TempDir;

static EMBEDDED: Option<(&[u8], u64)> = kernscope_embed::cdylib!(kernscope_inject);

const FILE_PREFIX: &str = "libkernscope_inject-";
/// The library of another build is deleted when no run has started with it for this long.
const UNUSED_LIFETIME: Duration = Duration::from_secs(7 * 24 * 60 * 60);

/// The library's file.
pub struct Library {
    pub path: PathBuf,
    /// Where the file is if the cache folder can't be used.
    _temporary: Option<TempDir>,
}

impl Library {
    /// Uses the first folder from which a program can load it: the cache, the temporary folder, or
    /// `output_folder`. A container may have a read-only home, and mount /tmp with noexec.
    pub fn unpack(output_folder: &Path) -> io::Result<Self> {
        let (bytes, hash) = EMBEDDED.ok_or_else(|| io::Error::other("this build has none"))?;
        let name = format!("{FILE_PREFIX}{hash:016x}.so");
        let mut failures = Vec::new();
        if let Some(cache) = cache_folder() {
            match store(&cache, &name, bytes) {
                Ok(path) => return Ok(Self { path, _temporary: None }),
                Err(error) => failures.push(format!("{}: {error}", cache.display())),
            }
        }
        for parent in [&env::temp_dir(), output_folder] {
            let folder = tempfile::Builder::new().prefix("kernscope-").tempdir_in(parent);
            // The message of tempfile's own error names a folder that was never made.
            let folder = folder.map_err(|error| io::Error::from(error.kind()));
            match folder.and_then(|folder| Ok((store(folder.path(), &name, bytes)?, folder))) {
                Ok((path, folder)) => return Ok(Self { path, _temporary: Some(folder) }),
                Err(error) => failures.push(format!("{}: {error}", parent.display())),
            }
        }
        let failures = failures.join("; ");
        Err(io::Error::other(format!("{failures}. Set XDG_CACHE_HOME to another folder")))
    }

    /// Puts a Python module in a folder beside the library, and returns that folder.
    pub fn add_python_module(&self, name: &str, source: &str) -> io::Result<PathBuf> {
        let folder = python_folder(&self.path);
        store(&folder, name, source.as_bytes())?;
        Ok(folder)
    }
}

fn python_folder(library: &Path) -> PathBuf {
    library.with_extension("python")
}

fn cache_folder() -> Option<PathBuf> {
    let named = |name| env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute());
    let cache = named("XDG_CACHE_HOME").or_else(|| Some(named("HOME")?.join(".cache")))?;
    Some(cache.join("kernscope"))
}

fn store(folder: &Path, name: &str, bytes: &[u8]) -> io::Result<PathBuf> {
    // These separate the entries of LD_PRELOAD.
    if folder.as_os_str().as_encoded_bytes().iter().any(|byte| b": ".contains(byte)) {
        return Err(io::Error::other("its path has a space or a colon"));
    }
    fs::create_dir_all(folder)?;
    if rustix::fs::statvfs(folder)?.f_flag.contains(StatVfsMountFlags::NOEXEC) {
        return Err(io::Error::other("it is mounted with noexec"));
    }
    let path = folder.join(name);
    if fs::read(&path).is_ok_and(|stored| stored == bytes) {
        _ = fs::File::open(&path).and_then(|file| file.set_modified(SystemTime::now()));
        return Ok(path);
    }
    delete_unused(folder);
    // Another run may be loading the file, so it appears whole or not at all.
    let mut file = tempfile::Builder::new().prefix(FILE_PREFIX).tempfile_in(folder)?;
    file.write_all(bytes)?;
    file.as_file().set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o755))?;
    file.persist(&path)?;
    Ok(path)
}

fn delete_unused(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let age = entry.metadata().and_then(|file| file.modified()).map(|time| time.elapsed());
        if entry.file_name().to_string_lossy().starts_with(FILE_PREFIX)
            && matches!(age, Ok(Ok(age)) if age > UNUSED_LIFETIME)
            && fs::remove_file(entry.path()).is_ok()
        {
            _ = fs::remove_dir_all(python_folder(&entry.path()));
        }
    }
}
