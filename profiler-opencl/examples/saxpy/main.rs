//! Runs a kernel, a CLBlast routine and copies from annotated functions, and prints the report.
//!
//! ```sh
//! cargo run -p kernscope-opencl --example saxpy -- opencl.kscope
//! ```

mod work;

use std::process::ExitCode;

use kernscope::{Session, annotate, step};
use kernscope_opencl::Queue;
use opencl3::context::Context;
use work::{ClBlast, Result, Saxpy, Vector};

const LENGTH: usize = 1 << 20;

#[annotate("update", green)]
fn update(queue: &Queue, saxpy: &Saxpy, x: &Vector, y: &Vector) -> Result<()> {
    queue.kernel(&saxpy.0, |queue| saxpy.enqueue(queue, 0.5, x, y))?;
    Ok(())
}

#[annotate("loss", blue)]
fn loss(queue: &mut Queue, clblast: &ClBlast, y: &Vector, result: &Vector) -> Result<f32> {
    queue.library("CLBlastSdot", |queue| clblast.dot(queue, y, y, result))?;
    Ok(result.download(queue)?[0])
}

fn run() -> Result<()> {
    let trace = std::env::args().nth(1).ok_or("usage: saxpy OUT.kscope")?;
    let context = Context::from_device(&kernscope_opencl::default_device()?)?;
    let mut queue = Queue::create(&context)?;
    let (saxpy, clblast) = (Saxpy::new(&context)?, ClBlast::load()?);
    let vector = |data: &[f32]| Vector::upload(&context, &queue, data);
    let (x, y, result) =
        (vector(&vec![1.0; LENGTH])?, vector(&vec![0.0; LENGTH])?, vector(&[0.0])?);
    // Both compile on first use, which is kept out of the capture.
    update(&queue, &saxpy, &x, &y)?;
    let mut last = loss(&mut queue, &clblast, &y, &result)?;

    let session = Session::start(trace)?;
    for i in 0..5_u64 {
        let _step = step!("train", i);
        update(&queue, &saxpy, &x, &y)?;
        last = loss(&mut queue, &clblast, &y, &result)?;
    }
    println!("The last loss is {last}.\n\n{}", session.stop()?.report()?);
    Ok(())
}

fn main() -> ExitCode {
    run()
        .inspect_err(|error| eprintln!("{error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
