//! Lays the model's timeline out as slices on tracks, for the formats that show time.
//!
//! Viewers drop slices that overlap on one track without nesting, so the layout never makes any:
//! a slice that doesn't fit goes to a further track of the same group.

mod device;
mod packer;
mod side_tracks;
mod slice;
mod threads;

use kernscope_model::join::Job;
use kernscope_model::timeline::{
    Argument, CounterLevel, Declared, Mark, OperatorRun, Range, ScopeCalls, SequentialVisitors,
    Span, Visitor,
};
use kernscope_trace::{Call, Source, ThreadId};

use self::side_tracks::SideTracks;
pub(super) use self::slice::{Detail, Slice, SliceKind, Track, TrackGroup};
use self::threads::ThreadTrack;
use super::process::ProcessView;
use super::{Error, Result};

/// A format that takes slices, a process at a time.
pub(super) trait SliceWriter {
    /// Whether it takes the devices' operations.
    const STREAMS: bool = true;
    /// Whether it takes the scopes that are projected over the streams.
    const PROJECTION: bool = true;

    /// Begins a process.
    fn open(&mut self, view: &ProcessView<'_>) -> Result;

    /// Begins a slice, whose end and arguments may not be known yet. On one track, the calls of
    /// this and of [`Self::end`] nest as the slices do.
    fn begin(&mut self, _view: &ProcessView<'_>, _slice: &Slice<'_>) -> Result {
        Ok(())
    }

    /// Takes a slice again, now complete.
    fn end(&mut self, view: &ProcessView<'_>, slice: &Slice<'_>) -> Result;

    /// Takes a counter's level. Levels come in no order.
    fn level(&mut self, _view: &ProcessView<'_>, _level: CounterLevel) -> Result {
        Ok(())
    }

    /// Ends the process.
    fn close(&mut self, view: &ProcessView<'_>) -> Result;

    /// Takes a slice that has no children.
    fn leaf(&mut self, view: &ProcessView<'_>, slice: &Slice<'_>) -> Result {
        self.begin(view, slice)?;
        self.end(view, slice)
    }
}

/// Writes all that the job's filter keeps. `sources` are those that the job was read from.
pub(super) fn write(job: &Job, sources: &[&dyn Source], writer: &mut impl SliceWriter) -> Result {
    let mut layout = JobLayout { job, writer: Some(writer), result: Ok(()) };
    job.timelines_in_turn(sources, &mut layout).map_err(Error::Read)?;
    layout.result
}

/// Lends the writer to each process in turn.
struct JobLayout<'a, W> {
    job: &'a Job,
    /// `None` while a process has it, and after an error.
    writer: Option<&'a mut W>,
    result: Result,
}

impl<'a, W: SliceWriter> SequentialVisitors for JobLayout<'a, W> {
    type Visitor = ProcessLayout<'a, W>;

    fn open(&mut self, process: usize) -> Option<Self::Visitor> {
        let (writer, view) = (self.writer.take()?, ProcessView::new(self.job, process));
        let result = writer.open(&view);
        Some(ProcessLayout {
            scope_calls: W::PROJECTION.then(|| ScopeCalls::new(view.joined)),
            output: Output { view, writer, result },
            threads: Vec::new(),
            side_tracks: SideTracks::default(),
        })
    }

    fn close(&mut self, _: usize, process: Self::Visitor) {
        match process.finish() {
            Ok(writer) => self.writer = Some(writer),
            Err(error) => self.result = Err(error),
        }
    }
}

/// Where one process's slices go. A pass over a source can't be stopped, so this keeps the first
/// error and ignores the slices after it.
struct Output<'a, W> {
    view: ProcessView<'a>,
    writer: &'a mut W,
    result: Result,
}

impl<W: SliceWriter> Output<'_, W> {
    fn begin(&mut self, slice: &Slice<'_>) {
        if self.result.is_ok() {
            self.result = self.writer.begin(&self.view, slice);
        }
    }

    fn end(&mut self, slice: &Slice<'_>) {
        if self.result.is_ok() {
            self.result = self.writer.end(&self.view, slice);
        }
    }

    fn leaf(&mut self, slice: &Slice<'_>) {
        if self.result.is_ok() {
            self.result = self.writer.leaf(&self.view, slice);
        }
    }

    fn level(&mut self, level: CounterLevel) {
        if self.result.is_ok() {
            self.result = self.writer.level(&self.view, level);
        }
    }
}

struct ProcessLayout<'a, W> {
    output: Output<'a, W>,
    threads: Vec<ThreadTrack>,
    side_tracks: SideTracks,
    scope_calls: Option<ScopeCalls>,
}

impl<'a, W: SliceWriter> ProcessLayout<'a, W> {
    fn thread(&mut self, id: ThreadId) -> (&mut ThreadTrack, &mut Output<'a, W>) {
        while self.threads.len() <= id.index() {
            self.threads.push(ThreadTrack::new(ThreadId(self.threads.len() as u32)));
        }
        (&mut self.threads[id.index()], &mut self.output)
    }

    fn finish(self) -> Result<&'a mut W> {
        let Self { mut output, threads, side_tracks, scope_calls } = self;
        for mut thread in threads {
            thread.end_call(None, &mut output);
        }
        side_tracks.finish(&mut output);
        if W::STREAMS {
            device::write_ops(&mut output);
        }
        if let Some(calls) = scope_calls {
            device::write_projections(&calls, &mut output);
        }
        for level in output.view.counter_levels() {
            output.level(level);
        }
        output.result?;
        output.writer.close(&output.view)?;
        Ok(output.writer)
    }
}

impl<W: SliceWriter> Visitor for ProcessLayout<'_, W> {
    const ARGUMENTS: bool = true;
    const CALLS: bool = true;

    fn begin(&mut self, range: &Range) {
        let (thread, output) = self.thread(range.thread);
        thread.begin_range(range, output);
    }

    fn step(&mut self, thread: ThreadId, number: u64) {
        self.thread(thread).0.set_step(number);
    }

    fn range(&mut self, range: &Range, arguments: &[Argument]) {
        if let Some(calls) = &mut self.scope_calls {
            calls.range(range, arguments);
        }
        let (thread, output) = self.thread(range.thread);
        thread.end_range(range, arguments, output);
    }

    fn work(&mut self, declared: &Declared) {
        self.thread(declared.thread).0.set_work(declared);
    }

    fn span(&mut self, span: &Span) {
        self.side_tracks.span(span, &mut self.output);
    }

    fn mark(&mut self, mark: &Mark, arguments: &[Argument]) {
        let (thread, output) = self.thread(mark.thread);
        thread.mark(mark, arguments, output);
    }

    fn operator(&mut self, run: &OperatorRun) {
        self.side_tracks.operator(run, &mut self.output);
    }

    fn call_begin(&mut self, thread: ThreadId, time_ns: i64, call: &Call) {
        let (thread, output) = self.thread(thread);
        thread.begin_call(call, time_ns, output);
    }

    fn call_end(&mut self, thread: ThreadId, time_ns: i64) {
        let (thread, output) = self.thread(thread);
        thread.end_call(Some(time_ns), output);
    }
}
