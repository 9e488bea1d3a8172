//! Traces that are written out by hand, with times in nanoseconds from their start.

use std::collections::HashMap;
use std::path::Path;

use kernscope_trace::*;

pub const EPOCH_NS: i64 = 1_750_000_000_123_456_789;
pub const GPU: u32 = 0;
/// A device of another back end, with the GPU's ordinal.
pub const CPU: u32 = 1;

enum Line {
    Record(Record),
    Host(ThreadId, i64, HostEvent<'static>),
}

#[derive(Default)]
pub struct Script {
    lines: Vec<Line>,
    strings: HashMap<String, StringId>,
    scopes: u32,
    pub thread: u32,
}

impl Source for Script {
    fn read(&self, sink: &mut dyn Sink) -> Result<(), SourceError> {
        for line in &self.lines {
            match line {
                Line::Record(record) => sink.record(record.clone()),
                Line::Host(thread, time_ns, event) => sink.host(*thread, *time_ns, *event),
            }
        }
        Ok(())
    }
}

impl Script {
    /// A process with two threads and two devices. All processes have one `pid`, as in containers.
    pub fn new(rank: Option<u32>) -> Self {
        let mut script = Self::default();
        let process = Process {
            pid: 1,
            name: "train".into(),
            rank,
            start_ns: EPOCH_NS,
            ..Process::default()
        };
        script.record(Record::Process(process.into()));
        for (id, (thread, source)) in (0..).zip([("main", "cupti"), ("worker", "host")]) {
            script.record(Record::Thread(
                ThreadId(id),
                Thread { os_id: 1 + u64::from(id), name: thread.into() },
            ));
            script.record(Record::Backend(
                BackendId(id),
                Backend { source: source.into(), unavailable: None },
            ));
            script.record(Record::Device(
                DeviceId(id),
                Device { backend: BackendId(id), ..Device::default() }.into(),
            ));
        }
        script
    }

    pub fn save(&self, path: &Path) {
        let mut writer = file::Writer::new(std::fs::File::create(path).unwrap());
        self.read(&mut writer).unwrap();
        writer.finish().unwrap();
    }

    pub fn record(&mut self, record: Record) {
        self.lines.push(Line::Record(record));
    }

    pub fn host(&mut self, at: i64, event: HostEvent<'static>) {
        self.lines.push(Line::Host(ThreadId(self.thread), EPOCH_NS + at, event));
    }

    pub fn string(&mut self, text: &str) -> StringId {
        let next = StringId(self.strings.len() as u32);
        let id = *self.strings.entry(text.into()).or_insert(next);
        if id == next {
            self.record(Record::String(id, text.into()));
        }
        id
    }

    pub fn scope(&mut self, parent: ScopeId, name: &str) -> ScopeId {
        self.scopes += 1;
        let (id, site) = (ScopeId(self.scopes), SiteId(self.scopes));
        let defined =
            Site { name: name.into(), file: "src/model.rs".into(), line: id.0, ..Site::default() };
        self.record(Record::Site(site, defined.into()));
        self.record(Record::Scope { id, parent, site });
        id
    }

    pub fn begin(&mut self, at: i64, scope: ScopeId) {
        self.host(at, HostEvent::Begin(scope, Entry::Call));
    }

    pub fn end(&mut self, at: i64) {
        self.host(at, HostEvent::End);
    }

    /// A call that takes 5 ns.
    pub fn launch(&mut self, at: i64, device: u32, correlation: u64, scope: ScopeId) {
        let (backend, api) = (BackendId(device), self.string("cuLaunchKernel"));
        let call =
            Call { backend, correlation, api, kind: CallKind::Kernel, scope, ..Call::default() };
        self.host(at, HostEvent::Call(call));
        self.host(at + 5, HostEvent::CallEnd(Outcome::Done));
    }

    /// A kernel on stream 7, not yet recorded.
    pub fn kernel(&mut self, name: &str, correlation: u64, at: i64, duration_ns: u64) -> Op {
        let time = Some(DeviceTime { start_ns: EPOCH_NS + at, duration_ns, shift_ns: 0 });
        let kind = OpKind::Kernel(Shape {
            grid: [4, 2, 1],
            block: [32, 1, 1],
            registers: 24,
            shared_bytes: 0,
        });
        Op {
            stream: 7,
            correlation: Some(correlation),
            name: self.string(name),
            kind,
            time,
            ..Op::default()
        }
    }

    pub fn run(&mut self, name: &str, correlation: u64, at: i64, duration_ns: u64) {
        let op = self.kernel(name, correlation, at, duration_ns);
        self.record(Record::Op(op));
    }

    pub fn finish(mut self, at: i64) -> Self {
        self.record(Record::End { time_ns: EPOCH_NS + at });
        self
    }
}

/// Steps 7 and 8, with all that is hard to lay out. Rank 1's collective is the shorter.
pub fn awkward(rank: u32) -> Script {
    let mut s = Script::new(Some(rank));
    let train = s.scope(ScopeId::ROOT, "train");
    let model = s.scope(train, "model");
    let up = s.scope(model, "Mlp::up");
    let (tick, fetch) = (s.scope(train, "tick"), s.scope(train, "fetch"));
    let (built, tail) = (s.scope(ScopeId::ROOT, "fused"), s.scope(ScopeId::ROOT, "tail"));
    let parts = vec![OriginPart { scope: built, ..OriginPart::default() }];
    s.record(Record::Origin(
        OriginId(0),
        Origin { program: "graph".into(), op: "dot".into(), parts, ..Origin::default() }.into(),
    ));
    let (step_key, loss_key) = (s.string("step"), s.string("loss"));

    for (step, t, id) in [(7, 100, 10), (8, 1100, 20)] {
        s.thread = 0;
        s.begin(t, train);
        s.host(t, HostEvent::Step(step));
        // Two ranges with the same start and end, and a key that we use too.
        s.begin(t + 10, model);
        s.begin(t + 10, up);
        s.host(t + 10, HostEvent::Arg(step_key, Value::Int(-3)));
        s.launch(t + 10, GPU, id, up);
        s.launch(t + 20, GPU, id + 1, up);
        s.end(t + 50);
        s.end(t + 50);
        s.host(t + 60, HostEvent::Mark(tick));
        s.host(t + 60, HostEvent::Arg(loss_key, Value::Float(f64::NAN)));
        s.host(t + 70, HostEvent::SpanStart { id, scope: fetch, kind: SpanKind::Future });
        for launch in 2..6 {
            s.launch(t + 80 + 10 * launch as i64, GPU, id + launch, train);
        }
        s.end(t + 900);

        // A handed-over scope, on a back end whose IDs collide with the GPU's.
        s.thread = 1;
        s.host(t + 200, HostEvent::Begin(up, Entry::Resume));
        s.launch(t + 210, CPU, id, up);
        s.end(t + 300);
        s.host(t + 950, HostEvent::SpanEnd(id));
        let on_cpu = Op { device: DeviceId(CPU), ..s.kernel("softmax", id, t + 220, 31) };
        s.record(Record::Op(on_cpu));

        // Kernels that overlap on one stream, within a scope and across its end.
        s.run("_Z4gemmPf", id, t + 100, 101);
        s.run("bias", id + 1, t + 180, 53);
        // One launch with an envelope and two operations.
        let envelope = Op { kind: OpKind::Envelope, ..s.kernel("graph", id + 2, t + 220, 100) };
        s.record(Record::Op(envelope));
        for (at, duration_ns) in [(t + 225, 41), (t + 266, 0)] {
            let node =
                Op { origin: Some(OriginId(0)), ..s.kernel("node", id + 2, at, duration_ns) };
            s.record(Record::Op(node));
        }
        let (direction, host_memory) = (Direction::HostToDevice, HostMemory::Pageable);
        let kind = OpKind::Copy { bytes: 4096, direction, host_memory, peer: None };
        let copy = Op { kind, ..s.kernel("Memcpy HtoD (Pageable -> Device)", id + 3, t + 400, 17) };
        s.record(Record::Op(copy));
        let untimed = Op { time: None, ..s.kernel("untimed", id + 4, 0, 0) };
        s.record(Record::Op(untimed));
        s.run("ncclDevKernel_AllReduce", id + 5, t + 500, 300 - 200 * u64::from(rank));
    }
    let early = Op { kind: OpKind::Memset { bytes: 64 }, ..s.kernel("Memset", 1, 20, 7) };
    s.record(Record::Op(early));
    for (at, action, address, bytes) in [
        (120, MemoryAction::Allocate, 1, 1000),
        (130, MemoryAction::Allocate, 2, 500),
        (1120, MemoryAction::Free, 1, 0),
    ] {
        let (time_ns, device) = (EPOCH_NS + at, Some(DeviceId(GPU)));
        s.record(Record::Memory(Memory {
            time_ns,
            device,
            action,
            address,
            bytes,
            scope: up,
            ..Memory::default()
        }));
    }
    s.thread = 0;
    s.begin(2100, tail);
    s.finish(2200)
}

/// Rank 3, which ran one kernel, lost 12 records and has no clean end.
pub fn lossy() -> Script {
    let mut script = Script::new(Some(3));
    script.run("gemm", 1, 10, 10);
    script.record(Record::Loss { cause: "device_queue_full".into(), count: 12 });
    script
}

/// A kernel, launched from within two scopes.
pub fn nested([outer, inner, kernel]: [&str; 3]) -> Script {
    let mut script = Script::new(None);
    let outer = script.scope(ScopeId::ROOT, outer);
    let inner = script.scope(outer, inner);
    script.begin(10, outer);
    script.begin(20, inner);
    script.launch(30, GPU, 1, inner);
    script.end(40);
    script.end(50);
    script.run(kernel, 1, 60, 10);
    script.finish(100)
}

/// More names than Perfetto's writer remembers at once.
pub fn many_names() -> Script {
    let mut script = Script::new(None);
    (0..66_000).for_each(|index| script.run(&format!("k{index}"), 0, index, 1));
    script.finish(66_000)
}
