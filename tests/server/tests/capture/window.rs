//! What a capture of one process holds.

use crate::harness::*;

#[test]
fn work_done_the_instant_that_armed_is_reported_is_never_missed() {
    let (worker, address) = server(&[]);
    for round in 0..200 {
        let capture = Capture::armed(&format!("{address} --duration 5m"));
        worker.ask("step 0");
        let trace = capture.interrupt().trace();
        assert_eq!(kernels(&trace), ONE_STEP, "round {round}");
        assert_eq!(whole_steps(&trace), [round]);
        assert!(trace.complete && trace.losses.is_empty());
    }
}

#[test]
fn a_window_lasts_at_least_its_duration_and_holds_nothing_from_outside() {
    let (worker, address) = server(&[]);
    worker.ask("step 0");
    let trace = Capture::start(&format!("{address} --duration 300ms")).wait().trace();
    assert!(trace.complete && trace.end_ns - trace.start_ns >= 300_000_000);
    assert_eq!(kernels(&trace), [""; 0]);
}

#[test]
fn a_hung_job_shows_where_it_is_and_is_never_synchronised() {
    let (worker, address) = server(&[]);
    worker.ask("hang");
    let trace = Capture::start(&format!("{address} --duration 100ms")).wait().trace();
    let (calls, host_ns) = scope(&trace, "stuck/reduce");
    assert!(trace.complete && calls == 0 && host_ns >= 100_000_000);
    assert_eq!(worker.ask("synchronized"), "0");

    // A local session does synchronise, which shows that the count can move.
    let folder = tempfile::tempdir().unwrap();
    worker.ask(&format!("session {}/local.kscope", folder.path().display()));
    worker.ask("stop");
    assert_eq!(worker.ask("synchronized"), "1");
}

#[test]
fn a_kernel_that_never_ends_is_left_pending() {
    let (worker, address) = server(&[]);
    let capture = Capture::armed(&format!("{address} --duration 5m"));
    worker.ask("hang");
    let trace = capture.interrupt().trace();
    assert!(trace.complete);
    assert_eq!(trace.calls().filter(|call| call.is_pending()).count(), 1);
    assert_eq!(worker.ask("synchronized"), "0");
}

#[test]
fn a_kernel_that_ends_just_after_the_window_is_kept() {
    let (worker, address) = server(&[]);
    let capture = Capture::armed(&format!("{address} --duration 5m"));
    worker.ask("later 200");
    assert_eq!(kernels(&capture.interrupt().trace()), ["job: late"]);
}

#[test]
fn a_program_that_ends_during_a_capture_leaves_a_whole_trace() {
    let (worker, address) = server(&[]);
    let capture = Capture::armed(&format!("{address} --duration 5m"));
    worker.ask("step 0");
    assert_eq!(worker.wait().0, Some(0));
    let trace = capture.wait().trace();
    assert!(trace.complete);
    assert_eq!(kernels(&trace), ONE_STEP);
}

#[test]
fn a_server_starts_serves_and_stops_inside_another_runtime() {
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    runtime.block_on(async {
        let server = kernscope::server::Server::start("0").unwrap();
        let capture = Capture::armed(&format!("{} --duration 5m", server.address()));
        drop(kernscope::range!("request"));
        drop(server);
        assert_eq!(scope(&capture.wait().trace(), "request").0, 1);
    });
}
