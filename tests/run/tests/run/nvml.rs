//! `run --nvml`, on the fake libraries.

use kernscope::range;
use kernscope_cuda_support::{Fakes, Gpu, calls, set_clock};

use crate::support::{Run, this_test};

#[test]
fn a_program_on_a_throttled_gpu_gets_a_finding_that_names_its_scope() {
    let mut program = this_test(|| {
        let stream = Gpu::open(0).stream();
        let power_cap = 0x4;
        set_clock(0, 705, power_cap);
        let _train = range!("train");
        // Memory is the last reading of each sample.
        while calls("nvmlDeviceGetMemoryInfo_v2") < 5 {
            stream.run("gemm", 20_000_000);
            stream.synchronize();
        }
    });
    let report = Run::ok(&["--nvml"], Fakes::new().apply(&mut program)).report();
    let mut findings = report["findings"].as_array().unwrap().iter();
    let finding = findings.find(|finding| finding["rule"] == "throttled").expect("no finding");
    let message = finding["message"].as_str().unwrap();
    for words in ["by the power limit", "705 MHz, from a rated 1410 MHz", "`train`"] {
        assert!(message.contains(words), "{message}");
    }
}
