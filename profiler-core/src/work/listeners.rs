//! Passes declarations to the listeners, and holds those that a build may claim.
//!
//! A build claims work by scope, and not from a thread's stack, so that it also finds the work of a
//! future that has moved to another thread, and of a scope that was handed over.

use std::collections::HashMap;
use std::hash::{Hash, Hasher};

use kernscope_trace::{BuiltWork, Declaration, OriginId, ScopeId, Work};
use rustc_hash::{FxBuildHasher, FxHasher};

use crate::backend::subscribers::{self, Event};
use crate::lock::TableLock;
use crate::mode::{self, ENABLED, Mode};
use crate::runtime::{self, Callback, Maybe, Slice};
use crate::table::{origin, scope};
use crate::thread::{self, amounts};

/// The most threads whose latest declarations are held for one scope.
const MAX_THREADS: usize = 64;

/// What [`withdraw`] needs to know about a declaration: the epoch of the recording that has it, or 0.
#[derive(Debug, Default, Clone, Copy)]
#[repr(transparent)]
pub struct Receipt(u32);

/// A declaration that is open around an op.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Claim {
    pub work: Work,
    /// Counts the process's held declarations from 1.
    pub serial: u64,
    pub scope: ScopeId,
}

/// What must be current for an op to claim a declaration: a scope on the op's path and, for the work
/// of a program's op that a graph captures, that running op.
type Key = (ScopeId, Option<OriginId>);

/// What one thread last declared under one [`Key`].
struct Held {
    thread: u64,
    /// Each has a receipt until it is first claimed.
    claims: Vec<(Claim, Option<Receipt>)>,
}

struct Table {
    /// How many builds are in progress. While there is none, nothing is held.
    builds: usize,
    last_serial: u64,
    /// The newest is last.
    held: HashMap<Key, Vec<Held>, FxBuildHasher>,
}

static TABLE: TableLock<Table> =
    TableLock::new(Table { builds: 0, last_serial: 0, held: HashMap::with_hasher(FxBuildHasher) });

runtime::section! {
    WorkCalls = 19 {
        fn is_wanted() -> bool { is_wanted() }
        fn declare_for_new_range(scope: ScopeId, work: &Work) -> Receipt {
            declare_for_new_range(scope, work)
        }
        fn declare(scope: ScopeId, work: &Work) -> Receipt { declare(scope, work) }
        fn declare_for_op(op: OriginId, work: Slice<'_, BuiltWork>) { declare_for_op(op, work.get()) }
        fn withdraw(scope: ScopeId, work: &Work, receipt: Receipt) { withdraw(scope, work, receipt) }
        fn begin_build() -> Maybe<u64> { begin_build().into() }
        fn end_build() { end_build() }
        fn claim(base: ScopeId, scope: ScopeId, after: u64, found: Callback<'_, Claim>) {
            found.call(&claim(base, scope, after));
        }
        fn add_to_origin(id: OriginId, copy: u64, work: Slice<'_, BuiltWork>) -> Maybe<OriginId> {
            add_to_origin(id, copy, work.get()).into()
        }
    }
}

/// Whether a recording, a `measure` call or a build would take a declaration now.
#[inline(always)]
pub fn is_wanted() -> bool {
    ENABLED && (mode::wants_work() || is_wanted_elsewhere())
}

#[inline(never)]
fn is_wanted_elsewhere() -> bool {
    runtime::foreign::<WorkCalls>().is_some_and(|runtime| (runtime.is_wanted)())
}

/// [`declare`], for a range that the calling thread has just opened.
#[inline(never)]
pub fn declare_for_new_range(scope: ScopeId, work: &Work) -> Receipt {
    if let Some(runtime) = runtime::foreign::<WorkCalls>() {
        return (runtime.declare_for_new_range)(scope, work);
    }
    let receipt = Receipt(amounts::work_of_new_range(scope, *work));
    if mode::measuring() || mode::building() {
        tell_other_listeners(scope, *work, receipt);
    }
    receipt
}

/// Adds `work` to `scope`.
pub fn declare(scope: ScopeId, work: &Work) -> Receipt {
    if let Some(runtime) = runtime::foreign::<WorkCalls>() {
        return (runtime.declare)(scope, work);
    }
    let receipt = Receipt(amounts::work(Declaration { work: *work, scope, withdrawn: false }));
    tell_other_listeners(scope, *work, receipt);
    receipt
}

#[cold]
fn tell_other_listeners(scope: ScopeId, work: Work, receipt: Receipt) {
    publish(&Declaration { work, scope, withdrawn: false });
    hold((scope, None), &[(scope, work, receipt)]);
}

/// Declares the work of a program's op, which the calling thread is about to run in its current scope.
pub(crate) fn declare_for_op(op: OriginId, work: &[BuiltWork]) {
    if let Some(runtime) = runtime::foreign::<WorkCalls>() {
        return (runtime.declare_for_op)(op, Slice::new(work));
    }
    let current = thread::current();
    let declare = |built: &BuiltWork| {
        let scope = origin::concatenate(current, built.scope);
        let declaration = Declaration { work: built.work, scope, withdrawn: false };
        publish(&declaration);
        (scope, built.work, Receipt(amounts::work(declaration)))
    };
    hold((current, Some(op)), &work.iter().map(declare).collect::<Vec<_>>());
}

/// Takes back the declaration that gave `receipt`.
pub fn withdraw(scope: ScopeId, work: &Work, receipt: Receipt) {
    if let Some(runtime) = runtime::foreign::<WorkCalls>() {
        return (runtime.withdraw)(scope, work, receipt);
    }
    let declaration = Declaration { work: *work, scope, withdrawn: true };
    if receipt.0 == Mode::get().epoch() {
        amounts::work(declaration);
    }
    publish(&declaration);
}

fn publish(declaration: &Declaration) {
    if mode::measuring() {
        subscribers::publish(Event::Work(declaration));
    }
}

/// Keeps `declared` for the builds in progress, in place of what this thread last declared there.
fn hold(key: Key, declared: &[(ScopeId, Work, Receipt)]) {
    if !mode::building() {
        return;
    }
    let thread = thread::identity().serial;
    TABLE.with(|table| {
        let mut claims = Vec::new();
        for &(scope, work, receipt) in declared {
            table.last_serial += 1;
            claims.push((Claim { work, serial: table.last_serial, scope }, Some(receipt)));
        }
        let threads = table.held.entry(key).or_default();
        threads.retain(|held| held.thread != thread);
        if threads.len() == MAX_THREADS {
            threads.remove(0);
        }
        threads.push(Held { thread, claims });
    });
}

/// Has declarations held until [`end_build`], and returns the serial number of the last one so far.
pub(super) fn begin_build() -> Option<u64> {
    if !ENABLED {
        return None;
    }
    if let Some(runtime) = runtime::foreign::<WorkCalls>() {
        return (runtime.begin_build)().get();
    }
    TABLE.with(|table| {
        table.builds += 1;
        mode::set_building(true);
        table.last_serial
    })
}

/// Ends a build for which [`begin_build`] succeeded.
pub(super) fn end_build() {
    if let Some(runtime) = runtime::foreign::<WorkCalls>() {
        return (runtime.end_build)();
    }
    TABLE.with(|table| {
        table.builds = table.builds.saturating_sub(1);
        if table.builds == 0 {
            mode::set_building(false);
            table.held.clear();
        }
    });
}

/// The declarations around an op that is built in `scope`, outermost first. They are those below
/// `base` whose serial numbers are above `after`. Each is withdrawn when it is first claimed.
pub(super) fn claim(base: ScopeId, scope: ScopeId, after: u64) -> Vec<Claim> {
    let mut found = Vec::new();
    if let Some(runtime) = runtime::foreign::<WorkCalls>() {
        let mut take = |claims: &[Claim]| found.extend_from_slice(claims);
        (runtime.claim)(base, scope, after, Callback::new(&mut take));
        return found;
    }
    let shared = scope::common_ancestor(base, scope);
    let running = origin::running().into_iter().flat_map(|op| {
        let path = [shared].into_iter().chain(scope::descent(shared, scope));
        path.map(move |scope| (scope, Some(op)))
    });
    let keys = scope::descent(shared, scope).map(|scope| (scope, None)).chain(running);
    let (thread, mut first_claimed) = (thread::identity().serial, Vec::new());
    TABLE.with(|table| {
        for key in keys {
            let Some(threads) = table.held.get_mut(&key) else { continue };
            let is_new = |held: &Held| held.claims.iter().any(|(claim, _)| claim.serial > after);
            let own = threads.iter().position(|held| held.thread == thread && is_new(held));
            let Some(at) = own.or_else(|| threads.iter().rposition(is_new)) else { continue };
            for (claim, receipt) in &mut threads[at].claims {
                found.push(*claim);
                first_claimed.extend(receipt.take().map(|receipt| (*claim, receipt)));
            }
        }
    });
    for (claim, receipt) in first_claimed {
        withdraw(claim.scope, &claim.work, receipt);
    }
    found
}

/// The op `id` with `work` added. `copy` tells this use of the op from the others in its graph, so
/// that the work that it has already counts once for each use.
pub(super) fn add_to_origin(id: OriginId, copy: u64, work: &[BuiltWork]) -> Option<OriginId> {
    if let Some(runtime) = runtime::foreign::<WorkCalls>() {
        return (runtime.add_to_origin)(id, copy, Slice::new(work)).get();
    }
    let known = origin::get(id).filter(|known| !known.work.is_empty() || !work.is_empty());
    let Some(mut extended) = known.cloned() else { return Some(id) };
    for built in &mut extended.work {
        let mut hasher = FxHasher::default();
        (copy, built.id).hash(&mut hasher);
        built.id = hasher.finish();
    }
    extended.work.extend(work);
    origin::intern(&extended)
}
