//! Rust that links the SDK.

use std::process::Command;
use std::thread;

use kernscope::host::Stream;
use kernscope::{Session, range};
use kernscope_test_support::{cargo, report};

use crate::support::{Run, assert_whole, by_scope, calls, this_test};

fn annotated_threads_and_a_stream() {
    thread::scope(|threads| {
        for _ in 0..4 {
            threads.spawn(|| drop(range!("worker")));
        }
    });
    let _main = range!("main");
    let stream = Stream::new("compute");
    stream.launch("kernel", || {});
    stream.synchronize();
}

#[test]
fn a_program_without_init_is_recorded_from_its_first_annotation_on_any_thread() {
    let program = this_test(annotated_threads_and_a_stream);
    for preload in ["on", "off"] {
        let report = Run::ok(&["--preload", preload], &program).report();
        assert_whole(&report);
        assert_eq!(calls(&report), ["main=1", "worker=4"]);
        assert_eq!(by_scope(&report, "device_ops"), ["main=1"]);
    }
}

#[test]
fn a_launch_with_no_annotation_starts_the_recording() {
    let run = Run::this_test(|| Stream::new("compute").launch("kernel", || {}));
    assert_eq!(run.report()["attribution"]["no_scope"]["ops"], 1);
}

#[test]
fn the_programs_own_session_and_measure_work_and_the_run_has_the_rest() {
    let run = Run::this_test(|| {
        let stream = Stream::new("compute");
        drop(range!("before"));
        let session = Session::start("own.kscope").unwrap();
        drop(range!("during"));
        session.stop().unwrap();
        let _after = range!("after");
        let measured = kernscope::measure(|| stream.launch("kernel", || {})).unwrap();
        assert_eq!(measured.kernels()[0].scope, "after");
    });
    assert_eq!(calls(&report([run.folder.path().join("own.kscope")])), ["during=1"]);
    assert_eq!(run.traces().len(), 1);
    assert_eq!(calls(&run.report()), ["after=1", "before=1"]);
    assert_eq!(by_scope(&run.report(), "device_ops"), ["after=1"]);
    assert!(run.output.contains("ran a session or a capture of its own"));
}

#[test]
fn with_init_the_trace_has_only_what_happens_while_a_guard_lives() {
    let run = Run::this_test(|| {
        drop(range!("warm_up"));
        let profiler = kernscope::init();
        drop(range!("wanted"));
        drop(profiler);
        drop(range!("clean_up"));
    });
    assert_eq!((run.traces().len(), calls(&run.report())), (1, vec!["wanted=1".into()]));
}

#[test]
fn a_session_on_the_runs_own_file_replaces_the_runs_recording() {
    let run = Run::this_test(|| {
        drop(range!("warm_up"));
        let session = Session::start("run.kscope").unwrap();
        drop(range!("wanted"));
        drop(session);
        drop(range!("clean_up"));
    });
    assert_eq!((run.traces().len(), calls(&run.report())), (1, vec!["wanted=1".into()]));
}

#[test]
fn a_scope_is_left_with_its_range_under_cargo() {
    drop(range!("in_first_binary"));
    assert!(kernscope::Scope::current().is_root());
}

#[test]
fn cargo_test_gives_a_trace_for_each_test_binary_and_none_for_cargo() {
    let mut cargo = cargo();
    cargo.args(["test", "--test", "run", "--test", "run_subject", "range_under_cargo"]);
    let run = Run::ok(&[], &cargo);
    assert_eq!(run.traces().len(), 2);
    assert_eq!(calls(&run.report()), ["in_first_binary=1", "in_second_binary=1"]);
    assert!(run.output.contains("Processes: 2") && !run.output.to_lowercase().contains("rank"));
}

#[test]
fn what_a_build_script_runs_is_left_out() {
    let mut program = this_test(|| drop(range!("probe")));
    program.envs([("CARGO_CFG_TARGET_OS", "linux"), ("NUM_JOBS", "2"), ("OPT_LEVEL", "0")]);
    let run = Run::of(&[], &program);
    assert_eq!((run.status, run.traces()), (Some(2), vec![]));
}

#[test]
fn another_profilers_variable_is_kept_and_explained() {
    let mut shell = Command::new("sh");
    shell
        .args(["-c", "echo tool=$CUDA_INJECTION64_PATH"])
        .env("CUDA_INJECTION64_PATH", "/their.so");
    let run = Run::of(&[], &shell);
    assert!(run.output.contains("tool=/their.so"));
    assert!(run.output.contains("CUDA_INJECTION64_PATH names another profiler, /their.so"));
}
