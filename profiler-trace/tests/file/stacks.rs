//! The records of stacks, samples and timed frames.

use std::path::Path;

use kernscope_trace::*;

use crate::{assert_holds, read, write};

const THREAD: ThreadId = ThreadId(1);

/// Never change this, or its fixture: a later version must read it whole.
fn stack_records(sink: &mut dyn Sink) {
    let frame = |function: &str, kind| {
        let (module, file) = ("train::model".into(), "src/ü.rs".into());
        Box::new(Frame { function: function.into(), module, file, line: 12, kind })
    };
    let address = |frames| Address { binary: BinaryId(2), address: 1 << 40, frames };
    let binary = Binary { path: "/srv/train".into(), build_id: "0a1b".into() };
    let parts = [StackId::ROOT, StackId(2)].map(|stack| OriginPart { stack, ..Default::default() });
    let definitions = [
        Record::Process(Box::default()),
        Record::Thread(THREAD, Thread::default()),
        Record::Backend(BackendId(0), Backend::default()),
        Record::String(StringId(0), "cuLaunchKernel".into()),
        Record::Frame(FrameId(0), frame("main", FrameKind::User)),
        Record::Frame(FrameId(1), frame("Tensor::matmul", FrameKind::Library)),
        Record::Frame(FrameId(2), frame("Vec::push", FrameKind::System)),
        Record::Binary(BinaryId(2), Box::new(binary)),
        Record::Address(FrameId(3), address(Vec::new())),
        Record::Stack { id: StackId(1), parent: StackId::ROOT, frame: FrameId(0) },
        Record::Stack { id: StackId(2), parent: StackId(1), frame: FrameId(3) },
        Record::Origin(OriginId(0), Box::new(Origin { parts: parts.into(), ..Origin::default() })),
        Record::Address(FrameId(3), address(vec![FrameId(1), FrameId(2)])),
    ];
    definitions.into_iter().for_each(|record| sink.record(record));

    sink.host(THREAD, 5, HostEvent::Call(Call::default()));
    sink.host(THREAD, 6, HostEvent::CallStack(StackId(2)));
    let (thread, scope, stack) = (THREAD, ScopeId::ROOT, StackId(2));
    for creator in [None, Some((scope, StackId(1)))] {
        sink.record(Record::Sample(Sample {
            thread,
            scope,
            stack,
            time_ns: -7,
            cpu_ns: 8,
            creator,
        }));
    }
    sink.record(Record::FrameRun(FrameRun { thread, scope, stack, start_ns: 9, duration_ns: 10 }));
}

#[test]
fn stack_records_round_trip_and_their_fixture_reads_whole() {
    assert_holds(&write(|out| stack_records(out)), stack_records);
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/v1-stacks.kscope");
    assert_holds(&std::fs::read(path).unwrap(), stack_records);
}

#[test]
fn a_sample_whose_stack_was_lost_is_kept_under_a_placeholder() {
    let sample = Sample { stack: StackId(9), ..Sample::default() };
    let lines = read(&write(|out| out.record(Record::Sample(sample))));
    assert_eq!(lines.events, [format!("{:?}", Record::Sample(sample))]);
    let defined = lines.definitions.concat();
    assert!(defined.contains("<lost frame>") && defined.contains("id: StackId(9)"), "{defined}");
}
