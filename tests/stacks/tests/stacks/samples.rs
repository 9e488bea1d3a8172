//! `--sample`. The program burns chosen amounts of CPU time, which a loaded machine doesn't change.

use std::process::Command;

use kernscope_test_support::{Value, cli, run, unshare_arguments};
use kernscope_trace::file::TraceFile;
use kernscope_trace::{HostEvent, Record, Sample, Sink, Source, ThreadId};

use crate::{Recorded, late_library, path_of};

const PROGRAM: &str = env!("CARGO_BIN_EXE_cpu-work");

fn sampled(arguments: &[&str]) -> Recorded {
    Recorded::new(&["--sample"], PROGRAM, arguments)
}

/// A sample stands for up to a tick or a time slice, so either end of an interval can be off by that.
#[track_caller]
fn assert_about(sampled_ns: u64, expected_ms: u64) {
    assert!(
        (sampled_ns / 1_000_000).abs_diff(expected_ms) <= 50,
        "{sampled_ns} ns, not {expected_ms} ms"
    );
}

/// The time of the functions of a breakdown whose paths begin with `path`.
fn time_under(breakdown: &Value, path: &str) -> u64 {
    let rows = breakdown["functions"].as_array().unwrap().iter();
    rows.filter(|row| path_of(row).starts_with(path))
        .map(|row| row["sampled_ns"].as_u64().unwrap())
        .sum()
}

#[test]
fn samples_tell_a_scopes_self_time_from_unannotated_code_and_leave_out_sleep() {
    let recorded = sampled(&["scopes"]);
    assert_about(recorded.figure("main/scopes/parse", "sampled_ns"), 300);
    assert_about(recorded.figure("main/scopes/shuffle", "sampled_ns"), 100);
    assert_about(recorded.json["sampled"]["total_ns"].as_u64().unwrap(), 400);
    let scopes = recorded.json["sampled"]["scopes"].as_array().unwrap();
    assert_eq!(scopes.iter().map(path_of).collect::<Vec<_>>(), ["load", ""]);
    assert_about(time_under(&scopes[0], "main/scopes/parse"), 300);
    assert_eq!(time_under(&scopes[0], "main/scopes/shuffle"), 0);
    assert_eq!(time_under(&scopes[1], "main/scopes/parse"), 0);
    assert!(recorded.says("In load itself, ~") && recorded.says("are estimates of CPU time"));

    let in_parse = recorded
        .pprof()
        .into_iter()
        .filter(|(names, _)| names.starts_with("load/main/scopes/parse"));
    let exported_ns: u64 = in_parse.map(|(_, values)| values[4]).sum();
    assert_eq!(exported_ns, recorded.figure("main/scopes/parse", "sampled_ns"));
}

#[test]
fn samples_name_what_ran_while_the_device_was_idle() {
    let recorded = sampled(&["gaps"]);
    let idle = &recorded.json["sampled"]["device_idle"];
    assert_about(time_under(idle, "main/gaps/parse"), 300);
    assert_eq!(time_under(idle, "main/gaps/shuffle"), 0);
    assert!(recorded.says("While the device was idle, ~"));
}

#[derive(Default)]
struct Samples {
    all: Vec<Sample>,
    threads: Vec<(ThreadId, String)>,
}

impl Sink for Samples {
    fn record(&mut self, record: Record) {
        match record {
            Record::Sample(sample) => self.all.push(sample),
            Record::Thread(id, thread) => self.threads.push((id, thread.name)),
            _ => {}
        }
    }

    fn host(&mut self, _: ThreadId, _: i64, _: HostEvent<'_>) {}
}

#[test]
fn a_new_thread_is_sampled_under_its_name_with_the_stack_of_the_thread_that_waits_for_it() {
    let recorded = sampled(&["threads"]);
    assert_about(recorded.figure("parse", "sampled_ns"), 300);
    let mut samples = Samples::default();
    TraceFile(recorded.trace()).read(&mut samples).unwrap();
    assert!(
        samples.threads.iter().all(|(_, name)| ["cpu-work", "worker"].contains(&name.as_str()))
    );
    let worker = samples.threads.iter().find(|(_, name)| name == "worker").unwrap().0;
    let waited =
        samples.all.iter().filter(|sample| sample.thread == worker && sample.creator.is_some());
    if cfg!(target_arch = "x86_64") {
        assert_about(waited.map(|sample| sample.cpu_ns).sum(), 300);
    }
}

#[test]
fn the_threads_of_a_program_whose_name_begins_with_kernscope_are_sampled() {
    let folder = tempfile::tempdir().unwrap();
    let program = folder.path().join("kernscope-demo");
    run(Command::new("cp").arg(PROGRAM).arg(&program));
    let recorded = Recorded::new(&["--sample"], program, &["unnamed_thread"]);
    assert_about(recorded.json["sampled"]["total_ns"].as_u64().unwrap(), 300);
}

#[test]
fn a_process_that_ends_while_its_recording_starts_leaves_a_whole_trace() {
    for way in ["exit", "_exit"].repeat(5) {
        assert_eq!(sampled(&["brief", way]).json["complete"], true, "{way}");
    }
}

#[test]
fn sampling_carries_on_after_an_exec_that_failed() {
    assert_about(sampled(&["failed_exec"]).figure("main/failed_exec/shuffle", "sampled_ns"), 200);
}

#[test]
#[ignore = "needs unshare, and root or user namespaces"]
fn a_launcher_can_make_a_container_and_its_program_has_stacks_without_proc() {
    let script = format!("mount -t tmpfs none /proc && exec '{PROGRAM}' scopes");
    let container = unshare_arguments(&["--mount", "--pid", "--fork", "sh", "-c", &script]);
    let recorded = Recorded::new(&["--sample"], "unshare", &container);
    assert_about(recorded.figure("main/scopes/parse", "sampled_ns"), 300);
}

#[test]
fn a_forked_child_is_sampled() {
    assert_about(sampled(&["forked"]).figure("main/forked/parse", "sampled_ns"), 300);
}

#[test]
fn samples_pass_through_a_library_that_is_loaded_late() {
    let recorded = sampled(&["library", &late_library()]);
    // Until the recorder's next pass has seen the library, a walk stops there.
    let path = "main/through_library/call_back/called_back/parse";
    assert!(recorded.figure(path, "sampled_ns") > 0);
    assert_about(recorded.json["sampled"]["total_ns"].as_u64().unwrap(), 300);
}

#[test]
fn the_programs_own_signals_masks_and_system_calls_are_undisturbed() {
    let recorded = sampled(&["signals"]);
    assert_about(recorded.figure("main/signals/shuffle", "sampled_ns"), 100);
}

#[test]
fn what_cannot_be_sampled_says_why() {
    let folder = tempfile::tempdir().unwrap();
    let errors = |arguments: &[&str]| {
        let mut command = cli();
        command.args(["run", "--sample"]).args(arguments).current_dir(&folder);
        String::from_utf8(command.output().unwrap().stderr).unwrap()
    };
    assert!(errors(&["--preload", "off", "--", PROGRAM, "scopes"]).contains("isn't in LD_PRELOAD"));
    assert!(
        errors(&["--preload", "off", "--", "true"]).contains("Sampling needs a dynamically linked")
    );
}

#[test]
fn the_report_suggests_sampling_only_if_there_are_no_samples() {
    assert!(Recorded::new(&[], PROGRAM, &["scopes"]).says("--sample"));
    assert!(!sampled(&["scopes"]).says("--sample"));
}
