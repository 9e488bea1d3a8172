//! Reads a long list of events on two threads: this one scans the JSON, and another imports.

use std::io::Read;
use std::sync::mpsc;
use std::{panic, thread};

use super::batch::Batch;
use super::importer::Importer;
use super::list::{EventList, ListState};
use crate::import::error::Result;

/// A shorter list is not worth a thread.
const SERIAL_BATCHES: usize = 4;
const BATCHES_IN_FLIGHT: usize = 8;

/// Imports the rest of `list`.
pub fn import(list: &mut EventList<'_, impl Read>, importer: &mut Importer) -> Result<ListState> {
    let state = import_on_one_thread(SERIAL_BATCHES, list, importer)?;
    if state != ListState::Continues {
        return Ok(state);
    }
    import_on_two_threads(list, importer)
        .unwrap_or_else(|| import_on_one_thread(usize::MAX, list, importer))
}

fn import_on_one_thread(
    batches: usize,
    list: &mut EventList<'_, impl Read>,
    importer: &mut Importer,
) -> Result<ListState> {
    let mut batch = Batch::default();
    for _ in 0..batches {
        let scanned = list.fill(&mut batch);
        batch.drain(|event| importer.event(event))?;
        if !matches!(scanned, Ok(ListState::Continues)) {
            return scanned;
        }
    }
    Ok(ListState::Continues)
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
        let scanned = loop {
            let mut batch = to_reuse.try_recv().unwrap_or_default();
            let scanned = list.fill(&mut batch);
            // Sending fails only after the importer has, whose error is the one that is returned.
            if full.send(batch).is_err() || !matches!(scanned, Ok(ListState::Continues)) {
                break scanned;
            }
        };
        drop(full);
        let imported = worker.join().unwrap_or_else(|payload| panic::resume_unwind(payload));
        Some(imported.and(scanned))
    })
}
