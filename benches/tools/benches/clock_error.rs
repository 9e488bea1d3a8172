//! How closely `kernscope capture` aligns clocks:
//! `cargo bench -p kernscope-tools-bench --bench clock_error`.
//!
//! The figure is the bound that each trace states, for eight stepping processes on loopback.

use std::io::{self, BufRead, BufReader, Read};
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, thread};

use kernscope::server::Server;
use kernscope_test_support::bench::{median, release_command};
use kernscope_test_support::{Value, run};

const PROCESSES: usize = 8;
const CAPTURES: usize = 5;

/// Prints its address, and steps until its input closes.
fn work() -> io::Result<()> {
    let server = Server::start("127.0.0.1:0")?;
    println!("{}", server.address());
    thread::spawn(|| {
        for number in 0_u64.. {
            let _step = kernscope::step!("train", number);
            thread::sleep(Duration::from_millis(1));
        }
    });
    io::stdin().read(&mut [0]).map(drop)
}

fn main() -> io::Result<()> {
    if env::args().any(|argument| argument == "worker") {
        return work();
    }
    let cli = release_command();
    let mut worker = Command::new(env::current_exe()?);
    worker.arg("worker").stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut workers = (0..PROCESSES).map(|_| worker.spawn()).collect::<io::Result<Vec<_>>>()?;
    let outputs = workers.iter_mut().filter_map(|worker| worker.stdout.as_mut());
    let addresses = outputs.filter_map(|output| BufReader::new(output).lines().next());
    let addresses = addresses.collect::<io::Result<Vec<_>>>()?;

    let mut bounds_ns = Vec::new();
    for _ in 0..CAPTURES {
        let folder = tempfile::tempdir()?;
        let options = ["capture", "--duration", "200ms", "-o"];
        run(Command::new(&cli).args(options).arg(folder.path()).args(&addresses));
        let report =
            run(Command::new(&cli).args(["report", "--format", "json"]).arg(folder.path()));
        let report: Value = report.parse()?;
        let processes = report["processes"].as_array().into_iter().flatten();
        bounds_ns.extend(processes.filter_map(|process| process["clock_error_ns"].as_u64()));
    }
    assert_eq!(bounds_ns.len(), PROCESSES * CAPTURES);
    let worst_ns = bounds_ns.iter().copied().max().unwrap_or_default();
    println!("clock error bound: median {} ns, worst {worst_ns} ns", median(bounds_ns));
    // Waiting closes a worker's input.
    workers.iter_mut().try_for_each(|worker| worker.wait().map(drop))
}
