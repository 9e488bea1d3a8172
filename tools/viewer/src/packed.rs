//! A table of integers that takes only the bits that its values need.
//!
//! This is frame-of-reference bit packing. Entries are stored in blocks of 64. A block keeps the
//! least value of each column, and each entry keeps its differences from those, at the width of the
//! column's largest difference. Neighbouring events are close in time and alike in kind, so an
//! event of four numbers takes about 5 bytes, and can still be read by index in constant time.
//!
//! ```text
//! block:  least = [90_000, 500, 7]   widths = [19, 10, 0]
//! words:  |  entry 0: 19 + 10 bits  |  entry 1  | ... |  entry 63  |     29 words
//! ```

const WORD_BITS: usize = u64::BITS as usize;

/// As many as a word has bits, so that a block takes one word for each bit of an entry.
const BLOCK_ENTRIES: usize = WORD_BITS;

/// A value is read from two words, and one of width 0 may lie just past its block.
const PADDING_WORDS: usize = 2;

/// A list of entries of `N` integers each, which only grows.
#[derive(Debug, Default)]
pub(crate) struct PackedTable<const N: usize> {
    blocks: Vec<Block<N>>,
    /// The blocks' entries, and then the padding.
    words: Vec<u64>,
    /// The entries after the last block. The last entry is always here, so that it can be changed.
    tail: Vec<[u64; N]>,
}

#[derive(Debug)]
struct Block<const N: usize> {
    least: [u64; N],
    widths: [u8; N],
    /// The widths, added.
    entry_bits: u16,
    first_word: usize,
}

impl<const N: usize> PackedTable<N> {
    #[inline]
    pub fn len(&self) -> usize {
        self.blocks.len() * BLOCK_ENTRIES + self.tail.len()
    }

    #[inline]
    pub fn push(&mut self, entry: [u64; N]) {
        if self.tail.len() == BLOCK_ENTRIES {
            self.pack_tail();
        }
        self.tail.push(entry);
    }

    #[inline]
    pub fn last(&self) -> Option<&[u64; N]> {
        self.tail.last()
    }

    #[inline]
    pub fn last_mut(&mut self) -> Option<&mut [u64; N]> {
        self.tail.last_mut()
    }

    /// Panics if `index` is out of range.
    #[inline]
    pub fn get(&self, index: usize) -> [u64; N] {
        let mut entry = [[0; N]];
        self.read(index, &mut entry);
        entry[0]
    }

    /// Fills `entries` with those from `first` on, which must exist and lie in one block.
    #[inline(always)]
    pub fn read(&self, first: usize, entries: &mut [[u64; N]]) {
        let Some(block) = self.blocks.get(first / BLOCK_ENTRIES) else {
            let tail = &self.tail[first - self.blocks.len() * BLOCK_ENTRIES..];
            return entries.copy_from_slice(&tail[..entries.len()]);
        };
        let entry_bits = usize::from(block.entry_bits);
        let mut bit = block.first_word * WORD_BITS + first % BLOCK_ENTRIES * entry_bits;
        let masks = block.widths.map(|width| !u64::MAX.unbounded_shl(width.into()));
        for entry in entries {
            // Most entries fit in one word, and a window reads hundreds of thousands.
            if entry_bits < WORD_BITS {
                let mut bits = self.word_at(bit);
                for column in 0..N {
                    entry[column] = block.least[column] + (bits & masks[column]);
                    bits >>= block.widths[column];
                }
                bit += entry_bits;
            } else {
                for column in 0..N {
                    entry[column] = block.least[column] + (self.word_at(bit) & masks[column]);
                    bit += usize::from(block.widths[column]);
                }
            }
        }
    }

    /// The 64 bits from `bit` on.
    #[inline]
    fn word_at(&self, bit: usize) -> u64 {
        let words = &self.words[bit / WORD_BITS..][..2];
        ((u128::from(words[1]) << WORD_BITS | u128::from(words[0])) >> (bit % WORD_BITS)) as u64
    }

    fn pack_tail(&mut self) {
        let (mut least, mut greatest) = ([u64::MAX; N], [0; N]);
        for entry in &self.tail {
            for column in 0..N {
                least[column] = least[column].min(entry[column]);
                greatest[column] = greatest[column].max(entry[column]);
            }
        }
        let widths: [u8; N] = std::array::from_fn(|column| {
            (u64::BITS - (greatest[column] - least[column]).leading_zeros()) as u8
        });
        let entry_bits: u16 = widths.into_iter().map(u16::from).sum();
        let first_word = self.words.len().saturating_sub(PADDING_WORDS);
        self.words.resize(first_word + usize::from(entry_bits) + PADDING_WORDS, 0);

        let mut bit = first_word * WORD_BITS;
        for entry in self.tail.drain(..) {
            for column in 0..N {
                let both = u128::from(entry[column] - least[column]) << (bit % WORD_BITS);
                let words = &mut self.words[bit / WORD_BITS..][..2];
                words[0] |= both as u64;
                words[1] |= (both >> WORD_BITS) as u64;
                bit += usize::from(widths[column]);
            }
        }
        self.blocks.push(Block { least, widths, entry_bits, first_word });
    }
}

impl<const N: usize> FromIterator<[u64; N]> for PackedTable<N> {
    fn from_iter<I: IntoIterator<Item = [u64; N]>>(entries: I) -> Self {
        let mut table = Self::default();
        for entry in entries {
            table.push(entry);
        }
        table
    }
}

/// A signed number as a table's value. It keeps their order, so numbers near 0 stay near each other.
#[inline]
pub(crate) fn from_signed(number: i64) -> u64 {
    number.abs_diff(i64::MIN)
}

/// The inverse of [`from_signed`].
#[inline]
pub(crate) fn to_signed(value: u64) -> i64 {
    i64::MIN.wrapping_add_unsigned(value)
}

#[cfg(test)]
mod tests {
    use proptest::array::uniform3;
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 128,
            rng_seed: RngSeed::Fixed(20),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn every_entry_reads_back_at_any_widths(
            entries in vec(any::<[u64; 3]>(), 0..300),
            widths in uniform3(prop_oneof![3 => 0..=21_u32, 1 => 0..=64_u32, 1 => Just(64)]),
            least: u64,
        ) {
            let narrow = |entry: &[u64; 3]| std::array::from_fn(|column| {
                (least / 2).wrapping_add(entry[column].unbounded_shr(64 - widths[column]))
            });
            let entries: Vec<[u64; 3]> = entries.iter().map(narrow).collect();
            let table: PackedTable<3> = entries.iter().copied().collect();
            prop_assert_eq!(table.last(), entries.last());
            prop_assert_eq!(Vec::from_iter((0..table.len()).map(|at| table.get(at))), entries);
        }
    }

    #[test]
    fn a_block_takes_the_bits_of_its_differences() {
        let table: PackedTable<2> = (0..=640).map(|index| [u64::MAX - index, 7]).collect();
        assert_eq!(table.words.len(), 10 * 6 + PADDING_WORDS);
    }

    #[test]
    fn signed_numbers_keep_their_order_and_read_back() {
        let numbers = [i64::MIN, -1, 0, 1, i64::MAX];
        assert!(numbers.map(from_signed).is_sorted());
        assert_eq!(numbers.map(from_signed).map(to_signed), numbers);
    }
}
