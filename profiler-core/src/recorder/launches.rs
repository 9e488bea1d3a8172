//! What the recorder remembers of launches, to know when it has all their operations.

use std::collections::VecDeque;

use kernscope_trace::{BackendId, Call, CallKind};
use rustc_hash::{FxHashMap, FxHashSet};

/// A device's queue is far shorter than either of these.
const MAX_AWAITED: usize = 1 << 19;
const RECENT: usize = 1 << 16;

pub(super) type Key = (BackendId, u64);

#[derive(Default)]
pub(super) struct Launches {
    awaited: FxHashSet<Key>,
    /// The launch that each alias stands for.
    aliases: FxHashMap<Key, u64>,
    /// The IDs of each back end's latest launch of a program, until it has an operation.
    programs: Vec<Key>,
    recent: VecDeque<Key>,
    /// `recent` as a set, made once no more launches come.
    recent_set: Option<FxHashSet<Key>>,
}

impl Launches {
    pub fn begin(&mut self, call: &Call) {
        let key = (call.backend, call.correlation);
        if call.kind.expects_op() && self.awaited.len() < MAX_AWAITED {
            self.awaited.insert(key);
        } else if call.kind == CallKind::Program {
            self.forget_program(call.backend);
            self.programs.push(key);
        }
        self.remember(key);
    }

    fn remember(&mut self, key: Key) {
        if self.recent.len() == RECENT {
            self.recent.pop_front();
        }
        self.recent.push_back(key);
        self.recent_set = None;
    }

    pub fn alias(&mut self, (backend, correlation): Key, alias: u64) {
        if self.aliases.len() > 2 * self.awaited.len() + 1024 {
            self.aliases
                .retain(|&(backend, _), &mut launch| self.awaited.contains(&(backend, launch)));
        }
        self.aliases.insert((backend, alias), correlation);
        if self.programs.contains(&(backend, correlation)) {
            self.programs.push((backend, alias));
        }
        self.remember((backend, alias));
    }

    fn forget_program(&mut self, backend: BackendId) {
        self.programs.retain(|program| program.0 != backend);
    }

    /// Notes that the launch with this ID or alias has an operation, or will have none.
    pub fn answer_program(&mut self, key: Key) {
        if self.programs.contains(&key) {
            self.forget_program(key.0);
        }
    }

    /// Whether the latest program may still be running. It may also have been empty.
    pub fn has_unanswered_program(&self) -> bool {
        !self.programs.is_empty()
    }

    /// Stops waiting for the launch with this ID or alias, and says whether it was awaited.
    pub fn settle(&mut self, key: Key) -> bool {
        self.awaited.remove(&key)
            || self.aliases.remove(&key).is_some_and(|launch| self.awaited.remove(&(key.0, launch)))
    }

    /// Whether this was one of the last calls recorded.
    pub fn is_recent(&mut self, key: Key) -> bool {
        self.recent_set.get_or_insert_with(|| self.recent.iter().copied().collect()).contains(&key)
    }

    pub fn awaited(&self) -> u64 {
        self.awaited.len() as u64
    }
}
