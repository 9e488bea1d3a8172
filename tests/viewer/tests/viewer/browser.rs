//! Both forms of the page in real browsers. The scripts in `browser/` do the checking.

use std::path::Path;

use kernscope_test_support::{cli, report, run, shared_traces};
use kernscope_viewer_tests::{Enriched, MARKUP, Training, page_of};
use serde_json::{Value, json};

use crate::Trace;
use crate::driver::{CHROMIUM, CHROMIUM_DENSE, FIREFOX, FIREFOX_DENSE, Pages, drive, file_url};

/// The checks, with the report of `input` as JSON and as text.
fn with_report(input: &Path, checks: &[&str]) -> Value {
    let text = run(cli().arg("report").arg(input).env("COLUMNS", "1000"));
    json!({"checks": checks, "report": report([input]), "text": text, "markup": MARKUP})
}

#[test]
#[ignore = "needs browsers and playwright-core"]
fn a_user_can_search_click_zoom_and_share_the_view() {
    let trace = Trace::of(Training::of(600));
    let finding = &report([&trace.path])["findings"][0];
    assert!(finding.is_object(), "the tour needs a finding");
    let expected = json!({"markup": MARKUP, "finding": finding});
    Pages::of(&trace.path, &[]).drive_in([FIREFOX, CHROMIUM_DENSE], "tour.mjs", &expected);
}

#[test]
#[ignore = "needs browsers and playwright-core"]
fn the_page_has_the_reports_sentences_kernels_percentiles_and_path() {
    let trace = Trace::of(Training::of(600));
    let checks = [
        "the losses, the verdict and the findings are in the report's words",
        "kernels sort by any column, and each has its scopes and its distribution",
        "a tree has percentiles",
        "the critical path is lit, and leads back one cause at a time",
    ];
    Pages::of(&trace.path, &[]).drive("report.mjs", &with_report(&trace.path, &checks));
}

#[test]
#[ignore = "needs browsers and playwright-core"]
fn the_page_has_the_reports_functions_rates_and_counters() {
    let trace = Trace::of(Enriched(Training::of(20)));
    let checks = [
        "a flat tree adds up each name, and sorts by self time",
        "a function lights its kernels, which name it",
        "a scope has its rates, and its place under the roof",
        "a counter is a curve of its values",
    ];
    let tree = json!({"tab": "Functions", "heading": "Function", "key": "functions"});
    let expected = json!({"checks": checks, "report": report([&trace.path]), "tree": tree});
    Pages::of(&trace.path, &[]).drive("report.mjs", &expected);
}

#[test]
#[ignore = "needs browsers and playwright-core"]
fn the_page_of_half_a_trace_says_what_its_report_does() {
    let trace = Trace::of(Training::of(20_000));
    let bytes = std::fs::read(&trace.path).unwrap();
    std::fs::write(&trace.path, &bytes[..bytes.len() / 2]).unwrap();
    let checks = ["the losses, the verdict and the findings are in the report's words"];
    let expected = with_report(&trace.path, &checks);
    assert_eq!(expected["report"]["verdict"], "inconclusive");
    drive(CHROMIUM, "report.mjs", &trace.view(&[]).url, &expected);
}

#[test]
#[ignore = "needs browsers and playwright-core"]
fn five_calls_are_five_bars_under_a_filter_by_an_inner_scope() {
    let trace = Trace::of(Training::of(5));
    // The filter leaves each step one kernel, and no other work lies between one and the next.
    let kernel = |step: u64| {
        let start = 21_000 + 30_000 * step;
        [start, start + Training::duration_ns(1004 + 5 * step)]
    };
    let expected = json!({"name": "train", "calls": Vec::from_iter((0..5).map(kernel))});
    Pages::of(&trace.path, &["--scope", "mlp"]).drive("five-bars.mjs", &expected);
}

#[test]
#[ignore = "needs browsers, playwright-core and ../shared/traces"]
fn a_kernel_of_a_real_trace_has_the_details_that_the_report_gives() {
    for name in ["b200_eager", "v100_dlrm_8ranks"] {
        let input = shared_traces().join(name);
        let pages = Pages::of(&input, &[]);
        let viewer = &pages.viewer;
        let line = viewer.lines("kernels")[0];
        let details = (0..).map(|index| viewer.api(&format!("details?line={line}&index={index}")));
        let mut details = details.take_while(|details| !details.is_null());
        let launched = details.find(|details| details["links"]["launch"].is_object()).unwrap();
        let id = launched["links"]["correlation"].as_str().unwrap();
        let traced = report(["--correlation".as_ref(), id.as_ref(), input.as_os_str()]);
        pages.drive("trace-back.mjs", &traced["trace_backs"][0]);
    }
}

#[test]
#[ignore = "needs browsers and playwright-core"]
fn a_file_that_merged_events_says_so_and_draws_them() {
    let (html, note) = page_of(Training::of(5000), 300_000);
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("page.html");
    std::fs::write(&file, html).unwrap();
    let expected = json!({"note": note.unwrap(), "title": MARKUP});
    for setup in [CHROMIUM, FIREFOX_DENSE] {
        drive(setup, "merged.mjs", &file_url(&file), &expected);
    }
}

#[test]
#[ignore = "needs browsers and playwright-core"]
fn a_small_window_keeps_what_the_user_has_chosen_and_stays_readable() {
    let checks = [
        "measuring doesn't zoom, and Back undoes a zoom",
        "folds, the sort and the flame's zoom are kept",
        "details start at the top, and wrap between words",
        "a kernel with no launch says so in words",
        "a pan hides the tip",
        "labels have a contrast of 4.5 on any colour",
    ];
    let trace = Trace::of(Enriched(Training::of(600)));
    Pages::of(&trace.path, &[]).drive("small-window.mjs", &json!({"checks": checks}));
}

#[test]
#[ignore = "needs browsers, playwright-core and ../shared/traces"]
fn a_small_window_shows_the_modules_and_the_memory_of_a_real_trace() {
    let input = shared_traces().join("h100_bert_memory");
    let checks = [
        "the title is the folder's name",
        "memory has its level from the start, and a peak to click",
        "a module lights its kernels and launches",
        "F shows a kernel and its launch",
        "the tree's names fit, and the panels resize",
    ];
    let report = report([&input]);
    let peak = &report["memory"][0]["peak_at_ns"];
    let expected = json!({"checks": checks, "title": "h100_bert_memory", "peak": peak});
    let pages = Pages::of(&input, &[]);
    pages.drive("small-window.mjs", &expected);

    let checks = ["a flat tree adds up each name, and sorts by self time"];
    let tree = json!({"tab": "Operators", "heading": "Operator", "key": "operators"});
    pages.drive("report.mjs", &json!({"checks": checks, "report": report, "tree": tree}));
}

#[test]
#[ignore = "needs browsers, playwright-core and ../shared/traces"]
fn a_small_window_shows_eight_ranks_and_the_evidence_of_their_findings() {
    let input = shared_traces().join("v100_dlrm_8ranks");
    let checks = [
        "all ranks fit, and one key closes them",
        "a kernel has its rank, device and stream, and its heading stays",
        "a finding selects its evidence, and Back undoes that",
    ];
    let of_report = [
        "the losses, the verdict and the findings are in the report's words",
        "the critical path crosses to the rank that a collective waited for",
    ];
    let (pages, expected) = (Pages::of(&input, &[]), with_report(&input, &of_report));
    let findings = &expected["report"]["findings"];
    pages.drive("small-window.mjs", &json!({"checks": checks, "findings": findings}));
    pages.drive("report.mjs", &expected);
}

#[test]
#[ignore = "needs browsers and playwright-core"]
fn the_page_carries_on_after_a_restart_and_reloads_for_another_trace() {
    let [first, other] = [2, 3].map(|steps| Trace::of(Training::of(steps)));
    let second = other.path.with_file_name("second.kscope");
    std::fs::rename(&other.path, &second).unwrap();
    // The script needs a free port, which this server leaves behind.
    let url = first.view(&[]).url.clone();
    let command = cli().get_program().to_str().unwrap().to_owned();
    let expected = json!({"command": command, "first": first.path, "second": second});
    for setup in [CHROMIUM, FIREFOX_DENSE] {
        drive(setup, "restart.mjs", &url, &expected);
    }
}

#[test]
#[ignore = "needs browsers and playwright-core"]
fn a_half_copied_file_says_that_it_is_incomplete() {
    let (html, _) = page_of(Training::of(10), 1_000_000);
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("page.html");
    std::fs::write(&file, &html.as_bytes()[..html.len() / 2]).unwrap();
    for setup in [CHROMIUM, FIREFOX_DENSE] {
        drive(setup, "cut.mjs", &file_url(&file), &json!({}));
    }
}
