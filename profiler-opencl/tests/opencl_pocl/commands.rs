//! Kernels and copies.

use std::time::Duration;

use kernscope::backend::now_ns;
use kernscope::program::Builder;
use kernscope::{measure, range};
use kernscope_opencl::Queue;
use kernscope_trace::{Direction, OpKind};
use opencl3::command_queue::{
    CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, CL_QUEUE_PROFILING_ENABLE, CommandQueue,
};
use opencl3::error_codes::{CL_INVALID_VALUE, ClError};
use opencl3::event::{CL_COMPLETE, Event};

use crate::support::{Gate, LENGTH, Rig, operations, own_times, record, recorded_times};

/// What the two clocks may be off by: far less than the time since either began.
const CLOCK_SLACK_NS: i64 = 1_000_000_000;

#[test]
#[ignore = "needs an OpenCL driver"]
fn kernels_that_run_after_their_scopes_closed_keep_them_and_opencls_own_times_on_two_queues() {
    let rig = Rig::new();
    let (other_queue, other_sums) = (Queue::create(&rig.context).unwrap(), rig.vector(&[0.0; 64]));
    let (trace, (events, opened_ns)) = record(|| {
        let gate = Gate::close(&rig.context, &[&rig.queue, &other_queue]);
        let mut events = Vec::new();
        for i in 0..2 {
            let _layer = range!("layer", index = i);
            events.push(rig.launch(&rig.queue, &rig.sums));
            let _side = range!("side");
            events.push(rig.launch(&other_queue, &other_sums));
        }
        assert!(events.iter().all(|it| it.command_execution_status().unwrap().0 > CL_COMPLETE));
        // The queue may go before its work is done.
        drop(other_queue);
        let opened_ns = now_ns();
        drop(gate);
        (events, opened_ns)
    });

    let (shown, ops) = operations(&trace);
    let expected = ["layer[0]", "layer[0]/side", "layer[1]", "layer[1]/side"];
    assert_eq!(shown, expected.map(|scope| format!("{scope} saxpy")));
    assert!(ops[0].stream() == ops[2].stream() && ops[0].stream() != ops[1].stream());
    for (&op, event) in ops.iter().zip(&events) {
        assert_eq!(trace.source_of(op.device()), "opencl");
        assert_eq!(recorded_times(op), own_times(event));
        assert!(op.start_ns().unwrap() > opened_ns - CLOCK_SLACK_NS);
        assert!(op.end_ns().unwrap() < trace.end_ns + CLOCK_SLACK_NS);
    }
    assert_eq!(rig.sums.download(&rig.queue).unwrap(), vec![2.0; LENGTH]);
}

#[test]
#[ignore = "needs an OpenCL driver"]
fn transfers_have_their_kind_direction_and_size() {
    let rig = Rig::new();
    let (trace, copied) = record(|| {
        let _range = range!("io");
        let (source, mut target) = (rig.vector(&[1.0, 2.0]), rig.vector(&[0.0; 3]));
        // SAFETY: the ranges lie within the buffers.
        unsafe {
            let buffer = &mut target.buffer;
            rig.queue
                .transfer(12, |it| it.enqueue_fill_buffer(buffer, &[7.0], 0, 12, &[]))
                .unwrap();
            rig.queue
                .transfer(8, |it| it.enqueue_copy_buffer(&source.buffer, buffer, 0, 0, 8, &[]))
                .unwrap();
        }
        target.download(&rig.queue).unwrap()
    });
    assert_eq!(copied, [1.0, 2.0, 7.0]);
    let (shown, ops) = operations(&trace);
    assert_eq!(shown, ["io write", "io write", "io fill", "io copy", "io read"]);
    let kinds = ops.iter().map(|op| match op.kind() {
        OpKind::Copy { bytes, direction, .. } => (bytes, Some(direction)),
        OpKind::Memset { bytes } => (bytes, None),
        other => panic!("{other:?}"),
    });
    let [to, within, from] =
        [Direction::HostToDevice, Direction::DeviceToDevice, Direction::DeviceToHost].map(Some);
    assert_eq!(kinds.collect::<Vec<_>>(), [(8, to), (12, to), (12, None), (8, within), (12, from)]);
}

#[test]
#[ignore = "needs an OpenCL driver"]
fn measure_adds_opencls_own_durations_of_the_kernels_launched_inside_it() {
    let rig = Rig::new();
    let mut build = Builder::new("model");
    let op = {
        let _range = range!("head");
        build.op("saxpy")
    };
    let program = build.finish();
    rig.launch(&rig.queue, &rig.sums);
    let measured = measure(|| {
        let _range = range!("infer");
        let first = rig.launch(&rig.queue, &rig.sums);
        let _running = program.run(op);
        [first, rig.launch(&rig.queue, &rig.sums)]
    })
    .unwrap();
    let scopes: Vec<_> = measured.kernels().iter().map(|kernel| kernel.scope.as_str()).collect();
    assert_eq!(scopes, ["infer", "infer/head"]);
    let own = measured.value().iter().map(own_times).map(|[start, end]| end - start).sum();
    assert_eq!(measured.total(), Some(Duration::from_nanos(own)));
}

#[test]
#[ignore = "needs an OpenCL driver"]
fn a_failed_enqueue_returns_its_error_and_leaves_nothing_to_wait_for() {
    let rig = Rig::new();
    let fail = || rig.queue.kernel(&rig.saxpy.0, |_| Err::<Event, _>(ClError(CL_INVALID_VALUE)));
    let measured = measure(fail).unwrap();
    assert_eq!(measured.total(), None);
    assert_eq!(measured.into_value().unwrap_err().0, CL_INVALID_VALUE);
}

#[test]
#[ignore = "needs an OpenCL driver"]
fn out_of_order_a_kernel_is_timed_and_a_library_call_is_not() {
    let rig = Rig::new();
    let properties = CL_QUEUE_PROFILING_ENABLE | CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE;
    let mut queue =
        Queue::new(CommandQueue::create_default(&rig.context, properties).unwrap()).unwrap();
    let (trace, event) = record(|| {
        queue.library("routine", |_| {});
        rig.launch(&queue, &rig.sums)
    });
    let (shown, ops) = operations(&trace);
    assert_eq!(shown, [" routine", " saxpy"]);
    assert_eq!((ops[0].duration_ns(), recorded_times(ops[1])), (None, own_times(&event)));
}
