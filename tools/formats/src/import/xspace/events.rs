//! Decodes the events of a line, a batch at a time.

use std::ops::Range;

use super::plane::{EventMetadata, Line, Plane};
use super::stat_names::Decoded;
use super::stats::{KeySet, Stat, Stats, Value};
use super::wire::{self, Field};
use crate::import::error::Result;
use crate::import::pipeline;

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

/// Visits the line's events in order. Those that are malformed, or whose names were cut off, are
/// counted as the plane's damage.
pub fn try_for_each(
    plane: &Plane<'_>,
    line: &Line<'_>,
    mut visit: impl FnMut(&Event<'_>) -> Result<()> + Send,
) -> Result<()> {
    // In a whole plane, a stat without a name is only the writer's slip.
    let needs_every_stat = plane.damaged() > 0;
    let (mut rest, mut buffer) = (line.message, Vec::new());
    pipeline::run(
        |batch: &mut Batch<'_>| {
            batch.clear();
            rest.take_fields(&mut buffer, |number, field| {
                let is_whole = match (number, field) {
                    (4, Field::Bytes(event)) => {
                        batch.push(plane, event, needs_every_stat).is_some()
                    }
                    (_, Field::Cut(_) | Field::Malformed) => false,
                    _ => true,
                };
                if !is_whole {
                    plane.count_damage();
                }
            })?;
            Ok(!rest.is_empty())
        },
        |batch| batch.events(line).try_for_each(|event| visit(&event)),
    )
}

/// Events that no longer need the bytes that they were decoded from.
#[derive(Default)]
struct Batch<'a> {
    events: Vec<StoredEvent<'a>>,
    stats: Vec<Stat<'a>>,
    copied: Vec<u8>,
}

struct StoredEvent<'a> {
    metadata: &'a EventMetadata<'a>,
    offset_ps: Option<i64>,
    duration_ps: i64,
    /// A range of [`Batch::stats`].
    stats: Range<usize>,
    keys: KeySet,
}

impl<'a> Batch<'a> {
    fn clear(&mut self) {
        self.events.clear();
        self.stats.clear();
        self.copied.clear();
    }

    /// Decodes an `XEvent`. `None` if it is damaged.
    #[inline]
    fn push(&mut self, plane: &'a Plane<'a>, event: &[u8], needs_every_stat: bool) -> Option<()> {
        let (mut id, mut offset_ps, mut duration_ps) = (0, Some(0), 0);
        let (first_stat, mut keys) = (self.stats.len(), KeySet::default());
        let mut rest = event;
        loop {
            if !needs_every_stat {
                rest = plane.stat_names.skip_unused(rest);
            }
            let mut fields = wire::fields(rest);
            let Some(field) = fields.next() else { break };
            rest = fields.rest();
            match field {
                (1, Field::Varint(found)) => id = found,
                (2, Field::Varint(ps)) => offset_ps = Some(ps as i64),
                (3, Field::Varint(ps)) => duration_ps = ps as i64,
                (4, Field::Bytes(stat)) => match plane.stat_names.decode(stat) {
                    Some((Some(key), value)) if keys.insert(key) => {
                        let value = self.keep(value);
                        self.stats.push((key, value));
                    }
                    None if needs_every_stat => return None,
                    _ => {}
                },
                (5, Field::Varint(_)) => offset_ps = None,
                (_, Field::Cut(_) | Field::Malformed) => return None,
                _ => {}
            }
        }
        let metadata = plane.event_metadata.get(id)?;
        for stat in &metadata.stats {
            if keys.insert(stat.0) {
                self.stats.push(stat.clone());
            }
        }
        let stats = first_stat..self.stats.len();
        self.events.push(StoredEvent { metadata, offset_ps, duration_ps, stats, keys });
        Some(())
    }

    #[inline(always)]
    fn keep(&mut self, value: Decoded<'a, '_>) -> Value<'a> {
        match value {
            Decoded::Value(value) => value,
            Decoded::Inline(bytes) => {
                let start = self.copied.len();
                self.copied.extend_from_slice(bytes);
                Value::Copied(start..self.copied.len())
            }
        }
    }

    fn events(&self, line: &Line<'_>) -> impl Iterator<Item = Event<'_>> {
        let ns = |ps: i64| line.start_ns.saturating_add(ps.div_euclid(1000));
        self.events.iter().map(move |event| Event {
            metadata: event.metadata,
            start_ns: event.offset_ps.map(ns),
            end_ns: ns(event.offset_ps.unwrap_or(0).saturating_add(event.duration_ps)),
            duration_ns: u64::try_from(event.duration_ps).ok().map(|ps| (ps + 500) / 1000),
            stats: Stats {
                list: &self.stats[event.stats.clone()],
                keys: event.keys,
                copied: &self.copied,
            },
        })
    }
}
