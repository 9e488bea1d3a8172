//! Processes that the program starts, and the ways in which they end.

#![allow(unsafe_code, reason = "the tests fork")]

use std::fs::{self, File};
use std::io::Read;
use std::os::fd::{AsRawFd, IntoRawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;

use kernscope::range;
use kernscope_cuda_support::{Fakes, Gpu};

use crate::support::{Run, assert_whole, calls, compile, this_test};

/// Runs `work` in a forked child, which ends with `_exit`.
fn fork(work: impl FnOnce()) -> libc::pid_t {
    // SAFETY: the test's other thread only waits for this one, and holds no lock.
    unsafe {
        let pid = libc::fork();
        if pid == 0 {
            work();
            libc::_exit(0);
        }
        pid
    }
}

fn wait(pid: libc::pid_t) -> libc::c_int {
    let mut status = 0;
    // SAFETY: it only writes the status.
    assert_eq!(unsafe { libc::waitpid(pid, &mut status, 0) }, pid);
    status
}

#[test]
fn a_forked_child_that_records_gets_a_whole_trace_and_an_idle_one_gets_none() {
    let run = Run::this_test(|| {
        let _parent = range!("parent");
        assert_eq!(wait(fork(|| (0..3).for_each(|_| drop(range!("child"))))), 0);
        assert_eq!(wait(fork(|| {})), 0);
    });
    assert_eq!(run.traces().len(), 2);
    assert_whole(&run.report());
    assert_eq!(calls(&run.report()), ["parent=1", "parent/child=3"]);
}

#[test]
fn the_forked_child_of_a_program_that_calls_init_does_not_record_by_itself() {
    let run = Run::this_test(|| {
        let (_profiler, _parent) = (kernscope::init(), range!("parent"));
        assert_eq!(wait(fork(|| drop(range!("child")))), 0);
    });
    assert_eq!(calls(&run.report()), ["parent=1"]);
}

#[test]
fn a_worker_that_is_forked_after_cuda_began_leaves_cupti_alone_and_is_no_rank() {
    let mut program = this_test(|| {
        let stream = Gpu::open(0).stream();
        stream.run("gemm", 5_000);
        assert_eq!(wait(fork(|| drop(range!("load")))), 0);
        stream.run("gemm", 5_000);
    });
    let run = Run::ok(&[], Fakes::new().env("RANK", "3").apply(&mut program));
    let report = run.report();
    assert_whole(&report);
    assert_eq!((report["totals"]["kernels"].as_u64(), run.traces().len()), (Some(2), 2));
    assert!(!run.output.contains("No cupti") && !run.output.contains("Ranks"));
}

#[test]
fn a_terminated_child_finishes_its_trace_and_still_dies_of_the_signal() {
    let run = Run::this_test(|| {
        drop(range!("parent"));
        let status = wait(fork(|| {
            drop(range!("child"));
            // SAFETY: it only sends a signal.
            unsafe { libc::raise(libc::SIGTERM) };
        }));
        assert!(libc::WIFSIGNALED(status) && libc::WTERMSIG(status) == libc::SIGTERM);
    });
    assert_whole(&run.report());
    assert_eq!(calls(&run.report()), ["child=1", "parent=1"]);
}

#[test]
fn the_command_waits_for_a_child_that_outlives_the_program() {
    let run = Run::this_test(|| {
        drop(range!("parent"));
        let (mut reader, writer) = std::io::pipe().unwrap();
        let descriptor = writer.as_raw_fd();
        fork(|| {
            // SAFETY: the child never uses this descriptor again.
            unsafe { libc::close(descriptor) };
            // The pipe ends when the parent does.
            reader.read_to_end(&mut Vec::new()).unwrap();
            std::thread::sleep(std::time::Duration::from_millis(200));
            drop(range!("outlives_it"));
        });
        std::mem::forget(writer);
    });
    assert!(run.output.contains("outlives_it") && !run.output.contains("Incomplete"));
}

#[test]
fn each_image_of_a_process_that_execs_has_a_whole_trace() {
    let program = this_test(|| {
        if std::env::var_os("IS_SECOND_IMAGE").is_some() {
            return drop(range!("second"));
        }
        drop(range!("first"));
        let error = Command::new("/no/such/program").exec();
        assert_eq!(error.kind(), std::io::ErrorKind::NotFound);
        drop(range!("after_a_failed_exec"));
        let mut again = Command::new(std::env::current_exe().unwrap());
        panic!("{}", again.args(std::env::args().skip(1)).env("IS_SECOND_IMAGE", "1").exec());
    });
    let run = Run::ok(&[], &program);
    assert_whole(&run.report());
    assert_eq!(calls(&run.report()), ["after_a_failed_exec=1", "first=1", "second=1"]);
}

#[test]
#[ignore = "needs a C compiler and NVTX's headers"]
fn the_other_ways_to_end_a_c_program_leave_a_whole_trace() {
    let folder = tempfile::tempdir().unwrap();
    // Its threads inherit a name that begins as those of kernscope's threads do.
    let program = folder.path().join("kernscope-demo");
    fs::rename(compile("ends", &folder, &["-ldl"]).get_program(), &program).unwrap();
    for way in ["quick_exit", "execvpe", "fexecve"] {
        let report = Run::ok(&[], Command::new(&program).arg(way)).report();
        assert_whole(&report);
        assert_eq!(calls(&report), ["main=1"], "{way}");
    }
    for flags in [&[][..], &["--sample"], &["--preload", "off"]] {
        let run = Run::ok(flags, Command::new(&program).arg("pthread_exit"));
        assert_whole(&run.report());
        assert_eq!(calls(&run.report()), ["main=1", "worker=1"], "{flags:?}");
        assert!(run.output.contains("the exit hooks ran"));
    }
}

#[test]
fn a_program_that_takes_over_every_descriptor_keeps_its_files_and_gets_a_whole_trace() {
    let run = Run::this_test(|| {
        drop(range!("before"));
        // The recorder writes nothing more until there is a new event.
        let is_written = |trace: Vec<u8>| trace.windows(6).any(|bytes| bytes == b"before");
        while !fs::read("run.kscope").is_ok_and(is_written) {
            std::thread::yield_now();
        }
        let log = File::create("log").unwrap().into_raw_fd();
        // SAFETY: the test uses no other descriptor from here on.
        (3..200).for_each(|descriptor| _ = unsafe { libc::dup2(log, descriptor) });
        drop(range!("after"));
    });
    assert_eq!(fs::read(run.folder.path().join("log")).unwrap().len(), 0);
    assert_whole(&run.report());
    assert_eq!(calls(&run.report()), ["after=1", "before=1"]);
}

#[test]
fn a_program_with_no_standard_output_does_not_print_into_its_trace() {
    let run = Run::this_test(|| {
        // SAFETY: the test prints nothing else, and the write reads only the text.
        unsafe {
            libc::close(1);
            drop(range!("work"));
            assert_eq!(libc::write(1, c"text".as_ptr().cast(), 4), -1);
        }
    });
    assert_whole(&run.report());
}
