//! The OpenCL layer, on PoCL.

use crate::support::{Run, assert_whole, by_scope, compile};

#[test]
#[ignore = "needs a C compiler, OpenCL's headers and PoCL"]
fn an_unmodified_programs_commands_are_timed_and_land_on_its_nvtx_ranges() {
    let folder = tempfile::tempdir().unwrap();
    let report = Run::ok(&[], &compile("opencl", &folder, &["-l:libOpenCL.so.1"])).report();
    assert_whole(&report);
    assert_eq!(by_scope(&report, "device_self_ops"), ["load=2", "read=2", "solve=3"]);
    assert_eq!(report["totals"]["untimed_ops"], 0);
    let kernel = &report["kernels"][0];
    assert_eq!((kernel["name"].as_str(), kernel["count"].as_u64()), (Some("twice"), Some(3)));
    assert_eq!(report["devices"][0]["source"], "opencl");
    assert_eq!(report["devices"][0]["streams"].as_array().unwrap().len(), 2);
}
