//! What recording and markers add to an execution on the CPU plugin, from `Execute` until the result
//! is on the host.
//!
//! ```sh
//! KERNSCOPE_TEST_XLA_PLUGIN=PLUGIN.so cargo bench -p kernscope-xla
//! ```

#![allow(dead_code, reason = "the example and the library use the rest of their modules")]

#[path = "../examples/mlp/graph.rs"]
mod graph;
#[path = "../examples/mlp/model.rs"]
mod model;
#[path = "../examples/mlp/pjrt.rs"]
mod pjrt;
#[path = "../src/sys/mod.rs"]
mod sys;

use std::error::Error;
use std::time::{Duration, Instant};

use graph::Graph;
use kernscope::{Session, range};
use kernscope_xla::Plugin;
use model::Matrix;

const ROUNDS: usize = 9;
const RUNS_A_ROUND: usize = 31;

/// The worst case: 16 scopes of one cheap op each, which XLA would fuse into one kernel.
fn chain(shape: [usize; 2], markers: bool) -> String {
    let mut graph = Graph::new("chain", markers);
    let input = graph.parameter(shape);
    let output = (0..16).fold(input, |x, index| {
        let _range = range!("link", index = index);
        graph.timed(&x, |graph, x| graph.add(x, x))
    });
    graph.finish(&output)
}

fn compare(
    client: &pjrt::Client,
    name: &str,
    program: impl Fn(bool) -> String,
    arguments: &[Matrix],
) -> Result<(), Box<dyn Error>> {
    let buffers = arguments.iter().map(|matrix| client.upload(0, &matrix.data, matrix.shape));
    let buffers = buffers.collect::<Result<Vec<_>, _>>()?;
    let (plain, marked) = (client.compile(&program(false))?, client.compile(&program(true))?);
    let trace = tempfile::NamedTempFile::new()?;
    let mut cases = [(&plain, false), (&plain, true), (&marked, true)].map(|case| (case, vec![]));
    for _ in 0..ROUNDS {
        for ((executable, recording), times) in &mut cases {
            let _session = recording.then(|| Session::start(trace.path())).transpose()?;
            for _ in 0..RUNS_A_ROUND {
                let start = Instant::now();
                executable.run(&[&buffers])?[0].download()?;
                times.push(start.elapsed());
            }
        }
    }
    let [idle, recording, marked]: [Duration; 3] = cases.map(|(_, mut times)| {
        times.sort();
        times[times.len() / 2]
    });
    let ratio = marked.div_duration_f64(recording);
    println!("{name:24}{idle:>10.1?}{recording:>11.1?}{marked:>10.1?}{ratio:>8.2}x");
    Ok(())
}

#[allow(unsafe_code, reason = "a plugin is native code")]
fn main() -> Result<(), Box<dyn Error>> {
    // SAFETY: the variable names a PJRT plugin, and its table is never freed.
    let client = unsafe {
        let plugin = Plugin::load(kernscope_test_support::tool("KERNSCOPE_TEST_XLA_PLUGIN"))?;
        plugin.enable_markers()?;
        pjrt::Client::new(plugin.api(), 1)?
    };
    println!("{:24}{:>10}{:>11}{:>10}", "median", "idle", "recording", "markers");
    compare(&client, "MLP, 2 marked layers", model::stablehlo, &model::arguments())?;
    for (name, shape) in [("16 adds of 16 bytes", [2, 2]), ("16 adds of 4 MiB", [1024, 1024])] {
        let input = Matrix { data: vec![1.0; shape[0] * shape[1]], shape };
        compare(&client, name, |markers| chain(shape, markers), &[input])?;
    }
    Ok(())
}
