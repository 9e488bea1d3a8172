//! `kernscope view` beside `kernscope report`, on 10 million events.
//!
//! ```sh
//! cargo bench -p kernscope-tools-bench --bench viewer
//! ```
//!
//! Both are timed from outside, as processes. The first picture is there once a client has the
//! page, the overview and a window of the whole trace. The browser's own time is not counted.
//!
//! With `KERNSCOPE_BASELINE` set to another `kernscope` command, that one's `view` takes turns too.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use kernscope_test_support::bench::{median, release_command};
use kernscope_test_support::run;
use kernscope_viewer_tests::{Training, Viewer};

const EVENTS: u64 = 10_000_000;
const ROUNDS: usize = 5;
const PIXELS: u64 = 1920;
const WHOSE: [&str; 2] = ["", "baseline's "];

fn main() {
    let program = release_command();
    let folder = tempfile::tempdir().expect("a folder");
    for threads in [1, 8] {
        let steps = EVENTS.div_ceil(Training::EVENTS_A_STEP * u64::from(threads));
        let trace = folder.path().join("run.kscope");
        Training { steps, threads, rank: 0 }.write(&trace);
        println!("{EVENTS} ranges, launches and operations; threads and streams: {threads}");
        compare(&program, &trace);
    }
}

fn compare(program: &Path, trace: &Path) {
    let baseline = std::env::var_os("KERNSCOPE_BASELINE").map(PathBuf::from);
    let programs: Vec<_> = [program].into_iter().chain(baseline.as_deref()).collect();
    let (mut reports, mut first_pictures) = (Vec::new(), vec![Vec::new(); programs.len()]);
    for _ in 0..ROUNDS {
        reports.push(timed(|| run(Command::new(program).arg("report").arg(trace))).1);
        for (program, times) in programs.iter().zip(&mut first_pictures) {
            times.push(timed(|| first_picture(program, trace)).1);
        }
    }
    let report = median(reports);
    let show = |what: &str, time: Duration, target: &str| {
        println!(
            "  {what:<36}{time:>10.1?}{:>8.3}x report  {target}",
            time.div_duration_f64(report)
        );
    };
    show("report", report, "");
    for (whose, times) in WHOSE.iter().zip(first_pictures) {
        show(&format!("{whose}first picture"), median(times), "(at most 3)");
    }

    let viewers: Vec<_> = programs.iter().map(|program| first_picture(program, trace)).collect();
    for (what, query) in [("", ""), (" with hits", "attention")] {
        let mut worst = vec![(Duration::ZERO, 0); viewers.len()];
        for zoom in 0..viewers[0].1.len() {
            for ((viewer, windows), (slowest, largest)) in viewers.iter().zip(&mut worst) {
                let ask = || viewer.get(&format!("{}&query={query}", windows[zoom]));
                assert_eq!(ask().status, 200);
                *slowest = median((0..ROUNDS).map(|_| timed(ask).1)).max(*slowest);
                *largest = ask().body.len().max(*largest);
            }
        }
        for (whose, (slowest, largest)) in WHOSE.iter().zip(worst) {
            let target = format!("(at most 0.05); largest {largest} bytes");
            show(&format!("{whose}slowest window{what}"), slowest, &target);
        }
    }
    let viewer = &viewers[0].0;
    for (what, query) in [("a new search by name", "softmax"), ("a new search by ID", "654321")] {
        show(what, timed(|| viewer.api(&format!("count?query={query}"))).1, "");
    }
    let status =
        std::fs::read_to_string(format!("/proc/{}/status", viewer.id())).unwrap_or_default();
    for (what, key) in [("memory while serving", "VmRSS:"), ("peak memory", "VmHWM:")] {
        let field = status.lines().find_map(|line| line.strip_prefix(key)?.strip_suffix("kB"));
        if let Some(kib) = field.and_then(|field| field.trim().parse::<f64>().ok()) {
            let (mib, each) = (kib / 1024.0, kib * 1024.0 / EVENTS as f64);
            println!("  {what:<36}{mib:>6.0} MiB{each:>8.1} bytes an event (at most 32)");
        }
    }
}

/// Starts `view`, and waits for its first picture. It also returns the routes of its windows, from
/// the whole trace down to 1 µs.
fn first_picture(program: &Path, trace: &Path) -> (Viewer, Vec<String>) {
    let viewer = Viewer::start(Command::new(program).args(["view", "--no-open"]).arg(trace));
    let lines = viewer.lines("");
    let length = viewer.api("overview")["extent"][1].as_u64().expect("an extent");
    let zooms = std::iter::successors(Some(length), |span| (*span > 1000).then_some(span * 2 / 3));
    let route =
        |span| Viewer::window_route(&lines, (length - span) / 2, (length + span) / 2, PIXELS);
    let windows: Vec<_> = zooms.map(|span| format!("/api/{}", route(span))).collect();
    for target in ["/", &windows[0]] {
        assert_eq!(viewer.get(target).status, 200);
    }
    (viewer, windows)
}

fn timed<T>(work: impl FnOnce() -> T) -> (T, Duration) {
    let start = Instant::now();
    (work(), start.elapsed())
}
