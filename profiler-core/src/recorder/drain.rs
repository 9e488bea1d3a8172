//! Encodes the threads' queues and the inbox, and passes the chunks to the output.

use std::mem;
use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use kernscope_trace::file::Encoder;
use kernscope_trace::{DeviceId, Process, Record, Sample, StackId, cause};
use rustc_hash::{FxHashMap, FxHashSet};

use super::destination::Destination;
use super::gate::{Gate, Window};
use super::inbox::{Batch, Entry, Inbox};
use super::options::{Begin, Options, Summary};
use super::output::Outbox;
use super::parts::Parts;
use super::threads::{EventSink, ThreadReaders, thread_id};
use crate::backend::pending::PendingLaunches;
use crate::backend::{Operation, catalog};
use crate::buffer::loss;
use crate::clock::{self, TickConverter};
use crate::definitions::Defining;
use crate::lock::lock;
use crate::process;
use crate::stacks::{self, ThreadSample};
use crate::thread::Identity;

/// How often everything is drained and written, and the back ends are flushed. Together with the
/// time that those take, it bounds what a crash loses.
pub(super) const TICK: Duration = Duration::from_millis(40);

/// The most streams, or threads, that are remembered in order to define each only once.
const MAX_REMEMBERED: usize = 1 << 16;

/// Samples from this long before a recording are kept, since a process's first samples are what
/// starts its recording. A recording of chosen steps keeps none.
const EARLY_SAMPLES_NS: i64 = 2_000_000_000;

/// A drain that the recorder's threads take turns to run, until one of them takes it to finish it.
#[derive(Clone)]
pub(super) struct SharedDrain(Arc<Mutex<Option<Drain>>>);

impl SharedDrain {
    pub fn new(drain: Drain) -> Self {
        Self(Arc::new(Mutex::new(Some(drain))))
    }

    pub fn with<R>(&self, work: impl FnOnce(&mut Drain) -> R) -> Option<R> {
        lock(&self.0).as_mut().map(work)
    }

    pub fn take(&self) -> Option<Drain> {
        lock(&self.0).take()
    }
}

pub(super) struct Drain {
    gate: Gate,
    inbox: Arc<Inbox>,
    outbox: Outbox,
    checkpoints: bool,
    /// Whether the gate opens at a step, and not as soon as it can.
    by_steps: bool,
    /// Those who are waiting for the output to be up to date.
    flush_requests: Vec<Sender<()>>,
    /// The first record, until the gate opens and it is written.
    unwritten_process: Option<Process>,
    to: Destination,
    threads: ThreadReaders,
    converter: TickConverter,
    /// Empty between passes. It is kept for its capacity.
    batch: Batch,
    last_flush: Instant,
    parts: Parts,
    named: Named,
    losses: FxHashMap<String, u64>,
}

/// The streams, and the threads of memory records and samples, that the current part has named.
#[derive(Default)]
struct Named {
    streams: FxHashSet<(DeviceId, u64)>,
    threads: FxHashSet<u64>,
}

impl Drain {
    pub fn new(gate: Gate, inbox: Arc<Inbox>, outbox: Outbox, options: &Options) -> Self {
        let mut converter = TickConverter::new();
        // An earlier recording may have left counts behind as it stopped.
        loss::take().for_each(drop);
        let to = Destination {
            out: Defining::new(Encoder::default()),
            launches: Default::default(),
            open_ns: 0,
            scale: converter.advance(),
        };
        Self {
            gate,
            inbox,
            parts: Parts::new(outbox.parts),
            outbox,
            checkpoints: options.checkpoints,
            by_steps: matches!(options.begin, Begin::Steps(_)),
            flush_requests: Vec::new(),
            unwritten_process: Some(process::describe()),
            to,
            threads: ThreadReaders::new(),
            converter,
            batch: Batch::default(),
            last_flush: Instant::now(),
            named: Named::default(),
            losses: Default::default(),
        }
    }

    /// Does a round of work. While the output is stalled it does none, so that the buffers fill
    /// and memory stays bounded.
    pub fn tick(&mut self) {
        if self.outbox.is_full() {
            return;
        }
        let urgent = self.unwritten_process.is_some() || !self.flush_requests.is_empty();
        self.pass();
        if urgent || self.last_flush.elapsed() >= TICK / 2 {
            self.end_chunk();
        }
        send_chunks(&mut self.to, &self.outbox);
        for done in self.flush_requests.drain(..) {
            self.outbox.notify_when_written(done);
        }
    }

    /// Sends `done` a message once the output has everything that was reported before this call.
    pub fn notify_when_written(&mut self, done: Sender<()>) {
        self.flush_requests.push(done);
        self.tick();
    }

    /// Passes everything to the output, even if that is stalled.
    pub fn write_all(&mut self) {
        self.pass();
        self.end_chunk();
        send_chunks(&mut self.to, &self.outbox);
    }

    pub fn pending(&self) -> &PendingLaunches {
        &self.to.launches.pending
    }

    /// Ends the trace, and waits for the output. The gate must have closed.
    pub fn finish(mut self, stall_timeout: Duration) -> Summary {
        let Window { open_ns, close_ns } = self.gate.window();
        let close_ns = close_ns.unwrap_or_default();
        if open_ns.is_none() {
            self.begin(close_ns);
            self.inbox.note("Recording stopped before the first step that it was to record.");
        }
        self.pass();
        let time_ns = close_ns.max(self.threads.latest_ns());
        self.to.out.record(Record::End { time_ns });
        self.end_chunk();
        send_chunks(&mut self.to, &self.outbox);
        let unfinished = self.pending().unfinished();
        let backends = catalog::backend_ids().map(catalog::describe_backend).collect();
        let (unwritten, error) = self.outbox.finish(stall_timeout);
        if unwritten > 0 {
            self.losses.insert(cause::WRITE_FAILED.into(), unwritten);
        }
        let (losses, next_part) = (self.losses.into_iter().collect(), self.to.out.sink.next_part());
        Summary { losses, backends, unfinished, next_part, error }
    }

    /// Begins the trace, unless it has begun.
    fn begin(&mut self, start_ns: i64) {
        if let Some(process) = self.unwritten_process.take() {
            self.to.open_ns = start_ns;
            self.parts.begin(Process { start_ns, ..process }, &mut self.to);
        }
    }

    /// Encodes everything that has been reported. Before the gate opens, it discards it.
    fn pass(&mut self) {
        // The sampler reports its losses to the inbox, so it goes before that.
        let takes_samples = self.by_steps || self.gate.window().open_ns.is_some();
        let samples: Vec<_> =
            std::iter::from_fn(|| takes_samples.then(stacks::next_sample)?).collect();
        // Operations are taken first and handled last, so that each comes after its launch.
        let mut batch = mem::take(&mut self.batch);
        self.inbox.swap(&mut batch);
        let window = self.gate.window();
        self.to.scale = self.converter.advance();
        if let Some(open_ns) = window.open_ns {
            self.begin(open_ns);
        }
        if self.unwritten_process.is_none() {
            for statement in self.inbox.take_statements() {
                self.parts.remember(&statement);
                self.to.out.record(statement);
            }
            let reading_from_ns = clock::now_ns();
            self.threads.read(&self.gate, &mut self.to, |to, threads| {
                if self.parts.rotate_if_full(to, threads) {
                    self.named = Named::default();
                }
                send_chunks(to, &self.outbox);
            });
            for entry in batch.entries.drain(..) {
                self.encode(entry, window);
                if self.parts.rotate_if_full(&mut self.to, &self.threads) {
                    self.named = Named::default();
                }
            }
            for sample in samples {
                self.encode_sample(&sample, window);
                if self.parts.rotate_if_full(&mut self.to, &self.threads) {
                    self.named = Named::default();
                }
            }
            self.parts.set_encoded_until(window.close_ns.unwrap_or(reading_from_ns));
            for (backend, count) in batch.dropped.drain() {
                self.to.launches.pending.lost(backend, count);
            }
            for (cause, count) in loss::take() {
                self.encode_loss(cause.into(), count);
            }
        }
        batch.entries.clear();
        batch.dropped.clear();
        self.batch = batch;
    }

    fn encode(&mut self, entry: Entry, window: Window) {
        match entry {
            Entry::Operation(backend, operation) => {
                if self.to.launches.accept(backend, &operation.op, window) {
                    self.encode_operation(operation);
                }
            }
            Entry::Sync(point) => self.to.out.record(Record::Sync(point)),
            Entry::Memory(mut memory, identity) => {
                if insert_bounded(&mut self.named.threads, identity.serial) {
                    self.to.define_thread(identity);
                }
                memory.thread = Some(thread_id(identity));
                self.to.out.record(Record::Memory(memory));
            }
            Entry::Counter(sample) => self.to.out.record(Record::Counter(sample)),
            Entry::Held(key) => self.to.launches.pending.hold(key),
            Entry::Released(key) => _ = self.to.launches.pending.remove(key),
            Entry::Loss { backend, cause, count } => {
                self.to.launches.pending.lost(backend, count);
                self.encode_loss(cause, count);
            }
        }
    }

    fn encode_operation(&mut self, Operation { op, stream_name, .. }: Operation) {
        let (device, stream) = (op.device, op.stream);
        if let Some(name) = stream_name
            && insert_bounded(&mut self.named.streams, (device, stream))
        {
            self.to.out.record(Record::Stream { device, stream, name: name.to_string() });
        }
        self.to.out.record(Record::Op(op));
    }

    fn encode_sample(&mut self, sample: &ThreadSample, window: Window) {
        let ThreadSample { serial, os_id, name, time_ns, cpu_ns, scope, stack, .. } = *sample;
        let is_stale = time_ns < self.to.open_ns - if self.by_steps { 0 } else { EARLY_SAMPLES_NS };
        if is_stale || window.close_ns.is_some_and(|close_ns| time_ns > close_ns) {
            return;
        }
        let identity = Identity { serial, os_id, name };
        if insert_bounded(&mut self.named.threads, serial) {
            self.to.define_thread(identity);
        }
        let is_known = sample.creator_stack != StackId::ROOT;
        let creator = is_known.then_some((sample.creator_scope, sample.creator_stack));
        let thread = thread_id(identity);
        self.to.out.record(Record::Sample(Sample {
            thread,
            scope,
            stack,
            time_ns,
            cpu_ns,
            creator,
        }));
    }

    fn encode_loss(&mut self, cause: String, count: u64) {
        let total = self.losses.entry(cause.clone()).or_default();
        *total = total.saturating_add(count);
        self.to.out.record(Record::Loss { cause, count });
    }

    /// Ends the encoder's current chunk, however short it is.
    fn end_chunk(&mut self) {
        if self.checkpoints {
            self.to.out.sink.checkpoint();
        }
        self.to.out.sink.flush();
        self.last_flush = Instant::now();
    }
}

/// Passes the encoder's finished chunks to the output.
fn send_chunks(from: &mut Destination, outbox: &Outbox) {
    while let Some(chunk) = from.out.sink.pop() {
        outbox.send(chunk);
    }
}

/// Adds `item` to a set that is emptied when it is full, and returns whether the item is new.
fn insert_bounded<T: std::hash::Hash + Eq>(seen: &mut FxHashSet<T>, item: T) -> bool {
    if seen.len() == MAX_REMEMBERED {
        seen.clear();
    }
    seen.insert(item)
}
