//! The tree of source functions, on traces with every stack and time chosen.

use kernscope_analysis::{Diff, DiffBy, FunctionRow, Report, Run, Speedup, TextOptions, WhatIf};
use kernscope_model::join::{Filter, Job, Options};
use kernscope_test_traces::{MS, Trace, US};
use kernscope_trace::*;

fn filtered(trace: &Trace, filter: Filter) -> Report {
    let job = Job::read(&[trace], &Options { filter, infer: None }).unwrap();
    Report::new(&job, &[trace]).unwrap()
}

fn report(trace: &Trace) -> Report {
    filtered(trace, Filter::default())
}

/// Defines the stack of `path`. A name that begins with `lib:` is a library's, and with `std:` the
/// system's.
fn stack(trace: &mut Trace, path: &str) -> StackId {
    path.split_terminator('/').fold(StackId::ROOT, |parent, name| {
        let (kind, function) = match name.split_once(':') {
            Some(("lib", function)) => (FrameKind::Library, function),
            Some((_, function)) => (FrameKind::System, function),
            None => (FrameKind::User, name),
        };
        let id = trace.records.len() as u32 + 1;
        let frame = Frame { function: function.into(), kind, ..Frame::default() };
        trace.records.push(Record::Frame(FrameId(id), Box::new(frame)));
        trace.records.push(Record::Stack { id: StackId(id), parent, frame: FrameId(id) });
        StackId(id)
    })
}

fn launch(trace: &mut Trace, path: &str, at: i64, duration: i64) {
    let stack = stack(trace, path);
    trace.prompt("", "kernel", at, duration);
    trace.event(at + 1, HostEvent::CallStack(stack));
}

/// A sample of one millisecond.
fn sample(trace: &mut Trace, scope: &str, path: &str, at: i64, creator: Option<(&str, &str)>) {
    let creator = creator.map(|(scope, path)| (trace.scope(scope), stack(trace, path)));
    let (scope, stack) = (trace.scope(scope), stack(trace, path));
    let (thread, time_ns) = (ThreadId(0), trace.process.start_ns + at);
    trace.records.push(Record::Sample(Sample {
        thread,
        scope,
        stack,
        time_ns,
        cpu_ns: MS as u64,
        creator,
    }));
}

fn table(report: &Report, figure: fn(&FunctionRow) -> u64) -> Vec<String> {
    report.functions.iter().map(|row| format!("{} {}", row.path, figure(row))).collect()
}

fn sampled_ms(row: &FunctionRow) -> u64 {
    row.sampled_ns.unwrap() / MS as u64
}

#[test]
fn folding_keeps_the_users_frames_and_two_levels_of_the_library_that_they_call() {
    let mut trace = Trace::new();
    let path = "std:start/main/lib:each/layer/layer/lib:backward/std:map/lib:matmul/lib:gemm";
    launch(&mut trace, path, 0, 30 * US);
    launch(&mut trace, "std:start/main/layer", MS, 10 * US);
    launch(&mut trace, "std:start", 2 * MS, 5 * US);
    let expected =
        ["main 40", "main/layer 40", "main/layer/backward 30", "main/layer/backward/matmul 30"];
    let device_us = |row: &FunctionRow| row.device_ns / US as u64;
    assert_eq!(table(&report(&trace), device_us), expected);
    assert_eq!(report(&trace).kernels[0].functions[0].path.to_string(), "main/layer");
    assert!(report(&trace).to_string().contains("(in no named function)"));

    let unfolded =
        table(&filtered(&trace, Filter { all_frames: true, ..Filter::default() }), device_us);
    assert_eq!(unfolded[0], "start 45");
    assert!(unfolded.contains(&"start/main/each/layer/backward/map/matmul/gemm 30".into()));
    let shallow = filtered(&trace, Filter { depth: Some(2), ..Filter::default() });
    assert_eq!(table(&shallow, device_us), expected[..2]);
}

#[test]
fn a_pools_sample_counts_for_the_library_call_of_the_thread_that_started_it() {
    let mut trace = Trace::new();
    trace.range("train", 0, 10 * MS);
    let creator = Some(("train", "main/lib:matmul/std:wait"));
    sample(&mut trace, "", "std:worker/lib:kernel", MS, creator);
    sample(&mut trace, "", "std:worker/loader", 2 * MS, creator);
    sample(&mut trace, "", "std:worker/lib:kernel", 3 * MS, Some(("train", "main/std:join")));
    let report = report(&trace);
    let mut rows = table(&report, sampled_ms);
    rows.sort();
    assert_eq!(rows, ["kernel 1", "loader 1", "main 1", "main/matmul 1", "main/matmul/kernel 1"]);
    let sampled = report.sampled.unwrap();
    assert_eq!((sampled.total_ns, sampled.inferred_ns), (3 * MS as u64, MS as u64));
    let in_train = &sampled.scopes[1];
    assert_eq!(
        format!("{} {}", in_train.path, in_train.breakdown.functions[0].path),
        "train main/matmul"
    );
}

#[test]
fn a_scope_that_a_library_opens_is_split_by_the_functions_that_it_calls_there() {
    let mut trace = Trace::new();
    trace.range("attention", 0, 10 * MS);
    let attention = "main/lib:model/lib:encoder/lib:layer/lib:attention";
    for (scope, path) in [
        ("attention", "lib:softmax/lib:exp"),
        ("attention/linear", "lib:linear/lib:matmul/lib:pack"),
        ("attention/linear", "lib:linear/std:map/lib:matmul/lib:gemm"),
        ("attention/linear", "lib:linear/lib:add"),
    ] {
        sample(&mut trace, scope, &format!("{attention}/{path}"), MS, None);
    }
    assert!(report(&trace).to_string().contains("linear itself, ~3.00 ms: model in main 100%"));

    trace.set_module("models::bert");
    let report = report(&trace);
    let text = report.to_string();
    for line in [
        "In attention/linear itself, ~3.00 ms: matmul in linear 67%, add in linear 33%",
        "In attention itself, ~1.00 ms: softmax in attention 100%",
    ] {
        assert!(text.contains(line), "{text}");
    }
    assert_eq!(table(&report, sampled_ms), ["main 4", "main/model 4", "main/model/encoder 4"]);
}

#[test]
fn filters_choose_samples_and_no_measured_time_includes_them() {
    let mut trace = Trace::new();
    trace.step(0, 0, 10 * MS);
    trace.step(1, 10 * MS, 20 * MS);
    sample(&mut trace, "train", "main/first", 5 * MS, None);
    sample(&mut trace, "train", "main/second", 15 * MS, None);
    sample(&mut trace, "", "main/after", 20 * MS, None);
    let in_step = filtered(&trace, Filter { steps: vec![1..=1], ..Filter::default() });
    assert_eq!(table(&in_step, sampled_ms), ["main 1", "main/second 1"]);
    let in_scope = filtered(&trace, Filter { scope: Some("train".into()), ..Filter::default() });
    assert_eq!(table(&in_scope, sampled_ms), ["main 2", "main/first 1", "main/second 1"]);
    assert_eq!((in_scope.scopes[0].host_ns, in_scope.functions[0].host_ns), (20 * MS as u64, None));
}

#[test]
fn sampling_is_suggested_for_large_self_time_and_not_for_a_busy_device() {
    let text = |trace: &mut Trace| {
        trace.process.producer = "kernscope 0.1.0".into();
        report(trace).to_text(&TextOptions { width: 200, ..TextOptions::default() })
    };
    let mut slow_host = Trace::new();
    slow_host.range("load", 0, 100 * MS);
    assert!(
        text(&mut slow_host)
            .contains("what runs in load itself, record with `kernscope run --sample`")
    );

    let mut busy_device = Trace::new();
    busy_device.range("forward", 0, 100 * MS);
    busy_device.prompt("forward", "gemm", 0, 99 * MS);
    busy_device.call("forward", CallKind::Sync, 10 * US, 100 * MS);
    assert!(!text(&mut busy_device).contains("--sample"));
}

#[test]
fn a_very_deep_stack_is_cut_and_keeps_its_time() {
    let mut trace = Trace::new();
    launch(&mut trace, &"even/odd/".repeat(5_000), 0, 10 * US);
    let report = report(&trace);
    assert_eq!(report.functions.len(), 128);
    assert_eq!(report.functions[127].device_self_ns, 10 * US as u64);
}

#[test]
fn what_if_changes_the_device_work_of_a_function_and_says_why_not_its_host_time() {
    let mut trace = Trace::new();
    launch(&mut trace, "main/attention/lib:matmul", 0, 4 * MS);
    launch(&mut trace, "main/mlp/lib:matmul", 4 * MS, 10 * MS);
    sample(&mut trace, "", "main/load", MS, None);
    let job = Job::read(&[&trace], &Options::default()).unwrap();
    let predict =
        |name: &str| WhatIf::new(&job, &[&trace], &[Speedup { name: name.into(), factor: 2.0 }]);
    for name in ["mlp", "mlp/matmul"] {
        let found = predict(name).unwrap();
        assert_eq!(found.base_ns - found.predicted_ns, 5 * MS as u64, "{name}");
        assert!(found.changes[0].is_function && found.changes[0].device_ops == 1, "{name}");
    }
    assert_eq!(predict("matmul").unwrap().changes[0].device_ns, 14 * MS as u64);
    let refusal = predict("load").unwrap_err().to_string();
    assert!(refusal.contains("put a scope around it"), "{refusal}");
}

#[test]
fn thunks_in_no_function_get_the_busy_time_that_the_functions_leave() {
    let mut trace = Trace::new();
    let backend = Backend { source: "xla-cpu".into(), unavailable: None };
    trace.records.push(Record::Backend(BackendId(0), backend));
    for (stream, path, duration) in [(1, "main", 80), (2, "main", 80), (3, "", 100)] {
        trace.stream = stream;
        launch(&mut trace, path, stream as i64 * 10 * US, duration * MS);
    }
    let text = report(&trace).to_string();
    let share = |name: &str| {
        let row = text.lines().find(|line| line.starts_with(name)).expect(&text);
        row.split(' ').find(|cell| cell.ends_with('%')).expect(&text)
    };
    assert_eq!([share("main"), share("(in no named function)")], ["80%", "20%"], "{text}");
}

#[test]
fn samples_that_have_no_names_say_how_to_get_them() {
    let hint = |path| {
        let mut trace = Trace::new();
        sample(&mut trace, "", path, 0, None);
        let text = report(&trace).to_string();
        text.split_whitespace().collect::<Vec<_>>().join(" ").contains("the trace at its -o path")
    };
    assert_eq!([hint(""), hint("main")], [true, false]);
}

#[test]
fn runs_with_only_samples_are_compared_by_function() {
    let diff = |by, counts: [i64; 2]| {
        let [base, new] = counts.map(|count| {
            let mut trace = Trace::new();
            for at in 0..100 {
                sample(
                    &mut trace,
                    "",
                    if at < count { "main/sort" } else { "main/fill" },
                    at * MS,
                    None,
                );
            }
            let job = Job::read(&[&trace], &Options::default()).unwrap();
            [Run::by(by, &job, &[&trace]).unwrap()]
        });
        Diff::new(&base, &new, Some(5.0))
    };
    for (counts, regressed) in [([30, 30], false), ([30, 60], true)] {
        let found = diff(DiffBy::Function, counts);
        assert_eq!((found.regressed, &found.inconclusive), (regressed, &vec![]));
    }
    assert!(diff(DiffBy::Scope, [30, 30]).inconclusive[0].contains("--by function"));
}
