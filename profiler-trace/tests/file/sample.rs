//! One of each record that format 1 has.

use kernscope_trace::*;

pub fn definitions(sink: &mut dyn Sink, name: &str) {
    let text = |field: &str| format!("{field} {name}");
    let process = Process {
        pid: 11,
        name: text("program"),
        host: text("host"),
        rank: Some(3),
        local_rank: None,
        world_size: Some(8),
        start_ns: -5,
        producer: text("producer"),
        clock: text("clock"),
        imported: false,
        annotations_off: true,
        ..Process::default()
    };
    let site = Site {
        name: name.into(),
        index: Some(text("index")),
        color: Some(0x76B900),
        domain: text("domain"),
        category: text("category"),
        module: text("module"),
        file: text("file"),
        line: 12,
        kind: SiteKind::User,
    };
    let part = OriginPart {
        scope: ScopeId(2),
        file: text("file"),
        line: 13,
        tag: text("tag"),
        ..OriginPart::default()
    };
    let origin = Origin {
        program: text("program"),
        op: text("op"),
        parts: vec![part, OriginPart::default()],
        work: Vec::new(),
    };
    let device = Device {
        backend: BackendId(1),
        ordinal: 14,
        name: text("device"),
        memory_bytes: Some(15),
        properties: vec![(text("key"), text("value"))],
    };
    let records = [
        Record::Process(process.into()),
        Record::String(StringId(4), name.into()),
        Record::Site(SiteId(1), site.into()),
        Record::Site(SiteId(2), Site { kind: SiteKind::Operator, ..Site::default() }.into()),
        Record::Scope { id: ScopeId(1), parent: ScopeId::ROOT, site: SiteId(1) },
        Record::Scope { id: ScopeId(2), parent: ScopeId(1), site: SiteId(1) },
        Record::Scope { id: ScopeId(3), parent: ScopeId(1), site: SiteId(2) },
        Record::Origin(OriginId(5), origin.into()),
        Record::Thread(ThreadId(1), Thread { os_id: 16, name: text("thread") }),
        Record::Thread(ThreadId(2), Thread::default()),
        Record::Backend(
            BackendId(1),
            Backend { source: text("source"), unavailable: Some(text("why")) },
        ),
        Record::Device(DeviceId(6), device.into()),
        Record::Stream { device: DeviceId(6), stream: 7, name: text("stream") },
        Record::ClockOffset { offset_ns: -17, error_ns: 18 },
        Record::Note(text("note")),
    ];
    records.into_iter().for_each(|record| sink.record(record));
}

pub fn everything(sink: &mut dyn Sink, name: &str, number: u64) {
    definitions(sink, name);
    host_events(sink, name, number);
    device_records(sink, number);
    sink.record(Record::Loss { cause: name.into(), count: number });
    sink.record(Record::End { time_ns: number as i64 });
}

fn host_events(sink: &mut dyn Sink, name: &str, number: u64) {
    let call = Call {
        backend: BackendId(1),
        correlation: number,
        api: StringId(4),
        kind: CallKind::Program,
        scope: ScopeId(2),
        operator: Some(ScopeId(3)),
        origin: Some(OriginId(5)),
    };
    let values = [
        Value::Int(number as i64),
        Value::Uint(number),
        Value::Float(-0.5),
        Value::Bool(true),
        Value::Text(name),
    ];
    let events = [
        HostEvent::Begin(ScopeId(1), Entry::AlreadyOpen),
        HostEvent::Step(number),
        HostEvent::Begin(ScopeId(2), Entry::Call),
        HostEvent::Begin(ScopeId(1), Entry::Resume),
        HostEvent::SpanStart { id: number, scope: ScopeId(2), kind: SpanKind::Future },
        HostEvent::Call(call),
        HostEvent::CallAlias(!number),
        HostEvent::CallEnd(Outcome::Captured),
        HostEvent::SpanEnd(number),
        HostEvent::End,
        HostEvent::Mark(ScopeId(2)),
    ];
    let events = events.into_iter().chain(values.map(|value| HostEvent::Arg(StringId(4), value)));
    for (at, event) in (0..).zip(events) {
        // The threads take turns, in pairs of events.
        sink.host(ThreadId(1), (number as i64).saturating_add(at * at * 100), event);
        if at % 2 == 1 {
            sink.host(
                ThreadId(2),
                if at < 8 { i64::MIN } else { i64::MAX },
                HostEvent::Mark(ScopeId(1)),
            );
        }
    }
}

fn device_records(sink: &mut dyn Sink, number: u64) {
    let (device, thread) = (DeviceId(6), ThreadId(1));
    let time = Some(DeviceTime { start_ns: number as i64, duration_ns: !number, shift_ns: -19 });
    let kinds = [
        OpKind::Kernel(Shape {
            grid: [1, 2, 3],
            block: [4, 5, 6],
            registers: 7,
            shared_bytes: u32::MAX,
        }),
        OpKind::Copy {
            bytes: number,
            direction: Direction::Peer,
            host_memory: HostMemory::Pinned,
            peer: Some(1),
        },
        OpKind::Memset { bytes: 20 },
        OpKind::Envelope,
    ];
    for kind in kinds {
        let bare = Op { device, stream: 7, name: StringId(4), kind, ..Op::default() };
        sink.record(Record::Op(Op {
            correlation: Some(number),
            time,
            origin: Some(OriginId(5)),
            ..bare
        }));
        sink.record(Record::Op(bare));
    }
    let (kind, waits_for) = (SyncKind::StreamWaitEvent, Some((8, number)));
    sink.record(Record::Sync(SyncPoint {
        device,
        stream: Some(7),
        correlation: 21,
        kind,
        event: Some(22),
        waits_for,
        time,
    }));
    sink.record(Record::Memory(Memory {
        time_ns: 23,
        thread: Some(thread),
        scope: ScopeId(2),
        device: Some(device),
        action: MemoryAction::Failed,
        address: number,
        bytes: 24,
        in_use: Some(25),
    }));
    sink.record(Record::Operator(Operator {
        thread,
        scope: ScopeId(3),
        start_ns: 26,
        duration_ns: 27,
        arguments: None,
    }));
}
