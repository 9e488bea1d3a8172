//! A table of integers that takes only the bits that its values need.
//!
//! This is frame-of-reference bit packing. Entries are stored in blocks of 64. A block keeps the
//! least value of each column, and each entry keeps its differences from those, at the width of the
//! column's largest difference. Neighbouring events are close in time and alike in kind, so an
//! event of four numbers takes about 5 bytes, and can still be read by index in constant time.
//!
//! ```text
//! block:  least = [90_000, 500, 7]   widths = [19, 10, 0]
//! bytes:  |  entry 0: 19 + 10 bits  |  entry 1  | ... |  entry 63  |     232 bytes
//! ```

use std::array;

const BLOCK_ENTRIES: usize = 64;

/// A value is read with one load from the byte in which it begins, so this many bits always fit. A
/// block that has a wider column rounds all its widths up to whole bytes.
const MAX_UNALIGNED_BITS: u32 = 56;

/// An entry is read from this many bytes, which takes one bounds check for all its columns.
const WINDOW_BYTES: usize = 64 + 8;

/// By width. It has a place for any `u8`, so that a lookup needs no check.
const MASKS: [u64; 256] = {
    let (mut masks, mut width) = ([u64::MAX; 256], 0);
    while width < 64 {
        masks[width] = (1 << width) - 1;
        width += 1;
    }
    masks
};

/// A list of entries of `N` integers each. `N` is at most 8.
#[derive(Debug, Default, Clone)]
pub struct PackedTable<const N: usize> {
    blocks: Vec<Block<N>>,
    /// The blocks' entries, and then [`WINDOW_BYTES`] of padding.
    bytes: Vec<u8>,
    /// The entries after the last block. The last entry is always here, so that it can be changed.
    tail: Vec<[u64; N]>,
}

#[derive(Debug, Clone)]
struct Block<const N: usize> {
    least: [u64; N],
    widths: [u8; N],
    /// The widths, added.
    entry_bits: u16,
    first_byte: usize,
}

impl<const N: usize> PackedTable<N> {
    /// A table with no entries.
    pub const fn new() -> Self {
        Self { blocks: Vec::new(), bytes: Vec::new(), tail: Vec::new() }
    }

    /// The number of entries.
    #[inline]
    pub fn len(&self) -> usize {
        self.blocks.len() * BLOCK_ENTRIES + self.tail.len()
    }

    /// Whether it has no entries.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.tail.is_empty()
    }

    /// Adds an entry at the end.
    #[inline(always)]
    pub fn push(&mut self, entry: [u64; N]) {
        if self.tail.len() == BLOCK_ENTRIES {
            self.pack_tail();
        }
        self.tail.push(entry);
    }

    /// Removes the last entry, if there is one.
    pub fn pop(&mut self) {
        self.tail.pop();
        if self.tail.is_empty() && !self.blocks.is_empty() {
            let last_block = self.len() - BLOCK_ENTRIES..self.len();
            self.tail = last_block.map(|index| self.get(index)).collect();
            let first_byte = self.blocks.pop().map_or(0, |block| block.first_byte);
            self.bytes.truncate(first_byte + WINDOW_BYTES);
        }
    }

    /// The entry that was added last.
    #[inline]
    pub fn last(&self) -> Option<&[u64; N]> {
        self.tail.last()
    }

    /// The only entry that can be changed.
    #[inline]
    pub fn last_mut(&mut self) -> Option<&mut [u64; N]> {
        self.tail.last_mut()
    }

    /// Panics if `index` is out of range. The columns that the caller ignores cost nothing.
    #[inline(always)]
    pub fn get(&self, index: usize) -> [u64; N] {
        let mut entry = [[0; N]];
        self.read(index, &mut entry);
        entry[0]
    }

    /// Every entry, in order.
    #[inline]
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = [u64; N]> + ExactSizeIterator + Clone {
        (0..self.len()).map(|index| self.get(index))
    }

    /// Fills `entries` with those from `first` on, which must exist and lie in one block.
    #[inline(always)]
    pub fn read(&self, first: usize, entries: &mut [[u64; N]]) {
        const { assert!(N <= 8) };
        let Some(block) = self.blocks.get(first / BLOCK_ENTRIES) else {
            let tail = &self.tail[first - self.blocks.len() * BLOCK_ENTRIES..];
            return entries.copy_from_slice(&tail[..entries.len()]);
        };
        let entry_bits = usize::from(block.entry_bits);
        let mut entry_bit = first % BLOCK_ENTRIES * entry_bits;
        for entry in entries {
            let window = &self.bytes[block.first_byte + entry_bit / 8..][..WINDOW_BYTES];
            let mut bit = entry_bit % 8;
            let load = |bit: usize| {
                let bytes = window[bit / 8 % 64..][..8].try_into().expect("eight bytes");
                u64::from_le_bytes(bytes) >> (bit % 8)
            };
            // Most entries take one load.
            let mut bits = load(bit);
            for (column, value) in entry.iter_mut().enumerate() {
                let width = block.widths[column];
                if entry_bits > MAX_UNALIGNED_BITS as usize {
                    bits = load(bit);
                }
                *value = block.least[column] + (bits & MASKS[usize::from(width)]);
                bits = bits.wrapping_shr(width.into());
                bit += usize::from(width);
            }
            entry_bit += entry_bits;
        }
    }

    #[inline(never)]
    fn pack_tail(&mut self) {
        let (mut least, mut greatest) = ([u64::MAX; N], [0; N]);
        for entry in &self.tail {
            for column in 0..N {
                least[column] = least[column].min(entry[column]);
                greatest[column] = greatest[column].max(entry[column]);
            }
        }
        let mut widths: [u32; N] =
            array::from_fn(|column| u64::BITS - (greatest[column] - least[column]).leading_zeros());
        if widths.iter().any(|&width| width > MAX_UNALIGNED_BITS) {
            widths = widths.map(|width| width.next_multiple_of(8));
        }
        let entry_bits: u32 = widths.iter().sum();
        let first_byte = self.bytes.len().saturating_sub(WINDOW_BYTES);
        self.bytes.resize(first_byte + entry_bits as usize * BLOCK_ENTRIES / 8 + WINDOW_BYTES, 0);

        let mut writer = BitWriter { bytes: &mut self.bytes, at: first_byte, bits: 0, count: 0 };
        for entry in &self.tail {
            if entry_bits <= MAX_UNALIGNED_BITS {
                let join = |bits, column| bits << widths[column] | (entry[column] - least[column]);
                writer.write((0..N).rev().fold(0, join), entry_bits);
            } else {
                (0..N)
                    .for_each(|column| writer.write(entry[column] - least[column], widths[column]));
            }
        }
        self.tail.clear();
        let (widths, entry_bits) = (widths.map(|width| width as u8), entry_bits as u16);
        self.blocks.push(Block { least, widths, entry_bits, first_byte });
    }
}

struct BitWriter<'a> {
    bytes: &'a mut [u8],
    at: usize,
    /// The `count` bits that have been written to the byte `at`.
    bits: u64,
    count: u32,
}

impl BitWriter<'_> {
    /// A value of more than [`MAX_UNALIGNED_BITS`] must begin at a byte.
    #[inline(always)]
    fn write(&mut self, value: u64, width: u32) {
        let (bits, count) = (self.bits | value << self.count, self.count + width);
        self.bytes[self.at..][..8].copy_from_slice(&bits.to_le_bytes());
        self.at += count as usize / 8;
        (self.bits, self.count) = (bits.unbounded_shr(count / 8 * 8), count % 8);
    }
}

impl<const N: usize> FromIterator<[u64; N]> for PackedTable<N> {
    #[inline]
    fn from_iter<I: IntoIterator<Item = [u64; N]>>(entries: I) -> Self {
        let mut table = Self::new();
        entries.into_iter().for_each(|entry| table.push(entry));
        table
    }
}

/// A signed number as a table's value. It keeps their order, so numbers near 0 stay near each other.
#[inline]
pub fn from_signed(number: i64) -> u64 {
    (number ^ i64::MIN).cast_unsigned()
}

/// The inverse of [`from_signed`].
#[inline]
pub fn to_signed(value: u64) -> i64 {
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
            popped in 0..150_usize,
        ) {
            let narrow = |entry: &[u64; 3]| std::array::from_fn(|column| {
                (least / 2).wrapping_add(entry[column].unbounded_shr(64 - widths[column]))
            });
            let mut entries: Vec<[u64; 3]> = entries.iter().map(narrow).collect();
            let mut table: PackedTable<3> = entries.iter().copied().collect();
            (0..popped).for_each(|_| table.pop());
            let removed = entries.split_off(entries.len().saturating_sub(popped));
            for &entry in removed.iter().rev() {
                table.push(entry);
                entries.push(entry);
            }
            prop_assert_eq!(table.last(), entries.last());
            prop_assert_eq!(Vec::from_iter(table.iter()), entries);
        }
    }

    #[test]
    fn a_block_takes_the_bits_of_its_differences() {
        let table: PackedTable<2> = (0..=640).map(|index| [u64::MAX - index, 7]).collect();
        assert_eq!(table.bytes.len(), 10 * 6 * 8 + WINDOW_BYTES);
    }

    #[test]
    fn signed_numbers_keep_their_order_and_read_back() {
        let numbers = [i64::MIN, -1, 0, 1, i64::MAX];
        assert!(numbers.map(from_signed).is_sorted());
        assert_eq!(numbers.map(from_signed).map(to_signed), numbers);
    }
}
