//! [`Training`] with the records that it lacks.

use kernscope_trace::*;

use crate::Training;

/// The names of its functions. Each after the first is called from `main`.
const FUNCTIONS: [&str; 3] = ["main", "upload", "Model::forward"];
const ORPHAN: StringId = StringId(100);
const LOSS: StringId = StringId(101);
const NO_UNIT: StringId = StringId(102);

/// A run on an A100, to which these are added:
///
/// - The copies are launched from `main/upload`, and the kernels from `main/Model::forward`.
/// - Each call of `attention` declares 20 MFLOP and 1 MB, and each of `mlp` 1 MFLOP and 1 MB.
/// - The counter `loss` is `steps - n` from the start of step `n`.
/// - A kernel named `orphan` runs at the end, and has no launch.
#[derive(Debug, Clone, Copy)]
pub struct Enriched(pub Training);

impl Source for Enriched {
    fn read(&self, sink: &mut dyn Sink) -> Result<(), SourceError> {
        self.0.read(&mut Enricher { sink, steps: self.0.steps })
    }
}

struct Enricher<'a> {
    sink: &'a mut dyn Sink,
    steps: u64,
}

impl Enricher<'_> {
    fn define(&mut self, id: DeviceId) {
        let properties = [
            ("compute_capability", "8.0"),
            ("multiprocessors", "108"),
            ("clock_khz", "1410000"),
            ("memory_clock_khz", "1215000"),
            ("memory_bus_bits", "5120"),
        ];
        let properties = properties.map(|(key, value)| (key.into(), value.into())).into();
        let device = Device { name: "A100".into(), properties, ..Device::default() };
        self.sink.record(Record::Device(id, device.into()));
        for (id, text) in [(ORPHAN, "orphan"), (LOSS, "loss"), (NO_UNIT, "")] {
            self.sink.record(Record::String(id, text.into()));
        }
        for (id, function) in (1..).zip(FUNCTIONS) {
            let frame =
                Frame { function: function.into(), kind: FrameKind::User, ..Frame::default() };
            self.sink.record(Record::Frame(FrameId(id), frame.into()));
            let parent = StackId((id > 1).into());
            self.sink.record(Record::Stack { id: StackId(id), parent, frame: FrameId(id) });
        }
    }
}

impl Sink for Enricher<'_> {
    fn record(&mut self, record: Record) {
        match record {
            Record::Device(id, _) => self.define(id),
            Record::End { time_ns } => {
                let time =
                    Some(DeviceTime { start_ns: time_ns - 1000, duration_ns: 500, shift_ns: 0 });
                self.sink.record(Record::Op(Op { stream: 7, name: ORPHAN, time, ..Op::default() }));
                self.sink.record(record);
            }
            _ => self.sink.record(record),
        }
    }

    fn host(&mut self, thread: ThreadId, time_ns: i64, event: HostEvent<'_>) {
        self.sink.host(thread, time_ns, event);
        match event {
            HostEvent::Call(call) => {
                let stack = StackId(if call.kind == CallKind::Copy { 2 } else { 3 });
                self.sink.host(thread, time_ns, HostEvent::CallStack(stack));
            }
            HostEvent::Begin(scope @ ScopeId(2 | 3), _) => {
                let flops = if scope == ScopeId(2) { 20_000_000 } else { 1_000_000 };
                let work = Work::new([Some(flops), Some(1_000_000), None], DataType::F32);
                let declaration = Declaration { work, scope, withdrawn: false };
                self.sink.host(thread, time_ns, HostEvent::Work(declaration));
            }
            HostEvent::Step(number) => {
                let value = (self.steps - number) as f64;
                let sample =
                    CounterSample { time_ns, name: LOSS, unit: NO_UNIT, device: None, value };
                self.sink.record(Record::Counter(sample));
            }
            _ => {}
        }
    }
}
