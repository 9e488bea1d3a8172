//! The program that kernscope's public contract is written around. It must always build and run.

use kernscope::{Scope, Session, annotate, host::Stream, range, step};

#[annotate("attention", green)] // also #[annotate], #[annotate("x")], color = "green", color = 0x76B900
fn attention(stream: &Stream) {
    let _range = range!("softmax", blue); // !Send guard; also range!("x"), range!("layer", index = i)
    stream.launch("softmax_kernel", || {}); // FnOnce + Send + 'static; runs later, in order, on the stream's thread
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let session = Session::start("run.kscope")?; // returns once recording is armed; Session::builder() for options
    let stream = Stream::new("compute");
    for i in 0..3_u64 {
        let _step = step!("train", i); // a scope named "train" that also marks step i
        attention(&stream);
        let scope = Scope::current(); // Copy + Send + Display ("train")
        std::thread::scope(|s| {
            s.spawn(|| {
                let _entered = scope.enter();
                attention(&stream)
            });
        });
    }
    stream.synchronize();
    session.stop()?; // a cheap Recording: path, losses, back ends. Drop stops it too

    let measured = kernscope::measure(|| attention(&stream))?;
    let _: Option<std::time::Duration> = measured.total(); // None: no kernel ran
    for kernel in measured.kernels() {
        println!("{} {} {:?}", kernel.scope, kernel.name, kernel.duration);
    }
    let () = measured.into_value();
    Ok(())
}
