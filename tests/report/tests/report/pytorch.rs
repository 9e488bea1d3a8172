//! PyTorch's traces: backward time by layer, Python's frames, the choice of tree, and `diff --by`.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::Path;

use kernscope_test_support::{Value, cli, report, run, shared_traces};
use serde_json::json;
use tempfile::NamedTempFile;

const MAIN: u64 = 1;
const AUTOGRAD: u64 = 2;
const MS: u64 = 1_000_000;

/// The events of a Kineto trace. Times are in microseconds.
#[derive(Default)]
struct Kineto(Vec<Value>);

impl Kineto {
    fn slice(&mut self, cat: &str, tid: u64, name: &str, (start, end): (u64, u64), args: Value) {
        self.0.push(json!({"ph": "X", "cat": cat, "name": name, "pid": 1, "tid": tid, "ts": start, "dur": end - start, "args": args}));
    }

    fn scope(&mut self, tid: u64, name: &str, time: (u64, u64)) {
        self.slice("user_annotation", tid, name, time, json!({}));
    }

    fn python(&mut self, name: &str, time: (u64, u64)) {
        self.slice("python_function", MAIN, name, time, json!({}));
    }

    fn forward(&mut self, tid: u64, name: &str, time: (u64, u64), number: u64) {
        self.slice(
            "cpu_op",
            tid,
            name,
            time,
            json!({"Sequence number": number, "Fwd thread id": 0}),
        );
    }

    fn backward(&mut self, name: &str, time: (u64, u64), number: u64) {
        let args = json!({"Sequence number": number, "Fwd thread id": 1});
        let engine = format!("autograd::engine::evaluate_function: {name}");
        self.slice("cpu_op", AUTOGRAD, &engine, time, args.clone());
        self.slice("cpu_op", AUTOGRAD, name, (time.0 + 1, time.1 - 1), args);
    }

    fn kernel(&mut self, tid: u64, name: &str, at: u64, duration: u64) {
        let args = json!({"correlation": at, "device": 0, "stream": at});
        self.slice("cuda_runtime", tid, "cudaLaunchKernel", (at, at + 1), args.clone());
        self.slice("kernel", 7, name, (at + 2, at + 2 + duration), args);
    }

    fn save(&self) -> NamedTempFile {
        let file = NamedTempFile::new().unwrap();
        std::fs::write(&file, json!({"traceEvents": self.0}).to_string()).unwrap();
        file
    }
}

/// Two layers, of 10 and 20 µs forward, and 30 and 40 µs backward.
fn training(matmul: &str) -> Kineto {
    let mut trace = Kineto::default();
    // This operator has the second layer's number, but joined no graph.
    trace.forward(MAIN, "aten::view", (180, 185), 2);
    trace.forward(MAIN, "aten::linear", (110, 150), 1);
    trace.forward(MAIN, "aten::addmm", (115, 145), 1);
    trace.kernel(MAIN, matmul, 120, 10);
    trace.forward(MAIN, "aten::gelu", (210, 250), 2);
    trace.kernel(MAIN, "gelu_kernel", 220, 20);
    trace.backward("GeluBackward0", (410, 450), 2);
    trace.kernel(AUTOGRAD, "gelu_backward_kernel", 420, 40);
    trace.backward("AddmmBackward0", (510, 550), 1);
    trace.slice("cpu_op", AUTOGRAD, "aten::mm", (515, 530), json!({}));
    trace.kernel(AUTOGRAD, matmul, 520, 30);
    trace.scope(MAIN, "Optimizer.step#SGD.step", (810, 890));
    trace.kernel(MAIN, "sgd_kernel", 820, 5);
    trace
}

fn with_scopes(mut trace: Kineto) -> Kineto {
    trace.scope(MAIN, "first", (100, 200));
    trace.scope(MAIN, "second", (200, 300));
    trace.scope(MAIN, "backward", (400, 800));
    trace
}

fn with_frames(mut trace: Kineto) -> Kineto {
    trace.python("train.py(30): train_step", (10, 1000));
    trace.python("nn.Module: Block_0", (100, 300));
    trace.python("torch/nn/modules/module.py(1782): _call_impl", (101, 299));
    trace.python("model.py(18): forward", (102, 298));
    trace.python("<built-in function linear>", (105, 155));
    trace.python("torch/_tensor.py(566): backward", (400, 800));
    trace.python("<built-in method run_backward of _EngineBase object at 0x7f>", (401, 799));
    trace.python("torch/optim/optimizer.py(509): wrapper", (805, 895));
    trace.python("torch/optim/sgd.py(105): step", (815, 885));
    trace.python("env.py(7): step", (900, 990));
    trace
}

fn rows<'a>(report: &'a Value, table: &str) -> &'a [Value] {
    report[table].as_array().unwrap()
}

fn path(row: &Value) -> Vec<&str> {
    rows(row, "path").iter().map(|name| name.as_str().unwrap()).collect()
}

/// The figures under `keys`, in microseconds, of the row whose path ends in `name`.
#[track_caller]
fn micros<const N: usize>(report: &Value, table: &str, name: &str, keys: [&str; N]) -> [u64; N] {
    let row = rows(report, table).iter().find(|row| path(row).join("/").ends_with(name));
    keys.map(|key| row.unwrap_or_else(|| panic!("no {name}"))[key].as_u64().unwrap() / 1000)
}

fn text(trace: &Kineto, flags: &[&str]) -> String {
    run(cli().arg("report").arg(trace.save().path()).args(flags).env_remove("COLUMNS"))
}

const BOTH: [&str; 2] = ["device_ns", "backward_ns"];

#[test]
fn backward_time_stands_beside_the_forward_time_of_scopes_modules_and_functions() {
    let file = with_frames(with_scopes(training("sgemm"))).save();
    let found = report([file.path()]);
    assert_eq!(found["totals"]["backward_ns"], 70_000);
    let scopes = ["first", "second", "backward"].map(|name| micros(&found, "scopes", name, BOTH));
    assert_eq!(scopes, [[10, 30], [20, 40], [70, 0]]);
    assert_eq!(micros(&found, "operators", "nn.Module: Block_0", BOTH), [30, 70]);
    assert_eq!(micros(&found, "functions", "Block_0/forward", BOTH), [30, 70]);
    assert_eq!(micros(&found, "functions", "train_step/backward", BOTH), [70, 0]);
    assert_eq!(micros(&found, "scopes", "first", ["backward_host_ns"]), [40]);

    let chosen = report([file.path().as_os_str(), OsStr::new("--scope=second")]);
    assert_eq!(micros(&chosen, "scopes", "second", BOTH), [20, 40]);
}

#[test]
fn a_flow_decides_between_threads_that_use_one_sequence_number() {
    let mut trace = with_scopes(training("sgemm"));
    trace.scope(3, "other thread", (310, 390));
    trace.forward(3, "aten::mul", (320, 330), 1);
    let first_and_other = |trace: &Kineto| {
        let found = report([trace.save().path()]);
        ["first", "other thread"].map(|name| micros(&found, "scopes", name, ["backward_ns"])[0])
    };
    assert_eq!(first_and_other(&trace), [0, 30]);
    for (phase, tid, ts) in [("s", MAIN, 115), ("f", AUTOGRAD, 511)] {
        trace.0.push(json!({"ph": phase, "cat": "fwdbwd", "name": "fwdbwd", "id": 9, "pid": 1, "tid": tid, "ts": ts}));
    }
    assert_eq!(first_and_other(&trace), [30, 0]);
}

#[test]
fn a_backward_pass_inside_a_backward_operator_counts_once() {
    let mut trace = with_scopes(training("sgemm"));
    trace.forward(MAIN, "CheckpointFunction", (260, 290), 3);
    trace.backward("CheckpointFunctionBackward", (500, 700), 3);
    trace.kernel(AUTOGRAD, "after_the_inner_pass", 600, 7);
    let found = report([trace.save().path()]);
    let scopes = ["first", "second"].map(|name| micros(&found, "scopes", name, ["backward_ns"])[0]);
    assert_eq!(scopes, [30, 47]);
    assert_eq!(micros(&found, "scopes", "second", ["backward_host_ns"]), [40 + 200 - 40]);
}

/// Checks that each scope's figures are those of its rows among the operators.
#[track_caller]
fn assert_operators_change_no_scope(report: &Value) {
    let figures = |row: &Value| {
        ["calls", "host_ns", "device_ops", "device_ns", "backward_ns"]
            .map(|key| row[key].as_u64().unwrap())
    };
    let scopes: BTreeMap<_, _> =
        rows(report, "scopes").iter().map(|row| (path(row), figures(row))).collect();
    let mut added = BTreeMap::<_, [u64; 5]>::new();
    for row in rows(report, "operators") {
        // Each name that doesn't extend the path of a scope is an operator's.
        let (mut scope, mut ends_in_scope) = (Vec::new(), false);
        for name in path(row) {
            scope.push(name);
            ends_in_scope = scopes.contains_key(&scope);
            scope.truncate(scope.len() - usize::from(!ends_in_scope));
        }
        if ends_in_scope {
            added
                .entry(scope)
                .or_default()
                .iter_mut()
                .zip(figures(row))
                .for_each(|(sum, n)| *sum += n);
        }
    }
    for (path, figures) in &scopes {
        assert_eq!(added.get(path), Some(figures), "{path:?}");
    }
}

#[test]
fn operators_change_no_scopes_time_even_on_other_threads_or_around_a_scope() {
    let mut trace = with_scopes(training("sgemm"));
    trace.scope(AUTOGRAD, "nccl:all_reduce", (535, 545));
    trace.kernel(AUTOGRAD, "ncclKernel_AllReduce", 540, 50);
    trace.slice("cpu_op", 3, "aten::copy_", (600, 650), json!({}));
    trace.kernel(3, "copy_kernel", 610, 8);
    let found = report([trace.save().path()]);
    assert_eq!(micros(&found, "scopes", "backward/nccl:all_reduce", ["device_ns"]), [50]);
    assert_eq!(micros(&found, "operators", "backward", ["device_ns"]), [70 + 50 + 8]);
    assert_eq!(found["attribution"]["inferred"]["ops"], 3);
    assert_operators_change_no_scope(&found);
}

#[test]
fn libraries_frames_are_folded_and_functions_of_one_name_stay_apart() {
    let file = with_frames(training("sgemm")).save();
    let found = report([file.path()]);
    let line = |row: &Value| {
        format!(
            "{} {}:{} {}",
            path(row).join("/"),
            row["file"].as_str().unwrap(),
            row["line"],
            row["host_ns"].as_u64().unwrap() / 1000
        )
    };
    let mut lines: Vec<_> = rows(&found, "functions").iter().map(line).collect();
    lines.sort();
    let expected = [
        "train_step train.py:30 990",
        "train_step/Block_0 model.py:18 200",
        "train_step/Block_0/forward model.py:18 196",
        "train_step/Block_0/forward/linear :0 50",
        "train_step/backward torch/_tensor.py:566 400",
        "train_step/backward/run_backward :0 398",
        "train_step/step (env.py:7) env.py:7 90",
        "train_step/step torch/optim/sgd.py:105 70",
    ];
    assert_eq!(lines, expected);
    let unfolded = report([file.path().as_os_str(), OsStr::new("--all-frames")]);
    assert_eq!(micros(&unfolded, "functions", "Block_0/_call_impl/forward", ["host_ns"]), [196]);
}

#[test]
fn a_python_thread_that_kineto_gives_no_id_is_not_a_rank() {
    let mut trace = with_frames(training("sgemm"));
    trace.python("tqdm/_monitor.py(60): run", (0, 2000));
    let idle = trace.0.last_mut().unwrap();
    (idle["pid"], idle["tid"]) = (json!(0), json!(0));
    let found = report([trace.save().path()]);
    assert_eq!((rows(&found, "processes").len(), &found["wall_ns"]), (1, &json!(990_000)));
    assert!(found["notes"][0].as_str().unwrap().ends_with("threads with no ID (1)."));
}

#[test]
fn the_text_shows_the_users_scopes_or_else_their_functions_or_else_operators() {
    let title = |trace: &Kineto, flags: &[&str]| {
        let text = text(trace, flags);
        let is_header = |line: &&str| line.contains("  calls  ") && line.contains("  share");
        text.lines().find(is_header).unwrap().split("  ").next().unwrap().to_owned()
    };
    let (plain, mut framed) = (training("sgemm"), with_frames(training("sgemm")));
    assert_eq!(title(&with_scopes(with_frames(training("sgemm"))), &[]), "Scope");
    assert_eq!(title(&framed, &[]), "Function");
    assert_eq!(title(&framed, &["--scopes"]), "Scope");
    assert_eq!(title(&plain, &[]), "Scope or operator");
    framed.scope(MAIN, "log", (992, 995));
    assert_eq!(title(&framed, &[]), "Function");

    let text = text(&plain, &[]);
    let is_backward = |line: &str| line.starts_with("(backward pass)") && line.contains(" 67%");
    assert!(text.lines().any(is_backward), "{text}");
}

/// Each row of a diff that is of this `kind`, with its device times in nanoseconds.
fn diff(sides: [&Path; 2], by: &str, kind: &str) -> BTreeMap<String, [Option<u64>; 2]> {
    let found = run(cli().args(["diff", "--format", "json", "--by", by]).args(sides));
    let found: Value = serde_json::from_str(&found).unwrap();
    assert_eq!((&found["by"], &found["inconclusive"]), (&json!(by), &json!([])));
    let is_wanted = |change: &&Value| change["kind"] == kind && change["measure"] == "device";
    let entry = |change: &Value| {
        let name = change["name"].as_str().map_or_else(|| path(change).join("/"), str::to_owned);
        (name, [change["base_ns"].as_u64(), change["new_ns"].as_u64()])
    };
    rows(&found, "changes").iter().filter(is_wanted).map(entry).collect()
}

#[test]
fn runs_with_other_kernels_line_up_by_kind_operator_and_function() {
    let mut slower = with_frames(training("Cijk_Alik_Bljk"));
    slower.kernel(MAIN, "Cijk_Ailk_Bjlk", 130, 500);
    let files = [with_frames(training("sgemm")).save(), slower.save()];
    let sides = files.each_ref().map(NamedTempFile::path);
    let micros = |base: u64, new: u64| [Some(base * 1000), Some(new * 1000)];

    let kinds = diff(sides, "kind", "kernel_kind");
    assert_eq!([kinds["matmul"], kinds["elementwise"]], [micros(40, 540), micros(60, 60)]);
    let operators = diff(sides, "operator", "operator");
    assert_eq!(
        [operators["aten::linear"], operators["aten::mm"]],
        [micros(10, 510), micros(30, 30)]
    );
    assert_eq!(operators["(no operator)"], micros(5, 5));
    let functions = diff(sides, "function", "function");
    assert_eq!(
        [functions["train_step"], functions["train_step/Block_0"]],
        [micros(105, 605), micros(30, 530)]
    );

    let text = run(cli().args(["diff", "--by", "kind"]).args(sides));
    assert!(text.ends_with("The largest difference is in matmul: +500 µs.\n"), "{text}");
    let gate = cli().args(["diff", "--by", "kind", "--fail-above", "5"]).args(sides).output();
    assert_eq!(gate.unwrap().status.code(), Some(1));
}

#[test]
fn a_side_that_lacks_what_the_diff_is_by_cannot_be_compared() {
    let files = [with_frames(training("sgemm")).save(), training("sgemm").save()];
    let mut gate = cli();
    gate.args(["diff", "--by", "function", "--fail-above", "5"])
        .args(files.each_ref().map(NamedTempFile::path));
    let output = gate.output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&output.stderr).contains("The new run has no functions."));
}

#[test]
#[ignore = "needs ../shared/traces"]
fn real_backward_passes_are_linked_whole_and_operators_change_no_scope() {
    let linked_us = [
        ("a100_nccl", 74_696),
        ("v100_gpu_annotations", 311_167),
        ("diff_control", 201_526),
        ("mi300_resnet", 13_308),
    ];
    for (job, expected) in linked_us {
        let found = report([shared_traces().join(job)]);
        assert_eq!(found["totals"]["backward_ns"].as_u64().unwrap() / 1000, expected, "{job}");
        assert_operators_change_no_scope(&found);
    }
    assert_operators_change_no_scope(&report([shared_traces().join("xspace_jax_cpu")]));
}

#[test]
#[ignore = "needs ../shared/traces"]
fn one_model_on_two_vendors_gpus_lines_up_row_by_row() {
    let jobs = ["h100_bert_memory", "mi300_bert"].map(|job| shared_traces().join(job));
    for (by, kind, unknown) in
        [("kind", "kernel_kind", "other"), ("operator", "operator", "(no operator)")]
    {
        let found = diff([&jobs[0], &jobs[1]], by, kind);
        for (side, job) in jobs.iter().enumerate() {
            let total_ns: u64 =
                found.values().map(|times| times[side].expect("each side has the row")).sum();
            assert_eq!(report([job])["totals"]["sum_ns"], total_ns);
            assert!(found.get(unknown).is_none_or(|times| times[side] < Some(total_ns / 10)));
        }
    }
}

/// Two turns of 100 ms on the CPU, each of which waits for `wait_ms` and then computes.
fn cpu_loop(wait_ms: u64) -> Kineto {
    let mut trace = Kineto::default();
    trace.forward(MAIN, "aten::empty", (0, 0), 0);
    for start in [0, 100_000] {
        trace.forward(MAIN, "aten::linear", (start + wait_ms * 1000, start + 99_000), 1);
        trace.forward(MAIN, "aten::addmm", (start + wait_ms * 1000 + 1, start + 98_000), 1);
        trace.scope(MAIN, "Optimizer.step#SGD.step", (start + 99_000, start + 100_000));
        trace.forward(MAIN, "aten::add_", (start + 99_000, start + 100_000), 2);
    }
    trace
}

/// The rule and the cost in milliseconds of each finding.
fn findings(trace: &Kineto, flags: &[&str]) -> Vec<(String, u64)> {
    let report: Value =
        serde_json::from_str(&text(trace, &[&["--format", "json"], flags].concat())).unwrap();
    let summary =
        |row: &Value| (row["rule"].as_str().unwrap().into(), row["cost_ns"].as_u64().unwrap() / MS);
    rows(&report, "findings").iter().map(summary).collect()
}

#[test]
fn a_program_on_the_cpu_that_runs_no_operator_for_much_of_its_time_is_not_healthy() {
    let waiting = cpu_loop(60);
    assert_eq!(findings(&waiting, &[]), [("between-operators".into(), 120)]);
    assert_eq!(findings(&waiting, &["--until", "100ms"]), [("between-operators".into(), 60)]);
    let shown = text(&waiting, &[]);
    let rest = shown.lines().find(|line| line.starts_with("(in no scope or operator)")).unwrap();
    assert!(rest.contains("120 ms") && rest.contains("60%"), "{shown}");
    assert!(shown.contains("with_stack=True"), "{shown}");
    assert_eq!(findings(&cpu_loop(10), &[]), []);
}

#[test]
fn operators_and_collectives_on_other_threads_fill_a_gap() {
    let mut trace = cpu_loop(60);
    trace.forward(AUTOGRAD, "aten::mm", (0, 70_000), 3);
    assert_eq!(findings(&trace, &[]), [("between-operators".into(), 60)]);
    trace.scope(3, "gloo:all_reduce", (100_000, 160_000));
    assert!(findings(&trace, &[]).iter().all(|(rule, _)| rule != "between-operators"));
}

#[test]
fn the_time_between_operators_is_placed_in_a_function_or_else_a_scope() {
    let words = |trace: &Kineto| text(trace, &[]).split_whitespace().collect::<Vec<_>>().join(" ");
    let mut trace = cpu_loop(60);
    for start in [0, 100_000] {
        trace.scope(MAIN, "data", (start, start + 45_000));
    }
    assert!(words(&trace).contains("75% is in `data`."), "{}", words(&trace));

    trace.python("train.py(9): main", (0, 200_000));
    trace.slice("python_function", 3, "bar.py(3): redraw", (0, 200_000), json!({}));
    for start in [0, 100_000] {
        trace.python("train.py(5): load", (start + 1, start + 59_000));
        trace.python("<built-in function sleep>", (start + 2, start + 54_002));
    }
    let expected = "90% is in `sleep` under `load` (train.py:5).";
    assert!(words(&trace).contains(expected), "{}", words(&trace));
}
