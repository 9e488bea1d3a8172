//! Each thread's ranges, spans, marks and operators, from the model's pass over the host's timeline.

use std::collections::BTreeMap;

use kernscope_model::join::{Job, Joined, ScopeNode};
use kernscope_model::timeline::{
    self, Argument, Edge, OperatorRun, Range, ScopeCalls, Span, Visitor,
};
use kernscope_trace::{DeviceId, Source, SourceError, ThreadId};

use super::counters::CounterValues;
use super::{Arguments, RowEncoding};
use crate::kind::Kind;
use crate::row::{Event, Row, RowPacker, slot};

/// Spans and operators overlap without bound, and a lane has to end somewhere.
const MAX_ROWS: usize = 24;

/// The rows of one process that need its ranges, sealed.
pub(super) struct HostRows {
    pub threads: Vec<ThreadRows>,
    /// For each stream, by depth: the scopes projected over its operations.
    pub projections: BTreeMap<(DeviceId, u64), Vec<Row>>,
    pub arguments: Arguments,
    pub counters: CounterValues,
}

#[derive(Default)]
pub(super) struct ThreadRows {
    /// By depth. A row may be empty.
    pub ranges: Vec<Row>,
    pub spans: Vec<Row>,
    pub marks: Row,
    pub operators: Vec<Row>,
}

/// By process.
pub(super) fn read(job: &Job, sources: &[&dyn Source]) -> Result<Vec<HostRows>, SourceError> {
    let builders = job.timelines(sources, |process| {
        let joined = &job.processes[process];
        let (encoding, scope_calls) = (RowEncoding::new(job, joined), ScopeCalls::new(joined));
        let (threads, arguments, counters) = Default::default();
        Some(RowBuilder { joined, encoding, scope_calls, threads, arguments, counters })
    })?;
    Ok(builders.into_iter().map(|(_, builder)| builder.finish()).collect())
}

struct RowBuilder<'a> {
    joined: &'a Joined,
    encoding: RowEncoding,
    scope_calls: ScopeCalls,
    threads: Vec<ThreadEvents>,
    arguments: Arguments,
    counters: CounterValues,
}

#[derive(Default)]
struct ThreadEvents {
    rows: ThreadRows,
    /// These overlap in any way, and are packed into rows once all are known.
    spans: Vec<Event>,
    operators: Vec<Event>,
}

impl RowBuilder<'_> {
    /// The interval as rows hold it, unless the filter drops it.
    #[inline]
    fn keep(&self, scope: ScopeNode, start_ns: i64, end_ns: i64) -> Option<Event> {
        let selection = &self.joined.selection;
        let is_kept = scope != ScopeNode::ROOT
            && selection.keeps_scope(scope)
            && selection.overlaps(start_ns, end_ns);
        is_kept.then(|| self.encoding.event(Kind::Scope(scope), start_ns, end_ns))
    }

    #[inline]
    fn thread(&mut self, id: ThreadId) -> &mut ThreadEvents {
        slot(&mut self.threads, id.index())
    }

    fn finish(self) -> HostRows {
        let Self { joined, encoding, scope_calls, threads, arguments, counters } = self;
        let projections = projection_rows(joined, encoding, &scope_calls);
        drop(scope_calls);
        let seal = |ThreadEvents { mut rows, spans, operators }| {
            rows.spans = RowPacker::pack(MAX_ROWS, spans);
            rows.operators = RowPacker::pack(MAX_ROWS, operators);
            let all = rows.ranges.iter_mut().chain(&mut rows.spans).chain(&mut rows.operators);
            all.chain([&mut rows.marks]).for_each(Row::seal);
            rows
        };
        HostRows {
            threads: threads.into_iter().map(seal).collect(),
            projections,
            arguments,
            counters,
        }
    }
}

impl Visitor for RowBuilder<'_> {
    const ARGUMENTS: bool = true;

    #[inline]
    fn range(&mut self, range: &Range, arguments: &[Argument]) {
        self.scope_calls.range(range, arguments);
        if !range.is_redundant()
            && let Some(event) = self.keep(range.scope, range.start_ns, range.end_ns)
        {
            let event = Event { value: self.arguments.add(arguments), ..event };
            slot(&mut self.thread(range.thread).rows.ranges, range.depth as usize).push(event);
        }
    }

    fn span(&mut self, span: &Span) {
        if let Some(event) = self.keep(span.scope, span.start_ns, span.end_ns) {
            self.thread(span.thread).spans.push(event);
        }
    }

    fn mark(&mut self, mark: &timeline::Mark, arguments: &[Argument]) {
        if let Some(event) = self.keep(mark.scope, mark.time_ns, mark.time_ns) {
            let event = Event { value: self.arguments.add(arguments), ..event };
            self.thread(mark.thread).rows.marks.push(event);
            if let Some(level) = self.joined.payload_level(mark, arguments) {
                self.counters.add_payload(level, self.encoding);
            }
        }
    }

    fn operator(&mut self, run: &OperatorRun) {
        let selection = &self.joined.selection;
        if selection.keeps_scope(run.scope) && selection.overlaps(run.start_ns, run.end_ns) {
            let event = self.encoding.event(Kind::Operator(run.operator), run.start_ns, run.end_ns);
            self.thread(run.thread).operators.push(event);
        }
    }
}

fn projection_rows(
    joined: &Joined,
    encoding: RowEncoding,
    calls: &ScopeCalls,
) -> BTreeMap<(DeviceId, u64), Vec<Row>> {
    let mut streams = BTreeMap::<_, Vec<Row>>::new();
    for device in joined.device_ids() {
        timeline::project(joined, calls, device, |edge, projection| {
            if edge == Edge::End {
                let kind = Kind::Projection(projection.scope);
                let event = encoding.event(kind, projection.start_ns, projection.end_ns);
                let rows = streams.entry((device, projection.stream)).or_default();
                slot(rows, projection.depth as usize).push(event);
            }
        });
    }
    streams.values_mut().flatten().for_each(Row::seal);
    streams
}
