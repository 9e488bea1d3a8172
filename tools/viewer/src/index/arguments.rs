//! The arguments of one process's ranges and marks.

use kernscope_model::join::Joined;
use kernscope_model::packed::{PackedTable, from_signed, to_signed};
use kernscope_model::timeline::{Argument, ArgumentValue};
use kernscope_trace::StringId;

const INT: u64 = 0;
const UINT: u64 = 1;
const FLOAT: u64 = 2;
const BOOL: u64 = 3;
const TEXT: u64 = 4;

#[derive(Default)]
pub(crate) struct Arguments {
    /// Each one's key, type and bits, and how many more its event has after it.
    table: PackedTable<4>,
    /// The bits of a text are its index here.
    texts: Vec<Box<str>>,
}

impl Arguments {
    /// Adds one event's arguments, and returns the value for that event: 0 if it has none, and
    /// otherwise one more than the index of the first.
    #[inline]
    pub fn add(&mut self, arguments: &[Argument]) -> u64 {
        let first = self.table.len() as u64;
        for (Argument { key, value }, more) in arguments.iter().zip((0..arguments.len()).rev()) {
            let (tag, bits) = match value {
                ArgumentValue::Int(value) => (INT, from_signed(*value)),
                ArgumentValue::Uint(value) => (UINT, *value),
                ArgumentValue::Float(value) => (FLOAT, value.to_bits()),
                ArgumentValue::Bool(value) => (BOOL, u64::from(*value)),
                ArgumentValue::Text(text) => {
                    self.texts.push((**text).into());
                    (TEXT, self.texts.len() as u64 - 1)
                }
            };
            self.table.push([key.0.into(), tag, bits, more as u64]);
        }
        if arguments.is_empty() { 0 } else { first + 1 }
    }

    /// The keys and the printed values of the event that has this value.
    pub fn get<'a>(&self, value: u64, names: &'a Joined) -> Vec<(&'a str, String)> {
        let Some(first) = (value as usize).checked_sub(1) else { return Vec::new() };
        let [.., more] = self.table.get(first);
        let print = |index| {
            let [key, tag, bits, _] = self.table.get(index);
            let value = match tag {
                INT => to_signed(bits).to_string(),
                UINT => bits.to_string(),
                FLOAT => f64::from_bits(bits).to_string(),
                BOOL => (bits != 0).to_string(),
                _ => self.texts[bits as usize].to_string(),
            };
            (names.string(StringId(key as u32)), value)
        };
        (first..=first + more as usize).map(print).collect()
    }
}
