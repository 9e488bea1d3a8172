//! Notices steps that take too long.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use kernscope_core::lock;
use kernscope_core::step::Observer;

/// Steps that were leaked never end, so the oldest are forgotten.
const MAX_OPEN: usize = 1024;

pub(super) struct SlowSteps {
    threshold: Duration,
    /// When a step that is still open is reported: while what led up to it is still kept.
    stuck_after: Duration,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    open: Vec<OpenStep>,
    /// The slowest step that has ended and has not been reported, and its number.
    slowest: Option<(Duration, u64)>,
}

struct OpenStep {
    number: u64,
    began: Instant,
    reported: bool,
}

impl SlowSteps {
    pub fn new(threshold: Duration, keep: Duration) -> Self {
        Self { threshold, stuck_after: threshold.max(keep / 2), state: Mutex::default() }
    }

    /// Why a trace should be written for a step that has ended, if one should.
    pub fn take_slow(&self) -> Option<String> {
        let (took, number) = lock(&self.state).slowest.take()?;
        Some(format!("step {number} took {took:.1?}, more than {:?}", self.threshold))
    }

    /// Why a trace should be written for a step that doesn't end, if one should.
    pub fn take_stuck(&self) -> Option<String> {
        let mut state = lock(&self.state);
        let is_stuck =
            |step: &&mut OpenStep| !step.reported && step.began.elapsed() > self.stuck_after;
        let stuck = state.open.iter_mut().filter(is_stuck).map(|step| {
            step.reported = true;
            (step.began.elapsed(), step.number)
        });
        let (age, number) = stuck.max()?;
        Some(format!("step {number} had not ended after {age:.1?}"))
    }
}

impl Observer for SlowSteps {
    fn began(&self, number: u64) {
        let open = &mut lock(&self.state).open;
        if open.len() == MAX_OPEN {
            open.remove(0);
        }
        open.push(OpenStep { number, began: Instant::now(), reported: false });
    }

    fn ended(&self, number: u64) {
        let mut state = lock(&self.state);
        let Some(at) = state.open.iter().rposition(|step| step.number == number) else { return };
        let took = state.open.remove(at).began.elapsed();
        if took > self.threshold {
            state.slowest = state.slowest.max(Some((took, number)));
        }
    }
}
