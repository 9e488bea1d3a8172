//! What timing costs the thread that launches, and the whole burst, under each observer.

#[allow(dead_code, reason = "the example uses the rest")]
#[path = "../examples/kernels/work.rs"]
mod work;

use std::error::Error;
use std::time::{Duration, Instant};

use cubecl::wgpu::{WgpuDevice, WgpuRuntime};
use kernscope::Session;
use work::Vector;

const LAUNCHES: u32 = 8;
const BURSTS: usize = 15;

fn median(mut times: Vec<Duration>) -> Duration {
    times.sort();
    times[times.len() / 2]
}

fn main() -> Result<(), Box<dyn Error>> {
    let device = WgpuDevice::default();
    let client = cubecl::Device::Wgpu(device.clone()).client();
    let folder = tempfile::tempdir()?;
    let _session = Session::start(folder.path().join("bench.kscope"))?;
    println!(
        "kernel  observer      in the caller  until done (a launch, median of {BURSTS} bursts)"
    );
    for (kernel, cubes, rounds) in [("tiny", 1, 1), ("long", 1024, 1000)] {
        let vector = Vector::zeros(&client, cubes);
        let mut times = ["none", "observe", "observe_wgpu"].map(|name| (name, vec![], vec![]));
        for _ in 0..BURSTS {
            for (name, in_caller, until_done) in &mut times {
                let _observation = match *name {
                    "observe" => Some(kernscope_cubecl::observe()),
                    "observe_wgpu" => Some(kernscope_cubecl::observe_wgpu::<WgpuRuntime>(&device)?),
                    _ => None,
                };
                let start = Instant::now();
                (0..LAUNCHES).for_each(|_| vector.add_ones(rounds));
                in_caller.push(start.elapsed() / LAUNCHES);
                vector.last();
                until_done.push(start.elapsed() / LAUNCHES);
            }
        }
        for (name, in_caller, until_done) in times {
            println!(
                "{kernel:8}{name:14}{:>13.1?}{:>12.1?}",
                median(in_caller),
                median(until_done)
            );
        }
    }
    Ok(())
}
