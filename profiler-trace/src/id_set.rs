//! A set of small IDs.

/// Which IDs of one kind have been defined: a bit each.
#[derive(Debug, Default, Clone)]
pub struct IdSet(Vec<u64>);

impl IdSet {
    /// Whether `id` is in the set.
    #[inline]
    pub fn contains(&self, id: u32) -> bool {
        self.0.get(id as usize / 64).is_some_and(|word| word >> (id % 64) & 1 != 0)
    }

    /// Adds `id`, and says whether it is new.
    pub fn insert(&mut self, id: u32) -> bool {
        let new = !self.contains(id);
        let word = id as usize / 64;
        if word >= self.0.len() {
            self.0.resize(word + 1, 0);
        }
        self.0[word] |= 1 << (id % 64);
        new
    }
}
