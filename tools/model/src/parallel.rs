//! Runs independent work on several threads. A thread that can't be started costs only time.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{panic, thread};

use kernscope_trace::SourceError;

/// Runs `work` for each of `0..count`, on up to one thread a core. If several fail, it returns the
/// error with the lowest index.
pub(crate) fn in_parallel<T: Send>(
    count: usize,
    work: impl Fn(usize) -> Result<T, SourceError> + Sync,
) -> Result<Vec<T>, SourceError> {
    let next = AtomicUsize::new(0);
    let drain = || {
        let mut done = Vec::new();
        while let index = next.fetch_add(1, Ordering::Relaxed)
            && index < count
        {
            let result = work(index);
            if result.is_err() {
                next.store(count, Ordering::Relaxed);
            }
            done.push((index, result));
        }
        done
    };
    let threads = thread::available_parallelism().map_or(1, usize::from).min(count);
    let mut done = thread::scope(|scope| {
        let spawn = |_| thread::Builder::new().spawn_scoped(scope, drain).ok();
        let workers: Vec<_> = (1..threads).filter_map(spawn).collect();
        let mut done = drain();
        for worker in workers {
            done.extend(worker.join().unwrap_or_else(|payload| panic::resume_unwind(payload)));
        }
        done
    });
    done.sort_by_key(|(index, _)| *index);
    done.into_iter().map(|(_, result)| result).collect()
}

/// Runs `other` on a new thread and `own` on this one.
pub fn side_by_side<A: Send, B>(
    other: impl FnOnce() -> A + Send,
    own: impl FnOnce() -> B,
) -> (A, B) {
    // The lock lets this thread take the work back if the new one can't be started.
    let other = Mutex::new(Some(other));
    let run_other = || {
        let work = other.lock().ok().and_then(|mut work| work.take());
        work.expect("only one thread takes the work")()
    };
    thread::scope(|scope| match thread::Builder::new().spawn_scoped(scope, run_other) {
        Ok(worker) => {
            let own = own();
            (worker.join().unwrap_or_else(|payload| panic::resume_unwind(payload)), own)
        }
        Err(_) => (run_other(), own()),
    })
}
