//! One line of the timeline, and how it is merged for a window.
//!
//! Above a row's events stands a pyramid of summaries. A query takes a summary whole as soon as it
//! is narrower than a pixel, so its cost follows the window's width and not the number of events.

use std::ops::Range;

use kernscope_model::packed::PackedTable;

/// A summary covers `1 << FAN_BITS` entries of the level below.
const FAN_BITS: usize = 3;
const FAN: usize = 1 << FAN_BITS;

/// Events in order of start. They may overlap.
#[derive(Debug, Default)]
pub(crate) struct Row {
    /// Each event's start, length, kind and value.
    events: PackedTable<4>,
    /// Whether an event was added that starts before the one added before it.
    needs_sorting: bool,
    /// Whether the events' values are levels, of which a merge keeps the peak.
    is_level: bool,
    /// Each summary's start, length, kind and amount.
    pyramid: Vec<PackedTable<4>>,
}

/// One entry of a row.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Event {
    pub start: u64,
    pub end: u64,
    /// See [`KindNumbering`](crate::kind::KindNumbering). It is 0 in a curve.
    pub kind: u32,
    /// An operation's index on its device, a call's correlation ID, a curve's level, or where the
    /// arguments of a range or a mark are. Otherwise 0.
    pub value: u64,
}

/// One event, or several neighbours.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Summary {
    pub start: u64,
    pub end: u64,
    /// The durations added, or the peak level.
    pub amount: u64,
    /// The kind of the part with the largest amount.
    pub kind: u32,
}

/// What the page draws.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Mark {
    pub summary: Summary,
    /// The index of its first event.
    pub first: usize,
    pub count: usize,
    /// How many of its events a search found.
    pub hits: usize,
}

/// An interval, and the length below which events merge. A resolution of 0 merges nothing.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Window {
    pub from: u64,
    pub to: u64,
    pub resolution: u64,
}

impl Row {
    pub fn of_levels() -> Self {
        Self { is_level: true, ..Self::default() }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.events.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Panics if `index` is out of range.
    #[inline]
    pub fn get(&self, index: usize) -> Event {
        let [start, length, kind, value] = self.events.get(index);
        Event { start, end: start + length, kind: kind as u32, value }
    }

    pub fn iter(&self) -> impl DoubleEndedIterator<Item = Event> {
        (0..self.len()).map(|index| self.get(index))
    }

    #[inline]
    pub fn push(&mut self, Event { start, end, kind, value }: Event) {
        self.needs_sorting |= self.events.last().is_some_and(|last| start < last[0]);
        self.events.push([start, end.saturating_sub(start), kind.into(), value]);
    }

    /// The end of the event that was added last.
    #[inline]
    pub fn last_end(&self) -> Option<u64> {
        self.events.last().map(|[start, length, ..]| start + length)
    }

    #[inline]
    pub fn set_last_end(&mut self, end: u64) {
        if let Some([start, length, ..]) = self.events.last_mut() {
            *length = end.saturating_sub(*start);
        }
    }

    /// How many events of a sealed row start before `time`.
    pub fn count_before(&self, time: u64) -> usize {
        let (mut low, mut high) = (0, self.len());
        while low < high {
            let middle = low.midpoint(high);
            if self.get(middle).start < time {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        low
    }

    /// How many events of a sealed row start at or before `time`.
    pub fn count_until(&self, time: u64) -> usize {
        time.checked_add(1).map_or(self.len(), |later| self.count_before(later))
    }

    /// The first start and the last end of a sealed row.
    pub fn extent(&self) -> Option<(u64, u64)> {
        self.pyramid.last()?.last().map(|&[start, length, ..]| (start, start + length))
    }

    /// Puts the events in order and builds the pyramid. Nothing may be added to a sealed row.
    pub fn seal(&mut self) {
        if std::mem::take(&mut self.needs_sorting) {
            let mut order: Vec<_> = self.iter().map(|event| event.start).zip(0..).collect();
            order.sort_unstable();
            self.events = order.into_iter().map(|(_, index)| self.events.get(index)).collect();
        }
        while self.pyramid.last().is_none_or(|top| top.len() > 1) {
            self.pyramid.push(self.summarise(self.pyramid.len()));
        }
    }

    /// The summaries of the entries at `level`. Level 0 is the events.
    fn summarise(&self, level: usize) -> PackedTable<4> {
        let summarise_from = |first: usize| {
            let mut buffer = [[0; 4]; FAN];
            let fan = self.fan(level, first, &mut buffer);
            let mut all = self.summary(level, fan[0]);
            let mut heaviest = all.amount;
            for &entry in &fan[1..] {
                self.absorb(&mut all, &mut heaviest, self.summary(level, entry));
            }
            [all.start, all.end - all.start, all.kind.into(), all.amount]
        };
        (0..self.table(level).len()).step_by(FAN).map(summarise_from).collect()
    }

    /// The entries at `level` that one summary covers, from `first`.
    #[inline(always)]
    fn fan<'a>(
        &self,
        level: usize,
        first: usize,
        buffer: &'a mut [[u64; 4]; FAN],
    ) -> &'a [[u64; 4]] {
        let table = self.table(level);
        let fan = &mut buffer[..FAN.min(table.len() - first)];
        table.read(first, fan);
        fan
    }

    #[inline]
    fn table(&self, level: usize) -> &PackedTable<4> {
        level.checked_sub(1).map_or(&self.events, |level| &self.pyramid[level])
    }

    /// An entry of the table at `level`.
    #[inline]
    fn summary(&self, level: usize, [start, length, kind, value]: [u64; 4]) -> Summary {
        let amount = if level > 0 || self.is_level { value } else { length };
        Summary { start, end: start + length, amount, kind: kind as u32 }
    }

    #[inline]
    fn absorb(&self, all: &mut Summary, heaviest: &mut u64, part: Summary) {
        all.end = all.end.max(part.end);
        all.kind = if part.amount > *heaviest { part.kind } else { all.kind };
        *heaviest = part.amount.max(*heaviest);
        all.amount = if self.is_level { *heaviest } else { all.amount.saturating_add(part.amount) };
    }

    /// The marks of a sealed row. `hits` counts the found events among some.
    pub fn marks(&self, window: Window, hits: impl Fn(Range<usize>) -> usize) -> Vec<Mark> {
        let mut merger = Merger::new(self, window);
        merger.visit(self.pyramid.len(), 0, &hits);
        merger.marks
    }

    /// Merges `marks` further, for a window whose resolution is a multiple of theirs. That is much
    /// quicker than going back to the events.
    pub fn coarsen(&self, marks: &[Mark], window: Window) -> Vec<Mark> {
        let mut merger = Merger::new(self, window);
        for &mark in marks {
            merger.add(mark);
        }
        merger.marks
    }
}

struct Merger<'a> {
    row: &'a Row,
    window: Window,
    marks: Vec<Mark>,
    /// The end of the pixel in which the last mark starts.
    pixel_end: u64,
    /// The amount of the last mark's heaviest part.
    heaviest: u64,
}

impl<'a> Merger<'a> {
    fn new(row: &'a Row, window: Window) -> Self {
        Self { row, window, marks: Vec::new(), pixel_end: 0, heaviest: 0 }
    }

    /// Visits one fan of entries, from `first`. Level 0 is the events.
    fn visit(&mut self, level: usize, first: usize, hits: &impl Fn(Range<usize>) -> usize) {
        let (row, mut buffer) = (self.row, [[0; 4]; FAN]);
        let (Window { from, to, resolution }, shift) = (self.window, level * FAN_BITS);
        let event_count = row.len();
        for (index, &entry) in (first..).zip(row.fan(level, first, &mut buffer)) {
            let entry = row.summary(level, entry);
            if entry.start > to {
                return;
            } else if entry.end < from {
                continue;
            }
            if level == 0 || entry.end - entry.start < resolution {
                let (first, end) = (index << shift, event_count.min((index + 1) << shift));
                self.add(Mark {
                    summary: entry,
                    first,
                    count: end - first,
                    hits: hits(first..end),
                });
            } else {
                self.visit(level - 1, index << FAN_BITS, hits);
            }
        }
    }

    /// Narrow entries that start in one pixel merge. So do wide ones that also overlap, since one
    /// would hide the other. That leaves at most two marks a pixel.
    #[inline(always)]
    fn add(&mut self, mark: Mark) {
        let (entry, resolution) = (mark.summary, self.window.resolution);
        if let Some(last) = self.marks.last_mut()
            && entry.start < self.pixel_end
            && (entry.end - entry.start < resolution || entry.start < last.summary.end)
        {
            self.row.absorb(&mut last.summary, &mut self.heaviest, entry);
            last.count += mark.count;
            last.hits += mark.hits;
            return;
        }
        let start = entry.start.max(self.window.from);
        self.pixel_end = start
            .checked_rem(resolution)
            .map_or(0, |rest| (start - rest).saturating_add(resolution));
        self.heaviest = entry.amount;
        self.marks.push(mark);
    }
}

/// Puts overlapping events on separate rows, up to a limit. The last row takes the rest.
#[derive(Debug)]
pub(crate) struct RowPacker {
    pub rows: Vec<Row>,
    limit: usize,
}

impl RowPacker {
    pub fn new(limit: usize) -> Self {
        Self { rows: Vec::new(), limit }
    }

    /// Adds an event to the first row that is free at its start.
    #[inline]
    pub fn push(&mut self, event: Event) {
        let free = self.rows.iter().position(|row| row.last_end() <= Some(event.start));
        let index = free.unwrap_or(self.rows.len()).min(self.limit - 1);
        slot(&mut self.rows, index).push(event);
    }

    /// The rows for events in any order, with longer events above those that they hold.
    pub fn pack(limit: usize, mut events: Vec<Event>) -> Vec<Row> {
        events.sort_by_key(|event| (event.start, std::cmp::Reverse(event.end)));
        let mut packer = Self::new(limit);
        for event in events {
            packer.push(event);
        }
        packer.rows
    }
}

/// The entry at `index`, after growing the table with defaults if it was too short.
#[inline]
pub(crate) fn slot<T: Default>(table: &mut Vec<T>, index: usize) -> &mut T {
    if index >= table.len() {
        table.resize_with(index + 1, T::default);
    }
    &mut table[index]
}

#[cfg(test)]
mod tests;
