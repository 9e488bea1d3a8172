//! A chunk's payload to records.

use super::events::{self, TAG_CALL, TAG_END, TAG_RESUME};
use super::records::{self, Previous};
use super::renumber::Renumber;
use super::repair::Repair;
use super::wire::Cursor;
use crate::{Entry, ScopeId, ThreadId};

/// Pushes the records of `payload` into `sink`, and stops with `None` at a malformed one.
pub(super) fn payload(payload: &[u8], ids: &mut Renumber, sink: &mut Repair<'_>) -> Option<()> {
    let mut input = Cursor(payload);
    let mut previous = Previous::default();
    while !input.0.is_empty() {
        let (kind, mut body) = input.framed()?;
        if kind == u64::from(records::RUN) {
            run(body, ids, sink)?;
        } else if let Some(mut record) = records::record(kind, &mut body, &mut previous)? {
            ids.record(&mut record);
            sink.record(record);
        }
    }
    Some(())
}

fn run(mut input: Cursor<'_>, ids: &mut Renumber, sink: &mut Repair<'_>) -> Option<()> {
    let mut thread = ThreadId(input.id()?);
    ids.thread(&mut thread);
    let mut time_ns = input.int()?;
    sink.open_run(thread, time_ns, &events::open_ranges(&mut input)?);
    while !input.0.is_empty() {
        let head = input.uint()?;
        time_ns = time_ns.saturating_add((head >> 2) as i64);
        match head & 3 {
            TAG_END => sink.end(time_ns),
            TAG_CALL => sink.begin(time_ns, ScopeId(input.id()?), Entry::Call),
            TAG_RESUME => sink.begin(time_ns, ScopeId(input.id()?), Entry::Resume),
            _ => {
                if let Some(mut event) = events::framed_event(&mut input)? {
                    ids.event(&mut event);
                    sink.event(time_ns, event);
                }
            }
        }
    }
    Some(())
}
