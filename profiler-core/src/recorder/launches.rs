//! What the recorder remembers of launches, to know when it has all their operations.

use std::collections::VecDeque;

use kernscope_trace::{BackendId, Call};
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
    recent: VecDeque<Key>,
    /// `recent` as a set, made once no more launches come.
    recent_set: Option<FxHashSet<Key>>,
}

impl Launches {
    pub fn begin(&mut self, call: &Call) {
        let key = (call.backend, call.correlation);
        if call.kind.expects_op() && self.awaited.len() < MAX_AWAITED {
            self.awaited.insert(key);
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
        self.remember((backend, alias));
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
