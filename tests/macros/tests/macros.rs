//! The macros under another crate name, under feature `off`, and misused.

use std::fs;
use std::path::Path;
use std::process::Command;

use kernscope_model::join::{Job, Options};
use kernscope_test_support::{build, run};
use kernscope_trace::file::TraceFile;

/// The program's output, whether its binary holds any name, and whether its trace says `off`.
fn observe(program: &Path) -> (String, bool, bool) {
    let folder = tempfile::tempdir().unwrap();
    let output = run(Command::new(program).current_dir(&folder));
    let has_names = fs::read(program).unwrap().windows(7).any(|bytes| bytes == b"MARKER_");
    let job =
        Job::read(&[&TraceFile(folder.path().join("run.kscope"))], &Options::default()).unwrap();
    (output, has_names, job.processes[0].process.annotations_off)
}

#[test]
fn the_macros_work_when_the_crate_is_renamed() {
    let output = "scope: span/MARKER_TYPE::forward/MARKER_STEP/MARKER_RANGE[1]/MARKER_FUNCTION\n\
                  guard is empty: false\narguments evaluated: 6\nkernels measured: 1\n";
    assert_eq!(observe(env!("CARGO_BIN_EXE_renamed").as_ref()), (output.into(), true, false));
}

#[test]
fn feature_off_leaves_nothing_behind_and_keeps_the_api() {
    let target = format!("{}/off", env!("CARGO_TARGET_TMPDIR"));
    let program = build(
        &["-p", env!("CARGO_PKG_NAME"), "--features", "off", "--target-dir", &target],
        "renamed",
    );
    let output = "scope: \nguard is empty: true\narguments evaluated: 0\nkernels measured: 1\n";
    assert_eq!(observe(&program), (output.into(), false, true));
}

#[test]
fn misuse_is_a_compile_error_that_points_at_the_argument() {
    trybuild::TestCases::new().compile_fail("tests/ui/*.rs");
}
