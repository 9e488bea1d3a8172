//! Uses every macro and the layer from a crate that knows kernscope as `ks`, and prints what it saw.

#![deny(warnings, clippy::items_after_statements)]

use std::cell::Cell;
use std::pin::pin;
use std::task::{Context, Waker};

use ks::host::Stream;
use ks::{Scope, Session, annotate, counter, mark, range, start_range, step};
use tracing_subscriber::prelude::*;

mod through_another_crate {
    pub use ks as profiler;
}

struct Model;

#[annotate("MARKER_TYPE", green, domain = "MARKER_DOMAIN")]
impl Model {
    #[annotate(items = evaluations.replace(evaluations.get()))]
    async fn forward(&self, evaluations: &Cell<u32>) {
        let count = || evaluations.replace(evaluations.get() + 1);
        let _step = step!("MARKER_STEP", count(), items = 1);
        let range = range!("MARKER_RANGE", index = count(), payload = count());
        mark!("MARKER_MARK", category = "MARKER_CATEGORY");
        counter!("MARKER_COUNTER", count());
        start_range!("MARKER_MOVABLE", bytes = count()).end();
        drop(range!("MARKER_WORK", flops = count(), dtype = "bf16"));
        innermost(size_of_val(&range));
    }
}

#[annotate("MARKER_FUNCTION", payload = guard_bytes, bytes = guard_bytes, crate = through_another_crate::profiler)]
fn innermost(guard_bytes: usize) {
    use ks::Scope as Path;

    println!("scope: {}", Path::current());
    println!("guard is empty: {}", guard_bytes == 0);
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let session = Session::start("run.kscope")?;
    tracing_subscriber::registry().with(ks::layer()).init();
    let _span = tracing::info_span!("span").entered();
    let evaluations = Cell::new(0);
    _ = pin!(Model.forward(&evaluations)).poll(&mut Context::from_waker(Waker::noop()));
    println!("arguments evaluated: {}", evaluations.get());

    let stream = Stream::new("compute");
    let measured = ks::measure(|| {
        let scope = Scope::current();
        std::thread::scope(|threads| {
            threads.spawn(|| {
                let _entered = scope.enter();
                stream.launch("kernel", || {});
            });
        });
    })?;
    println!("kernels measured: {}", measured.kernels().len());
    session.stop()?;
    Ok(())
}
