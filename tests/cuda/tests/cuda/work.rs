//! Work that is declared while a graph is built counts once for each replay.

use std::cell::Cell;

use kernscope::cuda::{Detach, Options};
use kernscope::program::Builder;
use kernscope::{measure, range};
use kernscope_cuda_support::{Fakes, Gpu, Graph, Stream};

use crate::trace::{Trace, record};

/// `PATH FLOPS` for each scope that has any, sorted.
fn flops(trace: &Trace) -> Vec<String> {
    let scopes = trace.process.scopes.nodes().zip(trace.process.scope_work()).skip(1);
    let mut lines: Vec<_> = scopes
        .filter_map(|(node, work)| {
            Some(format!(
                "{} {}",
                trace.process.scopes.path(node).join("/"),
                work.total.amounts[0]?
            ))
        })
        .collect();
    lines.sort();
    lines
}

/// Captures two calls of `mlp`, each with two kernels.
fn build(stream: Stream, flops: u64) -> Graph {
    let _setup = range!("setup");
    stream.capture(|| {
        for _ in 0..2 {
            let _mlp = range!("mlp", flops = flops);
            stream.run("gemm", 700);
            let _act = range!("act", flops = 1);
            stream.run("gelu", 30);
        }
    })
}

fn replay(stream: Stream, executable: Graph) {
    let _decode = range!("decode");
    stream.replay(executable);
}

#[test]
fn work_counts_for_each_replay_and_not_for_the_capture() {
    Fakes::new().run(|| {
        let stream = Gpu::open(0).stream();
        let trace = record(|| {
            let executable = build(stream, 100).duplicate().instantiate();
            (0..3).for_each(|_| replay(stream, executable));
            assert!(executable.update(build(stream, 1000)));
            replay(stream, executable);
        });
        assert_eq!(flops(&trace), ["decode 2600", "decode/mlp 2600", "decode/mlp/act 8"]);
    });
}

#[test]
fn a_range_around_the_capture_and_one_that_launches_nothing_keep_their_work() {
    Fakes::new().run(|| {
        let stream = Gpu::open(0).stream();
        let trace = record(|| {
            let _around = range!("around", flops = 5);
            let graph = stream.capture(|| {
                drop(range!("on the host", flops = 7));
                stream.run("gemm", 700);
            });
            let executable = graph.instantiate();
            (0..3).for_each(|_| stream.replay(executable));
        });
        assert_eq!(flops(&trace), ["around 5", "around/on the host 7"]);
    });
}

#[test]
fn each_copy_of_a_child_graph_counts() {
    Fakes::new().run(|| {
        let stream = Gpu::open(0).stream();
        let trace = record(|| {
            let (child, parent) = (build(stream, 100), Graph::empty());
            (0..3).for_each(|_| parent.embed(child));
            let _layer = range!("layer", flops = 1_000_000);
            parent.embed(child);
            drop(_layer);
            replay(stream, parent.instantiate());
        });
        let found = flops(&trace);
        assert_eq!(found[..3], ["decode 1000600", "decode/layer 1000000", "decode/layer/mlp 200"]);
        assert!(found.iter().all(|line| line.starts_with("decode")), "{found:?}");
    });
}

#[test]
fn a_programs_work_moves_to_the_graph_that_captures_its_runs() {
    Fakes::new().run(|| {
        let stream = Gpu::open(0).stream();
        let mut builder = Builder::new("forward");
        let op = {
            let _dot = range!("dot", flops = 50);
            builder.op("dot")
        };
        let program = builder.finish();
        let trace = record(|| {
            let graph = stream.capture(|| {
                for _ in 0..2 {
                    let _running = program.run(op);
                    stream.run("gemm", 700);
                    stream.run("split_k", 70);
                }
            });
            let executable = graph.instantiate();
            (0..3).for_each(|_| replay(stream, executable));
        });
        assert_eq!(flops(&trace), ["decode 300", "decode/dot 300"]);
    });
}

#[test]
fn a_graph_that_was_built_before_measure_has_its_work_and_stops_listening() {
    Fakes::new().run(|| {
        Options::new().detach(Detach::Never).apply();
        let _profiler = kernscope::init();
        let stream = Gpu::open(0).stream();
        let executable = build(stream, 730).instantiate();
        let evaluated = Cell::new(0);
        drop(range!("later", items = evaluated.replace(1)));
        assert_eq!(evaluated.get(), 0);

        let measured = measure(|| (0..2).for_each(|_| replay(stream, executable))).unwrap();
        assert_eq!(measured.work().flops, Some(4 * 730));
        assert_eq!(measured.rates().to_string(), "1.00 GFLOP/s");
    });
}
