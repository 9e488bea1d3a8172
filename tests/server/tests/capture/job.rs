//! Eight ranks, captured by one command.

use std::net::TcpListener;
use std::thread;
use std::time::{Duration, Instant};

use kernscope_test_support::{Value, report};

use crate::harness::*;

const TORCHRUN: [&str; 3] = ["RANK", "LOCAL_RANK", "WORLD_SIZE"];

/// Starts `size` ranks on consecutive ports, and returns them and their range. The clock of rank
/// `ahead` is seven seconds fast. Where another program holds one of the ports, it tries elsewhere.
fn launch(launcher: [&str; 3], size: u16, ahead: Option<u16>) -> (Vec<Process>, String) {
    let attempt = |_| {
        let first = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let start = |rank: u16| {
            let values = [rank, rank, size, first].map(|number| number.to_string());
            let names = launcher.into_iter().chain(["KERNSCOPE_LISTEN"]);
            let mut variables: Vec<_> = names.zip(values.iter().map(String::as_str)).collect();
            variables.extend((ahead == Some(rank)).then_some(("WORKER_CLOCK_AHEAD", "7")));
            let worker = worker(&variables);
            let line = worker.logged("kernscope: ");
            let address = line.strip_prefix("listening on ")?;
            assert_eq!(address, format!("127.0.0.1:{}", first + rank));
            Some(worker)
        };
        let workers = (0..size).map(start).collect::<Option<_>>()?;
        Some((workers, format!("127.0.0.1:{first}-{}", first + (size - 1))))
    };
    (0..50).find_map(attempt).expect("there are free ports")
}

fn rows<'a>(value: &'a Value, key: &str) -> &'a [Value] {
    value[key].as_array().unwrap()
}

#[test]
fn the_report_shows_sixteen_streams_and_names_the_slow_rank() {
    let (workers, ports) = launch(TORCHRUN, 8, None);
    let capture = Capture::start(&format!("{ports} --steps 5"));
    assert_eq!(capture.process.logged("armed "), "8 of 8");
    for _ in 0..5 {
        for (rank, worker) in workers.iter().enumerate() {
            worker.tell(if rank == 5 { "step 400" } else { "step 10" });
        }
        workers.iter().for_each(|worker| drop(worker.answer()));
    }
    let captured = capture.wait();
    let report = report([captured.folder.path()]);

    let streams = rows(&report, "devices").iter().flat_map(|device| {
        let row = |it: &Value| format!("{} {} {}", device["rank"], it["name"], it["ops"]);
        rows(device, "streams").iter().map(row)
    });
    let mut streams: Vec<_> = streams.collect();
    streams.sort();
    let expected =
        (0..8).flat_map(|rank| ["compute", "input"].map(|it| format!("{rank} {it:?} 5")));
    assert_eq!(streams, expected.collect::<Vec<_>>());
    assert_eq!(report["complete"], true);
    let finding = rows(&report, "findings").iter().find(|it| it["rule"] == "straggler").unwrap();
    assert!(finding["message"].as_str().unwrap().to_lowercase().contains("rank 5"), "{finding}");
}

#[test]
fn a_clock_that_is_seconds_off_is_aligned_within_the_stated_bound() {
    let (workers, ports) = launch(TORCHRUN, 8, Some(2));
    let capture = Capture::armed(&format!("{ports} --steps 2"));
    // One after another, so the true order of the steps is known.
    workers.iter().chain(&workers).for_each(|worker| drop(worker.ask("step 0")));
    let captured = capture.wait();
    let report = report([captured.folder.path()]);
    let stated = |key| rows(&report, "processes").iter().map(move |it| it[key].as_i64().unwrap());
    let (offsets, errors): (Vec<_>, Vec<_>) =
        stated("clock_offset_ns").zip(stated("clock_error_ns")).unzip();
    assert!((offsets[0] - offsets[2]) / 1_000_000_000 >= 6, "the clock was not off: {offsets:?}");
    assert!(errors.iter().all(|&error| error < 1_000_000_000), "{errors:?}");

    // Each rank knows its own clock against the machine's, so each bounds the client's clock
    // against the machine's. If the stated bounds are true, they all overlap.
    let client_lead = |(rank, worker): (usize, &Process)| {
        let lead: Vec<i64> = worker.ask("lead").split(' ').map(|it| it.parse().unwrap()).collect();
        (lead[0] + offsets[rank] - errors[rank], lead[1] + offsets[rank] + errors[rank])
    };
    let (least, most): (Vec<_>, Vec<_>) = workers.iter().enumerate().map(client_lead).unzip();
    assert!(least.iter().max() <= most.iter().min(), "{least:?} {most:?}");

    let traces: Vec<_> = traces(captured.folder.path()).iter().map(read).collect();
    let order: Vec<_> = (0..2).flat_map(|step| (0..8).map(move |rank| (rank, step))).collect();
    for pair in order.windows(2) {
        let [(a, a_step), (b, b_step)] = [pair[0], pair[1]];
        let end_ns = traces[a].steps[a_step].end_ns + offsets[a] - errors[a];
        assert!(end_ns <= traces[b].steps[b_step].start_ns + offsets[b] + errors[b], "{pair:?}");
    }
}

#[test]
fn a_rank_that_is_killed_leaves_a_readable_part_and_the_others_whole() {
    let (mut workers, ports) = launch(TORCHRUN, 8, None);
    let capture = Capture::armed(&format!("{ports} --steps 2"));
    workers.iter().for_each(|worker| drop(worker.ask("step 0")));
    // The first step reaches the client's disk while the window is still open.
    let has_arrived = || {
        let mut paths = traces(capture.folder.path()).into_iter();
        let path = paths.find(|path| path.to_str().unwrap().contains("/rank3-"));
        let trace = path.filter(|path| path.metadata().unwrap().len() > 0).map(read);
        trace.is_some_and(|trace| kernels(&trace) == ONE_STEP && whole_steps(&trace) == [0])
    };
    let deadline = Instant::now() + DEADLINE;
    while !has_arrived() {
        assert!(Instant::now() < deadline, "nothing is streamed");
        thread::park_timeout(Duration::from_millis(10));
    }
    drop(workers.remove(3));
    workers.iter().for_each(|worker| drop(worker.ask("step 0")));

    let captured = capture.wait();
    assert_eq!(captured.status, Some(0));
    assert!(captured.stderr.contains("(rank 3) was cut off"), "{}", captured.stderr);
    let traces: Vec<_> = traces(captured.folder.path()).iter().map(read).collect();
    assert_eq!(traces.len(), 8);
    for (rank, trace) in traces.iter().enumerate() {
        let expected = if rank == 3 { (false, vec![0], 2) } else { (true, vec![0, 1], 4) };
        assert_eq!((trace.complete, whole_steps(trace), trace.ops().count()), expected);
        assert!(trace.offset_error_ns.is_some() && trace.losses.is_empty());
    }
    let report = report([captured.folder.path()]);
    assert_eq!((&report["complete"], &report["totals"]["kernels"]), (&false.into(), &30.into()));
}

#[test]
fn no_window_opens_until_every_rank_is_armed() {
    let (workers, ports) = launch(TORCHRUN, 2, None);
    workers[1].signal("STOP");
    let capture = Capture::start(&format!("{ports} --duration 5m"));
    // Rank 0 has all this time to begin too early.
    workers[0].ask("step 500");
    workers[0].ask("step 0");
    workers[1].signal("CONT");
    assert_eq!(capture.process.logged("armed "), "2 of 2");
    let captured = capture.interrupt();
    let counts = traces(captured.folder.path()).into_iter().map(|path| read(path).ops().count());
    assert_eq!(counts.collect::<Vec<_>>(), [0, 0]);
}

#[test]
fn ranks_and_ports_come_from_open_mpi_and_slurm_too() {
    let open_mpi = ["OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_SIZE"];
    for launcher in [open_mpi, ["SLURM_PROCID", "SLURM_LOCALID", "SLURM_NTASKS"]] {
        let (_workers, ports) = launch(launcher, 2, None);
        let captured = Capture::start(&format!("{ports} --duration 1ms")).wait();
        let processes = traces(captured.folder.path()).into_iter().map(|path| read(path).process);
        let ranks: Vec<_> = processes.map(|it| [it.rank, it.local_rank, it.world_size]).collect();
        assert_eq!(ranks, [[0, 0, 2].map(Some), [1, 1, 2].map(Some)]);
    }
}
