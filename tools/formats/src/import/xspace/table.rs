//! A plane's tables of metadata.

use rustc_hash::FxHashMap;

/// Entries by ID. Writers count their IDs from 1 in order of first use, so a vector keeps the
/// entries of consecutive events together in the cache. An ID far above the rest is hashed.
pub struct Table<T> {
    dense: Vec<Option<T>>,
    sparse: FxHashMap<u64, T>,
}

impl<T> Table<T> {
    /// Of two entries with one ID, the later counts.
    pub fn new(entries: Vec<(u64, T)>) -> Self {
        let low_ids =
            entries.iter().map(|&(id, _)| id).filter(|&id| id <= 2 * entries.len() as u64);
        let slots = low_ids.max().map_or(0, |id| id as usize + 1);
        let dense = std::iter::repeat_with(|| None).take(slots).collect();
        let mut table = Self { dense, sparse: FxHashMap::default() };
        for (id, entry) in entries {
            if id < slots as u64 {
                table.dense[id as usize] = Some(entry);
            } else {
                table.sparse.insert(id, entry);
            }
        }
        table
    }

    #[inline]
    pub fn get(&self, id: u64) -> Option<&T> {
        if id < self.dense.len() as u64 {
            self.dense[id as usize].as_ref()
        } else {
            self.sparse.get(&id)
        }
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.dense.iter().flatten().chain(self.sparse.values())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_high_id_takes_no_slots_and_the_later_of_two_entries_counts() {
        let table = Table::new(vec![(2, 'a'), (u64::MAX, 'b'), (2, 'c'), (u64::MAX, 'd')]);
        let found = [1, 2, 3, u64::MAX].map(|id| table.get(id).copied());
        assert_eq!(found, [None, Some('c'), None, Some('d')]);
        assert_eq!((table.dense.len(), table.values().count()), (3, 2));
    }
}
