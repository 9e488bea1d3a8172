//! Carries the current scope into closures that other threads run.
//!
//! A new thread starts outside every scope, and a pool's worker is in whatever scope it was in when
//! it took the job. These helpers put the closure in the scope that was current when it was
//! wrapped, in place of the worker's own. They cost what [`Scope::enter`] costs.

use std::thread::JoinHandle;

use crate::Scope;

/// [`std::thread::spawn`], with the new thread in the current scope.
///
/// ```
/// let _load = kernscope::range!("load");
/// let worker = kernscope::thread::spawn(|| kernscope::Scope::current().to_string());
/// assert_eq!(worker.join().unwrap(), "load");
/// ```
///
/// # Panics
///
/// As `std::thread::spawn` does, if the system can't make a thread.
#[track_caller]
pub fn spawn<R: Send + 'static>(work: impl FnOnce() -> R + Send + 'static) -> JoinHandle<R> {
    std::thread::spawn(carry(work))
}

/// Wraps a closure that runs once, such as one for `spawn_blocking`, `rayon::join`, `rayon::spawn`
/// or a scoped thread.
///
/// ```
/// use kernscope::{Scope, range, thread::carry};
///
/// let _load = range!("load");
/// std::thread::scope(|threads| {
///     threads.spawn(carry(|| assert_eq!(Scope::current().to_string(), "load")));
/// });
/// ```
pub fn carry<R>(work: impl FnOnce() -> R) -> impl FnOnce() -> R {
    let scope = Scope::current();
    move || {
        let _entered = scope.enter();
        work()
    }
}

/// Wraps a closure that runs for each item, such as one for the `map` or `for_each` of a parallel
/// iterator.
///
/// ```
/// use kernscope::{Scope, range, thread::carry_each};
///
/// let describe = {
///     let _batch = range!("batch");
///     carry_each(|item: u32| format!("{item} in {}", Scope::current()))
/// };
/// assert_eq!(describe(7), "7 in batch");
/// ```
pub fn carry_each<T, R>(work: impl Fn(T) -> R) -> impl Fn(T) -> R {
    let scope = Scope::current();
    move |item| {
        let _entered = scope.enter();
        work(item)
    }
}
