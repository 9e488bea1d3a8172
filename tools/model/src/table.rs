//! Tables indexed by small integers, and searches in them.

use rustc_hash::FxHashMap;

/// The entry at `index`, after growing the table with defaults if it was too short.
#[inline(always)]
pub(crate) fn slot<T: Default>(table: &mut Vec<T>, index: usize) -> &mut T {
    if index >= table.len() {
        grow(table, index);
    }
    &mut table[index]
}

#[cold]
fn grow<T: Default>(table: &mut Vec<T>, index: usize) {
    table.resize_with(index + 1, T::default);
}

/// A map from a trace's IDs, in memory proportional to the number of entries.
///
/// Producers number definitions from 0, so a vector is the fast path. A file may use any ID below
/// 2²², though, and an ID far above the number of entries goes to a hash map instead.
#[derive(Debug, Clone)]
pub(crate) struct IdMap<T> {
    dense: Vec<Option<T>>,
    sparse: FxHashMap<u32, T>,
    len: usize,
}

impl<T> Default for IdMap<T> {
    fn default() -> Self {
        Self { dense: Vec::new(), sparse: FxHashMap::default(), len: 0 }
    }
}

impl<T> IdMap<T> {
    /// The vector may have this many slots, plus [`Self::SLOTS_PER_ENTRY`] for each entry.
    const FREE_SLOTS: usize = 256;
    const SLOTS_PER_ENTRY: usize = 4;

    #[inline(always)]
    pub fn get(&self, id: u32) -> Option<&T> {
        match self.dense.get(id as usize) {
            Some(Some(value)) => Some(value),
            _ => self.get_sparse(id),
        }
    }

    #[cold]
    fn get_sparse(&self, id: u32) -> Option<&T> {
        self.sparse.get(&id)
    }

    #[inline]
    pub fn insert(&mut self, id: u32, value: T) {
        self.len += 1;
        if id as usize <= Self::FREE_SLOTS + Self::SLOTS_PER_ENTRY * self.len {
            self.sparse.remove(&id);
            *slot(&mut self.dense, id as usize) = Some(value);
        } else {
            self.sparse.insert(id, value);
        }
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.dense.iter().flatten().chain(self.sparse.values())
    }
}

/// The first index of `sorted` for which `before` is false, by exponential search from `hint`.
/// It is faster than a binary search when lookups come nearly in order.
#[inline]
pub(crate) fn gallop<T>(sorted: &[T], hint: usize, before: impl Fn(&T) -> bool) -> usize {
    gallop_by_index(sorted.len(), hint, |index| before(&sorted[index]))
}

/// [`gallop`], for a table of `len` entries that is no slice.
#[inline]
pub(crate) fn gallop_by_index(len: usize, hint: usize, before: impl Fn(usize) -> bool) -> usize {
    let mut low = hint.min(len);
    let (mut high, mut stride) = (low, 1);
    while low > 0 && !before(low - 1) {
        (high, low, stride) = (low - 1, low.saturating_sub(stride), stride * 2);
    }
    while high < len && before(high) {
        (low, high, stride) = (high + 1, len.min(high + stride), stride * 2);
    }
    while low < high {
        let middle = low.midpoint(high);
        (low, high) = if before(middle) { (middle + 1, high) } else { (low, middle) };
    }
    low
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn galloping_finds_the_partition_point_from_any_hint() {
        let sorted: Vec<u32> = (0..40).map(|n| n / 3 * 2).collect();
        for (hint, key) in (0..45).flat_map(|hint| (0..30).map(move |key| (hint, key))) {
            assert_eq!(gallop(&sorted, hint, |&n| n < key), sorted.partition_point(|&n| n < key));
        }
    }

    #[test]
    fn a_high_id_takes_no_slots_and_is_still_found_after_the_vector_has_grown_past_it() {
        let mut map = IdMap::default();
        map.insert(4_000_000, 'a');
        map.insert(1_000, 'b');
        assert!(map.dense.is_empty());
        for id in (0..2_000).filter(|&id| id != 1_000) {
            map.insert(id, 'c');
        }
        let found = [4_000_000, 1_000, 1_999, 2_000].map(|id| map.get(id).copied());
        assert_eq!(found, [Some('a'), Some('b'), Some('c'), None]);
        assert_eq!(map.values().count(), 2_001);
    }
}
