//! Decodes a long line's events on a second thread, ahead of the importer.

use std::sync::{Mutex, mpsc};
use std::{panic, thread};

use crate::import::error::Result;

/// A shorter line is not worth a thread.
const SERIAL_BATCHES: usize = 2;
const BATCHES_IN_FLIGHT: usize = 8;

/// Visits batches in order on this thread, and stops at the first error. `fill` replaces what a
/// batch holds, and returns whether another follows.
pub fn try_for_each<B: Default + Send>(
    mut fill: impl FnMut(&mut B) -> Result<bool> + Send,
    mut visit: impl FnMut(&B) -> Result<()>,
) -> Result<()> {
    if !on_one_thread(SERIAL_BATCHES, &mut fill, &mut visit)? {
        return Ok(());
    }
    // The lock lets this thread take `fill` back if the other can't be started.
    let fill = Mutex::new(fill);
    let take_fill = || fill.lock().expect("only one thread ever fills batches");
    thread::scope(|scope| {
        let (full, to_visit) = mpsc::sync_channel(BATCHES_IN_FLIGHT);
        let (emptied, to_reuse) = mpsc::channel();
        let decode = move || {
            let mut fill = take_fill();
            loop {
                let mut batch = to_reuse.try_recv().unwrap_or_default();
                let has_more = fill(&mut batch)?;
                if full.send(batch).is_err() || !has_more {
                    return Ok(());
                }
            }
        };
        let Ok(decoder) = thread::Builder::new().spawn_scoped(scope, decode) else {
            return on_one_thread(usize::MAX, &mut *take_fill(), &mut visit).map(drop);
        };
        for batch in to_visit {
            visit(&batch)?;
            // The decoder may have finished.
            let _ = emptied.send(batch);
        }
        decoder.join().unwrap_or_else(|payload| panic::resume_unwind(payload))
    })
}

/// Fills and visits up to `count` batches, and returns whether more follow.
fn on_one_thread<B: Default>(
    count: usize,
    fill: &mut impl FnMut(&mut B) -> Result<bool>,
    visit: &mut impl FnMut(&B) -> Result<()>,
) -> Result<bool> {
    let mut batch = B::default();
    for _ in 0..count {
        let has_more = fill(&mut batch)?;
        visit(&batch)?;
        if !has_more {
            return Ok(false);
        }
    }
    Ok(true)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::import::error::Problem;

    /// Numbers the batches from 1. `has_more` takes each number.
    fn numbered(
        has_more: impl Fn(usize) -> Result<bool> + Send,
    ) -> impl FnMut(&mut usize) -> Result<bool> + Send {
        let mut filled = 0;
        move |batch| {
            filled += 1;
            *batch = filled;
            has_more(filled)
        }
    }

    #[test]
    fn every_batch_is_visited_in_order_whatever_their_number() {
        for count in [1, SERIAL_BATCHES, SERIAL_BATCHES + 1, 20 * BATCHES_IN_FLIGHT] {
            let mut seen = Vec::new();
            let visit = |batch: &usize| {
                seen.push(*batch);
                Ok(())
            };
            assert!(try_for_each(numbered(|number| Ok(number < count)), visit).is_ok());
            assert!(seen.into_iter().eq(1..=count));
        }
    }

    #[test]
    fn an_error_on_either_thread_ends_the_visit_of_endless_batches() {
        let check = |number| if number < 90 { Ok(true) } else { Err(Problem::NameTooLong) };
        let in_visit = try_for_each(numbered(|_| Ok(true)), |&number| check(number).map(drop));
        assert!(matches!(in_visit, Err(Problem::NameTooLong)));
        assert!(matches!(try_for_each(numbered(check), |_| Ok(())), Err(Problem::NameTooLong)));
    }
}
