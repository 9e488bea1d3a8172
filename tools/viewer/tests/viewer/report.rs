//! The page has what the report has.

use std::collections::BTreeMap;
use std::time::Duration;

use kernscope_analysis::{Report, TextOptions};
use kernscope_model::join::Filter;
use kernscope_trace::*;
use kernscope_viewer_tests::{Training, data_of, lane_of};
use serde_json::{Value, json};

use crate::{page, report, view, view_filtered, written_by};

fn items(list: &Value) -> &[Value] {
    list.as_array().unwrap()
}

#[test]
fn each_of_the_pages_sentences_is_a_paragraph_of_the_report() {
    let trace = Training::of(600);
    let options = TextOptions { width: 10_000, ..TextOptions::default() };
    let text = Report::read(&trace).unwrap().to_text(&options);
    let overview = view(&trace).api("overview");
    let mut sentences = items(&overview["summary"]).to_vec();
    sentences.push(overview["groups"][0]["path"]["sentence"].clone());
    assert_eq!(sentences.len(), 4, "the attribution, the steps, the copies and the path");
    for sentence in sentences {
        assert!(text.lines().any(|line| sentence == line), "{sentence} is not in {text}");
    }
}

#[test]
fn the_page_names_the_flags_of_its_filter() {
    let filter = Filter {
        scope: Some("mlp".into()),
        from: Some(Duration::from_micros(10)),
        steps: vec![0..=0, 1..=2, 5..=u64::MAX],
        ..Filter::default()
    };
    let flags = &view_filtered(&Training::of(3), filter).api("overview")["filter"];
    assert_eq!(flags, "--scope mlp --from 10µs --step 0,1-2,5-");
    assert_eq!(view(&Training::of(3)).api("overview")["filter"], "");
}

#[test]
fn a_kernel_has_the_reports_figures_and_each_run_in_its_distribution() {
    let trace = Training::of(200);
    let (overview, report) = (view(&trace).api("overview"), report(&trace));
    assert_eq!(items(&overview["kernels"]).len(), 3);
    for (own, row) in items(&overview["kernels"]).iter().zip(items(&report["kernels"])) {
        let figures = ["name", "count", "sum", "median", "p99", "scopes"].map(|key| &own[key]);
        let keys = ["short_name", "count", "sum_ns", "median_ns", "p99_ns", "scopes"];
        assert_eq!(figures, keys.map(|key| &row[key]));
    }

    let runs: Vec<_> = (0..200).map(|step| Training::duration_ns(1003 + 5 * step)).collect();
    let (min, max) = (*runs.iter().min().unwrap(), *runs.iter().max().unwrap());
    let softmax = items(&overview["kernels"]).iter().find(|row| row["name"] == "softmax").unwrap();
    let distribution = &softmax["distribution"];
    assert_eq!([&distribution["min"], &distribution["max"]], [min, max]);
    // The first half of the bins ends at the geometric mean of the two.
    let short = runs.iter().filter(|&&run| (run + 1).pow(2) < (min + 1) * (max + 1)).count();
    let halves = items(&distribution["bins"]).chunks(12);
    let counts = halves.map(|bins| bins.iter().map(|bin| bin.as_u64().unwrap() as usize).sum());
    assert_eq!(counts.collect::<Vec<usize>>(), [short, 200 - short]);
}

#[test]
fn the_paths_segments_add_up_to_the_reports_causes_and_lead_to_their_events() {
    let trace = Training::of(3);
    let viewer = view(&trace);
    let line = viewer.lines("path")[0];
    let segments = (0..).map(|index| viewer.api(&format!("details?line={line}&index={index}")));
    let segments: Vec<_> = segments.take_while(|details| !details.is_null()).collect();

    let (mut causes, mut now) = (BTreeMap::<&str, u64>::new(), 0);
    for segment in &segments {
        let [start, end] = ["start", "end"].map(|key| segment["place"][key].as_u64().unwrap());
        assert_eq!(start, now, "each begins where its cause ends");
        *causes.entry(segment["kind"]["cause"].as_str().unwrap()).or_default() += end - start;
        now = end;
    }
    let mut expected = report(&trace)["critical_paths"][0]["causes"].clone();
    expected.as_object_mut().unwrap().retain(|_, time| time != 0);
    assert_eq!(json!(causes), expected);

    // The path ends through the last launch, its operation's wait for the device, and its run.
    let [.., launch, queued, run, _] = &segments[..] else { panic!("{segments:?}") };
    let (calls, kernels) = (viewer.lines("calls")[0], viewer.lines("kernels")[0]);
    for (segment, cause, line, index) in [
        (launch, "launch", calls, 14),
        (queued, "launch", kernels, 11),
        (run, "compute", kernels, 11),
    ] {
        let (kind, owner) = (&segment["kind"], &segment["links"]["owner"]);
        let found = json!([kind["cause"], kind["line"], owner["line"], owner["index"]]);
        assert_eq!(found, json!([cause, line, line, index]));
    }
}

#[test]
fn a_counter_is_a_curve_from_its_least_value_to_its_greatest() {
    let trace = written_by(|sink| {
        sink.record(Record::Process(Process { start_ns: 1000, ..Process::default() }.into()));
        sink.record(Record::String(StringId(0), "payload".into()));
        let site = Site { name: "loss".into(), ..Site::default() };
        sink.record(Record::Site(SiteId(1), site.into()));
        sink.record(Record::Scope { id: ScopeId(1), parent: ScopeId::ROOT, site: SiteId(1) });
        for id in [0, 1] {
            sink.record(Record::Thread(ThreadId(id), Thread::default()));
        }
        for (thread, time_ns, loss) in [(0, 1100, 3.0), (0, 1500, -1.0), (1, 1300, 0.0)] {
            let payload = kernscope_trace::Value::Float(loss);
            sink.host(ThreadId(thread), time_ns, HostEvent::Mark(ScopeId(1)));
            sink.host(ThreadId(thread), time_ns, HostEvent::Arg(StringId(0), payload));
        }
        sink.record(Record::End { time_ns: 2000 });
    });
    let overview = view(&trace).api("overview");
    let track = items(&overview["groups"][0]["tracks"]).first().unwrap();
    assert_eq!(json!([track["title"], track["lanes"][0]["range"]]), json!(["loss", [-1.0, 3.0]]));
    let top = track["lanes"][0]["peak"].as_u64().unwrap();
    let levels = lane_of(&data_of(&page(&trace)), "counter");
    let levels: Vec<_> = levels.iter().map(|it| (it.start, it.length, it.amount)).collect();
    assert_eq!(levels, [(100, 200, top), (300, 200, top / 4), (500, 500, 0)]);
}

#[test]
fn a_process_that_is_no_rank_goes_by_its_name() {
    let trace = written_by(|sink| {
        for (name, pid, rank) in [("train", 11, Some(0)), ("unit_tests", 12, None)] {
            let process = Process { name: name.into(), pid, rank, ..Process::default() };
            sink.record(Record::Process(process.into()));
        }
    });
    let overview = view(&trace).api("overview");
    let headings =
        items(&overview["groups"]).iter().map(|it| json!([it["program"], it["subtitle"]]));
    let expected = [json!([null, "train · pid 11"]), json!(["unit_tests", "pid 12"])];
    assert_eq!(headings.collect::<Vec<_>>(), expected);
}
