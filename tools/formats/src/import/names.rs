//! Interning tables, which store each name or value of a trace once.

use std::borrow::Cow;
use std::hash::Hash;
use std::sync::Arc;

use kernscope_trace::{MAX_ID, StringId};
use rustc_hash::FxHashMap;

use super::error::{Problem, Result};
use super::limits;

/// The empty name.
pub(super) const EMPTY: StringId = StringId(0);

/// Like `String::from_utf8_lossy`, and several times as fast on valid text.
pub(super) fn lossy_text(bytes: &[u8]) -> Cow<'_, str> {
    str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed)
}

pub(super) struct Names {
    texts: Vec<Arc<str>>,
    ids: FxHashMap<Arc<str>, StringId>,
}

impl Default for Names {
    fn default() -> Self {
        let empty = Arc::<str>::from("");
        Self { texts: vec![empty.clone()], ids: [(empty, EMPTY)].into_iter().collect() }
    }
}

impl Names {
    pub fn intern(&mut self, name: &str) -> Result<StringId> {
        if name.is_empty() {
            return Ok(EMPTY);
        }
        if let Some(&id) = self.ids.get(name) {
            return Ok(id);
        }
        if name.len() > limits::NAME_BYTES {
            return Err(Problem::NameTooLong);
        }
        // The keys of arguments share the IDs of names when they are emitted.
        next_id(self.texts.len() + limits::ARGUMENT_KEYS, "names")?;
        let id = StringId(self.texts.len() as u32);
        let name = Arc::<str>::from(name);
        self.texts.push(name.clone());
        self.ids.insert(name, id);
        Ok(id)
    }

    pub fn find(&self, name: &str) -> Option<StringId> {
        self.ids.get(name).copied()
    }

    /// Every name, in the order of their IDs.
    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.texts.iter().map(|text| &**text)
    }

    pub fn get(&self, id: StringId) -> &str {
        &self.texts[id.index()]
    }
}

/// Numbers distinct values from 1. ID 0 stands for no value, and reads as the default one.
pub(super) struct Interner<T> {
    values: Vec<T>,
    ids: FxHashMap<T, u32>,
}

impl<T: Default> Default for Interner<T> {
    fn default() -> Self {
        Self { values: vec![T::default()], ids: FxHashMap::default() }
    }
}

impl<T: Copy + Eq + Hash> Interner<T> {
    /// `things` names the values in the error that too many of them cause.
    pub fn intern(&mut self, value: T, things: &'static str) -> Result<u32> {
        if let Some(&id) = self.ids.get(&value) {
            return Ok(id);
        }
        let id = next_id(self.values.len(), things)?;
        self.values.push(value);
        self.ids.insert(value, id);
        Ok(id)
    }

    pub fn get(&self, id: u32) -> &T {
        &self.values[id as usize]
    }

    /// The values from ID 1 on.
    pub fn values(&self) -> &[T] {
        &self.values[1..]
    }
}

/// The ID of the next entry in a table of `len` `things`.
pub(super) fn next_id(len: usize, things: &'static str) -> Result<u32> {
    u32::try_from(len).ok().filter(|&id| id < MAX_ID).ok_or(Problem::TooMany(things))
}
