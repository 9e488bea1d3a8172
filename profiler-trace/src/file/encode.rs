//! Records to chunks, in memory.

use std::collections::VecDeque;
use std::mem;

use rustc_hash::FxHashMap;

use super::chunk::{Chunk, ChunkClass};
use super::events::{self, OpenRange, TAG_CALL, TAG_END, TAG_FRAMED, TAG_RESUME};
use super::part::Part;
use super::records::{self, Previous};
use super::wire::{Put, put_framed};
use crate::{Entry, HostEvent, Process, Record, ScopeId, Sink, ThreadId};

/// A chunk is closed once it has this many bytes. It is the most that one damaged byte costs.
const CHUNK_BYTES: usize = 64 << 10;

/// A [`Sink`] that turns records into [`Chunk`]s, and leaves the I/O to its caller.
#[derive(Default)]
pub struct Encoder {
    ready: VecDeque<Chunk>,
    definitions: Vec<u8>,
    events: Vec<u8>,
    records: u32,
    previous: Previous,
    /// The thread whose run is in `run`, and its state.
    running: Option<ThreadId>,
    state: ThreadState,
    run: Vec<u8>,
    /// The state of every other thread that has a range open.
    parked: FxHashMap<ThreadId, ThreadState>,
    /// The part in progress, if the recording is stored in parts.
    part: Option<Part>,
    /// The bytes in the part's closed chunks.
    part_bytes: u64,
    /// The records in the part's closed chunks, and those that the part counts as lost.
    part_records: u64,
}

#[derive(Default)]
struct ThreadState {
    time_ns: i64,
    open: Vec<OpenRange>,
}

impl Encoder {
    /// Closes the chunks in progress, so that [`Encoder::pop`] yields everything taken so far.
    pub fn flush(&mut self) {
        self.close_run();
        self.close_definitions();
        if !self.events.is_empty() {
            let records = mem::take(&mut self.records);
            self.push(Chunk::new(ChunkClass::Events, records, &self.events));
            self.events.clear();
            self.previous = Previous::default();
        }
    }

    /// The next finished chunk.
    pub fn pop(&mut self) -> Option<Chunk> {
        self.ready.pop_front()
    }

    /// Restates every thread's open ranges, so that they outlive the chunks that began them.
    pub fn checkpoint(&mut self) {
        self.restate_open_ranges(i64::MIN);
    }

    /// Restates every thread's open ranges, as of its last event or of `since_ns` if that is later.
    pub fn restate_open_ranges(&mut self, since_ns: i64) {
        self.close_run();
        let threads: Vec<_> = self.parked.iter().map(|(&id, state)| (id, state.time_ns)).collect();
        for (thread, time_ns) in threads {
            self.open_run(thread, time_ns.max(since_ns));
        }
    }

    /// The scope of each open range, of all threads.
    pub fn open_scopes(&mut self) -> Vec<ScopeId> {
        self.close_run();
        self.parked.values().flat_map(|state| &state.open).map(|range| range.scope).collect()
    }

    /// Begins a part, in place of a [`Record::Process`]. Ranges that are open stay open. The caller
    /// defines their threads and scopes again, and then restates them.
    pub fn begin_part(&mut self, part: Part, process: Process) {
        self.flush();
        (self.part, self.part_bytes, self.part_records) = (Some(part), 0, 0);
        let mut payload = Vec::new();
        records::put_part(&mut payload, part);
        records::put_record(&mut payload, &Record::Process(Box::new(process)), &mut self.previous);
        let chunk = Chunk::new(ChunkClass::Definitions, 0, &payload);
        self.push(Chunk { begins_part: Some(part.number), ..chunk });
    }

    /// Ends a part that the next one continues, in place of a [`Record::End`].
    pub fn end_part(&mut self, time_ns: i64) {
        self.close_run();
        records::put_continued_end(&mut self.events, time_ns);
        self.flush();
    }

    /// The part that would follow the one in progress, if there is one in progress.
    pub fn next_part(&self) -> Option<Part> {
        let Part { recording, number, records_before } = self.part?;
        let records = self.part_records.saturating_add(self.records.into());
        let records_before = records_before.saturating_add(records);
        Some(Part { recording, number: number + 1, records_before })
    }

    /// The size of the part in progress, without the frames of the chunks that are still open.
    pub fn part_bytes(&self) -> u64 {
        self.part_bytes + (self.definitions.len() + self.events.len() + self.run.len()) as u64
    }

    fn push(&mut self, chunk: Chunk) {
        self.part_bytes += chunk.bytes.len() as u64;
        self.part_records = self.part_records.saturating_add(chunk.records.into());
        self.ready.push_back(chunk);
    }

    fn close_definitions(&mut self) {
        if !self.definitions.is_empty() {
            self.push(Chunk::new(ChunkClass::Definitions, 0, &self.definitions));
            self.definitions.clear();
        }
    }

    fn close_run(&mut self) {
        let Some(thread) = self.running.take() else { return };
        put_framed(&mut self.events, records::RUN, |out| out.append(&mut self.run));
        if !self.state.open.is_empty() {
            self.parked.insert(thread, mem::take(&mut self.state));
        }
    }

    #[cold]
    fn open_run(&mut self, thread: ThreadId, time_ns: i64) {
        self.close_run();
        if self.events.len() >= CHUNK_BYTES {
            self.flush();
        }
        self.running = Some(thread);
        self.state = self.parked.remove(&thread).unwrap_or_default();
        self.state.time_ns = time_ns;
        events::put_open_ranges(self.run.uint(thread.0).int(time_ns), &self.state.open);
    }

    fn framed(&mut self, event: HostEvent<'_>) {
        events::put_framed_event(&mut self.run, event);
        match event {
            HostEvent::Begin(scope, _) => self.state.open.push(OpenRange { scope, step: None }),
            HostEvent::Step(step) => {
                if let Some(range) = self.state.open.last_mut() {
                    range.step = Some(step);
                }
            }
            HostEvent::Mark(_)
            | HostEvent::Counter(..)
            | HostEvent::SpanStart { .. }
            | HostEvent::Call(_) => self.records += 1,
            _ => {}
        }
    }
}

impl Sink for Encoder {
    fn record(&mut self, record: Record) {
        use Record::*;
        if matches!(record, Process(_)) {
            self.flush();
            self.parked.clear();
        }
        if let Loss { count, .. } = record {
            self.part_records = self.part_records.saturating_add(count);
        }
        let counted = matches!(
            record,
            Op(_) | Sync(_) | Memory(_) | Counter(_) | Operator(_) | Sample(_) | FrameRun(_)
        );
        if counted || matches!(record, Loss { .. } | End { .. }) {
            self.close_run();
            self.records += u32::from(counted);
            records::put_record(&mut self.events, &record, &mut self.previous);
            if self.events.len() >= CHUNK_BYTES {
                self.flush();
            }
        } else {
            records::put_record(&mut self.definitions, &record, &mut self.previous);
            if self.definitions.len() >= CHUNK_BYTES {
                self.close_definitions();
            }
        }
    }

    #[inline(always)]
    fn host(&mut self, thread: ThreadId, time_ns: i64, event: HostEvent<'_>) {
        let mut delta = time_ns.wrapping_sub(self.state.time_ns) as u64;
        // A new run also carries a time that no delta can.
        if self.running != Some(thread) || self.run.len() >= CHUNK_BYTES || delta >> 62 != 0 {
            self.open_run(thread, time_ns);
            delta = 0;
        }
        self.state.time_ns = time_ns;
        match event {
            HostEvent::End => {
                self.run.uint(delta << 2 | TAG_END);
                self.state.open.pop();
            }
            HostEvent::Begin(scope, entry @ (Entry::Call | Entry::Resume)) => {
                let tag = if entry == Entry::Call { TAG_CALL } else { TAG_RESUME };
                self.run.uint(delta << 2 | tag).uint(scope.0);
                self.state.open.push(OpenRange { scope, step: None });
                self.records += 1;
            }
            _ => {
                self.run.uint(delta << 2 | TAG_FRAMED);
                self.framed(event);
            }
        }
    }
}
