//! What Perfetto's format and Chrome's show.

use kernscope_export_tests::figures;
use kernscope_export_tests::read::{self, Slice};
use kernscope_export_tests::script::{self, Script, many_names};
use kernscope_formats::export::perfetto;
use kernscope_model::join::{Filter, Job, Options};
use kernscope_trace::{Call, HostEvent, Outcome, Record, ScopeId, Value};
use serde_json::json;

use crate::{all, awkward_ranks, between, filters, in_scope, in_step, load};

fn in_both_formats(script: Script, filter: Filter, check: impl Fn(&[Slice], &[u64])) {
    for (slices, counters) in load(&[script], filter).timelines() {
        check(&slices, &counters);
    }
}

/// A row's slices, indented by nesting. Slices that cross on one track fail the test.
fn outline(slices: &[Slice], row: &str) -> Vec<String> {
    let mut lines = Vec::new();
    for (index, slice) in slices.iter().enumerate().filter(|(_, slice)| slice.row == row) {
        let around =
            slices[..index].iter().filter(|s| s.track == slice.track && s.end > slice.start);
        let depth =
            around.inspect(|outer| assert!(slice.end <= outer.end, "{slice:?} crosses")).count();
        lines.push(format!("{}{} {}-{}", "  ".repeat(depth), slice.name, slice.start, slice.end));
    }
    lines
}

fn is_op(slice: &&Slice) -> bool {
    ["kernel", "gpu_memcpy", "gpu_memset"].contains(&&*slice.category)
}

#[test]
fn the_operations_are_the_reports_under_every_filter() {
    let ranks = awkward_ranks();
    for filter in filters() {
        let job = load(&ranks, filter.clone());
        let expected = figures(&job.report()["totals"], &["ops", "sum_ns"]);
        assert_ne!(expected[1], 0);
        for (slices, _) in job.timelines() {
            let times: Vec<_> =
                slices.iter().filter(is_op).map(|op| (op.end - op.start) as i64).collect();
            assert_eq!([times.len() as i64, times.iter().sum()], *expected, "{filter:?}");
            slices.iter().for_each(|slice| drop(outline(&slices, &slice.row)));
        }
    }
}

#[test]
fn ranges_that_start_and_end_together_keep_their_nesting() {
    in_both_formats(script::awkward(0), between(0, 170), |slices, _| {
        let expected = [
            "train 100-1000",
            "  model 110-150",
            "    Mlp::up 110-150",
            "      cuLaunchKernel 110-115",
            "      cuLaunchKernel 120-125",
            "  tick 160-160",
        ];
        assert_eq!(outline(slices, "main"), expected);
    });
}

#[test]
fn a_handed_over_scope_is_shown_with_its_whole_path() {
    in_both_formats(script::awkward(0), in_step(7), |slices, _| {
        let expected = [
            "train 300-400",
            "  model 300-400",
            "    Mlp::up 300-400",
            "      cuLaunchKernel 310-315",
        ];
        assert_eq!(outline(slices, "worker"), expected);
        assert_eq!(outline(slices, "main spans"), ["fetch 170-1050"]);
    });
}

#[test]
fn scopes_nest_over_a_stream_and_each_call_has_its_own() {
    in_both_formats(script::awkward(0), all(), |slices, _| {
        let gpu = slices.iter().find(|slice| slice.row == "stream 7 scopes").unwrap().track;
        let slices: Vec<_> = slices.iter().filter(|slice| slice.track == gpu).cloned().collect();
        let step = |t: u64| {
            [
                format!("train {}-{}", t + 200, t + 900),
                format!("  model {}-{}", t + 200, t + 325),
                format!("    Mlp::up {}-{}", t + 200, t + 325),
                format!("  fused {}-{}", t + 325, t + 366),
            ]
        };
        assert_eq!(outline(&slices, "stream 7 scopes"), [step(0), step(1000)].concat());
    });
}

#[test]
fn each_operation_has_an_arrow_from_its_own_launch_even_an_earlier_one() {
    for (filter, launched) in [(all(), 16), (between(1290, 9999), 5), (in_scope("fused"), 4)] {
        in_both_formats(script::awkward(0), filter, |slices, _| {
            let ops: Vec<_> =
                slices.iter().filter(is_op).filter(|op| op.name != "Memset").collect();
            assert_eq!(ops.len(), launched);
            for op in ops {
                let from = slices.iter().filter(|s| s.arrows_out.contains(&op.arrow_in.unwrap()));
                let key = |s: &Slice| (s.args["source"].clone(), s.args["correlation"].clone());
                assert_eq!(from.map(key).collect::<Vec<_>>(), [key(op)]);
            }
        });
    }
}

#[test]
fn slices_carry_their_scope_source_line_and_arguments() {
    in_both_formats(script::awkward(0), all(), |slices, memory| {
        let args = |name: &str| json!(slices.iter().find(|slice| slice.name == name).unwrap().args);
        let up = json!({"scope": "train/model/Mlp::up", "file": "src/model.rs", "line": 3, "arg.step": -3});
        assert_eq!(args("Mlp::up"), up);
        assert_eq!(args("tick")["arg.loss"], "NaN");
        assert_eq!(args("tail")["unfinished"], true);
        assert_eq!(args("untimed")["untimed"], true);
        assert_eq!(args("gemm(float*)")["step"], 7);
        assert_eq!(args("node")["scope"], "train/fused");
        assert_eq!(args("Memset")["attribution"], "no_launch");
        assert_eq!(memory, [1000, 1500, 500]);
    });
}

#[test]
fn a_call_that_outlasts_its_range_is_drawn_within_it_and_says_so() {
    let mut script = Script::new(None);
    let (scope, api) = (script.scope(ScopeId::ROOT, "wait"), script.string("cuCtxSynchronize"));
    script.begin(0, scope);
    script.host(10, HostEvent::Call(Call { api, scope, ..Call::default() }));
    script.end(20);
    script.host(50, HostEvent::CallEnd(Outcome::Done));
    in_both_formats(script.finish(60), all(), |slices, _| {
        assert_eq!(outline(slices, "main"), ["wait 0-20", "  cuCtxSynchronize 10-20"]);
        assert_eq!(slices[1].args["whole_duration_ns"], 40);
    });
}

#[test]
fn names_stay_right_after_the_table_of_names_starts_again() {
    let script = many_names();
    let (job, mut bytes) = (Job::read(&[&script], &Options::default()).unwrap(), Vec::new());
    perfetto::write(&job, &[&script], &mut bytes).unwrap();
    let (slices, _) = read::perfetto(&bytes);
    assert_eq!(slices.len(), 66_000);
    assert!(slices.iter().all(|slice| slice.name == format!("k{}", slice.start)));
}

#[test]
fn the_numeric_payloads_of_a_mark_are_a_counter() {
    let mut script = Script::new(None);
    let (depth, payload) = (script.scope(ScopeId::ROOT, "queue_depth"), script.string("payload"));
    let values = [Value::Uint(3), Value::Float(f64::NAN), Value::Text("9"), Value::Float(7.0)];
    for (at, value) in (10..).zip(values) {
        script.host(at, HostEvent::Mark(depth));
        script.host(at, HostEvent::Arg(payload, value));
    }
    in_both_formats(script.finish(20), all(), |marks, levels| {
        assert_eq!((marks.len(), levels), (4, &[3, 7][..]));
    });
}

#[test]
fn a_worker_that_inherits_its_parents_rank_is_no_rank_in_an_export_either() {
    let mut worker = Script::new(Some(0));
    worker.record(Record::Loss { cause: "damaged".into(), count: 2 });
    let scripts = [script::awkward(0), worker.finish(10)];
    let loaded = load(&scripts, all());
    let job = &loaded.job;
    let at = job.processes.iter().position(|joined| joined.ops().count() == 0).unwrap();
    assert_eq!(loaded.report()["processes"][at]["is_rank"], false);
    let notes = kernscope_formats::export::missing_data_notes(job, &job.processes[at]);
    assert_eq!(notes, ["train (pid 1) lost records: 2 damaged."]);
}
