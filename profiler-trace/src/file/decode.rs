//! A chunk's payload to records.

use super::events::{self, OpenRange, TAG_CALL, TAG_END, TAG_RESUME};
use super::join_parts::{PartEnd, PartJoiner};
use super::records::{self, Previous};
use super::renumber::Renumber;
use super::repair::Repair;
use super::wire::Cursor;
use crate::{Entry, Record, ScopeId, ThreadId};

/// Decodes the chunks of one stream of records, and keeps what carries over between them.
pub(super) struct Decoder<'a> {
    pub sink: Repair<'a>,
    pub ids: Renumber,
    pub parts: PartJoiner,
    /// See [`Sink::wants_device_work`](crate::Sink::wants_device_work).
    pub skips_device_work: bool,
}

impl Decoder<'_> {
    /// Pushes the records of `payload` into the sink, and stops with `None` at a malformed one.
    pub fn payload(&mut self, payload: &[u8]) -> Option<()> {
        let mut input = Cursor(payload);
        let mut previous = Previous::default();
        let mut open = Vec::new();
        while !input.0.is_empty() {
            match input.framed()? {
                (records::RUN, body) => self.run(body, &mut open)?,
                (records::OP | records::SYNC, _) if self.skips_device_work => {}
                (records::PART, mut body) => self.parts.announced = Some(records::part(&mut body)?),
                (kind, mut body) => {
                    if let Some(record) = records::record(kind, &mut body, &mut previous)? {
                        self.record(record, body);
                    }
                }
            }
        }
        Some(())
    }

    /// `rest` is what follows the fields that `record` has.
    #[inline]
    fn record(&mut self, mut record: Record, rest: Cursor<'_>) {
        let Self { sink, ids, parts, .. } = self;
        match record {
            Record::Process(_) => {
                if !parts.continue_process(sink) {
                    parts.finish_process(sink);
                    ids.reset();
                    sink.record(record);
                    parts.begin_process(sink);
                }
            }
            Record::End { time_ns } => {
                parts.end(PartEnd { time_ns, continued: records::continued(rest) }, sink);
            }
            Record::Loss { count, .. } => {
                parts.account(count);
                sink.record(record);
            }
            _ => {
                ids.record(&mut record);
                sink.record(record);
            }
        }
    }

    fn run(&mut self, mut input: Cursor<'_>, open: &mut Vec<OpenRange>) -> Option<()> {
        let Self { sink, ids, skips_device_work, .. } = self;
        let mut thread = ThreadId(input.id()?);
        ids.thread(&mut thread);
        let mut time_ns = input.int()?;
        events::open_ranges(&mut input, open)?;
        sink.open_run(thread, time_ns, open);
        while !input.0.is_empty() {
            let head = input.uint()?;
            time_ns = time_ns.saturating_add((head >> 2) as i64);
            match head & 3 {
                TAG_END => sink.end(time_ns),
                TAG_CALL => sink.begin(time_ns, ScopeId(input.id()?), Entry::Call),
                TAG_RESUME => sink.begin(time_ns, ScopeId(input.id()?), Entry::Resume),
                _ => {
                    let (kind, fields) = input.framed()?;
                    if *skips_device_work && events::CALL_KINDS.contains(&kind) {
                        continue;
                    }
                    if let Some(mut event) = events::framed_event(kind, fields)? {
                        ids.event(&mut event);
                        sink.event(time_ns, event);
                    }
                }
            }
        }
        Some(())
    }
}
