//! `kernscope view` beside `kernscope report`, on 10 million events.
//!
//! ```sh
//! cargo bench -p kernscope-tools-bench --bench viewer
//! ```
//!
//! Both are timed from outside, as processes. The first picture is there once a client has the
//! page, the overview and a window of the whole trace. The browser's own time is not counted.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use kernscope_test_support::bench::{median, release_command};
use kernscope_test_support::run;
use kernscope_viewer_tests::{Training, Viewer};

const EVENTS: u64 = 10_000_000;
const ROUNDS: usize = 7;
const PIXELS: u64 = 1920;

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
    let view = || Viewer::start(Command::new(program).args(["view", "--no-open"]).arg(trace));
    let viewer = view();
    let lines = viewer.lines("");
    let length = viewer.api("overview")["extent"][1].as_u64().expect("an extent");
    let window = |from, to| format!("/api/{}", Viewer::window_route(&lines, from, to, PIXELS));

    let round = |_| {
        let (_, report) = timed(|| run(Command::new(program).arg("report").arg(trace)));
        let (_viewer, first_picture) = timed(|| {
            let viewer = view();
            for target in ["/", "/api/overview", &window(0, length)] {
                assert_eq!(viewer.get(target).status, 200);
            }
            viewer
        });
        (report, first_picture)
    };
    let (reports, first_pictures): (Vec<_>, Vec<_>) = (0..ROUNDS).map(round).unzip();
    let report = median(reports);
    let show = |what: &str, time: Duration, target: &str| {
        println!(
            "  {what:<32}{time:>10.1?}{:>8.3}x report  {target}",
            time.div_duration_f64(report)
        );
    };
    show("report", report, "");
    show("first picture", median(first_pictures), "(at most 3)");

    let zooms = std::iter::successors(Some(length), |span| (*span > 1000).then_some(span * 2 / 3));
    let windows = zooms.map(|span| window((length - span) / 2, (length + span) / 2));
    let windows: Vec<_> = windows.collect();
    for (what, query) in [("", ""), (" with hits", "attention")] {
        let answer = |window: &String| {
            let ask = || viewer.get(&format!("{window}&query={query}"));
            assert_eq!(ask().status, 200);
            (median((0..ROUNDS).map(|_| timed(ask).1)), ask().body.len())
        };
        let (times, sizes): (Vec<_>, Vec<_>) = windows.iter().map(answer).unzip();
        let (slowest, largest) = (times.into_iter().max(), sizes.into_iter().max());
        let target = format!("(at most 0.05); largest {} bytes", largest.unwrap_or(0));
        show(
            &format!("slowest of {} windows{what}", windows.len()),
            slowest.unwrap_or_default(),
            &target,
        );
    }
    for (what, query) in [("a new search by name", "softmax"), ("a new search by ID", "654321")] {
        show(what, timed(|| viewer.api(&format!("count?query={query}"))).1, "");
    }
    let status =
        std::fs::read_to_string(format!("/proc/{}/status", viewer.id())).unwrap_or_default();
    for (what, key) in [("memory while serving", "VmRSS:"), ("peak memory", "VmHWM:")] {
        let field = status.lines().find_map(|line| line.strip_prefix(key)?.strip_suffix("kB"));
        if let Some(kib) = field.and_then(|field| field.trim().parse::<f64>().ok()) {
            let (mib, each) = (kib / 1024.0, kib * 1024.0 / EVENTS as f64);
            println!("  {what:<32}{mib:>6.0} MiB{each:>8.1} bytes an event (at most 32)");
        }
    }
    println!("  {} lines", lines.len());
}

fn timed<T>(work: impl FnOnce() -> T) -> (T, Duration) {
    let start = Instant::now();
    (work(), start.elapsed())
}
