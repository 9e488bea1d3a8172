//! NVTX ranges.

use std::cmp::Reverse;

use kernscope_trace::{StringId, ThreadId, push_argument};
use rustc_hash::FxHashMap;

use super::{Importer, NVTX, process_of, thread};
use crate::import::emit::Crossings;
use crate::import::error::Result;
use crate::import::model::{Event, EventKind, Location, LocationId, OPEN, SpanPathId, Trace};
use crate::import::names::EMPTY;
use crate::nvtx_title;

// The values of `eventType`.
const MARK: i64 = 34;
const PUSH_POP_RANGE: i64 = 59;
const START_END_RANGE: i64 = 60;
const DOMAIN_CREATE: i64 = 75;

impl Importer<'_> {
    /// This comes first, so that the threads hold nothing but ranges.
    pub(super) fn ranges(&mut self) -> Result<()> {
        let Self { database, strings, trace } = self;
        let mut domains = FxHashMap::default();
        // The start/end ranges that begin and end on one thread, by their `Event::order`.
        let mut start_end: FxHashMap<ThreadId, Vec<u32>> = FxHashMap::default();
        let columns = [
            "start",
            "end",
            "eventType",
            "text",
            "textId",
            "globalTid",
            "endGlobalTid",
            "domainId",
        ];
        database.rows(
            NVTX,
            columns,
            |[start, end, kind, text, text_id, tid, end_tid, domain]| {
                let text = text.text();
                let text = strings.get(text_id).unwrap_or(&text);
                let tid = tid.bits().unwrap_or(0);
                let domain = (process_of(tid), domain.bits());
                match (kind.int(), start.int()) {
                    (Some(DOMAIN_CREATE), _) => {
                        let location =
                            Location { domain: trace.names.intern(text)?, ..Location::default() };
                        domains.insert(domain, trace.location(location)?);
                    }
                    (Some(MARK), _) => trace.skip("NVTX marks", 1),
                    (Some(PUSH_POP_RANGE | START_END_RANGE), None) => trace.damaged += 1,
                    (Some(kind @ (PUSH_POP_RANGE | START_END_RANGE)), Some(start_ns)) => {
                        let name = trace.names.intern(nvtx_title::without_details(text))?;
                        let location = domains.get(&domain).copied().unwrap_or(LocationId::NONE);
                        let thread = thread(trace, tid)?;
                        let stays = end.int::<i64>().is_some()
                            && end_tid.bits().is_none_or(|end| end == tid);
                        let event = if kind == PUSH_POP_RANGE || stays {
                            EventKind::Scope { location, arguments: sizes(text, trace)? }
                        } else {
                            EventKind::Span(trace.span_path(SpanPathId::ROOT, name, location)?)
                        };
                        if kind == START_END_RANGE && stays {
                            let order = trace.threads[thread.index()].events.len() as u32;
                            start_end.entry(thread).or_default().push(order);
                        }
                        trace.push(thread, (start_ns, end.int().unwrap_or(OPEN)), name, event);
                    }
                    _ => {}
                }
                Ok(())
            },
        )?;
        start_end.into_iter().try_for_each(|(thread, ranges)| keep_nested(trace, thread, &ranges))
    }
}

/// Turns those of the thread's `start_end` ranges that cross another range into spans.
fn keep_nested(trace: &mut Trace, thread: ThreadId, start_end: &[u32]) -> Result<()> {
    let is_scope = |event: &&Event| matches!(event.kind, EventKind::Scope { .. });
    let events = &trace.threads[thread.index()].events;
    let mut ranges: Vec<Event> = events.iter().filter(is_scope).copied().collect();
    ranges.sort_by_key(|range| (range.start_ns, Reverse(range.end_ns)));
    for index in Crossings::find(&ranges, 0).involved {
        let Event { name, order, kind, .. } = ranges[index];
        if let EventKind::Scope { location, .. } = kind
            && start_end.binary_search(&order).is_ok()
        {
            let path = trace.span_path(SpanPathId::ROOT, name, location)?;
            trace.threads[thread.index()].events[order as usize].kind = EventKind::Span(path);
        }
    }
    Ok(())
}

/// The shapes of an operator's inputs, as an argument.
fn sizes(text: &str, trace: &mut Trace) -> Result<StringId> {
    // Most ranges have no details, and looking for one byte is much the quicker search.
    let Some(sizes) = nvtx_title::sizes(text) else { return Ok(EMPTY) };
    let mut packed = String::new();
    push_argument(&mut packed, "sizes", sizes);
    trace.arguments(&packed)
}
