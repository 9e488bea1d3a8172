//! A view of one plane's bytes. The field numbers are those of [`xplane`](crate::xplane).

use std::borrow::Cow;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use kernscope_trace::StringId;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::wire::{self, Field};
use crate::import::error::{Problem, Result};
use crate::import::limits;
use crate::import::names::{Names, lossy_text};

/// Real events share a few stats. Without a bound, a small file could take quadratic time.
const MAX_SHARED_STATS: usize = 64;

pub struct Plane<'a> {
    pub name: Cow<'a, str>,
    pub lines: Vec<Line<'a>>,
    pub event_metadata: FxHashMap<u64, EventMetadata<'a>>,
    stat_names: FxHashMap<u64, Cow<'a, str>>,
    stats: Vec<&'a [u8]>,
    damaged: AtomicU64,
}

pub struct Line<'a> {
    pub id: u64,
    pub name: Cow<'a, str>,
    start_ns: i64,
    bytes: &'a [u8],
}

/// An `XEventMetadata`: what all events of one name share.
pub struct EventMetadata<'a> {
    pub name: Cow<'a, str>,
    pub display_name: Cow<'a, str>,
    pub stats: Vec<&'a [u8]>,
    name_id: OnceLock<StringId>,
}

impl EventMetadata<'_> {
    /// Interns the name, which is often long, only for its first event.
    pub fn name_id(&self, names: &mut Names) -> Result<StringId> {
        if let Some(&id) = self.name_id.get() {
            return Ok(id);
        }
        let id = names.intern(&self.name)?;
        Ok(*self.name_id.get_or_init(|| id))
    }
}

pub struct Event<'a> {
    pub metadata: &'a EventMetadata<'a>,
    /// `None` for an aggregate, which has no start.
    pub start_ns: Option<i64>,
    /// Rounded like the start, so that events that nest in picoseconds nest in nanoseconds.
    pub end_ns: i64,
    /// Rounded to the nearest. `None` if it is negative.
    pub duration_ns: Option<u64>,
    pub stats: Stats<'a>,
}

#[derive(Clone, Copy)]
enum Stat<'a> {
    Int(u64),
    Bytes(&'a [u8]),
    Other,
}

#[derive(Default)]
pub struct Stats<'a>(SmallVec<[(&'a str, Stat<'a>); 6]>);

impl<'a> Plane<'a> {
    pub fn new(bytes: &'a [u8]) -> Result<Self> {
        let mut plane = Self {
            name: Cow::Borrowed(""),
            lines: Vec::new(),
            event_metadata: FxHashMap::default(),
            stat_names: FxHashMap::default(),
            stats: Vec::new(),
            damaged: AtomicU64::new(0),
        };
        for field in wire::fields(bytes) {
            match field {
                (2, Field::Bytes(name)) => plane.name = String::from_utf8_lossy(name),
                (3, Field::Bytes(line) | Field::Cut(line)) => plane.lines.extend(Line::new(line)),
                (4, Field::Bytes(entry)) => {
                    let metadata = wire::bytes(entry, 2);
                    let (name, display_name) = (name(metadata, 2)?, name(metadata, 4)?);
                    let stats = wire::repeated(metadata, 5).take(MAX_SHARED_STATS).collect();
                    let metadata =
                        EventMetadata { name, display_name, stats, name_id: OnceLock::new() };
                    plane.event_metadata.insert(wire::int(entry, 1), metadata);
                }
                (5, Field::Bytes(entry)) => {
                    let name = wire::text(wire::bytes(entry, 2), 2);
                    plane.stat_names.insert(wire::int(entry, 1), name);
                }
                (6, Field::Bytes(stat)) => plane.stats.push(stat),
                (_, Field::Cut(_) | Field::Malformed) => plane.count_damage(),
                _ => {}
            }
        }
        Ok(plane)
    }

    fn count_damage(&self) {
        self.damaged.fetch_add(1, Relaxed);
    }

    /// How many events and other parts could not be read.
    pub fn damaged(&self) -> u64 {
        self.damaged.load(Relaxed)
    }

    pub fn own_stats(&self) -> Stats<'_> {
        self.stats(&self.stats)
    }

    /// Names the `XStat`s. One whose name is missing is left out.
    pub fn stats<'s>(&'s self, stats: &[&'s [u8]]) -> Stats<'s> {
        Stats(stats.iter().filter_map(|stat| self.stat(stat)).collect())
    }

    #[inline]
    fn stat<'s>(&'s self, stat: &'s [u8]) -> Option<(&'s str, Stat<'s>)> {
        let (mut id, mut value) = (0, Stat::Other);
        for field in wire::fields(stat) {
            match field {
                (1, Field::Varint(found)) => id = found,
                (3 | 4, Field::Varint(int)) => value = Stat::Int(int),
                (5 | 6, Field::Bytes(bytes)) => value = Stat::Bytes(bytes),
                (7, Field::Varint(name)) => {
                    value = Stat::Bytes(self.stat_names.get(&name)?.as_bytes())
                }
                _ => {}
            }
        }
        Some((self.stat_names.get(&id)?, value))
    }

    /// The line's events. Those that are malformed, or whose names were cut off, are counted.
    pub fn events<'s>(&'s self, line: &'s Line<'a>) -> impl Iterator<Item = Event<'s>> {
        // In a whole plane, a stat without a name is only the writer's slip.
        let needs_every_stat = self.damaged() > 0;
        wire::fields(line.bytes).filter_map(move |field| {
            let event = match field {
                (4, Field::Bytes(event)) => self.event(line, event, needs_every_stat),
                (_, Field::Cut(_) | Field::Malformed) => None,
                _ => return None,
            };
            if event.is_none() {
                self.count_damage();
            }
            event
        })
    }

    fn event<'s>(
        &'s self,
        line: &Line<'_>,
        event: &'s [u8],
        needs_every_stat: bool,
    ) -> Option<Event<'s>> {
        let (mut id, mut offset_ps, mut duration_ps) = (0, Some(0), 0);
        let mut stats = Stats::default();
        for field in wire::fields(event) {
            match field {
                (1, Field::Varint(found)) => id = found,
                (2, Field::Varint(ps)) => offset_ps = Some(ps as i64),
                (3, Field::Varint(ps)) => duration_ps = ps as i64,
                (4, Field::Bytes(stat)) => match self.stat(stat) {
                    None if needs_every_stat => return None,
                    stat => stats.0.extend(stat),
                },
                (5, Field::Varint(_)) => offset_ps = None,
                (_, Field::Cut(_) | Field::Malformed) => return None,
                _ => {}
            }
        }
        let metadata = self.event_metadata.get(&id)?;
        stats.0.extend(metadata.stats.iter().filter_map(|stat| self.stat(stat)));
        let ns = |ps: i64| line.start_ns.saturating_add(ps.div_euclid(1000));
        Some(Event {
            metadata,
            start_ns: offset_ps.map(ns),
            end_ns: ns(offset_ps.unwrap_or(0).saturating_add(duration_ps)),
            duration_ns: u64::try_from(duration_ps).ok().map(|ps| (ps + 500) / 1000),
            stats,
        })
    }
}

fn name(message: &[u8], number: u64) -> Result<Cow<'_, str>> {
    let name = wire::text(message, number);
    if name.len() > limits::NAME_BYTES { Err(Problem::NameTooLong) } else { Ok(name) }
}

impl<'a> Line<'a> {
    /// `None` if it has no events.
    fn new(bytes: &'a [u8]) -> Option<Self> {
        wire::repeated(bytes, 4).next()?;
        let (id, start_ns) = (wire::int(bytes, 1), wire::int(bytes, 3) as i64);
        Some(Self { id, name: wire::text(bytes, 2), start_ns, bytes })
    }
}

impl<'a> Stats<'a> {
    // Inlining lets the compiler compare with each constant name in place.
    #[inline]
    fn get(&self, name: &str) -> Option<Stat<'a>> {
        self.0.iter().find_map(|&(found, value)| (found == name).then_some(value))
    }

    #[inline]
    pub fn has(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    #[inline]
    pub fn int(&self, name: &str) -> Option<u64> {
        match self.get(name)? {
            Stat::Int(int) => Some(int),
            Stat::Bytes(text) => str::from_utf8(text).ok()?.parse().ok(),
            Stat::Other => None,
        }
    }

    #[inline]
    pub fn bytes(&self, name: &str) -> Option<&'a [u8]> {
        match self.get(name)? {
            Stat::Bytes(bytes) => Some(bytes),
            Stat::Int(_) | Stat::Other => None,
        }
    }

    #[inline]
    pub fn text(&self, name: &str) -> Option<Cow<'a, str>> {
        self.bytes(name).map(lossy_text)
    }
}
