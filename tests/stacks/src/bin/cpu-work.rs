//! Uses chosen amounts of CPU time, in the way that its first argument names.

#![allow(unsafe_code, reason = "it forks, loads a library and handles signals")]

use std::ffi::c_int;
use std::hint::black_box;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};
use std::{mem, ptr, thread};

use kernscope::host::Stream;
use kernscope::range;

fn cpu_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the call writes only to `time`.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// Reads the CPU clock seldom. Each read lets the scheduler end the time slice between two ticks, so on
/// a busy machine a thread that reads it all the time is rarely running at a tick, and gets no samples.
fn burn(duration: Duration) {
    let end = cpu_time() + duration;
    while let Some(left) = end.checked_sub(cpu_time()) {
        let began = Instant::now();
        while began.elapsed() < left {
            for number in 0..2_000_u32 {
                black_box(number);
            }
        }
    }
}

fn parse() {
    burn(Duration::from_millis(300));
}

fn shuffle() {
    burn(Duration::from_millis(100));
}

fn scopes() {
    {
        let _load = range!("load");
        parse();
    }
    shuffle();
    thread::sleep(Duration::from_millis(100));
}

fn gaps() {
    let stream = Stream::new("compute");
    shuffle();
    stream.launch("first", || ());
    stream.synchronize();
    parse();
    stream.launch("second", || ());
    stream.synchronize();
}

fn threads() {
    thread::Builder::new().name("worker".into()).spawn(parse).unwrap().join().unwrap();
}

fn unnamed_thread() {
    thread::spawn(parse).join().unwrap();
}

/// Ends as soon as its recording has begun to start.
fn brief(way: &str) {
    let trace = std::env::var_os("KERNSCOPE_OUT").unwrap();
    while std::fs::metadata(&trace).is_err() {}
    if way == "_exit" {
        // SAFETY: it only ends the process.
        unsafe { libc::_exit(0) };
    }
}

fn failed_exec() {
    for _ in 0..2 {
        _ = Command::new("/no/such/program").exec();
        shuffle();
    }
}

fn forked() {
    // SAFETY: the child only computes and exits, and the parent waits for it.
    unsafe {
        match libc::fork() {
            0 => parse(),
            child => assert_eq!(libc::waitpid(child, ptr::null_mut(), 0), child),
        }
    }
}

extern "C" fn called_back() {
    parse();
}

fn through_library(path: &str) {
    // SAFETY: the test names its own library, whose function has this type.
    unsafe {
        let library = libloading::Library::new(path).unwrap();
        library.get::<extern "C" fn(extern "C" fn())>("call_back").unwrap()(called_back);
        mem::forget(library);
    }
}

static RECEIVED: [AtomicU32; 65] = [const { AtomicU32::new(0) }; 65];

extern "C" fn count(signal: c_int) {
    RECEIVED[signal as usize].fetch_add(1, SeqCst);
}

/// Fails if it sees a signal that it didn't ask for, misses one that it did, or is interrupted.
fn signals() {
    // SAFETY: every pointer is to a local, and the handler only counts.
    unsafe {
        for signal in [libc::SIGURG, libc::SIGPROF, libc::SIGALRM].into_iter().chain(34..=64) {
            let mut old: libc::sigaction = mem::zeroed();
            let new = libc::sigaction { sa_sigaction: count as *const () as usize, ..old };
            assert_eq!(libc::sigaction(signal, &new, &mut old), 0);
            assert_eq!(old.sa_sigaction, libc::SIG_DFL, "signal {signal}");
        }
        for _ in 0..100 {
            burn(Duration::from_micros(900));
            assert_eq!(libc::poll(ptr::null_mut(), 0, 1), 0, "poll was interrupted");
            assert_eq!(libc::usleep(100), 0, "the sleep was interrupted");
        }
        libc::raise(libc::SIGURG);
        libc::raise(libc::SIGPROF);
        for (signal, received) in (0..).zip(&RECEIVED) {
            let expected = [libc::SIGURG, libc::SIGPROF].contains(&signal);
            assert_eq!(received.load(SeqCst), u32::from(expected), "signal {signal}");
        }

        let mut all = mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_BLOCK, &all, ptr::null_mut());
        shuffle();
        let at_once = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        assert_eq!(libc::sigtimedwait(&all, ptr::null_mut(), &at_once), -1, "a signal is pending");
        libc::kill(libc::getpid(), libc::SIGTERM);
        assert_eq!(libc::sigwaitinfo(&all, ptr::null_mut()), libc::SIGTERM);
    }
}

fn main() {
    let arguments: Vec<_> = std::env::args().collect();
    match arguments[1].as_str() {
        "scopes" => scopes(),
        "gaps" => gaps(),
        "threads" => threads(),
        "unnamed_thread" => unnamed_thread(),
        "brief" => brief(&arguments[2]),
        "failed_exec" => failed_exec(),
        "forked" => forked(),
        "library" => through_library(&arguments[2]),
        "signals" => signals(),
        other => panic!("there is no mode {other}"),
    }
}
