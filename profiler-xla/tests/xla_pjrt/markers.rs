//! Markers on the real CPU plugin.

use kernscope::program::Place;
use kernscope::{measure, range};
use kernscope_model::join::JoinedOp;
use kernscope_xla::Marker;

use crate::cpu::{example, scope};
use crate::graph::Graph;
use crate::pjrt::Client;
use crate::support::{assert_no_overlap, client, cpu_plugin, envelopes, path, record, timed, turn};

fn marking_client(devices: u8) -> Client {
    cpu_plugin().enable_markers().unwrap();
    client(cpu_plugin(), devices)
}

/// `x * x + x * x`, with the product in `outer/inner` and the sum in `outer`.
fn nested(size: usize) -> String {
    let mut graph = Graph::new("nested", true);
    let x = graph.parameter([size, size]);
    let _outer = range!("outer");
    let result = graph.timed(&x, |graph, x| {
        let product = {
            let _inner = range!("inner");
            graph.timed(x, |graph, x| graph.dot(x, x))
        };
        graph.add(&product, &product)
    });
    graph.finish(&result)
}

#[test]
#[ignore = "needs XLA's CPU plugin"]
fn the_layer_with_eight_times_the_work_is_clearly_the_larger() {
    let (text, report) = example(&["--markers"]);
    let kernels = report["kernels"].as_array().unwrap();
    // Medians of 20 runs, which a busy machine moves little.
    let [small, large] = ["layer[0]", "layer[1]"].map(|layer| {
        let name = format!("forward: mlp/{layer}");
        let kernel = kernels.iter().find(|kernel| kernel["name"] == *name).unwrap();
        assert_eq!(kernel["count"], 20);
        assert_eq!(kernel["sum_ns"], scope(&report, &["infer", "mlp", layer])["device_ns"]);
        kernel["median_ns"].as_u64().unwrap()
    });
    assert!(large > 2 * small, "{text}");
}

#[test]
#[ignore = "needs XLA's CPU plugin"]
fn a_product_that_xla_hands_to_its_thread_pool_keeps_its_time() {
    const SIZE: usize = 768;
    let _turn = turn();
    let mut graph = Graph::new("pooled", true);
    let x = graph.parameter([SIZE, SIZE]);
    let product = {
        let _range = range!("weight_grad");
        graph.timed(&x, |graph, x| graph.dot(x, x))
    };
    // With its left side transposed, the product's thunk returns before its work has ended.
    let program = graph.finish(&product).replace("[1] x [0]", "[0] x [0]");
    let client = marking_client(1);
    let executable = client.compile(&program).unwrap();
    let input = [client.upload(0, &vec![0.5; SIZE * SIZE], [SIZE, SIZE]).unwrap()];
    let trace = record(|| {
        for _ in 0..5 {
            executable.run(&[&input]).unwrap()[0].download().unwrap();
        }
    });
    let share = |(piece, whole): (JoinedOp<'_>, JoinedOp<'_>)| {
        assert_eq!(path(&trace, piece), "weight_grad");
        piece.duration_ns().unwrap() as f64 / whole.duration_ns().unwrap() as f64
    };
    // A busy machine can delay the start of any one execution.
    let shares: Vec<_> = timed(&trace).into_iter().zip(envelopes(&trace)).map(share).collect();
    assert!(shares.len() == 5 && shares.iter().any(|&share| share > 0.8), "{shares:?}");
}

#[test]
#[ignore = "needs XLA's CPU plugin"]
fn queued_executions_are_cut_into_pieces_that_lie_within_them_on_each_device() {
    let _turn = turn();
    let client = marking_client(2);
    let cached = client.compile(&nested(256)).unwrap().serialize().unwrap();
    let executable = client.load(&cached).unwrap();
    let inputs = [0, 1].map(|at| [client.upload(at, &vec![0.5; 256 * 256], [256, 256]).unwrap()]);
    let trace = record(|| {
        let run = |i| {
            let _range = range!("run", index = i);
            executable.run(&[&inputs[0], &inputs[1]]).unwrap()
        };
        for outputs in [0, 1, 2].map(run) {
            assert_eq!(outputs[1].download().unwrap(), vec![128.0; 256 * 256]);
        }
    });
    assert_eq!(envelopes(&trace).len(), 6);
    for whole in envelopes(&trace) {
        let mut pieces = timed(&trace);
        pieces
            .retain(|op| (op.device(), op.correlation()) == (whole.device(), whole.correlation()));
        let run = path(&trace, whole);
        let paths: Vec<_> = pieces.iter().map(|&op| path(&trace, op)).collect();
        assert_eq!(paths, ["outer", "outer/inner", "outer"].map(|built| format!("{run}/{built}")));
        assert_no_overlap(&pieces);
        assert!(pieces[2].end_ns() <= whole.end_ns());
    }
}

#[test]
#[ignore = "needs XLA's CPU plugin"]
fn a_marked_program_runs_the_same_when_nothing_listens_and_measure_sees_its_scopes() {
    let _turn = turn();
    let client = marking_client(1);
    let executable = client.compile(&nested(2)).unwrap();
    let input = [client.upload(0, &[1.0, 2.0, 3.0, 4.0], [2, 2]).unwrap()];
    let run = || executable.run(&[&input]).unwrap()[0].download().unwrap();
    assert_eq!(run(), [14.0, 20.0, 30.0, 44.0]);
    let measured = measure(run).unwrap();
    let scopes: Vec<_> = measured.kernels().iter().map(|kernel| kernel.scope.as_str()).collect();
    assert_eq!(scopes, ["outer", "outer/inner", "outer"]);
}

#[test]
#[ignore = "needs XLA's CPU plugin"]
fn markers_take_several_values_and_work_in_a_loop() {
    let _turn = turn();
    let marker = Marker::new(&Place::new(["step"], "loop.rs", 1));
    let (matrix, count) = ("tensor<1x2xf32>", "tensor<i32>");
    let program = format!(
        "module @looping {{ func.func @main(%arg0: {matrix}) -> {matrix} {{
           %zero = stablehlo.constant dense<0> : {count}
           %out:2 = stablehlo.while(%i = %zero, %x = %arg0) : {count}, {matrix}
           cond {{
             %end = stablehlo.constant dense<3> : {count}
             %more = stablehlo.compare LT, %i, %end : ({count}, {count}) -> tensor<i1>
             stablehlo.return %more : tensor<i1>
           }} do {{
             %in:2 = {}
             %one = stablehlo.constant dense<1> : {count}
             %next = stablehlo.add %in#0, %one : {count}
             %twice = stablehlo.add %in#1, %in#1 : {matrix}
             %done:2 = {}
             stablehlo.return %done#0, %done#1 : {count}, {matrix}
           }}
           return %out#1 : {matrix}
         }} }}",
        marker.begin(&[("%i", count), ("%x", matrix)]),
        marker.end(&[("%next", count), ("%twice", matrix)]),
    );
    let client = marking_client(1);
    let executable = client.compile(&program).unwrap();
    let input = [client.upload(0, &[1.0, 2.0], [1, 2]).unwrap()];
    let measured = measure(|| executable.run(&[&input]).unwrap()[0].download().unwrap()).unwrap();
    let scopes: Vec<_> = measured.kernels().iter().map(|kernel| kernel.scope.as_str()).collect();
    assert_eq!(scopes, ["step", "", "step", "", "step"]);
    assert_eq!(measured.into_value(), [8.0, 16.0]);
}

#[test]
#[ignore = "needs XLA's CPU plugin"]
fn a_marker_that_would_return_garbage_fails_the_execution() {
    let _turn = turn();
    let client = marking_client(1);
    let unaliased = nested(2).replace("output_operand_aliases", "ignored");
    let executable = client.compile(&unaliased).unwrap();
    let input = [client.upload(0, &[1.0; 4], [2, 2]).unwrap()];
    let error = executable.run(&[&input]).and_then(|outputs| outputs[0].download()).unwrap_err();
    assert!(error.contains("alias its operand"), "{error}");
}
