//! One trace file, as a source of records.

use std::fmt;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use kernscope_trace::{HostEvent, Record, Sink, Source, SourceError, ThreadId};
use tempfile::NamedTempFile;

use super::captures::Captures;
use super::content::Content;
use super::error::{Error, Problem, Result};
use super::format::Format;
use super::model::Trace;
use super::progress::{Progress, ProgressMeter};
use super::{emit, parts, pipe};

/// How many more imported records a job's inputs may cache, so that later reads don't parse again.
#[derive(Clone)]
pub(super) struct CacheBudget(Arc<AtomicUsize>);

impl Default for CacheBudget {
    /// About 250 MB.
    fn default() -> Self {
        Self(Arc::new(AtomicUsize::new(4_000_000)))
    }
}

impl CacheBudget {
    /// One trace may overdraw the budget. It was whole in memory while it was read, so keeping it
    /// adds little to the peak, and a job of one large file is parsed only once.
    fn take(&self, records: usize) -> bool {
        let spend = |left: usize| (left > 0).then(|| left.saturating_sub(records));
        self.0.fetch_update(Ordering::Relaxed, Ordering::Relaxed, spend).is_ok()
    }
}

/// A trace file of any format, with any further captures of its process. It may hold several
/// processes.
pub struct Input {
    path: PathBuf,
    /// What came through a pipe, which can be read only once.
    copy: Option<NamedTempFile>,
    /// Files of the same format that may be further captures of the same process, or the later
    /// parts of a rotated recording.
    later_files: Vec<PathBuf>,
    format: Format,
    size_bytes: u64,
    progress: Option<Progress>,
    infer: bool,
    /// About the files beside it, for the reader of the report.
    pub(super) notes: Vec<String>,
    budget: CacheBudget,
    cached: OnceLock<Vec<Trace>>,
}

impl Input {
    pub(super) fn new(path: PathBuf, format: Format, budget: &CacheBudget) -> Self {
        Self {
            size_bytes: path.metadata().map_or(0, |metadata| metadata.len()),
            path,
            copy: None,
            later_files: Vec::new(),
            format,
            progress: None,
            infer: true,
            notes: Vec::new(),
            budget: budget.clone(),
            cached: OnceLock::new(),
        }
    }

    /// Opens a file or a pipe that the user named.
    pub(super) fn open(path: &Path, budget: &CacheBudget) -> Result<Self> {
        if path.metadata()?.is_file() {
            return Ok(Self::new(path.into(), Format::of(path)?, budget));
        }
        let copy = pipe::copy_to_file(File::open(path)?)?;
        let input = Self::new(copy.path().into(), Format::of(copy.path())?, budget);
        Ok(Self { path: path.into(), copy: Some(copy), ..input })
    }

    pub(super) fn add_later_file(&mut self, later: Self) {
        self.size_bytes += later.size_bytes;
        self.later_files.push(later.path);
    }

    /// The path of the first file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The paths of all its files.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        std::iter::once(&self.path).chain(&self.later_files).map(PathBuf::as_path)
    }

    /// The file's format, as its content shows.
    pub fn format(&self) -> Format {
        self.format
    }

    /// The size of its files on disk.
    pub fn size_bytes(&self) -> u64 {
        self.size_bytes
    }

    /// Has each read call `progress` with counts of bytes that add up to [`Self::size_bytes`].
    pub fn set_progress(&mut self, progress: Progress) {
        self.progress = Some(progress);
    }

    /// Sets whether ranges on PyTorch's autograd threads are nested under the scope that is
    /// inferred to have called `backward`. Defaults to true.
    pub fn set_inference(&mut self, infer: bool) {
        self.infer = infer;
    }

    fn read_metered(&self, sink: &mut dyn Sink, meter: &ProgressMeter) -> Result<(), Error> {
        let at_path = |problem: Problem| problem.at(&self.path);
        if let Some(traces) = self.cached.get() {
            let emitted = traces.iter().try_for_each(|trace| emit::emit(trace, self.infer, sink));
            return emitted.map_err(at_path);
        }
        let first = self.copy.as_ref().map_or(&*self.path, NamedTempFile::path);
        let import: Importer = match self.format {
            Format::Kscope => {
                let later = self.later_files.iter().map(|path| (&**path, &**path));
                return parts::read([(first, &*self.path)].into_iter().chain(later), sink, meter);
            }
            #[cfg(feature = "chrome-import")]
            Format::Chrome => |_, content, _| super::chrome::read(content),
            #[cfg(feature = "nsight")]
            Format::Nsight => super::nsight::read,
            #[cfg(feature = "xspace-import")]
            Format::XSpace => super::xspace::read,
        };
        let read = |path: &Path, name: &Path| {
            let content = Content::open(path, meter).map_err(Problem::from);
            let trace = content.and_then(|mut content| import(path, &mut content, meter));
            let mut trace = trace.map_err(|problem| problem.at(name))?;
            trace.note_if_truncated(&name.to_string_lossy());
            Ok(trace)
        };

        let mut cache = Some(Vec::new());
        let mut captures = Captures::new(read(first, &self.path)?);
        for path in &self.later_files {
            let next = read(path, path)?;
            if captures.accepts(&next) {
                captures.add(next).map_err(|problem| problem.at(path))?;
            } else {
                let done = std::mem::replace(&mut captures, Captures::new(next));
                self.emit_and_cache(done.finish(), sink, &mut cache).map_err(at_path)?;
            }
        }
        self.emit_and_cache(captures.finish(), sink, &mut cache).map_err(at_path)?;
        if let Some(traces) = cache {
            self.cached.get_or_init(|| traces);
        }
        Ok(())
    }

    /// `cache` becomes `None` when the budget runs out.
    fn emit_and_cache(
        &self,
        mut trace: Trace,
        sink: &mut dyn Sink,
        cache: &mut Option<Vec<Trace>>,
    ) -> Result<()> {
        trace.note_skipped();
        emit::prepare(&mut trace);
        emit::emit(&trace, self.infer, sink)?;
        match cache {
            Some(traces) if self.budget.take(trace.records()) => traces.push(trace),
            _ => *cache = None,
        }
        Ok(())
    }
}

/// Reads a foreign file, given its path and its content.
type Importer = fn(&Path, &mut Content<'_>, &ProgressMeter) -> Result<Trace>;

impl Source for Input {
    fn read(&self, sink: &mut dyn Sink) -> Result<(), SourceError> {
        let meter = ProgressMeter::new(self.progress.clone(), self.size_bytes);
        let read = if self.notes.is_empty() {
            self.read_metered(sink, &meter)
        } else {
            self.read_metered(&mut WithNotes { sink, notes: &self.notes }, &meter)
        };
        meter.finish();
        Ok(read?)
    }
}

impl fmt::Debug for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Input").field("path", &self.path).field("format", &self.format).finish()
    }
}

/// Adds notes to the first process.
struct WithNotes<'a> {
    sink: &'a mut dyn Sink,
    notes: &'a [String],
}

impl Sink for WithNotes<'_> {
    fn record(&mut self, record: Record) {
        self.sink.record(record);
        for note in std::mem::take(&mut self.notes) {
            self.sink.record(Record::Note(note.clone()));
        }
    }

    fn host(&mut self, thread: ThreadId, time_ns: i64, event: HostEvent<'_>) {
        self.sink.host(thread, time_ns, event);
    }

    fn wants_device_work(&self) -> bool {
        self.sink.wants_device_work()
    }

    fn wants_only_ranges(&self) -> bool {
        self.sink.wants_only_ranges()
    }
}
