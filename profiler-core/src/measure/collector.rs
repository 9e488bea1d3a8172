//! The records of one `measure` call.

use std::mem;

use kernscope_trace::{
    BackendId, Call, CallKind, HostEvent, Op, OpKind, Outcome, Record, Sink, Thread, ThreadId,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::MeasureError;
use crate::definitions::Defining;

/// The most launches and operations that one call keeps.
const MAX_RECORDS: usize = 1 << 23;

pub(super) type Key = (BackendId, u64);

/// The launches of a call and their operations.
#[derive(Default)]
pub struct Collected {
    launches: Vec<Launch>,
    ops: Vec<Op>,
}

struct Launch {
    call: Call,
    /// Whether the call is still to return or to get its operation.
    awaited: bool,
}

#[derive(Default)]
pub(super) struct Collector {
    token: u32,
    /// The tokens of the calls made inside this one.
    inner_tokens: FxHashSet<u32>,
    all_threads: bool,
    /// Whether the closure has returned.
    closed: bool,
    collected: Collected,
    by_key: FxHashMap<Key, usize>,
    awaited: u64,
    untimed: u64,
    /// What each back end has lost meanwhile, whoever's it was.
    losses: FxHashMap<BackendId, (String, u64)>,
    overflow: u64,
}

impl Collector {
    pub fn new(token: u32, all_threads: bool) -> Self {
        Self { token, all_threads, ..Self::default() }
    }

    pub fn token(&self) -> u32 {
        self.token
    }

    pub fn has_token(&self, token: u32) -> bool {
        token == self.token || self.inner_tokens.contains(&token)
    }

    pub fn add_token(&mut self, token: u32) {
        self.inner_tokens.insert(token);
    }

    fn has_room(&mut self) -> bool {
        let room = self.collected.launches.len() + self.collected.ops.len() < MAX_RECORDS;
        self.overflow += u64::from(!room);
        room
    }

    /// Takes `call` if it is a launch of ours, by the `tokens` of its thread.
    pub fn begin_call(&mut self, call: Call, mut tokens: impl Iterator<Item = u32>) -> bool {
        let launches = call.kind.expects_op() || call.kind == CallKind::Program;
        let ours = !self.closed
            && launches
            && (self.all_threads || tokens.any(|token| self.has_token(token)));
        if !ours || !self.has_room() {
            return false;
        }
        // Only kernels are in the result, so nothing waits for copies. A program has any number of
        // operations, and its back end says when they are all there.
        let awaited = call.kind == CallKind::Kernel;
        self.awaited += u64::from(awaited);
        self.by_key.insert((call.backend, call.correlation), self.collected.launches.len());
        self.collected.launches.push(Launch { call, awaited });
        true
    }

    pub fn alias(&mut self, key: Key, correlation: u64) {
        if let Some(&at) = self.by_key.get(&key) {
            self.by_key.insert((key.0, correlation), at);
        }
    }

    pub fn end_call(&mut self, key: Key, outcome: Outcome) {
        if let Some(&at) = self.by_key.get(&key).filter(|_| outcome != Outcome::Done) {
            self.collected.launches[at].call.kind = CallKind::Other;
            self.settle(at);
        }
    }

    fn settle(&mut self, at: usize) {
        self.awaited -= u64::from(mem::take(&mut self.collected.launches[at].awaited));
    }

    pub fn op(&mut self, backend: BackendId, op: Op) {
        let launch =
            op.correlation.and_then(|correlation| self.by_key.get(&(backend, correlation)));
        let Some(&at) = launch.filter(|_| op.kind != OpKind::Envelope) else { return };
        self.settle(at);
        if matches!(op.kind, OpKind::Kernel(_)) && self.has_room() {
            self.untimed += u64::from(op.time.is_none());
            let correlation = Some(self.collected.launches[at].call.correlation);
            self.collected.ops.push(Op { correlation, ..op });
        }
    }

    pub fn lost(&mut self, backend: BackendId, cause: &str, count: u64) {
        let loss = self.losses.entry(backend).or_insert_with(|| (cause.into(), 0));
        loss.1 = loss.1.saturating_add(count);
    }

    /// Takes no more launches. Returns the back ends on which it ran programs, and those on which
    /// it awaits kernels.
    pub fn close(&mut self) -> (FxHashSet<BackendId>, FxHashSet<BackendId>) {
        self.closed = true;
        let backends = |wanted: fn(&&Launch) -> bool| {
            self.collected
                .launches
                .iter()
                .filter(wanted)
                .map(|launch| launch.call.backend)
                .collect()
        };
        (
            backends(|launch| launch.call.kind == CallKind::Program),
            backends(|launch| launch.awaited),
        )
    }

    pub fn is_done(&self) -> bool {
        self.closed && self.awaited == 0
    }

    pub fn unfinished(&self) -> u64 {
        self.awaited
    }

    /// Fails if the result could be too small.
    pub fn check(&self) -> Result<(), MeasureError> {
        let used =
            |backend| self.collected.launches.iter().any(|launch| launch.call.backend == backend);
        if let Some((_, (cause, count))) = self.losses.iter().find(|&(&backend, _)| used(backend)) {
            Err(MeasureError::Dropped { cause: cause.clone(), count: *count })
        } else if self.overflow > 0 {
            Err(MeasureError::Dropped { cause: "measure_full".into(), count: self.overflow })
        } else if self.untimed > 0 {
            Err(MeasureError::Untimed { count: self.untimed })
        } else {
            Ok(())
        }
    }

    pub fn take(&mut self) -> Collected {
        self.by_key.clear();
        mem::take(&mut self.collected)
    }
}

impl Collected {
    /// Pushes the records into `sink` as a trace, in which launch `n` is at time `n`.
    pub fn replay(&self, sink: &mut dyn Sink) {
        let (thread, mut out) = (ThreadId(0), Defining::new(sink));
        out.record(Record::Process(Box::default()));
        out.record(Record::Thread(thread, Thread::default()));
        for (order, launch) in (0..).zip(&self.launches) {
            out.call(&launch.call);
            out.sink.host(thread, order, HostEvent::Call(launch.call));
            out.sink.host(thread, order, HostEvent::CallEnd(Outcome::Done));
        }
        self.ops.iter().for_each(|&op| out.record(Record::Op(op)));
    }
}
