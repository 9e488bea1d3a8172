//! The subscriber of one `measure` call.

use std::mem;
use std::sync::{Condvar, Mutex, MutexGuard};
use std::time::Duration;

use kernscope_trace::{BackendId, Call, CallKind, Declaration, Op, OpKind, Outcome};
use rustc_hash::{FxHashMap, FxHashSet};

use super::error::MeasureError;
use crate::backend::Operation;
use crate::backend::pending::{LaunchKey, PendingLaunches};
use crate::backend::subscribers::{Event, Subscriber};
use crate::lock::lock;
use crate::table::origin;
use crate::thread::token;

/// The most launches and kernels that one call keeps.
const MAX_RECORDS: usize = 1 << 23;

pub(super) struct Collector {
    state: Mutex<State>,
    /// Notified when the closure has returned and no launch is pending.
    finished: Condvar,
}

#[derive(Default, Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    /// The back ends are starting. What they report now is left over from before the call.
    #[default]
    Starting,
    /// The closure is running.
    Launching,
    /// The closure has returned.
    Waiting,
}

#[derive(Default)]
pub(super) struct State {
    pub phase: Phase,
    all_threads: bool,
    /// The call's own token, and those of the calls that were made inside it.
    tokens: FxHashSet<u32>,
    launches: Vec<Call>,
    /// Each has its launch's own correlation ID, and never an alias. An untimed one is here only for
    /// the work that its op carries.
    kernels: Vec<Op>,
    pub declarations: Vec<Declaration>,
    /// The index in `launches` of the launch with each ID or alias.
    launch_index: FxHashMap<LaunchKey, usize>,
    pub pending: PendingLaunches,
    /// The back ends that the call has launched on, each with whether it launched a program.
    pub backends: FxHashMap<BackendId, bool>,
    /// The first cause and the total of each back end's losses, whoever's records they were.
    losses: FxHashMap<BackendId, (String, u64)>,
    untimed: u64,
    overflow: u64,
}

impl Collector {
    pub fn new(token: u32, all_threads: bool) -> Self {
        let state =
            State { all_threads, tokens: [token].into_iter().collect(), ..State::default() };
        Self { state: Mutex::new(state), finished: Condvar::new() }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    pub fn wait_until_finished(&self, timeout: Duration) {
        drop(self.finished.wait_timeout_while(self.state(), timeout, |state| !state.is_finished()));
    }
}

impl Subscriber for Collector {
    fn receive(&self, event: Event<'_>) {
        let mut state = self.state();
        if state.phase == Phase::Starting {
            return;
        }
        match event {
            Event::CallBegan(call) => state.begin_call(call),
            Event::CallAliased(key, alias) => state.alias(key, alias),
            Event::CallEnded(key, outcome) => state.end_call(key, outcome),
            Event::Held(key) => state.pending.hold(key),
            Event::Released(key) => _ = state.pending.remove(key),
            Event::Operation(backend, operation) => state.operation(backend, operation),
            Event::Loss { backend, cause, count } => state.lost(backend, cause, count),
            Event::MeasureBegan(token) => {
                // What an inner call hands over is also handed over from the calls around it.
                if state.has_calling_thread() {
                    state.tokens.insert(token);
                }
            }
            Event::Work(declaration) => {
                if state.takes_calling_thread() && state.admit() {
                    state.declarations.push(*declaration);
                }
            }
            Event::Sync(_)
            | Event::Memory(..)
            | Event::Counter(_)
            | Event::Note(_)
            | Event::BackendChanged(_) => {}
        }
        if state.is_finished() {
            self.finished.notify_all();
        }
    }

    fn is_recorder(&self) -> bool {
        false
    }
}

impl State {
    /// Whether the calling thread is working for this call.
    fn has_calling_thread(&self) -> bool {
        token::all().any(|token| self.tokens.contains(&token))
    }

    /// Whether what the calling thread does now belongs in the result.
    fn takes_calling_thread(&self) -> bool {
        self.phase == Phase::Launching && (self.all_threads || self.has_calling_thread())
    }

    fn is_finished(&self) -> bool {
        self.phase == Phase::Waiting && self.pending.is_empty()
    }

    /// Whether one more record fits. If not, it counts the record as lost.
    fn admit(&mut self) -> bool {
        let fits = self.launches.len() + self.kernels.len() + self.declarations.len() < MAX_RECORDS;
        self.overflow += u64::from(!fits);
        fits
    }

    fn begin_call(&mut self, call: &Call) {
        let is_program = call.kind == CallKind::Program;
        let is_ours = (call.kind.expects_op() || is_program) && self.takes_calling_thread();
        if !is_ours || !self.admit() {
            return;
        }
        // Only kernels are in the result, so nothing waits for copies.
        if call.kind == CallKind::Kernel || is_program {
            self.pending.begin(call);
        }
        *self.backends.entry(call.backend).or_default() |= is_program;
        self.launch_index.insert((call.backend, call.correlation), self.launches.len());
        self.launches.push(*call);
    }

    fn alias(&mut self, key: LaunchKey, alias: u64) {
        if let Some(&index) = self.launch_index.get(&key) {
            self.launch_index.insert((key.0, alias), index);
        }
    }

    fn end_call(&mut self, key: LaunchKey, outcome: Outcome) {
        self.pending.end_call(key, outcome);
    }

    fn operation(&mut self, backend: BackendId, operation: &Operation) {
        let op = operation.op;
        let index = op.correlation.and_then(|id| self.launch_index.get(&(backend, id)));
        let Some(&index) = index else { return };
        let correlation = self.launches[index].correlation;
        self.pending.operation((backend, correlation), op.kind);
        let is_kernel = matches!(op.kind, OpKind::Kernel(_)) && !operation.timed_elsewhere;
        let has_work = || op.origin.and_then(origin::get).is_some_and(|op| !op.work.is_empty());
        if (is_kernel || has_work()) && self.admit() {
            self.untimed += u64::from(is_kernel && op.time.is_none());
            let time = op.time.filter(|_| is_kernel);
            self.kernels.push(Op { correlation: Some(correlation), time, ..op });
        }
    }

    fn lost(&mut self, backend: BackendId, cause: &str, count: u64) {
        let (_, total) = self.losses.entry(backend).or_insert_with(|| (cause.into(), 0));
        *total = total.saturating_add(count);
    }

    /// Fails if records are missing, so that the result could be too small.
    pub fn check(&self) -> Result<(), MeasureError> {
        let loss = self.losses.iter().find(|(backend, _)| self.backends.contains_key(backend));
        if let Some((_, (cause, count))) = loss {
            Err(MeasureError::Dropped { cause: cause.clone(), count: *count })
        } else if self.overflow > 0 {
            Err(MeasureError::Dropped { cause: "measure_full".into(), count: self.overflow })
        } else if self.untimed > 0 {
            Err(MeasureError::Untimed { count: self.untimed })
        } else {
            Ok(())
        }
    }

    /// Takes the launches and the kernels.
    pub fn take(&mut self) -> (Vec<Call>, Vec<Op>) {
        self.launch_index.clear();
        (mem::take(&mut self.launches), mem::take(&mut self.kernels))
    }
}
