//! Decodes stats by the names that their plane gives them.

use std::borrow::Cow;

use super::message::Outline;
use super::stats::{Key, Stat, Value};
use super::table::Table;
use super::wire::{self, Field};

/// A plane's `XStatMetadata`: the names of its stats, and the strings that their values refer to.
pub struct StatNames<'a> {
    names: Table<(Cow<'a, str>, Option<Key>)>,
    /// For each ID that takes one or two bytes, whether it has no [`Key`].
    is_unused: Vec<bool>,
}

impl<'a> StatNames<'a> {
    pub fn new(plane: &'a Outline<'_>) -> Self {
        let mut names = Vec::new();
        for entry in wire::repeated(&plane.others, 5) {
            let name = wire::text(wire::bytes(entry, 2), 2);
            let key = Key::of(&name);
            names.push((wire::int(entry, 1), (name, key)));
        }
        // IDs are numbered from 1, so this covers a real plane's.
        let ids = 0..=(names.len() as u64).min((1 << 14) - 1);
        let names = Table::new(names);
        let has_key = |id| names.get(id).is_some_and(|(_, key)| key.is_some());
        Self { is_unused: ids.map(|id| !has_key(id)).collect(), names }
    }

    /// Moves past the stats that the rest of an `XEvent` begins with, while they have no key.
    ///
    /// Most of a large import's time goes here, so it matches bytes: an event's field 4, a length
    /// of one byte, and then the stat's field 1, which is its ID.
    #[inline(always)]
    pub fn skip_unused<'b>(&self, mut event: &'b [u8]) -> &'b [u8] {
        while let &[0x22, len @ 3..0x80, 0x08, low, high, ..] = event
            && let id = match low {
                ..0x80 => usize::from(low),
                _ => usize::from(low & 0x7f) | usize::from(high) << 7,
            }
            && self.is_unused.get(id) == Some(&true)
            && let Some(rest) = event.get(2 + usize::from(len)..)
        {
            event = rest;
        }
        event
    }

    /// Decodes an `XStat`. `None` if its name, or the string that it refers to, is missing.
    #[inline(always)]
    pub fn decode<'b>(&self, stat: &'b [u8]) -> Option<(Option<Key>, Decoded<'_, 'b>)> {
        let (mut id, mut value) = (0, Decoded::Value(Value::Other));
        for field in wire::fields(stat) {
            match field {
                (1, Field::Varint(found)) => id = found,
                (3 | 4, Field::Varint(int)) => value = Decoded::Value(Value::Int(int)),
                (5 | 6, Field::Bytes(bytes)) => value = Decoded::Inline(bytes),
                (7, Field::Varint(name)) => {
                    value = Decoded::Value(Value::Bytes(self.names.get(name)?.0.as_bytes()));
                }
                _ => {}
            }
        }
        Some((self.names.get(id)?.1, value))
    }

    /// Decodes an `XStat` that stays in memory, if it has a key.
    pub fn stat<'s>(&'s self, stat: &'s [u8]) -> Option<Stat<'s>> {
        match self.decode(stat)? {
            (key, Decoded::Value(value)) => Some((key?, value)),
            (key, Decoded::Inline(bytes)) => Some((key?, Value::Bytes(bytes))),
        }
    }
}

/// A stat's value, by how long it lives.
pub enum Decoded<'plane, 'stat> {
    Value(Value<'plane>),
    /// Bytes within the `XStat` itself.
    Inline(&'stat [u8]),
}
