//! The hook in `cuInit`, on the fake libraries and on NVIDIA's.

use std::ffi::OsString;

use kernscope::range;
use kernscope_cuda_support::{Fakes, Gpu, call, calls, fake_driver_folder};
use kernscope_test_support::tool;

use crate::support::{Run, assert_whole, by_scope, compile, this_test};

#[test]
fn cuda_is_left_alone_until_the_program_initialises_it_and_then_its_work_is_attributed() {
    let mut program = this_test(|| {
        let _train = range!("train");
        assert_eq!(calls("cuInit"), 0);
        let stream = Gpu::open(0).stream();
        stream.run("gemm", 5_000);
        let measured = kernscope::measure(|| stream.run("relu", 2_000)).unwrap();
        assert_eq!(measured.total().unwrap().as_nanos(), 2_000);
        // The program exits without waiting for this one.
        stream.run("gemm", 5_000);
    });
    let report = Run::ok(&[], Fakes::new().apply(&mut program)).report();
    assert_whole(&report);
    assert_eq!(by_scope(&report, "device_ns"), ["train=12000"]);
    assert_eq!(report["devices"][0]["name"], "Fake GPU 0");
}

#[test]
fn a_program_that_calls_init_initialises_cuda_through_its_own_copy() {
    let mut program = this_test(|| {
        let _profiler = kernscope::init();
        let _train = range!("train");
        Gpu::open(0).stream().run("gemm", 5_000);
    });
    let report = Run::ok(&[], Fakes::new().apply(&mut program)).report();
    assert_whole(&report);
    assert_eq!(by_scope(&report, "device_ns"), ["train=5000"]);
}

#[test]
fn cupti_is_not_called_again_after_the_driver_has_found_no_device() {
    let mut program = this_test(|| {
        assert_eq!(call("cuInit", &[0]), 100);
        let stream = kernscope::host::Stream::new("fallback");
        let measured = kernscope::measure(|| stream.launch("on_the_cpu", || {})).unwrap();
        assert_eq!(measured.kernels().len(), 1);
    });
    let run = Run::ok(&[], Fakes::new().set("devices", 0).apply(&mut program));
    assert_whole(&run.report());
    assert!(run.output.contains("The CUDA driver sees no GPU"));
}

#[test]
fn a_refusal_by_cupti_is_explained_and_the_program_carries_on() {
    let mut program = this_test(|| Gpu::open(0).stream().run("gemm", 5_000));
    for (code, reason) in [(15, "too old for this CUPTI"), (39, "held by another tool, such as")] {
        let run = Run::ok(&[], Fakes::new().set("subscribe_error", code).apply(&mut program));
        assert!(run.output.contains(reason), "{code}");
        assert_eq!(run.report()["verdict"], "inconclusive");
    }
}

#[test]
fn another_profiler_that_takes_the_records_is_named_as_the_cause() {
    let mut program = this_test(|| {
        let stream = Gpu::open(0).stream();
        stream.run("before", 1_000);
        call("fake_take_buffers", &[]);
        stream.run("after", 1_000);
        stream.synchronize();
    });
    let report = Run::ok(&[], Fakes::new().apply(&mut program)).report();
    let notes = report["notes"].to_string();
    assert!(notes.contains("such as torch.profiler, has taken them"), "{notes}");
    assert!(!notes.contains("The device was still busy"), "{notes}");
    assert_eq!(report["verdict"], "inconclusive");
}

#[test]
#[ignore = "needs a C compiler and NVTX's headers"]
fn a_c_programs_kernels_land_on_its_nvtx_ranges_and_on_xlas_ops() {
    let folder = tempfile::tempdir().unwrap();
    let mut program = compile("cuda", &folder, &[fake_driver_folder().join("libcuda.so.1")]);
    let report = Run::ok(&[], Fakes::new().apply(&mut program)).report();
    assert_whole(&report);
    assert_eq!(
        by_scope(&report, "device_self_ops"),
        [
            "infer/jit(f)/decoder=3",
            "infer/jit(f)/encoder/attention=3",
            "load=1",
            "solve=3",
            "solve/smooth=3"
        ]
    );
    assert_eq!(report["attribution"]["program"]["ops"], 6);
}

#[test]
#[ignore = "needs a C compiler, and NVIDIA's driver library and CUPTIs"]
fn the_real_driver_calls_the_hook_with_no_device_and_the_program_carries_on() {
    let (folder, tools) = (tempfile::tempdir().unwrap(), tool("KERNSCOPE_TEST_CUDA"));
    let driver = tools.join("cuda-driver/cuda-compat");
    let mut program = compile("cuda", &folder, &[OsString::from(driver.join("libcuda.so.1"))]);
    program.env("LD_LIBRARY_PATH", &driver).env("CUDA_VISIBLE_DEVICES", "");
    for cupti in
        ["12.9/nvidia/cuda_cupti", "13.0/nvidia/cu13", "13.2/nvidia/cu13", "13.5/nvidia/cu13"]
    {
        program.env("KERNSCOPE_CUPTI_PATH", tools.join(format!("cupti-{cupti}/lib")));
        let run = Run::ok(&[], &program);
        assert!(run.output.contains("cuInit failed with 100"), "{cupti}");
        // The program makes no NVTX call before that, so only the hook can have started a trace.
        let report = run.report();
        assert_whole(&report);
        let backends = report["processes"][0]["backends"].as_array().unwrap();
        assert!(backends.iter().any(|backend| backend["source"] == "cupti"), "{cupti}");
        assert!(!run.output.contains("CUPTI error"), "{cupti}");
    }
}
