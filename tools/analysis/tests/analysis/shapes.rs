//! The work that follows from the arguments of PyTorch's operators.

use kernscope_analysis::Rule;
use kernscope_model::join::{Filter, Options};
use kernscope_trace::{Record, push_argument};
use serde_json::{Value, json};

use crate::trace::*;
use crate::work::a100;

/// Adds a run of an operator, in whose first microsecond to launch.
fn operator(trace: &mut Trace, path: &str, at: i64, arguments: &Value) {
    let mut packed = String::new();
    for (key, value) in arguments.as_object().unwrap() {
        push_argument(&mut packed, key, &value.as_str().map_or(value.to_string(), str::to_owned));
    }
    let arguments = Some(trace.string(&packed));
    trace.operator(path, at, at + 100 * US);
    let Some(Record::Operator(run)) = trace.records.last_mut() else { unreachable!() };
    run.arguments = arguments;
}

/// The recorded form of `arguments`: a list is a tensor's sizes, and anything else is a value.
fn recorded(element: &str, arguments: Value) -> Value {
    let each = |entry: &dyn Fn(&Value) -> Value| {
        Vec::from_iter(arguments.as_array().unwrap().iter().map(entry))
    };
    json!({
        "Input Dims": each(&|it| if it.is_array() { it.clone() } else { json!([]) }),
        "Input type": each(&|it| json!(if it.is_array() { element } else { "Scalar" })),
        "Concrete Inputs": each(&|it| json!(it.as_str().unwrap_or(""))),
    })
}

/// The FLOPs and bytes of one call in half precision, if it has a model.
fn work_of(name: &str, arguments: Value) -> Option<(u128, u128)> {
    let mut trace = Trace::new();
    operator(&mut trace, name, 0, &recorded("c10::Half", arguments));
    trace.report().work.first().map(|row| (row.flops, row.bytes.unwrap()))
}

/// `before`, and then empty arguments up to `value` at position `at`.
fn with(before: Value, at: usize, value: &str) -> Value {
    let mut all = before.as_array().unwrap().clone();
    all.resize(at, Value::Null);
    all.push(value.into());
    all.into()
}

#[test]
fn a_matmul_is_two_flops_a_product_and_its_bias_is_only_bytes() {
    assert_eq!(work_of("aten::mm", json!([[2, 3], [3, 5]])), Some((60, 62)));
    assert_eq!(work_of("aten::addmm", json!([[5], [2, 3], [3, 5], "1", "1"])), Some((60, 72)));
    assert_eq!(work_of("aten::bmm", json!([[7, 2, 3], [7, 3, 5]])), Some((420, 434)));
    assert_eq!(
        work_of("aten::baddbmm", json!([[7, 2, 5], [7, 2, 3], [7, 3, 5]])),
        Some((420, 574))
    );
    assert_eq!(work_of("aten::addbmm", json!([[2, 5], [7, 2, 3], [7, 3, 5]])), Some((420, 334)));
    assert_eq!(work_of("aten::mm", json!([[2.0, "3"], [3, 5]])), Some((60, 62)));
    assert_eq!(work_of("aten::mv", json!([[2, 3], [3]])), Some((12, 22)));
    assert_eq!(work_of("aten::_scaled_mm", with(json!([[2, 3], [3, 5]]), 6, "6")), Some((60, 82)));
}

#[test]
fn a_convolution_has_its_strides_groups_and_transposition() {
    let convolution = |x: Value, w: Value, rest: [&str; 6]| {
        let arguments = [vec![x, w, Value::Null], rest.map(Value::from).to_vec()].concat();
        work_of("aten::convolution", arguments.into())
    };
    // To 1×6×4×4.
    let strided = ["[2, 2]", "[1, 1]", "[1, 1]", "False", "[0, 0]", "2"];
    assert_eq!(convolution(json!([1, 4, 8, 8]), json!([6, 2, 3, 3]), strided), Some((3456, 920)));
    // To 1×6×4×4 too, with one entry for both axes.
    let dilated = ["[1]", "[0]", "[2]", "False", "[0]", "2"];
    assert_eq!(convolution(json!([1, 4, 8, 8]), json!([6, 2, 3, 3]), dilated), Some((3456, 920)));
    // The first one backward: to 1×4×8×8.
    let transposed = ["[2, 2]", "[1, 1]", "[1, 1]", "True", "[1, 1]", "2"];
    assert_eq!(
        convolution(json!([1, 6, 4, 4]), json!([6, 2, 3, 3]), transposed),
        Some((3456, 920))
    );

    let backward = |mask| {
        let tensors = with(json!([[1, 6, 4, 4], [1, 4, 8, 8], [6, 2, 3, 3]]), 7, "False");
        work_of("aten::convolution_backward", with(tensors, 10, mask))
    };
    assert_eq!(backward("[True, True, True]"), Some((6912, 1840)));
    assert_eq!(backward("[False, True, False]"), Some((3456, 920)));
}

#[test]
fn each_attention_has_its_layout_and_its_causal_flag() {
    // 8 heads share 2 of keys and values, with 10 queries and 20 keys: 2 × 8 × 10 × 20 × (4 + 6).
    let heads_second = [json!([1, 8, 10, 4]), json!([1, 2, 20, 4]), json!([1, 2, 20, 6])];
    let heads_third = [json!([1, 10, 8, 4]), json!([1, 20, 2, 4]), json!([1, 20, 2, 6])];
    for (name, tensors, forward, backward) in [
        ("aten::_scaled_dot_product_flash_attention", &heads_second, 4, 11),
        ("aten::_scaled_dot_product_efficient_attention", &heads_second, 6, 11),
        ("aten::_scaled_dot_product_cudnn_attention", &heads_second, 6, 14),
        ("aten::_scaled_dot_product_flash_attention_for_cpu", &heads_second, 4, 7),
        ("aten::_flash_attention_forward", &heads_third, 8, 11),
        ("flash_attn::_flash_attn_forward", &heads_third, 5, 11),
    ] {
        assert_eq!(
            work_of(name, with(json!(tensors), forward, "False")),
            Some((32_000, 2400)),
            "{name}"
        );
        assert_eq!(
            work_of(name, with(json!(tensors), forward, "True")),
            Some((16_000, 2400)),
            "{name}"
        );
        let name = format!("{}_backward", name.trim_end_matches("_forward"));
        let tensors = json!([&tensors[..1], &tensors[..]].concat());
        assert_eq!(work_of(&name, with(tensors, backward, "True")), Some((40_000, 4800)), "{name}");
    }
}

#[test]
fn arguments_that_do_not_determine_the_work_give_no_model() {
    let (q, huge) = (json!([1, 64, 8, 4]), 1_u64 << 40);
    for (name, arguments) in [
        ("aten::mm", json!([[2, 3], [4, 5]])),
        ("aten::mm", json!([[huge, huge], [huge, huge]])),
        ("aten::mm", json!([[2, -3], [-3, 5]])),
        ("aten::mm", json!([])),
        ("aten::convolution", json!([[1, 4, 8, 8], [6, 4, 3, 3]])),
        ("aten::convolution", json!([[1, 4, 8], [6, 4, 3], null, "[0]", "[0]", "[1]", "False"])),
        (
            "aten::_flash_attention_forward",
            with(json!([[64, 8, 4], [64, 8, 4], [64, 8, 4]]), 8, "True"),
        ),
        ("flash_attn::_flash_attn_forward", json!([q, q, q, "0.", "1.", "True", "16"])),
    ] {
        assert_eq!(work_of(name, arguments.clone()), None, "{name} {arguments}");
    }
}

#[test]
fn nested_operators_count_once_and_their_time_is_the_union_of_their_kernels() {
    let (mut trace, outer) = (a100(), "aten::_scaled_dot_product_flash_attention");
    let tensors = |sizes| json!([sizes, sizes, sizes]);
    operator(
        &mut trace,
        outer,
        0,
        &recorded("c10::Half", with(tensors([1, 8, 10, 4]), 4, "False")),
    );
    let inner = recorded("c10::Half", with(tensors([1, 10, 8, 4]), 8, "False"));
    operator(&mut trace, &format!("{outer}/aten::_flash_attention_forward"), 0, &inner);
    trace.kernel("", "flash", 0, MS, 300);
    trace.stream = 1;
    trace.kernel("", "combine", 10 * US, MS + 200, 200);
    trace.kernel("", "outside", 200 * US, 2 * MS, 500);
    let report = trace.report();
    let [row] = &report.work[..] else { panic!("{:?}", report.work) };
    assert_eq!((row.calls, row.flops, row.device_ns), (1, 12_800, 400));
    assert_eq!(report.modelled_device_ns, 500);
}

#[test]
fn shapes_have_their_own_roofs_and_a_call_without_a_time_is_in_no_rate() {
    let mut trace = a100();
    let mut matmul = |at, size: u64, kernel, duration| {
        operator(
            &mut trace,
            "mlp/aten::mm",
            at,
            &recorded("float", json!([[size, size], [size, size]])),
        );
        let op = trace.prompt("mlp", kernel, at, duration);
        op.time = op.time.filter(|_| duration > 0);
    };
    matmul(0, 1000, "ampere_sgemm", 10 * MS);
    matmul(10 * MS, 2000, "sm80_xmma_gemm_tf32f32", MS);
    matmul(11 * MS, 2000, "untimed", 0);
    let report = trace.report();
    let kind = &report.work[0];
    assert_eq!((kind.calls, kind.flops), (3, 34_000_000_000));
    assert_eq!(kind.rates.unwrap().flops_per_s, Some(18e9 * 1e9 / 11e6));
    let peaks: Vec<_> = kind.shapes.iter().map(|row| Some(row.rates?.roof?.peak_per_s)).collect();
    assert_eq!(peaks, [Some(19.5e12), Some(156e12), None]);
    let finding = report.findings.iter().find(|finding| finding.rule == Rule::BelowRoof).unwrap();
    assert!(finding.message.contains("aten::mm 1000×1000 @ 1000×1000"), "{finding:?}");

    let until = Some(std::time::Duration::from_millis(10));
    assert_eq!(trace.filtered(Filter { until, ..Filter::default() }).work[0].calls, 1);
}

#[test]
fn a_collective_takes_the_shortest_ranks_time_and_its_bus_factor() {
    let rank = |rank: u32, name: &str, times: [i64; 2]| {
        let mut trace = Trace::rank(rank);
        let arguments = json!({"Collective name": name, "In msg nelems": 125, "Out msg nelems": 500,
            "Group size": 4, "dtype": "BFloat16", "Process Group Name": "0"});
        for (at, time) in [0, MS].into_iter().zip(times) {
            operator(&mut trace, "record_param_comms", at, &arguments);
            trace.prompt("", "ncclDevKernel_Generic", at, time);
        }
        trace
    };
    let bandwidths = |ranks: &[Trace]| {
        let row = report_of(ranks, &Options::default()).collectives.remove(0);
        (
            row.name,
            row.calls,
            [row.algorithm_bytes_per_s, row.bus_bytes_per_s],
            row.includes_waiting,
        )
    };
    let times = [[500, 9000], [9000, 500], [9000, 9000], [9000, 9000]];
    let job: Vec<_> =
        (0..).zip(times).map(|(at, times)| rank(at, "_allgather_base", times)).collect();
    assert_eq!(bandwidths(&job), ("all_gather", 2, [2e9, 1.5e9], false));
    assert_eq!(
        bandwidths(&[rank(0, "allreduce", [1000; 2])]),
        ("all_reduce", 2, [1e9, 1.5e9], true)
    );
    assert_eq!(bandwidths(&[rank(0, "_reduce_scatter_base", [1000; 2])]).2, [1e9, 0.75e9]);
    assert_eq!(bandwidths(&[rank(0, "broadcast", [1000; 2])]).2, [1e9, 1e9]);
}
