//! A C program's NVTX calls.

use std::process::Command;

use kernscope_test_support::{cli, report, run, tool};

use crate::support::{Run, assert_whole, calls, compile};

#[test]
#[ignore = "needs a C compiler and nsys"]
fn paths_and_calls_equal_those_of_nsys_recording() {
    let folder = tempfile::tempdir().unwrap();
    let program = compile("nvtx", &folder, &["-ldl"]);
    let ours = Run::ok(&[], &program).report();
    assert_whole(&ours);
    let expected = [
        "aten::add=2",
        "crossing=1",
        "crossing/outlasts=1",
        "epoch=1",
        "epoch/nested=1",
        "handed over=1",
        "loader=1",
        "loader/read=2",
        "outlasts/late=1",
        "step=3",
        "step/forward=3",
        "step/forward/gemm=6",
        "step/ünïcode/wide=3",
    ];
    assert_eq!(calls(&ours), expected);

    let nsys = |arguments: &str| {
        let mut nsys = Command::new(tool("KERNSCOPE_TEST_NSYS"));
        nsys.current_dir(&folder).args(arguments.split(' '));
        nsys
    };
    run(nsys("profile --trace=nvtx --sample=none --cpuctxsw=none -o out")
        .arg(program.get_program()));
    run(&mut nsys("export --type sqlite -o out.sqlite out.nsys-rep"));
    assert_eq!(calls(&report([folder.path().join("out.sqlite")])), expected);
}

#[test]
#[ignore = "needs a C compiler and NVTX's headers"]
fn domains_colors_categories_payloads_marks_and_thread_names_are_kept() {
    use kernscope_trace::{HostEvent, Record, Sink, ThreadId};

    #[derive(Default)]
    struct Sites(Vec<kernscope_trace::Site>);

    impl Sink for Sites {
        fn record(&mut self, record: Record) {
            if let Record::Site(_, site) = record {
                self.0.push(*site);
            }
        }

        fn host(&mut self, _: ThreadId, _: i64, _: HostEvent<'_>) {}
    }

    let folder = tempfile::tempdir().unwrap();
    let traces = Run::ok(&[], &compile("nvtx", &folder, &["-ldl"]));
    let mut sites = Sites::default();
    kernscope_trace::file::read(std::fs::File::open(&traces.traces()[0]).unwrap(), &mut sites)
        .unwrap();
    let gemm = sites.0.iter().find(|site| site.name == "gemm").unwrap();
    assert_eq!((&*gemm.domain, &*gemm.category, gemm.color), ("blas", "math", Some(0x12_3456)));

    let exported = folder.path().join("trace.json");
    run(cli().arg("export").args(traces.traces()).args(["--to", "chrome", "-o"]).arg(&exported));
    let exported = std::fs::read_to_string(exported).unwrap();
    for kept in ["a loader thread with a long name", "payload\":-4096", "checkpoint", "[[8], [8]]"]
    {
        assert!(exported.contains(kept), "{kept}");
    }
}

#[test]
#[ignore = "needs a C compiler and NVTX's headers"]
fn unbalanced_calls_are_counted() {
    let folder = tempfile::tempdir().unwrap();
    let report = Run::ok(&[], compile("nvtx", &folder, &["-ldl"]).arg("unbalanced")).report();
    assert_eq!(report["lost"].to_string(), r#"{"nvtx_unclosed":1,"nvtx_unmatched_end":3}"#);
    assert_eq!(calls(&report), ["open=1"]);
}

#[test]
#[ignore = "needs a C compiler and NVTX's headers"]
fn numbered_names_cannot_crowd_out_others_and_concurrent_ranges_do_not_pile_up() {
    let folder = tempfile::tempdir().unwrap();
    let report = Run::ok(&[], compile("nvtx", &folder, &["-ldl"]).arg("server")).report();
    assert_whole(&report);
    let calls = calls(&report);
    for wanted in ["*=904", "in flight=500", "shutdown=1"] {
        assert!(calls.contains(&wanted.into()), "{wanted}");
    }
}
