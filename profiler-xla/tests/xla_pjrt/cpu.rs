//! The real CPU plugin, with no markers.

use std::collections::BTreeSet;
use std::process::Command;

use kernscope::program::Place;
use kernscope::{measure, range};
use kernscope_test_support::{Value, build, report, run, tool};

use crate::graph::Graph;
use crate::support::{
    assert_no_overlap, built_in, calls, client, cpu_plugin, optimized_module, path, record, timed,
    turn,
};
use crate::{fake, sys};

/// `tanh(x + x)` of a 2 x 2 matrix, which XLA fuses, with the two ops built under these names.
pub fn fusable(first: &str, second: &str) -> String {
    let _outside = range!("outside the build");
    let mut graph = Graph::new("fusable", false);
    let x = graph.parameter([2, 2]);
    let _block = range!("block");
    let sum = {
        let _range = range!(name = first);
        graph.add(&x, &x)
    };
    let _range = range!(name = second);
    let result = graph.tanh(&sum);
    graph.finish(&result)
}

/// Runs the example, and returns what it prints and the command's report of its trace.
pub fn example(flags: &[&str]) -> (String, Value) {
    let folder = tempfile::tempdir().unwrap();
    let trace = folder.path().join("mlp.kscope");
    let mut example = Command::new(build(&["--example", "mlp"], "mlp"));
    let text = run(example.arg(tool("KERNSCOPE_TEST_XLA_PLUGIN")).arg(&trace).args(flags));
    assert!(text.starts_with("XLA's output is within"), "{text}");
    (text, report([trace]))
}

pub fn scope<'a>(report: &'a Value, path: &[&str]) -> &'a Value {
    let mut scopes = report["scopes"].as_array().unwrap().iter();
    scopes.find(|row| row["path"] == Value::from(path)).unwrap_or_else(|| panic!("no {path:?}"))
}

#[test]
#[ignore = "needs XLA's CPU plugin"]
fn the_examples_report_has_compile_transfers_executions_and_fused_scopes() {
    let (text, report) = example(&[]);
    assert_eq!(scope(&report, &["setup", "xla.compile"])["calls"], 1);
    assert_eq!(scope(&report, &["setup", "xla.transfer_to_device"])["calls"], 5);
    assert_eq!(scope(&report, &["infer", "xla.execute"])["calls"], 20);
    assert_eq!(scope(&report, &["infer", "xla.transfer_to_host"])["calls"], 20);

    let kernels = report["kernels"].as_array().unwrap();
    let whole = kernels.iter().find(|kernel| kernel["name"] == "forward").unwrap();
    assert_eq!(whole["count"], 20);
    assert_eq!(whole["sum_ns"], scope(&report, &["infer"])["device_self_ns"]);
    assert_eq!(whole["sum_ns"], report["totals"]["sum_ns"]);

    for layer in ["layer[0]", "layer[1]"] {
        let holds = |kernel: &Value, name| {
            kernel["built_in"].as_array().unwrap().iter().any(|site| {
                site["path"] == Value::from(["mlp", layer, name].as_slice())
                    && site["file"].as_str().unwrap().ends_with("examples/mlp/model.rs")
            })
        };
        let fused =
            kernels.iter().find(|kernel| holds(kernel, "bias") && holds(kernel, "activation"));
        assert_eq!(fused.unwrap()["count"], 20);
        assert!(kernels.iter().any(|kernel| holds(kernel, "matmul")));
        for name in ["bias", "activation"] {
            let sources = fused.unwrap()["fused_from"].as_array().unwrap();
            assert!(sources.contains(&Value::from(["mlp", layer, name].as_slice())), "{sources:?}");
        }
    }
    assert!(text.contains("Fused from several scopes: 2 kernels (--all)"), "{text}");
}

#[test]
#[ignore = "needs XLA's CPU plugin"]
fn any_names_come_back_from_a_cached_executable_that_predates_the_capture() {
    let _turn = turn();
    let names = ["q/k;v:#@ \"é\"\\%2F", "jvp(x)\n"];
    let client = client(cpu_plugin(), 1);
    let cached = client.compile(&fusable(names[0], names[1])).unwrap().serialize().unwrap();
    let executable = client.load(&cached).unwrap();
    let input = [client.upload(0, &[0.0; 4], [2, 2]).unwrap()];
    let trace = record(|| {
        let _range = range!("serve");
        executable.run(&[&input]).unwrap();
    });
    let fused: Vec<_> = trace.ops().filter(|op| op.origin().is_some()).collect();
    assert_eq!(fused.len(), 1);
    assert_eq!(path(&trace, fused[0]), "serve/block");
    assert_eq!(built_in(&trace, fused[0]), [["block", names[1]], ["block", names[0]]]);
    assert_eq!(fused[0].duration_ns(), None);
}

#[test]
#[ignore = "needs XLA's CPU plugin"]
fn declared_work_survives_fusion_and_a_cache_and_counts_for_each_execution() {
    let _turn = turn();
    let mut graph = Graph::new("work", false);
    let x = graph.parameter([2, 2]);
    let result = {
        let _block = range!("block", flops = 100, dtype = "f32");
        let product = graph.dot(&x, &x);
        let _activation = range!("activation", flops = 8, bytes = 32);
        let sum = graph.add(&product, &x);
        graph.tanh(&sum)
    };
    let client = client(cpu_plugin(), 1);
    let cached = client.compile(&graph.finish(&result)).unwrap().serialize().unwrap();
    let executable = client.load(&cached).unwrap();
    let input = [client.upload(0, &[0.0; 4], [2, 2]).unwrap()];
    let run = || (0..3).for_each(|_| drop(executable.run(&[&input]).unwrap()));
    let work = measure(run).unwrap().work();
    assert_eq!((work.flops, work.bytes), (Some(300), Some(96)));
    assert_eq!(record(run).total_work().amounts, [Some(300), Some(96), None]);
}

#[test]
#[ignore = "needs XLA's CPU plugin"]
fn the_table_of_an_optimised_module_has_each_part_of_a_fusion_with_its_source_line() {
    let _turn = turn();
    let client = client(cpu_plugin(), 1);
    let executable = client.compile(&fusable("a", "b")).unwrap();
    // SAFETY: the executable is alive, and small.
    let module = unsafe { optimized_module(fake::table(cpu_plugin()), executable.handle) };
    let program = kernscope_xla::read_module(&module).unwrap();
    assert_eq!((program.name(), program.ops().len()), ("fusable", 1));
    let show = |place: &Place| {
        let source = include_str!("cpu.rs").lines().nth(place.line() as usize - 1).unwrap();
        assert_eq!(place.file(), file!());
        format!("{}: {}", place.path().join("/"), source.trim())
    };
    assert_eq!(
        program.ops()[0].places().iter().map(show).collect::<Vec<_>>(),
        ["block/b: let result = graph.tanh(&sum);", "block/a: graph.add(&x, &x)"]
    );
}

#[test]
#[ignore = "needs XLA's CPU plugin"]
fn queued_executions_outlive_their_scopes_and_never_overlap() {
    let _turn = turn();
    let mut graph = Graph::new("square", false);
    let x = graph.parameter([512, 512]);
    let result = graph.dot(&x, &x);
    let client = client(cpu_plugin(), 1);
    let executable = client.compile(&graph.finish(&result)).unwrap();
    let input = [client.upload(0, &vec![1.0; 512 * 512], [512, 512]).unwrap()];
    let trace = record(|| {
        for i in 0..8 {
            let _range = range!("request", index = i);
            executable.run(&[&input]).unwrap();
        }
    });
    let executions = timed(&trace);
    let paths: BTreeSet<_> = executions.iter().map(|&op| path(&trace, op)).collect();
    assert_eq!(paths, (0..8).map(|i| format!("request[{i}]")).collect());
    assert_eq!(executions.len(), 8);
    assert_no_overlap(&executions);
    // The last of them finish while the session is stopping.
    let listed = trace.ops().filter(|op| op.origin().is_some());
    assert_eq!(listed.map(|op| path(&trace, op)).collect::<BTreeSet<_>>(), paths);
}

#[test]
#[ignore = "needs XLA's CPU plugin"]
fn a_replicated_execution_is_an_operation_on_each_device() {
    let _turn = turn();
    let client = client(cpu_plugin(), 2);
    let executable = client.compile(&fusable("a", "b")).unwrap();
    let inputs = [0, 1].map(|device| [client.upload(device, &[0.5; 4], [2, 2]).unwrap()]);
    let trace = record(|| {
        let outputs = executable.run(&[&inputs[0], &inputs[1]]).unwrap();
        assert!((outputs[1].download().unwrap()[3] - 1.0_f32.tanh()).abs() < 1e-6);
    });
    let device = |op: &kernscope_model::join::JoinedOp| {
        (trace.source_of(op.device()), trace.devices[op.device().index()].ordinal)
    };
    let devices: BTreeSet<_> = timed(&trace).iter().map(device).collect();
    assert_eq!(devices, [("pjrt", 0), ("pjrt", 1)].into());
}

#[test]
#[ignore = "needs XLA's CPU plugin"]
fn measure_gives_each_execution_once() {
    let _turn = turn();
    let client = client(cpu_plugin(), 1);
    let executable = client.compile(&fusable("a", "b")).unwrap();
    let input = [client.upload(0, &[0.0; 4], [2, 2]).unwrap()];
    let measured = measure(|| [executable.run(&[&input]), executable.run(&[&input])]).unwrap();
    let names: Vec<_> = measured.kernels().iter().map(|kernel| kernel.name.as_str()).collect();
    assert_eq!(names, ["fusable", "fusable"]);
}

#[test]
#[ignore = "needs XLA's CPU plugin"]
fn the_plugins_errors_reach_the_caller_and_leave_no_operation() {
    let _turn = turn();
    let client = client(cpu_plugin(), 1);
    let executable = client.compile(&fusable("a", "b")).unwrap();
    let trace = record(|| {
        assert!(client.compile("module @broken {").err().unwrap().contains("expected"));
        assert!(executable.run(&[&[]]).err().unwrap().contains("buffers"));
    });
    assert_eq!((calls(&trace, "xla.compile"), calls(&trace, "xla.execute")), (1, 1));
    assert_eq!(trace.ops().count(), 0);
}

#[test]
#[ignore = "needs XLA's CPU plugin"]
fn each_function_has_its_place_in_the_plugins_header() {
    let header = tool("KERNSCOPE_TEST_XLA_PLUGIN").with_file_name("include/pjrt_c_api.h");
    let header = std::fs::read_to_string(header).unwrap();
    let table = header.split_once("typedef struct PJRT_Api {").unwrap().1;
    let fields = table.split("_PJRT_API_STRUCT_FIELD(").skip(1);
    let names: Vec<_> = fields.map(|field| field.split(')').next().unwrap().trim()).collect();
    for &(slot, name) in sys::SLOTS {
        assert_eq!(names[slot], name);
    }
}
