//! The examples, unchanged, through real cudarc on the fake driver. Each fake kernel takes 20 µs.

use std::path::Path;
use std::process::{Command, Output};

use kernscope_cuda_support::Fakes;
use kernscope_model::join::{Job, Options};
use kernscope_trace::file::TraceFile;

const LAYERS: &str = env!("CARGO_BIN_EXE_layers");
const TIMING: &str = env!("CARGO_BIN_EXE_timing");
const GRAPH: &str = env!("CARGO_BIN_EXE_graph");
const MATMUL: &str = env!("CARGO_BIN_EXE_matmul");

fn run(fakes: &Fakes, example: &str, folder: &Path) -> (Output, String) {
    let output = fakes.apply(&mut Command::new(example)).current_dir(folder).output().unwrap();
    let text =
        [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes)).concat();
    (output, text)
}

fn lines_of(example: &str, folder: &Path) -> Vec<String> {
    let (output, text) = run(&Fakes::new(), example, folder);
    assert!(output.status.success(), "{text}");
    text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
}

#[test]
fn layers_puts_each_kernel_and_copy_under_its_function() {
    let folder = tempfile::tempdir().unwrap();
    assert_eq!(lines_of(LAYERS, folder.path()), ["Now run: kernscope report layers.kscope"]);
    let trace = TraceFile(folder.path().join("layers.kscope"));
    let process = Job::read(&[&trace], &Options::default()).unwrap().processes.remove(0);
    let count = |path: &str, name| {
        let named = process.ops().filter(|op| op.name() == name);
        named.filter(|op| process.scopes.path(op.scope()).join("/") == path).count()
    };
    assert_eq!(count("infer/load", "Memcpy HtoD"), 4);
    assert_eq!(count("infer/forward/layer[0]/linear", "affine"), 4);
    assert_eq!(count("infer/forward/layer[2]/activation", "relu"), 4);
    assert_eq!(process.ops().count(), 4 * 7);
}

#[test]
fn timing_measures_in_both_modes() {
    let lines = lines_of(TIMING, Path::new("."));
    assert!(lines[0].starts_with("events: "), "{lines:?}");
    assert_eq!(lines[1], "cupti: 120µs in 6 kernels");
    assert_eq!(lines[7], "forward/layer[2]/activation relu median 20µs, spread 0ns");
}

#[test]
fn under_nsight_timing_gives_events_and_says_why_no_more() {
    let nsys =
        Fakes::new().env("NSYS_PROFILING_SESSION_ID", "1").env("CUDA_INJECTION64_PATH", "tool.so");
    let (output, text) = run(&nsys, TIMING, Path::new("."));
    assert_eq!(output.status.code(), Some(1));
    assert!(text.starts_with("events: ") && text.contains("Nsight Systems is attached"), "{text}");
}

#[test]
fn graph_keeps_the_names_from_its_capture() {
    let lines = lines_of(GRAPH, Path::new("."));
    assert_eq!(lines.len(), 6);
    assert_eq!(lines[0], "decode/forward/layer[0]/linear affine 20µs");
    assert_eq!(lines[5], "decode/forward/layer[2]/activation relu 20µs");
}

#[test]
fn matmul_benchmarks_each_version_with_a_cold_cache_and_nvml() {
    let output = Fakes::new().apply(&mut Command::new(MATMUL)).arg("--no-verify").output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success(), "{text}");
    for (line, version) in text.lines().skip(1).zip(["naive", "tiled", "blocked"]) {
        let line = line.split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(line.starts_with(&format!("{version} 20.00 µs ")), "{text}");
        assert!(
            line.contains(" 0 cold 107 TFLOP/s 629 GB/s ") && line.ends_with("cupti"),
            "{text}"
        );
    }
    assert!(
        text.contains("The GPU ran at 210 MHz.") && text.contains("blocked is as fast as tiled")
    );
}

#[test]
fn matmul_notices_that_the_fake_gpu_computes_nothing() {
    let (output, text) = run(&Fakes::new(), MATMUL, Path::new("."));
    assert_eq!(
        (output.status.code(), &*text),
        (Some(1), "error: naive computes a wrong product\n")
    );
}

#[test]
#[ignore = "needs NVRTC 11.8"]
fn the_matmul_ptx_is_what_nvrtc_makes_of_its_source() {
    let ptx = cudarc::nvrtc::compile_ptx(include_str!("../src/matmul.cu")).unwrap().to_src();
    let fresh = Path::new(env!("CARGO_TARGET_TMPDIR")).join("matmul.ptx");
    std::fs::write(&fresh, &ptx).unwrap();
    assert!(ptx == include_str!("../src/matmul.ptx"), "copy {} to src", fresh.display());
}

#[test]
fn without_a_gpu_each_says_so_and_exits() {
    // The second is a machine with no driver, or one whose GPUs are hidden.
    let machines = [
        Fakes::new().set("devices", 0),
        Fakes::new().without("LD_LIBRARY_PATH").env("CUDA_VISIBLE_DEVICES", ""),
    ];
    for (machine, example) in
        machines.iter().flat_map(|m| [LAYERS, TIMING, GRAPH, MATMUL].map(|e| (m, e)))
    {
        let (output, text) = run(machine, example, Path::new("."));
        assert_eq!(output.status.code(), Some(1), "{text}");
        assert!(text.starts_with("error: this example needs an NVIDIA GPU, and "), "{text}");
    }
}
