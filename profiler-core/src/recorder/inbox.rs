//! The recorder's subscriber: a bounded queue of what back ends report, until the drain takes it.

use std::mem;
use std::sync::Mutex;

use kernscope_trace::{BackendId, CounterSample, Memory, Record, SyncPoint};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::backend::pending::LaunchKey;
use crate::backend::subscribers::{Event, Subscriber};
use crate::backend::{Operation, catalog};
use crate::buffer::loss::Loss;
use crate::buffer::pool;
use crate::lock::lock;
use crate::thread::Identity;

/// The most entries that may wait. Several of CUPTI's largest buffers fit.
const CAPACITY: usize = 1 << 18;
/// The drain is woken each time that this many more entries are waiting.
const WAKE_EVERY: usize = 1 << 12;
const MAX_NOTES: usize = 256;

/// An [`Event`] that owns its data.
pub(super) enum Entry {
    Operation(BackendId, Operation),
    Sync(SyncPoint),
    Memory(Memory, Identity),
    Counter(CounterSample),
    Held(LaunchKey),
    Released(LaunchKey),
    Loss { backend: BackendId, cause: String, count: u64 },
}

/// What the drain takes at once.
#[derive(Default)]
pub(super) struct Batch {
    pub entries: Vec<Entry>,
    /// How many entries that a launch may be waiting for found the queue full, by back end.
    pub dropped: FxHashMap<BackendId, u64>,
}

#[derive(Default)]
pub(super) struct Inbox(Mutex<State>);

#[derive(Default)]
struct State {
    batch: Batch,
    /// Notes and definitions of back ends. They count even if they come before recording begins.
    statements: Vec<Record>,
    seen_notes: FxHashSet<String>,
}

impl Inbox {
    /// Exchanges the queue for `empty`, so that neither side has to allocate again.
    pub fn swap(&self, empty: &mut Batch) {
        mem::swap(&mut lock(&self.0).batch, empty);
    }

    pub fn take_statements(&self) -> Vec<Record> {
        mem::take(&mut lock(&self.0).statements)
    }

    /// Adds a sentence for the report's reader, unless it has been added before.
    pub fn note(&self, text: &str) {
        let mut state = lock(&self.0);
        if state.seen_notes.len() < MAX_NOTES && !state.seen_notes.contains(text) {
            state.seen_notes.insert(text.into());
            state.statements.push(Record::Note(text.into()));
        }
    }

    pub fn define_backend(&self, id: BackendId) {
        let definition = Record::Backend(id, catalog::describe_backend(id));
        lock(&self.0).statements.push(definition);
    }

    fn push(&self, entry: Entry) {
        let batch = &mut lock(&self.0).batch;
        if batch.entries.len() >= CAPACITY {
            batch.count_dropped(&entry);
            return;
        }
        batch.entries.push(entry);
        if batch.entries.len().is_multiple_of(WAKE_EVERY) {
            pool::wake_reader();
        }
    }
}

impl Batch {
    fn count_dropped(&mut self, entry: &Entry) {
        let (records, awaited) = match *entry {
            Entry::Operation(backend, _) => (1, Some((backend, 1))),
            Entry::Loss { backend, count, .. } => (count, Some((backend, count))),
            Entry::Released((backend, _)) => (0, Some((backend, 1))),
            Entry::Sync(_) | Entry::Memory(..) | Entry::Counter(_) => (1, None),
            Entry::Held(_) => (0, None),
        };
        Loss::DeviceQueueFull.add(records);
        if let Some((backend, count)) = awaited {
            let dropped = self.dropped.entry(backend).or_default();
            *dropped = dropped.saturating_add(count);
        }
    }
}

impl Subscriber for Inbox {
    fn receive(&self, event: Event<'_>) {
        match event {
            // The drain reads calls and work from the threads' own queues.
            Event::CallBegan(_) | Event::CallAliased(..) | Event::CallEnded(..) => {}
            Event::MeasureBegan(_) | Event::Work(_) => {}
            Event::Held(key) => self.push(Entry::Held(key)),
            Event::Released(key) => self.push(Entry::Released(key)),
            Event::Operation(backend, operation) => {
                self.push(Entry::Operation(backend, *operation))
            }
            Event::Sync(point) => self.push(Entry::Sync(*point)),
            Event::Memory(memory, thread) => self.push(Entry::Memory(*memory, thread)),
            Event::Counter(sample) => self.push(Entry::Counter(*sample)),
            Event::Loss { backend, cause, count } => {
                self.push(Entry::Loss { backend, cause: cause.into(), count });
            }
            Event::Note(text) => self.note(text),
            Event::BackendChanged(id) => self.define_backend(id),
        }
    }

    fn is_recorder(&self) -> bool {
        true
    }
}
