//! Enforces the rules of [`Sink`] on what a file holds, even where chunks are missing.
//!
//! A definition that was lost gets a placeholder, so its records are kept. Open ranges are
//! brought into line with those that each run restates.

use std::mem;

use rustc_hash::FxHashMap;

use super::events::OpenRange;
use crate::*;

pub(super) struct Repair<'a> {
    sink: &'a mut dyn Sink,
    in_process: bool,
    defined: Defined,
    /// The thread of the current run, and its state.
    thread: ThreadId,
    state: ThreadState,
    /// The other threads' states. That of the current thread is an empty stand-in.
    parked: FxHashMap<ThreadId, ThreadState>,
}

struct ThreadState {
    time_ns: i64,
    open: Vec<OpenRange>,
    in_call: bool,
}

impl Default for ThreadState {
    fn default() -> Self {
        Self { time_ns: i64::MIN, open: Vec::new(), in_call: false }
    }
}

#[derive(Default)]
struct Defined {
    strings: IdSet,
    sites: IdSet,
    scopes: IdSet,
    origins: IdSet,
    threads: IdSet,
    backends: IdSet,
    devices: IdSet,
    frames: IdSet,
    stacks: IdSet,
    binaries: IdSet,
}

/// The site of scopes whose definitions were lost, one each, above those that a recorder uses.
fn placeholder_site(scope: ScopeId) -> SiteId {
    SiteId(((1 << 17) + scope.0) % MAX_ID)
}

impl<'a> Repair<'a> {
    pub fn new(sink: &'a mut dyn Sink) -> Self {
        Self {
            sink,
            in_process: false,
            defined: Defined::default(),
            thread: ThreadId(0),
            state: ThreadState::default(),
            parked: FxHashMap::default(),
        }
    }

    /// Notes that chunks are missing here: the next call's end may not be the open call's.
    pub fn gap(&mut self) {
        self.state.in_call = false;
        self.parked.values_mut().for_each(|state| state.in_call = false);
    }

    /// Ends every thread's open ranges, where recording paused or later parts are missing.
    pub fn end_open_ranges(&mut self, time_ns: i64) {
        let threads: Vec<_> = self.parked.keys().copied().chain([self.thread]).collect();
        for thread in threads {
            self.switch_to(thread);
            while !self.state.open.is_empty() {
                self.end(time_ns);
            }
        }
    }

    #[inline]
    pub fn need_process(&mut self) {
        if !self.in_process {
            self.record(Record::Process(Box::default()));
        }
    }

    pub fn record(&mut self, record: Record) {
        if matches!(record, Record::Process(_)) {
            self.in_process = true;
            self.defined = Defined::default();
            self.defined.scopes.insert(ScopeId::ROOT.0);
            self.defined.stacks.insert(StackId::ROOT.0);
            self.state = ThreadState::default();
            self.parked.clear();
        }
        self.need_process();
        if self.admit(&record) {
            self.sink.record(record);
        }
    }

    /// Defines what `record` refers to. False for a second definition of what has only one.
    fn admit(&mut self, record: &Record) -> bool {
        match *record {
            Record::String(id, _) => return self.defined.strings.insert(id.0),
            Record::Site(id, _) => return self.defined.sites.insert(id.0),
            Record::Scope { id, parent, site } => {
                self.need_scope(parent);
                self.need_site(site);
                return self.defined.scopes.insert(id.0);
            }
            Record::Origin(id, ref origin) => {
                for part in &origin.parts {
                    self.need_scope(part.scope);
                    self.need_stack(part.stack);
                }
                origin.work.iter().for_each(|built| self.need_scope(built.scope));
                return self.defined.origins.insert(id.0);
            }
            Record::Thread(id, _) => _ = self.defined.threads.insert(id.0),
            Record::Backend(id, _) => _ = self.defined.backends.insert(id.0),
            Record::Device(id, ref device) => {
                self.need_backend(device.backend);
                self.defined.devices.insert(id.0);
            }
            Record::Stream { device, .. } | Record::Sync(SyncPoint { device, .. }) => {
                self.need_device(device);
            }
            Record::Op(Op { device, name, origin, .. }) => {
                self.need_device(device);
                self.need_string(name);
                self.need_origin(origin);
            }
            Record::Memory(Memory { thread, scope, device, .. }) => {
                if let Some(thread) = thread {
                    self.need_thread(thread);
                }
                if let Some(device) = device {
                    self.need_device(device);
                }
                self.need_scope(scope);
            }
            Record::Counter(CounterSample { name, unit, device, .. }) => {
                self.need_string(name);
                self.need_string(unit);
                if let Some(device) = device {
                    self.need_device(device);
                }
            }
            Record::Operator(Operator { thread, scope, .. }) => {
                self.need_thread(thread);
                self.need_scope(scope);
            }
            _ => return self.admit_stack_record(record),
        }
        true
    }

    /// Like [`Self::admit`], for the records of stacks.
    fn admit_stack_record(&mut self, record: &Record) -> bool {
        match *record {
            Record::Frame(id, _) => return self.defined.frames.insert(id.0),
            Record::Binary(id, _) => return self.defined.binaries.insert(id.0),
            Record::Address(id, ref address) => {
                if !self.defined.binaries.contains(address.binary.0) {
                    self.record(Record::Binary(address.binary, Box::default()));
                }
                address.frames.iter().for_each(|&frame| self.need_frame(frame));
                self.defined.frames.insert(id.0);
            }
            Record::Stack { id, parent, frame } => {
                self.need_stack(parent);
                self.need_frame(frame);
                return self.defined.stacks.insert(id.0);
            }
            Record::Sample(Sample { thread, scope, stack, creator, .. }) => {
                self.need_thread(thread);
                for (scope, stack) in [(scope, stack)].into_iter().chain(creator) {
                    self.need_scope(scope);
                    self.need_stack(stack);
                }
            }
            Record::FrameRun(FrameRun { thread, scope, stack, .. }) => {
                self.need_thread(thread);
                self.need_scope(scope);
                self.need_stack(stack);
            }
            _ => {}
        }
        true
    }

    #[inline]
    fn switch_to(&mut self, thread: ThreadId) {
        if thread != self.thread {
            for slot in [self.thread, thread] {
                mem::swap(&mut self.state, self.parked.entry(slot).or_default());
            }
            self.thread = thread;
        }
    }

    /// Begins a run of `thread`, and makes its open ranges those that the run restates.
    #[inline]
    pub fn open_run(&mut self, thread: ThreadId, time_ns: i64, open: &[OpenRange]) {
        self.need_process();
        self.need_thread(thread);
        self.switch_to(thread);
        let kept = self.state.open.iter().zip(open).take_while(|(had, has)| had == has).count();
        while self.state.open.len() > kept {
            self.end(self.state.time_ns);
        }
        for range in &open[kept..] {
            self.begin(time_ns, range.scope, Entry::AlreadyOpen);
            if let Some(step) = range.step {
                self.event(time_ns, HostEvent::Step(step));
            }
        }
    }

    #[inline]
    pub fn begin(&mut self, time_ns: i64, scope: ScopeId, entry: Entry) {
        self.need_scope(scope);
        self.state.open.push(OpenRange { scope, step: None });
        self.emit(time_ns, HostEvent::Begin(scope, entry));
    }

    #[inline]
    pub fn end(&mut self, time_ns: i64) {
        if self.state.open.pop().is_some() {
            self.emit(time_ns, HostEvent::End);
        }
    }

    pub fn event(&mut self, time_ns: i64, event: HostEvent<'_>) {
        match event {
            HostEvent::Begin(scope, entry) => return self.begin(time_ns, scope, entry),
            HostEvent::End => return self.end(time_ns),
            HostEvent::Step(step) => match self.state.open.last_mut() {
                Some(range) => range.step = Some(step),
                None => return,
            },
            HostEvent::Mark(scope) | HostEvent::SpanStart { scope, .. } => self.need_scope(scope),
            HostEvent::Work(declaration) => self.need_scope(declaration.scope),
            HostEvent::Counter(site, _) => self.need_site(site),
            HostEvent::Arg(key, _) => self.need_string(key),
            HostEvent::Call(call) => {
                self.need_backend(call.backend);
                self.need_string(call.api);
                self.need_scope(call.scope);
                self.need_scope(call.operator.unwrap_or_default());
                self.need_origin(call.origin);
                self.state.in_call = true;
            }
            HostEvent::CallAlias(_) | HostEvent::CallStack(_) | HostEvent::CallEnd(_)
                if !self.state.in_call =>
            {
                return;
            }
            HostEvent::CallStack(stack) => self.need_stack(stack),
            HostEvent::CallEnd(_) => self.state.in_call = false,
            HostEvent::CallAlias(_) | HostEvent::SpanEnd(_) => {}
        }
        self.emit(time_ns, event);
    }

    #[inline]
    fn emit(&mut self, time_ns: i64, event: HostEvent<'_>) {
        self.state.time_ns = self.state.time_ns.max(time_ns);
        self.sink.host(self.thread, self.state.time_ns, event);
    }

    #[inline]
    fn need_scope(&mut self, id: ScopeId) {
        if !self.defined.scopes.contains(id.0) {
            self.define_lost_scope(id);
        }
    }

    #[cold]
    fn define_lost_scope(&mut self, id: ScopeId) {
        let site = placeholder_site(id);
        let name = format!("<lost scope {}>", id.0);
        self.record(Record::Site(site, Box::new(Site { name, ..Site::default() })));
        self.record(Record::Scope { id, parent: ScopeId::ROOT, site });
    }

    fn need_site(&mut self, id: SiteId) {
        if !self.defined.sites.contains(id.0) {
            let name = format!("<lost site {}>", id.0);
            self.record(Record::Site(id, Box::new(Site { name, ..Site::default() })));
        }
    }

    fn need_string(&mut self, id: StringId) {
        if !self.defined.strings.contains(id.0) {
            self.record(Record::String(id, format!("<lost name {}>", id.0)));
        }
    }

    fn need_origin(&mut self, id: Option<OriginId>) {
        if let Some(id) = id.filter(|id| !self.defined.origins.contains(id.0)) {
            self.record(Record::Origin(id, Box::default()));
        }
    }

    fn need_frame(&mut self, id: FrameId) {
        if !self.defined.frames.contains(id.0) {
            let (function, kind) = ("<lost frame>".into(), FrameKind::Library);
            self.record(Record::Frame(id, Box::new(Frame { function, kind, ..Frame::default() })));
        }
    }

    fn need_stack(&mut self, id: StackId) {
        if !self.defined.stacks.contains(id.0) {
            self.record(Record::Stack { id, parent: StackId::ROOT, frame: LOST_FRAME });
        }
    }

    #[inline]
    fn need_thread(&mut self, id: ThreadId) {
        if !self.defined.threads.contains(id.0) {
            self.record(Record::Thread(id, Thread::default()));
        }
    }

    fn need_backend(&mut self, id: BackendId) {
        if !self.defined.backends.contains(id.0) {
            self.record(Record::Backend(
                id,
                Backend { source: "unknown".into(), unavailable: None },
            ));
        }
    }

    fn need_device(&mut self, id: DeviceId) {
        if !self.defined.devices.contains(id.0) {
            // Its back end is lost with it, and a guess could join it to another's launches.
            let device =
                Device { backend: BackendId(LOST_BACKEND), ordinal: id.0, ..Device::default() };
            self.record(Record::Device(id, Box::new(device)));
        }
    }
}

/// An ID that no recorder gives to a back end.
const LOST_BACKEND: u32 = 256;
/// An ID that no recorder gives to a frame.
const LOST_FRAME: FrameId = FrameId(MAX_ID - 1);
