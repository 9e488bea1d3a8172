//! A built bundle, run as a user runs it, on the fake libraries. `.ci/steps/42-cuda-hardware.sh`
//! builds the bundle and runs these tests.

use std::fs;
use std::path::Path;
use std::process::Command;

use kernscope_cuda_support::Fakes;
use kernscope_test_support::{run, tool};

/// Runs the checks that `words` select, and returns the exit status and the summary.
fn run_suite(machine: &Fakes, out: &Path, words: &[&str]) -> (i32, String) {
    let mut command = Command::new(tool("KERNSCOPE_TEST_BUNDLE").join("run.sh"));
    let output = machine.apply(&mut command).arg(out).args(words).output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    let summary = fs::read_to_string(out.join("summary.txt")).expect(&errors);
    println!("{summary}");
    (output.status.code().unwrap(), summary)
}

/// The names of the checks that have this verdict.
fn checks<'a>(summary: &'a str, verdict: &str) -> Vec<&'a str> {
    let lines = summary.lines().skip_while(|line| !line.is_empty());
    lines.filter_map(|line| line.strip_prefix(verdict)?.split_whitespace().next()).collect()
}

#[test]
#[ignore = "needs a bundle"]
fn every_check_that_can_run_on_the_fakes_passes_and_leaves_its_files() {
    let out = tempfile::tempdir().unwrap();
    // CUPTI 13.0 Update 1 with every awkward habit, and IDs that are about to wrap.
    let machine = Fakes::new()
        .set("version", 13000)
        .set("cupti_version", 13001)
        .set("keeps_buffers", 1)
        .set("first_correlation", u32::MAX - 100_000);
    let (status, summary) = run_suite(&machine, out.path(), &[]);
    assert_eq!((status, checks(&summary, "FAIL")), (0, vec![]));
    let needs_real_libraries =
        |name: &&str| ["torch", "jax", "nvcc", "newer"].iter().any(|word| name.contains(word));
    assert!(checks(&summary, "skip").iter().all(needs_real_libraries));
    assert!(checks(&summary, "ok").contains(&"ids-wrap"));

    let archive = run(Command::new("tar").arg("-tzf").arg(out.path().join("results.tar.gz")));
    for file in ["summary.txt", "self-test/log.txt", "example-layers/layers.kscope"] {
        assert!(archive.contains(&format!("results/{file}\n")), "{archive}");
    }
    assert_eq!(out.path().read_dir().unwrap().count(), 2);
}

#[test]
#[ignore = "needs a bundle"]
fn wrong_times_fail_their_checks_and_the_others_still_run() {
    let out = tempfile::tempdir().unwrap();
    let machine = Fakes::new().set("duration_percent", 110);
    let (status, summary) =
        run_suite(&machine, out.path(), &["measure-total", "graph-clone", "cublas"]);
    assert_eq!((status, checks(&summary, "FAIL")), (1, vec!["measure-total", "graph-clone"]));
    assert_eq!(checks(&summary, "ok"), ["cublas"]);
    assert!(summary.contains("5ms of kernels took 5.5ms"));
}

#[test]
#[ignore = "needs a bundle"]
fn a_crash_costs_only_its_own_check() {
    let out = tempfile::tempdir().unwrap();
    // The fake CUPTI 12.4 aborts when the bare client finalises it in a process that has graphs.
    let (status, summary) =
        run_suite(&Fakes::new().set("version", 12040), out.path(), &["cupti-ids", "cublas"]);
    assert_eq!((status, checks(&summary, "FAIL")), (1, vec!["cupti-ids-finalize"]));
    assert!(
        summary.contains("crashed with signal: 6") && checks(&summary, "ok").contains(&"cublas")
    );
}

#[test]
#[ignore = "needs a bundle, and Python"]
fn python_can_record_and_measure_through_the_shared_library() {
    const SCRIPT: &str = "import suite
with suite.session('python.kscope'), suite.scope('from_python'):
    suite.call('check_duration')";
    let (bundle, folder) = (tool("KERNSCOPE_TEST_BUNDLE"), tempfile::tempdir().unwrap());
    let mut python = Command::new("python3");
    python.args(["-B", "-c", SCRIPT]).env("PYTHONPATH", bundle.join("python"));
    let output = run(Fakes::new().apply(&mut python).current_dir(&folder));
    assert_eq!(output, "observed: a kernel of 10 ms took 10ms\n");
    let mut report = Command::new(bundle.join("bin/kernscope"));
    assert!(
        run(report.args(["report", "python.kscope"]).current_dir(&folder)).contains("from_python")
    );
}

#[test]
#[ignore = "needs a bundle"]
fn with_no_gpu_it_says_why_and_exits_with_2() {
    let out = tempfile::tempdir().unwrap();
    let (status, summary) = run_suite(&Fakes::new().set("devices", 0), out.path(), &[]);
    assert_eq!(status, 2);
    assert!(summary.contains("The CUDA driver sees no GPU") && summary.contains("Nothing was run"));
}
