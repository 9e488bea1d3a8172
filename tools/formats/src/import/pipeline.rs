//! Reads a long input on two threads: this one decodes batches of events, and another imports them.

use std::sync::mpsc;
use std::{panic, thread};

use super::error::Result;

/// A shorter input is not worth a thread.
const SERIAL_BATCHES: usize = 2;
const BATCHES_IN_FLIGHT: usize = 8;

/// Imports batches in order, and stops at the first error. `fill` replaces what a batch holds, and
/// returns whether another follows.
pub(super) fn run<B: Default + Send>(
    mut fill: impl FnMut(&mut B) -> Result<bool>,
    mut import: impl FnMut(&B) -> Result<()> + Send,
) -> Result<()> {
    if !on_one_thread(SERIAL_BATCHES, &mut fill, &mut import)? {
        return Ok(());
    }
    on_two_threads(&mut fill, &mut import)
        .unwrap_or_else(|| on_one_thread(usize::MAX, &mut fill, &mut import).map(drop))
}

/// Fills and imports up to `count` batches, and returns whether more follow.
fn on_one_thread<B: Default>(
    count: usize,
    fill: &mut impl FnMut(&mut B) -> Result<bool>,
    import: &mut impl FnMut(&B) -> Result<()>,
) -> Result<bool> {
    let mut batch = B::default();
    for _ in 0..count {
        let has_more = fill(&mut batch)?;
        import(&batch)?;
        if !has_more {
            return Ok(false);
        }
    }
    Ok(true)
}

/// `None` if a thread can't be started.
fn on_two_threads<B: Default + Send>(
    fill: &mut impl FnMut(&mut B) -> Result<bool>,
    import: &mut (impl FnMut(&B) -> Result<()> + Send),
) -> Option<Result<()>> {
    let (full, to_import) = mpsc::sync_channel(BATCHES_IN_FLIGHT);
    let (emptied, to_reuse) = mpsc::channel();
    let import_all = move || {
        for batch in to_import {
            import(&batch)?;
            // The decoder may have finished.
            let _ = emptied.send(batch);
        }
        Ok(())
    };
    let mut fill_all = move || loop {
        let mut batch = to_reuse.try_recv().unwrap_or_default();
        let has_more = fill(&mut batch)?;
        // Sending fails only after the importer has, whose error is the one that is returned.
        if full.send(batch).is_err() || !has_more {
            return Ok(());
        }
    };
    thread::scope(|scope| {
        let importer = thread::Builder::new().spawn_scoped(scope, import_all).ok()?;
        let filled = fill_all();
        // This closes the channel, so that the importer ends.
        drop(fill_all);
        let imported: Result<()> =
            importer.join().unwrap_or_else(|payload| panic::resume_unwind(payload));
        Some(imported.and(filled))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::import::error::Problem;

    /// Numbers the batches from 1. `has_more` takes each number.
    fn numbered(
        has_more: impl Fn(usize) -> Result<bool>,
    ) -> impl FnMut(&mut usize) -> Result<bool> {
        let mut filled = 0;
        move |batch| {
            filled += 1;
            *batch = filled;
            has_more(filled)
        }
    }

    #[test]
    fn every_batch_is_imported_in_order_whatever_their_number() {
        for count in [1, SERIAL_BATCHES, SERIAL_BATCHES + 1, 20 * BATCHES_IN_FLIGHT] {
            let mut seen = Vec::new();
            let import = |batch: &usize| {
                seen.push(*batch);
                Ok(())
            };
            assert!(run(numbered(|number| Ok(number < count)), import).is_ok());
            assert!(seen.into_iter().eq(1..=count));
        }
    }

    #[test]
    fn an_error_on_either_thread_ends_the_import_of_endless_batches() {
        let check = |number| if number < 90 { Ok(true) } else { Err(Problem::NameTooLong) };
        let in_import = run(numbered(|_| Ok(true)), |&number| check(number).map(drop));
        assert!(matches!(in_import, Err(Problem::NameTooLong)));
        assert!(matches!(run(numbered(check), |_| Ok(())), Err(Problem::NameTooLong)));
    }
}
