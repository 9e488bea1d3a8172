//! Chrome's format and XSpace import again.

use std::path::Path;

use kernscope_test_support::shared_traces;
use kernscope_trace::ScopeId;

use crate::script::{GPU, Script};
use crate::{FILTERS, Scratch, figures, report, scope_figures};

/// The totals, and each device's source, busy time and span.
fn device_totals(report: &serde_json::Value) -> (Vec<i64>, Vec<(String, Vec<i64>)>) {
    let devices = report["devices"].as_array().unwrap().iter();
    let devices = devices.map(|d| (d["source"].to_string(), figures(d, &["busy_ns", "span_ns"])));
    let mut devices: Vec<_> = devices.filter(|(_, times)| times[1] > 0).collect();
    devices.sort();
    (
        figures(&report["totals"], &["ops", "sum_ns", "kernels", "kernel_sum_ns", "untimed_ops"]),
        devices,
    )
}

fn assert_same_totals(input: &Path, flags: &[&str]) {
    let (scratch, expected) = (Scratch::new(), device_totals(&report(input, flags)));
    for format in ["chrome", "xspace"] {
        let again = report(&scratch.export(input, format, flags), &[]);
        assert_eq!(device_totals(&again), expected, "{format} of {input:?} {flags:?}");
    }
}

#[test]
fn the_device_totals_survive_under_every_filter() {
    let scratch = Scratch::new();
    let job = scratch.awkward_job();
    FILTERS.iter().for_each(|flags| assert_same_totals(&job, flags));
}

#[test]
fn the_launch_scopes_and_their_host_times_survive() {
    let scratch = Scratch::new();
    let job = scratch.awkward_job();
    let keys = ["host_ns", "host_self_ns", "device_ops", "device_ns"];
    let mut expected = scope_figures(&report(&job, &[]), &keys);
    // Neither format has a place for a program's build scopes, or for time alive.
    expected.retain(|path, _| !["train/fused", "train/fetch"].contains(&&**path));
    for format in ["chrome", "xspace"] {
        let again = report(&scratch.export(&job, format, &[]), &[]);
        assert_eq!(scope_figures(&again, &keys), expected, "{format}");
    }
}

#[test]
fn no_nanosecond_is_lost_a_hundred_days_into_a_job() {
    const LATE_NS: i64 = 100 * 86_400_000_000_000 + 777_777_777;
    let (scratch, mut script) = (Scratch::new(), Script::new(None));
    script.launch(0, GPU, 1, ScopeId::ROOT);
    script.run("long", 1, 1, 1_234_567_890_123_457);
    script.run("late", 1, LATE_NS, 1);
    assert_same_totals(&scratch.save("in.kscope", &script.finish(LATE_NS + 1)), &[]);
}

#[test]
#[ignore = "needs the recordings in ../shared/traces"]
fn the_device_totals_of_real_recordings_survive() {
    for name in [
        "b200_eager",
        "h100_bert_memory",
        "nsys_2gpu_after",
        "rocm_mi250",
        "xspace_jax_cpu",
        "xspace_tf_gpu",
    ] {
        assert_same_totals(&shared_traces().join(name), &[]);
    }
}
