//! The stack of a thread that works beside the pool that it started.
//!
//! In pools such as OpenMP's and candle's own, the caller takes a share of the work and never sleeps.
//! A running thread's stack can't be walked from outside, but the thread has samples of its own, and
//! every CPU takes them at about the same tick. So a worker's sample gets the nearest of those.

use kernscope_core::stacks::ThreadSample;
use kernscope_core::trace::StackId;
use rustc_hash::FxHashMap;

/// Two ticks of the slowest kernel. A thread with no sample this near wasn't running.
const MAX_DISTANCE_NS: u64 = 20_000_000;

/// A sample, with the number of the thread that started its own, or 0.
pub struct Taken {
    pub sample: ThreadSample,
    pub creator: u64,
}

#[derive(Default)]
pub struct Pairing {
    /// Each thread's last sample in the previous batch.
    previous: Vec<ThreadSample>,
}

impl Pairing {
    /// Fills in the creators' stacks that are missing. Each thread's samples come in time order.
    pub fn pair(&mut self, batch: Vec<Taken>) -> Vec<ThreadSample> {
        let mut by_thread = FxHashMap::<u64, Vec<ThreadSample>>::default();
        for sample in self.previous.iter().chain(batch.iter().map(|taken| &taken.sample)) {
            by_thread.entry(sample.serial).or_default().push(*sample);
        }
        let newest_ns = batch.iter().map(|taken| taken.sample.time_ns).max();
        if let Some(newest_ns) = newest_ns {
            let last = by_thread.values().filter_map(|samples| samples.last().copied());
            self.previous =
                last.filter(|last| last.time_ns.abs_diff(newest_ns) <= MAX_DISTANCE_NS).collect();
        }
        let pair = |Taken { mut sample, creator }| {
            if sample.creator_stack == StackId::ROOT
                && let Some(own) =
                    by_thread.get(&creator).and_then(|own| nearest(own, sample.time_ns))
            {
                (sample.creator_scope, sample.creator_stack) = (own.scope, own.stack);
            }
            sample
        };
        batch.into_iter().map(pair).collect()
    }
}

fn nearest(samples: &[ThreadSample], time_ns: i64) -> Option<&ThreadSample> {
    let next = samples.partition_point(|sample| sample.time_ns < time_ns);
    let distance = |sample: &&ThreadSample| sample.time_ns.abs_diff(time_ns);
    let around = samples[next.saturating_sub(1)..].iter().take(2);
    around.min_by_key(distance).filter(|sample| distance(sample) <= MAX_DISTANCE_NS)
}

#[cfg(test)]
mod tests {
    use super::*;

    const MAIN: u64 = 1;
    const WORKER: u64 = 2;

    /// A sample whose stack's ID is its time.
    fn taken(serial: u64, time_ms: u32) -> Taken {
        let (time_ns, stack) = (i64::from(time_ms) * 1_000_000, StackId(time_ms));
        let sample = ThreadSample { serial, time_ns, stack, ..ThreadSample::default() };
        Taken { sample, creator: serial - 1 }
    }

    #[test]
    fn a_workers_sample_gets_its_creators_nearest_one_unless_that_is_far() {
        let mut pairing = Pairing::default();
        let mut creators =
            |batch| Vec::from_iter(pairing.pair(batch).iter().map(|s| s.creator_stack.0));
        assert_eq!(
            creators(vec![taken(WORKER, 11), taken(WORKER, 13), taken(MAIN, 10), taken(MAIN, 14)]),
            [10, 14, 0, 0]
        );
        let mut waited_for = taken(WORKER, 19);
        waited_for.sample.creator_stack = StackId(7);
        assert_eq!(creators(vec![taken(WORKER, 15), waited_for, taken(WORKER, 40)]), [14, 7, 0]);
    }
}
