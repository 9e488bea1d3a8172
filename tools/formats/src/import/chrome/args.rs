//! An event's `args`.

use super::json::{Place, Value};

/// Where a member of `args` is in its event's text.
#[derive(Clone, Copy)]
pub struct Member {
    pub key: Place,
    pub value: Place,
}

#[derive(Default, Clone, Copy)]
pub struct Args<'a> {
    pub value: Value<'a>,
    /// The members that the scan of the event found, and the event's text.
    scanned: Option<(&'a [Member], &'a [u8])>,
}

impl<'a> Args<'a> {
    pub fn new(value: Value<'a>) -> Self {
        Self { value, scanned: None }
    }

    #[inline]
    pub fn scanned(value: Value<'a>, members: &'a [Member], text: &'a [u8]) -> Self {
        Self { value, scanned: Some((members, text)) }
    }

    /// Like [`Value::members`], without scanning again.
    #[inline]
    pub fn members(&self, mut take: impl FnMut(&[u8], Value<'a>)) {
        let Some((members, text)) = self.scanned else { return self.value.members(take) };
        for member in members {
            take(member.key.bytes(text), member.value.value(text));
        }
    }

    /// Like [`Value::fields`], without scanning again.
    // Inlining lets the compiler compare with each constant key in place.
    #[inline(always)]
    pub fn fields<const N: usize>(&self, keys: [&str; N]) -> [Value<'a>; N] {
        let Some((members, text)) = self.scanned else { return self.value.fields(keys) };
        let mut values = [Value::Absent; N];
        for member in members {
            let key = member.key.bytes(text);
            for index in 0..N {
                if keys[index].as_bytes() == key {
                    values[index] = member.value.value(text);
                }
            }
        }
        values
    }
}
