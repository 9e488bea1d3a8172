//! XProf's and JAX's own clients, unchanged.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use kernscope_test_support::{Value, run, tool};
use tempfile::tempdir;

use crate::harness::*;

fn python() -> Command {
    let mut python = Command::new(tool("KERNSCOPE_TEST_XPROF_PYTHON"));
    // gRPC would send even loopback traffic through a proxy.
    python.env("JAX_PLATFORMS", "cpu").env("no_grpc_proxy", "127.0.0.1");
    python
}

fn xprof(action: &str) -> Command {
    let mut python = python();
    python.args([concat!(env!("CARGO_MANIFEST_DIR"), "/xprof_client.py"), action]);
    python
}

fn training() -> (Process, String) {
    let (worker, address) = server(&[]);
    worker.ask("loop");
    (worker, address)
}

fn saved(logdir: &Path) -> Vec<PathBuf> {
    let files = traces(&logdir.join("plugins/profile")).into_iter().flat_map(|run| traces(&run));
    files.filter(|path| path.to_str().unwrap().ends_with(".xplane.pb")).collect()
}

/// Checks that XProf's timeline has our kernels, and our scopes both on the host and on the device.
fn assert_shown(path: &Path) {
    let timeline: Value = run(xprof("show").arg(path).arg("trace_viewer")).parse().unwrap();
    let events = timeline["traceEvents"].as_array().unwrap();
    let named = |name: &'static str| events.iter().filter(move |event| event["name"] == name);
    let device = &named("matmul").next().expect("the kernel is shown")["pid"];
    assert!(named("forward").any(|event| event["pid"] != *device));
    assert!(named("attention").any(|event| event["pid"] == *device));
}

#[test]
#[ignore = "needs XProf"]
fn xprof_captures_two_processes_and_shows_our_scopes() {
    let ([(_a, first), (_b, second)], logdir) = ([training(), training()], tempdir().unwrap());
    run(xprof("capture").arg(format!("{first},{second}")).arg(logdir.path()).arg("1500"));
    let files = saved(logdir.path());
    assert_eq!(files.len(), 2);
    files.iter().for_each(|path| assert_shown(path));
}

#[test]
#[ignore = "needs JAX and XProf"]
fn jax_collects_a_profile_that_has_our_scopes() {
    let ((worker, address), logdir) = (training(), tempdir().unwrap());
    let (host, port) = address.split_once(':').unwrap();
    let arguments =
        ["-m", "jax.collect_profile", port, "1500", "--no_perfetto_link", "--host", host];
    run(python().args(arguments).arg("--log_dir").arg(logdir.path()));
    assert_shown(&saved(logdir.path())[0]);
    assert_eq!(worker.ask("synchronized"), "0");
}

#[test]
#[ignore = "needs XProf"]
fn xprof_is_told_when_the_process_is_busy() {
    let ((_worker, address), logdir) = (training(), tempdir().unwrap());
    let first = Capture::armed(&format!("{address} --duration 5m"));
    let (status, stderr) =
        Process::spawn(xprof("capture").arg(&address).arg(logdir.path()).arg("100")).wait();
    assert!(status != Some(0) && stderr.contains("busy"), "{status:?} {stderr}");
    assert!(first.interrupt().trace().complete);
}

#[test]
#[ignore = "needs XProf"]
fn a_capture_for_xprof_ends_early_when_its_memory_is_full() {
    let ((worker, address), logdir) = (server(&[]), tempdir().unwrap());
    let client = Process::spawn(xprof("capture").arg(&address).arg(logdir.path()).arg("300000"));
    let deadline = Instant::now() + DEADLINE;
    while !worker.stderr.try_iter().any(|line| line.contains("ended early")) {
        assert!(Instant::now() < deadline, "the capture goes on");
        worker.ask("flood 10000");
    }
    assert_eq!(client.wait().0, Some(0));
    assert!(saved(logdir.path())[0].metadata().unwrap().len() > 4 << 20);
}
