//! Small stored traces of other profilers, each in a shape that is easy to misread.

use std::path::{Path, PathBuf};

use kernscope_test_support::{Value, cli, report, run};
use serde_json::json;

fn case(name: &str) -> PathBuf {
    crate::case("imports").join(name)
}

fn text_of(path: &Path) -> String {
    run(cli().arg("report").arg(path).env_remove("COLUMNS"))
}

fn rows<'a>(report: &'a Value, table: &str) -> &'a [Value] {
    report[table].as_array().unwrap()
}

/// Each scope as `path calls µs`, sorted, with the time under the key `time`.
fn scopes(report: &Value, time: &str) -> Vec<String> {
    let line = |row: &Value| {
        let path: Vec<_> = rows(row, "path").iter().map(|name| name.as_str().unwrap()).collect();
        format!("{} {} {}", path.join("/"), row["calls"], row[time].as_u64().unwrap() / 1000)
    };
    let mut lines: Vec<_> = rows(report, "scopes").iter().map(line).collect();
    lines.sort();
    lines
}

#[test]
fn device_time_goes_to_the_scopes_that_the_program_had() {
    let merged = &["attn 2 2000", "mlp 2 6000"][..];
    let expected = [
        ("merged-ranks", 2, merged),
        ("merged-ranks/merged-run.trace.json", 2, merged),
        ("one-process-twice", 1, &["ProfilerStep 6 38880", "ProfilerStep/forward 6 38880"]),
        ("nvtx-with-shapes.sqlite", 1, &["aten::mm 4 3960"]),
        ("nvtx-start-end.sqlite", 1, &["backward 1 4000", "forward 1 2000"]),
        ("other-device.json", 1, &["forward 1 4000"]),
        (
            "onnxruntime-cuda.json",
            1,
            &["model_run 1 4000", "model_run/conv1 1 3000", "model_run/fc 1 1000"],
        ),
        ("proton.json", 1, &["attn 0 2000", "mlp 0 3000", "moe 0 5000"]),
    ];
    for (name, ranks, lines) in expected {
        let found = report([case(name)]);
        assert_eq!(scopes(&found, "device_ns"), lines, "{name}");
        assert_eq!(rows(&found, "processes").len(), ranks, "{name}");
    }
    assert_eq!(report([case("other-device.json")])["totals"]["ops"], 4);
    assert_eq!(rows(&report([case("proton.json")])["devices"][0], "streams").len(), 2);
    let quoted = report([case("quote-in-name.json")]);
    assert!(scopes(&quoted, "device_ns").contains(&r#"say "hi" 1 1000"#.into()));
    assert_eq!(quoted["lost"], json!({}));
}

#[test]
fn a_compiled_backward_graph_is_in_its_step_and_its_hash_is_no_change() {
    let found = report([case("compiled-a.json")]);
    assert_eq!(found["scopes"][0]["path"], json!(["ProfilerStep"]));
    assert_eq!(found["scopes"][0]["device_ns"], found["totals"]["sum_ns"]);

    let sides = ["compiled-a.json", "compiled-b.json"].map(case);
    let diff = run(cli().args(["diff", "--fail-above", "5", "--format", "json"]).args(sides));
    let diff: Value = serde_json::from_str(&diff).unwrap();
    assert!(rows(&diff, "changes").iter().any(|change| change["path"][1].is_string()));
    for change in rows(&diff, "changes") {
        assert_eq!(change["base_ns"], change["new_ns"], "{change}");
    }
}

#[test]
fn steps_stay_one_series_across_crossing_ranges_and_repeated_captures() {
    let series = |name| {
        let found = report([case(name)]);
        assert_eq!(rows(&found, "steps").len(), 1, "{name}");
        let times =
            rows(&found["steps"][0], "each").iter().map(|step| step["host_ns"].as_u64().unwrap());
        times.collect::<Vec<_>>()
    };
    assert_eq!(series("crossing-steps.json"), [10_000_000; 3]);
    assert_eq!(series("one-process-twice").len(), 6);
}

#[test]
fn nsights_names_and_warnings_come_through() {
    let found = report([case("unnamed-namespace.sqlite")]);
    let names: Vec<_> = rows(&found, "kernels").iter().map(|row| &row["short_name"]).collect();
    assert_eq!(names, ["apply_kernel<AddOp, float>", "fill_kernel<int>"]);
    assert!(text_of(&case("nsight-2021.sqlite")).contains("Example GPU #0"));
    assert!(
        text_of(&case("nsight-empty.sqlite"))
            .contains("Nsight Systems said: No CUDA events collected.")
    );
}

#[test]
fn chrome_traces_without_a_device_give_host_scopes() {
    let legacy = report([case("legacy-autograd.json")]);
    assert_eq!(
        scopes(&legacy, "host_ns"),
        ["aten::linear 1 3000", "aten::linear/aten::addmm 1 2800"]
    );
    let onnx = scopes(&report([case("onnxruntime-cpu.json")]), "host_ns");
    assert!(onnx.contains(&"model_run/SequentialExecutor::Execute/relu 3 331".into()), "{onnx:?}");
    let tracing = text_of(&case("tracing-chrome.json"));
    let has_place = |line: &str| line.starts_with("  attn ") && line.ends_with(" main.rs:4");
    assert!(tracing.lines().any(has_place), "{tracing}");
}

#[test]
fn a_kernel_of_an_unknown_category_is_counted_and_is_no_scope() {
    for (name, category) in [("onnxruntime-cuda.json", "\"Kernel\""), ("proton.json", "\"kernel\"")]
    {
        let changed = tempfile::NamedTempFile::new().unwrap();
        let json = std::fs::read_to_string(case(name)).unwrap();
        std::fs::write(&changed, json.replacen(category, "\"Kernal\"", 1)).unwrap();
        let (whole, found) = (report([case(name)]), report([changed.path()]));
        assert_eq!(
            found["notes"],
            json!(["Events of these kinds were not read: Kernal (1)."]),
            "{name}"
        );
        let paths =
            |report| Vec::from_iter(rows(report, "scopes").iter().map(|row| row["path"].clone()));
        assert!(paths(&found).iter().all(|path| paths(&whole).contains(path)), "{name}");
    }
}

#[test]
fn an_export_keeps_an_operators_shapes() {
    let folder = tempfile::tempdir().unwrap();
    let out = folder.path().join("out.json");
    run(cli().arg("export").arg(case("shapes.json")).args(["--to", "chrome", "-o"]).arg(&out));
    let exported: Value = serde_json::from_slice(&std::fs::read(out).unwrap()).unwrap();
    let operator = rows(&exported, "traceEvents").iter().find(|event| event["name"] == "aten::mm");
    assert!(!operator.unwrap()["args"]["Input Dims"].is_null(), "{operator:?}");
}

#[test]
fn an_xspace_that_was_copied_as_text_is_refused_as_damaged() {
    let output = cli().arg("report").arg(case("damaged.xplane.pb")).output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&output.stderr).contains("the XSpace is damaged"));
}

/// The text of a case's report on one line.
fn words_of(name: &str) -> String {
    text_of(&case(name)).split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn a_host_that_goes_on_just_as_the_device_finishes_was_waiting_for_it() {
    // The last work of a step is launched by the backward thread in one, and has no launch in the other.
    for (name, compute_ns) in
        [("compiled-a.json", 29_700_000), ("onnxruntime-cuda.json", 4_000_000)]
    {
        let path = &report([case(name)])["critical_paths"][0];
        assert_eq!(path["bound_by"], "device", "{name}");
        assert_eq!(path["causes"]["compute"], compute_ns, "{name}");
    }
}

#[test]
fn a_host_that_outlasts_a_busy_device_is_told_how_little_it_can_gain() {
    // The range goes on for 0.9 ms after 4 ms of kernels, and no call waits for them.
    let text = words_of("other-device.json");
    assert!(text.contains("Bound by the host"), "{text}");
    assert!(
        text.contains(
            "computes for 80% of that time, so a faster host alone saves at most 1.00 ms"
        ),
        "{text}"
    );
}

#[test]
fn the_time_between_captures_neither_bounds_the_run_nor_idles_the_device() {
    let found = report([case("one-process-twice")]);
    assert_eq!([&found["verdict"], &found["critical_paths"][0]["bound_by"]], ["healthy", "device"]);
    assert_eq!(found["critical_paths"][0]["causes"]["unknown"], 985_000_000);
    let text = words_of("one-process-twice");
    let bound = "Bound by the device: the critical path of 39.0 ms is 99% compute. That leaves out 985 ms between captures.";
    assert!(text.contains(bound) && text.contains("cupti #0 1 39.0 ms 99% 100 µs"), "{text}");
}
