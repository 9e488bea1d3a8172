//! Traces that earlier releases stored. Never change a fixture, or what is expected of it.

use std::path::Path;

use crate::common::*;

#[test]
fn the_example_trace_of_format_1_reads_whole() {
    let report =
        report(&Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/v1-transformer.kscope"));
    assert_eq!((&report["complete"], &report["lost"]), (&true.into(), &serde_json::json!({})));
    assert_eq!(report["totals"]["kernels"], 120);
    assert_eq!(report["attribution"]["launch"]["sum_ns"], 97_709_181);
    assert_eq!(column(&report, "calls").values().sum::<u64>(), 70);
    assert_eq!(column(&report, "device_self_ops")["forward/layer[1]/attention"], 20);
    assert_eq!(column(&report, "host_ns")["forward"], 107_630_281);
}
