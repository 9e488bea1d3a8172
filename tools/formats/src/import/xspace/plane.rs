//! A plane's names and lines. The field numbers are those of [`xplane`](crate::xplane).

use std::borrow::Cow;
use std::io;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use kernscope_trace::StringId;

use super::framework::NameKind;
use super::message::{Message, Outline};
use super::stat_names::StatNames;
use super::stats::{Stat, Stats};
use super::table::Table;
use super::wire::{self, Field};
use crate::import::error::{Problem, Result};
use crate::import::limits;
use crate::import::names::{Names, lossy_text};

/// The field of a plane that holds its lines.
pub const LINES: u64 = 3;
/// Real events share a few stats. Without a bound, a small file could take quadratic time.
const MAX_SHARED_STATS: usize = 64;

pub struct Plane<'a> {
    pub name: Cow<'a, str>,
    pub lines: Vec<Line<'a>>,
    pub event_metadata: Table<EventMetadata<'a>>,
    pub stat_names: &'a StatNames<'a>,
    stats: Vec<Stat<'a>>,
    damaged: AtomicU64,
}

pub struct Line<'a> {
    pub id: u64,
    pub name: String,
    pub start_ns: i64,
    pub message: Message<'a>,
}

/// An `XEventMetadata`: what all events of one name share.
pub struct EventMetadata<'a> {
    pub name: Cow<'a, str>,
    pub display_name: Cow<'a, str>,
    pub stats: Vec<Stat<'a>>,
    pub name_kind: NameKind,
    name_id: OnceLock<StringId>,
    display_name_id: OnceLock<StringId>,
}

impl<'a> EventMetadata<'a> {
    fn new(bytes: &'a [u8], stat_names: &'a StatNames<'a>) -> Result<Self> {
        let stats = wire::repeated(bytes, 5).take(MAX_SHARED_STATS);
        let (name, display_name) = (name(bytes, 2)?, name(bytes, 4)?);
        Ok(Self {
            name_kind: NameKind::of(&name, &display_name),
            name,
            display_name,
            stats: stats.filter_map(|stat| stat_names.stat(stat)).collect(),
            name_id: OnceLock::new(),
            display_name_id: OnceLock::new(),
        })
    }

    #[inline]
    pub fn name_id(&self, names: &mut Names) -> Result<StringId> {
        intern_once(&self.name_id, &self.name, names)
    }

    #[inline]
    pub fn display_name_id(&self, names: &mut Names) -> Result<StringId> {
        intern_once(&self.display_name_id, &self.display_name, names)
    }
}

/// Interns a name, which is often long, only for its first event.
#[inline]
fn intern_once(known: &OnceLock<StringId>, name: &str, names: &mut Names) -> Result<StringId> {
    if let Some(&id) = known.get() {
        return Ok(id);
    }
    let id = names.intern(name)?;
    Ok(*known.get_or_init(|| id))
}

fn name(message: &[u8], number: u64) -> Result<Cow<'_, str>> {
    let name = wire::text(message, number);
    if name.len() > limits::NAME_BYTES { Err(Problem::NameTooLong) } else { Ok(name) }
}

impl<'a> Plane<'a> {
    pub fn new(outline: &'a Outline<'a>, stat_names: &'a StatNames<'a>) -> Result<Self> {
        let (mut lines, mut buffer) = (Vec::new(), Vec::new());
        for &line in &outline.submessages {
            lines.extend(Line::new(line, &mut buffer)?);
        }
        let (mut name, mut damaged) = (Cow::Borrowed(""), 0);
        let (mut event_metadata, mut stats) = (Vec::new(), Vec::new());
        for field in wire::fields(&outline.others) {
            match field {
                (2, Field::Bytes(text)) => name = lossy_text(text),
                (4, Field::Bytes(entry)) => {
                    let metadata = EventMetadata::new(wire::bytes(entry, 2), stat_names)?;
                    event_metadata.push((wire::int(entry, 1), metadata));
                }
                (6, Field::Bytes(stat)) => stats.extend(stat_names.stat(stat)),
                (_, Field::Cut(_) | Field::Malformed) => damaged += 1,
                _ => {}
            }
        }
        let event_metadata = Table::new(event_metadata);
        Ok(Self { name, lines, event_metadata, stat_names, stats, damaged: damaged.into() })
    }

    pub fn count_damage(&self) {
        self.damaged.fetch_add(1, Relaxed);
    }

    /// How many events and other parts could not be read.
    pub fn damaged(&self) -> u64 {
        self.damaged.load(Relaxed)
    }

    pub fn own_stats(&self) -> Stats<'_> {
        Stats::new(&self.stats)
    }
}

impl<'a> Line<'a> {
    /// Makes room for about as many items as it has events, so that a long list is not copied as it
    /// grows. Room that stays unused is never touched.
    pub fn reserve<T>(&self, list: &mut Vec<T>) {
        const USUAL_EVENT_BYTES: usize = 64;
        // Without the room, the list simply grows.
        let _ = list.try_reserve(self.message.len() / USUAL_EVENT_BYTES);
    }

    /// `None` if it has no events.
    fn new(message: Message<'a>, buffer: &mut Vec<u8>) -> io::Result<Option<Self>> {
        let (mut id, mut name, mut start_ns, mut has_events) = (None, None, None, false);
        let mut rest = message;
        // These fields usually come first, but one with its default value is not written at all.
        while !(rest.is_empty() || has_events && id.and(start_ns).and(name.as_ref()).is_some()) {
            rest.take_fields(buffer, |number, field| match (number, field) {
                (1, Field::Varint(found)) if id.is_none() => id = Some(found),
                (2, Field::Bytes(text)) if name.is_none() => {
                    name = Some(lossy_text(text).into_owned());
                }
                (3, Field::Varint(found)) if start_ns.is_none() => start_ns = Some(found),
                (4, Field::Bytes(_)) => has_events = true,
                _ => {}
            })?;
        }
        Ok(has_events.then(|| Self {
            id: id.unwrap_or(0),
            name: name.unwrap_or_default(),
            start_ns: start_ns.unwrap_or(0) as i64,
            message,
        }))
    }
}
