//! Parses each distinct text once. A kernel has the same descriptions each time that it runs.

use rustc_hash::FxHashMap;

use crate::import::error::Result;
use crate::import::names::lossy_text;

/// Texts that never repeat would otherwise fill the memory.
const MAX_TEXTS: usize = 1 << 14;

#[derive(Default)]
pub struct Memo<T>(FxHashMap<Box<[u8]>, T>);

impl<T: Copy> Memo<T> {
    /// What `parse` gives for `text`. Every call must pass the same function.
    pub fn get(&mut self, text: &[u8], parse: impl FnOnce(&str) -> Result<T>) -> Result<T> {
        if let Some(&known) = self.0.get(text) {
            return Ok(known);
        }
        let parsed = parse(&lossy_text(text))?;
        if self.0.len() < MAX_TEXTS {
            self.0.insert(text.into(), parsed);
        }
        Ok(parsed)
    }
}
