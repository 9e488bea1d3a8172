//! What a `Queue` adds to the enqueue of a tiny kernel, in the thread that enqueues it.

#[allow(dead_code, reason = "the example uses the rest")]
#[path = "../examples/saxpy/work.rs"]
mod work;

use std::time::Instant;

use kernscope::Session;
use kernscope_opencl::Queue;
use opencl3::context::Context;
use work::{Result, Saxpy, Vector};

const ROUNDS: usize = 15;
const LAUNCHES: usize = 2_000;

fn main() -> Result<()> {
    let context = Context::from_device(&kernscope_opencl::default_device()?)?;
    let (queue, saxpy) = (Queue::create(&context)?, Saxpy::new(&context)?);
    let x = Vector::upload(&context, &queue, &[1.0])?;
    let y = Vector::upload(&context, &queue, &[0.0])?;
    let trace = tempfile::NamedTempFile::new()?;
    let mut cases = ["opencl3 alone", "idle", "recording"].map(|name| (name, Vec::new()));
    for _ in 0..ROUNDS {
        for (name, times) in &mut cases {
            let _session =
                (*name == "recording").then(|| Session::start(trace.path())).transpose()?;
            let bare = *name == "opencl3 alone";
            for _ in 0..LAUNCHES {
                let start = Instant::now();
                if bare {
                    saxpy.enqueue(queue.inner(), 1.0, &x, &y)?;
                } else {
                    queue.kernel(&saxpy.0, |queue| saxpy.enqueue(queue, 1.0, &x, &y))?;
                }
                times.push(start.elapsed());
            }
            queue.finish()?;
        }
    }
    for (name, mut times) in cases {
        times.sort();
        println!("{name:14}{:>9.2?} (median)", times[times.len() / 2]);
    }
    Ok(())
}
