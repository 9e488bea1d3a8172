//! The critical path and predictions, on traces whose right answers can be worked out by hand.

use kernscope_analysis::{Bound, Causes, CriticalPath, Report, Rule, WhatIf};
use kernscope_model::join::{Filter, Job, Options};
use kernscope_trace::{
    CallKind, Direction, Entry, HostMemory, OpKind, Record, SyncKind, SyncPoint,
};

use crate::trace::*;

/// The path of the first rank, whose parts must add up.
#[track_caller]
fn path_of(report: &Report) -> &CriticalPath {
    let path = &report.critical_paths[0];
    let outermost = path.scopes.iter().filter(|scope| scope.path.len() == 1);
    let scoped_ns: u64 = outermost.map(|scope| scope.ns).sum();
    assert_eq!(path.causes.total_ns(), path.total_ns);
    assert_eq!(scoped_ns + path.unscoped_ns + path.causes.unknown, path.total_ns, "{path:#?}");
    path
}

fn on_path(path: &CriticalPath, scope: &str) -> i64 {
    path.scopes.iter().find(|row| row.path.to_string() == scope).map_or(0, |row| row.ns as i64)
}

/// Compute, launch, host and unknown time.
fn main_causes(path: &CriticalPath) -> [i64; 4] {
    let Causes { compute, launch, host, unknown, .. } = path.causes;
    [compute, launch, host, unknown].map(|time_ns| time_ns as i64)
}

pub fn what_if(traces: &[Trace], speedups: &[&str]) -> WhatIf {
    let speedups: Vec<_> = speedups.iter().map(|text| text.parse().unwrap()).collect();
    let job = Job::read(&sources(traces), &Options::default()).unwrap();
    WhatIf::new(&job, &sources(traces), &speedups).unwrap()
}

fn saved(trace: &Trace, speedup: &str) -> i64 {
    let prediction = what_if(std::slice::from_ref(trace), &[speedup]);
    prediction.base_ns as i64 - prediction.predicted_ns as i64
}

/// A call of the current stream that leaves a record of this kind, about the event with this ID.
pub fn sync(trace: &mut Trace, kind: SyncKind, event: u64, start: i64, end: i64) {
    let is_event = matches!(kind, SyncKind::EventRecord | SyncKind::StreamWaitEvent);
    let correlation =
        trace.call("", if is_event { CallKind::Event } else { CallKind::Sync }, start, end);
    let (stream, event) = (Some(trace.stream), Some(event));
    trace.records.push(Record::Sync(SyncPoint {
        correlation,
        stream,
        kind,
        event,
        ..SyncPoint::default()
    }));
}

/// The host loads for 10 ms beside a kernel of 6 ms, and then waits for one of 4 ms.
fn overlapped() -> Trace {
    let mut trace = Trace::new();
    trace.range("hidden", 0, LAUNCH);
    trace.prompt("hidden", "large", 0, 6 * MS);
    trace.range("load", LAUNCH, 10 * MS);
    trace.range("head", 10 * MS, 14 * MS + 2 * LAUNCH);
    trace.prompt("head", "small", 10 * MS, 4 * MS);
    trace.call("head", CallKind::Sync, 11 * MS, 14 * MS + 2 * LAUNCH);
    trace
}

#[test]
fn a_large_kernel_that_host_work_hides_is_not_on_the_path() {
    let report = overlapped().report();
    let path = path_of(&report);
    assert_eq!(main_causes(path), [4 * MS, 3 * LAUNCH, 10 * MS - LAUNCH, 0]);
    assert_eq!([on_path(path, "hidden"), on_path(path, "head")], [LAUNCH, 4 * MS + 2 * LAUNCH]);
    let kernels: Vec<_> = path.kernels.iter().map(|kernel| (&*kernel.name, kernel.ns)).collect();
    assert_eq!(kernels, [("small", 4 * MS as u64)]);
    assert!(report.to_string().contains("Bound by the host"), "{report}");
}

#[test]
fn a_prediction_saves_nothing_for_hidden_work_and_stops_where_the_path_moves() {
    let trace = overlapped();
    assert_eq!(saved(&trace, "large=2"), 0);
    assert_eq!(saved(&trace, "small=2"), 2 * MS);
    // The small kernel now queues behind the large one.
    assert_eq!(saved(&trace, "load=10"), 4 * MS);
    assert_eq!(saved(&trace, "large=0.5"), -2 * MS);
    let both = what_if(&[trace], &["load=inf", "large=3"]);
    assert_eq!(both.base_ns - both.predicted_ns, 8 * MS as u64);
}

/// Stream 1 runs a kernel of 1 ms, and then one that needs a kernel of 8 ms on stream 0.
fn two_streams(records: bool) -> Trace {
    let mut trace = Trace::new();
    trace.prompt("producer", "long", 0, 8 * MS);
    if records {
        sync(&mut trace, SyncKind::EventRecord, 1, 10 * US, 11 * US);
    }
    trace.stream = 1;
    trace.prompt("side", "short", 20 * US, MS);
    if records {
        sync(&mut trace, SyncKind::StreamWaitEvent, 1, 30 * US, 31 * US);
    }
    trace.kernel("consumer", "last", 40 * US, 8 * MS + 2 * LAUNCH, 2 * MS);
    trace
}

#[test]
fn the_path_crosses_streams_at_an_event_whether_or_not_it_was_recorded() {
    for trace in [true, false].map(two_streams) {
        let report = trace.report();
        let path = path_of(&report);
        assert_eq!(
            (path.bound_by, main_causes(path)),
            (Bound::Device, [10 * MS, 2 * LAUNCH, 0, 0])
        );
        assert_eq!(on_path(path, "side"), 0);
        assert_eq!(saved(&trace, "long=inf"), 7 * MS - 15 * US);
    }
}

#[test]
fn an_event_stands_for_what_its_stream_was_made_to_wait_for() {
    let mut trace = Trace::new();
    trace.prompt("a", "long", 0, 8 * MS);
    sync(&mut trace, SyncKind::EventRecord, 1, 10 * US, 11 * US);
    trace.stream = 1;
    sync(&mut trace, SyncKind::StreamWaitEvent, 1, 20 * US, 21 * US);
    sync(&mut trace, SyncKind::EventRecord, 2, 30 * US, 31 * US);
    sync(&mut trace, SyncKind::EventSync, 2, 40 * US, 8 * MS + 2 * LAUNCH);
    assert_eq!(main_causes(path_of(&trace.report())), [8 * MS, 2 * LAUNCH, 0, 0]);
}

#[test]
fn a_blocking_copy_waits_for_the_kernels_ahead_of_it() {
    let mut trace = Trace::new();
    trace.prompt("forward", "gemm", 0, 8 * MS);
    let id = trace.call("read", CallKind::BlockingCopy, MS, 9 * MS + LAUNCH);
    let (direction, host_memory) = (Direction::DeviceToHost, HostMemory::Pinned);
    trace.op(id, "copy", 8 * MS + LAUNCH, MS).kind =
        OpKind::Copy { bytes: 8, direction, host_memory, peer: None };
    trace.range("log", 9 * MS + LAUNCH, 12 * MS + LAUNCH);
    let report = trace.report();
    let path = path_of(&report);
    assert_eq!((main_causes(path), path.causes.copy), ([8 * MS, LAUNCH, 3 * MS, 0], MS as u64));
    assert_eq!(saved(&trace, "gemm=2"), 4 * MS);
}

#[test]
fn a_host_that_waits_for_room_in_the_queue_speeds_up_with_the_device() {
    let (mut trace, mut now) = (Trace::new(), 0);
    for launch in 0..4000 {
        // The queue holds 1,024 kernels of 100 µs.
        let returns = (now + US).max((launch - 1023) * 100 * US + 2 * US);
        let id = trace.call("forward", CallKind::Kernel, now, returns);
        trace.op(id, "gemm", US + launch * 100 * US, 100 * US);
        now = returns + US;
    }
    assert_eq!(saved(&trace, "gemm=2"), 200 * MS);
}

#[test]
fn a_wait_that_no_call_records_is_inferred_if_the_thread_goes_on_as_the_device_runs_dry() {
    let compute = |pause: i64| {
        let mut trace = Trace::new();
        for start in [0, 20 * MS] {
            trace.prompt("", "gemm", start, 10 * MS - LAUNCH);
            trace.range("read", start + LAUNCH, start + 10 * MS + pause);
        }
        trace.range("end", 39 * MS, 40 * MS);
        (path_of(&trace.report()).causes.compute as i64, saved(&trace, "gemm=inf"))
    };
    assert_eq!(compute(50 * US), (2 * (10 * MS - LAUNCH), 2 * (10 * MS - LAUNCH)));
    assert_eq!(compute(5 * MS), (0, 0));
}

#[test]
fn a_runtimes_own_thread_launches_for_the_main_thread_which_waits_without_a_call() {
    let mut trace = Trace::new();
    trace.process.imported = true;
    for start in [0, 10 * MS] {
        trace.thread = 0;
        trace.range("load", start, start + 3 * MS);
        trace.range("update", start + 3 * MS, start + 10 * MS);
        trace.thread = 1;
        trace.prompt("", "fusion", start + 4 * MS, 6 * MS - LAUNCH);
    }
    let report = trace.report();
    assert_eq!(main_causes(path_of(&report)), [12 * MS - 2 * LAUNCH, 2 * LAUNCH, 8 * MS, 0]);
    assert_eq!((on_path(path_of(&report), "load"), saved(&trace, "load=3")), (6 * MS, 4 * MS));
}

#[test]
fn a_kernel_that_waits_for_room_on_the_device_leads_to_the_one_that_fills_it() {
    let mut trace = Trace::new();
    trace.prompt("a", "wide", 0, 10 * MS);
    trace.stream = 1;
    trace.kernel("b", "narrow", MS, 9 * MS + LAUNCH, 5 * MS);
    assert_eq!(main_causes(path_of(&trace.report())), [14 * MS, LAUNCH, 0, 0]);
}

#[test]
fn ranges_inside_a_host_streams_kernels_are_part_of_those_kernels() {
    let mut trace = Trace::new();
    trace.device = HOST_STREAM;
    trace.records.push(Record::Stream { device: HOST_STREAM, stream: 0, name: "thread1".into() });
    for launch in 0..2 {
        let start = LAUNCH + launch * 10 * MS;
        trace.thread = 0;
        trace.kernel("forward", "gemm", launch * LAUNCH, start, 10 * MS);
        trace.thread = 1;
        trace.range("pack", start, start + 4 * MS);
        trace.range("multiply", start + 4 * MS, start + 10 * MS);
    }
    assert_eq!(main_causes(path_of(&trace.report())), [20 * MS, LAUNCH, 0, 0]);
    assert_eq!([saved(&trace, "gemm=2"), saved(&trace, "pack=2")], [10 * MS, 4 * MS]);
}

/// A step hands its scope to two workers, works for `own` beside them, and joins them.
fn fork_and_join(own: i64) -> Trace {
    let mut trace = Trace::new();
    trace.step(0, 0, own.max(30 * MS) + 2 * MS);
    trace.range("train/own", 0, own);
    trace.range("train/after", own.max(30 * MS) + MS, own.max(30 * MS) + 2 * MS);
    for (thread, scope, end) in [(1, "train/slow", 30 * MS), (2, "train/quick", 20 * MS)] {
        trace.thread = thread;
        trace.enter("train", 100 * US, Entry::Resume);
        trace.range(scope, 100 * US, end);
        trace.event(end, kernscope_trace::HostEvent::End);
    }
    trace
}

#[test]
fn the_path_follows_a_handed_over_scope_to_the_worker_that_finished_last() {
    let trace = fork_and_join(5 * MS);
    let report = trace.report();
    let path = path_of(&report);
    assert_eq!(main_causes(path), [0, 0, 32 * MS, 0]);
    let times =
        ["slow", "quick", "own", "after"].map(|name| on_path(path, &format!("train/{name}")));
    assert_eq!(times, [29_900 * US, 0, 100 * US, MS]);
    assert_eq!([saved(&trace, "quick=2"), saved(&trace, "slow=inf")], [0, 10 * MS]);
}

#[test]
fn workers_that_finish_early_limit_what_the_owner_can_save() {
    let trace = fork_and_join(40 * MS);
    let report = trace.report();
    assert_eq!(on_path(path_of(&report), "train/own"), 40 * MS);
    assert_eq!(saved(&trace, "slow=2"), 0);
    assert_eq!(saved(&trace, "own=4"), 10 * MS + 75 * US);
}

#[test]
fn a_busy_thread_beside_the_main_one_is_not_taken_for_its_cause() {
    let mut trace = Trace::new();
    trace.step(0, 0, 50 * MS + 10 * US);
    trace.step(1, 50 * MS + 10 * US, 100 * MS);
    trace.thread = 1;
    (0..90).for_each(|tick| trace.range("metrics", tick * MS, (tick + 1) * MS));
    assert_eq!(on_path(path_of(&trace.report()), "train"), 100 * MS);
}

#[test]
fn a_scope_that_only_waits_for_another_thread_gives_way_to_that_threads_work() {
    let mut trace = Trace::new();
    trace.step(0, 0, 20 * MS);
    trace.range("train/receive", 0, 15 * MS + 50 * US);
    trace.thread = 1;
    trace.range("decode", 0, 15 * MS);
    let report = trace.report();
    assert_eq!(
        ["decode", "train/receive"].map(|s| on_path(path_of(&report), s)),
        [15 * MS, 50 * US]
    );
}

#[test]
fn an_imported_backward_thread_works_under_the_scope_that_waits_for_it() {
    let mut trace = Trace::new();
    trace.process.imported = true;
    trace.step(0, 0, 12 * MS);
    trace.prompt("train", "forward", 0, 100 * US);
    trace.range("train/backward", MS, 11 * MS);
    trace.prompt("train", "optimizer", 11 * MS, 100 * US);
    trace.thread = 1;
    for at in [MS, 6 * MS, 11 * MS - LAUNCH] {
        trace.prompt("", "gradient", at, 0);
    }
    let report = trace.report();
    let path = path_of(&report);
    assert_eq!((on_path(path, "train/backward"), path.causes.launch as i64), (10 * MS, 5 * LAUNCH));
    assert_eq!(saved(&trace, "backward=2"), 5 * MS);
}

/// A rank that computes until `ready`, is in a collective until 40 ms, and computes for 5 ms more.
fn reducing(rank: u32, ready: i64, clock_offset: i64) -> Trace {
    let mut trace = Trace::rank(rank);
    trace.process.start_ns -= clock_offset;
    trace.records.push(Record::ClockOffset { offset_ns: clock_offset, error_ns: 0 });
    let [zero, ready, end] = [0, ready, 40 * MS].map(|time| time - clock_offset);
    trace.prompt(&format!("backward{rank}"), "gemm", zero, ready - zero - LAUNCH);
    trace.kernel("reduce", "ncclDevKernel_AllReduce", zero + LAUNCH, ready, end - ready);
    trace.kernel("update", "adam", zero + 2 * LAUNCH, end, 5 * MS);
    trace.complete = false;
    trace
}

#[test]
fn the_path_crosses_to_the_rank_that_came_last_to_a_collective() {
    let ranks = [reducing(0, 20 * MS, 0), reducing(1, 38 * MS, 7000 * MS), reducing(2, 30 * MS, 0)];
    let report = report_of(&ranks, &Options::default());
    let path = path_of(&report);
    assert_eq!((path.causes.communication, path.total_ns), (2 * MS as u64, 45 * MS as u64));
    assert_eq!([on_path(path, "backward0"), on_path(path, "backward1")], [0, 38 * MS - LAUNCH]);
    assert_eq!((path.other_ranks[0].rank, path.other_ranks[0].ns), (1, 38 * MS as u64));

    let predicted = |speedup| what_if(&ranks, &[speedup]).predicted_ns as i64;
    assert_eq!(predicted("backward0=2"), 45 * MS);
    assert_eq!(predicted("backward1=2"), 37 * MS);
    assert_eq!(predicted("reduce=2"), 44 * MS);
}

/// Twenty launches, 1 ms apart. The kernels of twelve of them are missing, or untimed.
fn with_a_hole(untimed: bool) -> Report {
    let mut trace = Trace::new();
    trace.range("a", 0, 20 * MS);
    for launch in 0..20 {
        if !(4..16).contains(&launch) {
            trace.prompt("a", "gemm", launch * MS, MS - LAUNCH);
        } else if untimed {
            trace.prompt("a", "gemm", launch * MS, 0).time = None;
        } else {
            trace.call("a", CallKind::Kernel, launch * MS, launch * MS + LAUNCH);
        }
    }
    trace.report()
}

#[test]
fn time_in_which_missing_or_untimed_kernels_may_have_run_is_blamed_on_nobody() {
    for report in [false, true].map(with_a_hole) {
        let path = path_of(&report);
        assert_eq!((path.bound_by, path.causes.unknown as i64), (Bound::Unknown, 12 * MS + LAUNCH));
        assert!(report.findings.iter().all(|finding| finding.rule != Rule::IdleGap), "{report}");
    }
}

#[test]
fn a_file_that_is_cut_out_of_time_order_has_no_known_idle_time() {
    let mut trace = Trace::new();
    trace.prompt("a", "gemm", 0, MS);
    trace.range("load", LAUNCH, 50 * MS);
    trace.prompt("a", "gemm", 50 * MS, MS);
    assert_eq!(trace.report().findings[0].rule, Rule::IdleGap);
    trace.process.truncated_file = Some("cut.json".into());
    let report = trace.report();
    assert_eq!(main_causes(path_of(&report)), [MS, 0, 0, 50 * MS + LAUNCH]);
    assert!(report.findings.is_empty(), "{report}");
}

#[test]
fn the_time_between_two_captures_is_unknown() {
    let mut trace = Trace::new();
    for start in [0, 50 * MS] {
        trace.prompt("a", "gemm", start, MS);
    }
    trace.process.unrecorded =
        vec![(trace.process.start_ns + 2 * MS, trace.process.start_ns + 50 * MS)];
    let report = trace.report();
    assert_eq!(path_of(&report).causes.unknown as i64, 48 * MS);
    assert!(report.findings.iter().all(|finding| finding.rule != Rule::IdleGap), "{report}");
}

#[test]
fn a_prediction_leaves_out_the_time_between_two_captures() {
    let mut trace = Trace::new();
    for (number, start) in [(0, 0), (1, 500 * MS)] {
        trace.step(number, start, start + 10 * MS);
        trace.range("train/load", start, start + 4 * MS);
    }
    let origin = trace.process.start_ns;
    trace.process.unrecorded = vec![(origin + 10 * MS, origin + 500 * MS)];
    let found = what_if(&[trace], &["load=2"]);
    let ms = |times: [u64; 2]| times.map(|time_ns| time_ns as f64 / MS as f64);
    assert_eq!(ms([found.base_ns, found.predicted_ns]), [20.0, 16.0]);
    assert_eq!(ms([found.ranks[0].base_ns, found.ranks[0].predicted_ns]), [20.0, 16.0]);
    assert_eq!(ms([found.steps[0].base_ns, found.steps[0].predicted_ns]), [10.0, 8.0]);
    assert_eq!(found.unknown_ns, 0);
}

#[test]
fn a_kernel_that_waits_for_nothing_recorded_is_unknown_time_and_a_finding() {
    let mut trace = Trace::new();
    trace.kernel("step", "prepare", 0, 463 * MS + LAUNCH, 10 * MS);
    let report = trace.report();
    assert_eq!(main_causes(path_of(&report)), [10 * MS, LAUNCH, 0, 463 * MS]);
    let finding = &report.findings[0];
    assert_eq!((finding.rule, finding.cost_ns), (Rule::QueuedWork, 463 * MS as u64));
    assert!(finding.message.contains("prepare"), "{report}");
}

/// Four steps whose kernels take 10 ms, launched at once. The third first loads for 35 ms.
fn running_ahead() -> Trace {
    let mut trace = Trace::new();
    for (number, start, launch, runs) in [
        (0, 0, 0, 0),
        (1, MS, MS, 10 * MS),
        (2, 2 * MS, 37 * MS, 37 * MS),
        (3, 38 * MS, 38 * MS, 47 * MS),
    ] {
        trace.step(number, start, launch + MS);
        trace.kernel("train/mlp", "gemm", launch, runs + LAUNCH, 10 * MS);
    }
    trace
}

#[test]
fn each_step_has_its_part_of_the_path() {
    let report = running_ahead().report();
    let steps = path_of(&report).steps.iter();
    let times: Vec<_> = steps.map(|step| (step.number, step.total_ns / MS as u64)).collect();
    assert_eq!(times, [(0, 10), (1, 10), (2, 27), (3, 10)]);
    assert_eq!(path_of(&report).steps[3].causes.compute, 10 * MS as u64);
}

#[test]
fn a_filter_by_step_gives_the_path_to_that_steps_finish() {
    let causes = |number| {
        let report =
            running_ahead().filtered(Filter { steps: vec![number..=number], ..Filter::default() });
        main_causes(path_of(&report))
    };
    // Step 1 queues behind the kernel of step 0, which the filter hides.
    assert_eq!(causes(1), [10 * MS, 0, 0, 0]);
    assert_eq!(causes(2), [10 * MS, LAUNCH, 17 * MS - LAUNCH, 0]);
}

#[test]
fn a_predicted_step_includes_the_time_between_steps() {
    let mut trace = Trace::new();
    for number in 0..5 {
        trace.step(number, number * 10 * MS, number * 10 * MS + 4 * MS);
    }
    let prediction = what_if(&[trace], &["train=4"]);
    let step = &prediction.steps[0];
    assert_eq!(
        [step.base_ns, step.predicted_ns, prediction.predicted_ns],
        [10, 7, 29].map(|ms| ms * MS as u64)
    );
}

#[test]
fn a_pageable_copy_that_other_work_hides_has_no_time_at_stake() {
    let findings = |kernel: i64| {
        let mut trace = Trace::new();
        trace.prompt("forward", "gemm", 0, kernel);
        trace.stream = 1;
        let (direction, host_memory) = (Direction::HostToDevice, HostMemory::Pageable);
        trace.prompt("upload", "copy", LAUNCH, 20 * MS - LAUNCH).kind =
            OpKind::Copy { bytes: 1 << 24, direction, host_memory, peer: None };
        trace.report().findings.iter().map(|f| (f.rule, f.cost_ns as i64)).collect::<Vec<_>>()
    };
    assert_eq!(findings(30 * MS), []);
    assert_eq!(findings(15 * MS), [(Rule::PageableCopy, 5 * MS)]);
}
