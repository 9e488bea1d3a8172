//! File descriptors that neither block the program nor leak into its forked children.

use std::fs::File;
use std::io;
use std::ops::{Deref, DerefMut};
#[cfg(unix)]
use std::os::fd::AsRawFd as Descriptor;
use std::path::Path;

/// Without `fork`, anything will do.
#[cfg(not(unix))]
pub trait Descriptor {}
#[cfg(not(unix))]
impl<T> Descriptor for T {}

/// A file or a socket whose descriptor is closed in each forked child.
///
/// A child that kept a copy would hold the capture port, or the lock on a trace, after its parent
/// had ended. Only our own threads may own such a value. They don't exist in the child, so it never
/// uses or drops the value whose descriptor it has closed.
#[derive(Debug)]
pub struct CloseOnFork<T> {
    /// Declared first, so that the number is unregistered before the descriptor is closed.
    #[cfg(unix)]
    _registration: Option<registry::Registration>,
    inner: T,
}

impl<T: Descriptor> CloseOnFork<T> {
    /// Registers the descriptor of `inner`.
    pub fn new(inner: T) -> Self {
        Self {
            #[cfg(unix)]
            _registration: registry::Registration::new(inner.as_raw_fd()),
            inner,
        }
    }

    /// Unregisters the descriptor and leaves it open, because its number is no longer ours.
    pub fn abandon(self) {
        std::mem::forget(self.inner);
    }

    /// Converts the value to another type that owns the same descriptor.
    pub fn try_map<U>(self, map: impl FnOnce(T) -> io::Result<U>) -> io::Result<CloseOnFork<U>> {
        Ok(CloseOnFork {
            inner: map(self.inner)?,
            #[cfg(unix)]
            _registration: self._registration,
        })
    }
}

impl<T> Deref for CloseOnFork<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.inner
    }
}

impl<T> DerefMut for CloseOnFork<T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.inner
    }
}

#[cfg(unix)]
mod registry {
    use std::os::fd::RawFd;
    use std::sync::atomic::AtomicI32;
    use std::sync::atomic::Ordering::SeqCst;

    use crate::fork::ChildHook;

    const FREE: RawFd = -1;

    /// A fork handler can take no lock, so this is an array of atomics. A server uses at most 17
    /// slots and a session two. A descriptor that finds no slot is inherited.
    static SLOTS: [AtomicI32; 256] = [const { AtomicI32::new(FREE) }; 256];

    #[derive(Debug)]
    pub struct Registration(&'static AtomicI32);

    impl Registration {
        pub fn new(descriptor: RawFd) -> Option<Self> {
            static HOOK: ChildHook = ChildHook::new(close_all);
            HOOK.install();
            let claim =
                |slot: &&AtomicI32| slot.compare_exchange(FREE, descriptor, SeqCst, SeqCst).is_ok();
            SLOTS.iter().find(claim).map(Self)
        }
    }

    impl Drop for Registration {
        fn drop(&mut self) {
            self.0.store(FREE, SeqCst);
        }
    }

    extern "C" fn close_all() {
        for slot in &SLOTS {
            let descriptor = slot.swap(FREE, SeqCst);
            if descriptor != FREE {
                // SAFETY: its owner is a thread of the parent, so nothing here uses it again.
                unsafe { libc::close(descriptor) };
            }
        }
    }
}

/// Gives `file` a descriptor that the program is unlikely to use, if one is free.
///
/// The lowest free number, which `open` gives, is a risk: a shell's `exec 3>log` replaces it, and a
/// program whose standard output is closed prints to it.
pub fn raise_descriptor(file: File) -> File {
    #[cfg(unix)]
    {
        /// Linux's table starts with 64 entries, and growing it takes milliseconds once there are threads.
        const LOWEST: libc::c_int = 48;
        // SAFETY: the descriptor is open, and the call only duplicates it.
        let raised = unsafe { libc::fcntl(file.as_raw_fd(), libc::F_DUPFD_CLOEXEC, LOWEST) };
        if raised >= 0 {
            // SAFETY: nothing else owns the new descriptor.
            return unsafe { std::os::fd::FromRawFd::from_raw_fd(raised) };
        }
    }
    file
}

/// Opens a named pipe for blocking writes. While the pipe has no reader, this fails with
/// [`io::ErrorKind::WouldBlock`], where a plain `open` would wait.
pub fn open_pipe(path: &Path) -> io::Result<File> {
    #[cfg(unix)]
    {
        use std::os::unix::fs::OpenOptionsExt;

        let pipe = match File::options().write(true).custom_flags(libc::O_NONBLOCK).open(path) {
            Err(error) if error.raw_os_error() == Some(libc::ENXIO) => {
                return Err(io::Error::new(io::ErrorKind::WouldBlock, "nothing reads the pipe"));
            }
            opened => opened?,
        };
        // SAFETY: the descriptor is open, and the call only clears its `O_NONBLOCK` flag.
        if unsafe { libc::fcntl(pipe.as_raw_fd(), libc::F_SETFL, 0) } == -1 {
            return Err(io::Error::last_os_error());
        }
        Ok(pipe)
    }
    #[cfg(not(unix))]
    File::options().write(true).open(path)
}
