//! A finished program's table.

use std::collections::{HashMap, HashSet};
use std::marker::PhantomData;
use std::sync::{Arc, Mutex, OnceLock};

use kernscope_trace::{BuiltWork, OriginId};

use super::place::Place;
use crate::backend::Origin;
use crate::lock::lock;
use crate::table::origin;
use crate::work;

/// An op's number in its program. Ops count from 0 in the order they were added, and keep their
/// numbers when the program is saved and loaded.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct OpId(pub usize);

/// An op of a [`Program`].
#[derive(Debug, Clone)]
pub struct Op {
    name: String,
    places: Vec<Place>,
    /// Interned at the first run, since most ops are fused away and never run.
    origin: OnceLock<Option<Origin>>,
    /// What [`Program::run`] needs, from the op's first run.
    run: OnceLock<Run>,
}

#[derive(Debug, Clone)]
struct Run {
    /// The op without its work, which `run` declares itself because a run may make many launches.
    origin: Option<OriginId>,
    /// The declarations for which this op was the first to run.
    work: Vec<BuiltWork>,
}

impl Op {
    pub(super) fn new(name: String, places: Vec<Place>) -> Self {
        Self { name, places, origin: OnceLock::new(), run: OnceLock::new() }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Where it was built: one place, or several if it was fused.
    pub fn places(&self) -> &[Place] {
        &self.places
    }

    /// Each declaration around any of its places, once.
    fn work(&self) -> Vec<BuiltWork> {
        let mut seen = HashSet::new();
        let all = self.places.iter().flat_map(Place::work);
        all.filter(|&work| seen.insert(work)).map(|work| work.built()).collect()
    }

    fn intern(&self, program: &str, work: Vec<BuiltWork>) -> Option<OriginId> {
        let mut seen = HashSet::new();
        let parts = self.places.iter().map(Place::part).filter(|part| seen.insert(part.clone()));
        let mut parts: Vec<_> = parts.collect();
        if parts.is_empty() {
            parts.push(Place::default().part());
        }
        let (program, op) = (program.into(), self.name.clone());
        origin::intern(&kernscope_trace::Origin { program, op, parts, work })
    }
}

impl PartialEq for Op {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name && self.places == other.places
    }
}

impl Eq for Op {}

/// The ops of a compiled program, and where each was built. A clone shares the table.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Program(Arc<Table>);

#[derive(Debug)]
struct Table {
    name: String,
    ops: Vec<Op>,
    by_name: HashMap<String, OpId>,
    /// The declarations that some op's [`Run`] has.
    assigned: Mutex<HashSet<BuiltWork>>,
}

impl PartialEq for Table {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name && self.ops == other.ops
    }
}

impl Eq for Table {}

impl Program {
    pub(super) fn new(name: String, ops: Vec<Op>) -> Self {
        let by_name = ops.iter().enumerate().map(|(id, op)| (op.name.clone(), OpId(id))).collect();
        Self(Arc::new(Table { name, ops, by_name, assigned: Mutex::default() }))
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Its ops, each at the index of its [`OpId`].
    pub fn ops(&self) -> &[Op] {
        &self.0.ops
    }

    /// The last op that was added with this name.
    pub fn find(&self, name: &str) -> Option<OpId> {
        self.0.by_name.get(name).copied()
    }

    /// Says that this thread's launches belong to `op`, on any back end, until the guard is dropped.
    /// If the program has no such op, they have their launch scope alone.
    ///
    /// Work that was declared around several ops counts each time that one of them runs: the one that
    /// was the first to run.
    pub fn run(&self, op: OpId) -> Running {
        let run = self.0.ops.get(op.0).map(|op| op.run.get_or_init(|| self.first_run(op)));
        if let Some(Run { origin: Some(origin), work }) = run
            && !work.is_empty()
            && work::is_wanted()
        {
            work::declare_for_op(*origin, work);
        }
        let origin = run.and_then(|run| run.origin);
        Running { outer: origin::replace_running(origin), not_send: PhantomData }
    }

    fn first_run(&self, op: &Op) -> Run {
        let (mut work, mut assigned) = (op.work(), lock(&self.0.assigned));
        work.retain(|&built| assigned.insert(built));
        Run { origin: op.intern(self.name(), Vec::new()), work }
    }

    /// What to give [`Operation::origin`](crate::backend::Operation::origin) for an operation that
    /// ran `op`. A back end needs this where one launch runs many ops, so that [`run`](Self::run)
    /// can't tell them apart. Work that was declared around any of a launch's ops counts once.
    pub fn origin(&self, op: OpId) -> Option<Origin> {
        let op = self.0.ops.get(op.0)?;
        *op.origin.get_or_init(|| op.intern(self.name(), op.work()).map(Origin))
    }
}

/// Keeps an op current on this thread until it is dropped. See [`Program::run`].
///
/// Guards nest, and each restores the op that it replaced, so drop the newest first.
#[derive(Debug)]
#[must_use = "the op ends when this guard is dropped: bind it, as in `let _running = ...`"]
pub struct Running {
    outer: Option<OriginId>,
    not_send: PhantomData<*const ()>,
}

impl Drop for Running {
    fn drop(&mut self) {
        origin::replace_running(self.outer);
    }
}
