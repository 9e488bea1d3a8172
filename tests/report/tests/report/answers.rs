//! Small stored traces on which it is easy to reach a wrong conclusion, with the right one.

use std::process::Stdio;

use kernscope_test_support::{Value, cli, report, run};
use serde_json::json;

use crate::case;

const MS: u64 = 1_000_000;

fn json_of(name: &str) -> Value {
    report([case(name)])
}

fn text_of(name: &str) -> String {
    run(cli().arg("report").arg(case(name)).env_remove("COLUMNS"))
}

/// The exit status of `diff --fail-above 5`.
fn gate(base: &str, new: &str) -> i32 {
    let mut command = cli();
    command.args(["diff", "--fail-above", "5"]).args([base, new].map(case));
    command.stdout(Stdio::null()).stderr(Stdio::null()).status().unwrap().code().unwrap()
}

/// The report's one finding, which must be of `rule`, as its message and remedy.
#[track_caller]
fn only_finding(report: &Value, rule: &str) -> String {
    let findings = report["findings"].as_array().unwrap();
    assert!(findings.len() == 1 && findings[0]["rule"] == rule, "{findings:#?}");
    format!("{} {}", findings[0]["message"], findings[0]["remedy"])
}

#[track_caller]
fn scope<'a>(report: &'a Value, name: &str) -> &'a Value {
    let is_it = |row: &&Value| row["path"].as_array().unwrap().last().unwrap() == name;
    report["scopes"].as_array().unwrap().iter().find(is_it).unwrap()
}

/// A time in tenths of a millisecond, rounded.
fn tenths(time_ns: &Value) -> u64 {
    (time_ns.as_u64().unwrap() + MS / 20) / (MS / 10)
}

#[test]
fn a_wait_between_steps_fails_the_gate_and_shows_as_time_outside_every_scope() {
    assert_eq!(gate("steady.kscope", "wait-between-steps.kscope"), 1);
    assert_eq!(gate("wait-between-steps.kscope", "steady.kscope"), 0);
    let runs = ["steady.kscope", "wait-between-steps.kscope"].map(case);
    let diff = cli().arg("diff").args(runs).args(["--fail-above", "5"]).output().unwrap().stdout;
    let diff = String::from_utf8(diff).unwrap();
    assert_eq!(diff.lines().filter(|line| line.ends_with("REGRESSED")).count(), 3, "{diff}");
    let waiting = json_of("wait-between-steps.kscope");
    assert_eq!(waiting["unscoped_host_ns"].as_u64().unwrap() / (100 * MS), 21);
    assert!(only_finding(&waiting, "unscoped-time").contains("between the steps"));
}

#[test]
fn a_steady_program_with_no_device_is_healthy_and_hears_nothing_of_drivers() {
    let text = text_of("steady.kscope");
    assert!(
        text.contains("healthy") && !text.contains("driver") && !text.contains("cupti"),
        "{text}"
    );
}

#[test]
fn unrelated_programs_cannot_be_compared() {
    assert_eq!(gate("steady.kscope", "unrelated.kscope"), 2);
}

#[test]
fn kernels_that_the_profiler_lost_are_no_speed_up() {
    assert_eq!(gate("twenty-kernels.json", "sixteen-dropped.json"), 2);
    assert_eq!(gate("sixteen-dropped.json", "twenty-kernels.json"), 2);
    assert_eq!(json_of("twenty-kernels.json")["verdict"], "healthy");
}

#[test]
fn a_run_with_much_unknown_time_is_inconclusive() {
    for name in ["sixteen-dropped.json", "missing-kernels.json", "queued-kernel.json"] {
        assert_eq!(json_of(name)["verdict"], "inconclusive", "{name}");
    }
}

#[test]
fn graphs_that_are_timed_as_a_whole_are_the_measurement() {
    let [usual, slow] = ["whole-graphs.sqlite", "whole-graphs-slow.sqlite"].map(json_of);
    let times = [
        &usual["totals"]["sum_ns"],
        &scope(&usual, "decode")["device_ns"],
        &slow["totals"]["sum_ns"],
    ];
    assert_eq!((times.map(tenths), &usual["verdict"]), ([399, 360, 759], &json!("healthy")));
    assert_eq!(gate("whole-graphs.sqlite", "whole-graphs-slow.sqlite"), 1);
}

#[test]
fn a_wide_layer_keeps_its_row_and_is_a_finding() {
    let text = text_of("one-wide-layer.kscope");
    let has_row = |name: &str| text.lines().any(|line| line.trim_start().starts_with(name));
    assert!(has_row("layer[2] ") && has_row("layer[*] "), "{text}");
    let finding = only_finding(&json_of("one-wide-layer.kscope"), "outlier-scope");
    assert!(finding.contains("`train/layer[2]` has 888 ms"), "{finding}");
}

#[test]
fn a_servers_scopes_have_a_median_and_a_tail() {
    let server = json_of("requests.kscope");
    let prefill = scope(&server, "prefill");
    assert!(tenths(&prefill["median_ns"]) == 20 && tenths(&prefill["p99_ns"]) > 400, "{prefill}");
}

#[test]
fn a_mark_with_a_number_is_a_counter_in_the_report_and_a_curve_in_an_export() {
    let export =
        run(cli().args(["export", "--to", "chrome", "-o", "-"]).arg(case("requests.kscope")));
    let export: Value = serde_json::from_str(&export).unwrap();
    let events = export["traceEvents"].as_array().unwrap().iter();
    let curve = events.filter(|event| event["ph"] == "C" && event["name"] == "queue_depth");
    let value = |event: &Value| event["args"].as_object()?.values().next()?.as_f64();
    let values: Vec<_> = curve.filter_map(value).collect();
    let counter = &json_of("requests.kscope")["counters"][0];
    assert_eq!(
        (&counter["name"], &counter["count"]),
        (&json!("queue_depth"), &json!(values.len()))
    );
    assert_eq!(counter["max"].as_f64(), values.into_iter().reduce(f64::max));
    assert!(text_of("requests.kscope").contains("Counters: queue_depth from 0 to"));
}

#[test]
fn numbered_ranges_are_steps_so_more_of_them_are_no_regression() {
    for (name, count) in [("numbered-a.sqlite", 4), ("numbered-b.sqlite", 6)] {
        let series = &json_of(name)["steps"][0];
        assert_eq!((&series["path"], &series["count"]), (&json!(["training_step"]), &json!(count)));
        assert_eq!(series["each"][1]["device_ns"], 4_990_000);
    }
    assert_eq!(gate("numbered-a.sqlite", "numbered-b.sqlite"), 0);
}

#[test]
fn expert_dispatch_is_communication_that_nothing_hides() {
    let found = json_of("expert-dispatch.json");
    let device = &found["devices"][0];
    assert_eq!(
        [&device["communication_ns"], &device["hidden_communication_ns"]].map(tenths),
        [140, 0]
    );
    only_finding(&found, "exposed-communication");
}

#[test]
fn each_cause_gets_its_own_finding_and_advice() {
    for (name, rule, words) in [
        ("one-thread-kernel.sqlite", "small-grid", ["128 ms", "1 block of 1 thread"]),
        ("failed-launches.sqlite", "failed-launch", ["2 of 3 launches", "status"]),
        ("overlong-kernel.json", "overlong-kernel", ["attn_bwd", "7 later kernels"]),
        ("first-launch.sqlite", "first-launch", ["solve took 16.0 ms", "Warm up"]),
        ("page-migrations.sqlite", "page-migration", ["8 page migrations", "Prefetch"]),
        ("no-annotations.sqlite", "unattributed", ["100%", "NVTX"]),
    ] {
        let finding = only_finding(&json_of(name), rule);
        assert!(words.iter().all(|words| finding.contains(words)), "{name}: {finding}");
    }
}
