//! Reads a long list of events on two threads: this one scans the JSON, and another imports.

use std::io::{self, Read};
use std::sync::mpsc;
use std::{mem, panic, thread};

use super::event::RawEvent;
use super::importer::Importer;
use super::json::Value;
use super::list::{EventList, ListState};
use crate::import::error::Result;

/// A shorter list is not worth a thread.
const SERIAL_EVENTS: usize = 4096;
const BATCH_BYTES: usize = 256 << 10;
const BATCHES_IN_FLIGHT: usize = 8;

/// Imports the rest of `list`.
pub fn import(list: &mut EventList<'_, impl Read>, importer: &mut Importer) -> Result<ListState> {
    let state = list.scan(SERIAL_EVENTS, &mut |event, _| importer.event(event))?;
    if state != ListState::Continues {
        return Ok(state);
    }
    import_on_two_threads(list, importer)
        .unwrap_or_else(|| list.scan(usize::MAX, &mut |event, _| importer.event(event)))
}

/// `None` if a thread can't be started.
fn import_on_two_threads(
    list: &mut EventList<'_, impl Read>,
    importer: &mut Importer,
) -> Option<Result<ListState>> {
    let (full, to_import) = mpsc::sync_channel::<Batch>(BATCHES_IN_FLIGHT);
    let (emptied, to_reuse) = mpsc::channel();
    let import = move || {
        for mut batch in to_import {
            batch.drain(|event| importer.event(event))?;
            // The scanner may have finished.
            let _ = emptied.send(batch);
        }
        Result::Ok(())
    };
    thread::scope(|scope| {
        let worker = thread::Builder::new().spawn_scoped(scope, import).ok()?;
        // Sending fails only after the importer has, whose error is the one that is returned.
        let send = |batch| full.send(batch).map_err(|_| io::Error::from(io::ErrorKind::BrokenPipe));
        let mut batch = Batch::default();
        let scanned = list.scan(usize::MAX, &mut |event, text| {
            batch.push(event, text);
            if batch.size_bytes() >= BATCH_BYTES {
                send(mem::replace(&mut batch, to_reuse.try_recv().unwrap_or_default()))?;
            }
            Ok(())
        });
        let _ = send(batch);
        drop(full);
        let imported = worker.join().unwrap_or_else(|payload| panic::resume_unwind(payload));
        Some(imported.and(scanned))
    })
}

/// A [`Value`], as a range of a batch's bytes.
#[derive(Default, Clone, Copy)]
enum StoredValue {
    #[default]
    Absent,
    Text(u32, u32),
    Bare(u32, u32),
    Nested(u32, u32),
}

/// Events that own their text.
#[derive(Default)]
struct Batch {
    /// No event is longer than `limits::JSON_VALUE_BYTES`, so an index fits in 32 bits.
    bytes: Vec<u8>,
    events: Vec<[StoredValue; RawEvent::VALUES]>,
}

impl Batch {
    fn size_bytes(&self) -> usize {
        self.bytes.len() + size_of_val(&*self.events)
    }

    /// The values of `event` are slices of `text`.
    #[inline]
    fn push(&mut self, event: &RawEvent<'_>, text: &[u8]) {
        let start = |part: &[u8]| self.bytes.len() + (part.as_ptr().addr() - text.as_ptr().addr());
        let mut stored = [StoredValue::Absent; RawEvent::VALUES];
        for (stored, value) in stored.iter_mut().zip(event.values()) {
            *stored = match value {
                Value::Absent => continue,
                Value::Text(part) => StoredValue::Text(start(part) as u32, part.len() as u32),
                Value::Bare(part) => StoredValue::Bare(start(part) as u32, part.len() as u32),
                Value::Nested(part) => StoredValue::Nested(start(part) as u32, part.len() as u32),
            };
        }
        self.events.push(stored);
        self.bytes.extend_from_slice(text);
    }

    fn drain(&mut self, mut take: impl FnMut(&RawEvent<'_>) -> Result<()>) -> Result<()> {
        let part = |start: u32, len: u32| &self.bytes[start as usize..][..len as usize];
        for event in self.events.drain(..) {
            let mut values = [Value::Absent; RawEvent::VALUES];
            for (value, stored) in values.iter_mut().zip(event) {
                *value = match stored {
                    StoredValue::Absent => continue,
                    StoredValue::Text(start, len) => Value::Text(part(start, len)),
                    StoredValue::Bare(start, len) => Value::Bare(part(start, len)),
                    StoredValue::Nested(start, len) => Value::Nested(part(start, len)),
                };
            }
            take(&RawEvent::from_values(values))?;
        }
        self.bytes.clear();
        Ok(())
    }
}
