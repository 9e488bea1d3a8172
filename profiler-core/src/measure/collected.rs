//! The result of one `measure` call, before it is joined.

use kernscope_trace::{Call, Declaration, HostEvent, Op, Outcome, Record, Sink, Thread, ThreadId};

use crate::definitions::Defining;

const THREAD: ThreadId = ThreadId(0);

/// A small trace of a call's launches, their kernels and its declared work. It refers to none of the process's tables.
#[derive(Default)]
pub struct Collected {
    /// The kernels, and the definitions of all that they and the launches refer to.
    pub(super) records: Vec<Record>,
    /// In order.
    pub(super) launches: Vec<Call>,
    pub(super) declarations: Vec<Declaration>,
}

impl Collected {
    /// Each of `kernels` must have its launch's own correlation ID, and not an alias.
    pub(super) fn new(
        launches: Vec<Call>,
        kernels: Vec<Op>,
        declarations: Vec<Declaration>,
    ) -> Self {
        let mut out = Defining::new(RecordList(Vec::new()));
        for launch in &launches {
            out.call(launch);
        }
        for declaration in &declarations {
            out.scope(declaration.scope);
        }
        for kernel in kernels {
            out.record(Record::Op(kernel));
        }
        Self { records: out.sink.0, launches, declarations }
    }

    /// Pushes the trace into `sink`. Launch `n` is at time `n`.
    pub fn replay(self, sink: &mut dyn Sink) {
        sink.record(Record::Process(Box::default()));
        sink.record(Record::Thread(THREAD, Thread::default()));
        for record in self.records {
            sink.record(record);
        }
        for declaration in self.declarations {
            sink.host(THREAD, 0, HostEvent::Work(declaration));
        }
        for (order, launch) in (0..).zip(self.launches) {
            sink.host(THREAD, order, HostEvent::Call(launch));
            sink.host(THREAD, order, HostEvent::CallEnd(Outcome::Done));
        }
    }
}

struct RecordList(Vec<Record>);

impl Sink for RecordList {
    fn record(&mut self, record: Record) {
        self.0.push(record);
    }

    fn host(&mut self, _: ThreadId, _: i64, _: HostEvent<'_>) {}
}
