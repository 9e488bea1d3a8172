//! A bounded queue of words, with one writer and one reader. Writing is safe in a signal handler.
//!
//! Both counters only grow, and `read <= written <= read + WORDS`. The writer owns the words outside
//! `read..written`, and publishes a whole message by moving `written`.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};

/// 128 KiB, which holds 0.3 seconds of samples of 45 frames at 1,000 a second.
const WORDS: usize = 1 << 14;

pub struct Ring {
    words: Box<[AtomicU64]>,
    written: AtomicUsize,
    read: AtomicUsize,
}

impl Ring {
    pub fn new() -> Self {
        // SAFETY: zero is a valid atomic integer. The pages stay untouched until they are used.
        let words = unsafe { Box::new_zeroed_slice(WORDS).assume_init() };
        Self { words, written: AtomicUsize::new(0), read: AtomicUsize::new(0) }
    }

    /// Appends `parts` as one message, or returns false if there is no room.
    pub fn push(&self, parts: &[&[u64]]) -> bool {
        let length: usize = parts.iter().map(|part| part.len()).sum();
        let start = self.written.load(Relaxed);
        if start + 1 + length > self.read.load(Acquire) + WORDS {
            return false;
        }
        self.words[start % WORDS].store(length as u64, Relaxed);
        for (at, &word) in (start + 1..).zip(parts.iter().copied().flatten()) {
            self.words[at % WORDS].store(word, Relaxed);
        }
        self.written.store(start + 1 + length, Release);
        true
    }

    /// Passes each waiting message to `take`.
    pub fn drain(&self, mut take: impl FnMut(&[u64])) {
        let (mut at, end) = (self.read.load(Relaxed), self.written.load(Acquire));
        let word = |at: usize| self.words[at % WORDS].load(Relaxed);
        let mut message = Vec::new();
        while at < end {
            let next = at + 1 + word(at) as usize;
            message.clear();
            message.extend((at + 1..next).map(word));
            take(&message);
            at = next;
        }
        self.read.store(end, Release);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_ring_refuses_whole_messages_and_takes_them_again_once_it_is_read() {
        let ring = Ring::new();
        for round in 0..3 {
            let pushed = (0..).take_while(|&number| ring.push(&[&[round], &[number; 5]])).count();
            assert_eq!(pushed, WORDS / 7);
            let mut number = 0;
            ring.drain(|message| {
                assert_eq!(message, [round, number, number, number, number, number]);
                number += 1;
            });
            assert_eq!(number, pushed as u64);
        }
    }
}
