//! What a window holds.

use kernscope_model::join::Filter;
use kernscope_trace::*;
use kernscope_viewer::MAX_ANSWER_BYTES;
use kernscope_viewer_tests::{MARKUP, Mark, Training, Viewer, marks_of};
use serde_json::json;

use crate::{marks, report, view, view_filtered, written_by};

fn intervals(marks: &[Mark]) -> Vec<(&str, u64, u64)> {
    marks.iter().map(|mark| (&*mark.name, mark.start, mark.start + mark.length)).collect()
}

fn count_and_time(marks: &[Mark]) -> (u64, u64) {
    (marks.iter().map(|mark| mark.count).sum(), marks.iter().map(|mark| mark.amount).sum())
}

#[test]
fn a_close_window_has_each_kernel_with_its_own_times() {
    let viewer = view(&Training::of(3));
    assert_eq!(
        intervals(&marks(&viewer, "kernels", 30_000, 1000)),
        [
            ("sgemm_128x64", 11_000, 11_574),
            ("softmax", 16_000, 16_611),
            ("sgemm_128x64", 21_000, 21_648),
            (MARKUP, 26_000, 26_685)
        ]
    );
    assert_eq!(intervals(&marks(&viewer, "copies", 30_000, 1000)), [("Memcpy HtoD", 6000, 6537)]);
}

#[test]
fn each_call_of_a_scope_is_projected_over_its_own_work() {
    let viewer = view(&Training::of(2));
    assert_eq!(
        intervals(&marks(&viewer, "projections", 60_000, 1000))[..4],
        [
            ("train", 6000, 26_685),
            ("train", 36_000, 56_870),
            ("attention", 11_000, 16_611),
            ("mlp", 21_000, 21_648)
        ]
    );
}

#[test]
fn a_wide_window_merges_kernels_and_keeps_their_count_and_time() {
    let trace = Training::of(5000);
    let (viewer, report) = (view(&trace), report(&trace));
    let kernels = marks(&viewer, "kernels", 150_000_000, 500);
    assert!(kernels.len() <= 500, "{} marks", kernels.len());
    let (count, time) = count_and_time(&kernels);
    assert_eq!((count, json!(time)), (20_000, report["totals"]["kernel_sum_ns"].clone()));
    let (_, busy) = count_and_time(&marks(&viewer, "utilisation", 150_000_000, 500));
    assert_eq!(json!(busy), report["devices"][0]["busy_ns"]);
}

#[test]
fn an_answer_that_would_be_too_large_gets_coarser_and_loses_nothing() {
    let viewer = view(&Training { threads: 8, ..Training::of(1000) });
    let lines = ["kernels", "copies", "calls", "ranges"].map(|role| viewer.lines(role)).concat();
    let route = Viewer::window_route(&lines, 0, 30_000_000, 16_000);
    assert!(viewer.get(&format!("/api/{route}")).body.len() <= MAX_ANSWER_BYTES);
    let frame = viewer.api(&route);
    assert!(frame["resolution"].as_u64().unwrap() > 30_000_000 / 16_000);
    assert_eq!(count_and_time(&marks_of(&frame)).0, 8000 * Training::EVENTS_A_STEP);
}

#[test]
fn filters_apply_to_every_lane() {
    let filter = Filter { scope: Some("mlp".into()), steps: vec![1..=1], ..Filter::default() };
    let viewer = view_filtered(&Training::of(3), filter);
    let lane = |role| marks(&viewer, role, 90_000, 1000);
    assert_eq!(intervals(&lane("kernels")), [("sgemm_128x64", 51_000, 51_833)]);
    assert_eq!(intervals(&lane("ranges")), [("mlp", 46_000, 51_000)]);
    assert_eq!(intervals(&lane("calls")), [("cuLaunchKernel", 46_000, 48_000)]);
    assert_eq!(intervals(&lane("steps")), [("step 1", 30_000, 56_000)]);
    assert_eq!(lane("copies"), []);
}

#[test]
fn a_kernel_is_traced_back_to_its_scope_line_and_launch() {
    let viewer = view(&Training::of(3));
    let details = viewer.api(&format!("details?line={}&index=5", viewer.lines("kernels")[0]));
    assert_eq!(details["kind"]["full_name"], "model::softmax(float*, int)");
    assert_eq!(details["kind"]["scope"], json!(["train", "attention"]));
    assert_eq!(details["kind"]["source"], "src/model.rs:42");
    assert_eq!(details["kind"]["color"], 0x008000);
    let place =
        json!({"start": 41_000, "end": 43_000, "line": viewer.lines("calls")[0], "index": 7});
    let launch = json!({
        "api": "cuLaunchKernel", "thread": "worker-0", "operator": null,
        "queue_delay": 3000, "place": place,
    });
    assert_eq!(details["links"], json!({"correlation": "1008", "step": "1", "launch": launch}));
}

#[test]
fn a_range_shows_its_own_arguments() {
    let viewer = view(&Training::of(3));
    let details = viewer.api(&format!("details?line={}&index=2", viewer.lines("ranges")[0]));
    assert_eq!(details["links"], json!({"arguments": [["batch", "34"]]}));
}

#[test]
fn spans_marks_memory_and_what_never_ended_are_all_drawn() {
    let trace = written_by(|sink| {
        sink.record(Record::Process(Process { start_ns: 1000, ..Process::default() }.into()));
        sink.record(Record::Site(
            SiteId(1),
            Site { name: "load".into(), ..Site::default() }.into(),
        ));
        let (scope, thread) = (ScopeId(1), ThreadId(0));
        sink.record(Record::Scope { id: scope, parent: ScopeId::ROOT, site: SiteId(1) });
        sink.record(Record::Thread(thread, Thread::default()));
        let span = |id| HostEvent::SpanStart { id, scope, kind: SpanKind::Movable };
        sink.host(thread, 1100, HostEvent::Begin(scope, Entry::Call));
        sink.host(thread, 1200, span(1));
        sink.host(thread, 1300, span(2));
        sink.host(thread, 1400, HostEvent::SpanEnd(1));
        sink.host(thread, 1900, HostEvent::Mark(scope));
        let (taken, freed) = (MemoryAction::Allocate, MemoryAction::Free);
        for (time_ns, action, address, bytes) in
            [(1100, taken, 1, 64), (1200, taken, 2, 16), (1300, freed, 1, 0)]
        {
            let record = Memory { time_ns, action, address, bytes, ..Memory::default() };
            sink.record(Record::Memory(record));
        }
        sink.record(Record::Loss { cause: cause::HOST_BUFFER_FULL.into(), count: 3 });
    });
    let viewer = view(&trace);
    let lane = |role| marks(&viewer, role, 1000, 1000);
    assert_eq!(intervals(&lane("ranges")), [("load", 100, 900)]);
    assert_eq!(intervals(&lane("spans")), [("load", 200, 400), ("load", 300, 900)]);
    assert_eq!(intervals(&lane("marks")), [("load", 900, 900)]);
    assert_eq!(lane("memory").iter().map(|mark| mark.amount).collect::<Vec<_>>(), [64, 80, 16]);
    let warnings = [
        "Incomplete: the trace has no clean end. This is what it holds.",
        "Lost 3 records (host_buffer_full: 3).",
    ];
    assert_eq!(viewer.api("overview")["warnings"], json!(warnings));
}

#[test]
fn the_page_says_why_a_back_end_recorded_nothing() {
    let trace = written_by(|sink| {
        sink.record(Record::Process(Box::default()));
        let unavailable = Some("There is no driver.".into());
        sink.record(Record::Backend(BackendId(0), Backend { source: "cupti".into(), unavailable }));
    });
    assert_eq!(view(&trace).api("overview")["notes"], json!(["No cupti: There is no driver."]));
}

/// The overview of 20,050 scopes. Each lasts as many nanoseconds as its number, and its children.
fn too_many_scopes(first_holds_the_rest: bool) -> serde_json::Value {
    let trace = written_by(|sink| {
        sink.record(Record::Process(Box::default()));
        sink.record(Record::Thread(ThreadId(0), Thread::default()));
        let mut now_ns = 0;
        for id in 1..=20_050 {
            let site = Site { name: id.to_string(), ..Site::default() };
            sink.record(Record::Site(SiteId(id), site.into()));
            let parent = ScopeId((first_holds_the_rest && id > 1).into());
            sink.record(Record::Scope { id: ScopeId(id), parent, site: SiteId(id) });
            sink.host(ThreadId(0), now_ns, HostEvent::Begin(ScopeId(id), Entry::Call));
            now_ns += i64::from(id);
            if !first_holds_the_rest || id > 1 {
                sink.host(ThreadId(0), now_ns, HostEvent::End);
            }
        }
        sink.record(Record::End { time_ns: now_ns });
    });
    view(&trace).api("overview")
}

#[test]
fn a_tree_of_too_many_scopes_keeps_the_heaviest_under_their_parent_and_says_so() {
    let overview = too_many_scopes(true);
    let (outer, inner) = overview["scopes"].as_array().unwrap().split_first().unwrap();
    assert_eq!((&outer["name"], inner.len()), (&json!("1"), 19_999));
    assert!(inner.iter().all(|row| row["parent"] == 0 && row["host"].as_u64() >= Some(52)));
    assert!(overview["warnings"][0].as_str().unwrap().contains("leaves out its 50 lightest rows"));
}

#[test]
fn outermost_scopes_that_are_left_out_still_count_in_the_total() {
    let overview = too_many_scopes(false);
    let rows = overview["scopes"].as_array().unwrap();
    let total: u64 = rows.iter().map(|row| row["host"].as_u64().unwrap()).sum();
    assert_eq!((rows.len(), total), (20_001, (1..=20_050).sum()));
    assert_eq!(rows[20_000]["calls"], 50);
}
