//! Recordings from real GPUs, replayed through the CUPTI layer, give their `expected.json`.

mod enact;
mod kineto;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, fs};

use kernscope::Session;
use kernscope_cuda_support::Fakes;
use kernscope_test_support::{Value, report, shared_traces};
use kernscope_trace::OpKind;
use serde_json::json;

use crate::trace::{PATIENT, read};

const OUTPUT: &str = "KERNSCOPE_TEST_OUTPUT";

/// Operations and nanoseconds, by name.
type Sums = BTreeMap<String, (u64, u64)>;

fn add(sums: &mut Sums, name: &str, ops: u64, sum_ns: u64) {
    if ops > 0 {
        let sum = sums.entry(name.to_owned()).or_default();
        *sum = (sum.0 + ops, sum.1 + sum_ns);
    }
}

/// The entries of `table`, with inference off.
fn sums(table: &Value) -> Sums {
    let mut sums = Sums::new();
    for (name, entry) in table.as_object().unwrap() {
        let name = if name == "inferred" { "no_scope" } else { name };
        add(&mut sums, name, entry["ops"].as_u64().unwrap(), entry["sum_ns"].as_u64().unwrap());
    }
    sums
}

/// Replays each rank in a process of its own, and returns the traces.
fn replay(job: &Path, folder: &Path) -> Vec<PathBuf> {
    let files = fs::read_dir(job).unwrap().map(|entry| entry.unwrap().path());
    let mut ranks: Vec<_> = files.filter(|file| file.extension().unwrap() == "gz").collect();
    ranks.sort();
    let replay_rank = |(rank, input): (u32, PathBuf)| {
        let output = folder.join(format!("{rank}.kscope"));
        let machine = Fakes::new()
            .set("devices", 8)
            .set("buffer_records", 1000)
            .set("nested_ids", (rank + 1) % 3);
        machine.env(OUTPUT, &output).env("RANK", rank.to_string()).run(|| {
            let recorded = kineto::read(&input);
            let session =
                Session::builder().device_timeout(PATIENT).start(env::var_os(OUTPUT).unwrap());
            enact::enact(recorded);
            session.unwrap().stop().unwrap();
            // The child's own, which it leaves without running destructors.
            fs::remove_dir(folder).unwrap();
        });
        output
    };
    (0..).zip(ranks).map(replay_rank).collect()
}

fn check(job: &str) {
    let (job, folder) = (shared_traces().join(job), tempfile::tempdir().unwrap());
    let traces = replay(&job, folder.path());
    let expected: Value =
        serde_json::from_slice(&fs::read(job.join("expected.json")).unwrap()).unwrap();
    let report =
        report(traces.iter().map(|trace| trace.to_str().unwrap()).chain(["--infer", "off"]));

    assert_eq!((&report["complete"], &report["lost"]), (&json!(true), &json!({})));
    assert_eq!(
        (&report["totals"]["untimed_ops"], &report["totals"]["pending_launches"]),
        (&json!(0), &json!(0))
    );
    for key in ["ops", "sum_ns", "kernels", "kernel_sum_ns"] {
        assert_eq!(report["totals"][key].as_u64(), Some(expected[key].as_u64().unwrap()), "{key}");
    }
    let devices = report["devices"].as_array().unwrap();
    assert_eq!(json!(devices.len()), expected["devices"]);
    for key in ["busy_ns", "span_ns"] {
        assert_eq!(
            json!(devices.iter().map(|device| device[key].as_u64().unwrap()).sum::<u64>()),
            expected[key],
            "{key}"
        );
    }
    assert_eq!(sums(&report["attribution"]), sums(&expected["attribution"]));

    let mut own = Sums::new();
    for scope in report["scopes"].as_array().unwrap() {
        let name = scope["path"].as_array().unwrap().last().unwrap().as_str().unwrap();
        add(
            &mut own,
            name,
            scope["device_self_ops"].as_u64().unwrap(),
            scope["device_self_ns"].as_u64().unwrap(),
        );
    }
    assert_eq!(own, sums(&expected["self_by_name"]));

    let mut kernels = Sums::new();
    for process in traces.iter().map(|trace| read(trace)) {
        for op in process.ops().filter(|op| matches!(op.kind(), OpKind::Kernel(_))) {
            if let Some(name) = process.scopes.path(op.scope()).last() {
                add(&mut kernels, name, 1, op.duration_ns().unwrap());
            }
        }
    }
    assert_eq!(kernels, sums(&expected["kernel_self_by_name"]));
}

macro_rules! jobs {
    ($($job:ident)+) => {$(
        #[test]
        #[ignore = "needs ../shared/traces"]
        fn $job() {
            check(stringify!($job));
        }
    )+};
}

mod gives_the_expected_figures_for {
    use super::check;

    jobs! {
        a100_alexnet a100_event_sync a100_multistream a100_nccl a100_triton_driver b200_eager cpu_only
        diff_control diff_test h100_bert_memory old_2021_06 v100_dlrm_8ranks v100_gpu_annotations
    }
}
