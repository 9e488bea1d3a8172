//! The ops of programs and graphs, interned by content, so that building one again adds nothing.

use std::cell::Cell;
use std::collections::HashMap;

use kernscope_trace::{Origin, OriginId};
use rustc_hash::FxBuildHasher;

use crate::lock::TableLock;

/// How many distinct ops the table holds.
const MAX_ORIGINS: usize = 1 << 18;

struct Table {
    by_content: HashMap<&'static Origin, OriginId, FxBuildHasher>,
    by_id: Vec<&'static Origin>,
}

static TABLE: TableLock<Table> =
    TableLock::new(Table { by_content: HashMap::with_hasher(FxBuildHasher), by_id: Vec::new() });

/// The ID of `origin`, whose scopes come from [`relative`](super::scope::relative). `None` when
/// the table is full: the op's operations then have their launch scope alone. It takes a lock.
pub fn intern(origin: &Origin) -> Option<OriginId> {
    TABLE.with(|table| {
        if let Some(&id) = table.by_content.get(origin) {
            return Some(id);
        }
        let id = (table.by_id.len() < MAX_ORIGINS).then_some(OriginId(table.by_id.len() as u32))?;
        let origin = Box::leak(Box::new(origin.clone()));
        table.by_content.insert(origin, id);
        table.by_id.push(origin);
        Some(id)
    })?
}

/// What [`intern`] stored as `id`.
pub fn get(id: OriginId) -> Option<&'static Origin> {
    TABLE.with(|table| table.by_id.get(id.index()).copied())?
}

thread_local! {
    static RUNNING: Cell<Option<OriginId>> = const { Cell::new(None) };
}

/// The op that the calling thread is running. Its launches take this as they take its scope.
#[inline]
pub fn running() -> Option<OriginId> {
    RUNNING.get()
}

/// Sets what [`running`] gives, and returns what it gave.
#[inline]
pub(crate) fn replace_running(origin: Option<OriginId>) -> Option<OriginId> {
    RUNNING.replace(origin)
}
