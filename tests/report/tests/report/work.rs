//! Work from the shapes in real recordings, against figures that were computed apart from kernscope.

use kernscope_test_support::{Value, cli, report, run, shared_traces};

fn rows<'a>(value: &'a Value, key: &str) -> impl Iterator<Item = &'a Value> {
    value[key].as_array().unwrap().iter()
}

#[test]
#[ignore = "needs ../shared/traces"]
fn the_work_of_real_traces_is_exact() {
    let expected = [
        ("h100_bert_memory", "matmul", false, [26, 8_029_194_240, 197_598]),
        ("h100_bert_memory", "attention", false, [4, 162_865_152, 37_408]),
        ("mi300_bert", "matmul", false, [26, 8_029_194_240, 174_130]),
        ("b200_eager", "matmul", false, [109, 235_838_453_760, 784_762]),
        ("diff_control", "matmul", false, [1776, 2_068_206_096_384, 83_103_000]),
        ("mi300_resnet", "convolution", false, [117, 210_546_524_160, 4_947_927]),
        ("mi300_resnet", "convolution", true, [60, 210_546_524_160, 5_436_966]),
    ];
    for same_trace in expected.chunk_by(|a, b| a.0 == b.0) {
        let report = report([shared_traces().join(same_trace[0].0)]);
        for &(trace, kind, backward, figures) in same_trace {
            let work = rows(&report, "work").find(|row| row["kind"] == kind).unwrap();
            let found = ["calls", "flops", "device_ns"].map(|key| {
                let all = || rows(work, "shapes");
                assert_eq!(work[key], all().filter_map(|row| row[key].as_u64()).sum::<u64>());
                let chosen = all().filter(|row| row["backward"] == backward);
                chosen.filter_map(|row| row[key].as_u64()).sum::<u64>()
            });
            assert_eq!(found, figures, "{trace} {kind}");
            assert_eq!(work["rates"]["roof"]["peak_source"], "table", "{trace}");
        }
    }
}

#[test]
#[ignore = "needs ../shared/traces"]
fn the_bandwidth_of_a_real_all_reduce_is_exact() {
    let trace = shared_traces().join("a100_nccl");
    let report = report([&trace]);
    let row = rows(&report, "collectives").find(|row| row["name"] == "all_reduce").unwrap();
    let figures = ["calls", "bytes", "device_ns"].map(|key| row[key].as_u64().unwrap());
    assert_eq!(figures, [15, 306_684_384, 46_762_159]);
    for key in ["algorithm_bytes_per_s", "bus_bytes_per_s"] {
        assert_eq!((row[key].as_f64().unwrap() / 1e6).round(), 6558.0);
    }
    assert!(run(cli().arg("report").arg(trace)).contains("6.56 GB/s"));
}

#[test]
#[ignore = "needs ../shared/traces"]
fn flags_give_the_peaks_of_a_device_that_is_not_known() {
    let trace = shared_traces().join("rocm_mi250");
    assert_eq!(report([&trace])["work"][0]["rates"]["roof"], Value::Null);
    let flags = ["--peak-flops", "f32=22.6T", "--peak-bandwidth", "1638G"];
    let given = report(flags.iter().map(AsRef::as_ref).chain([trace.as_os_str()]));
    assert_eq!(given["work"][0]["rates"]["roof"]["peak_source"], "flag");
}
