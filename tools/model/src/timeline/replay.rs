//! Reading a job's sources again, to visit the host's timeline.

use kernscope_trace::{HostEvent, Operator, Record, Sink, SiteKind, Source, SourceError, ThreadId};

use super::{OperatorRun, Tracker, Visitor};
use crate::join::{Job, Joined};
use crate::parallel::in_parallel;

/// Supplies a [`Visitor`] for each process in turn, for a consumer that writes one output.
pub trait SequentialVisitors {
    /// What visits one process.
    type Visitor: Visitor;

    /// Begins the process with this index in [`Job::processes`]. `None` skips it.
    fn open(&mut self, process: usize) -> Option<Self::Visitor>;

    /// Takes the visitor back, once it has seen all of its process.
    fn close(&mut self, process: usize, visitor: Self::Visitor);
}

impl Job {
    /// Reads the `sources` that the job was read from again, in parallel. Each process is visited
    /// by what `make` gives for its index in [`Job::processes`], and a source is skipped if none of
    /// its processes has a visitor. Returns the visitors with those indices, in order.
    pub fn timelines<V: Visitor + Send>(
        &self,
        sources: &[&dyn Source],
        make: impl Fn(usize) -> Option<V> + Sync,
    ) -> Result<Vec<(usize, V)>, SourceError> {
        let by_source = self.processes_by_source(sources.len());
        let visited = in_parallel(sources.len(), |source| {
            let made = by_source[source].iter().filter_map(|&index| Some((index, make(index)?)));
            let (indices, visitors): (Vec<_>, Vec<_>) = made.unzip();
            let visited = indices.into_iter().map(|index| (index, &self.processes[index]));
            visit_source(&self.source(sources, source), visited.collect(), visitors)
        })?;
        let mut visited: Vec<_> = visited.into_iter().flatten().collect();
        visited.sort_by_key(|(process, _)| *process);
        Ok(visited)
    }

    /// Reads the `sources` that the job was read from again, one process after another.
    pub fn timelines_in_turn(
        &self,
        sources: &[&dyn Source],
        visitors: &mut impl SequentialVisitors,
    ) -> Result<(), SourceError> {
        for (source, indices) in self.processes_by_source(sources.len()).into_iter().enumerate() {
            let wanted = indices.into_iter().map(|index| (index, &self.processes[index]));
            replay(&self.source(sources, source), wanted.collect(), visitors)?;
        }
        Ok(())
    }

    /// For each source, the indices of its processes in the order in which it holds them.
    fn processes_by_source(&self, sources: usize) -> Vec<Vec<usize>> {
        let mut by_source = vec![Vec::new(); sources];
        for (index, joined) in self.processes.iter().enumerate() {
            if let Some(indices) = by_source.get_mut(joined.source) {
                indices.push(index);
            }
        }
        for indices in &mut by_source {
            indices.sort_by_key(|&index| self.processes[index].ordinal);
        }
        by_source
    }
}

/// Runs a visitor over each of the `wanted` processes of a source, which are in the source's order.
/// Returns each visitor with the index that came with its process.
pub(crate) fn visit_source<V: Visitor>(
    source: &dyn Source,
    wanted: Vec<(usize, &Joined)>,
    visitors: Vec<V>,
) -> Result<Vec<(usize, V)>, SourceError> {
    let mut prepared = Prepared { waiting: visitors.into_iter(), done: Vec::new() };
    replay(source, wanted, &mut prepared)?;
    Ok(prepared.done)
}

/// Visitors that were made in advance.
struct Prepared<V> {
    waiting: std::vec::IntoIter<V>,
    done: Vec<(usize, V)>,
}

impl<V: Visitor> SequentialVisitors for Prepared<V> {
    type Visitor = V;

    fn open(&mut self, _: usize) -> Option<V> {
        self.waiting.next()
    }

    fn close(&mut self, process: usize, visitor: V) {
        self.done.push((process, visitor));
    }
}

fn replay(
    source: &dyn Source,
    mut wanted: Vec<(usize, &Joined)>,
    visitors: &mut impl SequentialVisitors,
) -> Result<(), SourceError> {
    if wanted.is_empty() {
        return Ok(());
    }
    wanted.reverse();
    let mut sink = ReplaySink { wanted, next_ordinal: 0, visitors, current: None };
    source.read(&mut sink)?;
    sink.close_process();
    Ok(())
}

struct ReplaySink<'a, S: SequentialVisitors> {
    /// The processes still to visit, the next one last.
    wanted: Vec<(usize, &'a Joined)>,
    next_ordinal: usize,
    visitors: &'a mut S,
    current: Option<OpenProcess<'a, S::Visitor>>,
}

struct OpenProcess<'a, V> {
    index: usize,
    joined: &'a Joined,
    tracker: Tracker,
    visitor: V,
}

impl<S: SequentialVisitors> ReplaySink<'_, S> {
    fn open_process(&mut self) {
        let ordinal = self.next_ordinal;
        self.next_ordinal += 1;
        if let Some((index, joined)) = self.wanted.pop_if(|(_, joined)| joined.ordinal == ordinal)
            && let Some(visitor) = self.visitors.open(index)
        {
            self.current =
                Some(OpenProcess { index, joined, tracker: Tracker::default(), visitor });
        }
    }

    fn close_process(&mut self) {
        if let Some(OpenProcess { index, joined, tracker, mut visitor }) = self.current.take() {
            tracker.finish(joined.end_ns, &mut visitor);
            self.visitors.close(index, visitor);
        }
    }
}

impl<S: SequentialVisitors> Sink for ReplaySink<'_, S> {
    fn record(&mut self, record: Record) {
        match record {
            Record::Process(_) => {
                self.close_process();
                self.open_process();
            }
            Record::Operator(run) => self.operator(&run),
            _ => {}
        }
    }

    fn operator(&mut self, run: &Operator) {
        let Some(OpenProcess { joined, visitor, .. }) = &mut self.current else { return };
        let run = OperatorRun {
            thread: run.thread,
            operator: joined.operator(run.scope),
            scope: joined.scope(run.scope),
            start_ns: run.start_ns,
            end_ns: run.start_ns.saturating_add_unsigned(run.duration_ns),
            arguments: run.arguments,
        };
        match joined.operators.site(run.operator).kind {
            SiteKind::Operator => visitor.operator(&run),
            SiteKind::User => visitor.scope_in_operator(&run),
        }
    }

    #[inline]
    fn host(&mut self, thread: ThreadId, time_ns: i64, event: HostEvent<'_>) {
        if let Some(OpenProcess { joined, tracker, visitor, .. }) = &mut self.current {
            tracker.event(thread, time_ns, &event, |id| joined.scope(id), visitor);
        }
    }

    fn wants_device_work(&self) -> bool {
        S::Visitor::CALLS
    }

    fn wants_only_ranges(&self) -> bool {
        S::Visitor::ONLY_RANGES
    }
}
