//! Scans the list of events, and recovers from malformed ones.

use std::io::Read;

use super::batch::Batch;
use super::json::{Cursor, Scan, ScanError};
use super::window::Window;
use crate::import::error::Result;

/// Why [`EventList::fill`] returned.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ListState {
    /// It reached the closing bracket.
    Closed,
    /// The input ended first.
    CutOff,
    /// The batch is full.
    Continues,
}

pub struct EventList<'a, R> {
    pub window: &'a mut Window<R>,
    /// How many malformed events were skipped.
    pub damaged: u64,
}

impl<R: Read> EventList<'_, R> {
    /// Replaces what `batch` holds with the next events.
    pub fn fill(&mut self, batch: &mut Batch) -> Result<ListState> {
        batch.clear();
        while !batch.is_full() {
            match self.window.next_token()? {
                None => return Ok(ListState::CutOff),
                Some(b']') => {
                    self.window.skip_byte();
                    return Ok(ListState::Closed);
                }
                Some(_) => {}
            }
            let Err(error) = self.window.take(|cursor| batch.scan::<false>(cursor))? else {
                continue;
            };
            // Kineto doesn't escape the quotes in a name.
            if self.window.take(|cursor| batch.scan::<true>(cursor))?.is_ok() {
                continue;
            }
            // This fails if what is there nests without end.
            let _ = is_at_event(self.window)?;
            self.damaged += 1;
            if error == ScanError::NeedMore || !self.find_next_event()? {
                return Ok(ListState::CutOff);
            }
        }
        Ok(ListState::Continues)
    }

    /// Skips a malformed event. False if no other follows.
    fn find_next_event(&mut self) -> Result<bool> {
        loop {
            self.window.skip_byte();
            if self.window.seek(|byte| byte == b'{')?.is_none() {
                return Ok(false);
            }
            if is_at_event(self.window)? == Ok(true) {
                return Ok(true);
            }
        }
    }
}

/// Whether the next value is an object with a phase.
pub fn is_at_event(window: &mut Window<impl Read>) -> Result<Scan<bool>> {
    let has_phase =
        |cursor: &mut Cursor<'_>| Ok(!cursor.value()?.fields(["ph"])[0].raw().is_empty());
    Ok(window.look(has_phase)?.map(|(found, _)| found))
}
