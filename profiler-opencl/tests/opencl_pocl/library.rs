//! Calls that enqueue several kernels.

use std::process::Command;

use kernscope::range;
use kernscope_opencl::Queue;
use kernscope_test_support::{build, run};

use crate::support::{Gate, LENGTH, Rig, operations, own_times, record, recorded_times};
use crate::work::ClBlast;

#[test]
#[ignore = "needs an OpenCL driver and CLBlast"]
fn a_clblast_routine_that_runs_after_its_scope_is_timed_whole_between_its_neighbours() {
    let (rig, clblast) = (Rig::new(), ClBlast::load().unwrap());
    let (mut queue, result) = (Queue::create(&rig.context).unwrap(), rig.vector(&[0.0]));
    let (trace, [before, last_kernel, after]) = record(|| {
        let _gate = Gate::close(&rig.context, &[&queue]);
        let before = rig.launch(&queue, &rig.sums);
        let last_kernel = {
            let _range = range!("norm");
            queue
                .library("Sdot", |queue| clblast.dot(queue, &rig.ones, &rig.sums, &result).unwrap())
        };
        [before, last_kernel, rig.launch(&queue, &rig.sums)]
    });
    assert_eq!(result.download(&queue).unwrap(), [LENGTH as f32]);

    let (shown, ops) = operations(&trace);
    assert_eq!(shown, [" saxpy", "norm Sdot", " saxpy"]);
    let ([start, end], last_kernel) = (recorded_times(ops[1]), own_times(&last_kernel));
    // The routine's first kernel lies between `start` and the only one that CLBlast has an event for.
    let order =
        [own_times(&before)[1], start, last_kernel[0], last_kernel[1], end, own_times(&after)[0]];
    assert!(order.is_sorted() && start < last_kernel[0], "{order:?}");
}

#[test]
#[ignore = "needs an OpenCL driver"]
fn a_call_covers_its_first_kernel_and_its_last() {
    let rig = Rig::new();
    let mut queue = Queue::create(&rig.context).unwrap();
    let (trace, events) = record(|| {
        queue.library("thrice", |queue| {
            [(); 3].map(|()| rig.saxpy.enqueue(queue, 1.0, &rig.ones, &rig.sums).unwrap())
        })
    });
    let (shown, ops) = operations(&trace);
    assert_eq!(shown, [" thrice"]);
    let [start, end] = recorded_times(ops[0]);
    assert!(start <= own_times(&events[0])[0] && own_times(&events[2])[1] <= end);
}

#[test]
#[ignore = "needs an OpenCL driver and CLBlast"]
fn the_example_computes_its_loss_and_reports_its_kernels() {
    let trace = tempfile::NamedTempFile::with_suffix(".kscope").unwrap();
    let text = run(Command::new(build(&["--example", "saxpy"], "saxpy")).arg(trace.path()));
    assert!(text.starts_with("The last loss is 9437184."), "{text}");
    assert!(
        ["update", "saxpy", "loss", "CLBlastSdot"].iter().all(|name| text.contains(name)),
        "{text}"
    );
}
