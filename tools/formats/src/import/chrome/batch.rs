//! Scanned events that own their text, so that another thread can import them.

use std::ops::Range;

use super::args::{Args, Member};
use super::event::RawEvent;
use super::json::{Cursor, Place, Scan};
use crate::import::error::Result;

const BATCH_BYTES: usize = 256 << 10;

/// A member of an event that the importer reads.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Slot {
    Phase,
    Category,
    Name,
    Pid,
    Tid,
    Ts,
    Dur,
    Args,
    Id,
    File,
    Line,
    /// Any other member.
    Unused,
}

impl Slot {
    const COUNT: usize = Self::Unused as usize + 1;

    /// Scans a member's key. Trying the usual keys in place is faster than finding the key's end.
    #[inline(always)]
    fn scan(cursor: &mut Cursor<'_>) -> Scan<Self> {
        Ok(match () {
            () if cursor.skip(br#""ph":"#) => Self::Phase,
            () if cursor.skip(br#""cat":"#) => Self::Category,
            () if cursor.skip(br#""name":"#) => Self::Name,
            () if cursor.skip(br#""pid":"#) => Self::Pid,
            () if cursor.skip(br#""tid":"#) => Self::Tid,
            () if cursor.skip(br#""ts":"#) => Self::Ts,
            () if cursor.skip(br#""dur":"#) => Self::Dur,
            () if cursor.skip(br#""args":"#) => Self::Args,
            () => Self::of(cursor.key()?),
        })
    }

    #[inline(always)]
    fn of(key: &[u8]) -> Self {
        match key {
            b"ph" => Self::Phase,
            b"cat" => Self::Category,
            b"name" => Self::Name,
            b"pid" => Self::Pid,
            b"tid" => Self::Tid,
            b"ts" => Self::Ts,
            b"dur" => Self::Dur,
            b"args" => Self::Args,
            b"id" | b"id2" => Self::Id,
            b".file" => Self::File,
            b".line" => Self::Line,
            _ => Self::Unused,
        }
    }
}

/// Its places are relative to its own text.
#[derive(Default)]
struct StoredEvent {
    /// A range of [`Batch::text`].
    text: Range<usize>,
    /// A range of [`Batch::args`].
    args: Range<usize>,
    values: [Place; Slot::COUNT],
}

#[derive(Default)]
pub struct Batch {
    text: Vec<u8>,
    events: Vec<StoredEvent>,
    args: Vec<Member>,
}

impl Batch {
    pub fn is_full(&self) -> bool {
        self.text.len() + size_of_val(&*self.events) + size_of_val(&*self.args) >= BATCH_BYTES
    }

    /// Adds the event at the start of `cursor`'s bytes. On an error, the batch stays as it was.
    /// With `RAW_NAME`, the event's name may hold unescaped quotes.
    #[inline(never)]
    pub fn scan<const RAW_NAME: bool>(&mut self, cursor: &mut Cursor<'_>) -> Scan<()> {
        let first_arg = self.args.len();
        let event = self.events.push_mut(StoredEvent::default());
        // A local copy can stay in registers.
        let mut local = *cursor;
        let scanned = scan_members::<RAW_NAME>(&mut local, &mut event.values, &mut self.args);
        if scanned.is_ok() {
            *cursor = local;
            event.args = first_arg..self.args.len();
            event.text = self.text.len()..self.text.len() + cursor.position();
            self.text.extend_from_slice(cursor.scanned());
        } else {
            self.events.pop();
            self.args.truncate(first_arg);
        }
        scanned
    }

    pub fn clear(&mut self) {
        self.text.clear();
        self.events.clear();
        self.args.clear();
    }

    pub fn try_for_each(&self, mut take: impl FnMut(&RawEvent<'_>) -> Result<()>) -> Result<()> {
        for event in &self.events {
            let text = &self.text[event.text.clone()];
            let value = |slot: Slot| event.values[slot as usize].value(text);
            take(&RawEvent {
                phase: value(Slot::Phase),
                category: value(Slot::Category),
                name: value(Slot::Name),
                pid: value(Slot::Pid),
                tid: value(Slot::Tid),
                ts: value(Slot::Ts),
                dur: value(Slot::Dur),
                args: Args::scanned(value(Slot::Args), &self.args[event.args.clone()], text),
                id: value(Slot::Id),
                file: value(Slot::File),
                line: value(Slot::Line),
            })?;
        }
        Ok(())
    }
}

#[inline(always)]
fn scan_members<const RAW_NAME: bool>(
    cursor: &mut Cursor<'_>,
    values: &mut [Place; Slot::COUNT],
    args: &mut Vec<Member>,
) -> Scan<()> {
    let first_arg = args.len();
    cursor.enter(b'{')?;
    while cursor.has_item(b'}')? {
        let slot = Slot::scan(cursor)?;
        values[slot as usize] = match slot {
            Slot::Name if RAW_NAME => cursor.string_before_pid()?,
            Slot::Args => {
                // Of two members with one key, the last counts.
                args.truncate(first_arg);
                cursor.value_with_members(|key, value| args.push(Member { key, value }))?
            }
            _ => cursor.place()?,
        };
        cursor.end_item(b'}')?;
    }
    Ok(())
}
