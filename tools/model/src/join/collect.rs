//! The first pass: taking records as they come.

use rustc_hash::FxHashSet;

use super::backward::{BackwardRow, Forward};
use super::counters::{CounterKey, CounterName};
use super::definitions::{Definitions, NodeMap};
use super::filter::Windows;
use super::host::HostTimer;
use super::rows::{
    CallDescription, CallRow, Interner, NO_LAUNCH, OpDescription, OpRow, split_duration,
};
use super::steps::group_into_steps;
use super::{Joined, OperatorNode, ScopeNode, elapsed};
use crate::table::slot;
use crate::timeline::Tracker;
use kernscope_trace::{
    BackwardRun, Call, CounterSample, HostEvent, Op, Operator, Outcome, Process, Record, ScopeId,
    Sink, StackId, StringId, ThreadId,
};

/// A sink that joins whatever it is given, without inference.
#[derive(Debug, Default)]
pub struct Join {
    pub(super) processes: Vec<Collector>,
}

impl Join {
    /// Joins what has come, and gives each process in the order in which it began.
    #[inline]
    pub fn finish(mut self) -> Vec<Joined> {
        self.close();
        self.resolve()
    }

    /// Ends whatever each process left open.
    #[inline]
    pub(super) fn close(&mut self) {
        for (ordinal, collector) in self.processes.iter_mut().enumerate() {
            collector.close(ordinal);
        }
    }

    /// Pairs operations with calls in each of the closed processes.
    #[inline]
    pub(super) fn resolve(self) -> Vec<Joined> {
        self.processes.into_iter().map(Collector::resolve).collect()
    }
}

impl Sink for Join {
    #[inline]
    fn record(&mut self, record: Record) {
        match (record, self.processes.last_mut()) {
            (Record::Process(process), _) => self.processes.push(Collector::new(*process)),
            (record, Some(collector)) => collector.record(record),
            (_, None) => {}
        }
    }

    #[inline]
    fn host(&mut self, thread: ThreadId, time_ns: i64, event: HostEvent<'_>) {
        if let Some(collector) = self.processes.last_mut() {
            collector.host(thread, time_ns, event);
        }
    }

    #[inline]
    fn operator(&mut self, run: &Operator) {
        if let Some(collector) = self.processes.last_mut() {
            collector.operator_run(run);
        }
    }
}

/// One process, while its records come in.
#[derive(Debug, Default)]
pub(super) struct Collector {
    pub joined: Joined,
    pub defined: Definitions,
    tracker: Tracker,
    timer: HostTimer,
    /// By device.
    pub op_rows: Vec<Vec<OpRow>>,
    pub call_rows: Vec<CallRow>,
    pub op_descriptions: Interner<OpDescription>,
    pub call_descriptions: Interner<CallDescription>,
    /// By thread: the call that has begun, when, and from which stack.
    open_calls: Vec<Option<(Call, i64, StackId)>>,
    notes: FxHashSet<String>,
}

impl Collector {
    #[inline]
    fn new(process: Process) -> Self {
        let joined = Joined {
            start_ns: if process.start_ns == 0 { i64::MAX } else { process.start_ns },
            end_ns: i64::MIN,
            process,
            operator_nodes: NodeMap::with_operators(),
            ..Joined::default()
        };
        Self { joined, ..Self::default() }
    }

    #[inline]
    fn record(&mut self, record: Record) {
        let joined = &mut self.joined;
        match record {
            Record::Op(op) => self.op(&op),
            Record::Process(_) => {}
            Record::String(id, text) => joined.strings.insert(id.0, text.into()),
            Record::Site(id, site) => self.defined.define_site(id, *site),
            Record::Scope { id, parent, site } => self.defined.define_scope(id, parent, site),
            Record::Origin(id, origin) => joined.origins.insert(id.0, origin),
            Record::Thread(id, thread) => *slot(&mut joined.threads, id.index()) = thread,
            Record::Backend(id, backend) => *slot(&mut joined.backends, id.index()) = backend,
            Record::Device(id, device) => *slot(&mut joined.devices, id.index()) = *device,
            Record::Stream { device, stream, name } => {
                joined.streams.insert((device, stream), name);
            }
            Record::Sync(sync) => joined.syncs.push(sync),
            Record::Memory(memory) => {
                joined.memory.push(memory);
                self.scope(memory.scope);
                self.extend_trace(memory.time_ns, 0);
            }
            Record::Counter(CounterSample { time_ns, name, unit, device, value }) => {
                let text = |id: StringId| {
                    joined.strings.get(id.0).map(ToString::to_string).unwrap_or_default()
                };
                let describe = || CounterName { name: text(name), unit: text(unit), device };
                let key = CounterKey::Sampled { name, unit, device };
                joined.counters.add(key, describe, time_ns, value);
                self.extend_trace(time_ns, 0);
            }
            Record::Operator(run) => self.operator_run(&run),
            Record::Frame(..) | Record::Address(..) | Record::Binary(..) | Record::Stack { .. } => {
                joined.stacks.define(record);
            }
            Record::Sample(sample) => {
                joined.stacks.samples.push(sample);
                self.scope(sample.scope);
                self.scope(sample.creator.unwrap_or_default().0);
                self.extend_trace(sample.time_ns, 0);
            }
            Record::FrameRun(run) => {
                joined.stacks.runs.push(run);
                self.scope(run.scope);
                self.extend_trace(run.start_ns, run.duration_ns);
            }
            Record::Backward(BackwardRun {
                thread,
                start_ns,
                end_ns,
                forward,
                forward_stack: stack,
            }) => {
                let forward =
                    Forward { scope: self.scope(forward), operator: self.operator(forward), stack };
                self.joined.backward.push(BackwardRow { thread, start_ns, end_ns, forward });
            }
            Record::ClockOffset { offset_ns, error_ns } => {
                (joined.offset_ns, joined.offset_error_ns) = (offset_ns, Some(error_ns));
            }
            Record::Loss { count: 0, .. } => {}
            Record::Loss { cause, count } => {
                let total = joined.losses.entry(cause).or_default();
                *total = total.saturating_add(count);
            }
            Record::Note(note) => {
                if self.notes.insert(note.clone()) {
                    joined.notes.push(note);
                }
            }
            Record::End { time_ns } => {
                joined.complete = true;
                joined.end_ns = joined.end_ns.max(time_ns);
            }
        }
    }

    #[inline]
    fn host(&mut self, thread: ThreadId, time_ns: i64, event: HostEvent<'_>) {
        self.extend_trace(time_ns, 0);
        match event {
            HostEvent::Call(call) => {
                self.close_call(thread, None);
                self.open_calls[thread.index()] = Some((call, time_ns, StackId::ROOT));
            }
            HostEvent::CallEnd(outcome) => self.close_call(thread, Some((outcome, time_ns))),
            HostEvent::CallStack(stack) => {
                if let Some(Some(open)) = self.open_calls.get_mut(thread.index()) {
                    open.2 = stack;
                }
            }
            HostEvent::Counter(site, value) => {
                let name = self.defined.site_name(site);
                let describe = || CounterName { name: name.into(), ..CounterName::default() };
                self.joined.counters.add(CounterKey::Site(site), describe, time_ns, value);
            }
            HostEvent::CallAlias(alias) => {
                if let Some(Some((call, ..))) = self.open_calls.get(thread.index()) {
                    let index = slot(&mut self.joined.call_index, call.backend.index());
                    index.aliases.push((alias, call.correlation));
                }
            }
            _ => {
                let Joined { scope_nodes, scopes, .. } = &mut self.joined;
                self.tracker.event(
                    thread,
                    time_ns,
                    &event,
                    #[inline(always)]
                    |id| scope_nodes.get_or_add(id, &self.defined, scopes),
                    &mut self.timer,
                );
            }
        }
    }

    /// Widens the trace to hold an interval.
    #[inline]
    fn extend_trace(&mut self, start_ns: i64, duration_ns: u64) {
        self.joined.start_ns = self.joined.start_ns.min(start_ns);
        self.joined.end_ns = self.joined.end_ns.max(start_ns.saturating_add_unsigned(duration_ns));
    }

    #[inline]
    fn scope(&mut self, id: ScopeId) -> ScopeNode {
        self.joined.scope_nodes.get_or_add(id, &self.defined, &mut self.joined.scopes)
    }

    #[inline]
    fn operator(&mut self, id: ScopeId) -> OperatorNode {
        let scope = self.scope(id);
        let Joined { operator_nodes, operators, operator_scopes, .. } = &mut self.joined;
        let node = operator_nodes.get_or_add(id, &self.defined, operators);
        *slot(operator_scopes, node.index()) = scope;
        node
    }

    #[inline]
    fn operator_run(&mut self, run: &Operator) {
        self.extend_trace(run.start_ns, run.duration_ns);
        let node = self.operator(run.scope);
        let totals = slot(&mut self.joined.operator_host, node.index());
        let end_ns = run.start_ns.saturating_add_unsigned(run.duration_ns);
        totals.add_run(&Windows::All, run.start_ns, end_ns);
    }

    #[inline]
    fn op(&mut self, op: &Op) {
        let time = op.time.unwrap_or_default();
        if op.time.is_some() {
            self.extend_trace(time.start_ns.saturating_add(time.shift_ns), time.duration_ns);
        }
        let (duration_high, duration_low) = split_duration(time.duration_ns);
        let shared = self.op_descriptions.intern(OpDescription {
            device: op.device,
            stream: op.stream,
            name: op.name,
            kind: op.kind,
            origin: op.origin,
            shift_ns: time.shift_ns,
            duration_high,
            timed: op.time.is_some(),
            correlated: op.correlation.is_some(),
        });
        slot(&mut self.op_rows, op.device.index()).push(OpRow {
            correlation: op.correlation.unwrap_or_default(),
            start_ns: op.time.map_or(i64::MAX, |time| time.start_ns),
            duration_low,
            shared,
            launch: NO_LAUNCH,
        });
    }

    /// Stores the thread's open call, if it has one, with how and when it returned.
    #[inline]
    fn close_call(&mut self, thread: ThreadId, end: Option<(Outcome, i64)>) {
        let Some((call, start_ns, stack)) = slot(&mut self.open_calls, thread.index()).take()
        else {
            return;
        };
        let (duration_high, duration_low) =
            split_duration(end.map_or(0, |end| elapsed(start_ns, end.1)));
        let description = CallDescription {
            thread,
            backend: call.backend,
            api: call.api,
            kind: call.kind,
            scope: self.scope(call.scope),
            inferred: false,
            operator: call.operator.map(|id| self.operator(id)),
            origin: call.origin,
            stack,
            outcome: end.map(|end| end.0),
            duration_high,
        };
        let (correlation, shared) = (call.correlation, self.call_descriptions.intern(description));
        self.call_rows.push(CallRow { correlation, start_ns, duration_low, shared });
    }

    /// After the last record: ends the calls and ranges that are still open, and finds the steps.
    #[inline]
    fn close(&mut self, ordinal: usize) {
        for thread in 0..self.open_calls.len() as u32 {
            self.close_call(ThreadId(thread), None);
        }
        let joined = &mut self.joined;
        (joined.ordinal, joined.rank) = (ordinal, joined.process.rank.unwrap_or(ordinal as u32));
        if joined.start_ns == i64::MAX {
            (joined.start_ns, joined.end_ns) = (0, 0);
        }
        joined.end_ns = joined.end_ns.max(joined.start_ns);

        let mut timer = std::mem::take(&mut self.timer);
        std::mem::take(&mut self.tracker).finish(joined.end_ns, &mut timer);
        joined.thread_log = timer.thread_log;
        joined.arrivals = timer.arrivals;
        joined.host = timer.totals;
        joined.host_work = timer.work;
        joined.counters.sort();
        joined.host.resize(joined.scopes.nodes().len(), Default::default());
        (joined.steps, joined.step_index) =
            group_into_steps(timer.step_ranges, &joined.scopes, joined.process.imported);
    }
}
