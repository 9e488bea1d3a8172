//! What differs in containers and on clusters: namespaces, unusable folders and shared ones.

#![allow(unsafe_code, reason = "a test sends a signal")]

use std::fs::{self, File};
use std::process::Command;

use kernscope::range;
use kernscope_test_support::{cli, unshare_arguments};

use crate::support::{Run, assert_whole, calls, this_test};

/// `program`, started by `launcher`.
fn under(mut launcher: Command, program: &Command) -> Command {
    launcher.arg(program.get_program()).args(program.get_args());
    launcher.envs(program.get_envs().filter_map(|(name, value)| Some((name, value?))));
    launcher
}

#[test]
#[ignore = "needs unshare, and root or user namespaces"]
fn the_first_process_of_a_container_ignores_sigterm_and_is_still_recorded() {
    let program = this_test(|| {
        assert_eq!(std::process::id(), 1);
        drop(range!("before"));
        // SAFETY: it only sends a signal.
        unsafe { libc::raise(libc::SIGTERM) };
        drop(range!("after"));
    });
    let mut container = Command::new("unshare");
    container.args(unshare_arguments(&["--pid", "--fork"]));
    let report = Run::ok(&[], &under(container, &program)).report();
    assert_whole(&report);
    assert_eq!(calls(&report), ["after=1", "before=1"]);
}

#[test]
fn the_library_goes_beside_the_trace_if_the_cache_and_the_temporary_folder_are_unusable() {
    let mut program = this_test(|| drop(range!("work")));
    let folder = tempfile::tempdir().unwrap();
    let (cache, temporary) = (folder.path().join("my cache"), folder.path().join("missing"));
    program.env("XDG_CACHE_HOME", &cache).env("TMPDIR", &temporary);
    let run = Run::ok(&[], &program);
    assert_eq!(calls(&run.report()), ["work=1"]);
    assert_eq!(run.folder.path().read_dir().unwrap().count(), 1, "the library was left behind");

    let mut command = cli();
    command.current_dir(&folder).args(["run", "-o", "a:b/run.kscope"]);
    let said = String::from_utf8(under(command, &program).output().unwrap().stderr).unwrap();
    for part in
        ["my cache/kernscope: its path has a space", "missing: ", "a:b: ", "Set XDG_CACHE_HOME"]
    {
        assert!(said.contains(part), "{said}");
    }
}

#[test]
fn a_trace_that_another_ranks_run_is_still_writing_is_left_to_that_run() {
    let program = this_test(|| {
        drop(range!("work"));
        fs::write("rank1.kscope", "the first bytes").unwrap();
    });
    let folder = tempfile::tempdir().unwrap();
    let other = File::create(folder.path().join("rank1.kscope")).unwrap();
    other.lock().unwrap();
    // A launcher such as flock may hold a lock on the folder, which says nothing about its traces.
    let launcher = File::open(&folder).unwrap();
    launcher.lock().unwrap();
    let mut command = cli();
    command.current_dir(&folder).env("RANK", "0").args(["run", "-o", "rank{rank}.kscope"]);
    let output = under(command, &program).output().unwrap();
    let [report, said] =
        [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
    assert!(output.status.success() && report.contains("work"), "{report}{said}");
    assert!(said.ends_with("rank1.kscope, which another run is still writing.\n"), "{said}");
}
