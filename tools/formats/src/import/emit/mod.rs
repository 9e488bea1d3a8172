//! Pushes a [`Trace`] into a sink, one process at a time, by the rules of [`Sink`].

mod autograd;
mod backward;
mod frames;
mod overlap;
mod prepare;
mod python_stack;
mod sink;
mod stack;
mod sweep;

use std::collections::BTreeMap;

use kernscope_trace::{Op, Process, Record, Sink, SyncPoint, ThreadId, cause};

use self::autograd::{CallerLog, Callers};
use self::backward::Linker;
#[cfg(feature = "nsight")]
pub(super) use self::overlap::Crossings;
pub(super) use self::prepare::prepare;
use self::sink::ProcessSink;
use self::sweep::{Relation, sweep};
use super::error::Result;
use super::model::{self, Device, Thread, Trace};

/// The threads and devices of one process.
#[derive(Default)]
struct ProcessParts<'a> {
    threads: Vec<&'a Thread>,
    devices: Vec<&'a Device>,
}

/// Emits a trace that has been through [`prepare`]. With `infer`, the ranges of autograd threads
/// are nested under the scope that called `backward`.
pub(super) fn emit(trace: &Trace, infer: bool, sink: &mut dyn Sink) -> Result<()> {
    let mut processes: BTreeMap<u64, ProcessParts<'_>> = BTreeMap::new();
    for thread in trace.threads.iter().filter(|thread| !thread.events.is_empty()) {
        processes.entry(thread.process).or_default().threads.push(thread);
    }
    // A file may describe every GPU of the machine, and hold waits for GPUs that ran nothing.
    for device in trace.devices.iter().filter(|device| !device.ops.is_empty()) {
        processes.entry(device.process).or_default().devices.push(device);
    }
    if processes.is_empty() {
        processes.insert(0, ProcessParts::default());
    }
    let earlier = trace.scope_ids.get().filter(|_| sink.wants_only_ranges());
    let wants_device_work = sink.wants_device_work() && earlier.is_none();
    let mut scope_ids = Vec::new();
    for (index, (key, parts)) in processes.iter().enumerate() {
        let mut sink = ProcessSink::new(trace, sink, earlier.map(|ids| &ids[index]));
        let (start_ns, end_ns) = parts.extent().unwrap_or_default();
        let mut process = Process { start_ns: sink.unix_ns(start_ns), ..trace.common.clone() };
        if let Some(info) = trace.processes.get(key) {
            process.pid = info.pid;
            process.name.clone_from(&info.name);
            process.rank = info.rank.or(process.rank);
        }
        sink.record(Record::Process(Box::new(process)));
        parts.emit_threads(infer, &mut sink)?;
        if wants_device_work {
            parts.emit_devices(&mut sink)?;
        }
        if index == 0 {
            for note in &trace.notes {
                sink.record(Record::Note(note.clone()));
            }
            record_loss(&mut sink, cause::DAMAGED, trace.damaged);
        }
        if !trace.incomplete {
            sink.record(Record::End { time_ns: sink.unix_ns(end_ns) });
        }
        scope_ids.push(sink.into_scope_ids());
    }
    trace.scope_ids.get_or_init(|| scope_ids);
    Ok(())
}

fn record_loss(sink: &mut ProcessSink<'_>, cause: &str, count: u64) {
    if count > 0 {
        sink.record(Record::Loss { cause: cause.into(), count });
    }
}

impl ProcessParts<'_> {
    fn extent(&self) -> Option<(i64, i64)> {
        let of_threads = self.threads.iter().filter_map(|thread| thread.extent);
        let of_devices = model::extent([], self.devices.iter().copied());
        of_threads.chain(of_devices).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
    }

    fn emit_threads(&self, infer: bool, sink: &mut ProcessSink<'_>) -> Result<()> {
        let threads = (0..).map(ThreadId).zip(&self.threads);
        for (id, thread) in threads.clone() {
            sink.record(Record::Thread(id, thread.info.clone()));
        }
        let (autograd, others): (Vec<_>, Vec<_>) =
            threads.partition(|(_, thread)| infer && thread.is_autograd);
        let (mut log, mut too_deep) = (CallerLog::default(), 0);
        let mut linker = Linker::default();
        for (id, thread) in others {
            let relation =
                if autograd.is_empty() { Relation::None } else { Relation::Caller(&mut log) };
            too_deep += sweep(sink, id, thread, relation, &mut linker)?;
        }
        let callers = Callers::new(log);
        for (id, thread) in autograd {
            too_deep += sweep(sink, id, thread, Relation::Autograd(&callers), &mut linker)?;
        }
        for run in linker.finish() {
            sink.record(Record::Backward(run));
        }
        record_loss(sink, cause::TOO_DEEP, too_deep);
        Ok(())
    }

    fn emit_devices(&self, sink: &mut ProcessSink<'_>) -> Result<()> {
        for device in &self.devices {
            for op in &device.ops {
                let op = Op {
                    device: sink.device(op.device),
                    name: sink.string(op.name),
                    time: sink.shifted(op.time),
                    origin: op.origin.map_or(Ok(None), |origin| sink.origin(origin))?,
                    ..*op
                };
                sink.record(Record::Op(op));
            }
            for sync in &device.syncs {
                let (device, time) = (sink.device(sync.device), sink.shifted(sync.time));
                sink.record(Record::Sync(SyncPoint { device, time, ..*sync }));
            }
        }
        Ok(())
    }
}
