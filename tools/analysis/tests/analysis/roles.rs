//! Which processes are ranks, and what the others are called.

use kernscope_analysis::{Report, TextOptions};
use kernscope_model::join::Options;

use crate::trace::{MS, Trace, report_of, training};

/// A process of this name and ID, whose three steps take `step_ms` each.
fn process(mut trace: Trace, name: &str, pid: u64, step_ms: i64) -> Trace {
    (trace.process.name, trace.process.pid) = (name.into(), pid);
    training(trace, &[step_ms * MS; 3])
}

fn job(traces: &[Trace]) -> (Report, String) {
    let report = report_of(traces, &Options::default());
    let text = report.to_text(&TextOptions::default());
    (report, text.split_whitespace().collect::<Vec<_>>().join(" "))
}

fn are_ranks(report: &Report) -> Vec<bool> {
    report.processes.iter().map(|process| process.is_rank).collect()
}

#[test]
fn test_binaries_go_by_their_names_and_none_is_a_straggler() {
    let mut slow = process(Trace::new(), "model_tests", 12, 40);
    slow.complete = false;
    let (report, text) = job(&[process(Trace::new(), "unit_tests", 11, 10), slow]);
    assert!(report.ranks.is_none() && !text.to_lowercase().contains("rank"), "{text}");
    assert!(text.contains("Processes: 2 (model_tests, unit_tests)."), "{text}");
    assert!(text.contains("the trace of model_tests (pid 12) has no clean end"), "{text}");
}

#[test]
fn a_worker_that_inherits_its_parents_rank_is_left_out_of_the_comparison() {
    let mut loader = Trace::rank(0);
    (loader.process.name, loader.process.pid) = ("python".into(), 13);
    loader.range("decode", 0, MS);
    let [fast, slow] = [(0, 10), (1, 30)]
        .map(|(rank, step_ms)| process(Trace::rank(rank), "python", 10 + u64::from(rank), step_ms));
    let (report, text) = job(&[loader, fast, slow]);
    assert_eq!(are_ranks(&report), [false, true, true]);
    assert!(text.contains("Other processes: 1 (python). Ranks: 2"), "{text}");
    assert!(text.contains("Rank 1 is the straggler"), "{text}");
}

#[test]
fn with_no_launcher_processes_are_ranks_if_they_communicate_or_run_on_several_hosts() {
    let pair = |change: fn(&mut Trace)| {
        let mut traces = [11, 12].map(|pid| process(Trace::new(), "train", pid, 10));
        traces.iter_mut().for_each(change);
        are_ranks(&job(&traces).0)
    };
    assert_eq!(pair(|_| {}), [false; 2]);
    assert_eq!(
        pair(|it| _ = it.prompt("reduce", "ncclDevKernel_AllReduce", 40 * MS, MS)),
        [true; 2]
    );
    assert_eq!(pair(|it| it.process.host = format!("node{}", it.process.pid)), [true; 2]);
}
