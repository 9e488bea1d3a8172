//! One `measure` call, from subscribing to the end of its wait.
//!
//! The back ends are called on the measuring thread, since a runtime's default stream may belong
//! to that thread.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use kernscope_trace::{BackendId, Declaration};
use rustc_hash::FxHashMap;

use super::collected::Collected;
use super::collector::{Collector, Phase};
use super::error::MeasureError;
use crate::backend::catalog;
use crate::backend::pending::Counts;
use crate::backend::registry::{self, Registered, Subscription};
use crate::backend::subscribers::{self, Event, Measuring};
use crate::backend::wait::{self, Synchronize, Waiter};
use crate::clock;
use crate::thread::token;

/// A call in progress. Dropping it, as a panic does, unsubscribes.
pub(super) struct MeasureCall {
    collector: Arc<Collector>,
    /// The thread's own token before this call.
    outer_token: u32,
    _measuring: Measuring,
    subscription: Subscription,
}

impl MeasureCall {
    pub fn begin(all_threads: bool) -> Self {
        static LAST_TOKEN: AtomicU32 = AtomicU32::new(0);
        let token = LAST_TOKEN.fetch_add(1, Relaxed) % u32::MAX + 1;
        subscribers::publish(Event::MeasureBegan(token));
        let collector = Arc::new(Collector::new(token, all_threads));
        let subscription = Subscription::new(Some(collector.clone()));
        collector.state().phase = Phase::Launching;
        let outer_token = token::replace_own(token);
        Self { collector, outer_token, _measuring: Measuring::new(), subscription }
    }

    /// Takes no more launches, and waits up to `timeout` for the kernels of those that it has.
    pub fn finish(&self, timeout: Duration) -> Result<Collected, MeasureError> {
        if self.subscription.is_inherited() {
            return Err(MeasureError::Forked);
        }
        let deadline = clock::deadline(timeout);
        let waiter = MeasureWaiter::new(&self.collector);
        waiter.check_backends()?;
        let missing =
            wait::for_launches(&self.subscription, &waiter, Synchronize::Allowed, deadline);
        waiter.check_backends()?;
        let mut state = self.collector.state();
        state.check()?;
        let unfinished = missing.launches + missing.programs;
        if unfinished > 0 || missing.unconfirmed {
            return Err(MeasureError::TimedOut { timeout, unfinished: unfinished.max(1) });
        }
        let (launches, kernels) = state.take();
        drop(state);
        Ok(Collected::new(launches, kernels, self.declarations()))
    }

    /// The work that was declared during the call.
    pub fn declarations(&self) -> Vec<Declaration> {
        self.collector.state().declarations.clone()
    }
}

impl Drop for MeasureCall {
    fn drop(&mut self) {
        token::replace_own(self.outer_token);
    }
}

struct MeasureWaiter<'a> {
    collector: &'a Collector,
    /// The back ends that the call launched on, each with whether it launched a program.
    launched: FxHashMap<BackendId, bool>,
    /// Those, and the back ends that say that the program uses them.
    used: Vec<BackendId>,
}

impl<'a> MeasureWaiter<'a> {
    /// Tells `collector` to take no more launches.
    fn new(collector: &'a Collector) -> Self {
        let mut state = collector.state();
        state.phase = Phase::Waiting;
        let launched = state.backends.clone();
        drop(state);
        let is_used = |it: &Registered| launched.contains_key(&it.id()) || it.backend.in_use();
        let used = registry::all().filter(is_used).map(Registered::id).collect();
        Self { collector, launched, used }
    }

    /// Fails if a back end that the result depends on has not started, or has broken since.
    fn check_backends(&self) -> Result<(), MeasureError> {
        for &id in &self.used {
            if let Some(error) = catalog::state(id).error() {
                let backend = catalog::source(id).into();
                return Err(MeasureError::Unavailable { backend, source: Arc::clone(error) });
            }
        }
        Ok(())
    }
}

impl Waiter for MeasureWaiter<'_> {
    fn uses(&self, backend: BackendId) -> bool {
        self.used.contains(&backend)
    }

    fn needs_confirmation(&self, registered: Registered) -> bool {
        self.launched.get(&registered.id()).is_some_and(|&ran_program| {
            ran_program || !registered.backend.has_one_operation_per_launch()
        })
    }

    fn pending(&self) -> Option<Vec<Counts>> {
        self.check_backends().ok()?;
        let state = self.collector.state();
        state.check().ok()?;
        Some(state.pending.counts().to_vec())
    }

    fn pause(&self, interval: Duration) {
        self.collector.wait_until_finished(interval);
    }
}
