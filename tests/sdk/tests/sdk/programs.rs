//! Whole programs: the contract's, and one that calls `init`.

use std::fs::{self, File};
use std::process::Command;

use kernscope::{Session, range};
use kernscope_test_support::{child, run};

use crate::common::*;

#[test]
fn the_contracts_program_runs_as_written() {
    let trace = Trace::new();
    let program = env!("CARGO_BIN_EXE_contract");
    let output = run(Command::new(program).current_dir(trace.path.parent().unwrap()));
    assert!(output.starts_with("attention/softmax softmax_kernel "), "{output}");
    let report = trace.report();
    let calls = table([("train", 3), ("train/attention", 6), ("train/attention/softmax", 6)]);
    assert_eq!(column(&report, "calls"), calls);
    assert_eq!(column(&report, "device_self_ops"), table([("train/attention/softmax", 6)]));
}

#[test]
fn init_does_what_the_environment_asks_and_never_fails_the_program() {
    let Some(mut program) = child() else {
        let _profiler = kernscope::init();
        drop(range!("work"));
        return println!("pid {}", std::process::id());
    };
    let folder = tempfile::tempdir().unwrap();
    run(program.current_dir(&folder).env_remove("KERNSCOPE_OUT"));
    assert_eq!(folder.path().read_dir().unwrap().count(), 0);

    let output = run(program.env("KERNSCOPE_OUT", "rank{rank}/{pid}.kscope").env("RANK", "5"));
    let pid = output.lines().find_map(|line| line.strip_prefix("pid ")).unwrap();
    let report = report(&folder.path().join(format!("rank5/{pid}.kscope")));
    assert_eq!(column(&report, "calls"), table([("work", 1)]));

    let output =
        program.env("KERNSCOPE_OUT", format!("rank5/{pid}.kscope/below")).output().unwrap();
    assert!(output.status.success());
    assert!(
        String::from_utf8_lossy(&output.stderr).starts_with("kernscope: can't record to rank5/")
    );
}

#[test]
#[cfg(unix)]
fn a_process_never_records_into_a_file_that_another_is_writing() {
    let Some(mut program) = child() else {
        let refused = Session::start("run.kscope").unwrap_err().to_string();
        assert!(refused.contains("another session is writing it"), "{refused}");
        let _profiler = kernscope::init();
        drop(range!("child"));
        return println!("pid {}", std::process::id());
    };
    let trace = Trace::new();
    let folder = trace.path.parent().unwrap();
    let first = File::create(&trace.path).unwrap();
    first.lock().unwrap();
    fs::write(&trace.path, "precious").unwrap();

    let output = run(program.current_dir(folder).env("KERNSCOPE_OUT", "run.kscope"));
    let pid = output.lines().find_map(|line| line.strip_prefix("pid ")).unwrap();
    let own = report(&folder.join(format!("run.{pid}.kscope")));
    assert_eq!(column(&own, "calls"), table([("child", 1)]));
    assert_eq!(fs::read(&trace.path).unwrap(), b"precious");
}

#[test]
#[cfg(unix)]
fn a_session_holds_its_file_until_it_stops_and_leaves_nothing_of_the_last() {
    isolated(|| {
        let trace = Trace::new();
        fs::write(&trace.path, vec![b'x'; 1 << 20]).unwrap();
        let session = Session::start(&trace.path).unwrap();
        let other = File::open(&trace.path).unwrap();
        assert!(other.try_lock().is_err());
        session.stop().unwrap();
        other.try_lock().unwrap();
        assert_eq!(trace.report()["lost"], serde_json::json!({}));
    });
}
