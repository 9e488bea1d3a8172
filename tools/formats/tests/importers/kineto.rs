use crate::support::samples::kineto::{
    call, device, host, instant, kernel, launch, sample, scope, trace, with,
};
use crate::support::{chrome_export, ops, process, read_bytes, scopes};
use kernscope_trace::{
    CallKind, DeviceId, Direction, HostMemory, MemoryAction, OpKind, Outcome, Shape, SyncKind,
};
use serde_json::json;

#[test]
fn operations_take_their_launchs_annotations_and_no_operators() {
    let process = process(sample());
    assert_eq!(
        ops(&process),
        [
            "Memcpy HtoD (Pageable -> Device) 3000 launch ProfilerStep",
            "gemm 2125 launch ProfilerStep/naïve 🦀 \"attention\"",
        ]
    );
    let gemm = process.ops().next().unwrap();
    assert_eq!(gemm.step().unwrap().number, 7);
    let operator = gemm.launch().unwrap().operator.unwrap();
    assert_eq!(
        process.operators.path(operator),
        ["ProfilerStep", "naïve 🦀 \"attention\"", "aten::mm"]
    );
    assert_eq!(scopes(&process).len(), 2);
    assert!(process.complete);
}

#[test]
fn kernels_keep_their_shape_and_copies_their_direction() {
    let shape = Shape { grid: [8, 2, 1], block: [128, 1, 1], registers: 32, shared_bytes: 64 };
    let (direction, host_memory) = (Direction::HostToDevice, HostMemory::Pageable);
    assert_eq!(
        process(sample()).ops().map(|op| op.kind()).collect::<Vec<_>>(),
        [OpKind::Kernel(shape), OpKind::Copy { bytes: 99, direction, host_memory, peer: None }]
    );
}

#[test]
fn times_since_1970_are_exact_to_the_nanosecond() {
    let text = r#"{"traceEvents": [{"ph": "X", "cat": "kernel", "name": "k", "pid": 0, "tid": 7,
        "ts": 1695835542514261.123, "dur": 0.001}], "baseTimeNanoseconds": 1000}"#;
    let process = process(text);
    let op = process.ops().next().unwrap();
    assert_eq!((op.start_ns(), op.duration_ns()), (Some(1_695_835_542_514_262_123), Some(1)));
}

#[test]
fn a_range_that_outlasts_its_parent_goes_on_without_it() {
    let events = [
        scope("a", 0, 10),
        scope("b", 5, 10),
        launch(7, 1),
        launch(10, 2),
        kernel("in", 1),
        kernel("out", 2),
    ];
    let process = process(trace(&events));
    assert_eq!(ops(&process), ["in 2000 launch a/b", "out 2000 launch b"]);
    assert_eq!(scopes(&process), ["a 1 5000", "a/b 1 5000", "b 0 5000"]);
}

#[test]
fn a_driver_call_inside_its_runtime_call_is_one_launch() {
    let driver = with(call("cuLaunchKernel", 11, 2, 1), json!({"cat": "cuda_driver"}));
    let process = process(trace(&[driver, call("cudaLaunchKernel", 10, 5, 1), kernel("k", 1)]));
    let calls: Vec<_> =
        process.calls().map(|call| (process.string(call.api), call.duration_ns)).collect();
    assert_eq!(calls, [("cudaLaunchKernel", 5000)]);
}

#[test]
fn calls_that_a_coarse_clock_starts_together_keep_their_durations() {
    let process =
        process(trace(&[call("cudaDeviceSynchronize", 5, 90, 2), call("cudaGetDevice", 5, 0, 1)]));
    let calls: Vec<_> = process.calls().map(|call| (call.kind, call.duration_ns)).collect();
    assert_eq!(calls, [(CallKind::Other, 0), (CallKind::Sync, 90_000)]);
}

#[test]
fn launches_captured_into_a_graph_are_not_pending() {
    let process = process(trace(&[
        call("cudaStreamBeginCapture", 0, 1, 1),
        launch(5, 2),
        call("cudaStreamEndCapture", 10, 1, 3),
        call("cudaGraphLaunch", 15, 1, 4),
        launch(20, 5),
        kernel("first", 4),
        kernel("second", 4),
    ]));
    assert_eq!(process.calls().nth(1).unwrap().outcome, Some(Outcome::Captured));
    let pending: Vec<_> =
        process.calls().filter(|call| call.is_pending()).map(|call| call.correlation).collect();
    assert_eq!(pending, [5]);
    assert_eq!(ops(&process), ["first 2000 no_scope", "second 2000 no_scope"]);
}

#[test]
fn a_zero_duration_is_a_time_and_a_zeroed_timestamp_is_none() {
    let now = 1_700_000_000_000_000;
    let process = process(trace(&[
        device("kernel", "instant", now, 0, 1),
        device("kernel", "zeroed", 0, 0, 2),
        with(device("kernel", "backwards", now, 0, 3), json!({"dur": -4})),
    ]));
    assert_eq!(
        ops(&process),
        ["backwards untimed no_launch", "instant 0 no_launch", "zeroed untimed no_launch"]
    );
}

#[test]
fn projected_annotations_and_waits_are_no_operations() {
    let wait = json!({"args": {"wait_on_stream": 9, "wait_on_cuda_event_record_corr_id": 4, "wait_on_cuda_event_id": 2}});
    let process = process(trace(&[
        kernel("k", 1),
        device("gpu_user_annotation", "forward", 1000, 50, 1),
        with(device("cuda_sync", "Stream Wait Event", 5, 1, 6), wait),
        with(device("cuda_sync", "Context Sync", 9, 1, 7), json!({"args": {"stream": u32::MAX}})),
    ]));
    assert_eq!(ops(&process), ["k 2000 no_launch"]);
    let syncs: Vec<_> =
        process.syncs.iter().map(|s| (s.kind, s.stream, s.event, s.waits_for)).collect();
    assert_eq!(
        syncs,
        [
            (SyncKind::StreamWaitEvent, Some(7), Some(2), Some((9, 4))),
            (SyncKind::DeviceSync, None, None, None)
        ]
    );
}

#[test]
fn memory_events_take_the_scope_that_they_happened_in() {
    let args = |bytes: i64| json!({"Bytes": bytes, "Addr": 64, "Total Allocated": 900, "Device Type": 1, "Device Id": 0});
    let process = process(trace(&[
        scope("cache", 0, 10),
        instant("[memory]", 1, args(512)),
        instant("[OutOfMemory]", 2, args(4096)),
        instant("[memory]", 10, args(-512)),
    ]));
    let seen = process
        .memory
        .iter()
        .map(|m| (m.action, m.bytes, process.scopes.path(process.scope(m.scope))));
    assert_eq!(
        seen.collect::<Vec<_>>(),
        [
            (MemoryAction::Allocate, 512, vec!["cache"]),
            (MemoryAction::Failed, 4096, vec!["cache"]),
            (MemoryAction::Free, 512, vec![]),
        ]
    );
    assert_eq!(
        (process.memory[0].device, process.memory[0].in_use),
        (Some(DeviceId(0)), Some(900))
    );
}

#[test]
fn the_layout_of_2021_gives_operators_steps_and_paired_frees() {
    let old = |event, category: &str| with(event, json!({"cat": category, "tid": "91"}));
    let bytes = |bytes: i64| json!({"Bytes": bytes, "Device Type": 0, "Device Id": -1});
    let process = process(trace(&[
        old(host("", "ProfilerStep#3", 0, 50), "Operator"),
        old(launch(5, 1), "Runtime"),
        with(
            host("Kernel", "k", 60, 2),
            json!({"pid": 0, "tid": "stream 9", "args": {"correlation": 1}}),
        ),
        instant("[memory]", 1, bytes(8)),
        instant("[memory]", 2, bytes(16)),
        instant("[memory]", 3, bytes(-8)),
    ]));
    assert_eq!(ops(&process), ["k 2000 no_scope"]);
    let op = process.ops().next().unwrap();
    assert_eq!((op.stream(), op.step().unwrap().number, process.threads.len()), (9, 3, 1));
    assert_eq!(process.memory.iter().map(|memory| memory.address).collect::<Vec<_>>(), [1, 2, 1]);
}

#[test]
fn the_rank_and_the_devices_that_ran_anything_are_described() {
    let text = json!({
        "traceEvents": [call("hipLaunchKernel", 0, 1, 1), with(kernel("k", 1), json!({"args": {"device": 1}}))],
        "distributedInfo": {"rank": 3, "world_size": 8},
        "deviceProperties": [{"id": 0, "name": "idle"}, {"id": 1, "name": "MI250", "totalGlobalMem": 64}],
        "WARNING": ["Exceeded max GPU buffer count"],
    });
    let process = process(text.to_string());
    assert_eq!(
        (process.process.rank, process.process.world_size, process.process.pid),
        (Some(3), Some(8), 90)
    );
    let devices: Vec<_> =
        process.devices.iter().map(|d| (d.ordinal, &*d.name, d.memory_bytes)).collect();
    assert_eq!(devices, [(1, "MI250", Some(64))]);
    assert_eq!(process.source_of(DeviceId(0)), "roctracer");
    assert_eq!(process.notes, ["Kineto said: Exceeded max GPU buffer count"]);
}

#[test]
fn what_kineto_prints_against_the_rules_of_json_is_read() {
    let text = "{\"traceEvents\": [{\"ph\": \"X\", \"cat\": \"kernel\", \"name\": \"C:\\Users\\x\t\\ud83e\", \"ts\": 1, \
        \"dur\": 2, \"args\": {\"bandwidth\": inf, \"group\": , \"sizes\": [nan,],}},], }";
    let process = process(text);
    assert_eq!(ops(&process), ["C:\\Users\\x\t\u{fffd} 2000 no_launch"]);
    assert!(process.complete && process.losses.is_empty());
}

#[test]
fn ranges_past_the_depth_limit_count_for_the_deepest_and_as_lost() {
    let mut events: Vec<_> = (0..1030).map(|depth| scope("f", depth, 5000 - 2 * depth)).collect();
    events.extend([launch(2000, 1), kernel("k", 1)]);
    let process = process(trace(&events));
    assert_eq!(process.scopes.depth(process.ops().next().unwrap().scope()), 1024);
    assert_eq!(process.losses["too_deep"], 6);
}

#[test]
fn another_process_in_the_file_keeps_its_scopes_and_launches_to_itself() {
    let other = |event| with(event, json!({"pid": 200}));
    let mut events =
        vec![other(scope("theirs", 0, 50)), other(launch(5, 1)), launch(6, 2), launch(8, 3)];
    events.extend([kernel("a", 1), kernel("b", 2), kernel("early", 0)]);
    let job = read_bytes(trace(&events).as_bytes(), true).unwrap();
    assert_eq!(
        job.processes.iter().map(ops).collect::<Vec<_>>(),
        [&["b 2000 no_scope", "early 2000 no_launch"][..], &["a 2000 launch theirs"]]
    );
}

#[test]
fn a_range_with_no_usable_duration_is_lost_and_takes_in_nothing() {
    let broken = |event| with(event, json!({"dur": "n/a"}));
    let unnamed = with(kernel("", 1), json!({"name": null}));
    let process = process(trace(&[broken(scope("a", 0, 1)), broken(launch(5, 1)), unnamed]));
    assert_eq!(ops(&process), [" 2000 no_scope"]);
    assert_eq!(process.losses["damaged"], 1);
}

#[test]
fn a_memset_without_an_operation_did_nothing_unless_its_neighbours_were_lost() {
    let memset = |ts, id| call("cudaMemsetAsync", ts, 1, id);
    let events = [
        memset(0, 1),
        launch(10, 2),
        memset(20, 3),
        launch(30, 4),
        memset(40, 5),
        launch(50, 6),
        kernel("k", 2),
        kernel("k", 4),
    ];
    let pending = |text: &str| -> Vec<u64> {
        process(text)
            .calls()
            .filter(|call| call.is_pending())
            .map(|call| call.correlation)
            .collect()
    };
    let text = trace(&events);
    assert_eq!(pending(&text), [5, 6]);
    assert_eq!(pending(&text[..text.len() - 1]), [1, 3, 5, 6], "in a cut file, any may be lost");
}

#[test]
fn a_name_that_kineto_did_not_escape_is_read_as_it_was_written() {
    for name in [r#"say "hi""#, r#"{"a": "b", "c": [1]}"#, r"C:\dir\", "5\" disk"] {
        let event = r#"{"ph": "X", "cat": "user_annotation", "name": "NAME", "pid": 1, "tid": 1,
            "ts": 1, "dur": 2}"#;
        let process = process(format!("[{}, {}]", kernel("k", 1), event.replace("NAME", name)));
        assert_eq!(scopes(&process), [format!("{name} 1 2000")]);
        assert!(process.losses.is_empty());
    }
}

#[test]
fn another_vendors_device_has_its_operations_and_its_own_timing_source() {
    let process = process(trace(&[
        scope("forward", 0, 50),
        with(call("runFunction", 5, 1, 1), json!({"cat": "mtia_runtime"})),
        with(host("mtia_ccp_events", "fc", 60, 4), json!({"pid": 9, "args": {"correlation": 1}})),
    ]));
    assert_eq!(ops(&process), ["fc 4000 launch forward"]);
    assert_eq!(process.source_of(DeviceId(0)), "mtia");
}

#[test]
fn categories_that_are_not_read_are_counted_wherever_they_are_in_the_file() {
    let unread = || host("hpu_op", "fc", 0, 1);
    let projected = || device("gpu_user_annotation", "forward", 0, 1, 1);
    let events = json!([unread(), projected(), scope("forward", 0, 5), unread(), projected()]);
    let process = process(events.to_string());
    assert_eq!(scopes(&process), ["forward 1 5000"]);
    assert_eq!(process.notes, ["Events of these kinds were not read: hpu_op (2)."]);
}

#[test]
fn a_negative_thread_id_is_named_as_it_was_written() {
    let process = process(trace(&[with(scope("a", 0, 1), json!({"tid": -1234}))]));
    assert_eq!(process.threads[0].name, "thread -1234");
}

#[test]
fn ranges_on_an_autograd_thread_nest_under_the_scope_that_called_backward() {
    let on = |tid: u64, event| with(event, json!({"tid": tid}));
    let text = trace(&[
        scope("backward", 0, 100),
        on(92, host("cpu_op", "autograd::engine::evaluate_function: MmBackward0", 10, 20)),
        on(92, launch(11, 1)),
        on(92, scope("nccl:all_reduce", 15, 5)),
        on(92, launch(16, 2)),
        on(92, scope("## Call CompiledFxGraph f1 ##", 40, 5)),
        on(93, scope("load", 60, 5)),
        kernel("gemm", 1),
        kernel("reduce", 2),
    ]);
    let inferred = &read_bytes(text.as_bytes(), true).unwrap().processes[0];
    assert_eq!(
        ops(inferred),
        ["gemm 2000 inferred backward", "reduce 2000 launch backward/nccl:all_reduce"]
    );
    assert_eq!(scopes(inferred)[1], "backward/## Call CompiledFxGraph f1 ## 1 5000");
    assert_eq!(scopes(inferred)[3], "load 1 5000");
    let operator = inferred.ops().next().unwrap().launch().unwrap().operator.unwrap();
    assert_eq!(inferred.operators.path(operator)[0], "backward");
    assert_eq!(ops(&process(text)), ["gemm 2000 no_scope", "reduce 2000 launch nccl:all_reduce"]);
}

#[test]
fn an_operators_arguments_survive_an_export_and_another_import() {
    let kept = json!({"Input Dims": [[8, 128], [128, 64]], "Input type": ["float", "float"], "dtype": "Half"});
    let args = with(kept.clone(), json!({"External id": 7}));
    let mm = with(host("cpu_op", "aten::mm", 1, 5), json!({"args": args}));
    let document = json!({"traceEvents": [mm]});
    let mut text = serde_json::to_vec_pretty(&document).unwrap();
    for _ in 0..2 {
        text = chrome_export(&text);
        let exported: serde_json::Value = serde_json::from_slice(&text).unwrap();
        let mut events = exported["traceEvents"].as_array().unwrap().iter();
        let mm = events.find(|event| event["name"] == "aten::mm").unwrap();
        assert_eq!(mm["args"], kept);
    }
}

#[test]
fn a_list_long_enough_for_two_threads_is_read_whole_and_fails_as_a_short_one_does() {
    let events: Vec<_> = (0..5000).flat_map(|id| [launch(id, id), kernel("k", id)]).collect();
    let text = trace(&events);
    let whole = process(&text);
    assert_eq!(whole.ops().filter(|op| op.launch().is_some()).count(), 5000);
    assert!(whole.complete && whole.losses.is_empty());

    let cut = process(&text[..text.len() - 20]);
    assert_eq!((cut.complete, cut.ops().count(), cut.losses["damaged"]), (false, 4999, 1));

    let (before, after) = text.split_at(text.len() / 2);
    let long_name = format!(r#""name":"{}""#, "k".repeat((1 << 20) + 1));
    let text = format!("{before}{}", after.replacen(r#""name":"k""#, &long_name, 1));
    assert!(read_bytes(text.as_bytes(), false).map(drop).unwrap_err().contains("limit of 1 MiB"));
}
