//! The ops of programs and graphs, interned by content, so that building one again adds nothing.

use std::cell::Cell;
use std::collections::HashMap;

use kernscope_trace::file::{decode_record, encode_record};
use kernscope_trace::{Origin, OriginId, OriginPart, Record, ScopeId};
use rustc_hash::FxBuildHasher;

use super::scope;
use crate::lock::TableLock;
use crate::runtime::{self, Maybe, Slice};

/// How many distinct ops the table holds.
const MAX_ORIGINS: usize = 1 << 18;

struct Table {
    by_content: HashMap<&'static Origin, OriginId, FxBuildHasher>,
    by_id: Vec<&'static Origin>,
}

static TABLE: TableLock<Table> =
    TableLock::new(Table { by_content: HashMap::with_hasher(FxBuildHasher), by_id: Vec::new() });

runtime::section! {
    OriginCalls = 13 {
        fn intern(record: Slice<'_, u8>) -> Maybe<u32> {
            let Some(Record::Origin(_, origin)) = decode_record(record.get()) else { return Maybe::None };
            to_plain(intern(&origin))
        }
        fn nest(prefix: u32, inner: Maybe<u32>) -> Maybe<u32> {
            to_plain(nest(ScopeId(prefix), from_plain(inner)))
        }
        fn running() -> Maybe<u32> { to_plain(running()) }
        fn replace_running(origin: Maybe<u32>) -> Maybe<u32> {
            to_plain(replace_running(from_plain(origin)))
        }
    }
}

fn to_plain(id: Option<OriginId>) -> Maybe<u32> {
    id.map(|id| id.0).into()
}

fn from_plain(id: Maybe<u32>) -> Option<OriginId> {
    id.get().map(OriginId)
}

/// The ID of `origin`, whose scopes come from [`relative`](super::scope::relative). `None` when
/// the table is full: the op's operations then have their launch scope alone. It takes a lock.
pub(crate) fn intern(origin: &Origin) -> Option<OriginId> {
    if let Some(runtime) = runtime::foreign::<OriginCalls>() {
        let record = encode_record(&Record::Origin(OriginId(0), Box::new(origin.clone())));
        return from_plain((runtime.intern)(Slice::new(&record)));
    }
    TABLE.with(|table| {
        if let Some(&id) = table.by_content.get(origin) {
            return Some(id);
        }
        if table.by_id.len() == MAX_ORIGINS {
            return None;
        }
        let id = OriginId(table.by_id.len() as u32);
        let origin = Box::leak(Box::new(origin.clone()));
        table.by_content.insert(origin, id);
        table.by_id.push(origin);
        Some(id)
    })?
}

/// Interns `inner`, or else a nameless op, with `prefix` before each of its build scopes.
pub(crate) fn nest(prefix: ScopeId, inner: Option<OriginId>) -> Option<OriginId> {
    if let Some(runtime) = runtime::foreign::<OriginCalls>() {
        return from_plain((runtime.nest)(prefix.0, to_plain(inner)));
    }
    let mut nested = inner.and_then(get).cloned().unwrap_or_default();
    if nested.parts.is_empty() {
        nested.parts.push(OriginPart::default());
    }
    for part in &mut nested.parts {
        part.scope = concatenate(prefix, part.scope);
    }
    for built in &mut nested.work {
        built.scope = concatenate(prefix, built.scope);
    }
    intern(&nested)
}

/// The names of `prefix`, then those of `path`. The result is cut short if the scope table is full.
pub(crate) fn concatenate(prefix: ScopeId, path: ScopeId) -> ScopeId {
    if path == ScopeId::ROOT {
        return prefix;
    }
    let parent = concatenate(prefix, scope::parent(path));
    scope::child(parent, scope::site(path)).unwrap_or(parent)
}

/// What [`intern`] stored as `id`. Only the copy of the SDK that serves has the table.
pub(crate) fn get(id: OriginId) -> Option<&'static Origin> {
    TABLE.with(|table| table.by_id.get(id.index()).copied())?
}

thread_local! {
    static RUNNING: Cell<Option<OriginId>> = const { Cell::new(None) };
}

/// The op that the calling thread is running. Its launches take this as they take its scope.
pub(crate) fn running() -> Option<OriginId> {
    if let Some(runtime) = runtime::foreign::<OriginCalls>() {
        return from_plain((runtime.running)());
    }
    running_here()
}

/// [`running`], for the launch path of the copy that serves.
#[inline]
pub(crate) fn running_here() -> Option<OriginId> {
    // Unlike `LocalKey::get`, which the launch callback would call, `try_with` is `#[inline]`.
    RUNNING.try_with(|running| running.get()).unwrap_or(None)
}

/// Sets what [`running`] gives, and returns what it gave.
pub(crate) fn replace_running(origin: Option<OriginId>) -> Option<OriginId> {
    if let Some(runtime) = runtime::foreign::<OriginCalls>() {
        return from_plain((runtime.replace_running)(to_plain(origin)));
    }
    RUNNING.replace(origin)
}
