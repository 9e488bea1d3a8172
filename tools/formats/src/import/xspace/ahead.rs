//! Decodes a long line's events on a second thread, ahead of the importer.

use std::sync::{Mutex, mpsc};
use std::thread;

use crate::import::error::Result;

/// A shorter line is not worth a thread.
const SERIAL_ITEMS: usize = 4096;
const BATCH_ITEMS: usize = 512;
const BATCHES_IN_FLIGHT: usize = 8;

/// Visits `items` in order on this thread, and stops at the first error.
pub fn try_for_each<T: Send>(
    items: impl Iterator<Item = T> + Send,
    mut visit: impl FnMut(&T) -> Result<()>,
) -> Result<()> {
    let mut items = items.peekable();
    items.by_ref().take(SERIAL_ITEMS).try_for_each(|item| visit(&item))?;
    if items.peek().is_none() {
        return Ok(());
    }
    // The lock lets this thread take the items back if the other can't be started.
    let items = Mutex::new(items);
    let take_items = || items.lock().expect("only one thread ever takes the items");
    thread::scope(|scope| {
        let (full, to_visit) = mpsc::sync_channel(BATCHES_IN_FLIGHT);
        let (emptied, to_reuse) = mpsc::channel::<Vec<T>>();
        let decode = move || {
            let mut items = take_items();
            while items.peek().is_some() {
                let mut batch = to_reuse.try_recv().unwrap_or_default();
                batch.clear();
                batch.extend(items.by_ref().take(BATCH_ITEMS));
                if full.send(batch).is_err() {
                    return;
                }
            }
        };
        if thread::Builder::new().spawn_scoped(scope, decode).is_err() {
            return take_items().try_for_each(|item| visit(&item));
        }
        for batch in to_visit {
            batch.iter().try_for_each(&mut visit)?;
            // The decoder may have finished.
            let _ = emptied.send(batch);
        }
        Ok(())
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::import::error::Problem;

    #[test]
    fn every_item_is_visited_in_order_whatever_their_number() {
        for count in [0, SERIAL_ITEMS, SERIAL_ITEMS + 1, SERIAL_ITEMS + 20 * BATCH_ITEMS + 7] {
            let mut seen = Vec::new();
            let visit = |item: &usize| {
                seen.push(*item);
                Ok(())
            };
            assert!(try_for_each(0..count, visit).is_ok());
            assert!(seen.into_iter().eq(0..count));
        }
    }

    #[test]
    fn an_error_ends_the_visit_of_endless_items() {
        let visit = |&item: &usize| if item < 9000 { Ok(()) } else { Err(Problem::NameTooLong) };
        assert!(matches!(try_for_each(0.., visit), Err(Problem::NameTooLong)));
    }
}
