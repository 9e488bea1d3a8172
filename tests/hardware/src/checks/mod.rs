//! The checks, by subject.

mod benchmarks;
mod copies;
mod cupti_behaviour;
mod frameworks;
mod functions;
mod graphs;
pub mod launch_cost;
mod measure;
mod programs;
mod stopping;
mod unmodified;
mod work;

use crate::check::Check;

/// Every check, in the order in which they run. The most important come first, in case hangs use up
/// the suite's time.
pub fn all() -> Vec<Check> {
    let subjects = [
        programs::checks(),
        unmodified::checks(),
        functions::checks(),
        measure::checks(),
        graphs::checks(),
        work::checks(),
        stopping::checks(),
        benchmarks::checks(),
        copies::checks(),
        cupti_behaviour::checks(),
        launch_cost::checks(),
        frameworks::checks(),
        programs::slow_checks(),
    ];
    subjects.into_iter().flatten().collect()
}
