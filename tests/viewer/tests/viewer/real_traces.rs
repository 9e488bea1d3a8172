//! Recordings from real hardware. They take long to read, so one test does all that needs each.

use kernscope_test_support::{report, shared_traces};
use kernscope_viewer_tests::{Viewer, marks_of};
use serde_json::json;

use crate::driver::Pages;

/// How many operations a window of the whole trace holds, and their time.
fn drawn_ops(viewer: &Viewer) -> (u64, u64) {
    let to = viewer.api("overview")["extent"][1].as_u64().unwrap();
    let lines = ["kernels", "copies"].map(|role| viewer.lines(role)).concat();
    let drawn = marks_of(&viewer.api(&Viewer::window_route(&lines, 0, to, 1000)));
    drawn.iter().fold((0, 0), |sum, mark| (sum.0 + mark.count, sum.1 + mark.amount))
}

#[test]
#[ignore = "needs browsers, playwright-core and ../shared/traces"]
fn every_real_trace_has_all_of_its_operations_drawn_and_scrolls_to_its_last_lane() {
    let entries = std::fs::read_dir(shared_traces()).unwrap().map(|entry| entry.unwrap().path());
    let inputs: Vec<_> = entries.filter(|it| it.is_dir() && !it.ends_with("LICENSES")).collect();
    assert!(inputs.len() >= 21, "{inputs:?}");
    for input in inputs {
        println!("{}", input.display());
        let (pages, report) = (Pages::of(&input, &[]), report([&input]));
        let [ops, untimed, sum] =
            ["ops", "untimed_ops", "sum_ns"].map(|key| report["totals"][key].as_u64().unwrap());
        assert_eq!(drawn_ops(&pages.viewer), (ops - untimed, sum));
        let groups = report["processes"].as_array().unwrap().len();
        pages.drive("scroll.mjs", &json!({"groups": groups}));
    }
}
