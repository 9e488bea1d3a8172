//! A foreign trace in compact form: what every importer fills, in any order.
//!
//! Foreign files don't keep a thread's events in time order, so nothing can be attributed before
//! the whole file is read. IDs here index the tables of the whole [`Trace`]; [`emit`](super::emit)
//! gives each process its own.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use kernscope_trace::{
    self as record, BackendId, CallKind, DeviceId, DeviceTime, Memory, Op, Outcome, Process,
    Producer, ScopeId, SiteKind, StringId, SyncPoint, ThreadId,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::error::Result;
use super::limits;
use super::names::{EMPTY, Interner, Names, next_id};

/// The back end of whatever doesn't name one.
pub(super) const GPU: BackendId = BackendId(0);
/// The end of a range that was never closed.
pub(super) const OPEN: i64 = i64::MAX;
/// A damaged file could otherwise bury the report in notes.
const MAX_NOTES: usize = 8;
/// How many kinds of skipped events are counted by name.
const MAX_SKIPPED_KINDS: usize = 12;
/// About what a name costs in memory besides its text.
const NAME_OVERHEAD_BYTES: usize = 64;

#[derive(Default)]
pub(super) struct Trace {
    pub names: Names,
    /// What holds for every process, unless `processes` says otherwise.
    pub common: Process,
    pub processes: BTreeMap<u64, ProcessInfo>,
    /// Add this to the trace's times to get Unix time.
    pub epoch_ns: i64,
    /// The timing source of each back end.
    pub sources: Vec<String>,
    pub threads: Vec<Thread>,
    pub devices: Vec<Device>,
    pub origins: Vec<Origin>,
    pub memory: Vec<Memory>,
    pub locations: Interner<Location>,
    /// Each path of a span, as its parent and its last site.
    pub span_paths: Interner<(SpanPathId, StringId, LocationId)>,
    /// How many events of each kind the importer doesn't read.
    pub skipped: BTreeMap<String, u64>,
    /// How many events could not be read.
    pub damaged: u64,
    pub incomplete: bool,
    pub notes: Vec<String>,
    /// For each process, the IDs that its scopes got when it was first emitted.
    pub scope_ids: OnceLock<Vec<ScopeIds>>,
    thread_ids: FxHashMap<(u64, u64), ThreadId>,
    device_ids: FxHashMap<(u64, BackendId, u32), DeviceId>,
    source_ids: FxHashMap<StringId, BackendId>,
    synthetic_correlations: u64,
    argument_bytes: usize,
}

#[derive(Default)]
pub(super) struct ProcessInfo {
    pub pid: u64,
    pub name: String,
    pub rank: Option<u32>,
}

pub(super) struct Thread {
    /// Its key in [`Trace::processes`].
    pub process: u64,
    pub info: record::Thread,
    pub events: Vec<Event>,
    /// Whether PyTorch's autograd engine runs backward passes on it for another thread.
    pub is_autograd: bool,
    pub tasks: TaskNames,
    /// The [`extent`] of its events, once the trace has been prepared.
    pub extent: Option<(i64, i64)>,
}

/// The names of a thread's ranges that interleave, and so can't nest.
#[derive(Default)]
pub(super) struct TaskNames {
    pub among_scopes: FxHashSet<StringId>,
    /// Among the scopes and the framework's operators together. `None` if it has no operators.
    pub among_operators: Option<FxHashSet<StringId>>,
}

pub(super) struct Device {
    /// Its key in [`Trace::processes`].
    pub process: u64,
    pub info: record::Device,
    pub streams: BTreeMap<u64, String>,
    pub ops: Vec<Op>,
    pub syncs: Vec<SyncPoint>,
}

/// A [`record::Origin`] whose scopes and functions are still names.
#[derive(Default)]
pub(super) struct Origin {
    pub program: String,
    pub op: String,
    pub parts: Vec<OriginPart>,
}

#[derive(Default, Clone, PartialEq, Eq, Hash)]
pub(super) struct OriginPart {
    /// The names of its scopes, outermost first.
    pub path: Vec<StringId>,
    /// The name, the file and the line of each Python function that built it, outermost first.
    pub functions: Vec<(StringId, StringId, u32)>,
    /// Its other fields.
    pub rest: record::OriginPart,
}

/// What a file says about a range's site, besides its name.
#[derive(Default, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Location {
    pub domain: StringId,
    pub category: StringId,
    pub file: StringId,
    pub line: u32,
}

/// What identifies a site.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct SiteKey {
    pub name: StringId,
    pub location: LocationId,
    pub kind: SiteKind,
}

/// A process's scopes, by parent and site.
pub(super) type ScopeIds = FxHashMap<(ScopeId, SiteKey), ScopeId>;

/// An ID in [`Trace::locations`].
#[derive(Default, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct LocationId(pub u32);

impl LocationId {
    pub const NONE: Self = Self(0);
}

/// An ID in [`Trace::span_paths`].
#[derive(Default, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct SpanPathId(pub u32);

impl SpanPathId {
    pub const ROOT: Self = Self(0);
}

/// Something that a host thread did.
#[derive(Clone, Copy)]
pub(super) struct Event {
    pub start_ns: i64,
    pub end_ns: i64,
    pub name: StringId,
    /// Its place in the file, which breaks ties between ranges.
    pub order: u32,
    pub kind: EventKind,
}

impl Event {
    /// The end, or the start if it never ended.
    pub fn known_end_ns(&self) -> i64 {
        if self.end_ns == OPEN { self.start_ns } else { self.end_ns }
    }
}

/// `arguments` come from [`Trace::arguments`].
#[derive(Clone, Copy)]
pub(super) enum EventKind {
    Scope {
        location: LocationId,
        arguments: StringId,
    },
    /// A scope that marks a step.
    Step(u64),
    Operator {
        arguments: StringId,
        pass: Option<Pass>,
    },
    /// A call of a Python function. The event has the name that Kineto gives it.
    PythonCall,
    /// One end of an arrow from a forward operator to its backward operator.
    Flow {
        id: u64,
        at_forward: bool,
    },
    /// An operator that marks a step, as `ProfilerStep#7` was before PyTorch had annotations.
    OperatorStep(u64),
    /// An interval that is not bound to the thread, and so is no launch's scope.
    Span(SpanPathId),
    Call {
        backend: BackendId,
        correlation: u64,
        kind: CallKind,
        outcome: Outcome,
    },
    /// An index into [`Trace::memory`].
    Memory(usize),
}

impl EventKind {
    /// A scope with nothing but a name.
    pub const SCOPE: Self = Self::Scope { location: LocationId::NONE, arguments: EMPTY };
    /// An operator without arguments.
    pub const OPERATOR: Self = Self::Operator { arguments: EMPTY, pass: None };

    /// Whether a sink gets it as a range or a span.
    pub fn is_range(&self) -> bool {
        matches!(self, Self::Scope { .. } | Self::Step(_) | Self::OperatorStep(_) | Self::Span(_))
    }
}

/// An operator's part in automatic differentiation, with the low bits of the sequence number that
/// a forward operator shares with its backward operator.
#[derive(Clone, Copy)]
pub(super) enum Pass {
    Forward(u32),
    Backward(u32),
}

impl Trace {
    pub fn new(producer: Producer) -> Self {
        let producer = producer.name().into();
        let common = Process { producer, imported: true, ..Process::default() };
        Self { common, sources: vec!["cupti".into()], ..Self::default() }
    }

    pub fn backend(&mut self, source: &str) -> Result<BackendId> {
        if source == "cupti" {
            return Ok(GPU);
        }
        Ok(*self.source_ids.entry(self.names.intern(source)?).or_insert_with(|| {
            self.sources.push(source.into());
            // There are fewer sources than names.
            BackendId(self.sources.len() as u32 - 1)
        }))
    }

    pub fn thread(&mut self, process: u64, os_id: u64) -> Result<ThreadId> {
        if let Some(&id) = self.thread_ids.get(&(process, os_id)) {
            return Ok(id);
        }
        let id = ThreadId(next_id(self.threads.len(), "threads")?);
        let info = record::Thread { os_id, name: String::new() };
        let tasks = TaskNames::default();
        self.threads.push(Thread {
            process,
            info,
            events: Vec::new(),
            is_autograd: false,
            tasks,
            extent: None,
        });
        self.thread_ids.insert((process, os_id), id);
        Ok(id)
    }

    pub fn device(&mut self, process: u64, backend: BackendId, ordinal: u32) -> Result<DeviceId> {
        if let Some(&id) = self.device_ids.get(&(process, backend, ordinal)) {
            return Ok(id);
        }
        let id = DeviceId(next_id(self.devices.len(), "devices")?);
        self.devices.push(Device {
            process,
            info: record::Device { backend, ordinal, ..record::Device::default() },
            streams: BTreeMap::new(),
            ops: Vec::new(),
            syncs: Vec::new(),
        });
        self.device_ids.insert((process, backend, ordinal), id);
        Ok(id)
    }

    pub fn location(&mut self, location: Location) -> Result<LocationId> {
        self.locations.intern(location, "source locations").map(LocationId)
    }

    pub fn span_path(
        &mut self,
        parent: SpanPathId,
        name: StringId,
        location: LocationId,
    ) -> Result<SpanPathId> {
        self.span_paths.intern((parent, name, location), "scopes").map(SpanPathId)
    }

    pub fn span_depth(&self, path: SpanPathId) -> usize {
        let parent = |path: &SpanPathId| Some(self.span_paths.get(path.0).0);
        std::iter::successors(Some(path), parent)
            .take_while(|&path| path != SpanPathId::ROOT)
            .count()
    }

    /// Interns a list that [`record::push_argument`] made. Past the limit, a new list is left out.
    pub fn arguments(&mut self, packed: &str) -> Result<StringId> {
        if let Some(id) = self.names.find(packed) {
            return Ok(id);
        }
        let bytes = self.argument_bytes + packed.len() + NAME_OVERHEAD_BYTES;
        if bytes > limits::ARGUMENT_BYTES || packed.len() > limits::NAME_BYTES {
            self.skip("lists of arguments over the size limit", 1);
            return Ok(EMPTY);
        }
        self.argument_bytes = bytes;
        self.names.intern(packed)
    }

    /// Adds an event that comes after the thread's others in the file.
    pub fn push(&mut self, thread: ThreadId, span: (i64, i64), name: StringId, kind: EventKind) {
        let order = self.threads[thread.index()].events.len() as u32;
        self.push_ordered(thread, Event { start_ns: span.0, end_ns: span.1, name, order, kind });
    }

    pub fn push_ordered(&mut self, thread: ThreadId, event: Event) {
        let end_ns = event.end_ns.max(event.start_ns);
        self.threads[thread.index()].events.push(Event { end_ns, ..event });
    }

    pub fn push_op(&mut self, op: Op) {
        self.devices[op.device.index()].ops.push(op);
    }

    pub fn push_sync(&mut self, sync: SyncPoint) {
        self.devices[sync.device.index()].syncs.push(sync);
    }

    pub fn push_memory(&mut self, thread: ThreadId, memory: Memory) {
        let kind = EventKind::Memory(self.memory.len());
        self.push(thread, (memory.time_ns, memory.time_ns), StringId::default(), kind);
        self.memory.push(memory);
    }

    /// A correlation ID for a call that has none in the file. It is larger than any real one.
    pub fn synthetic_correlation(&mut self) -> u64 {
        self.synthetic_correlations += 1;
        (1 << 52) + self.synthetic_correlations
    }

    pub fn note(&mut self, note: String) {
        if self.notes.len() < MAX_NOTES && !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    /// Passes on what the profiler that wrote the file said about it.
    pub fn quote(&mut self, who: &str, message: &str) {
        let message: String = message.trim().chars().take(300).collect();
        self.note(format!("{who} said: {message}"));
    }

    /// Counts `count` events of a `kind` that the importer doesn't read.
    pub fn skip(&mut self, kind: &str, count: u64) {
        if let Some(total) = self.skipped.get_mut(kind) {
            *total += count;
        } else if self.skipped.len() < MAX_SKIPPED_KINDS {
            *self.skipped.entry(kind.chars().take(80).collect()).or_default() += count;
        } else {
            *self.skipped.entry("others".into()).or_default() += count;
        }
    }

    /// If the trace is incomplete, says so with the `name` of its file.
    pub fn note_if_truncated(&mut self, name: &str) {
        if !self.incomplete {
            return;
        }
        // `tracing-chrome` writes each event as it happens, so only the end of the run is missing.
        if self.common.made_by() == Producer::TracingChrome {
            self.notes.push(format!("{name} is cut off, so the end of the run is missing."));
            return;
        }
        self.common.truncated_file = Some(name.into());
        self.notes.push(format!(
            "{name} is cut off or damaged. Its events are not stored in time order, so an unknown \
             amount is missing from any part of the run."
        ));
    }

    /// Turns the counts of skipped events into a note.
    pub fn note_skipped(&mut self) {
        let mut skipped: Vec<_> = std::mem::take(&mut self.skipped).into_iter().collect();
        skipped.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
        if !skipped.is_empty() {
            let kinds: Vec<_> =
                skipped.iter().map(|(kind, count)| format!("{kind} ({count})")).collect();
            self.notes.push(format!("Events of these kinds were not read: {}.", kinds.join(", ")));
        }
    }

    /// How many events and operations it holds.
    pub fn records(&self) -> usize {
        let events = self.threads.iter().map(|thread| thread.events.len());
        events.chain(self.devices.iter().map(|device| device.ops.len() + device.syncs.len())).sum()
    }
}

/// The first and the last time of any event or operation.
pub(super) fn extent<'a>(
    threads: impl IntoIterator<Item = &'a Thread>,
    devices: impl IntoIterator<Item = &'a Device>,
) -> Option<(i64, i64)> {
    let events = threads.into_iter().flat_map(|thread| &thread.events);
    let times = devices.into_iter().flat_map(|device| &device.ops).filter_map(|op| op.time);
    let interval = |t: DeviceTime| (t.start_ns, t.start_ns.saturating_add_unsigned(t.duration_ns));
    events
        .map(|event| (event.start_ns, event.known_end_ns()))
        .chain(times.map(interval))
        .reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
}

/// The time of an operation. One that ends before it starts has none.
pub(super) fn device_time(start_ns: i64, end_ns: i64) -> Option<DeviceTime> {
    let duration_ns = u64::try_from(end_ns.checked_sub(start_ns)?).ok()?;
    Some(DeviceTime { start_ns, duration_ns, shift_ns: 0 })
}

/// Describes a GPU by whatever its trace says.
pub(super) fn gpu_properties(
    capability: Option<(u64, u64)>,
    multiprocessors: Option<u64>,
) -> Vec<(String, String)> {
    let capability =
        capability.map(|(major, minor)| ("compute_capability", format!("{major}.{minor}")));
    let multiprocessors = multiprocessors.map(|count| ("multiprocessors", count.to_string()));
    capability.into_iter().chain(multiprocessors).map(|(key, value)| (key.into(), value)).collect()
}
