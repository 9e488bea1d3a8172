//! Polling with a deadline.

use std::time::{Duration, Instant};

const FIRST_PAUSE: Duration = Duration::from_micros(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(2);

/// Asks `done` until it agrees or `patience` runs out, and returns its last answer.
pub fn poll(patience: Duration, mut done: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    let mut pause = FIRST_PAUSE;
    loop {
        // Taken first, so that a thread that was not scheduled still gets to ask once more.
        let left = patience.saturating_sub(start.elapsed());
        if done() {
            return true;
        }
        if left.is_zero() {
            return false;
        }
        std::thread::sleep(pause.min(left));
        pause = (pause * 2).min(LONGEST_PAUSE);
    }
}
