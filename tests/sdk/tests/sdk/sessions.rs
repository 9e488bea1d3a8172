use std::sync::mpsc;
use std::time::Duration;
use std::{fs, thread};

use kernscope::backend::now_ns;
use kernscope::host::Stream;
use kernscope::{Session, StartError, range, step};

use crate::common::*;

#[test]
fn kernels_that_run_after_their_scopes_have_closed_land_on_them() {
    isolated(|| {
        let stream = Stream::new("compute");
        let trace = Trace::of(|| {
            let _release = block(&stream);
            for i in 0..2 {
                let _layer = range!("layer", index = i);
                (0..=i).for_each(|_| stream.launch("kernel", || {}));
            }
        });
        let report = trace.report();
        assert_eq!(column(&report, "device_self_ops"), table([("layer[0]", 1), ("layer[1]", 2)]));
        assert_eq!(report["attribution"]["no_scope"]["ops"], 1);
        assert_eq!(report["devices"][0]["source"], "host");
        assert_eq!(report["complete"], true);
    });
}

#[test]
fn a_second_session_is_refused_and_harms_neither_file() {
    isolated(|| {
        let other = Trace::new();
        fs::write(&other.path, "precious").unwrap();
        let trace = Trace::of(|| {
            assert!(matches!(Session::start(&other.path), Err(StartError::Busy)));
            drop(range!("after"));
        });
        assert_eq!(fs::read(&other.path).unwrap(), b"precious");
        assert_eq!(column(&trace.report(), "calls"), table([("after", 1)]));
    });
}

#[test]
fn repeated_sessions_hold_only_their_own_records() {
    isolated(|| {
        let stream = Stream::new("compute");
        let work = |times| {
            for _ in 0..times {
                let _range = range!("work");
                stream.launch("kernel", || {});
            }
            stream.synchronize();
        };
        for times in 1..4 {
            work(10);
            let report = Trace::of(|| work(times)).report();
            assert_eq!(column(&report, "calls"), table([("work", times)]));
            assert_eq!(report["totals"]["ops"], times);
        }
    });
}

#[test]
fn a_late_session_sees_whole_paths_even_of_a_thread_that_never_moves() {
    isolated(|| {
        let ((ready, is_ready), (release, wait)) = (mpsc::channel(), mpsc::channel::<()>());
        let stuck = thread::spawn(move || {
            for last in [false, true] {
                let _ranges = (range!("worker"), range!("all_reduce"));
                if last {
                    ready.send(()).unwrap();
                    _ = wait.recv();
                }
            }
        });
        is_ready.recv().unwrap();
        let _step = step!("train", 41);
        let outer = range!("outer");
        let trace = Trace::of(|| {
            drop(range!("inner"));
            drop(outer);
        });
        drop(release);
        stuck.join().unwrap();

        let mut lines = trace.log().lines;
        lines.sort();
        let open = ["train", "train/outer", "worker", "worker/all_reduce"]
            .map(|path| format!("AlreadyOpen {path}"));
        assert_eq!(lines[..4], open);
        assert_eq!(lines[4..], ["Call train/outer/inner", "End", "End", "Step(41)"]);
    });
}

#[test]
fn dropping_a_session_finishes_its_file_in_a_new_folder() {
    isolated(|| {
        let trace = Trace::new();
        let path = trace.path.join("deeper/run.kscope");
        drop(Session::start(&path).unwrap());
        assert_eq!(report(&path)["complete"], true);
    });
}

#[test]
fn stop_gives_up_at_its_deadline_and_counts_what_is_unfinished() {
    isolated(|| {
        let stream = Stream::new("compute");
        let mut release = None;
        let (trace, recording) =
            Trace::with(Session::builder().device_timeout(Duration::ZERO), || {
                release = Some(block(&stream));
                stream.launch("behind", || {});
            });
        assert_eq!(recording.unfinished(), 2);
        assert_eq!(trace.report()["totals"]["pending_launches"], 2);
    });
}

#[test]
fn host_times_agree_with_the_os_clock_whichever_clock_is_read() {
    let Some(mut child) = kernscope_test_support::child() else {
        let (mut inner, mut outer) = (0, 0);
        let trace = Trace::of(|| {
            let before = now_ns();
            let range = range!("timed");
            let start = now_ns();
            eventually(|| now_ns() - start > 100_000_000);
            inner = now_ns() - start;
            drop(range);
            outer = now_ns() - before;
        });
        let recorded = column(&trace.report(), "host_ns")["timed"] as i64;
        // The kernel may slew its clock by 500 parts in a million.
        assert!(
            (inner - 100_000..outer + 100_000).contains(&recorded),
            "{inner} {recorded} {outer}"
        );
        return println!("clock {}", trace.log().process.clock);
    };
    kernscope_test_support::run(&mut child);
    assert!(kernscope_test_support::run(child.env("KERNSCOPE_CLOCK", "os")).contains("clock os"));
}
