//! A made-up training run, whose every time can be worked out by hand.

use std::fs::File;
use std::io::BufWriter;
use std::path::Path;

use kernscope_trace::file::Writer;
use kernscope_trace::*;

/// The name of a scope and of its kernel. A page that took it for markup would show an image.
pub const MARKUP: &str = "</script><img src=x><!-- /*DATA*/ &amp;";

const EPOCH_NS: i64 = 1_790_000_000_000_000_000;
const STRINGS: [&str; 7] = [
    "cuLaunchKernel",
    "_ZN5model7softmaxEPfi",
    "sgemm_128x64",
    MARKUP,
    "batch",
    "cuMemcpyHtoDAsync",
    "Memcpy HtoD",
];
/// Each scope's parent, name, colour and line. The first is scope 1.
const SCOPES: [(u32, &str, u32, u32); 4] = [
    (0, "train", 0x4682B4, 10),
    (1, "attention", 0x008000, 42),
    (1, "mlp", 0xFFA500, 77),
    (1, MARKUP, 0x800080, 99),
];

/// Each thread drives a stream of its own through steps of 30 µs:
///
/// | Scope | Launches, 5 µs apart from 1 µs on |
/// |---|---|
/// | `train` | a copy of 4096 bytes |
/// | `train/attention` | `sgemm_128x64`, `model::softmax` |
/// | `train/mlp` | `sgemm_128x64` |
/// | `train/`[`MARKUP`] | [`MARKUP`] |
///
/// A launch takes 2 µs, and its operation starts 3 µs after that and runs for
/// [`Training::duration_ns`]. Correlation IDs count from 1001.
#[derive(Debug, Clone, Copy)]
pub struct Training {
    /// Of each thread.
    pub steps: u64,
    /// And as many streams.
    pub threads: u32,
    /// The process's.
    pub rank: u32,
}

impl Training {
    /// The ranges, launches and operations in one step of one thread.
    pub const EVENTS_A_STEP: u64 = 4 + 5 + 5;

    /// One thread of rank 0.
    pub fn of(steps: u64) -> Self {
        Self { steps, threads: 1, rank: 0 }
    }

    /// How long the operation with this ID runs.
    pub fn duration_ns(correlation: u64) -> u64 {
        500 + correlation * 37 % 1000
    }

    /// Writes it as a `.kscope` file.
    pub fn write(&self, path: &Path) {
        let mut writer = Writer::new(BufWriter::new(File::create(path).expect("a file to write")));
        self.read(&mut writer).expect("a made-up trace is readable");
        writer.finish().expect("room for the trace");
    }

    fn define(&self, sink: &mut dyn Sink) {
        let (name, rank) = ("train".into(), Some(self.rank));
        let process = Process { name, rank, start_ns: EPOCH_NS, ..Process::default() };
        sink.record(Record::Process(process.into()));
        for (id, text) in (0..).zip(STRINGS) {
            sink.record(Record::String(StringId(id), text.into()));
        }
        for (id, (parent, name, color, line)) in (1..).zip(SCOPES) {
            let (name, color, file) = (name.into(), Some(color), "src/model.rs".into());
            let site = Site { name, color, file, line, ..Site::default() };
            sink.record(Record::Site(SiteId(id), site.into()));
            sink.record(Record::Scope {
                id: ScopeId(id),
                parent: ScopeId(parent),
                site: SiteId(id),
            });
        }
        let backend = Backend { source: "cupti".into(), unavailable: None };
        sink.record(Record::Backend(BackendId(0), backend));
        sink.record(Record::Device(DeviceId(0), Box::default()));
        for id in 0..self.threads {
            let thread = Thread { os_id: 100 + u64::from(id), name: format!("worker-{id}") };
            sink.record(Record::Thread(ThreadId(id), thread));
        }
    }
}

impl Source for Training {
    fn read(&self, sink: &mut dyn Sink) -> Result<(), SourceError> {
        self.define(sink);
        let mut run = Run { sink, thread: ThreadId(0), now_ns: 0, correlation: 1000 };
        for step in 0..self.steps {
            for thread in 0..self.threads {
                (run.thread, run.now_ns) = (ThreadId(thread), EPOCH_NS + step as i64 * 30_000);
                run.step(step);
            }
        }
        sink.record(Record::End { time_ns: EPOCH_NS + self.steps as i64 * 30_000 });
        Ok(())
    }
}

struct Run<'a> {
    sink: &'a mut dyn Sink,
    thread: ThreadId,
    now_ns: i64,
    correlation: u64,
}

impl Run<'_> {
    fn step(&mut self, number: u64) {
        self.event(0, HostEvent::Begin(ScopeId(1), Entry::Call));
        self.event(0, HostEvent::Step(number));
        self.event(1000, HostEvent::Arg(StringId(4), Value::Uint(32 + number)));
        let (direction, host_memory) = (Direction::HostToDevice, HostMemory::Pinned);
        self.launch(1, 6, OpKind::Copy { bytes: 4096, direction, host_memory, peer: None });
        for (scope, kernels) in [(2, &[2, 1][..]), (3, &[2]), (4, &[3])] {
            self.event(0, HostEvent::Begin(ScopeId(scope), Entry::Call));
            kernels.iter().for_each(|&name| self.launch(scope, name, OpKind::default()));
            self.event(0, HostEvent::End);
        }
        self.event(0, HostEvent::End);
    }

    /// Records `event` now, and lets time pass.
    fn event(&mut self, then_ns: i64, event: HostEvent<'_>) {
        self.sink.host(self.thread, self.now_ns, event);
        self.now_ns += then_ns;
    }

    fn launch(&mut self, scope: u32, name: u32, kind: OpKind) {
        self.correlation += 1;
        let (correlation, start_ns) = (self.correlation, self.now_ns + 5000);
        let (api, call_kind) =
            if kind == OpKind::default() { (0, CallKind::Kernel) } else { (5, CallKind::Copy) };
        let (api, scope) = (StringId(api), ScopeId(scope));
        let call = Call { correlation, api, kind: call_kind, scope, ..Call::default() };
        self.event(2000, HostEvent::Call(call));
        self.event(3000, HostEvent::CallEnd(Outcome::Done));
        let duration_ns = Training::duration_ns(correlation);
        self.sink.record(Record::Op(Op {
            stream: 7 + u64::from(self.thread.0),
            correlation: Some(correlation),
            name: StringId(name),
            kind,
            time: Some(DeviceTime { start_ns, duration_ns, shift_ns: 0 }),
            ..Op::default()
        }));
    }
}
