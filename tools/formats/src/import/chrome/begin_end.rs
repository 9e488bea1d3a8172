//! Matches `B` events with their `E` events.

use std::collections::BTreeMap;

use super::args::Args;
use super::event::{RawEvent, Slice};
use super::json::Value;
use crate::import::limits;

/// A `B` event, kept beyond the window that it was read from.
pub struct OpenEvent {
    /// Its category, name, process, thread, file and line, as written.
    texts: [Box<[u8]>; 6],
    args: Vec<u8>,
    start_ns: Option<i64>,
    end_ns: Option<i64>,
    order: u32,
}

impl OpenEvent {
    pub fn with_slice<T>(&self, take: impl FnOnce(&Slice<'_>) -> T) -> T {
        let [category, name, pid, tid, file, line] =
            self.texts.each_ref().map(|text| Value::Text(text));
        let args = Args::new(Value::Nested(&self.args));
        let event = RawEvent { category, name, pid, tid, args, file, line, ..RawEvent::default() };
        take(&Slice {
            event: &event,
            start_ns: self.start_ns,
            end_ns: self.end_ns,
            order: self.order,
        })
    }
}

#[derive(Default)]
pub struct BeginEndMatcher {
    open: BTreeMap<(u64, u64), Vec<OpenEvent>>,
}

impl BeginEndMatcher {
    pub fn begin(&mut self, event: &RawEvent<'_>, order: u32) {
        self.open.entry(event.track()).or_default().push(OpenEvent {
            texts: [event.category, event.name, event.pid, event.tid, event.file, event.line]
                .map(|text| text.raw().into()),
            args: object(event.args.value).map_or_else(|| b"{}".into(), Vec::from),
            start_ns: event.ts.micros_as_ns(),
            end_ns: None,
            order,
        });
    }

    /// The event that `event` ends: the innermost of its name, or else the innermost.
    pub fn end(&mut self, event: &RawEvent<'_>) -> Option<OpenEvent> {
        let open = self.open.get_mut(&event.track())?;
        let mut inner_first = open.iter().rev().take(limits::RANGE_DEPTH);
        let depth = inner_first
            .position(|open_event| *open_event.texts[1] == *event.name.raw())
            .unwrap_or(0);
        let mut open_event = open.remove(open.len().checked_sub(depth + 1)?);
        open_event.end_ns = event.ts.micros_as_ns();
        // The format lets either event carry arguments.
        if let Some(more) = object(event.args.value) {
            open_event.args.pop();
            if open_event.args.trim_ascii_end().last().is_some_and(|last| !b"{,".contains(last)) {
                open_event.args.push(b',');
            }
            open_event.args.extend(&more[1..]);
        }
        Some(open_event)
    }

    /// The events that never ended.
    pub fn into_open(self) -> impl Iterator<Item = OpenEvent> {
        self.open.into_values().flatten()
    }
}

fn object(value: Value<'_>) -> Option<&[u8]> {
    match value {
        Value::Nested(bytes @ [b'{', ..]) => Some(bytes),
        _ => None,
    }
}
