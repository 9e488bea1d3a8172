//! Builds traces for tests, with every time chosen.

#![allow(missing_docs, reason = "this crate is for tests alone")]

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use kernscope_trace::*;

pub const US: i64 = 1_000;
pub const MS: i64 = 1_000_000;
/// Times are given from here, where nanoseconds no longer fit a float.
const EPOCH: i64 = 1_700_000_000_000_000_001;
/// How long a launch call takes.
pub const LAUNCH: i64 = 5 * US;

pub const GPU: DeviceId = DeviceId(0);
pub const SECOND_GPU: DeviceId = DeviceId(1);
/// It has a back end of its own.
pub const HOST_STREAM: DeviceId = DeviceId(2);

/// One process with four threads and three devices. Paths are names joined by `/`.
#[derive(Clone, Default)]
pub struct Trace {
    pub process: Process,
    pub complete: bool,
    /// The thread, device and stream that later additions use.
    pub thread: u32,
    pub device: DeviceId,
    pub stream: u64,
    /// The last correlation ID given out.
    pub correlation: u64,
    /// What comes after the host's events.
    pub records: Vec<Record>,
    definitions: Vec<Record>,
    events: Vec<(ThreadId, i64, HostEvent<'static>)>,
    scopes: HashMap<(ScopeId, String), ScopeId>,
    strings: HashMap<String, StringId>,
    origins: u32,
}

impl Trace {
    pub fn new() -> Self {
        let threads = (0..4).map(|id| {
            Record::Thread(ThreadId(id), Thread { os_id: id.into(), name: format!("thread{id}") })
        });
        let backends = [(0, "cupti"), (1, "host")].map(|(id, source)| {
            Record::Backend(BackendId(id), Backend { source: source.into(), unavailable: None })
        });
        let devices = [(GPU, 0, 0), (SECOND_GPU, 0, 1), (HOST_STREAM, 1, 0)];
        let devices = devices.map(|(id, backend, ordinal)| {
            let (backend, memory_bytes) = (BackendId(backend), Some(1 << 30));
            Record::Device(
                id,
                Box::new(Device { backend, ordinal, memory_bytes, ..Device::default() }),
            )
        });
        Self {
            process: Process { start_ns: EPOCH, ..Process::default() },
            complete: true,
            definitions: threads.chain(backends).chain(devices).collect(),
            ..Self::default()
        }
    }

    pub fn rank(rank: u32) -> Self {
        let mut trace = Self::new();
        trace.process.rank = Some(rank);
        trace
    }

    /// Defines a new scope, whether or not one prints alike. Names such as `aten::mm` are operators'.
    pub fn define(&mut self, parent: ScopeId, printed: &str) -> ScopeId {
        let id = self.definitions.len() as u32;
        let indexed = printed.strip_suffix(']').and_then(|rest| rest.split_once('['));
        let site = Site {
            name: indexed.map_or(printed, |(name, _)| name).into(),
            index: indexed.map(|(_, index)| index.into()),
            file: "src/model.rs".into(),
            line: printed.len() as u32,
            kind: if is_operator(printed) { SiteKind::Operator } else { SiteKind::User },
            ..Site::default()
        };
        self.definitions.push(Record::Site(SiteId(id), Box::new(site)));
        self.definitions.push(Record::Scope { id: ScopeId(id), parent, site: SiteId(id) });
        self.scopes.insert((parent, printed.into()), ScopeId(id));
        ScopeId(id)
    }

    pub fn scope(&mut self, path: &str) -> ScopeId {
        path.split_terminator('/').fold(ScopeId::ROOT, |parent, name| {
            let known = self.scopes.get(&(parent, name.into())).copied();
            known.unwrap_or_else(|| self.define(parent, name))
        })
    }

    pub fn set_property(&mut self, id: DeviceId, key: &str, value: &str) {
        for record in &mut self.definitions {
            if let Record::Device(defined, device) = record
                && *defined == id
            {
                device.properties.push((key.into(), value.into()));
            }
        }
    }

    /// Gives every scope so far this module.
    pub fn set_module(&mut self, module: &str) {
        for record in &mut self.definitions {
            if let Record::Site(_, site) = record {
                site.module = module.into();
            }
        }
    }

    pub fn string(&mut self, text: &str) -> StringId {
        let next = StringId(self.strings.len() as u32);
        *self.strings.entry(text.into()).or_insert_with(|| {
            self.definitions.push(Record::String(next, text.into()));
            next
        })
    }

    /// An op of a program that was built in these scopes.
    pub fn origin(&mut self, paths: &[&str]) -> Option<OriginId> {
        let part = |path: &&str| OriginPart { scope: self.scope(path), ..OriginPart::default() };
        let origin = Origin { parts: paths.iter().map(part).collect(), ..Origin::default() };
        self.origins += 1;
        self.definitions.push(Record::Origin(OriginId(self.origins), Box::new(origin)));
        Some(OriginId(self.origins))
    }

    pub fn event(&mut self, at: i64, event: HostEvent<'static>) {
        self.events.push((ThreadId(self.thread), EPOCH.saturating_add(at), event));
    }

    pub fn enter(&mut self, path: &str, start: i64, entry: Entry) {
        let scope = self.scope(path);
        self.event(start, HostEvent::Begin(scope, entry));
    }

    pub fn range(&mut self, path: &str, start: i64, end: i64) {
        self.enter(path, start, Entry::Call);
        self.event(end, HostEvent::End);
    }

    /// A range named `train` that marks a step.
    pub fn step(&mut self, number: i64, start: i64, end: i64) {
        self.step_of("train", number, start, end);
    }

    /// A range that marks a step of the series `path`.
    pub fn step_of(&mut self, path: &str, number: i64, start: i64, end: i64) {
        self.range(path, start, end);
        self.event(start, HostEvent::Step(number as u64));
    }

    /// A call with the next correlation ID, to be changed and then given to [`Self::make`].
    pub fn new_call(&mut self, path: &str, kind: CallKind) -> Call {
        self.correlation += 1;
        Call {
            backend: BackendId((self.device == HOST_STREAM).into()),
            correlation: self.correlation,
            api: self.string(&format!("cu{kind:?}")),
            kind,
            scope: self.scope(path),
            ..Call::default()
        }
    }

    pub fn make(&mut self, call: Call, start: i64, end: i64, outcome: Outcome) -> u64 {
        self.event(start, HostEvent::Call(call));
        self.event(end, HostEvent::CallEnd(outcome));
        call.correlation
    }

    pub fn call(&mut self, path: &str, kind: CallKind, start: i64, end: i64) -> u64 {
        let call = self.new_call(path, kind);
        self.make(call, start, end, Outcome::Done)
    }

    /// A kernel with no launch of its own, which the caller may go on to change.
    pub fn op(&mut self, correlation: u64, name: &str, start: i64, duration: i64) -> &mut Op {
        let (start_ns, duration_ns) = (EPOCH.saturating_add(start), duration as u64);
        let op = Op {
            device: self.device,
            stream: self.stream,
            correlation: Some(correlation),
            name: self.string(name),
            time: Some(DeviceTime { start_ns, duration_ns, shift_ns: 0 }),
            ..Op::default()
        };
        let Record::Op(op) = self.records.push_mut(Record::Op(op)) else { unreachable!() };
        op
    }

    /// A launch at `at`, and its kernel.
    pub fn kernel(
        &mut self,
        path: &str,
        name: &str,
        at: i64,
        start: i64,
        duration: i64,
    ) -> &mut Op {
        let correlation = self.call(path, CallKind::Kernel, at, at + LAUNCH);
        self.op(correlation, name, start, duration)
    }

    /// A kernel that starts as its launch returns.
    pub fn prompt(&mut self, path: &str, name: &str, at: i64, duration: i64) -> &mut Op {
        self.kernel(path, name, at, at + LAUNCH, duration)
    }

    pub fn operator(&mut self, path: &str, start: i64, end: i64) {
        let (thread, scope) = (ThreadId(self.thread), self.scope(path));
        let (start_ns, duration_ns) = (EPOCH + start, (end - start) as u64);
        self.records.push(Record::Operator(Operator {
            thread,
            scope,
            start_ns,
            duration_ns,
            arguments: None,
        }));
    }

    pub fn memory(&mut self, path: &str, action: MemoryAction, at: i64, address: u64, bytes: u64) {
        let (time_ns, scope, device) = (EPOCH + at, self.scope(path), Some(self.device));
        let memory = Memory { time_ns, scope, device, action, address, bytes, ..Memory::default() };
        self.records.push(Record::Memory(memory));
    }

    pub fn save(&self, folder: &Path, name: &str) -> PathBuf {
        let mut writer = file::Writer::new(Vec::new());
        self.read(&mut writer).unwrap();
        let path = folder.join(name);
        std::fs::write(&path, writer.finish().unwrap()).unwrap();
        path
    }
}

impl Source for Trace {
    fn read(&self, sink: &mut dyn Sink) -> Result<(), SourceError> {
        sink.record(Record::Process(Box::new(self.process.clone())));
        self.definitions.iter().for_each(|record| sink.record(record.clone()));
        let mut events = self.events.clone();
        events.sort_by_key(|(_, at, event)| {
            (*at, !matches!(event, HostEvent::End | HostEvent::CallEnd(_)))
        });
        // Operations come both before their launches and after them.
        let (early, late) = self.records.split_at(self.records.len() / 2);
        early.iter().for_each(|record| sink.record(record.clone()));
        events.iter().for_each(|&(thread, at, event)| sink.host(thread, at, event));
        late.iter().for_each(|record| sink.record(record.clone()));
        if self.complete {
            sink.record(Record::End { time_ns: events.last().map_or(EPOCH, |event| event.1) });
        }
        Ok(())
    }
}

fn is_operator(name: &str) -> bool {
    ["aten::", "flash_attn::", "record_param_comms"].iter().any(|start| name.starts_with(start))
}

pub fn sources(traces: &[Trace]) -> Vec<&dyn Source> {
    traces.iter().map(|trace| trace as &dyn Source).collect()
}

/// Steps that take these times, in which the host keeps the device busy: a healthy run.
pub fn training(mut trace: Trace, step_times: &[i64]) -> Trace {
    let mut start = 0;
    for (number, &time) in step_times.iter().enumerate() {
        trace.step(number as i64, start, start + time);
        trace.range("train/attention", start, start + 20 * US);
        trace.prompt("train/attention", "softmax", start, MS);
        trace.range("train/mlp", start + 20 * US, start + 40 * US);
        trace.kernel("train/mlp", "gemm", start + 20 * US, start + MS + LAUNCH, time - MS - LAUNCH);
        start += time;
    }
    trace
}
