//! What `kernscope capture` does about bad usage, and about ports that don't answer.

use std::io::Write;
use std::net::TcpListener;
use std::{fs, thread};

use kernscope_test_support::cli;

use crate::harness::*;

/// A port of ours that never accepts.
fn silent_port() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    (listener, address)
}

#[test]
fn those_who_do_not_answer_are_listed_and_the_rest_are_kept() {
    let ((worker, address), (stranger, strangers_address)) = (server(&[]), silent_port());
    thread::spawn(move || stranger.accept()?.0.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n"));
    let capture = Capture::start(&format!("{strangers_address},{address} {address} --steps 1"));
    assert_eq!(capture.process.logged("armed "), "1 of 2");
    worker.ask("step 0");
    let captured = capture.wait();
    assert_eq!(kernels(&captured.trace()), ONE_STEP);
    let listed = format!("{strangers_address} was not captured");
    assert!(captured.stderr.contains(&listed), "{}", captured.stderr);
}

#[test]
fn a_port_that_says_nothing_is_given_up() {
    let (_listener, address) = silent_port();
    let captured = Capture::start(&format!("{address} --duration 5m --timeout 100ms")).wait();
    captured.assert_refused("no answer within 100ms");
}

#[test]
fn a_process_that_freezes_during_a_capture_is_given_up() {
    let (worker, address) = server(&[]);
    let capture = Capture::armed(&format!("{address} --duration 5m --timeout 5s"));
    worker.signal("STOP");
    let stderr = capture.wait().stderr;
    assert!(stderr.contains("no answer within 5s"), "{stderr}");
}

#[test]
fn bad_usage_is_refused() {
    let (_listener, address) = silent_port();
    for (arguments, message) in [
        ("", "--duration"),
        (" --duration 0s", "above 0"),
        (" --steps 0", "--steps"),
        (" --duration 1s --skip 2", "--steps"),
        (" --flight --steps 2", "cannot be used with"),
        ("-1 --duration 1s", "upwards"),
    ] {
        Capture::start(&format!("{address}{arguments}")).wait().assert_refused(message);
    }
}

#[test]
fn a_folder_that_holds_traces_is_left_alone() {
    let ((_listener, address), folder) = (silent_port(), tempfile::tempdir().unwrap());
    let earlier = folder.path().join("earlier.kscope");
    fs::write(&earlier, "earlier").unwrap();
    let (status, stderr) =
        Process::spawn(cli().args(["capture", &address, "--steps", "1", "-o"]).arg(folder.path()))
            .wait();
    assert!(status == Some(2) && stderr.contains("holds traces already"), "{stderr}");
    assert_eq!(fs::read(earlier).unwrap(), b"earlier");
}
