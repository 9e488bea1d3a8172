//! Recording to a file.

mod claim;
mod error;
mod locked_file;
mod output;
mod rotation;

use std::fmt;
use std::path::{self, Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use kernscope_core::injection::{self, Event, Pause};
use kernscope_core::recorder::{self, Begin, Options, Recorder, Schedule, Summary};
use kernscope_core::trace::cause;
use kernscope_core::{AtExit, warn};

pub(crate) use self::claim::History;
pub use self::error::{StartError, StopError};
use self::output::{Removed, SessionOutput};
use self::rotation::Rotation;
use crate::Recording;
use crate::init::env_session;

/// How long launched work gets to finish by itself when the process exits. No device is
/// synchronised then, since its runtime may be shutting down.
const EXIT_DEVICE_TIMEOUT: Duration = Duration::from_secs(1);
/// How long an exit waits for the session, in addition to its write timeout.
const EXIT_TIMEOUT: Duration = Duration::from_secs(10);

/// A recording in progress, of every thread and every device of the process.
///
/// It streams to its file, which is readable at any time and after any crash. Dropping a session
/// stops it, and so does the exit of the process. Sessions may follow one another, but only one
/// runs at a time.
#[must_use = "the session stops when it is dropped"]
pub struct Session {
    path: PathBuf,
    device_timeout: Duration,
    running: AtExit<Running>,
}

struct Running {
    path: PathBuf,
    recorder: Recorder,
    removed: Arc<Removed>,
}

impl Running {
    fn stop(self, stop: impl FnOnce(Recorder) -> Summary) -> Result<Recording, StopError> {
        let mut summary = stop(self.recorder);
        kernscope_cupti::request_metrics(false);
        let Removed { deleted, rotated_out } = &*self.removed;
        for (cause, count) in [(cause::FILE_DELETED, deleted), (cause::EARLIER_PARTS, rotated_out)]
        {
            if let count @ 1.. = count.load(Relaxed) {
                summary.losses.push((cause.into(), count));
            }
        }
        let error = summary.error.take();
        let recording = Recording::new(self.path, summary);
        match error {
            None => Ok(recording),
            Some(source) => Err(StopError::Write { recording: Box::new(recording), source }),
        }
    }

    fn stop_at_exit(self) {
        if let Err(error) = self.stop(|recorder| recorder.stop_unsynchronized(EXIT_DEVICE_TIMEOUT))
        {
            warn(error);
        }
    }
}

/// The options of a [`Session`].
#[derive(Debug, Clone)]
#[must_use]
pub struct SessionBuilder {
    options: Options,
    rotation: Option<Rotation>,
    nvml: bool,
}

impl Session {
    /// Starts recording to `path`, whose folder is made if need be. It returns once recording is
    /// armed, so nothing that follows is missed.
    ///
    /// A finished trace at `path` is replaced. An unfinished one, as a crash leaves, is renamed:
    /// `run.kscope` becomes `run.unfinished-1.kscope`.
    pub fn start(path: impl AsRef<Path>) -> Result<Self, StartError> {
        Self::builder().start(path)
    }

    /// The default options, to change.
    pub fn builder() -> SessionBuilder {
        SessionBuilder { options: Options::default(), rotation: None, nvml: false }
    }

    /// Stops recording, waits for what was launched, up to a deadline, and finishes the file.
    pub fn stop(self) -> Result<Recording, StopError> {
        self.finish()
    }

    fn finish(&self) -> Result<Recording, StopError> {
        self.running.with(|running| match running.take() {
            Some(running) => running.stop(|recorder| recorder.stop(Some(self.device_timeout))),
            None => Ok(Recording::new(self.path.clone(), Summary::default())),
        })
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if let Err(error) = self.finish() {
            warn(error);
        }
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").field("path", &self.path).finish_non_exhaustive()
    }
}

impl SessionBuilder {
    /// Sets the memory for host events that are still to be written. A range takes 16 bytes of
    /// it. Events that find it full are dropped and counted.
    ///
    /// Defaults to 20 MiB. The most is 1 GiB.
    pub fn buffer_bytes(mut self, bytes: usize) -> Self {
        self.options.buffer_bytes = bytes;
        self
    }

    /// Sets how long stopping waits for the devices. Launches that are unfinished by then are
    /// counted.
    ///
    /// Defaults to 10 seconds.
    pub fn device_timeout(mut self, timeout: Duration) -> Self {
        self.options.device_timeout = timeout;
        self
    }

    /// Sets how long stopping waits for a file that takes no bytes.
    ///
    /// Defaults to 10 seconds.
    pub fn write_timeout(mut self, timeout: Duration) -> Self {
        self.options.stall_timeout = timeout;
        self
    }

    /// Lets the next `skip` steps pass, and records only the `record` steps after those.
    pub fn steps(mut self, skip: u64, record: u64) -> Self {
        self.options.begin = Begin::Steps(Schedule { skip, record });
        self
    }

    /// Caps a long recording: stores it in parts of up to `part_bytes`, and keeps the latest `keep`.
    ///
    /// The session's path becomes a folder that holds `part-000001.kscope` and so on. Each part is
    /// a whole trace, the folder reads as one process, and nothing is lost between parts. Records in
    /// the parts that were deleted are counted as `earlier_parts`.
    ///
    /// A part has at least 64 KiB, and at least one is kept. `usize::MAX` keeps them all.
    ///
    /// ```no_run
    /// let session = kernscope::Session::builder().rotate(64 << 20, 16).start("traces")?;
    /// # Ok::<(), kernscope::StartError>(())
    /// ```
    pub fn rotate(mut self, part_bytes: u64, keep: usize) -> Self {
        self.rotation = Some(Rotation { part_bytes, keep: keep.max(1) });
        self
    }

    /// Also records the clocks, power, memory and throttling reasons of each CUDA device that the
    /// process uses. They are read from NVML every 40 ms, and a throttled run gets a finding.
    ///
    /// Defaults to `false`. The variable `KERNSCOPE_NVML` overrides it.
    pub fn nvml(mut self, enabled: bool) -> Self {
        self.nvml = enabled;
        self
    }

    /// Starts recording to `path`, as [`Session::start`] does.
    pub fn start(self, path: impl AsRef<Path>) -> Result<Session, StartError> {
        let path = path.as_ref();
        // `kernscope run` gives way before it can see the back ends register.
        let _pause = Pause::begin();
        if env_session::wanted_path()
            .is_some_and(|run| path::absolute(path).is_ok_and(|it| it == run))
        {
            injection::notify(Event::TakeOver);
        }
        crate::register_built_in_backends();
        self.start_with(path, None)
    }

    /// Starts recording, for `KERNSCOPE_OUT` if `history` is given. It registers no back end.
    pub(crate) fn start_with(
        self,
        path: &Path,
        history: Option<History>,
    ) -> Result<Session, StartError> {
        let exit_timeout = self.options.stall_timeout.saturating_add(EXIT_TIMEOUT);
        let device_timeout = self.options.device_timeout;
        let removed = Arc::<Removed>::default();
        let open = || SessionOutput::open(path, self.rotation, history, removed.clone());
        let recorder = Recorder::start(self.options, open).map_err(|error| match error {
            recorder::StartError::Busy => StartError::Busy,
            recorder::StartError::Io(source) => StartError::Create { path: path.into(), source },
        })?;
        kernscope_cupti::request_metrics(self.nvml);
        let running = Running { path: path.into(), recorder, removed };
        Ok(Session {
            path: path.into(),
            device_timeout,
            running: AtExit::new(running, Running::stop_at_exit, exit_timeout),
        })
    }
}
