//! A replayed kernel's path is its launch's scope, and then the scope that its node was built in.

use std::sync::Barrier;
use std::thread;

use kernscope::cuda::{Detach, Options};
use kernscope::{Name, range};
use kernscope_cuda_support::{
    Fakes, Fate, Gpu, Graph, Kernel, Stream, release_held, through_runtime,
};

use crate::heap;
use crate::trace::{kernels, record};

const FALLBACK_NOTE: &str = "built before kernscope subscribed";

/// Captures two kernels under `name`, inside a scope that must not show.
fn build(stream: Stream, name: &str) -> Graph {
    let _setup = range!("setup");
    stream.capture(|| {
        let _block = range!(Name::new(name));
        stream.run("gemm", 700);
        let _act = range!("act");
        stream.run("gelu", 30);
    })
}

fn replay(stream: Stream, executable: Graph) {
    let _decode = range!("decode");
    stream.replay(executable);
}

fn named(path: &str) -> [String; 2] {
    [format!("program /decode/{path} gemm 700"), format!("program /decode/{path}/act gelu 30")]
}

fn keep_names() -> impl Sized {
    Options::new().detach(Detach::Never).apply();
    kernscope::init()
}

#[test]
fn replays_keep_the_scopes_of_the_capture() {
    Fakes::new().set("nested_ids", 1).run(|| {
        let stream = Gpu::open(0).stream();
        let trace = record(|| {
            let executable = build(stream, "mlp").instantiate();
            replay(stream, executable);
            let _decode = range!("decode");
            through_runtime("cudaGraphLaunch_v10000", || stream.replay(executable));
        });
        assert_eq!(trace.ops(), [named("mlp"), named("mlp")].concat());
        assert_eq!(trace.calls()[..2], ["cuLaunchKernel Kernel Captured"; 2]);
        assert_eq!((trace.pending(), trace.has_note(FALLBACK_NOTE)), (0, false));
    });
}

#[test]
fn names_survive_clones_and_the_end_of_every_original() {
    Fakes::new().run(|| {
        let stream = Gpu::open(0).stream();
        let trace = record(|| {
            let graph = build(stream, "mlp");
            let _elsewhere = range!("elsewhere");
            let clone = graph.duplicate();
            graph.destroy();
            let executable = clone.instantiate();
            clone.destroy();
            drop(_elsewhere);
            // The records come only after the executable has gone.
            stream.launch(Kernel::new("gate", 1, Fate::Held));
            replay(stream, executable);
            executable.destroy_executable();
            release_held();
        });
        assert_eq!(trace.ops()[1..], named("mlp"));
    });
}

#[test]
fn an_update_renames_later_launches_and_not_those_in_flight() {
    Fakes::new().run(|| {
        let stream = Gpu::open(0).stream();
        let trace = record(|| {
            let executable = build(stream, "old").duplicate().instantiate();
            stream.launch(Kernel::new("gate", 1, Fate::Held));
            replay(stream, executable);
            assert!(executable.update(build(stream, "new")));
            replay(stream, executable);
            assert!(!executable.update(Graph::empty()));
            replay(stream, executable);
            release_held();
        });
        assert_eq!(trace.ops()[1..], [named("old"), named("new"), named("new")].concat());
    });
}

#[test]
fn a_child_graph_lies_under_the_scope_that_added_it() {
    Fakes::new().run(|| {
        let stream = Gpu::open(0).stream();
        let model = |child: Graph| {
            let parent = Graph::empty();
            for layer in 0..2 {
                let _layer = range!("layer", index = layer);
                parent.embed(child);
            }
            parent
        };
        let trace = record(|| {
            let executable = model(build(stream, "mlp")).instantiate();
            replay(stream, executable);
            assert!(executable.update(model(build(stream, "moe"))));
            replay(stream, executable);
        });
        let paths = ["layer[0]/mlp", "layer[1]/mlp", "layer[0]/moe", "layer[1]/moe"];
        assert_eq!(trace.ops(), paths.map(named).concat());
    });
}

#[test]
fn a_graph_launched_inside_a_capture_becomes_its_child() {
    Fakes::new().run(|| {
        let stream = Gpu::open(0).stream();
        let trace = record(|| {
            let inner = build(stream, "mlp").instantiate();
            let outer = stream.capture(|| {
                let _outer = range!("outer");
                stream.replay(inner);
            });
            replay(stream, outer.instantiate());
        });
        assert_eq!(trace.ops(), named("outer/mlp"));
        assert_eq!(
            trace.calls()[2..],
            ["cuGraphLaunch Program Captured", "cuGraphLaunch Program Done"]
        );
    });
}

#[test]
fn a_graph_from_before_the_capture_falls_back_and_the_report_says_so() {
    Fakes::new().run(|| {
        let stream = Gpu::open(0).stream();
        let graph = build(stream, "mlp");
        let early = graph.instantiate();
        let trace = record(|| {
            replay(stream, early);
            let late = {
                let _wrong = range!("wrong");
                graph.instantiate()
            };
            replay(stream, late);
        });
        assert_eq!(trace.ops(), ["launch /decode gemm 700", "launch /decode gelu 30"].repeat(2));
        assert!(trace.has_note(FALLBACK_NOTE));
    });
}

#[test]
fn init_can_keep_the_names_of_graphs_from_before_the_capture() {
    let check = || {
        let stream = Gpu::open(0).stream();
        let executable = build(stream, "mlp").instantiate();
        assert_eq!(kernscope_cuda_support::calls("cuptiActivityEnable"), 0);
        for _ in 0..2 {
            let trace = record(|| replay(stream, executable));
            assert_eq!(
                (trace.ops(), trace.has_note(FALLBACK_NOTE)),
                (named("mlp").to_vec(), false)
            );
        }
    };
    Fakes::new().run(|| {
        let _profiler = keep_names();
        check();
    });
    Fakes::new().env("KERNSCOPE_CUDA_DETACH", "never").run(|| {
        let _profiler = kernscope::init();
        check();
    });
}

#[test]
fn measure_waits_for_every_node_of_a_graph_that_spans_buffers() {
    for lazy in [0, 1] {
        Fakes::new().set("buffer_records", 2).set("lazy_records", lazy).run(|| {
            let _profiler = keep_names();
            let stream = Gpu::open(0).stream();
            let graph = stream
                .capture(|| [1, 2, 30_000_000].into_iter().for_each(|ns| stream.run("k", ns)));
            let (executable, empty) = (graph.instantiate(), Graph::empty().instantiate());
            let measured = kernscope::measure(|| replay(stream, executable)).unwrap();
            assert_eq!(kernels(&measured), ["/decode k 1", "/decode k 2", "/decode k 30000000"]);
            assert_eq!(kernscope::measure(|| stream.replay(empty)).unwrap().total(), None);
            assert_eq!(kernscope::measure(|| build(stream, "unrun")).unwrap().total(), None);
        });
    }
}

#[test]
fn node_tables_do_not_grow_as_graphs_come_and_go() {
    let churn = |stream: Stream| {
        let (graph, other, parent) = (build(stream, "a"), build(stream, "b"), Graph::empty());
        parent.embed(graph);
        let (clone, executable) = (parent.duplicate(), graph.instantiate());
        assert!(executable.update(other));
        [graph, other, parent, clone].into_iter().for_each(Graph::destroy);
        executable.destroy_executable();
    };
    // A leak of one node a round would be 48 kB.
    let flat = |stream| assert!(heap::growth(400, 2000, || churn(stream)) < 16_000);
    Fakes::new().run(|| {
        let _profiler = keep_names();
        flat(Gpu::open(0).stream());
    });
    Fakes::new().run(|| {
        let stream = Gpu::open(0).stream();
        let in_measure = || _ = kernscope::measure(|| churn(stream)).unwrap();
        let _profiler = keep_names();
        assert!(heap::growth(400, 1000, in_measure) < 16_000);
    });
}

#[test]
fn stopping_never_spoils_a_capture_on_another_thread() {
    let variants = [(false, 1), (true, 1), (false, 0), (true, 0)];
    for (begins_first, non_blocking) in variants {
        Fakes::new().run(|| {
            let gpu = Gpu::open(0);
            let captured = gpu.create("cuStreamCreate", &[non_blocking], Stream);
            let turn = Barrier::new(2);
            thread::scope(|threads| {
                let capture = || {
                    threads.spawn(|| {
                        gpu.bind();
                        captured.run("before", 1);
                        // This fails the test if the capture is spoilt.
                        captured.capture(|| (0..2).for_each(|_| _ = turn.wait()));
                    });
                    turn.wait();
                };
                if begins_first {
                    capture();
                }
                let trace = record(|| {
                    Stream(0).run("default", 5_000_000);
                    gpu.stream().run("other", 5_000_000);
                    if !begins_first {
                        capture();
                    }
                });
                turn.wait();
                assert_eq!(
                    trace.ops()[..2],
                    ["no_scope / default 5000000", "no_scope / other 5000000"]
                );
            });
        });
    }
}
