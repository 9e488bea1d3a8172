//! `kernscope doctor`.

use kernscope_cuda_support::{Fakes, fake_cupti};
use kernscope_test_support::cli;

/// The exit status, and all the output with runs of spaces made single.
pub fn doctor(machine: &Fakes, arguments: &[&str]) -> (i32, String) {
    let output = machine.apply(&mut cli()).arg("doctor").args(arguments).output().unwrap();
    let text =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap()).concat();
    let lines =
        text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ") + "\n");
    (output.status.code().unwrap_or_else(|| panic!("{}\n{text}", output.status)), lines.collect())
}

#[track_caller]
pub fn assert_says((status, text): (i32, String), expected_status: i32, phrases: &[&str]) {
    let missing: Vec<_> = phrases.iter().filter(|phrase| !text.contains(**phrase)).collect();
    assert!(
        status == expected_status && missing.is_empty(),
        "status {status}, missing {missing:?}:\n{text}"
    );
}

#[test]
fn it_lists_a_healthy_machine() {
    let cupti = format!("ok cupti API version 28, from {}", fake_cupti().display());
    let phrases = [
        "ok clock ",
        "ok driver CUDA 12.9, from /",
        "ok device 1 Fake GPU 1, 16384 MiB, compute capability 8.6, 108 multiprocessors",
        &cupti,
        "(KERNSCOPE_CUPTI_PATH)",
        "ok other tool none",
        "ok tracing",
    ];
    assert_says(doctor(&Fakes::new().set("devices", 2), &[]), 0, &phrases);
}

#[test]
fn each_fault_comes_with_its_remedy() {
    let searching =
        Fakes::new().without("KERNSCOPE_CUPTI_PATH").env("CUDA_HOME", "/no\x1b[2Jwhere");
    let nsys =
        Fakes::new().env("NSYS_PROFILING_SESSION_ID", "1").env("CUDA_INJECTION64_PATH", "x.so");
    let faults: [(Fakes, &[&str]); 6] = [
        (
            Fakes::new().set("devices", 0),
            &["FAIL devices", "Check nvidia-smi", "- cupti not loaded"],
        ),
        (
            searching.set("version", 10020),
            &["FAIL cupti", "pip install", "looked in /no\\u{1b}[2Jwhere (CUDA_HOME): nothing"],
        ),
        (
            Fakes::new().set("subscribe_error", 35),
            &["FAIL tracing", "NVreg_RestrictProfilingToAdminUsers"],
        ),
        (nsys, &["- other tool Nsight Systems is attached", "FAIL tracing", "Use measure_events"]),
        (Fakes::new().env("KERNSCOPE_CUDA", "off"), &["FAIL tracing", "turned off"]),
        (Fakes::new().env("KERNSCOPE_CUDA", "maybe"), &["FAIL settings", "Use one of: on, off"]),
    ];
    for (machine, phrases) in faults {
        assert_says(doctor(&machine, &[]), 0, phrases);
    }
}

#[test]
fn the_self_test_passes_and_tells_how_ids_nest() {
    let answers = ["share one", "its own, which records carry", "records carry the runtime call's"];
    for (nested_ids, answer) in (0..).zip(answers) {
        let machine = Fakes::new().set("nested_ids", nested_ids).set("devices", 2);
        let phrases = [
            "ok scopes",
            "ok graph",
            "took 20ms by CUPTI",
            "on device 1",
            answer,
            "- ID wrap",
            "self-test passed",
        ];
        assert_says(doctor(&machine, &["--self-test", "--device", "1"]), 0, &phrases);
    }
}

#[test]
fn the_self_test_can_follow_ids_across_their_wrap() {
    let machine = Fakes::new().set("first_correlation", u32::MAX - 100_000);
    assert_says(doctor(&machine, &["--self-test", "--wrap"]), 0, &["ok ID wrap IDs go on at "]);
}

#[test]
fn the_self_test_fails_on_a_cupti_whose_times_are_wrong() {
    let outcome = doctor(&Fakes::new().set("duration_percent", 150), &["--self-test"]);
    assert_says(
        outcome,
        2,
        &["ok scopes", "FAIL durations", "took 30ms by CUPTI", "self-test failed"],
    );
}

#[test]
fn the_self_test_says_when_it_cannot_run() {
    assert_says(
        doctor(&Fakes::new().set("devices", 0), &["--self-test"]),
        2,
        &["needs a GPU and CUPTI"],
    );
    assert_says(doctor(&Fakes::new(), &["--self-test", "--device", "3"]), 2, &["no device 3"]);
}
