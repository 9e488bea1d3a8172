use std::process::Command;

use kernscope::{FutureExt, annotate, layer, range};
use kernscope_test_support::{child, report, run, tool};
use tracing::{Instrument, info_span};
use tracing_subscriber::prelude::*;

use crate::support::{calls, pause};

async fn take_polls(polls: u32) {
    for poll in 1..=polls {
        drop(range!("work"));
        if poll < polls {
            pause().await;
        }
    }
}

#[annotate("annotated")]
async fn annotated() {
    take_polls(3).await
}

fn run_tasks() {
    tracing_subscriber::registry().with(layer()).init();
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(3).build().unwrap();
    let spawn_three = |_| {
        [
            runtime.spawn(annotated()),
            runtime.spawn(take_polls(5).annotate("wrapped")),
            runtime.spawn(take_polls(7).instrument(info_span!("instrumented"))),
        ]
    };
    let handles: Vec<_> = (0..100).flat_map(spawn_three).collect();
    handles.into_iter().for_each(|handle| runtime.block_on(handle).unwrap());
}

#[test]
#[ignore = "needs Nsight Systems, in KERNSCOPE_TEST_NSYS"]
fn the_real_nsys_sees_every_poll() {
    let Some(tasks) = child() else { return run_tasks() };
    let folder = tempfile::tempdir().unwrap();
    run(Command::new(tool("KERNSCOPE_TEST_NSYS"))
        .args(["profile", "--trace=nvtx", "--sample=none", "--cpuctxsw=none", "--export=sqlite"])
        .arg("--output")
        .arg(folder.path().join("polls"))
        .arg(tasks.get_program())
        .args(tasks.get_args())
        .envs(tasks.get_envs().filter_map(|(name, value)| Some((name, value?)))));

    // In an import, every NVTX range is a call.
    let expected = [
        "annotated 300",
        "annotated/work 300",
        // `tracing` enters the span once more, to drop the future.
        "instrumented 800",
        "instrumented/work 700",
        "wrapped 500",
        "wrapped/work 500",
    ];
    assert_eq!(calls(&report([folder.path().join("polls.sqlite")])), expected);
}
